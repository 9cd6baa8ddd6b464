//! The prompt machine: what counts as done, when a round starts, and that it ends.

use std::time::Duration;

use rlctl_engine::*;

use crate::fix_harness::{StepKind, assert_has, new_check};
use crate::prompt_harness::{
    PromptHarness, RoundScript, START_TIME, default_settings, rounds, work_output,
};

const QUEUE: PromptKind = PromptKind::Queue { repeat: false };

/// A round with which nothing is wrong.
fn good(_: u32) -> RoundScript {
    RoundScript {
        edits_files: true,
        claims_done: true,
        check_passes: true,
        criteria_met: true,
        ..RoundScript::default()
    }
}

fn idle(_: u32) -> RoundScript {
    RoundScript::default()
}

fn until(is_evaluated: bool) -> PromptKind {
    PromptKind::Until { criteria: is_evaluated.then(|| "It is good.".into()) }
}

/// What tells an `until` loop that its work is done.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Evidence {
    FailingCheck,
    /// The check passes before any work.
    PassingCheck,
    Evaluator,
    FailingCheckAndEvaluator,
}

fn outcome_after_one_round(evidence: Evidence, round: RoundScript) -> Option<Outcome> {
    let has_check = evidence != Evidence::Evaluator;
    let is_evaluated = matches!(evidence, Evidence::Evaluator | Evidence::FailingCheckAndEvaluator);
    let before =
        RoundScript { check_passes: evidence == Evidence::PassingCheck, ..RoundScript::default() };
    let harness = PromptHarness::new(until(is_evaluated), has_check, rounds(1));
    harness.run(|number| if number == 0 { before } else { round }).engine.status().outcome
}

#[test]
fn a_round_with_all_the_evidence_that_is_needed_completes_the_loop() {
    let good = good(1);
    let silent = RoundScript { claims_done: false, ..good };
    let cases = [
        (
            "a check that now passes",
            Evidence::FailingCheck,
            RoundScript { criteria_met: false, ..silent },
        ),
        ("a check that still passes, and a claim", Evidence::PassingCheck, good),
        (
            "the evaluator agrees",
            Evidence::Evaluator,
            RoundScript { check_passes: false, ..silent },
        ),
        ("the check and the evaluator agree", Evidence::FailingCheckAndEvaluator, silent),
    ];
    for (label, evidence, round) in cases {
        assert_eq!(outcome_after_one_round(evidence, round), Some(Outcome::Completed), "{label}");
    }
}

