//! Cancel, pause, resume and recovery, at every step of a loop.

use rlctl_engine::*;

use crate::rig::*;
use crate::say::*;

/// A loop with a retry, a rollback and a second round, stopped after `steps` steps.
fn after(steps: usize) -> Rig {
    let mut rig = Rig::with(|plan| plan.brief.has_setup = true).finding([bug(1), bug(2)]);
    rig = rig.on(On::Fix, [writes(1, "BROKEN")]).on(On::Triage, [fails(FailureKind::Transient)]);
    rig.checkpoints = false;
    for _ in 0..steps {
        let Some(step) = rig.due().first().cloned() else { break };
        rig.perform(&step);
    }
    rig.due();
    rig
}

/// Every moment before the loop has its outcome and lets go of the worktree.
fn moments() -> std::ops::Range<usize> {
    0..whole().log.len() - 1
}

fn whole() -> Rig {
    after(0).run().converged()
}

fn stop_runs(rig: &mut Rig) {
    for step in rig.engine.pending().cloned().collect::<Vec<_>>() {
        rig.answer(&step, fails(FailureKind::Stopped)).unwrap_err();
    }
}

#[test]
fn a_cancel_starts_nothing_more_and_releases_the_worktree() {
    for moment in moments() {
        let mut rig = after(moment);
        rig.engine.cancel();
        assert_eq!(rig.engine.urgency(), Some(Urgency::Now));
        assert_eq!(rig.engine.status().outcome, None, "not done while a step is in flight");
        stop_runs(&mut rig);
        rig.log.clear();
        let mut rig = rig.run().ended(Outcome::Cancelled, "by the user");
        assert_eq!((rig.log.len(), rig.count(On::Release)), (1, 1), "{moment}");
        assert_eq!(
            rig.engine.resume(rig.amendment(), None),
            Err(Refusal::Ended(Outcome::Cancelled))
        );
    }
}

#[test]
fn a_pause_changes_nothing_of_the_result() {
    let whole = whole();
    let agents = [On::Review, On::Triage, On::Fix, On::Verify];
    for moment in moments() {
        for urgency in [Urgency::AfterRuns, Urgency::Now] {
            let mut rig = after(moment);
            rig.engine.pause(urgency).unwrap();
            assert_eq!(rig.engine.next(0), []);
            if urgency == Urgency::Now {
                stop_runs(&mut rig);
            }
            let rig = rig.run().paused(Pause::User, "paused").resume(|_| {}).run().converged();
            assert_eq!(rig.history().head.tree, whole.history().head.tree, "{moment}");
            assert_eq!(rig.history().round(), whole.history().round(), "{moment}");
            if urgency == Urgency::AfterRuns {
                assert_eq!(rig.trace(&agents), whole.trace(&agents), "{moment}");
            }
        }
    }
}

#[test]
fn a_loop_whose_checkpoint_is_lost_goes_on_from_its_book() {
    let tree = whole().history().head.tree.clone();
    for moment in moments() {
        let mut rig = after(moment);
        let (status, last_key) = (rig.engine.status(), rig.engine.last_key());
        let mut complete = rig.history().rounds.clone();
        complete.retain(|round| round.reviews > 0);
        rig = rig.lose_checkpoint();
        assert_eq!(rig.history().rounds, complete, "{moment}");
        assert_eq!(rig.engine.status().cost, status.cost);
        assert!(rig.due().iter().all(|step| step.key > last_key));
        // A review that was lost with the checkpoint would find the same again.
        if rig.statuses().is_empty() && rig.count(On::Review) > 0 {
            rig = rig.finding([bug(1), bug(2)]);
        }
        assert_eq!(rig.run().converged().history().head.tree, tree, "{moment}");
    }
}

#[test]
fn a_step_is_handed_out_once_and_an_unknown_key_is_ignored() {
    let mut rig = Rig::new().run_to(On::Review);
    let before = rig.engine.clone();
    assert_eq!(rig.engine.next(0), []);
    let (took, cost) = (Default::default(), Cost::exact(Usd::MAX));
    rig.engine.record(0, StepResult { key: StepKey(99), took, cost, output: Ok(Output::Done) });
    assert_eq!(rig.engine, before);
}

#[test]
fn a_paused_loop_can_be_cancelled_and_an_ended_one_stays_as_it_is() {
    let mut rig = Rig::new().on(On::Review, [fails(FailureKind::Auth)]).run();
    rig.engine.cancel();
    assert_eq!(rig.run().ended(Outcome::Cancelled, "by the user").count(On::Release), 1);

    let mut rig = Rig::new().run_to(On::Release);
    rig.engine.cancel();
    let mut rig = rig.run().converged();
    rig.engine.cancel();
    assert_eq!(rig.engine.pause(Urgency::Now), Err(Refusal::Ended(Outcome::Converged)));
    assert_eq!(rig.engine.resume(rig.amendment(), None), Err(Refusal::Ended(Outcome::Converged)));
    rig.run().converged();
}

