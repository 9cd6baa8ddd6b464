//! The prompt machine: what counts as done, when a round starts, and that it ends.

use std::time::Duration;

use rlctl_engine::*;

use crate::play::{Play, Scene, amendment, rounds};
use crate::rig::{On, assert_has, new_check};

const QUEUE: PromptKind = PromptKind::Queue { repeat: false };

/// A round with which nothing is wrong.
fn good(_: u32) -> Scene {
    Scene { edits: true, claims: true, passes: true, met: true, ..Scene::default() }
}

fn idle(_: u32) -> Scene {
    Scene::default()
}

fn until(is_evaluated: bool) -> PromptKind {
    PromptKind::Until { criteria: is_evaluated.then(|| "It is good.".into()) }
}

/// What tells an `until` loop that its work is done.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Judge {
    FailingCheck,
    /// The check passes before any work.
    PassingCheck,
    Evaluator,
    FailingCheckAndEvaluator,
}

fn outcome_after_one_round(judge: Judge, round: Scene) -> Option<Outcome> {
    let has_check = judge != Judge::Evaluator;
    let is_evaluated = matches!(judge, Judge::Evaluator | Judge::FailingCheckAndEvaluator);
    let before = Scene { passes: judge == Judge::PassingCheck, ..Scene::default() };
    let play = Play::new(until(is_evaluated), has_check, rounds(1));
    play.run(|number| if number == 0 { before } else { round }).engine.status().outcome
}

#[test]
fn a_round_with_all_the_evidence_that_is_needed_completes_the_loop() {
    let good = good(1);
    let silent = Scene { claims: false, ..good };
    let cases = [
        ("a check that now passes", Judge::FailingCheck, Scene { met: false, ..silent }),
        ("a check that still passes, and a claim", Judge::PassingCheck, good),
        ("the evaluator agrees", Judge::Evaluator, Scene { passes: false, ..silent }),
        ("the check and the evaluator agree", Judge::FailingCheckAndEvaluator, silent),
    ];
    for (label, judge, round) in cases {
        assert_eq!(outcome_after_one_round(judge, round), Some(Outcome::Completed), "{label}");
    }
}

#[test]
fn a_round_that_lacks_one_piece_of_evidence_does_not_complete_the_loop() {
    use Judge::*;
    let good = good(1);
    let checks = [FailingCheck, PassingCheck, FailingCheckAndEvaluator];
    let all = [FailingCheck, PassingCheck, Evaluator, FailingCheckAndEvaluator];
    let evaluators = [Evaluator, FailingCheckAndEvaluator];
    let cases: [(&str, &[Judge], Scene); _] = [
        ("the check fails", &checks, Scene { passes: false, ..good }),
        ("the agent edited the check", &checks, Scene { tampers: true, ..good }),
        ("the agent's run failed", &all, Scene { fails: true, ..good }),
        ("the evaluator disagrees", &evaluators, Scene { met: false, ..good }),
        ("the agent does not say it is done", &[PassingCheck], Scene { claims: false, ..good }),
    ];
    for (label, judges, round) in cases {
        for &judge in judges {
            let outcome = outcome_after_one_round(judge, round);
            assert_eq!(outcome, Some(Outcome::RoundCap), "{label}, with {judge:?}");
        }
    }
}

