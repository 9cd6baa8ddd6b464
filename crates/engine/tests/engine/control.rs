//! Cancel, pause, resume and recovery, at every step of a loop.

use std::time::Duration;

use rlctl_engine::*;

use crate::fix_harness::*;
use crate::replies::*;

/// A loop with a retry, a rollback and a second round, stopped after `steps` steps.
fn after_steps(steps: usize) -> FixHarness {
    let mut harness =
        FixHarness::with(|plan| plan.config.has_setup = true).review_finds([bug(1), bug(2)]);
    harness = harness
        .on(StepKind::Fix, [writes(1, "BROKEN")])
        .on(StepKind::Triage, [fails(FailureKind::Transient)]);
    harness.checkpoints = false;
    for _ in 0..steps {
        let Some(step) = harness.pending_steps().first().cloned() else { break };
        harness.perform(&step);
    }
    harness.pending_steps();
    harness
}

/// Every number of steps after which the loop has neither ended nor released its worktree.
fn step_counts() -> std::ops::Range<usize> {
    0..uninterrupted().log.len() - 1
}

fn uninterrupted() -> FixHarness {
    after_steps(0).run().assert_converged()
}

fn stop_runs(harness: &mut FixHarness) {
    for step in harness.engine.pending().cloned().collect::<Vec<_>>() {
        harness.answer(&step, fails(FailureKind::Stopped)).unwrap_err();
    }
}

#[test]
fn a_cancel_starts_nothing_more_and_releases_the_worktree() {
    for steps in step_counts() {
        let mut harness = after_steps(steps);
        harness.engine.cancel();
        assert_eq!(harness.engine.urgency(), Some(Urgency::Now));
        assert_eq!(harness.engine.status().outcome, None, "not done while a step is in flight");
        stop_runs(&mut harness);
        harness.log.clear();
        let mut harness = harness.run().assert_ended(Outcome::Cancelled, "by the user");
        assert_eq!(harness.log.len(), 1, "{steps}");
        assert_eq!(harness.count(StepKind::Release), 1, "{steps}");
        assert_eq!(
            harness.engine.resume(harness.unchanged_settings(), None),
            Err(Refusal::Ended(Outcome::Cancelled))
        );
    }
}

#[test]
fn a_pause_changes_nothing_of_the_result() {
    let uninterrupted = uninterrupted();
    let agents = [StepKind::Review, StepKind::Triage, StepKind::Fix, StepKind::Verify];
    for steps in step_counts() {
        for urgency in [Urgency::AfterRuns, Urgency::Now] {
            let mut harness = after_steps(steps);
            harness.engine.pause(urgency).unwrap();
            assert_eq!(harness.engine.next(0), []);
            if urgency == Urgency::Now {
                stop_runs(&mut harness);
            }
            let harness = harness
                .run()
                .assert_paused(Pause::User, "paused")
                .resume(|_| {})
                .run()
                .assert_converged();
            assert_eq!(harness.history().head.tree, uninterrupted.history().head.tree, "{steps}");
            assert_eq!(harness.history().round(), uninterrupted.history().round(), "{steps}");
            if urgency == Urgency::AfterRuns {
                assert_eq!(harness.trace(&agents), uninterrupted.trace(&agents), "{steps}");
            }
        }
    }
}

#[test]
fn a_loop_whose_checkpoint_is_lost_goes_on_from_its_history() {
    let tree = uninterrupted().history().head.tree.clone();
    for steps in step_counts() {
        let mut harness = after_steps(steps);
        let status = harness.engine.status();
        let last_key = harness.engine.last_key();
        let mut complete = harness.history().rounds.clone();
        complete.retain(|round| round.reviews > 0);
        harness = harness.lose_checkpoint();
        assert_eq!(harness.history().rounds, complete, "{steps}");
        assert_eq!(harness.engine.status().cost, status.cost);
        assert!(harness.pending_steps().iter().all(|step| step.key > last_key));
        // A review that was lost with the checkpoint would find the same again.
        if harness.statuses().is_empty() && harness.count(StepKind::Review) > 0 {
            harness = harness.review_finds([bug(1), bug(2)]);
        }
        assert_eq!(harness.run().assert_converged().history().head.tree, tree, "{steps}");
    }
}

#[test]
fn a_step_is_handed_out_once() {
    let mut harness = FixHarness::new().run_to(StepKind::Review);
    let before = harness.engine.clone();
    assert_eq!(harness.engine.next(0), []);
    assert_eq!(harness.engine, before);
}

#[test]
fn a_result_with_an_unknown_key_is_ignored() {
    let mut harness = FixHarness::new().run_to(StepKind::Review);
    let before = harness.engine.clone();
    let result = StepResult {
        key: StepKey(99),
        took: Duration::ZERO,
        cost: Cost::exact(Usd::MAX),
        output: Ok(Output::Done),
    };
    harness.engine.record(0, result);
    assert_eq!(harness.engine, before);
}

#[test]
fn a_paused_loop_can_be_cancelled() {
    let mut harness = FixHarness::new().on(StepKind::Review, [fails(FailureKind::Auth)]).run();
    harness.engine.cancel();
    assert_eq!(
        harness.run().assert_ended(Outcome::Cancelled, "by the user").count(StepKind::Release),
        1
    );
}

#[test]
fn a_loop_that_has_ended_keeps_its_outcome() {
    let mut harness = FixHarness::new().run_to(StepKind::Release);
    harness.engine.cancel();
    let mut harness = harness.run().assert_converged();
    harness.engine.cancel();
    assert_eq!(harness.engine.pause(Urgency::Now), Err(Refusal::Ended(Outcome::Converged)));
    assert_eq!(
        harness.engine.resume(harness.unchanged_settings(), None),
        Err(Refusal::Ended(Outcome::Converged))
    );
    harness.run().assert_converged();
}

