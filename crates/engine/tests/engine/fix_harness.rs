//! Performs a loop's steps from a script, as the daemon would from the real world.
//!
//! A test scripts only the replies that it cares about, runs the loop and asserts on the result.
//! Every other step succeeds: a review finds nothing, triage confirms, and a fix works. Findings
//! get the ids `F1`, `F2` and so on, in the order in which they are reported.
//!
//! At every step the harness reloads the loop from its checkpoint and delivers the result twice, so
//! each test is a test of recovery too.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rlctl_engine::*;

use crate::replies::{self, Reply};
use crate::repo::{self, Files, Repo};

pub const F1: FindingId = FindingId(1);
pub const F2: FindingId = FindingId(2);
pub const F3: FindingId = FindingId(3);

pub const KIB: u64 = 1024;

/// The size of each part of the whole change, unless the loop asks for smaller ones.
pub const PART_BYTES: u64 = 64 * KIB;

/// Far more than any loop within the tests' caps can take.
const MAX_STEPS: usize = 3000;

/// The kinds of step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StepKind {
    Review,
    Triage,
    Reproduce,
    Fix,
    Verify,
    Setup,
    Check,
    Commit,
    DiffSizes,
    Read,
    Accept,
    CatchUp,
    FindTestEdits,
    Plan,
    Deliver,
    Push,
    Comment,
    Reply,
    Threads,
    Jobs,
    Logs,
    Rerun,
    Sleep,
    Release,
}

impl StepKind {
    pub fn of(action: &Action) -> Self {
        match action {
            Action::Agent {
                job: Job::Review { .. } | Job::OneShotReview { .. } | Job::Ask { .. },
                ..
            } => Self::Review,
            Action::Agent { job: Job::Triage { .. }, .. } => Self::Triage,
            Action::Agent { job: Job::Reproduce { .. }, .. } => Self::Reproduce,
            Action::Agent { job: Job::Fix { .. } | Job::Work { .. }, .. } => Self::Fix,
            Action::Agent { job: Job::Verify { .. } | Job::Evaluate, .. } => Self::Verify,
            Action::Setup { .. } => Self::Setup,
            Action::Check { .. } => Self::Check,
            Action::Commit { .. } => Self::Commit,
            Action::MeasureDiffs { .. } => Self::DiffSizes,
            Action::Read { .. } | Action::Refresh { .. } => Self::Read,
            Action::Accept { .. } => Self::Accept,
            Action::CatchUp => Self::CatchUp,
            Action::FindTestEdits { .. } => Self::FindTestEdits,
            Action::PlanApply { .. } | Action::PlanUndo { .. } => Self::Plan,
            Action::Deliver(_) => Self::Deliver,
            Action::Push { .. } => Self::Push,
            Action::Comment { .. } => Self::Comment,
            Action::Reply => Self::Reply,
            Action::ReadThreads => Self::Threads,
            Action::ReadJobs { .. } => Self::Jobs,
            Action::ReadLogs { .. } => Self::Logs,
            Action::Rerun { .. } => Self::Rerun,
            Action::Sleep { .. } => Self::Sleep,
            Action::Release => Self::Release,
        }
    }
}

/// How a loop starts.
#[derive(Clone)]
pub struct Plan {
    pub config: FixConfig,
    pub limits: Limits,
    pub rounds_today: u32,
    pub ledger: Ledger,
    pub repo: Repo,
}

impl Plan {
    /// Adds a commit to the branch.
    pub fn edit(&mut self, edit: impl FnOnce(&mut Files)) {
        let mut files = self.repo.files(&self.config.start.commit).clone();
        edit(&mut files);
        self.config.start = self.repo.commit(files, Some(&self.config.start.commit));
    }
}

pub struct FixHarness {
    pub engine: Loop,
    pub plan: Plan,
    /// The steps performed, in order.
    pub log: Vec<Step>,
    pub now: Time,
    /// What an agent run costs, in cents. A run with a smaller budget spends it and fails.
    pub price: fn(StepKind) -> u64,
    /// Replaces that price for a review that reads only fixes.
    pub price_of_reviewing_fixes: Option<u64>,
    /// How long each run takes.
    pub took: Duration,
    /// Whether to reload the loop at every step. Slow tests turn it off.
    pub checkpoints: bool,
    /// Where the user's branch is. The loop learns of it when it catches up.
    pub branch_tip: Revision,
    script: BTreeMap<StepKind, VecDeque<Reply>>,
    fallback_replies: BTreeMap<StepKind, Reply>,
}