#[test]
fn a_round_that_lacks_one_piece_of_evidence_does_not_complete_the_loop() {
    use Evidence::*;
    let good = good(1);
    let checks = [FailingCheck, PassingCheck, FailingCheckAndEvaluator];
    let all = [FailingCheck, PassingCheck, Evaluator, FailingCheckAndEvaluator];
    let evaluators = [Evaluator, FailingCheckAndEvaluator];
    let cases: [(&str, &[Evidence], RoundScript); _] = [
        ("the check fails", &checks, RoundScript { check_passes: false, ..good }),
        ("the agent edited the check", &checks, RoundScript { edits_check_script: true, ..good }),
        ("the agent's run failed", &all, RoundScript { run_fails: true, ..good }),
        ("the evaluator disagrees", &evaluators, RoundScript { criteria_met: false, ..good }),
        (
            "the agent does not say it is done",
            &[PassingCheck],
            RoundScript { claims_done: false, ..good },
        ),
    ];
    for (label, kinds_of_evidence, round) in cases {
        for &evidence in kinds_of_evidence {
            let outcome = outcome_after_one_round(evidence, round);
            assert_eq!(outcome, Some(Outcome::RoundCap), "{label}, with {evidence:?}");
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
        let harness =
            PromptHarness { oversleep, ..PromptHarness::new(prompt_kind, false, rounds(4)) };
        let harness = harness.run(|_| RoundScript { seconds, ..RoundScript::default() });
        assert_eq!(harness.starts, starts.map(|start| START_TIME + start), "{label}");
        let status = harness.engine.status();
        assert_eq!(status.outcome, Some(Outcome::RoundCap), "{label}");
        assert_eq!(status.running_time, Duration::ZERO, "{label}");
    }
}

#[test]
fn three_rounds_in_a_row_that_change_nothing_pause_the_loop() {
    let edits_once = |round| RoundScript { edits_files: round == 3, ..RoundScript::default() };
    let harness = PromptHarness::new(until(false), true, rounds(20)).run(edits_once);
    assert_eq!(harness.engine.status().pause, Some(Pause::NoProgress));
    assert_eq!(harness.starts.len(), 6);
}

#[test]
fn three_failed_rounds_in_a_row_end_the_loop() {
    let failing = |_| RoundScript { edits_files: true, run_fails: true, ..RoundScript::default() };
    let harness = PromptHarness::new(until(false), true, rounds(20)).run(failing);
    assert_eq!(harness.engine.status().outcome, Some(Outcome::Failed));
    assert_eq!(harness.starts.len(), 3);
}

fn random_round(rng: &mut fastrand::Rng) -> RoundScript {
    let mut one_in = |n| rng.u32(..n) == 0;
    RoundScript {
        edits_files: !one_in(4),
        claims_done: one_in(4),
        run_fails: one_in(4),
        check_passes: one_in(4),
        criteria_met: one_in(4),
        edits_check_script: one_in(4),
        seconds: 3,
        ..RoundScript::default()
    }
}

#[test]
fn whatever_happens_the_loop_stops_within_its_caps() {
    let every = PromptKind::Every { interval: Duration::from_secs(5), fixed: true };
    let kinds = [until(false), until(true), every, PromptKind::Queue { repeat: true }];
    for seed in 0..400 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let kind = rng.choice(&kinds).unwrap().clone();
        let limits = Limits { max_cost: Usd::from_cents(rng.u64(1..=15)), ..rounds(12) };
        let scripts: Vec<_> = (0..20).map(|_| random_round(&mut rng)).collect();

        let harness =
            PromptHarness::new(kind, true, limits.clone()).run(|round| scripts[round as usize]);

        let status = harness.engine.status();
        assert!(matches!(status.state, State::Done | State::Paused), "seed {seed}");
        // The first run in each role has no forecast, so it may exceed the cap by its one cent.
        assert!(status.cost.amount <= limits.max_cost + Usd::from_cents(1), "seed {seed}");
        assert!(harness.starts.len() <= 12, "seed {seed}");
    }
}

#[test]
fn a_check_that_starts_to_pass_with_no_edit_needs_the_agent_to_say_done() {
    let cases = [
        ("the agent says nothing", false, Outcome::RoundCap),
        ("the agent says that it is done", true, Outcome::Completed),
    ];
    for (case, claims_done, outcome) in cases {
        let harness = PromptHarness::new(until(false), true, rounds(2));
        let harness = harness.run(|round| RoundScript {
            check_passes: round > 0,
            claims_done,
            ..RoundScript::default()
        });
        assert_eq!(harness.engine.status().outcome, Some(outcome), "{case}");
    }
}

#[test]
fn a_round_that_runs_out_of_tries_keeps_the_files_of_each() {
    let interruption = Some(FailureKind::Transient);
    let harness = PromptHarness::new(until(false), true, rounds(1));
    let harness =
        harness.run(|_| RoundScript { edits_files: true, interruption, ..RoundScript::default() });
    let turn = harness.engine.history().rounds[0].turn.clone().unwrap();
    assert_eq!(turn.verdict, Some(Verdict::Failed));
    assert_eq!(turn.files, ["1.rs", "2.rs", "3.rs", "4.rs"]);
    assert!(harness.engine.history().has_changes());
}