#[test]
fn rounds_start_after_the_last_end_or_on_the_clock_and_never_in_a_burst() {
    const NIGHT: Time = 8 * 3600;
    // The label, whether the schedule is fixed, a round's seconds, how long the computer sleeps,
    // and when the rounds start.
    let cases = [
        ("a minute after each end", false, 10, 0, [0, 70, 140, 210]),
        ("every minute", true, 10, 0, [0, 60, 120, 180]),
        ("rounds longer than the interval", true, 150, 0, [0, 150, 300, 450]),
        ("fixed, after sleep", true, 10, NIGHT + 20, [0, NIGHT + 80, NIGHT + 120, NIGHT + 180]),
        ("not fixed, after sleep", false, 10, NIGHT, [0, NIGHT + 70, NIGHT + 140, NIGHT + 210]),
    ];
    for (label, fixed, seconds, oversleep, starts) in cases {
        let prompt_kind = PromptKind::Every { interval: Duration::from_secs(60), fixed };
        let play = Play { oversleep, ..Play::new(prompt_kind, false, rounds(4)) };
        let play = play.run(|_| Scene { seconds, ..Scene::default() });
        assert_eq!(play.starts, starts.map(|start| start + 1000), "{label}");
        let status = play.engine.status();
        assert_eq!(status.outcome, Some(Outcome::RoundCap), "{label}");
        assert_eq!(status.running_time, Duration::ZERO, "{label}");
    }
}

#[test]
fn three_rounds_in_a_row_that_change_nothing_or_fail_stop_it() {
    let edits_once = |round| Scene { edits: round == 3, ..Scene::default() };
    let play = Play::new(until(false), true, rounds(20)).run(edits_once);
    assert_eq!((play.engine.status().pause, play.starts.len()), (Some(Pause::NoProgress), 6));

    let fails = |_| Scene { edits: true, fails: true, ..Scene::default() };
    let play = Play::new(until(false), true, rounds(20)).run(fails);
    assert_eq!((play.engine.status().outcome, play.starts.len()), (Some(Outcome::Failed), 3));
}

#[test]
fn whatever_happens_the_loop_stops_within_its_caps() {
    let every = PromptKind::Every { interval: Duration::from_secs(5), fixed: true };
    let paces = [until(false), until(true), every, PromptKind::Queue { repeat: true }];
    for seed in 0..400_u64 {
        let scene = |round: u32| {
            let mut random = fastrand::Rng::with_seed(seed * 100 + u64::from(round));
            let mut one_in = |n| random.u32(..n) == 0;
            Scene {
                edits: !one_in(4),
                claims: one_in(4),
                fails: one_in(4),
                passes: one_in(4),
                met: one_in(4),
                tampers: one_in(4),
                seconds: 3,
                ..Scene::default()
            }
        };
        let limits = Limits { max_cost: Usd::from_cents(1 + seed % 15), ..rounds(12) };
        let play = Play::new(paces[seed as usize % 4].clone(), true, limits.clone()).run(scene);
        let status = play.engine.status();
        assert!(matches!(status.state, State::Done | State::Paused), "{seed}");
        // The first run in each role has a cost that nothing foretold.
        assert!(status.cost.amount <= limits.max_cost + Usd::from_cents(1), "{seed}");
        assert!(play.starts.len() <= 12, "{seed}");
    }
}

#[test]
fn a_check_that_passes_where_it_failed_needs_the_claim() {
    for (claims, outcome) in [(false, Outcome::RoundCap), (true, Outcome::Completed)] {
        let play = Play::new(until(false), true, rounds(2));
        let play = play.run(|round| Scene { passes: round > 0, claims, ..Scene::default() });
        assert_eq!(play.engine.status().outcome, Some(outcome));
    }
}

#[test]
fn the_files_of_every_try_count_and_new_files_buy_no_more_tries() {
    let cut = Some(FailureKind::Transient);
    let play = Play::new(until(false), true, rounds(1));
    let play = play.run(|_| Scene { edits: true, cut, ..Scene::default() });
    let turn = play.engine.history().rounds[0].turn.clone().unwrap();
    assert_eq!(turn.verdict, Some(Verdict::Failed));
    assert_eq!(turn.files, ["1.rs", "2.rs", "3.rs", "4.rs"]);
    assert!(play.engine.history().has_changes());
}