#[test]
fn a_cancel_stops_the_runs_that_an_ending_loop_waits_for() {
    let mut rig = Rig::new().run_to(On::Review);
    let step = rig.due().remove(0);
    rig.answer(&step, fails(FailureKind::DailyCost)).unwrap_err();
    assert_eq!(rig.engine.urgency(), Some(Urgency::AfterRuns));
    rig.engine.cancel();
    assert_eq!(rig.engine.urgency(), Some(Urgency::Now));
}

#[test]
fn resume_withdraws_a_pause_that_has_not_taken_hold_unless_it_brings_a_new_check() {
    let mut rig = Rig::new().run_to(On::Check);
    assert_eq!(rig.engine.resume(rig.amendment(), None), Err(Refusal::NotPaused));
    rig.engine.pause(Urgency::AfterRuns).unwrap();
    let replaced = SettingsChange { commands: new_check(true), ..rig.amendment() };
    assert_eq!(rig.engine.resume(replaced, None), Err(Refusal::Busy));
    assert_eq!(rig.resume(|_| {}).run().converged().count(On::Check), 1);
}

#[test]
fn a_fix_loop_takes_new_caps_as_it_runs_and_no_prompt() {
    let mut rig = Rig::new().finding([bug(1)]).run_to(On::Triage);
    let prompt = PromptEdit { prompt: Some("New".into()), ..PromptEdit::default() };
    assert_eq!(rig.engine.edit(rig.amendment(), prompt), Err(Refusal::WrongKind));
    rig.plan.limits.max_rounds = 1;
    rig.engine.edit(rig.amendment(), PromptEdit::default()).unwrap();
    rig.run().ended(Outcome::RoundCap, "max_rounds");
}

#[test]
fn a_failed_git_step_ends_the_loop_and_resume_repeats_it() {
    for kind in [On::DiffSizes, On::Read, On::Commit, On::Accept] {
        let rig = Rig::new().finding([bug(1)]).on(kind, [fails(FailureKind::Other)]).run();
        let rig = rig.ended(Outcome::Failed, "the cause").resume(|_| {}).run().converged();
        assert_eq!((rig.count(On::Fix), rig.count(On::Review)), (1, 4), "{kind:?}");
    }
}

#[test]
fn a_worktree_that_cannot_be_removed_is_only_noted() {
    let rig = Rig::new().on(On::Release, [fails(FailureKind::Other)]).run().converged();
    assert_has(&rig.notes(), "could not be removed");
}

#[test]
fn nothing_is_urged_to_stop_while_a_loop_goes_on_or_delivers() {
    for kind in [On::Review, On::Deliver] {
        let rig = Rig::with(|plan| plan.brief.apply = true).finding([bug(1)]).run_to(kind);
        assert_eq!(rig.engine.urgency(), None, "{kind:?}");
    }
}

#[test]
fn setup_runs_again_in_a_worktree_that_was_given_up_or_changed() {
    let prepared = |max_rounds| {
        let rig =
            Rig::with(|plan| (plan.brief.has_setup, plan.limits.max_rounds) = (true, max_rounds));
        rig.finding([bug(1)])
    };
    let released = prepared(1).run().resume(|change| change.limits.max_rounds = 5);
    let needs_setup = || [fails(FailureKind::NeedsSetup)];
    let changed = [On::Check, On::Fix, On::Commit].map(|step| prepared(5).on(step, needs_setup()));
    for rig in changed.into_iter().chain([released]) {
        assert_eq!(rig.run().converged().count(On::Setup), 2);
    }
}

#[test]
fn a_message_that_no_round_received_is_noted() {
    for (kind, is_lost) in [(On::Check, false), (On::Review, true)] {
        let mut rig = Rig::new().run_to(kind);
        rig.engine.steer("Gently".into()).unwrap();
        assert_eq!(
            rig.run().converged().notes().contains("before your message could be sent"),
            is_lost
        );
    }
}

#[test]
fn a_hook_is_owed_for_an_end_or_a_pause_until_it_is_settled() {
    use State::{Done, Paused, Running};
    let hooks = [(Running, Done), (Running, Paused), (Paused, Paused), (Paused, Running)];
    let hooks = hooks.map(|(before, after)| Hook::between(before, after));
    assert_eq!(hooks, [Some(Hook::OnDone), Some(Hook::OnPause), None, None]);

    let mut rig = Rig::new().run();
    let StepKey(last) = rig.engine.last_key();
    rig.engine.add_due_hook(Hook::OnPause);
    rig.engine.add_due_hook(Hook::OnDone);
    rig.engine.finish_hook(StepKey(last + 1), Some("exit 1".into()));
    assert_eq!(rig.engine.due_hooks(), [(StepKey(last + 2), Hook::OnDone)]);
    assert_eq!(rig.notes(), "The on_pause hook failed: exit 1");
}
