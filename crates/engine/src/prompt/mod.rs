//! The state machine of `until`, `every` and `queue`, which differ only in their [`PromptState`].

mod commit;
mod edited_tests;
mod files;
mod progress;
mod reading;
mod round;
mod state;
mod tries;

use serde::{Deserialize, Serialize};

pub use self::files::{GuardedKind, NewlyTrusted, Refresh, Resolution, WorkSnapshot};
use self::progress::Seen;
pub use self::reading::{BLOCKED_MARKER, COMMIT_MARKER, DONE_MARKER, commit_subject};
pub use self::state::{
    CommandResult, InPlaceChanges, PromptEdit, PromptKind, PromptState, Turn, Verdict,
};
pub use self::tries::WorkResult;
use crate::control::{Commands, ControlState, Halt};
use crate::machine::{Machine, Resume};
use crate::output::command_result;
use crate::setup::SetupState;
use crate::{
    Action, CheckStatus, CommandRun, Failure, History, Job, Operation, Outcome, Output, Pause,
    QueueProblem, Reason, Refusal, Revision, Round, Sha, TestEdits, Time, Withheld, clip,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PromptConfig {
    pub has_setup: bool,
    pub has_check: bool,
    /// Commit after each round.
    pub checkpoint: bool,
    /// Pause between rounds.
    pub ask: bool,
    /// Continue one conversation.
    #[serde(rename = "converse")]
    pub keeps_conversation: bool,
    /// Work in the user's folder, and not in a worktree.
    pub in_place: bool,
    /// Apply the work at the end.
    pub apply: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PromptMachine {
    #[serde(rename = "brief")]
    config: PromptConfig,
    stage: Stage,
    #[serde(rename = "prepared")]
    setup: SetupState,
    /// Whether the check passed before the agent's work. It is known only for `until`.
    passed_before: Option<bool>,
    /// The tree on which the check failed before the work, if it did.
    failed_on: Option<Sha>,
    #[serde(default)]
    seen_trees: Seen,
    /// The check's outputs, without timings.
    #[serde(default)]
    seen_outputs: Seen,
    /// The agent's message in this round claims that the work is done.
    #[serde(rename = "claimed")]
    has_claimed_done: bool,
    /// Set if the round is decided without the check: the run failed, the agent is blocked, or the
    /// prompt was withdrawn.
    #[serde(rename = "stop_short")]
    early_verdict: Option<(Verdict, String)>,
    /// This round led to files, or to an output of the check, that the loop has not had lately.
    #[serde(rename = "progressed")]
    has_progressed: bool,
    /// How many rounds in a row have made no progress.
    #[serde(rename = "stuck")]
    rounds_without_progress: u32,
    /// How many rounds in a row have had their run fail.
    #[serde(rename = "failures")]
    failed_rounds: u32,
    /// The scripts of the check that the agent has changed.
    #[serde(rename = "tampered")]
    edited_scripts: Option<String>,
    /// The agent's edits to existing tests.
    #[serde(default)]
    test_edits: Option<TestEdits>,
    #[serde(default)]
    fails_without_test_edits: bool,
    /// The check has been replaced, so `edited_scripts` is out of date.
    has_new_check: bool,
    /// The user's folder may hold edits by the agent that are not in the head yet.
    #[serde(rename = "has_lost_sight")]
    has_unread_agent_edits: bool,
    /// Why the work cannot be committed in the user's checkout now.
    #[serde(rename = "hindrance")]
    commit_blocker: Option<String>,
    /// How many rounds have their work in a real commit.
    #[serde(rename = "sealed")]
    committed_rounds: usize,
    /// What the user has to decide before the loop goes on.
    #[serde(rename = "question")]
    pending_decision: Option<files::PendingDecision>,
    /// The files must be read before anything else is done.
    #[serde(rename = "gather")]
    refresh: Option<Refresh>,
    /// The work as a commit hook rewrote it.
    rewritten: Option<Sha>,
    /// The message for the next commit, from `rlctl apply -m`.
    #[serde(default)]
    users_commit_message: Option<String>,
    times: Option<RoundTimes>,
}

/// Version 0.1 stored this as an array, which serde reads in the order of these fields.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct RoundTimes {
    first_start: Time,
    last_start: Time,
    last_end: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Stage {
    /// No round is under way.
    Between,
    /// The files are up to date for a new round.
    Ready,
    Work,
    Commit,
    Check,
    CheckWithoutTestEdits,
    Evaluate,
    Decide,
}

impl Stage {
    /// Whether the round's check has run, and the round is not over.
    fn is_past_check(self) -> bool {
        matches!(self, Self::CheckWithoutTestEdits | Self::Evaluate | Self::Decide)
    }
}

impl PromptMachine {
    pub fn new(config: PromptConfig) -> Self {
        Self {
            config,
            stage: Stage::Between,
            setup: SetupState::default(),
            passed_before: None,
            failed_on: None,
            seen_trees: Seen::default(),
            seen_outputs: Seen::default(),
            has_claimed_done: false,
            early_verdict: None,
            has_progressed: false,
            rounds_without_progress: 0,
            failed_rounds: 0,
            edited_scripts: None,
            test_edits: None,
            fails_without_test_edits: false,
            has_new_check: false,
            has_unread_agent_edits: false,
            commit_blocker: None,
            committed_rounds: 0,
            pending_decision: None,
            refresh: None,
            rewritten: None,
            users_commit_message: None,
            times: None,
        }
    }

    /// The next step, or `None` if the machine's state has changed and the caller should ask again.
    fn advance(
        &mut self,
        history: &mut History,
        control: &ControlState<'_>,
    ) -> Result<Option<Action>, Halt> {
        let at = history.head.commit.clone();
        let is_until = matches!(
            history.prompt_state.as_ref().map(|state| &state.prompt_kind),
            Some(PromptKind::Until { .. })
        );
        let check = |this: &Self, history: &History| {
            this.setup_action(&history.head).or(Some(Action::Check { at: history.head.clone() }))
        };
        Ok(match self.stage {
            Stage::Between => return self.await_round(history, control),
            Stage::Ready if is_until && self.config.has_check && self.passed_before.is_none() => {
                check(self, history)
            }
            Stage::Ready => {
                self.setup_action(&history.head).or_else(|| self.begin_round(history, control.now))
            }
            Stage::Work => self.setup_action(&history.head).or_else(|| {
                let session = history
                    .prompt_state
                    .as_ref()
                    .and_then(|prompt_state| prompt_state.session.clone());
                let job = Job::Work { resume: session.filter(|_| self.config.keeps_conversation) };
                Some(Action::Agent { at, job })
            }),
            Stage::Commit => {
                let commit = self.commit_step(history).filter(|_| self.config.checkpoint);
                commit.or_else(|| self.go_to(Stage::Check))
            }
            Stage::Check if self.config.has_check && self.edited_scripts.is_none() => {
                check(self, history)
            }
            Stage::Check => self.go_to(Stage::CheckWithoutTestEdits),
            Stage::CheckWithoutTestEdits => self.check_without_test_edits(history),
            Stage::Evaluate if self.is_worth_evaluating(history) => {
                Some(Action::Agent { at, job: Job::Evaluate })
            }
            Stage::Evaluate => self.go_to(Stage::Decide),
            Stage::Decide => return self.decide(history, control).map(|()| None),
        })
    }

    fn go_to(&mut self, stage: Stage) -> Option<Action> {
        self.stage = stage;
        None
    }

    fn setup_action(&self, at: &Revision) -> Option<Action> {
        self.setup.action_for(at, self.config.has_setup)
    }

    /// Ends the loop, pauses it, or waits until the next round is due.
    fn await_round(
        &mut self,
        history: &mut History,
        control: &ControlState<'_>,
    ) -> Result<Option<Action>, Halt> {
        let Some(prompt_state) = &history.prompt_state else {
            return Err(Halt::internal_error("the loop has no prompt"));
        };
        if prompt_state.is_exhausted() {
            return Err(self.end_of_queue(history));
        }
        if let Some(halt) = round_cap(history, control) {
            return Err(halt);
        }
        if control.pausing {
            return Err(Halt::by_user());
        }
        if let Some(until) =
            self.due(&prompt_state.prompt_kind).filter(|until| *until > control.now)
        {
            return Ok(Some(Action::Sleep { until }));
        }
        let follows_tip = matches!(prompt_state.prompt_kind, PromptKind::Every { .. })
            .then_some(Refresh::RebaseOntoTip);
        self.refresh = if self.config.in_place { Some(Refresh::Files) } else { follows_tip };
        Ok(self.go_to(Stage::Ready))
    }

    /// When the next round of an `every` loop is due. On a fixed schedule that is the first tick
    /// after the last start, so missed ticks lead to one round, not several.
    fn due(&self, prompt_kind: &PromptKind) -> Option<Time> {
        let (PromptKind::Every { interval, fixed }, times) = (prompt_kind, self.times?) else {
            return None;
        };
        let interval = (interval.as_secs_f64().ceil() as Time).max(1);
        Some(if *fixed {
            let since_tick = (times.last_start - times.first_start).rem_euclid(interval);
            times.last_start.saturating_add(interval - since_tick)
        } else {
            times.last_end.saturating_add(interval)
        })
    }

    fn begin_round(&mut self, history: &mut History, now: Time) -> Option<Action> {
        let number = history.round() + 1;
        let prompt_state =
            history.prompt_state.as_mut().filter(|prompt_state| !prompt_state.is_exhausted());
        let Some(prompt_state) = prompt_state else { return self.go_to(Stage::Between) };
        let turn = Turn { prompt: clip(prompt_state.choose_prompt(), 500), ..Turn::default() };
        history
            .rounds
            .push(Round { turn: Some(turn), ..Round::new(number, history.head.commit.clone()) });
        let first_start = self.times.map_or(now, |times| times.first_start);
        self.times = Some(RoundTimes { first_start, last_start: now, last_end: now });
        self.has_claimed_done = false;
        self.has_progressed = false;
        self.go_to(Stage::Work)
    }

    fn end_of_queue(&self, history: &History) -> Halt {
        let last = history.rounds.last().and_then(|round| round.turn.as_ref());
        let has_check = self.config.has_check;
        let problem = match (&self.edited_scripts, history.check) {
            (Some(scripts), _) if has_check => Some(QueueProblem::ScriptsEdited(scripts.clone())),
            _ if last.is_some_and(Turn::has_failed_setup) => Some(QueueProblem::SetupFails),
            (_, CheckStatus::Failed) => Some(QueueProblem::CheckFails),
            _ if last.is_some_and(|turn| turn.was_withdrawn) => {
                Some(QueueProblem::LastRoundUnfinished)
            }
            // The queue was cleared after the check or the files had changed.
            (_, CheckStatus::Pending) if has_check && last.is_some() => {
                Some(QueueProblem::NotChecked)
            }
            _ => None,
        };
        let outcome = if problem.is_some() { Outcome::Unresolved } else { Outcome::Completed };
        Halt::End(outcome, Reason::QueueEmpty { rounds: history.round(), problem })
    }
}

impl Machine for PromptMachine {
    fn next(
        &mut self,
        history: &mut History,
        control: &ControlState<'_>,
    ) -> Result<Vec<Action>, Halt> {
        loop {
            if let Some(action) = self.refresh_action(history) {
                return Ok(vec![action]);
            }
            if let Some(pending_decision) = &self.pending_decision {
                return Err(pending_decision.pause());
            }
            if let (Some(why), Stage::Ready | Stage::Work | Stage::Commit) =
                (&self.commit_blocker, self.stage)
            {
                return Err(Halt::Pause(
                    Pause::Conflict,
                    Reason::CannotCommit { cause: why.clone() },
                ));
            }
            if let Some(action) = self.advance(history, control)? {
                return Ok(vec![action]);
            }
        }
    }

    fn record(
        &mut self,
        history: &mut History,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<(), Halt> {
        match (action, output) {
            (Action::Agent { job: Job::Evaluate, .. }, output) => {
                self.record_evaluation(history, output)
            }
            (Action::Agent { .. }, output) => self.record_work(history, output),
            (Action::Refresh { how, .. }, output) => self.record_refresh(history, *how, output)?,
            (Action::Commit { .. }, output) => self.record_round_commit(history, action, output),
            (Action::Setup { at }, output) => {
                self.record_setup(history, at, command_result(output).map_err(Halt::failed)?)?
            }
            (_, output) => {
                let CommandRun { passed, output, .. } =
                    command_result(output).map_err(Halt::failed)?;
                self.record_check(history, CommandResult { passed, output, is_of_setup: false });
            }
        }
        Ok(())
    }

    fn record_try(
        &mut self,
        history: &mut History,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<Output, Failure> {
        if action.is_work() { self.record_work_try(history, output) } else { output }
    }

    fn forget_worktree(&mut self) {
        self.setup.clear();
    }

    fn restart_round(&mut self) {
        self.mark_folder_unread();
    }

    fn archive(&self, history: &mut History) -> bool {
        history.archive(self.committed_rounds)
    }

    fn is_mid_round(&self) -> bool {
        self.stage != Stage::Between
    }

    fn required_pause(&self) -> Option<Halt> {
        self.protected_path_pause()
    }

    fn resume(&mut self, _: &mut History, resume: Resume) -> Result<(), Refusal> {
        self.resolve(resume.resolution, resume.pause == Some(Pause::ProtectedPath))?;
        if resume.was_halted {
            self.reread_folder();
        }
        self.rounds_without_progress = 0;
        self.failed_rounds = 0;
        Ok(())
    }

    fn edit_prompts(
        &mut self,
        history: &mut History,
        edit: PromptEdit,
        is_halted: bool,
    ) -> Result<(), Refusal> {
        let replaces_queue = edit.queue.is_some();
        history.prompt_state.as_mut().ok_or(Refusal::WrongKind)?.edit(edit)?;
        if replaces_queue && is_halted {
            self.withdraw(history);
        }
        Ok(())
    }

    fn replace_commands(&mut self, history: &mut History, commands: Commands) {
        self.config.has_setup = commands.has_setup;
        self.config.has_check = commands.has_check;
        self.setup.clear();
        self.passed_before = None;
        self.failed_on = None;
        self.seen_outputs = Seen::default();
        self.has_new_check = true;
        history.check = CheckStatus::Pending;
        if self.stage.is_past_check() {
            self.stage = Stage::Check;
        }
    }

    fn accepts_steering(&self) -> bool {
        true
    }

    fn update_prompt(&self, history: &mut History) {
        self.update_round_prompt(history);
    }

    fn attach(&mut self) -> Result<(), Refusal> {
        if !matches!(self.refresh, None | Some(Refresh::Files | Refresh::AfterDetach)) {
            return Err(Refusal::Busy);
        }
        self.refresh = Some(Refresh::AfterDetach);
        Ok(())
    }

    fn detach_action(&self, history: &History) -> Option<Action> {
        if self.is_attached() { self.refresh_action(history) } else { None }
    }

    fn allows(&self, operation: Operation, _is_paused: bool) -> Result<(), Refusal> {
        match operation {
            Operation::Detach => Ok(()),
            _ if self.config.in_place => Err(Refusal::InPlace),
            Operation::Apply | Operation::Undo | Operation::Push => Ok(()),
            Operation::Drop(_) | Operation::Comment => Err(Refusal::WrongKind),
        }
    }

    /// Changes are delivered only if the loop completed. `every` and a repeating queue never
    /// complete by themselves, so they also qualify if they reached a cap and their last round's
    /// verdict is `Done`.
    fn reason_to_withhold(
        &self,
        outcome: Outcome,
        history: &History,
        _is_push: bool,
    ) -> Option<Withheld> {
        let is_cap = matches!(outcome, Outcome::RoundCap | Outcome::CostCap | Outcome::TimeCap);
        let is_endless = history.prompt_state.as_ref().is_some_and(PromptState::is_endless);
        let mut turns = history.rounds.iter().filter_map(|round| round.turn.as_ref());
        let last = turns.rfind(|turn| turn.verdict.is_some() || !turn.files.is_empty());
        let last_is_done = last.is_some_and(|turn| turn.verdict == Some(Verdict::Done));
        let is_good = outcome == Outcome::Completed || (is_cap && is_endless && last_is_done);
        (!is_good).then_some(Withheld::BadOutcome(outcome))
    }

    fn apply_from(&self, history: &History, _applied: Option<&Sha>) -> Option<Sha> {
        Some(history.prompt_state.as_ref()?.branch_point.commit.clone())
    }

    fn set_commit_message(&mut self, history: &History, message: String) -> Result<(), Refusal> {
        self.commit_step(history).ok_or(Refusal::AlreadyCommitted)?;
        self.users_commit_message = Some(message);
        Ok(())
    }

    fn commit_action(&self, history: &History) -> Option<Action> {
        self.commit_step(history)
    }

    fn record_commit(
        &mut self,
        history: &mut History,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<(), Failure> {
        self.record_commit_step(history, action, output)
    }
}

fn round_cap(history: &History, control: &ControlState<'_>) -> Option<Halt> {
    let rounds = history.round();
    let halt = Halt::End(Outcome::RoundCap, Reason::NoRoundsLeft { rounds });
    (rounds >= control.limits.max_prompt_rounds).then_some(halt)
}

fn current_turn(history: &mut History) -> Option<&mut Turn> {
    history.rounds.last_mut()?.turn.as_mut()
}
