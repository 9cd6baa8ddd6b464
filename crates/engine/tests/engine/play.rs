//! Drives a prompt loop through scripted rounds.

use std::time::Duration;

use rlctl_engine::*;
use serde_json::json;

use crate::repo::{Files, Repo};
use crate::rig::{On, assert_has};

/// What happens in one round.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scene {
    pub edits: bool,
    pub claims: bool,
    pub fails: bool,
    pub passes: bool,
    pub met: bool,
    pub tampers: bool,
    pub seconds: Time,
    pub touches_protected: bool,
    /// How each try is cut short.
    pub cut: Option<FailureKind>,
    /// The files cannot be read after a try.
    pub is_unseen: bool,
    /// Nor by a gather.
    pub is_unreadable: bool,
    pub is_blocked: bool,
    /// Each gather finds the files changed.
    pub user_edits: bool,
    pub breaks_setup: bool,
    /// It changes the files too, at every try.
    pub hook_refuses: bool,
    /// The work edits a test, and this is whether the check passes without that edit.
    pub passes_unedited: Option<bool>,
}

pub struct Play {
    pub engine: Loop,
    pub repo: Repo,
    pub now: Time,
    /// When each `work` run started.
    pub starts: Vec<Time>,
    /// How much longer than asked the next sleep lasts.
    pub oversleep: Time,
    /// The prompt and the steering of each `work` run.
    pub told: Vec<String>,
    /// Each gather, and whether it trusts what has changed.
    pub gathers: Vec<(Refresh, bool)>,
    pub log: Vec<Action>,
}

impl Play {
    pub fn new(prompt_kind: PromptKind, has_check: bool, limits: Limits) -> Self {
        Self::with(prompt_kind, limits, |brief| brief.has_check = has_check)
    }

    pub fn with(
        prompt_kind: PromptKind,
        limits: Limits,
        change: impl FnOnce(&mut PromptConfig),
    ) -> Self {
        let mut repo = Repo::default();
        let start = repo.commit(Files::new(), None);
        let prompt_state = Some(PromptState::new(prompt_kind, vec!["Go".into()], start.clone()));
        let mut brief = PromptConfig {
            has_setup: false,
            has_check: true,
            checkpoint: false,
            ask: false,
            keeps_conversation: false,
            in_place: false,
            apply: false,
        };
        change(&mut brief);
        let history = History { prompt_state, ..History::new(start, Ledger::default()) };
        let engine = Loop::new(LoopConfig::Prompt(brief), limits, 0, history);
        let (starts, told, gathers, log) = Default::default();
        Self { engine, repo, now: 1000, starts, oversleep: 0, told, gathers, log }
    }

    pub fn resume(&mut self, word: Option<Resolution>) -> Result<(), Refusal> {
        self.engine.resume(amendment(), word)
    }

    /// Plays until the loop rests. Round 0 is the check before any work. Each run costs a cent.
    pub fn run(self, scene: impl Fn(u32) -> Scene) -> Self {
        self.run_to(None, scene)
    }

