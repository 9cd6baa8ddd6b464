//! Serves the engine's steps from the simulated world, as the daemon does from the real one.

use std::collections::BTreeMap;
use std::time::Duration;

use rlctl_engine::{
    Action, AgentEdit, Basis, Category, ChangeKind, Claim, CommandRun, Committed, Cost, DiffRange,
    DiffSizes, Edit as EditAnswer, EditStatus, Failure, FailureKind, FileChange, FindingId,
    FixConfig, History, Hunk, Job, Ledger, LeftOutByCommit, Limits, Lines, Loop, Mode, Outcome,
    Output, Policy, Rate, Rates, Review, ReviewDecision, Revision, Role, Sha, SourceFile, Step,
    StepResult, Triage, TriageDecision, Usd,
};

use crate::summary::{End, Run};
use crate::world::{
    Edit, FIX_CENTS, GivingUp, IssueId, Kind, REVIEW_CENTS, REVIEW_OF_FIXES_CENTS, Report,
    TRIAGE_CENTS, World,
};

/// Each site is a file of one line.
const LINE: Lines = Lines { start: 1, count: 1 };

/// Only the whole change has a size, so that each kind of run has the price that its rate says.
const CHANGE_BYTES: u64 = 1024;

fn rates() -> Rates {
    let rate = |base, per_kib| {
        vec![Rate {
            base: Usd::from_cents(base),
            per_kib: Usd::from_cents(per_kib),
            basis: Basis::EarlierRuns,
        }]
    };
    Rates::from([
        (Role::Review, rate(REVIEW_OF_FIXES_CENTS, REVIEW_CENTS - REVIEW_OF_FIXES_CENTS)),
        (Role::Triage, rate(TRIAGE_CENTS, 0)),
        (Role::Fix, rate(FIX_CENTS, 0)),
    ])
}

pub fn run(world: &mut World) -> Run {
    let mut driver = Driver { world, commits: BTreeMap::new(), reports: 0 };
    let base = driver.commit(Vec::new());
    let start = driver.commit(Vec::new());
    let history = History::new(start.clone(), Ledger::default());
    let config = FixConfig {
        base,
        start,
        policy: Policy::default(),
        reviewers: vec!["reviewer".into()],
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
    let rounds_today = limits.daily_rounds_per_branch;
    let mut engine =
        Loop::new(rlctl_engine::LoopConfig::Fix(config), limits, rounds_today, history);
    engine.set_rates(rates());

    loop {
        engine.next(0);
        let Some(step) = engine.pending().next().cloned() else { break };
        let result = driver.perform(&step, engine.history());
        engine.record(0, result);
    }

    let status = engine.status();
    let history = engine.history();
    let end = match status.outcome {
        Some(Outcome::Converged) => End::Converged,
        Some(Outcome::Unresolved) => End::Unresolved,
        Some(Outcome::Stalled) => End::Stalled,
        Some(Outcome::RoundCap | Outcome::CostCap) => End::Capped,
        _ => unreachable!("nothing in this world fails or takes time: {status:?}"),
    };
    let cents = status.cost.amount.micros() / Usd::from_cents(1).micros();
    Run { end, rounds: history.round(), cents, code: driver.code(&history.head.commit) }
}

struct Driver<'a> {
    world: &'a mut World,
    commits: BTreeMap<Sha, Vec<Edit>>,
    reports: usize,
}