#[test]
fn a_cancel_stops_the_runs_that_an_ending_loop_waits_for() {
    let mut harness = FixHarness::new().run_to(StepKind::Review);
    let step = harness.pending_steps().remove(0);
    harness.answer(&step, fails(FailureKind::DailyCost)).unwrap_err();
    assert_eq!(harness.engine.urgency(), Some(Urgency::AfterRuns));
    harness.engine.cancel();
    assert_eq!(harness.engine.urgency(), Some(Urgency::Now));
}

#[test]
fn a_running_loop_cannot_be_resumed() {
    let mut harness = FixHarness::new().run_to(StepKind::Check);
    assert_eq!(harness.engine.resume(harness.unchanged_settings(), None), Err(Refusal::NotPaused));
}

#[test]
fn resume_withdraws_a_pending_pause_unless_it_brings_a_new_check() {
    let mut harness = FixHarness::new().run_to(StepKind::Check);
    harness.engine.pause(Urgency::AfterRuns).unwrap();
    let replaced = SettingsChange { commands: new_check(true), ..harness.unchanged_settings() };
    assert_eq!(harness.engine.resume(replaced, None), Err(Refusal::Busy));
    assert_eq!(harness.resume(|_| {}).run().assert_converged().count(StepKind::Check), 1);
}

#[test]
fn a_fix_loop_refuses_a_new_prompt() {
    let mut harness = FixHarness::new().review_finds([bug(1)]).run_to(StepKind::Triage);
    let prompt = PromptEdit { prompt: Some("New".into()), ..PromptEdit::default() };
    assert_eq!(harness.engine.edit(harness.unchanged_settings(), prompt), Err(Refusal::WrongKind));
}

#[test]
fn a_running_fix_loop_takes_new_caps() {
    let mut harness = FixHarness::new().review_finds([bug(1)]).run_to(StepKind::Triage);
    harness.plan.limits.max_rounds = 1;
    harness.engine.edit(harness.unchanged_settings(), PromptEdit::default()).unwrap();
    harness.run().assert_ended(Outcome::RoundCap, "max_rounds");
}

#[test]
fn a_failed_git_step_ends_the_loop_and_resume_repeats_it() {
    for kind in [StepKind::DiffSizes, StepKind::Read, StepKind::Commit, StepKind::Accept] {
        let harness =
            FixHarness::new().review_finds([bug(1)]).on(kind, [fails(FailureKind::Other)]).run();
        let harness = harness
            .assert_ended(Outcome::Failed, "the cause")
            .resume(|_| {})
            .run()
            .assert_converged();
        assert_eq!(harness.count(StepKind::Fix), 1, "{kind:?}");
        assert_eq!(harness.count(StepKind::Review), 4, "{kind:?}");
    }
}

#[test]
fn a_worktree_that_cannot_be_removed_is_only_noted() {
    let harness = FixHarness::new()
        .on(StepKind::Release, [fails(FailureKind::Other)])
        .run()
        .assert_converged();
    assert_has(&harness.notes(), "could not be removed");
}

#[test]
fn no_step_is_told_to_stop_while_a_loop_reviews_or_applies() {
    for kind in [StepKind::Review, StepKind::Deliver] {
        let harness =
            FixHarness::with(|plan| plan.config.apply = true).review_finds([bug(1)]).run_to(kind);
        assert_eq!(harness.engine.urgency(), None, "{kind:?}");
    }
}

#[test]
fn setup_runs_again_in_a_worktree_that_was_released_or_changed() {
    let prepared = |max_rounds| {
        let harness = FixHarness::with(|plan| {
            plan.config.has_setup = true;
            plan.limits.max_rounds = max_rounds;
        });
        harness.review_finds([bug(1)])
    };
    let released = prepared(1).run().resume(|change| change.limits.max_rounds = 5);
    let needs_setup = || [fails(FailureKind::NeedsSetup)];
    let changed = [StepKind::Check, StepKind::Fix, StepKind::Commit]
        .map(|step| prepared(5).on(step, needs_setup()));
    for harness in changed.into_iter().chain([released]) {
        assert_eq!(harness.run().assert_converged().count(StepKind::Setup), 2);
    }
}

#[test]
fn a_message_that_no_round_received_is_noted() {
    let cases = [
        ("sent before the round", StepKind::Check, false),
        ("sent during the last round", StepKind::Review, true),
    ];
    for (case, kind, is_lost) in cases {
        let mut harness = FixHarness::new().run_to(kind);
        harness.engine.steer("Gently".into()).unwrap();
        assert_eq!(
            harness.run().assert_converged().notes().contains("before your message could be sent"),
            is_lost,
            "{case}"
        );
    }
}

#[test]
fn a_hook_is_due_when_a_loop_ends_or_pauses() {
    use State::{Done, Paused, Running};
    assert_eq!(Hook::between(Running, Done), Some(Hook::OnDone));
    assert_eq!(Hook::between(Running, Paused), Some(Hook::OnPause));
    assert_eq!(Hook::between(Paused, Paused), None);
    assert_eq!(Hook::between(Paused, Running), None);
}

#[test]
fn a_hook_that_has_failed_is_noted_and_no_longer_due() {
    let mut harness = FixHarness::new().run();
    let StepKey(last) = harness.engine.last_key();
    harness.engine.add_due_hook(Hook::OnPause);
    harness.engine.add_due_hook(Hook::OnDone);
    harness.engine.finish_hook(StepKey(last + 1), Some("exit 1".into()));
    assert_eq!(harness.engine.due_hooks(), [(StepKey(last + 2), Hook::OnDone)]);
    assert_eq!(harness.notes(), "The on_pause hook failed: exit 1");
}
