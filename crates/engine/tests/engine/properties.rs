//! Whatever the agents and the user do, in whatever order, a loop keeps its invariants.
//!
//! The test keeps its own record of what the steps answered, and compares the loop's history with it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use rlctl_engine::*;
use strum::VariantArray;

use crate::fix_harness::*;
use crate::replies::*;

const SEEDS: u64 = 1500;

#[test]
fn a_loop_keeps_its_invariants_for_any_answers_in_any_order() {
    let mut outcomes = BTreeSet::new();
    let mut converged_on_fixes = 0;
    for seed in 0..SEEDS {
        let result = std::panic::catch_unwind(|| RandomLoop::new(seed).run());
        let (outcome, fixes) = result.unwrap_or_else(|_| panic!("seed {seed} breaks an invariant"));
        outcomes.insert(outcome);
        converged_on_fixes += u64::from(outcome == Outcome::Converged && fixes > 0);
    }
    // The invariants would hold trivially if the loops never got far.
    use Outcome::*;
    let of_fix_loops =
        [Converged, Unresolved, Stalled, RoundCap, CostCap, TimeCap, Failed, Cancelled];
    assert_eq!(Vec::from_iter(outcomes), of_fix_loops);
    assert!(converged_on_fixes > SEEDS / 20, "{converged_on_fixes}");
}

struct RandomLoop {
    rng: Rng,
    harness: FixHarness,
    /// One step in this many fails.
    failure_interval: u32,
    /// How many more times the user may cancel, pause, dismiss or resume.
    user_actions_left: u32,
    /// For each review of the current round: the parts that have still to be reviewed.
    unread: Vec<BTreeSet<u32>>,
    /// By commit: the complete reviews that were shown its lines.
    reviews: BTreeMap<Sha, u32>,
    /// Trees on which the current check passed.
    passed: BTreeSet<Sha>,
    /// Findings whose fix a verify run passed.
    verified: BTreeSet<FindingId>,
    /// Findings that triage was asked about, and whether there was ever a reason to leave one.
    may_stay_unfixed: BTreeMap<FindingId, bool>,
    has_check: bool,
}

