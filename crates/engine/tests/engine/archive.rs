//! A prompt loop's state stays small, and it still knows what later rounds need.

use rlctl_engine::*;

use crate::play::{Play, Scene, amendment, rounds};

const REPEATING: PromptKind = PromptKind::Queue { repeat: true };

fn passing(_: u32) -> Scene {
    Scene { passes: true, ..Scene::default() }
}

#[test]
fn the_checkpoint_of_round_1000_is_no_larger_than_that_of_round_100() {
    let limits = |most| Limits { max_cost: Usd::from_cents(100_000), ..rounds(most) };
    let mut play = Play::new(REPEATING, true, limits(1));
    let mut sizes = Vec::new();
    for round in 1..=1000 {
        play.engine.steer(format!("Steering {round}")).unwrap();
        play.engine.note(Note::Warning { text: format!("Note {round}") });
        play = play.run(passing);
        assert_eq!(play.told.last().unwrap(), &format!("Go Steering {round}"));
        sizes.push(serde_json::to_string(&play.engine).unwrap().len());
        play.engine
            .resume(SettingsChange { limits: limits(round + 1), ..amendment() }, None)
            .unwrap();
    }
    // Counters gain a digit.
    assert!(sizes[999] < sizes[99] + 100, "{} bytes, then {}", sizes[99], sizes[999]);
}

#[test]
fn steering_outlasts_any_number_of_rounds_that_could_not_act_on_it() {
    let mut play = Play::new(REPEATING, true, rounds(4));
    play.engine.steer("Gently".into()).unwrap();
    for _ in 0..5 {
        play = play.run(|_| Scene { is_blocked: true, ..Scene::default() });
        play.engine.resume(SettingsChange { limits: rounds(7), ..amendment() }, None).unwrap();
    }
    let play = play.run(passing);
    assert_eq!(play.told[..6], ["Go Gently"; 6]);
    assert_eq!(play.told[6..], ["Go"]);
}

#[test]
fn a_commit_names_the_prompts_of_archived_rounds_and_the_next_commit_does_not() {
    let editing = |round| Scene { edits: round != 2, ..passing(round) };
    let queue = |prompts: &[&str]| PromptEdit {
        queue: Some(prompts.iter().map(|&prompt| prompt.into()).collect()),
        ..PromptEdit::default()
    };
    let mut play = Play::new(REPEATING, true, rounds(1));
    let cases: [(&[&str], u32, &str); 2] = [
        (&["One", "No change", "Three", "One", "Five", "Six"], 6, "One\n\nThree\nFive\nSix"),
        (&["Seven", "Eight"], 12, "Seven\n\nEight"),
    ];
    for (prompts, last_round, expected) in cases {
        let amendment = SettingsChange { limits: rounds(last_round), ..amendment() };
        play.engine.edit(amendment.clone(), queue(prompts)).unwrap();
        if play.engine.status().state == State::Done {
            play.engine.resume(amendment, None).unwrap();
        }
        play = play.run(editing);
        play.engine.request(Operation::Apply).unwrap();
        play = play.run(editing);
        let message = play.log.iter().rev().find_map(|action| match action {
            Action::Commit { message, .. } => Some(message),
            _ => None,
        });
        assert_eq!(message.unwrap(), expected);
    }
}
