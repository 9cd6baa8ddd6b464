//! The user commits while a loop runs, or between the passes of one that follows its branch.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use rlctl_engine::*;

use crate::fix_harness::*;
use crate::replies::*;

fn catching_up() -> FixHarness {
    FixHarness::with(|plan| plan.config.catches_up = true)
}

/// For each review, the commit whose changes it skipped.
fn skipped_by_reviews(harness: &FixHarness) -> Vec<Option<Sha>> {
    let since = |job: &Job| match job {
        Job::Review { diff, .. } => diff.since.clone(),
        other => panic!("not a review: {other:?}"),
    };
    harness.jobs(StepKind::Review).into_iter().map(since).collect()
}

#[test]
fn a_commit_made_during_the_reviews_is_reviewed_by_itself_before_the_verdict() {
    let mut harness = catching_up().run_to(StepKind::Review);
    let first_tip = Some(harness.branch_tip.commit.clone());
    harness.user_commits("b.rs", 1, "new");
    let harness = harness.run().assert_converged();
    assert_eq!(harness.history().head, harness.branch_tip);
    assert_eq!(skipped_by_reviews(&harness), [None, None, first_tip.clone(), first_tip]);
}

#[test]
fn a_pinned_loop_never_looks_at_its_branch() {
    let mut harness = FixHarness::new().run_to(StepKind::Review);
    harness.user_commits("b.rs", 1, "new");
    let harness = harness.run().assert_converged();
    assert_eq!(harness.count(StepKind::CatchUp), 0);
    assert_ne!(harness.history().head, harness.branch_tip);
}

#[test]
fn a_fix_moves_onto_the_new_commit_and_is_not_made_again() {
    let mut harness = catching_up().round_finds([bug(1)]).run_to(StepKind::Fix);
    harness.user_commits("a.rs", 100, "new");
    let harness = harness.run().assert_converged();
    assert_eq!((harness.line(20), harness.line(100)), ("fixed F1", "new"));
    assert_eq!(harness.count(StepKind::Fix), 1);
    assert_eq!(harness.finding(F1).commit.as_ref(), Some(&harness.history().head.commit));
}

#[test]
fn a_fix_that_conflicts_goes_back_to_triage() {
    let mut harness = catching_up().round_finds([bug(1)]).run_to(StepKind::Fix);
    harness.user_commits("a.rs", 20, "the user's own fix");
    let harness = harness
        .on(StepKind::Triage, [decides(TriageDecision::AlreadyFixed)])
        .run()
        .assert_converged();
    assert_eq!(harness.statuses(), [FindingStatus::FixedByHand]);
    assert_eq!(harness.line(20), "the user's own fix");
}

#[test]
fn resume_catches_up_before_it_pays_for_anything() {
    let mut harness =
        catching_up().round_finds([bug(1)]).on(StepKind::Fix, [fails(FailureKind::Auth)]).run();
    assert_eq!(harness.engine.status().state, State::Paused);
    harness.user_commits("b.rs", 1, "new");
    harness.log.clear();
    let harness = harness.resume(|_| {}).run().assert_converged();
    let order = harness.trace(&[StepKind::CatchUp, StepKind::Review, StepKind::Fix]);
    assert_eq!(order[0], StepKind::CatchUp);
    assert_eq!(harness.line(20), "fixed F1");
}

#[test]
fn a_loop_with_no_round_left_for_a_new_commit_does_not_converge() {
    let mut harness = FixHarness::with(|plan| {
        plan.config.catches_up = true;
        plan.limits.max_rounds = 1;
    })
    .run_to(StepKind::Review);
    harness.user_commits("b.rs", 1, "new");
    assert_eq!(harness.run().engine.status().outcome, Some(Outcome::RoundCap));
}

#[test]
fn a_new_commit_that_fails_the_check_keeps_the_fixes_from_being_applied() {
    let mut harness = FixHarness::with(|plan| {
        plan.config.catches_up = true;
        plan.config.apply = true;
    })
    .round_finds([bug(1)])
    .run_to(StepKind::Accept);
    harness.user_commits("b.rs", 1, "BROKEN");
    let harness = harness.always(StepKind::Fix, no_edit(EditStatus::Cannot)).run();
    assert_ne!(harness.engine.status().outcome, Some(Outcome::Converged));
    assert_eq!(harness.count(StepKind::Deliver), 0);
}

/// The user commits at random moments, and reviews find bugs at random.
#[test]
fn a_converged_loop_has_reviewed_and_checked_every_line_of_the_branchs_tip() {
    let mut converged_after_catching_up = 0;
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let mut harness = FixHarness::with(|plan| {
            plan.config.catches_up = true;
            plan.limits.max_rounds = rng.u32(2..10);
        });
        harness.checkpoints = seed % 50 == 0;
        // How many reviews were shown each line. No two lines in the repository are alike.
        let mut times_shown: BTreeMap<String, u32> = BTreeMap::new();
        let mut commits = 0;
        while let Some(step) = harness.pending_steps().first() {
            if step.action.runs_in_worktree() && commits < 3 && rng.u32(..6) == 0 {
                commits += 1;
                let line = rng.choice([7, 20, 40]).unwrap();
                harness.user_commits("a.rs", line, &format!("commit {commits}"));
            }
            let Action::Agent { at, job: Job::Review { diff, .. } } = &step.action else {
                harness.perform(step);
                continue;
            };
            let skipped = diff.since.as_ref().map(|since| lines_at(&harness, since));
            for line in lines_at(&harness, at).difference(&skipped.unwrap_or_default()) {
                *times_shown.entry(line.clone()).or_default() += 1;
            }
            let found = (rng.u32(..4) == 0).then(|| bug(rng.u32(1..4)));
            harness.answer(step, finds(found)).unwrap();
        }
        if harness.engine.status().outcome != Some(Outcome::Converged) {
            continue;
        }
        converged_after_catching_up += u32::from(commits > 0);
        let head = &harness.history().head.commit;
        let has_tip = harness.plan.repo.history(head).contains(&harness.branch_tip.commit);
        assert!(has_tip, "seed {seed}: the loop missed a commit");
        for line in lines_at(&harness, head) {
            let reviews = times_shown.get(&line).copied().unwrap_or(0);
            assert!(reviews >= 2, "seed {seed}: {line:?} had {reviews} reviews");
        }
        let checks_head = |step: &&Step| matches!(&step.action, Action::Check { at } if at.tree == harness.history().head.tree);
        assert!(harness.steps(StepKind::Check).iter().any(checks_head), "seed {seed}: unchecked");
    }
    assert!(converged_after_catching_up > 50, "{converged_after_catching_up}");
}

fn lines_at(harness: &FixHarness, commit: &Sha) -> BTreeSet<String> {
    harness.plan.repo.files(commit).values().flatten().cloned().collect()
}

#[test]
fn fixes_are_not_applied_automatically_onto_a_commit_that_the_loop_has_not_seen() {
    let mut harness = FixHarness::with(|plan| {
        plan.config.catches_up = true;
        plan.config.apply = true;
    })
    .round_finds([bug(1)])
    .run_to(StepKind::Plan);
    harness.user_commits("b.rs", 1, "new");
    let from = harness.branch_tip.commit.clone();
    let replay = BranchMove { from, to: harness.history().head.commit.clone(), replayed: true };
    let harness = harness.on(StepKind::Plan, [Reply::Says(Output::Plan(replay))]).run();
    assert_eq!(harness.count(StepKind::Deliver), 0);
    assert_has(&harness.notes(), "has not reviewed");
}
