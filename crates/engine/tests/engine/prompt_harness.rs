//! Drives a prompt loop through scripted rounds.

use std::time::Duration;

use rlctl_engine::*;
use serde_json::json;

use crate::fix_harness::{StepKind, assert_ended, assert_paused};
use crate::repo::{Files, Repo};

pub const START_TIME: Time = 1000;

/// What happens in one round.
#[derive(Clone, Copy, Debug, Default)]
pub struct RoundScript {
    pub edits_files: bool,
    pub claims_done: bool,
    pub run_fails: bool,
    pub check_passes: bool,
    pub criteria_met: bool,
    pub edits_check_script: bool,
    pub seconds: Time,
    pub touches_protected: bool,
    /// The failure that interrupts each try.
    pub interruption: Option<FailureKind>,
    /// The files cannot be read after a try.
    pub snapshot_fails: bool,
    /// The files cannot be read by a refresh step.
    pub refresh_fails: bool,
    pub is_blocked: bool,
    /// Each refresh step finds the files changed.
    pub user_edits: bool,
    pub breaks_setup: bool,
    /// The commit hook rewrites the files and refuses, at every try.
    pub hook_refuses: bool,
    /// The work edits a test, and this is whether the check passes without that edit.
    pub passes_unedited: Option<bool>,
}

pub struct PromptHarness {
    pub engine: Loop,
    pub repo: Repo,
    pub now: Time,
    /// When each `work` run started.
    pub starts: Vec<Time>,
    /// How much longer than asked the next sleep lasts.
    pub oversleep: Time,
    /// The prompt and the steering of each `work` run.
    pub prompts_sent: Vec<String>,
    /// Each refresh step, and whether it counts the changes that it finds as the user's.
    pub refreshes: Vec<(Refresh, bool)>,
    pub log: Vec<Action>,
}

impl PromptHarness {
    pub fn new(prompt_kind: PromptKind, has_check: bool, limits: Limits) -> Self {
        Self::with(prompt_kind, limits, |config| config.has_check = has_check)
    }

    pub fn with(
        prompt_kind: PromptKind,
        limits: Limits,
        change: impl FnOnce(&mut PromptConfig),
    ) -> Self {
        let mut repo = Repo::default();
        let start = repo.commit(Files::new(), None);
        let prompt_state = Some(PromptState::new(prompt_kind, vec!["Go".into()], start.clone()));
        let mut config = PromptConfig {
            has_setup: false,
            has_check: true,
            checkpoint: false,
            ask: false,
            keeps_conversation: false,
            in_place: false,
            apply: false,
        };
        change(&mut config);
        let history = History { prompt_state, ..History::new(start, Ledger::default()) };
        let engine = Loop::new(LoopConfig::Prompt(config), limits, 0, history);
        Self {
            engine,
            repo,
            now: START_TIME,
            starts: Vec::new(),
            oversleep: 0,
            prompts_sent: Vec::new(),
            refreshes: Vec::new(),
            log: Vec::new(),
        }
    }

    pub fn resume(&mut self, resolution: Option<Resolution>) -> Result<(), Refusal> {
        self.engine.resume(default_settings(), resolution)
    }

    /// Runs until the loop ends or pauses. Round 0 is the check before any work.
    /// Each run costs a cent.
    pub fn run(self, script: impl Fn(u32) -> RoundScript) -> Self {
        self.run_to(None, script)
    }