#[test]
fn in_place_what_follows_a_run_that_was_not_seen_is_not_the_users() {
    for is_unseen in [false, true] {
        let play = Play::with(QUEUE, rounds(1), |it| it.in_place = true);
        let cut = Some(FailureKind::Auth);
        let mut play = play.run(|_| Scene { cut, is_unseen, ..Scene::default() });
        play.resume(None).unwrap();
        let play = play.run(idle);
        assert_eq!(play.gathers, [(Refresh::Files, true), (Refresh::Files, !is_unseen)]);
    }
}

#[test]
fn a_word_covers_only_what_the_pause_has_named() {
    let scene = |cut| Scene { touches_protected: true, tampers: true, cut, ..Scene::default() };
    let mut play = Play::new(until(false), true, rounds(4)).run(|_| scene(Some(FailureKind::Auth)));
    assert_eq!(play.engine.status().pause, Some(Pause::ProtectedPath));
    assert_eq!(play.resume(None), Err(Refusal::Undecided));
    play.resume(Some(Resolution::Accept)).unwrap();
    let play = play.run(|_| scene(None));
    assert_eq!(
        play.gathers,
        [(Refresh::Resolve(Resolution::Accept, GuardedKind::Protected), true)]
    );

    let mut play =
        Play::new(until(false), true, rounds(4)).run(|_| scene(Some(FailureKind::DailyCost)));
    assert_eq!(play.resume(Some(Resolution::Accept)), Err(Refusal::NothingToResolve));
    play.resume(None).unwrap();
    let play = play.run(idle);
    assert_eq!((play.engine.status().pause, play.starts.len()), (Some(Pause::ProtectedPath), 1));
}

#[test]
fn a_new_check_is_searched_for_the_agents_edits_before_it_is_believed() {
    let scene = |_| Scene { edits: true, claims: true, passes: true, ..Scene::default() };
    let mut play = Play::new(QUEUE, true, rounds(4));
    let [work] = &play.engine.next(play.now)[..] else { panic!() };
    let commands = new_check(true);
    play.engine.edit(SettingsChange { commands, ..amendment() }, PromptEdit::default()).unwrap();
    // The run was started under the old check, of which it has changed no script.
    let snapshot = play.snapshot(play.engine.history().head.clone(), scene(1));
    let (session, denied, discarded) = Default::default();
    let worked =
        WorkResult { message: Ok("LOOP_DONE".into()), snapshot, session, denied, discarded };
    let output = Ok(Output::WorkResult(worked.into()));
    let result = StepResult { key: work.key, took: Duration::ZERO, cost: Cost::default(), output };
    play.engine.record(play.now, result);

    let play = play.run(|round| Scene { tampers: true, ..scene(round) });
    assert_eq!(play.engine.status().outcome, Some(Outcome::Unresolved));
}

#[test]
fn a_round_that_stands_still_takes_a_new_prompt_and_steering() {
    let cases = [
        (until(false), PromptEdit { prompt: Some("New".into()), ..PromptEdit::default() }),
        (QUEUE, PromptEdit { queue: Some(vec!["New".into()]), ..PromptEdit::default() }),
    ];
    for (prompt_kind, rewrite) in cases {
        let cut = Some(FailureKind::Auth);
        let mut play =
            Play::new(prompt_kind, true, rounds(4)).run(|_| Scene { cut, ..Scene::default() });
        play.engine.edit(amendment(), rewrite).unwrap();
        play.engine.steer("Gently".into()).unwrap();
        play.resume(None).unwrap();
        let play = play.run(|_| Scene { edits: true, passes: true, ..Scene::default() });
        assert_eq!(play.told, ["Go", "New Gently"]);
    }
}

#[test]
fn steering_is_repeated_until_a_round_gets_to_act_on_it() {
    let mut play = Play::new(until(false), true, rounds(3));
    play.engine.steer("Gently".into()).unwrap();
    let play = play.run(|round| Scene { edits: true, fails: round == 1, ..Scene::default() });
    assert_eq!(play.told, ["Go Gently", "Go Gently", "Go"]);
}

