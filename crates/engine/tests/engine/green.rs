//! `--until-green`: pushing, waiting for CI, and what a red job leads to.

use std::time::Duration;

use fastrand::Rng;
use rlctl_engine::JobState::{Failed, Interrupted, NeedsApproval, Passed, Pending, Skipped};
use rlctl_engine::*;

use crate::fix_harness::*;
use crate::replies::*;

fn green_loop(adjust: impl FnOnce(&mut Plan)) -> FixHarness {
    let mut harness = FixHarness::with(|plan| {
        plan.config.apply = true;
        plan.config.reads_threads = true;
        plan.config.until_green = true;
        plan.limits.max_rounds = 10;
        adjust(plan);
    });
    let options = PublishOptions { push: true, comment: true, ..PublishOptions::default() };
    harness.engine = harness.engine.clone().with_publish_options(options);
    harness
}

/// A loop whose first polls give these replies, and whose later ones are green.
fn polling(replies: impl IntoIterator<Item = Reply>) -> FixHarness {
    green_loop(|_| {}).on(StepKind::Jobs, replies)
}

fn with_outside_failure(replies: impl IntoIterator<Item = Reply>) -> FixHarness {
    polling(replies).always(StepKind::Triage, decides(TriageDecision::Defer))
}

#[track_caller]
fn assert_green(harness: FixHarness) -> FixHarness {
    harness.assert_ended(Outcome::Converged, "CI is green")
}

#[test]
fn a_failed_job_is_fixed_reviewed_and_pushed_and_the_comment_comes_last() {
    use StepKind::{Comment, Fix, Logs, Push, Review};

    let harness = assert_green(polling([jobs([("test", Failed)])]).run());
    assert_eq!(
        harness.trace(&[Review, Push, Logs, Fix, Comment]),
        [Review, Review, Push, Logs, Fix, Review, Review, Push, Comment]
    );
    assert_eq!(harness.history().published.pushes, 1, "the first push had no fix");
}

#[test]
fn green_takes_two_equal_polls_with_a_job_that_passed() {
    let polls =
        [jobs([]), jobs([("docs", Skipped)]), jobs([("docs", Skipped)]), jobs([("quick", Passed)])];
    let harness = polling(polls).on(StepKind::Jobs, [jobs([("quick", Passed), ("slow", Failed)])]);
    assert_eq!(assert_green(harness.run()).count(StepKind::Fix), 1);
}

#[test]
fn nothing_is_fixed_until_every_job_has_ended() {
    let harness =
        polling([jobs([("a", Failed), ("b", Pending)]), jobs([("a", Failed), ("b", Failed)])]);
    let harness = assert_green(harness.run());
    assert_eq!((harness.count(StepKind::Logs), harness.count(StepKind::Triage)), (1, 2));
}

#[test]
fn polls_slow_down_and_end_at_a_cap() {
    let cases = [
        (jobs([]), "no CI job has started", 700),
        (jobs([("test", Pending)]), "did not finish", 3600),
    ];
    for (reply, reason, longest_wait) in cases {
        let harness = green_loop(|_| {}).always(StepKind::Jobs, reply).run();
        let harness = harness.assert_ended(Outcome::TimeCap, reason);
        let ends: Vec<_> =
            harness.steps(StepKind::Sleep).iter().map(|step| step.action.clone()).take(5).collect();
        assert_eq!(ends, [15, 45, 105, 225, 345].map(|until| Action::Sleep { until }));
        assert!((600..=longest_wait + 120).contains(&harness.now), "{}", harness.now);
        assert_green(harness.always(StepKind::Jobs, Reply::Succeeds).resume(|_| {}).run());
    }
}

#[test]
fn an_outage_of_the_forge_is_waited_out() {
    assert_green(polling(vec![fails(FailureKind::Transient); 10]).run());
    let harness = green_loop(|_| {}).always(StepKind::Jobs, fails(FailureKind::Transient));
    harness.run().assert_ended(Outcome::TimeCap, "CI could not be read");
}

#[test]
fn a_failure_from_outside_the_change_is_rerun_once_and_then_reported() {
    // The second poll still shows the job from before the rerun.
    let polls = [jobs([("test", Failed)]), jobs([("test", Failed)]), jobs([("test#2", Failed)])];
    let harness =
        with_outside_failure(polls).run().assert_ended(Outcome::Unresolved, "CI is not green");
    let counts = [StepKind::Jobs, StepKind::Rerun, StepKind::Triage, StepKind::Fix]
        .map(|kind| harness.count(kind));
    assert_eq!(counts, [3, 1, 1, 0]);
}

#[test]
fn a_job_that_passes_when_it_is_rerun_is_named() {
    for state in [Failed, Interrupted] {
        let harness = assert_green(with_outside_failure([jobs([("flaky", state)])]).run());
        assert_has(&harness.notes(), "passed when they were run again: flaky");
        assert_eq!(harness.count(StepKind::Triage), usize::from(state == Failed));
    }
}

#[test]
fn what_no_rerun_can_help_is_reported_at_once() {
    let unapproved = polling([jobs([("test", NeedsApproval)])]).run();
    let unapproved = unapproved.assert_ended(Outcome::Unresolved, "test (waits for approval)");
    let unfixable = polling([jobs([("test", Failed)])]).always(StepKind::Fix, Reply::Tampers).run();
    let unfixable = unfixable.assert_ended(Outcome::Unresolved, "F1");
    assert_has(&unfixable.notes(), "CI is not green");
    assert_eq!(unapproved.count(StepKind::Rerun) + unfixable.count(StepKind::Rerun), 0);
}