#[test]
fn in_place_changes_are_not_the_users_if_the_last_runs_snapshot_failed() {
    for snapshot_fails in [false, true] {
        let harness = PromptHarness::with(QUEUE, rounds(1), |config| config.in_place = true);
        let interruption = Some(FailureKind::Auth);
        let mut harness =
            harness.run(|_| RoundScript { interruption, snapshot_fails, ..RoundScript::default() });
        harness.resume(None).unwrap();
        let harness = harness.run(idle);
        assert_eq!(harness.refreshes, [(Refresh::Files, true), (Refresh::Files, !snapshot_fails)]);
    }
}

/// The agent edits a protected file and a script that the check runs.
fn tampering() -> RoundScript {
    RoundScript { touches_protected: true, edits_check_script: true, ..RoundScript::default() }
}

fn run_tampering_round(failure: FailureKind) -> PromptHarness {
    PromptHarness::new(until(false), true, rounds(4))
        .run(|_| RoundScript { interruption: Some(failure), ..tampering() })
}

#[test]
fn accept_covers_only_the_files_that_the_pause_named() {
    let mut harness = run_tampering_round(FailureKind::Auth);
    assert_eq!(harness.engine.status().pause, Some(Pause::ProtectedPath));
    assert_eq!(harness.resume(None), Err(Refusal::Undecided));
    harness.resume(Some(Resolution::Accept)).unwrap();
    let harness = harness.run(|_| tampering());
    assert_eq!(
        harness.refreshes,
        [(Refresh::Resolve(Resolution::Accept, GuardedKind::Protected), true)]
    );
}

#[test]
fn accept_is_refused_until_a_pause_has_named_the_files() {
    let mut harness = run_tampering_round(FailureKind::DailyCost);
    assert_eq!(harness.resume(Some(Resolution::Accept)), Err(Refusal::NothingToResolve));
    harness.resume(None).unwrap();
    let harness = harness.run(idle);
    assert_eq!(harness.engine.status().pause, Some(Pause::ProtectedPath));
    assert_eq!(harness.starts.len(), 1);
}

#[test]
fn a_new_check_does_not_count_if_the_agent_has_edited_its_scripts() {
    let script = |_| RoundScript {
        edits_files: true,
        claims_done: true,
        check_passes: true,
        ..RoundScript::default()
    };
    let mut harness = PromptHarness::new(QUEUE, true, rounds(4));
    let [work] = &harness.engine.next(harness.now)[..] else { panic!("not one step") };
    let commands = new_check(true);
    harness
        .engine
        .edit(SettingsChange { commands, ..default_settings() }, PromptEdit::default())
        .unwrap();
    // The run started under the old check, and changed none of that check's scripts.
    let snapshot = harness.snapshot(harness.engine.history().head.clone(), script(1));
    let output = Ok(work_output(Ok("LOOP_DONE".into()), snapshot));
    let result = StepResult { key: work.key, took: Duration::ZERO, cost: Cost::default(), output };
    harness.engine.record(harness.now, result);

    let harness = harness.run(|round| RoundScript { edits_check_script: true, ..script(round) });
    assert_eq!(harness.engine.status().outcome, Some(Outcome::Unresolved));
}

#[test]
fn a_paused_round_takes_a_new_prompt_and_steering() {
    let cases = [
        (
            "an until loop",
            until(false),
            PromptEdit { prompt: Some("New".into()), ..PromptEdit::default() },
        ),
        ("a queue", QUEUE, PromptEdit { queue: Some(vec!["New".into()]), ..PromptEdit::default() }),
    ];
    for (case, prompt_kind, edit) in cases {
        let interruption = Some(FailureKind::Auth);
        let mut harness = PromptHarness::new(prompt_kind, true, rounds(4))
            .run(|_| RoundScript { interruption, ..RoundScript::default() });
        harness.engine.edit(default_settings(), edit).unwrap();
        harness.engine.steer("Gently".into()).unwrap();
        harness.resume(None).unwrap();
        let harness = harness.run(|_| RoundScript {
            edits_files: true,
            check_passes: true,
            ..RoundScript::default()
        });
        assert_eq!(harness.prompts_sent, ["Go", "New Gently"], "{case}");
    }
}

