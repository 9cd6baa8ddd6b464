use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use rlctl_protocol::{Error, ErrorKind, State};
use serde_json::json;

use super::scene::{Scene, parse, summary};
use crate::ui::message::{Action, Answer, Effect, Message, Query};

fn event(id: u64) -> Message {
    Message::Event(parse(json!({"seq": 11, "loop": id, "time": 0, "type": "progress", "data": {}})))
}

#[test]
fn only_a_y_confirms_and_for_the_loop_that_was_named() {
    let mut scene = Scene::on(3);
    assert_eq!(scene.press("c\ncnc\x1bcq"), []);
    scene.press("c");
    assert_eq!(scene.send(Message::Paste("y".into())), []);
    scene.model.choose(4);
    assert_eq!(scene.press("y"), [Effect::Act(Action::Cancel(3))]);
}

#[test]
fn a_key_acts_on_no_finding_that_is_not_on_the_screen() {
    let mut scene = Scene::on(2);
    assert_eq!(scene.press("dy"), []);
    assert_eq!(scene.press("jdy"), []);
    assert_eq!(scene.press("kdy"), [Effect::Act(Action::Drop(2, "F1".into()))]);
}

#[test]
fn a_capped_loop_is_resumed_with_the_advised_cap() {
    let effects = Scene::on(5).press("r\n");
    let [Effect::Act(Action::Resume(resume))] = &effects[..] else { panic!("{effects:?}") };
    assert_eq!((resume.id, resume.limits.as_ref().unwrap().max_cost), (5, Some(10.0)));
}

#[test]
fn nothing_is_asked_without_cause_and_a_burst_of_events_costs_two_calls() {
    let mut model = Scene::on(2).model;
    assert_eq!(model.update([Message::Resize(90, 30)]), []);
    let status = || Effect::Ask(Query::Status(3));
    let answer = || Message::Answer(Query::Status(3), Ok(Answer::Status(parse(summary(3)))));
    assert_eq!(model.update([event(3)]), [status()]);
    assert_eq!(model.update([event(3), event(3)]), []);
    assert_eq!(model.update([answer()]), [status()]);
    assert_eq!(model.update([answer()]), []);
}

#[test]
fn a_reply_that_was_overtaken_is_ignored() {
    let mut model = Scene::on(3).model;
    let mut older = summary(3);
    older["seq"] = json!(9);
    older["state"] = json!("queued");
    model.update([Message::Answer(Query::Status(3), Ok(Answer::Status(parse(older))))]);
    assert_eq!(model.current().unwrap().state, State::Running);
}

#[test]
fn a_transcript_goes_on_from_where_contact_was_lost() {
    let mut scene = Scene::on(3);
    let wait = || Query::Log { id: 3, run: 2, offset: Some(300) };
    assert_eq!(scene.press("5"), [Effect::Ask(wait())]);
    assert_eq!(scene.press("1515"), []);
    let lost = Error::new(ErrorKind::NoDaemon, "gone");
    assert_eq!(scene.send(Message::Answer(wait(), Err(lost))), []);
    assert!(scene.screen().contains("unverifiable"));
    assert_eq!(scene.send(Message::Contact(true)), [Effect::Ask(wait())]);
}

#[test]
fn an_error_is_disarmed() {
    let mut scene = Scene::on(2);
    scene.send(Message::Acted(Err(Error::new(ErrorKind::Failed, "a\x1b[8mb\u{202e}c\x07d"))));
    assert!(scene.screen().contains("error: abcd"), "{}", scene.screen());
}

#[test]
fn a_start_names_the_dashboards_branch_and_not_the_chosen_loops() {
    let screen = Scene::on(2).after("s");
    assert!(screen.contains("Start a fix loop on main in shop,"), "{screen}");
}

#[test]
fn an_apply_names_a_verdict_that_should_give_pause() {
    let mut scene = Scene::on(2);
    let mut changed = summary(2);
    changed["outcome"] = json!("unresolved");
    changed["stale"] = json!(true);
    changed["tally"]["blocking"] = json!(2);
    scene.model.store_loop(parse(changed));
    scene.send(Message::Resize(120, 24));
    let screen = scene.after("a");
    let caveat = "Loop 2: unresolved, with 2 still to fix. That verdict is stale.";
    assert!(screen.contains(caveat), "{screen}");
}

#[test]
fn only_a_loop_that_can_go_on_takes_a_message() {
    for (id, says) in [(2, "has already ended"), (6, "cannot be steered"), (5, "be told?")] {
        let screen = Scene::on(id).after("t");
        assert!(screen.contains(says), "{screen}");
    }
}

#[test]
fn ctrl_l_repaints_and_keeps_a_question_open() {
    let mut scene = Scene::on(3);
    scene.press("c");
    let key = KeyEvent::new(KeyCode::Char('l'), KeyModifiers::CONTROL);
    assert_eq!(scene.send(Message::Key(key)), [Effect::Redraw]);
    assert_eq!(scene.press("y"), [Effect::Act(Action::Cancel(3))]);
}

#[test]
fn all_of_the_help_can_be_read_on_the_smallest_screen() {
    let mut scene = Scene::new(7, 40, 10);
    for (keys, has_end) in [("?", false), ("G", true), ("jjjkk", false), ("jj", true)] {
        scene.press(keys);
        assert_eq!(scene.screen().contains("quit; the loops"), has_end, "{}", scene.screen());
    }
}

#[test]
fn a_finding_is_fixed_on_request_once_it_is_on_the_screen() {
    let mut scene = Scene::on(2);
    assert_eq!(scene.press("f"), []);
    assert_eq!(scene.press("jfy"), [Effect::Act(Action::Fix(2, "F2".into()))]);
}

#[test]
fn a_problem_in_the_users_words_is_fixed_on_the_chosen_loops_branch() {
    let effects = Scene::on(2).press("Fa leak\n");
    assert_eq!(effects, [Effect::Act(Action::FixOwn(2, "a leak".into()))]);
}

#[test]
fn a_loop_is_discarded_after_a_yes() {
    assert_eq!(Scene::on(2).press("DnDy"), [Effect::Act(Action::Discard(2))]);
}

#[test]
fn a_loop_that_follows_its_branch_can_be_cancelled_between_passes() {
    let mut scene = Scene::on(2);
    let mut following = summary(2);
    following["following"] = json!(true);
    scene.model.store_loop(parse(following));
    assert_eq!(scene.press("cy"), [Effect::Act(Action::Cancel(2))]);
}

#[test]
fn stale_and_unchecked_stay_beside_the_verdict_on_a_narrow_screen() {
    let mut scene = Scene::on(5);
    let mut ready = summary(2);
    ready["stale"] = json!(true);
    ready["check"] = json!("unchecked");
    scene.model.store_loop(parse(ready));
    scene.send(Message::Resize(60, 40));
    assert!(scene.screen().contains("~ converged (stale, unchecked)"), "{}", scene.screen());
}
