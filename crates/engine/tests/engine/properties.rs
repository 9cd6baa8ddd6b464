//! Whatever the agents and the user do, in whatever order, a loop keeps its promises.
//!
//! The oracle keeps its own record of what the steps answered, and holds the history to it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use rlctl_engine::*;
use strum::VariantArray;

use crate::rig::*;
use crate::say::*;

const SEEDS: u64 = 1500;

#[test]
fn any_answers_in_any_order_end_within_the_caps_and_converged_is_earned() {
    let mut outcomes = BTreeSet::new();
    let mut converged_on_fixes = 0;
    for seed in 0..SEEDS {
        let played = std::panic::catch_unwind(|| Game::new(seed).play());
        let (outcome, fixes) = played.unwrap_or_else(|_| panic!("seed {seed} breaks a promise"));
        outcomes.insert(outcome);
        converged_on_fixes += u64::from(outcome == Outcome::Converged && fixes > 0);
    }
    // The promises would hold vacuously if the games never got far.
    use Outcome::*;
    let of_fix_loops =
        [Converged, Unresolved, Stalled, RoundCap, CostCap, TimeCap, Failed, Cancelled];
    assert_eq!(Vec::from_iter(outcomes), of_fix_loops);
    assert!(converged_on_fixes > SEEDS / 20, "{converged_on_fixes}");
}

struct Game {
    rng: Rng,
    rig: Rig,
    /// One step in this many fails.
    calm: u32,
    /// How often the user may still step in.
    meddles: u32,
    /// By seat of the current round: the parts that have still to be reviewed.
    unread: Vec<BTreeSet<u32>>,
    /// By commit: the complete reviews that were shown its lines.
    reviews: BTreeMap<Sha, u32>,
    /// Trees on which the current check passed.
    passed: BTreeSet<Sha>,
    /// Findings whose fix a verify run passed.
    verified: BTreeSet<FindingId>,
    /// Findings that triage was asked about, and whether there was ever a reason to leave one.
    cleared: BTreeMap<FindingId, bool>,
    has_check: bool,
}