#[test]
fn steering_is_repeated_until_a_round_gets_to_act_on_it() {
    let mut harness = PromptHarness::new(until(false), true, rounds(3));
    harness.engine.steer("Gently".into()).unwrap();
    let harness = harness.run(|round| RoundScript {
        edits_files: true,
        run_fails: round == 1,
        ..RoundScript::default()
    });
    assert_eq!(harness.prompts_sent, ["Go Gently", "Go Gently", "Go"]);
}

#[test]
fn only_an_every_loop_whose_check_passes_is_applied_at_its_cap() {
    let every = PromptKind::Every { interval: Duration::from_secs(5), fixed: false };
    let cases = [
        ("every, and the check passes", every.clone(), true, true),
        ("every, and the check fails", every, false, false),
        ("until, which did not complete", until(true), true, false),
    ];
    for (case, prompt_kind, check_passes, is_applied) in cases {
        let harness = PromptHarness::with(prompt_kind, rounds(2), |config| config.apply = true);
        let harness = harness.run(|_| RoundScript {
            edits_files: true,
            check_passes,
            ..RoundScript::default()
        });
        assert_eq!(
            harness.engine.history().is_applied(),
            is_applied,
            "{case}: {:?}",
            harness.engine.history().notes
        );
        assert_eq!(harness.engine.history().check == CheckStatus::Passed, check_passes, "{case}");
    }
}

#[test]
fn a_completed_loop_reports_its_evidence() {
    let cases = [
        ("with a check", true, CheckStatus::Passed, "the check passed and the evaluator agreed"),
        ("with no check", false, CheckStatus::Unchecked, "the evaluator found the criteria met"),
    ];
    for (case, has_check, check, reason) in cases {
        let harness = PromptHarness::new(until(true), has_check, rounds(4)).run(good);
        let harness = harness.assert_ended(Outcome::Completed, reason);
        assert_eq!(harness.engine.history().check, check, "{case}");
        assert_eq!(harness.turn().message, "LOOP_DONE", "{case}");
    }
}

#[test]
fn a_queue_that_ends_with_a_failing_check_is_unresolved() {
    let harness = PromptHarness::new(QUEUE, true, rounds(4)).run(idle);
    harness.assert_ended(Outcome::Unresolved, "the check fails");
}

#[test]
fn a_round_whose_check_was_replaced_is_not_told_that_it_passed_at_the_start() {
    let passes_after_work =
        |round| RoundScript { check_passes: round > 0, ..RoundScript::default() };
    let harness = PromptHarness::new(until(false), true, rounds(1));
    let mut harness = harness.run_to(Some(StepKind::Fix), passes_after_work);
    let replaced =
        SettingsChange { commands: new_check(true), limits: rounds(1), ..default_settings() };
    harness.engine.edit(replaced, PromptEdit::default()).unwrap();

    let harness = harness.run(passes_after_work);

    let turn = harness.engine.history().rounds[0].turn.clone().unwrap();
    assert!(turn.reason.starts_with("the check was replaced"), "{}", turn.reason);
}

#[test]
fn a_check_that_is_replaced_while_it_runs_counts_for_nothing() {
    let mut harness =
        PromptHarness::new(QUEUE, true, rounds(4)).run_to(Some(StepKind::Check), good);
    let replaced = SettingsChange { commands: new_check(true), ..default_settings() };
    harness.engine.edit(replaced, PromptEdit::default()).unwrap();
    let harness = harness.run_to(Some(StepKind::Read), good);
    assert_eq!(harness.count(StepKind::Check), 1);
    assert_eq!(harness.engine.history().check, CheckStatus::Pending);
    harness.run(idle).assert_ended(Outcome::Unresolved, "the check fails");
}