    /// Stops early with a step of this kind in flight.
    pub fn run_to(mut self, stop: Option<StepKind>, script: impl Fn(u32) -> RoundScript) -> Self {
        while let Some(step) =
            self.pending_step().filter(|step| Some(StepKind::of(&step.action)) != stop)
        {
            assert!(self.log.len() < 5000, "it goes on for ever");
            // As the daemon does before it starts a step.
            self.engine.drop_old_history();
            self.log.push(step.action.clone());
            let script = script(step.round);
            let head = self.engine.history().head.clone();
            let output = match &step.action {
                Action::Agent { job: Job::Work { .. }, .. } => {
                    self.starts.push(self.now);
                    self.now += script.seconds;
                    let history = self.engine.history();
                    let prompt =
                        history.prompt_state.as_ref().and_then(|state| state.current.clone());
                    self.prompts_sent
                        .push([Vec::from_iter(prompt), history.steering_due()].concat().join(" "));
                    let kind =
                        script.interruption.or(script.run_fails.then_some(FailureKind::Other));
                    let failure = kind.map(|kind| Failure::new(kind, "made up"));
                    let message = match script {
                        RoundScript { is_blocked: true, .. } => "LOOP_BLOCKED: no key",
                        RoundScript { claims_done: true, .. } => "LOOP_DONE",
                        _ => "Working.",
                    };
                    let message = failure.map_or(Ok(message.into()), Err);
                    work_output(message, self.snapshot(head, script))
                }
                Action::Agent { .. } => Output::Verification(Verification {
                    passed: script.criteria_met,
                    reason: "Read.".into(),
                }),
                Action::Setup { .. } => Output::Ran(CommandRun {
                    passed: !script.breaks_setup,
                    ..CommandRun::default()
                }),
                Action::Check { at } if *at != head => Output::Ran(CommandRun {
                    passed: script.passes_unedited.unwrap(),
                    ..CommandRun::default()
                }),
                Action::Check { .. } => {
                    Output::Ran(CommandRun { passed: script.check_passes, ..CommandRun::default() })
                }
                Action::Refresh { how, by_user, .. } => {
                    self.refreshes.push((*how, *by_user));
                    let edits_check_script = script.edits_check_script && *how == Refresh::Scripts;
                    let script = RoundScript {
                        edits_check_script,
                        edits_files: script.user_edits,
                        ..RoundScript::default()
                    };
                    Output::WorkSnapshot(self.snapshot(head, script).into())
                }
                Action::Sleep { until } => {
                    assert_eq!(self.engine.status().waiting_until, Some(*until));
                    self.now = until + std::mem::take(&mut self.oversleep);
                    Output::Done
                }
                Action::Commit { .. } if script.hook_refuses => {
                    let rewritten = Some(head.commit);
                    Output::Committed(Committed::Refused { output: "no".into(), rewritten })
                }
                Action::Commit { .. } => Output::Committed(Committed::Made {
                    revision: head,
                    changes: Vec::new(),
                    test_edits: None,
                }),
                Action::PlanApply { from, to } => {
                    Output::Plan(BranchMove { from: from.clone(), to: to.clone(), replayed: false })
                }
                _ => Output::Done,
            };
            let cents = if step.action.role().is_some() { 1 } else { 0 };
            let cost = Cost::exact(Usd::from_cents(cents));
            self.engine = serde_json::from_value(json!(self.engine)).unwrap();
            let output = match output {
                Output::WorkResult(result) if script.snapshot_fails => {
                    Err(result.message.unwrap_err())
                }
                Output::WorkSnapshot(_) if script.refresh_fails => {
                    Err(Failure::new(FailureKind::Other, "unreadable"))
                }
                output => Ok(output),
            };
            let result = StepResult { key: step.key, took: Duration::ZERO, cost, output };
            self.engine.record(self.now, result);
        }
        self
    }

    pub fn pending_step(&mut self) -> Option<Step> {
        self.engine.next(self.now);
        self.engine.pending().next().cloned()
    }

    pub fn count(&self, kind: StepKind) -> usize {
        self.log.iter().filter(|action| StepKind::of(action) == kind).count()
    }

    pub fn turn(&self) -> &Turn {
        self.engine.history().rounds.last().unwrap().turn.as_ref().unwrap()
    }

    #[track_caller]
    pub fn assert_ended(self, outcome: Outcome, reason: &str) -> Self {
        assert_ended(&self.engine, outcome, reason);
        self
    }

    #[track_caller]
    pub fn assert_paused(self, pause: Pause, reason: &str) -> Self {
        assert_paused(&self.engine, pause, reason);
        self
    }

    pub fn snapshot(&mut self, mut head: Revision, script: RoundScript) -> WorkSnapshot {
        let files = Vec::from_iter(script.edits_files.then(|| format!("{}.rs", self.starts.len())));
        if let Some(file) = files.first() {
            let text = vec![self.log.len().to_string()];
            head = self.repo.commit(Files::from([(file.clone(), text)]), None);
        }
        let PromptState { branch_point, committed, trusted, in_place_changes, .. } =
            self.engine.history().prompt_state.clone().unwrap();
        let scripts = Vec::from_iter(script.edits_check_script.then(|| "test.sh".into()));
        let protected = Vec::from_iter(script.touches_protected.then(|| "golden".into()));
        let commit_blocker = None;
        let test_edits = script.passes_unedited.map(|_| {
            let unedited = self.repo.commit(Files::from([("test".into(), Vec::new())]), None);
            let files = vec!["tests/a".into()];
            let with_allowed_edits = unedited.clone();
            TestEdits { files, unedited, with_allowed_edits, added: Vec::new() }
        });
        WorkSnapshot {
            head,
            committed,
            branch_point,
            trusted,
            in_place_changes,
            files,
            protected,
            scripts,
            commit_blocker,
            test_edits,
        }
    }
}

pub fn work_output(message: Result<String, Failure>, snapshot: WorkSnapshot) -> Output {
    let result = WorkResult {
        message,
        snapshot,
        session: None,
        commit_subject: None,
        denied: Vec::new(),
        denied_edits: Vec::new(),
        discarded: Vec::new(),
    };
    Output::WorkResult(result.into())
}

pub fn default_settings() -> SettingsChange {
    SettingsChange { limits: rounds(4), rounds_left_today: 0, commands: None }
}

pub fn rounds(max_prompt_rounds: u32) -> Limits {
    Limits { max_prompt_rounds, ..Limits::default() }
}