#[test]
fn a_loop_that_only_a_cap_ends_is_applied_there_if_its_last_round_did_its_part() {
    let every = PromptKind::Every { interval: Duration::from_secs(5), fixed: false };
    let cases = [(every.clone(), true, true), (every, false, false), (until(true), true, false)];
    for (prompt_kind, passes, is_applied) in cases {
        let play = Play::with(prompt_kind, rounds(2), |brief| brief.apply = true);
        let play = play.run(|_| Scene { edits: true, passes, ..Scene::default() });
        assert_eq!(
            play.engine.history().is_applied(),
            is_applied,
            "{:?}",
            play.engine.history().notes
        );
        assert_eq!(play.engine.history().check == CheckStatus::Passed, passes);
    }
}

#[test]
fn the_end_says_what_the_check_said() {
    let cases = [
        (true, CheckStatus::Passed, "the check passed and the evaluator agreed"),
        (false, CheckStatus::Unchecked, "the evaluator found the criteria met"),
    ];
    for (has_check, check, reason) in cases {
        let play = Play::new(until(true), has_check, rounds(4)).run(good);
        let play = play.ended(Outcome::Completed, reason);
        assert_eq!((play.engine.history().check, &*play.turn().message), (check, "LOOP_DONE"));
    }
    let play = Play::new(QUEUE, true, rounds(4)).run(idle);
    play.ended(Outcome::Unresolved, "the check fails");
}

#[test]
fn a_check_that_is_replaced_while_it_runs_counts_for_nothing() {
    let mut play = Play::new(QUEUE, true, rounds(4)).run_to(Some(On::Check), good);
    let replaced = SettingsChange { commands: new_check(true), ..amendment() };
    play.engine.edit(replaced, PromptEdit::default()).unwrap();
    let play = play.run_to(Some(On::Read), good);
    assert_eq!((play.count(On::Check), play.engine.history().check), (1, CheckStatus::Pending));
    play.run(idle).ended(Outcome::Unresolved, "the check fails");
}

#[test]
fn what_the_check_said_does_not_carry_over_to_new_files() {
    let play = Play::new(until(false), true, rounds(4)).run_to(Some(On::Fix), good);
    assert_eq!(play.engine.history().check, CheckStatus::Passed);
    assert_eq!(play.run_to(Some(On::Check), good).engine.history().check, CheckStatus::Pending);
}

#[test]
fn files_that_change_after_the_check_are_checked_again() {
    for user_edits in [false, true] {
        let play = Play::with(until(true), rounds(4), |brief| brief.in_place = true);
        let mut play = play.run_to(Some(On::Verify), good);
        play.engine.pause(Urgency::Now).unwrap();
        let mut play = play.run(good).paused(Pause::User, "paused");
        play.resume(None).unwrap();
        let play = play.run(|_| Scene { user_edits, ..Scene::default() });
        assert_eq!(play.engine.status().outcome == Some(Outcome::Completed), !user_edits);
    }
}

#[test]
fn what_the_check_leaves_in_the_users_folder_is_no_work() {
    let play = Play::with(until(false), rounds(1), |brief| brief.in_place = true);
    let play = play.run(|round| Scene { user_edits: true, passes: round > 0, ..Scene::default() });
    assert_has(&play.ended(Outcome::RoundCap, "").turn().reason, "with no files changed");
}

#[test]
fn a_folder_that_cannot_be_read_ends_the_loop() {
    let play = Play::with(QUEUE, rounds(4), |brief| brief.in_place = true);
    let play = play.run(|_| Scene { is_unreadable: true, ..Scene::default() });
    assert_eq!(play.ended(Outcome::Failed, "unreadable").count(On::Fix), 0);
}