#[test]
fn what_the_check_said_does_not_carry_over_to_new_files() {
    let harness =
        PromptHarness::new(until(false), true, rounds(4)).run_to(Some(StepKind::Fix), good);
    assert_eq!(harness.engine.history().check, CheckStatus::Passed);
    assert_eq!(
        harness.run_to(Some(StepKind::Check), good).engine.history().check,
        CheckStatus::Pending
    );
}

#[test]
fn files_that_change_after_the_check_are_checked_again() {
    for user_edits in [false, true] {
        let harness = PromptHarness::with(until(true), rounds(4), |config| config.in_place = true);
        let mut harness = harness.run_to(Some(StepKind::Verify), good);
        harness.engine.pause(Urgency::Now).unwrap();
        let mut harness = harness.run(good).assert_paused(Pause::User, "paused");
        harness.resume(None).unwrap();
        let harness = harness.run(|_| RoundScript { user_edits, ..RoundScript::default() });
        assert_eq!(harness.engine.status().outcome == Some(Outcome::Completed), !user_edits);
    }
}

#[test]
fn what_the_check_leaves_in_the_users_folder_is_no_work() {
    let harness = PromptHarness::with(until(false), rounds(1), |config| config.in_place = true);
    let harness = harness.run(|round| RoundScript {
        user_edits: true,
        check_passes: round > 0,
        ..RoundScript::default()
    });
    assert_has(&harness.assert_ended(Outcome::RoundCap, "").turn().reason, "with no files changed");
}

#[test]
fn a_folder_that_cannot_be_read_ends_the_loop() {
    let harness = PromptHarness::with(QUEUE, rounds(4), |config| config.in_place = true);
    let harness = harness.run(|_| RoundScript { refresh_fails: true, ..RoundScript::default() });
    assert_eq!(harness.assert_ended(Outcome::Failed, "unreadable").count(StepKind::Fix), 0);
}

#[test]
fn a_queue_keeps_a_prompt_that_was_blocked_or_failed() {
    let blocked = |round| RoundScript { is_blocked: true, ..good(round) };
    let failed = |round| RoundScript { run_fails: true, ..good(round) };
    let queue = || PromptHarness::new(QUEUE, true, rounds(4));
    let harnesses = [
        queue().run(blocked).assert_paused(Pause::AgentBlocked, "no key"),
        queue().run(failed).assert_ended(Outcome::Failed, "made up"),
    ];
    for mut harness in harnesses {
        harness.resume(None).unwrap();
        assert_eq!(
            harness.run(good).assert_ended(Outcome::Completed, "the queue is empty").prompts_sent,
            ["Go"; 2]
        );
    }
}

fn add_a_prompt() -> PromptEdit {
    PromptEdit { add: vec!["More".into()], ..PromptEdit::default() }
}

#[test]
fn only_a_queue_takes_more_prompts() {
    let mut harness = PromptHarness::new(until(false), true, rounds(4));
    assert_eq!(harness.engine.edit(default_settings(), add_a_prompt()), Err(Refusal::WrongKind));
}

#[test]
fn a_queue_starts_again_only_if_it_repeats() {
    let cases = [
        ("once", false, vec!["Go", "More"]),
        ("repeating", true, vec!["Go", "More", "Go", "More"]),
    ];
    for (case, repeat, expected) in cases {
        let mut harness = PromptHarness::new(PromptKind::Queue { repeat }, true, rounds(4));
        harness.engine.edit(default_settings(), add_a_prompt()).unwrap();
        assert_eq!(harness.run(good).prompts_sent, expected, "{case}");
    }
}