impl FixHarness {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(adjust: impl FnOnce(&mut Plan)) -> Self {
        let mut repo = Repo::default();
        let base = repo.commit(Files::new(), None);
        let config = FixConfig {
            start: repo.commit(repo::files(), Some(&base.commit)),
            base,
            policy: Policy::default(),
            reviewers: vec!["ann".into()],
            mode: Mode::Fix,
            verify: false,
            has_setup: false,
            has_check: true,
            apply: false,
            reviewed_before: Vec::new(),
            left_out_by_commit: LeftOutByCommit::new(),
            catches_up: false,
            only_requested: false,
            reviews_beside_check: false,
            reads_threads: false,
            until_green: false,
        };
        let limits = Limits::default();
        let ledger = Ledger::default();
        Self::start(Plan { config, limits, rounds_today: 20, ledger, repo }, adjust)
    }

    /// With a verify run for each fix.
    pub fn verifying() -> Self {
        Self::with(|plan| plan.config.verify = true)
    }

    /// A later loop on the same branch, with this one's fixes applied.
    pub fn next_loop(&self, adjust: impl FnOnce(&mut Plan)) -> Self {
        let mut plan = self.plan.clone();
        let history = self.history();
        let findings = history.ledger.iter().map(|found| Finding { round: None, ..found.clone() });
        plan.ledger = Ledger::new(findings.collect());
        plan.config.start = history.head.clone();
        let whole_rounds = history.rounds.iter().filter(|round| !round.only_fixes);
        plan.config.reviewed_before.extend(whole_rounds.map(|round| round.commit.clone()));
        Self::start(plan, adjust)
    }

    fn start(mut plan: Plan, adjust: impl FnOnce(&mut Plan)) -> Self {
        adjust(&mut plan);
        let history = History::new(plan.config.start.clone(), plan.ledger.clone());
        Self {
            engine: Loop::new(
                LoopConfig::Fix(plan.config.clone()),
                plan.limits.clone(),
                plan.rounds_today,
                history,
            ),
            branch_tip: plan.config.start.clone(),
            plan,
            log: Vec::new(),
            now: 0,
            price: |_| 1,
            price_of_reviewing_fixes: None,
            took: Duration::ZERO,
            checkpoints: true,
            script: BTreeMap::new(),
            fallback_replies: BTreeMap::new(),
        }
    }

    /// The next replies to steps of one kind.
    pub fn on(mut self, kind: StepKind, replies: impl IntoIterator<Item = Reply>) -> Self {
        self.script.entry(kind).or_default().extend(replies);
        self
    }

    /// The reply to steps of one kind, once the replies given to `on` have run out.
    pub fn always(mut self, kind: StepKind, reply: Reply) -> Self {
        self.fallback_replies.insert(kind, reply);
        self
    }

    /// The next review finds these.
    pub fn review_finds(self, claims: impl IntoIterator<Item = Claim>) -> Self {
        self.on(StepKind::Review, [replies::finds(claims)])
    }

    /// The next round has two reviews, of which the first finds these.
    pub fn round_finds(self, claims: impl IntoIterator<Item = Claim>) -> Self {
        self.on(StepKind::Review, [replies::finds(claims), replies::clean()])
    }

    /// The user commits a change to one line, without the loop's fixes.
    pub fn user_commits(&mut self, path: &str, line: u32, text: &str) {
        let mut files = self.plan.repo.files(&self.branch_tip.commit).clone();
        repo::put(&mut files, path, line, text);
        self.branch_tip = self.plan.repo.commit(files, Some(&self.branch_tip.commit));
    }

    /// Goes on until the loop asks for nothing more.
    pub fn run(mut self) -> Self {
        while let Some(step) = self.pending_steps().first() {
            self.perform(step);
        }
        self
    }

    /// Stops with a step of this kind first among those in flight.
    pub fn run_to(mut self, kind: StepKind) -> Self {
        loop {
            let step =
                self.pending_steps().first().cloned().expect("the loop halted before that step");
            if StepKind::of(&step.action) == kind {
                return self;
            }
            self.perform(&step);
        }
    }