    /// Stops early with a step of this kind in flight.
    pub fn run_to(mut self, stop: Option<On>, scene: impl Fn(u32) -> Scene) -> Self {
        while let Some(step) = self.due().filter(|step| Some(On::of(&step.action)) != stop) {
            assert!(self.log.len() < 5000, "it goes on for ever");
            // As the daemon does before it starts a step.
            self.engine.drop_old_history();
            self.log.push(step.action.clone());
            let (scene, head) = (scene(step.round), self.engine.history().head.clone());
            let output = match &step.action {
                Action::Agent { job: Job::Work { .. }, .. } => {
                    self.starts.push(self.now);
                    self.now += scene.seconds;
                    let history = self.engine.history();
                    let prompt = history.prompt_state.as_ref().and_then(|it| it.current.clone());
                    self.told
                        .push([Vec::from_iter(prompt), history.steering_due()].concat().join(" "));
                    let kind = scene.cut.or(scene.fails.then_some(FailureKind::Other));
                    let failure = kind.map(|kind| Failure::new(kind, "made up"));
                    let message = match scene {
                        Scene { is_blocked: true, .. } => "LOOP_BLOCKED: no key",
                        Scene { claims: true, .. } => "LOOP_DONE",
                        _ => "Working.",
                    };
                    let message = failure.map_or(Ok(message.into()), Err);
                    let (snapshot, (session, denied, discarded)) =
                        (self.snapshot(head, scene), Default::default());
                    Output::WorkResult(
                        WorkResult { message, snapshot, session, denied, discarded }.into(),
                    )
                }
                Action::Agent { .. } => {
                    Output::Verification(Verification { passed: scene.met, reason: "Read.".into() })
                }
                Action::Setup { .. } => {
                    Output::Ran { passed: !scene.breaks_setup, output: String::new() }
                }
                Action::Check { at } if *at != head => {
                    Output::Ran { passed: scene.passes_unedited.unwrap(), output: String::new() }
                }
                Action::Check { .. } => Output::Ran { passed: scene.passes, output: String::new() },
                Action::Refresh { how, by_user, .. } => {
                    self.gathers.push((*how, *by_user));
                    let tampers = scene.tampers && *how == Refresh::Scripts;
                    let scene = Scene { tampers, edits: scene.user_edits, ..Scene::default() };
                    Output::WorkSnapshot(self.snapshot(head, scene).into())
                }
                Action::Sleep { until } => {
                    assert_eq!(self.engine.status().waiting_until, Some(*until));
                    self.now = until + std::mem::take(&mut self.oversleep);
                    Output::Done
                }
                Action::Commit { .. } if scene.hook_refuses => {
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
            let cost = Cost::exact(Usd::from_cents(step.action.role().is_some().into()));
            self.engine = serde_json::from_value(json!(self.engine)).unwrap();
            let output = match output {
                Output::WorkResult(worked) if scene.is_unseen => Err(worked.message.unwrap_err()),
                Output::WorkSnapshot(_) if scene.is_unreadable => {
                    Err(Failure::new(FailureKind::Other, "unreadable"))
                }
                output => Ok(output),
            };
            let result = StepResult { key: step.key, took: Duration::ZERO, cost, output };
            self.engine.record(self.now, result);
        }
        self
    }

    pub fn due(&mut self) -> Option<Step> {
        self.engine.next(self.now);
        self.engine.pending().next().cloned()
    }

    pub fn count(&self, kind: On) -> usize {
        self.log.iter().filter(|action| On::of(action) == kind).count()
    }

    pub fn turn(&self) -> &Turn {
        self.engine.history().rounds.last().unwrap().turn.as_ref().unwrap()
    }

    #[track_caller]
    pub fn ended(self, outcome: Outcome, reason: &str) -> Self {
        let status = self.engine.status();
        assert_eq!(status.outcome, Some(outcome), "{status:?}");
        assert_has(&status.reason.unwrap().to_string(), reason);
        self
    }

    #[track_caller]
    pub fn paused(self, pause: Pause, reason: &str) -> Self {
        let status = self.engine.status();
        assert_eq!(status.pause, Some(pause), "{status:?}");
        assert_has(&status.reason.unwrap().to_string(), reason);
        self
    }

    pub fn snapshot(&mut self, mut head: Revision, scene: Scene) -> WorkSnapshot {
        let files = Vec::from_iter(scene.edits.then(|| format!("{}.rs", self.starts.len())));
        if let Some(file) = files.first() {
            let text = vec![self.log.len().to_string()];
            head = self.repo.commit(Files::from([(file.clone(), text)]), None);
        }
        let PromptState { branch_point, committed, trusted, in_place_changes, .. } =
            self.engine.history().prompt_state.clone().unwrap();
        let scripts = Vec::from_iter(scene.tampers.then(|| "test.sh".into()));
        let protected = Vec::from_iter(scene.touches_protected.then(|| "golden".into()));
        let commit_blocker = None;
        let test_edits = scene.passes_unedited.map(|_| {
            let unedited = self.repo.commit(Files::from([("test".into(), Vec::new())]), None);
            let (files, with_allowed_edits) = (vec!["tests/a".into()], unedited.clone());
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

pub fn amendment() -> SettingsChange {
    SettingsChange { limits: rounds(4), rounds_left_today: 0, commands: None }
}

pub fn rounds(max_prompt_rounds: u32) -> Limits {
    Limits { max_prompt_rounds, ..Limits::default() }
}