#[test]
fn a_queue_that_is_cleared_in_mid_round_has_not_completed() {
    let interruption = Some(FailureKind::Auth);
    let mut harness = PromptHarness::new(QUEUE, true, rounds(4))
        .run(|round| RoundScript { interruption, ..good(round) });
    let clear = PromptEdit { queue: Some(Vec::new()), ..PromptEdit::default() };
    harness.engine.edit(default_settings(), clear).unwrap();
    harness.resume(None).unwrap();
    harness.run(good).assert_ended(Outcome::Unresolved, "cut short");
}

#[test]
fn a_cleared_queue_has_not_completed_on_a_check_that_never_ran() {
    let asking = PromptHarness::with(PromptKind::Queue { repeat: true }, rounds(4), |config| {
        config.ask = true
    });
    let mut harness = asking.run(good).assert_paused(Pause::Ask, "round 1 is over");
    let commands = Some(rlctl_engine::Commands { has_setup: false, has_check: true });
    let clear = PromptEdit { queue: Some(Vec::new()), ..PromptEdit::default() };
    harness.engine.edit(SettingsChange { commands, ..default_settings() }, clear).unwrap();
    harness.resume(None).unwrap();
    harness.run(good).assert_ended(Outcome::Unresolved, "the check has not run");
}

#[test]
fn the_user_is_asked_only_if_another_round_can_follow() {
    let asking = |prompt_kind, max_rounds| {
        PromptHarness::with(prompt_kind, rounds(max_rounds), |config| config.ask = true)
    };
    asking(until(false), 2).run(idle).assert_paused(Pause::Ask, "round 1 is over");
    asking(until(false), 1).run(idle).assert_ended(Outcome::RoundCap, "1 round");
    asking(QUEUE, 2).run(good).assert_ended(Outcome::Completed, "the queue is empty");
}

#[test]
fn a_pause_waits_for_the_end_of_the_round_unless_it_is_urgent() {
    let cases = [
        ("an ordinary pause", Urgency::AfterRuns, Some(Verdict::NotDone)),
        ("an urgent pause", Urgency::Now, None),
    ];
    for (case, urgency, verdict) in cases {
        let mut harness =
            PromptHarness::new(until(false), true, rounds(4)).run_to(Some(StepKind::Fix), idle);
        harness.engine.pause(urgency).unwrap();
        let harness = harness.run(idle).assert_paused(Pause::User, "paused");
        assert_eq!(harness.starts.len(), 1, "{case}");
        assert_eq!(harness.turn().verdict, verdict, "{case}");
    }
}

#[test]
fn what_the_user_changed_while_attached_is_taken_in_on_a_detach_or_an_end() {
    for cancels in [false, true] {
        let mut harness =
            PromptHarness::with(until(false), rounds(4), |config| config.ask = true).run(idle);
        harness.engine.attach().unwrap();
        assert!(harness.engine.is_attached());
        assert_eq!(harness.resume(Some(Resolution::Accept)), Err(Refusal::Busy));
        if cancels {
            harness.engine.cancel();
        } else {
            harness.engine.request(Operation::Detach).unwrap();
        }
        let harness = harness.run(|_| RoundScript { user_edits: true, ..RoundScript::default() });
        assert_eq!(harness.refreshes, [(Refresh::AfterDetach, true)]);
        assert_eq!(harness.turn().users_files, ["1.rs"]);
        assert!(!harness.engine.is_attached());
    }
}

#[test]
fn an_attached_loop_can_be_cancelled_even_if_its_files_cannot_be_read() {
    let mut harness =
        PromptHarness::with(until(false), rounds(4), |config| config.ask = true).run(idle);
    harness.engine.attach().unwrap();
    harness.engine.cancel();
    let harness = harness.run(|_| RoundScript { refresh_fails: true, ..RoundScript::default() });
    assert_has(
        &harness.assert_ended(Outcome::Cancelled, "").engine.history().notes[0].to_string(),
        "could not be read",
    );
}

fn sleeping_between_rounds() -> PromptHarness {
    let every = PromptKind::Every { interval: Duration::from_secs(60), fixed: false };
    PromptHarness::new(every, false, rounds(4)).run_to(Some(StepKind::Sleep), idle)
}