    /// The steps in flight, new ones included.
    pub fn pending_steps(&mut self) -> Vec<Step> {
        self.engine.next(self.now);
        self.engine.pending().cloned().collect()
    }

    pub fn perform(&mut self, step: &Step) -> Option<Output> {
        let kind = StepKind::of(&step.action);
        let scripted = self.script.get_mut(&kind).and_then(VecDeque::pop_front);
        let reply = scripted.or_else(|| self.fallback_replies.get(&kind).cloned());
        self.answer(step, reply.unwrap_or(Reply::Succeeds)).ok()
    }

    pub fn answer(&mut self, step: &Step, mut reply: Reply) -> Result<Output, Failure> {
        assert!(self.log.len() < MAX_STEPS, "the loop does not end");
        self.log.push(step.clone());
        if self.checkpoints {
            self.restore();
        }
        let cents = match (&step.action, self.price_of_reviewing_fixes) {
            (Action::Agent { job: Job::Review { diff, .. }, .. }, Some(cents))
                if diff.since.is_some() =>
            {
                cents
            }
            (Action::Agent { .. }, _) => (self.price)(StepKind::of(&step.action)),
            _ => 0,
        };
        let price = Usd::from_cents(cents);
        let took = if step.action.runs_in_worktree() { self.took } else { Duration::ZERO };
        if price > step.budget {
            reply = replies::fails(FailureKind::Budget);
        } else if took > step.timeout {
            reply = replies::fails(FailureKind::TimedOut);
        }
        let result = StepResult {
            key: step.key,
            took: took.min(step.timeout),
            cost: Cost::exact(price.min(step.budget)),
            output: self.output_of(&step.action, reply),
        };
        self.engine.record(self.now, result.clone());
        if self.checkpoints {
            let once = self.engine.clone();
            self.engine.record(self.now, result.clone());
            assert_eq!(self.engine, once, "a second result for one key was not ignored");
            self.restore();
        }
        result.output
    }

    fn restore(&mut self) {
        let restored = serde_json::from_slice(&serde_json::to_vec(&self.engine).unwrap()).unwrap();
        assert_eq!(self.engine, restored, "the checkpoint loses something");
        self.engine = restored;
    }

    fn output_of(&mut self, action: &Action, reply: Reply) -> Result<Output, Failure> {
        let Plan { repo, config, .. } = &mut self.plan;
        Ok(match (action, reply) {
            (_, Reply::Says(output)) => output,
            (Action::MeasureDiffs { diffs, .. }, Reply::Measures { parts, left_out }) => {
                Output::DiffSizes(DiffSizes {
                    part_bytes: diffs.iter().map(|diff| measure(diff, parts)).collect(),
                    left_out,
                })
            }
            (_, Reply::Fails(failure)) => return Err(failure),
            (Action::Agent { at, job }, reply) => match job {
                Job::Review { .. } | Job::OneShotReview { .. } | Job::Ask { .. } => {
                    return self.output_of(action, replies::clean());
                }
                Job::Triage { .. } => {
                    return self.output_of(action, replies::decides(TriageDecision::Fix));
                }
                Job::Verify { .. } | Job::Evaluate => {
                    return self.output_of(action, replies::verification(true));
                }
                Job::Reproduce { .. } | Job::Fix { .. } | Job::Work { .. } => {
                    self.edit(at, job, reply)
                }
            },
            (Action::Setup { .. }, _) => return self.output_of(action, replies::ran(true)),
            (Action::Check { at }, _) => {
                let passed = repo.passes(&at.commit);
                return self.output_of(action, replies::ran(passed));
            }
            (Action::Commit { candidate, onto, .. }, Reply::Reformats) => {
                let mut files = repo.files(candidate).clone();
                repo::put(&mut files, "b.rs", 1, "formatted");
                let rewritten = Some(repo.commit(files, Some(onto)).commit);
                Output::Committed(Committed::Refused { output: "reformatted".into(), rewritten })
            }
            (Action::Commit { candidate, onto, .. }, _) => Output::Committed(
                repo.cherry_pick(candidate, onto).map_or(Committed::Conflict, |revision| {
                    let changes = repo.changes(onto, &revision.commit);
                    let test_edits = repo.test_edits(&config.start.commit, &revision.commit);
                    Committed::Made { changes, revision, test_edits }
                }),
            ),
            (Action::MeasureDiffs { .. }, _) => {
                return self.output_of(action, replies::diff_sizes(1, &[]));
            }
            (Action::Read { at, paths, since }, _) => {
                let read = |path: &String| {
                    Some((path.clone(), repo.read(path, at, &config.start.commit, since.as_ref())?))
                };
                Output::Sources(paths.iter().filter_map(read).collect())
            }
            (Action::PlanApply { from, to }, _)
            | (Action::PlanUndo { applied: BranchMove { from: to, to: from, .. } }, _) => {
                Output::Plan(BranchMove { from: from.clone(), to: to.clone(), replayed: false })
            }
            (Action::CatchUp, _) if self.branch_tip != config.start => {
                Output::CatchUp(Box::new(self.move_onto_branch_tip()))
            }
            (Action::FindTestEdits { at }, _) => {
                Output::TestEdits(repo.test_edits(&config.start.commit, &at.commit))
            }
            (Action::Push { .. }, _) => Output::Text("origin/feat".into()),
            (Action::Comment { .. }, _) => {
                let comment = PostedComment { id: 1, url: "url".into(), pull: None };
                Output::PostedComment { comment, inline_failure: None }
            }
            (Action::ReadThreads, _) => return self.output_of(action, replies::threads([])),
            (Action::ReadJobs { .. }, _) => {
                return self.output_of(action, replies::jobs([("test", JobState::Passed)]));
            }
            (Action::ReadLogs { jobs, .. }, _) => {
                Output::Reports(jobs.iter().map(replies::report_of_job).collect())
            }
            (Action::Sleep { until }, _) => {
                self.now = self.now.max(*until);
                Output::Done
            }
            _ => Output::Done,
        })
    }