impl Game {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut rig = Rig::with(|plan| {
            let Plan { brief, limits, .. } = plan;
            brief.mode = pick(&mut rng, &[Mode::Fix, Mode::Fix, Mode::Prove, Mode::NoFix]);
            brief.verify = brief.mode == Mode::Prove || rng.bool();
            brief.reviewers = (0..rng.u32(1..3)).map(|n| n.to_string()).collect();
            (brief.has_setup, brief.has_check, brief.apply) =
                (rng.bool(), rng.u8(..5) > 0, rng.bool());
            brief.policy.strict_after = rng.u32(0..4);
            (limits.max_rounds, limits.clean_reviews) = (rng.u32(1..8), rng.u32(1..4));
            limits.max_cost = Usd::from_cents(rng.u64(..1500));
            limits.max_time = Duration::from_secs(rng.u64(..6000));
            plan.rounds_today = rng.u32(..20);
            if rng.u8(..8) == 0 {
                plan.edit(|files| crate::repo::put(files, "a.rs", 1, "BROKEN"));
            }
        });
        rig.price = |kind| if kind == On::Review { 25 } else { 5 };
        rig.checkpoints = seed.is_multiple_of(50);
        Self {
            calm: pick(&mut rng, &[3, 15, 200]),
            meddles: rng.u32(..4),
            unread: Vec::new(),
            reviews: BTreeMap::new(),
            passed: BTreeSet::new(),
            verified: BTreeSet::new(),
            cleared: BTreeMap::new(),
            has_check: rig.plan.brief.has_check,
            rng,
            rig,
        }
    }

    fn play(mut self) -> (Outcome, usize) {
        loop {
            let due = self.rig.due();
            self.assert_within_caps(&due);
            if let Some(step) = self.rng.choice(&due) {
                self.rig.took = Duration::from_secs(self.rng.u64(..120));
                self.step(step);
                self.meddle();
                continue;
            }
            let status = self.rig.engine.status();
            match status.outcome {
                Some(outcome) if !outcome.can_resume() || self.meddles == 0 => {
                    self.assert_honest(outcome);
                    return (outcome, self.rig.history().fixes.len());
                }
                Some(_) => self.meddles -= 1,
                None => assert_eq!(status.state, State::Paused, "it waits for nothing"),
            }
            if self.rng.u8(..4) == 0 {
                let drop = Operation::Drop(FindingId(self.rng.u32(1..4)));
                if self.rig.engine.request(drop).is_ok() {
                    self.finish_errand();
                }
            }
            self.resume();
        }
    }

    /// An errand takes no running time here, since `max_time` does not apply to it.
    fn finish_errand(&mut self) {
        self.rig.took = Duration::ZERO;
        while let Some(step) = self.rig.due().first() {
            self.step(step);
        }
        assert!(self.rig.engine.take_operation_result().is_some());
    }

    fn resume(&mut self) {
        let mut amendment = self.rig.amendment();
        amendment.limits.max_rounds += self.rng.u32(..3);
        amendment.limits.max_cost += Usd::from_cents(self.rng.u64(..300));
        amendment.limits.max_time += Duration::from_secs(self.rng.u64(..2000));
        if self.rng.u8(..4) == 0 {
            self.has_check = self.rng.bool();
            let has_setup = self.rng.bool();
            amendment.commands = Some(Commands { has_setup, has_check: self.has_check });
            self.passed.clear();
        }
        (self.rig.plan.limits, self.rig.plan.rounds_today) = (amendment.limits.clone(), u32::MAX);
        self.rig.engine.resume(amendment, None).unwrap();
    }

    fn meddle(&mut self) {
        if self.meddles > 0 && self.rng.u8(..25) == 0 {
            self.meddles -= 1;
            let engine = &mut self.rig.engine;
            match self.rng.u8(..8) {
                0 => engine.cancel(),
                1..4 => {
                    let id = FindingId(self.rng.u32(1..5));
                    if engine.dismiss(id, "no").is_ok() {
                        self.cleared.insert(id, true);
                    }
                }
                _ => drop(engine.pause(Urgency::AfterRuns)),
            }
        }
    }

    fn step(&mut self, step: &Step) {
        let kind = On::of(&step.action);
        let failing = kind != On::Sleep && self.rng.u32(..self.calm) == 0;
        let reply = if failing { self.failure() } else { self.reply(kind) };
        let was_blocking = match &step.action {
            Action::Agent { job: Job::Triage { finding }, .. } => {
                self.rig.found(*finding).status.blocks()
            }
            _ => false,
        };
        let Ok(output) = self.rig.answer(step, reply) else { return };
        match (&step.action, output) {
            (_, Output::DiffSizes(survey)) => {
                let parts = |sizes: &Vec<u64>| (0..sizes.len() as u32).collect();
                self.unread = survey.part_bytes.iter().map(parts).collect();
            }
            (Action::Check { at }, Output::Ran { passed: true, .. }) => {
                self.passed.insert(at.tree.clone());
            }
            (Action::Agent { at, job }, output) => match (job, output) {
                (Job::Review { review_index: seat, part, diff, .. }, Output::Review(review))
                    if review.reviewed =>
                {
                    let unread = &mut self.unread[*seat as usize];
                    if unread.remove(part) && unread.is_empty() {
                        self.count_review(at, diff.since.as_ref());
                    }
                }
                (Job::Verify { finding, .. }, Output::Verification(verdict)) if verdict.passed => {
                    self.verified.insert(*finding);
                }
                (Job::Triage { finding }, Output::Triage(triage)) => {
                    let against = !was_blocking
                        || triage.decision != TriageDecision::Fix
                        || triage.severity < Severity::High
                        || !triage.regression;
                    *self.cleared.entry(*finding).or_default() |= against;
                }
                _ => {}
            },
            _ => {}
        }
    }

    fn count_review(&mut self, at: &Sha, since: Option<&Sha>) {
        let repo = &self.rig.plan.repo;
        let skipped = since.map(|since| repo.history(since)).unwrap_or_default();
        for commit in repo.history(at).into_iter().filter(|commit| !skipped.contains(commit)) {
            *self.reviews.entry(commit).or_default() += 1;
        }
    }

    fn failure(&mut self) -> Reply {
        use FailureKind::*;
        let limit = UsageLimit { resets_at: self.rng.bool().then(|| self.rng.i64(-9..100_000)) };
        let kinds = [
            Transient, limit, Auth, Budget, BadAnswer, TimedOut, Idle, Wrote, Stopped, Lost, Other,
            TooLong,
        ];
        fails(pick(&mut self.rng, &kinds))
    }

    fn reply(&mut self, kind: On) -> Reply {
        let rng = &mut self.rng;
        let odd = rng.u8(..4) == 0;
        match kind {
            On::Review => {
                let findings = (0..pick(rng, &[0, 0, 1, 1, 3])).map(|_| claim(rng)).collect();
                Reply::Says(Output::Review(Review {
                    reviewed: rng.u8(..20) > 0,
                    ..review(findings)
                }))
            }
            On::Triage if odd => ruling(
                pick(rng, TriageDecision::VARIANTS),
                pick(rng, Severity::VARIANTS),
                rng.bool(),
            ),
            On::Triage if rng.u8(..8) == 0 => duplicate_of(FindingId(rng.u32(..5))),
            On::Triage => regression(),
            On::Fix | On::Reproduce if odd => match rng.u8(..6) {
                0 => no_edit(pick(rng, EditStatus::VARIANTS)),
                1 => Reply::Tampers,
                2 => Reply::Edits(vec![(crate::repo::LOCKFILE, 1, "new")]),
                _ => writes(20, pick(rng, &["BROKEN", "A", "a.rs 20"])),
            },
            On::Verify => verdict(!odd),
            On::Check | On::Setup if odd && rng.u8(..3) == 0 => ran(false),
            On::Commit if odd => pick(rng, &[hook_refuses(), Reply::Reformats]),
            On::DiffSizes if odd => surveyed(rng.u32(1..4), &[LeftOutReason::Binary]),
            _ => Reply::Usual,
        }
    }

    fn assert_within_caps(&self, due: &[Step]) {
        let (limits, status) = (&self.rig.plan.limits, self.rig.engine.status());
        let reserved: Usd = due.iter().map(|step| step.budget).sum();
        assert!(status.cost.amount + reserved <= limits.max_cost);
        assert!(self.rig.history().round() <= limits.max_rounds.min(self.rig.plan.rounds_today));
        assert!(status.running_time <= limits.max_time);
        // Runs share one worktree, so only read-only ones of one commit may overlap.
        let commit = |step: &Step| match &step.action {
            Action::Agent { at, job } if !job.role().may_edit() => Some(at.clone()),
            _ => None,
        };
        let runs: Vec<_> = due.iter().filter(|step| step.action.is_run()).map(commit).collect();
        assert!(runs.windows(2).all(|pair| pair[0].is_some() && pair[0] == pair[1]), "{due:?}");
    }

    fn assert_honest(&self, outcome: Outcome) {
        let history = self.rig.history();
        for finding in history.ledger.iter().filter(|found| found.status == FindingStatus::Fixed) {
            let is_verified = self.verified.contains(&finding.id);
            assert_eq!(is_verified, self.rig.plan.brief.verify, "{finding:?}");
            let commit = finding.commit.as_ref();
            assert!(history.fixes.iter().any(|fix| Some(&fix.revision.commit) == commit));
        }
        assert!(self.rig.plan.brief.mode != Mode::NoFix || self.rig.count(On::Fix) == 0);
        if outcome != Outcome::Converged {
            return;
        }
        for commit in self.rig.plan.repo.history(&history.head.commit) {
            let reviews = self.reviews.get(&commit).copied().unwrap_or(0);
            assert!(reviews >= self.rig.plan.limits.clean_reviews, "{commit} has had {reviews}");
        }
        assert!(!self.has_check || self.passed.contains(&history.head.tree));
        for finding in history.ledger.iter() {
            assert!(!finding.status.blocks(), "{finding:?}");
            let accounted_for = match finding.status {
                FindingStatus::Fixed => true,
                FindingStatus::Duplicate => {
                    let original = finding.claim.same_as.as_ref().unwrap().parse().unwrap();
                    finding.id != original && self.cleared.contains_key(&original)
                }
                _ => self.cleared.get(&finding.id).is_none_or(|against| *against),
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

fn pick<T: Clone>(rng: &mut Rng, options: &[T]) -> T {
    rng.choice(options).unwrap().clone()
}