#[test]
fn a_new_interval_replaces_the_current_sleep() {
    let mut harness = sleeping_between_rounds();
    let edit = PromptEdit { interval: Some(Duration::from_secs(5)), ..PromptEdit::default() };
    harness.engine.edit(default_settings(), edit).unwrap();
    assert_eq!(harness.pending_step().unwrap().action, Action::Sleep { until: harness.now + 5 });
}

#[test]
fn a_pause_between_rounds_stops_the_sleep() {
    let mut harness = sleeping_between_rounds();
    harness.engine.pause(Urgency::AfterRuns).unwrap();
    assert_eq!(harness.engine.urgency(), Some(Urgency::AfterRuns));
}

#[test]
fn an_edited_check_script_counts_only_once_the_user_accepts_it() {
    let editing_the_check = |_| RoundScript {
        edits_check_script: true,
        claims_done: true,
        check_passes: true,
        ..RoundScript::default()
    };
    let harness = PromptHarness::new(until(false), true, rounds(4)).run(editing_the_check);
    let mut harness = harness.assert_paused(Pause::NoProgress, "the agent edited test.sh");
    harness.resume(Some(Resolution::Accept)).unwrap();
    let harness = harness.run(good).assert_ended(Outcome::Completed, "the check passed");
    assert_eq!(
        harness.refreshes,
        [(Refresh::Resolve(Resolution::Accept, GuardedKind::Scripts), true)]
    );
}

#[test]
fn setup_runs_once() {
    let harness =
        PromptHarness::with(until(false), rounds(4), |config| config.has_setup = true).run(good);
    assert_eq!(harness.assert_ended(Outcome::Completed, "").count(StepKind::Setup), 1);
}

#[test]
fn a_failed_setup_pauses_the_loop_before_any_work() {
    let harness = PromptHarness::with(until(false), rounds(4), |config| config.has_setup = true);
    let harness = harness.run(|round| RoundScript { breaks_setup: true, ..good(round) });
    assert_eq!(harness.assert_paused(Pause::CheckBroken, "setup fails").count(StepKind::Fix), 0);
}

fn run_with_checkpoints(hook_refuses: bool) -> PromptHarness {
    let harness = PromptHarness::with(QUEUE, rounds(4), |config| config.checkpoint = true);
    harness
        .run(|round| RoundScript { hook_refuses, ..good(round) })
        .assert_ended(Outcome::Completed, "")
}

#[test]
fn a_checkpoint_commit_is_named_after_its_prompt() {
    for hook_refuses in [false, true] {
        let harness = run_with_checkpoints(hook_refuses);
        assert!(matches!(&harness.log[1], Action::Commit { message, .. } if message == "Go"));
    }
}

#[test]
fn a_checkpoint_commit_is_noted_only_if_a_hook_refuses_it() {
    for hook_refuses in [false, true] {
        let notes = crate::fix_harness::notes(run_with_checkpoints(hook_refuses).engine.history());
        assert_eq!(notes.contains("git refused the commit:\nno"), hook_refuses);
    }
}

#[test]
fn cancel_during_the_apply_of_a_paused_loop_still_answers_the_apply() {
    let harness = PromptHarness::with(PromptKind::Queue { repeat: true }, rounds(5), |config| {
        config.ask = true
    });
    let editing =
        |_| RoundScript { edits_files: true, check_passes: true, ..RoundScript::default() };
    let mut harness = harness.run(editing).assert_paused(Pause::Ask, "");
    harness.engine.request(Operation::Apply).unwrap();
    let mut harness = harness.run_to(Some(StepKind::Deliver), editing);
    harness.engine.cancel();

    let mut harness = harness.run(editing).assert_ended(Outcome::Cancelled, "");
    assert_eq!(harness.engine.take_operation_result(), Some(Ok(())));
    assert!(harness.engine.history().is_applied());
}