    fn move_onto_branch_tip(&mut self) -> CatchUp {
        let history = self.engine.history();
        let Plan { repo, config, .. } = &mut self.plan;
        config.start = self.branch_tip.clone();
        let mut head = config.start.commit.clone();
        let mut fixes = Vec::new();
        for (index, fix) in history.fixes.iter().enumerate() {
            let moved = repo.cherry_pick(&fix.revision.commit, &head);
            if let Some(revision) = &moved {
                head = revision.commit.clone();
            }
            fixes.push(MovedFix {
                fix: fix.clone(),
                was_reviewed: index < history.reviewed_fixes(),
                result: moved.map_or(MoveResult::Conflict, MoveResult::Moved),
            });
        }
        let changes = repo.changes(&history.head.commit, &head);
        CatchUp {
            base: config.base.clone(),
            start: config.start.clone(),
            fixes,
            reviewed: history.reviewed_commits(),
            left_out: Vec::new(),
            changes,
            returns_to_older_code: false,
        }
    }

    /// By default, a new test requires a line `fixed F1`, and a fix writes that at the finding.
    fn edit(&mut self, at: &Sha, job: &Job, reply: Reply) -> Output {
        let id = job.finding().unwrap();
        let line = self.finding(id).claim.line.unwrap_or(1);
        let fixed = format!("fixed {id}");
        let repo = &mut self.plan.repo;
        let mut files = repo.files(at).clone();
        match (&reply, job) {
            (Reply::Edits(edits), _) => {
                edits.iter().for_each(|(path, line, text)| repo::put(&mut files, path, *line, text))
            }
            (_, Job::Fix { .. }) => repo::put(&mut files, "a.rs", line, &fixed),
            _ => repo::put(&mut files, &format!("tests/{id}"), 1, &format!("needs {fixed}")),
        }
        let work = (files != *repo.files(at)).then(|| {
            let parent = if let Job::Fix { onto, .. } = job { onto } else { at };
            let revision = repo.commit(files, Some(parent));
            let reason_to_reject =
                matches!(reply, Reply::Tampers).then(|| "it disables a test".into());
            AgentEdit { changes: repo.changes(at, &revision.commit), revision, reason_to_reject }
        });
        let answer = Edit { status: EditStatus::Done, summary: format!("Fix {id}") };
        Output::Edit { answer, work, session: Some(format!("session of {id}")) }
    }