#[test]
fn a_queue_keeps_a_prompt_that_was_blocked_or_failed() {
    let blocked = |round| Scene { is_blocked: true, ..good(round) };
    let failed = |round| Scene { fails: true, ..good(round) };
    let queue = || Play::new(QUEUE, true, rounds(4));
    let plays = [
        queue().run(blocked).paused(Pause::AgentBlocked, "no key"),
        queue().run(failed).ended(Outcome::Failed, "made up"),
    ];
    for mut play in plays {
        play.resume(None).unwrap();
        assert_eq!(play.run(good).ended(Outcome::Completed, "the queue is empty").told, ["Go"; 2]);
    }
}

#[test]
fn only_a_queue_takes_more_prompts_and_only_one_that_repeats_starts_again() {
    let more = || PromptEdit { add: vec!["More".into()], ..PromptEdit::default() };
    let mut play = Play::new(until(false), true, rounds(4));
    assert_eq!(play.engine.edit(amendment(), more()), Err(Refusal::WrongKind));
    for (repeat, times) in [(false, 1), (true, 2)] {
        let mut play = Play::new(PromptKind::Queue { repeat }, true, rounds(4));
        play.engine.edit(amendment(), more()).unwrap();
        assert_eq!(play.run(good).told, ["Go", "More"].repeat(times));
    }
}

#[test]
fn a_queue_that_is_cleared_in_mid_round_has_not_completed() {
    let cut = Some(FailureKind::Auth);
    let mut play = Play::new(QUEUE, true, rounds(4)).run(|round| Scene { cut, ..good(round) });
    let clear = PromptEdit { queue: Some(Vec::new()), ..PromptEdit::default() };
    play.engine.edit(amendment(), clear).unwrap();
    play.resume(None).unwrap();
    play.run(good).ended(Outcome::Unresolved, "cut short");
}

#[test]
fn a_cleared_queue_has_not_completed_on_a_check_that_never_ran() {
    let asking =
        Play::with(PromptKind::Queue { repeat: true }, rounds(4), |brief| brief.ask = true);
    let mut play = asking.run(good).paused(Pause::Ask, "round 1 is over");
    let commands = Some(rlctl_engine::Commands { has_setup: false, has_check: true });
    let clear = PromptEdit { queue: Some(Vec::new()), ..PromptEdit::default() };
    play.engine.edit(SettingsChange { commands, ..amendment() }, clear).unwrap();
    play.resume(None).unwrap();
    play.run(good).ended(Outcome::Unresolved, "the check has not run");
}

#[test]
fn the_user_is_asked_only_if_another_round_can_follow() {
    let asking =
        |prompt_kind, most| Play::with(prompt_kind, rounds(most), |brief| brief.ask = true);
    asking(until(false), 2).run(idle).paused(Pause::Ask, "round 1 is over");
    asking(until(false), 1).run(idle).ended(Outcome::RoundCap, "1 round");
    asking(QUEUE, 2).run(good).ended(Outcome::Completed, "the queue is empty");
}

#[test]
fn a_pause_waits_for_the_end_of_the_round_unless_it_is_urgent() {
    for (urgency, verdict) in [(Urgency::AfterRuns, Some(Verdict::NotDone)), (Urgency::Now, None)] {
        let mut play = Play::new(until(false), true, rounds(4)).run_to(Some(On::Fix), idle);
        play.engine.pause(urgency).unwrap();
        let play = play.run(idle).paused(Pause::User, "paused");
        assert_eq!((play.starts.len(), play.turn().verdict), (1, verdict));
    }
}

#[test]
fn what_the_user_changed_while_attached_is_taken_in_on_a_detach_or_an_end() {
    for cancels in [false, true] {
        let mut play = Play::with(until(false), rounds(4), |brief| brief.ask = true).run(idle);
        play.engine.attach().unwrap();
        assert!(play.engine.is_attached());
        assert_eq!(play.resume(Some(Resolution::Accept)), Err(Refusal::Busy));
        if cancels {
            play.engine.cancel();
        } else {
            play.engine.request(Operation::Detach).unwrap();
        }
        let play = play.run(|_| Scene { user_edits: true, ..Scene::default() });
        assert_eq!(play.gathers, [(Refresh::AfterDetach, true)]);
        assert_eq!(play.turn().users_files, ["1.rs"]);
        assert!(!play.engine.is_attached());
    }
}