impl Driver<'_> {
    fn perform(&mut self, step: &Step, history: &History) -> StepResult {
        let price = Usd::from_cents(match &step.action {
            Action::Agent { job: Job::Review { diff, .. }, .. } if diff.since.is_some() => {
                REVIEW_OF_FIXES_CENTS
            }
            Action::Agent { job: Job::Review { .. }, .. } => REVIEW_CENTS,
            Action::Agent { job: Job::Triage { .. }, .. } => TRIAGE_CENTS,
            Action::Agent { .. } => FIX_CENTS,
            _ => 0,
        });
        let output = if price <= step.budget {
            Ok(self.output_of(&step.action, history))
        } else {
            Err(Failure::new(FailureKind::Budget, "the run used up its budget"))
        };
        let cost = Cost::exact(price.min(step.budget));
        StepResult { key: step.key, took: Duration::ZERO, cost, output }
    }

    fn output_of(&mut self, action: &Action, history: &History) -> Output {
        match action {
            Action::Agent { at, job } => self.answer(self.code(at), job, history),
            Action::Check { at } => {
                let passed = self.code(&at.commit).iter().all(|edit| !edit.breaks_tests);
                Output::Ran(CommandRun { passed, ..CommandRun::default() })
            }
            Action::Commit { candidate, onto, .. } => {
                let edit = self.code(candidate).pop().expect("a candidate holds an edit");
                let AgentEdit { revision, changes, .. } = self.work(self.code(onto), edit);
                Output::Committed(Committed::Made { revision, changes, test_edits: None })
            }
            Action::MeasureDiffs { diffs, .. } => {
                let size = |diff: &DiffRange| vec![diff.since.as_ref().map_or(CHANGE_BYTES, |_| 0)];
                let part_bytes = diffs.iter().map(size).collect();
                Output::DiffSizes(DiffSizes { part_bytes, left_out: Vec::new() })
            }
            Action::Read { at, paths, since } => {
                let read = |path: &String| (path.clone(), self.read(path, at, since.as_ref()));
                Output::Sources(paths.iter().map(read).collect())
            }
            _ => Output::Done,
        }
    }

    fn answer(&mut self, code: Vec<Edit>, job: &Job, history: &History) -> Output {
        match *job {
            Job::Review { ref diff, .. } => {
                let before = history.rounds.iter().nth_back(1);
                let seen = before.map_or(0, |round| self.commits[&round.commit].len());
                let reports = match &diff.since {
                    Some(since) => {
                        self.world.review_fixes(&code, &code[self.commits[since].len()..])
                    }
                    None => self.world.review(&code, &code[seen..]),
                };
                Output::Review(Review {
                    reviewed: true,
                    decision: if reports.is_empty() {
                        ReviewDecision::Approved
                    } else {
                        ReviewDecision::ChangesRequested
                    },
                    summary: String::new(),
                    findings: reports.into_iter().map(|report| self.claim(report)).collect(),
                    limitations: Vec::new(),
                })
            }
            Job::Triage { finding } => {
                let issue = issue_of(history, finding);
                let accepted = self.world.triage(&code, issue);
                Output::Triage(Triage {
                    decision: if accepted { TriageDecision::Fix } else { TriageDecision::Reject },
                    reason: String::new(),
                    severity: self.world.rate(issue),
                    regression: accepted && self.world.looks_like_regression(&code, issue),
                    duplicate_of: None,
                })
            }
            Job::Fix { finding, .. } => {
                let edit = self.world.fix(&code, issue_of(history, finding), GivingUp::Allowed);
                let answer = EditAnswer { status: EditStatus::Done, summary: "Fix it".into() };
                Output::Edit { answer, work: Some(self.work(code, edit)), session: None }
            }
            ref other => unreachable!("a fix loop with default settings asked for {other:?}"),
        }
    }

    /// The issue's number goes in the failure scenario, which the ledger's matcher does not read.
    fn claim(&mut self, report: Report) -> Claim {
        let issue = self.world.issue(report.issue);
        self.reports += 1;
        Claim {
            title: if report.recognisable {
                format!("i{}", report.issue)
            } else {
                format!("r{}", self.reports)
            },
            body: String::new(),
            file: Some(issue.site.to_string()),
            line: Some(LINE.start),
            severity: report.severity,
            category: if issue.kind == Kind::Nit { Category::Style } else { Category::Correctness },
            failure_scenario: Some(report.issue.to_string()),
            same_as: None,
        }
    }

    fn read(&self, path: &str, at: &Sha, since: Option<&Sha>) -> SourceFile {
        let edits = |commit| {
            self.commits[commit].iter().filter(|edit| edit.site.to_string() == path).count()
        };
        let changed_since = |earlier| Vec::from_iter((edits(at) != earlier).then_some(LINE));
        SourceFile {
            text: edits(at).to_string(),
            written_by_fixes: changed_since(0),
            new_lines: since.map(|since| changed_since(edits(since))),
        }
    }

    fn work(&mut self, mut code: Vec<Edit>, edit: Edit) -> AgentEdit {
        code.push(edit);
        let hunks = vec![Hunk { old: LINE, new: LINE }];
        let change = FileChange { path: edit.site.to_string(), kind: ChangeKind::Modified, hunks };
        AgentEdit { revision: self.commit(code), changes: vec![change], reason_to_reject: None }
    }

    fn commit(&mut self, code: Vec<Edit>) -> Revision {
        let sha = Sha::parse(&format!("{:040x}", self.commits.len())).expect("40 hex digits");
        self.commits.insert(sha.clone(), code);
        Revision { commit: sha.clone(), tree: sha, dependencies: String::new() }
    }

    fn code(&self, commit: &Sha) -> Vec<Edit> {
        self.commits[commit].clone()
    }
}

fn issue_of(history: &History, id: FindingId) -> IssueId {
    let scenario = history.ledger.get(id).and_then(|found| found.claim.failure_scenario.as_ref());
    scenario.and_then(|text| text.parse().ok()).expect("every claim names its issue")
}
