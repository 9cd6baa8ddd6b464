//! A prompt loop's state stays small, and it still knows what later rounds need.

use rlctl_engine::*;

use crate::prompt_harness::{PromptHarness, RoundScript, default_settings, rounds};

const REPEATING: PromptKind = PromptKind::Queue { repeat: true };

fn passing(_: u32) -> RoundScript {
    RoundScript { check_passes: true, ..RoundScript::default() }
}

#[test]
fn the_checkpoint_of_round_1000_is_no_larger_than_that_of_round_100() {
    let limits = |max_rounds| Limits { max_cost: Usd::from_cents(100_000), ..rounds(max_rounds) };
    let mut harness = PromptHarness::new(REPEATING, true, limits(1));
    let mut sizes = Vec::new();
    for round in 1..=1000 {
        harness.engine.steer(format!("Steering {round}")).unwrap();
        harness.engine.note(Note::Warning { text: format!("Note {round}") });
        harness = harness.run(passing);
        assert_eq!(harness.prompts_sent.last().unwrap(), &format!("Go Steering {round}"));
        sizes.push(serde_json::to_string(&harness.engine).unwrap().len());
        harness
            .engine
            .resume(SettingsChange { limits: limits(round + 1), ..default_settings() }, None)
            .unwrap();
    }
    // The 100 bytes allow for counters that have one more digit.
    assert!(sizes[999] < sizes[99] + 100, "{} bytes, then {}", sizes[99], sizes[999]);
}

#[test]
fn steering_outlasts_any_number_of_rounds_that_could_not_act_on_it() {
    let mut harness = PromptHarness::new(REPEATING, true, rounds(4));
    harness.engine.steer("Gently".into()).unwrap();
    for _ in 0..5 {
        harness = harness.run(|_| RoundScript { is_blocked: true, ..RoundScript::default() });
        harness
            .engine
            .resume(SettingsChange { limits: rounds(7), ..default_settings() }, None)
            .unwrap();
    }
    let harness = harness.run(passing);
    assert_eq!(harness.prompts_sent[..6], ["Go Gently"; 6]);
    assert_eq!(harness.prompts_sent[6..], ["Go"]);
}

#[test]
fn a_commit_message_lists_the_prompts_since_the_last_commit_even_if_archived() {
    let editing = |round| RoundScript { edits_files: round != 2, ..passing(round) };
    let queue = |prompts: &[&str]| PromptEdit {
        queue: Some(prompts.iter().map(|&prompt| prompt.into()).collect()),
        ..PromptEdit::default()
    };
    let mut harness = PromptHarness::new(REPEATING, true, rounds(1));
    let cases: [(&str, &[&str], u32, &str); 2] = [
        (
            "the first commit",
            &["One", "No change", "Three", "One", "Five", "Six"],
            6,
            "One\n\nThree\nFive\nSix",
        ),
        ("the next commit", &["Seven", "Eight"], 12, "Seven\n\nEight"),
    ];
    for (case, prompts, last_round, expected) in cases {
        let settings = SettingsChange { limits: rounds(last_round), ..default_settings() };
        harness.engine.edit(settings.clone(), queue(prompts)).unwrap();
        if harness.engine.status().state == State::Done {
            harness.engine.resume(settings, None).unwrap();
        }
        harness = harness.run(editing);
        harness.engine.request(Operation::Apply).unwrap();
        harness = harness.run(editing);
        let message = harness.log.iter().rev().find_map(|action| match action {
            Action::Commit { message, .. } => Some(message),
            _ => None,
        });
        assert_eq!(message.unwrap(), expected, "{case}");
    }
}