#[test]
fn an_attached_loop_can_be_cancelled_even_if_its_files_cannot_be_read() {
    let mut play = Play::with(until(false), rounds(4), |brief| brief.ask = true).run(idle);
    play.engine.attach().unwrap();
    play.engine.cancel();
    let play = play.run(|_| Scene { is_unreadable: true, ..Scene::default() });
    assert_has(
        &play.ended(Outcome::Cancelled, "").engine.history().notes[0].to_string(),
        "could not be read",
    );
}

#[test]
fn between_rounds_a_loop_takes_a_new_interval_and_a_pause_stops_its_timer() {
    let every = PromptKind::Every { interval: Duration::from_secs(60), fixed: false };
    let mut play = Play::new(every, false, rounds(4)).run_to(Some(On::Sleep), idle);
    let rewrite = PromptEdit { interval: Some(Duration::from_secs(5)), ..PromptEdit::default() };
    play.engine.edit(amendment(), rewrite).unwrap();
    assert_eq!(play.due().unwrap().action, Action::Sleep { until: play.now + 5 });
    play.engine.pause(Urgency::AfterRuns).unwrap();
    assert_eq!(play.engine.urgency(), Some(Urgency::AfterRuns));
}

#[test]
fn a_changed_script_of_the_check_stands_only_on_the_users_word() {
    let tampers = |_| Scene { tampers: true, claims: true, passes: true, ..Scene::default() };
    let play = Play::new(until(false), true, rounds(4)).run(tampers);
    let mut play = play.paused(Pause::NoProgress, "the agent edited test.sh");
    play.resume(Some(Resolution::Accept)).unwrap();
    let play = play.run(good).ended(Outcome::Completed, "the check passed");
    assert_eq!(play.gathers, [(Refresh::Resolve(Resolution::Accept, GuardedKind::Scripts), true)]);
}

#[test]
fn setup_runs_once_and_pauses_the_loop_if_it_fails_before_any_work() {
    let prepared = || Play::with(until(false), rounds(4), |brief| brief.has_setup = true);
    assert_eq!(prepared().run(good).ended(Outcome::Completed, "").count(On::Setup), 1);
    let broken = prepared().run(|round| Scene { breaks_setup: true, ..good(round) });
    assert_eq!(broken.paused(Pause::CheckBroken, "setup fails").count(On::Fix), 0);
}

#[test]
fn a_checkpoint_is_named_after_its_prompt_and_a_refused_one_is_noted() {
    for hook_refuses in [false, true] {
        let play = Play::with(QUEUE, rounds(4), |brief| brief.checkpoint = true);
        let play = play.run(|round| Scene { hook_refuses, ..good(round) });
        assert!(matches!(&play.log[1], Action::Commit { message, .. } if message == "Go"));
        let notes = crate::rig::notes(play.ended(Outcome::Completed, "").engine.history());
        assert_eq!(notes.contains("git refused the commit:\nno"), hook_refuses);
    }
}

#[test]
fn cancel_during_the_apply_of_a_paused_loop_still_answers_the_apply() {
    let play =
        Play::with(PromptKind::Queue { repeat: true }, rounds(5), |config| config.ask = true);
    let editing = |_| Scene { edits: true, passes: true, ..Scene::default() };
    let mut play = play.run(editing).paused(Pause::Ask, "");
    play.engine.request(Operation::Apply).unwrap();
    let mut play = play.run_to(Some(On::Deliver), editing);
    play.engine.cancel();

    let mut play = play.run(editing).ended(Outcome::Cancelled, "");
    assert_eq!(play.engine.take_operation_result(), Some(Ok(())));
    assert!(play.engine.history().is_applied());
}