impl RandomLoop {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut harness = FixHarness::with(|plan| {
            let Plan { config, limits, .. } = plan;
            config.mode = pick(&mut rng, &[Mode::Fix, Mode::Fix, Mode::Prove, Mode::NoFix]);
            config.verify = config.mode == Mode::Prove || rng.bool();
            config.reviewers = (0..rng.u32(1..3)).map(|n| n.to_string()).collect();
            config.has_setup = rng.bool();
            config.has_check = !one_in(&mut rng, 5);
            config.apply = rng.bool();
            config.reviews_beside_check = rng.bool();
            config.policy.strict_after = rng.u32(0..4);
            limits.max_rounds = rng.u32(1..8);
            limits.clean_reviews = rng.u32(1..4);
            limits.max_cost = Usd::from_cents(rng.u64(..1500));
            limits.max_time = Duration::from_secs(rng.u64(..6000));
            plan.rounds_today = rng.u32(..20);
            if one_in(&mut rng, 8) {
                plan.edit(|files| crate::repo::put(files, "a.rs", 1, "BROKEN"));
            }
        });
        harness.price = |kind| if kind == StepKind::Review { 25 } else { 5 };
        harness.checkpoints = seed.is_multiple_of(50);
        Self {
            failure_interval: pick(&mut rng, &[3, 15, 200]),
            user_actions_left: rng.u32(..4),
            unread: Vec::new(),
            reviews: BTreeMap::new(),
            passed: BTreeSet::new(),
            verified: BTreeSet::new(),
            may_stay_unfixed: BTreeMap::new(),
            has_check: harness.plan.config.has_check,
            rng,
            harness,
        }
    }

    fn run(mut self) -> (Outcome, usize) {
        loop {
            let pending_steps = self.harness.pending_steps();
            self.assert_within_caps(&pending_steps);
            if let Some(step) = self.rng.choice(&pending_steps) {
                self.harness.took = Duration::from_secs(self.rng.u64(..120));
                self.step(step);
                self.maybe_interrupt();
                continue;
            }
            let status = self.harness.engine.status();
            match status.outcome {
                Some(outcome) if !outcome.can_resume() || self.user_actions_left == 0 => {
                    self.assert_outcome_is_justified(outcome);
                    return (outcome, self.harness.history().fixes.len());
                }
                Some(_) => self.user_actions_left -= 1,
                None => assert_eq!(status.state, State::Paused, "it waits for nothing"),
            }
            if one_in(&mut self.rng, 4) {
                let drop = Operation::Drop(FindingId(self.rng.u32(1..4)));
                if self.harness.engine.request(drop).is_ok() {
                    self.finish_operation();
                }
            }
            self.resume();
        }
    }

    /// An operation takes no running time here, since `max_time` does not apply to it.
    fn finish_operation(&mut self) {
        self.harness.took = Duration::ZERO;
        while let Some(step) = self.harness.pending_steps().first() {
            self.step(step);
        }
        assert!(self.harness.engine.take_operation_result().is_some());
    }

    fn resume(&mut self) {
        let mut settings = self.harness.unchanged_settings();
        settings.limits.max_rounds += self.rng.u32(..3);
        settings.limits.max_cost += Usd::from_cents(self.rng.u64(..300));
        settings.limits.max_time += Duration::from_secs(self.rng.u64(..2000));
        if one_in(&mut self.rng, 4) {
            self.has_check = self.rng.bool();
            let has_setup = self.rng.bool();
            settings.commands = Some(Commands { has_setup, has_check: self.has_check });
            self.passed.clear();
        }
        self.harness.plan.limits = settings.limits.clone();
        self.harness.plan.rounds_today = u32::MAX;
        self.harness.engine.resume(settings, None).unwrap();
    }

    fn maybe_interrupt(&mut self) {
        if self.user_actions_left > 0 && one_in(&mut self.rng, 25) {
            self.user_actions_left -= 1;
            let engine = &mut self.harness.engine;
            match self.rng.u8(..8) {
                0 => engine.cancel(),
                1..4 => {
                    let id = FindingId(self.rng.u32(1..5));
                    if engine.dismiss(id, "no").is_ok() {
                        self.may_stay_unfixed.insert(id, true);
                    }
                }
                _ => drop(engine.pause(Urgency::AfterRuns)),
            }
        }
    }

    fn step(&mut self, step: &Step) {
        let kind = StepKind::of(&step.action);
        let failing = kind != StepKind::Sleep && self.rng.u32(..self.failure_interval) == 0;
        let reply = if failing { self.failure() } else { self.reply(kind) };
        let was_blocking = match &step.action {
            Action::Agent { job: Job::Triage { finding }, .. } => {
                self.harness.finding(*finding).status.blocks()
            }
            _ => false,
        };
        let Ok(output) = self.harness.answer(step, reply) else { return };
        match (&step.action, output) {
            (_, Output::DiffSizes(diff_sizes)) => {
                let parts = |sizes: &Vec<u64>| (0..sizes.len() as u32).collect();
                self.unread = diff_sizes.part_bytes.iter().map(parts).collect();
            }
            (Action::Check { at }, Output::Ran(CommandRun { passed: true, .. })) => {
                self.passed.insert(at.tree.clone());
            }
            (Action::Agent { at, job }, output) => match (job, output) {
                (Job::Review { review_index, part, diff, .. }, Output::Review(review))
                    if review.reviewed =>
                {
                    let unread = &mut self.unread[*review_index as usize];
                    if unread.remove(part) && unread.is_empty() {
                        self.count_review(at, diff.since.as_ref());
                    }
                }
                (Job::Verify { finding, .. }, Output::Verification(verdict)) if verdict.passed => {
                    self.verified.insert(*finding);
                }
                (Job::Triage { finding }, Output::Triage(triage)) => {
                    let has_reason_to_leave = !was_blocking
                        || triage.decision != TriageDecision::Fix
                        || triage.severity < Severity::High
                        || !triage.regression;
                    *self.may_stay_unfixed.entry(*finding).or_default() |= has_reason_to_leave;
                }
                _ => {}
            },
            _ => {}
        }
    }

    fn count_review(&mut self, at: &Sha, since: Option<&Sha>) {
        let repo = &self.harness.plan.repo;
        let skipped = since.map(|since| repo.history(since)).unwrap_or_default();
        for commit in repo.history(at).into_iter().filter(|commit| !skipped.contains(commit)) {
            *self.reviews.entry(commit).or_default() += 1;
        }
    }

    fn failure(&mut self) -> Reply {
        use FailureKind::*;
        let limit = UsageLimit { resets_at: self.rng.bool().then(|| self.rng.i64(-9..100_000)) };
        let kinds = [
            Transient,
            limit,
            Auth,
            Budget,
            BadAnswer,
            TimedOut,
            Idle,
            ReadOnlyRunWrote,
            Stopped,
            Lost,
            Other,
            TooLong,
        ];
        fails(pick(&mut self.rng, &kinds))
    }

    fn reply(&mut self, kind: StepKind) -> Reply {
        let rng = &mut self.rng;
        let is_unusual = one_in(rng, 4);
        match kind {
            StepKind::Review => {
                let findings = (0..pick(rng, &[0, 0, 1, 1, 3])).map(|_| claim(rng)).collect();
                Reply::Says(Output::Review(Review {
                    reviewed: !one_in(rng, 20),
                    ..review(findings)
                }))
            }
            StepKind::Triage if is_unusual => triage_answer(
                pick(rng, TriageDecision::VARIANTS),
                pick(rng, Severity::VARIANTS),
                rng.bool(),
            ),
            StepKind::Triage if one_in(rng, 8) => duplicate_of(FindingId(rng.u32(..5))),
            StepKind::Triage => regression(),
            StepKind::Fix | StepKind::Reproduce if is_unusual => match rng.u8(..6) {
                0 => no_edit(pick(rng, EditStatus::VARIANTS)),
                1 => Reply::Tampers,
                2 => Reply::Edits(vec![(crate::repo::LOCKFILE, 1, "new")]),
                _ => writes(20, pick(rng, &["BROKEN", "A", "a.rs 20"])),
            },
            StepKind::Verify => verification(!is_unusual),
            StepKind::Check | StepKind::Setup if is_unusual && one_in(rng, 3) => ran(false),
            StepKind::Commit if is_unusual => pick(rng, &[hook_refuses(), Reply::Reformats]),
            StepKind::DiffSizes if is_unusual => {
                diff_sizes(rng.u32(1..4), &[LeftOutReason::Binary])
            }
            _ => Reply::Succeeds,
        }
    }

    fn assert_within_caps(&self, pending_steps: &[Step]) {
        let limits = &self.harness.plan.limits;
        let status = self.harness.engine.status();
        let reserved: Usd = pending_steps.iter().map(|step| step.budget).sum();
        assert!(status.cost.amount + reserved <= limits.max_cost);
        assert!(
            self.harness.history().round() <= limits.max_rounds.min(self.harness.plan.rounds_today)
        );
        assert!(status.running_time <= limits.max_time);
        // In one worktree, only read-only runs of one commit may overlap.
        let commit = |step: &Step| match &step.action {
            Action::Agent { at, job } if !job.role().may_edit() => Some(at.clone()),
            _ => None,
        };
        let has_own_worktree = |step: &&Step| {
            self.harness.plan.config.reviews_beside_check
                && step.action.role() == Some(Role::Review)
        };
        let runs = pending_steps.iter().filter(|step| step.action.runs_in_worktree());
        for runs in <[Vec<_>; 2]>::from(runs.partition(has_own_worktree)) {
            let commits: Vec<_> = runs.into_iter().map(commit).collect();
            assert!(
                commits.windows(2).all(|pair| pair[0].is_some() && pair[0] == pair[1]),
                "{pending_steps:?}"
            );
        }
    }

    fn assert_outcome_is_justified(&self, outcome: Outcome) {
        let history = self.harness.history();
        for finding in history.ledger.iter().filter(|found| found.status == FindingStatus::Fixed) {
            let is_verified = self.verified.contains(&finding.id);
            assert_eq!(is_verified, self.harness.plan.config.verify, "{finding:?}");
            let commit = finding.commit.as_ref();
            assert!(history.fixes.iter().any(|fix| Some(&fix.revision.commit) == commit));
        }
        assert!(
            self.harness.plan.config.mode != Mode::NoFix || self.harness.count(StepKind::Fix) == 0
        );
        if outcome != Outcome::Converged {
            return;
        }
        for commit in self.harness.plan.repo.history(&history.head.commit) {
            let reviews = self.reviews.get(&commit).copied().unwrap_or(0);
            assert!(
                reviews >= self.harness.plan.limits.clean_reviews,
                "{commit} has had {reviews}"
            );
        }
        if self.has_check && !self.passed.contains(&history.head.tree) {
            let is_inconclusive = |note: &Note| matches!(note, Note::CheckInconclusive { .. });
            assert!(history.notes.iter().any(is_inconclusive));
            assert_eq!((history.check, history.is_applied()), (CheckStatus::Unchecked, false));
        }
        for finding in history.ledger.iter() {
            assert!(!finding.status.blocks(), "{finding:?}");
            let accounted_for = match finding.status {
                FindingStatus::Fixed => true,
                FindingStatus::Duplicate => {
                    let original = finding.claim.same_as.as_ref().unwrap().parse().unwrap();
                    finding.id != original && self.may_stay_unfixed.contains_key(&original)
                }
                _ => self
                    .may_stay_unfixed
                    .get(&finding.id)
                    .is_none_or(|has_reason_to_leave| *has_reason_to_leave),
            };
            assert!(accounted_for, "{finding:?} was confirmed, then lost");
        }
    }
}

fn claim(rng: &mut Rng) -> Claim {
    let mut claim = rated(pick(rng, Severity::VARIANTS), bug(rng.u32(1..6)));
    match rng.u8(..12) {
        0 => claim.category = pick(rng, Category::VARIANTS),
        1 => claim.failure_scenario = None,
        2 => claim.file = pick(rng, &[None, Some("gone.rs".into())]),
        3 => claim.line = pick(rng, &[None, Some(0), Some(u32::MAX)]),
        4 => claim.same_as = Some(format!("F{}", rng.u32(..6))),
        5 | 6 => claim.line = Some(20),
        _ => {}
    }
    claim
}

/// True once in `times` calls, on average.
fn one_in(rng: &mut Rng, times: u8) -> bool {
    rng.u8(..times) == 0
}

fn pick<T: Clone>(rng: &mut Rng, options: &[T]) -> T {
    rng.choice(options).unwrap().clone()
}