    pub fn resume(mut self, adjust: impl FnOnce(&mut SettingsChange)) -> Self {
        let mut settings = self.unchanged_settings();
        adjust(&mut settings);
        self.plan.limits = settings.limits.clone();
        self.engine.resume(settings, None).unwrap();
        self
    }

    /// Goes on from the history alone, as a release does that cannot read the checkpoint.
    pub fn lose_checkpoint(mut self) -> Self {
        let Plan { config, limits, .. } = self.plan.clone();
        self.engine = Loop::new(LoopConfig::Fix(config), limits, 20, self.history().clone())
            .restarted_from(&self.engine.status(), self.engine.last_key());
        self
    }

    /// A settings change that keeps the current limits and commands.
    pub fn unchanged_settings(&self) -> SettingsChange {
        SettingsChange { limits: self.plan.limits.clone(), rounds_left_today: 20, commands: None }
    }

    pub fn history(&self) -> &History {
        self.engine.history()
    }

    pub fn finding(&self, id: FindingId) -> &Finding {
        self.history().ledger.get(id).unwrap()
    }

    pub fn statuses(&self) -> Vec<FindingStatus> {
        self.history().ledger.iter().map(|finding| finding.status).collect()
    }

    pub fn steps(&self, kind: StepKind) -> Vec<&Step> {
        self.log.iter().filter(|step| StepKind::of(&step.action) == kind).collect()
    }

    pub fn count(&self, kind: StepKind) -> usize {
        self.steps(kind).len()
    }

    /// The jobs of the agent runs of one kind, in order.
    pub fn jobs(&self, kind: StepKind) -> Vec<&Job> {
        let jobs = self.steps(kind).into_iter().filter_map(|step| match &step.action {
            Action::Agent { job, .. } => Some(job),
            _ => None,
        });
        jobs.collect()
    }

    /// The steps of these kinds, in order.
    pub fn trace(&self, kinds: &[StepKind]) -> Vec<StepKind> {
        let all = self.log.iter().map(|step| StepKind::of(&step.action));
        all.filter(|kind| kinds.contains(kind)).collect()
    }

    /// A line of `a.rs` at the last accepted commit.
    pub fn line(&self, line: usize) -> &str {
        &self.plan.repo.files(&self.history().head.commit)["a.rs"][line - 1]
    }

    pub fn notes(&self) -> String {
        notes(self.history())
    }

    #[track_caller]
    pub fn assert_ended(self, outcome: Outcome, reason: &str) -> Self {
        assert_ended(&self.engine, outcome, reason);
        self
    }

    #[track_caller]
    pub fn assert_converged(self) -> Self {
        self.assert_ended(Outcome::Converged, "nothing left to fix")
    }

    #[track_caller]
    pub fn assert_paused(self, pause: Pause, reason: &str) -> Self {
        assert_paused(&self.engine, pause, reason);
        self
    }
}

/// The sizes of the parts of a diff. The loop's fixes are always small.
fn measure(diff: &DiffRange, parts: u32) -> Vec<u64> {
    if diff.since.is_some() && parts > 0 {
        return vec![0];
    }
    let size = diff.max_part_bytes.unwrap_or(PART_BYTES);
    vec![size; (u64::from(parts) * PART_BYTES / size) as usize]
}

/// Asserts the outcome, and a part of the reason.
#[track_caller]
pub fn assert_ended(engine: &Loop, outcome: Outcome, reason: &str) {
    let status = engine.status();
    assert_eq!(status.outcome, Some(outcome), "{status:?}");
    assert_has(&status.reason.unwrap().to_string(), reason);
}

/// Asserts the kind of pause, and a part of the reason.
#[track_caller]
pub fn assert_paused(engine: &Loop, pause: Pause, reason: &str) {
    let status = engine.status();
    assert_eq!(status.state, State::Paused, "{status:?}");
    assert_eq!(status.pause, Some(pause), "{status:?}");
    assert_has(&status.reason.unwrap().to_string(), reason);
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}

/// Replaces the check of a loop that has no `setup`, or turns it off.
pub fn new_check(has_check: bool) -> Option<Commands> {
    Some(Commands { has_setup: false, has_check })
}

/// The text of the notes, one on each line.
pub fn notes(history: &History) -> String {
    history.notes.iter().map(Note::to_string).collect::<Vec<_>>().join("\n")
}