#[test]
fn dismissing_a_finding_does_not_make_ci_green() {
    let mut harness =
        polling([jobs([("test", Failed)])]).always(StepKind::Fix, Reply::Tampers).run();
    harness.engine.dismiss(F1, "never mind").unwrap();
    harness.assert_ended(Outcome::Unresolved, "CI is not green");
}

#[test]
fn the_loop_ends_at_its_cap_on_pushes_and_can_be_resumed() {
    // Fixes on one line would stall the loop first.
    let fixes = [10, 30, 50, 70].map(|line| Reply::Edits(vec![("a.rs", line, "fixed")]));
    let harness = green_loop(|_| {})
        .on(StepKind::Fix, fixes)
        .always(StepKind::Jobs, jobs([("test", Failed)]))
        .run();
    let harness = harness.assert_ended(Outcome::RoundCap, "pushed fixes 3 times");
    assert_eq!(harness.count(StepKind::Fix), 3);
    let harness = harness.always(StepKind::Jobs, Reply::Succeeds);
    assert_green(harness.resume(|change| change.limits.max_pushes = 4).run());
}

#[test]
fn a_thread_that_arrives_meanwhile_is_fixed_at_once_and_pushed_with_the_fix_for_ci() {
    use StepKind::{Fix, Logs, Push, Reply};

    let harness = polling([jobs([("test", Pending)]), jobs([("test", Failed)])])
        .on(StepKind::Threads, [threads([]), threads([thread(2, true, 1)])]);
    let trace = assert_green(harness.run()).trace(&[Push, Fix, Logs, Reply]);
    assert_eq!(trace, [Push, Fix, Logs, Fix, Push, Reply, Reply]);
}

#[test]
fn a_commit_made_during_the_wait_is_reviewed_and_pushed_too() {
    let mut harness = green_loop(|plan| plan.config.catches_up = true).run_to(StepKind::Jobs);
    harness.user_commits("a.rs", 5, "more");
    let harness = assert_green(harness.run());
    let pushed = &harness.history().published.push.as_ref().unwrap().commit;
    assert_eq!((pushed, harness.count(StepKind::Review)), (&harness.branch_tip.commit, 4));
}

#[test]
fn a_failed_push_ends_the_loop_with_its_comment() {
    let harness = green_loop(|_| {}).on(StepKind::Push, [fails(FailureKind::Other)]).run();
    let harness = harness.assert_ended(Outcome::Failed, "not pushed");
    assert_eq!((harness.count(StepKind::Jobs), harness.count(StepKind::Comment)), (0, 1));
    assert_green(harness.resume(|_| {}).run());
}

#[test]
fn a_cancel_or_a_pause_during_a_push_holds() {
    let mut cancelled = green_loop(|_| {}).run_to(StepKind::Push);
    cancelled.engine.cancel();
    let cancelled = cancelled.run().assert_ended(Outcome::Cancelled, "");
    assert_eq!(cancelled.trace(&[StepKind::Jobs, StepKind::Comment]), []);

    let mut paused = green_loop(|_| {}).run_to(StepKind::Push);
    paused.engine.pause(Urgency::AfterRuns).unwrap();
    assert_green(paused.run().assert_paused(Pause::User, "").resume(|_| {}).run());
}

fn random_poll(rng: &mut Rng) -> Reply {
    if rng.u32(..10) == 0 {
        return fails(FailureKind::Transient);
    }
    let mut states = Vec::new();
    for _ in 0..rng.u32(..3) {
        let id = rng.choice(["a", "a#2", "b"]).unwrap();
        states.push((
            id,
            rng.choice([Pending, Passed, Passed, Skipped, Failed, Interrupted]).unwrap(),
        ));
    }
    jobs(states)
}

#[test]
fn any_ci_ends_within_the_caps_and_converges_only_on_a_green_head() {
    let mut green_loops = 0;
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let polls: Vec<_> = (0..rng.u32(..30)).map(|_| random_poll(&mut rng)).collect();
        let decisions =
            (0..6).map(|_| rng.choice([TriageDecision::Fix, TriageDecision::Defer]).unwrap());
        let mut harness = green_loop(|plan| plan.limits.max_ci_wait = Duration::from_secs(400))
            .on(StepKind::Jobs, polls)
            .on(StepKind::Triage, decisions.map(decides));
        harness.checkpoints = false;
        let mut last_poll = None;
        while let Some(step) = harness.pending_steps().first().cloned() {
            let output = harness.perform(&step);
            if let (Action::ReadJobs { commit }, Some(Output::Jobs(jobs))) = (step.action, output) {
                last_poll = Some((commit, jobs));
            }
        }
        assert!(harness.history().published.pushes <= 3, "seed {seed}");
        assert!(harness.count(StepKind::Rerun) <= harness.count(StepKind::Push), "seed {seed}");
        if harness.engine.status().outcome == Some(Outcome::Converged) {
            green_loops += 1;
            let (commit, jobs) = last_poll.unwrap();
            assert_eq!(commit, harness.history().head.commit, "seed {seed}");
            assert!(jobs.iter().any(|job| job.state == Passed), "seed {seed}");
            assert!(jobs.iter().all(|job| matches!(job.state, Passed | Skipped)), "seed {seed}");
        }
    }
    assert!((50..450).contains(&green_loops), "{green_loops} loops converged");
}

#[test]
fn a_job_that_failed_is_waited_for_after_the_fix_and_named_if_it_never_runs() {
    let harness = polling([jobs([("cla", Passed), ("unit", Failed)])])
        .always(StepKind::Jobs, jobs([("cla", Passed)]));
    let harness = assert_green(harness.run());
    assert!(harness.now >= 600, "{}", harness.now);
    assert_has(&harness.notes(), "did not run after it: unit");
}
