//! The prompt machine. `until`, `every` and `queue` differ only in their [`PromptState`].

mod commit;
mod edited_tests;
mod files;
mod reading;
mod round;
mod state;
mod tries;

use serde::{Deserialize, Serialize};

pub use self::files::{GuardedKind, Refresh, Resolution, WorkSnapshot};
pub use self::reading::{BLOCKED_MARKER, DONE_MARKER};
pub use self::state::{
    CommandResult, InPlaceWatch, PromptEdit, PromptKind, PromptState, Turn, Verdict,
};
pub use self::tries::WorkResult;
use crate::control::{Caps, Commands, Halt};
use crate::machine::{Machine, Resume};
use crate::output::ran;
use crate::setup::SetupState;
use crate::text::last_lines;
use crate::{
    Action, CheckStatus, Failure, History, Job, Operation, Outcome, Output, Pause, QueueProblem,
    Reason, Refusal, Revision, Round, Sha, TestEdits, Time, Withheld, clip,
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
    pub converse: bool,
    /// The files are the user's own.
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
    /// Whether the check passed before any work that it is to judge.
    passed_before: Option<bool>,
    /// The tree on which it failed instead.
    failed_on: Option<Sha>,
    /// The gist of the check's last output.
    gist: Option<String>,
    /// The agent's message in this round claims that the work is done.
    claimed: bool,
    /// Its run failed, or it says that it is blocked.
    stop_short: Option<(Verdict, String)>,
    /// This round changed the files, or what the check says.
    progressed: bool,
    /// Rounds in a row that did not, and rounds in a row whose run failed.
    stuck: u32,
    failures: u32,
    /// The scripts of the check that the agent has changed.
    tampered: Option<String>,
    /// What it has done to existing tests.
    #[serde(default)]
    test_edits: Option<TestEdits>,
    #[serde(default)]
    fails_without_test_edits: bool,
    /// `tampered` was found for another check.
    has_new_check: bool,
    /// The user's folder may hold edits of the agent's that the head lacks.
    has_lost_sight: bool,
    /// Why no checkpoint may be made in the user's checkout.
    #[serde(rename = "hindrance")]
    commit_blocker: Option<String>,
    /// The rounds whose work is in a real commit.
    sealed: usize,
    /// What waits for the user's word.
    question: Option<files::Question>,
    /// The files must be read before anything else is done.
    gather: Option<Refresh>,
    /// The work as a commit hook rewrote it.
    rewritten: Option<Sha>,
    /// When the first round started, and when the last one started and ended.
    times: Option<[Time; 3]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Stage {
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
            gist: None,
            claimed: false,
            stop_short: None,
            progressed: false,
            stuck: 0,
            failures: 0,
            tampered: None,
            test_edits: None,
            fails_without_test_edits: false,
            has_new_check: false,
            has_lost_sight: false,
            commit_blocker: None,
            sealed: 0,
            question: None,
            gather: None,
            rewritten: None,
            times: None,
        }
    }

    /// `None` when something was decided, and the machine should look again.
    fn advance(&mut self, history: &mut History, caps: &Caps<'_>) -> Result<Option<Action>, Halt> {
        let at = history.head.commit.clone();
        let is_until = matches!(
            history.prompt_state.as_ref().map(|it| &it.prompt_kind),
            Some(PromptKind::Until { .. })
        );
        let check = |this: &Self, history: &History| {
            this.preparation(&history.head).or(Some(Action::Check { at: history.head.clone() }))
        };
        Ok(match self.stage {
            Stage::Between => return self.await_round(history, caps),
            Stage::Ready if is_until && self.config.has_check && self.passed_before.is_none() => {
                check(self, history)
            }
            Stage::Ready => {
                self.preparation(&history.head).or_else(|| self.begin_round(history, caps.now))
            }
            Stage::Work => self.preparation(&history.head).or_else(|| {
                let session = history
                    .prompt_state
                    .as_ref()
                    .and_then(|prompt_state| prompt_state.session.clone());
                let job = Job::Work { resume: session.filter(|_| self.config.converse) };
                Some(Action::Agent { at, job })
            }),
            Stage::Commit => {
                let commit = self.sealing(history).filter(|_| self.config.checkpoint);
                commit.or_else(|| self.go_to(Stage::Check))
            }
            Stage::Check if self.config.has_check && self.tampered.is_none() => {
                check(self, history)
            }
            Stage::Check => self.go_to(Stage::CheckWithoutTestEdits),
            Stage::CheckWithoutTestEdits => self.check_without_test_edits(history),
            Stage::Evaluate if self.is_worth_evaluating(history) => {
                Some(Action::Agent { at, job: Job::Evaluate })
            }
            Stage::Evaluate => self.go_to(Stage::Decide),
            Stage::Decide => return self.decide(history, caps).map(|()| None),
        })
    }

    fn go_to(&mut self, stage: Stage) -> Option<Action> {
        self.stage = stage;
        None
    }

    fn preparation(&self, at: &Revision) -> Option<Action> {
        self.setup.action_for(at, self.config.has_setup)
    }

    /// Ends the loop, pauses it, or waits until the next round is due.
    fn await_round(
        &mut self,
        history: &mut History,
        caps: &Caps<'_>,
    ) -> Result<Option<Action>, Halt> {
        let Some(prompt_state) = &history.prompt_state else {
            return Err(Halt::internal_error("the loop has no prompt"));
        };
        if prompt_state.is_exhausted() {
            return Err(self.end_of_queue(history));
        }
        if let Some(halt) = round_cap(history, caps) {
            return Err(halt);
        }
        if caps.pausing {
            return Err(Halt::by_user());
        }
        if let Some(until) = self.due(&prompt_state.prompt_kind).filter(|until| *until > caps.now) {
            return Ok(Some(Action::Sleep { until }));
        }
        let follows_tip =
            matches!(prompt_state.prompt_kind, PromptKind::Every { .. }).then_some(Refresh::Tip);
        self.gather = if self.config.in_place { Some(Refresh::Files) } else { follows_tip };
        Ok(self.go_to(Stage::Ready))
    }

    /// On a fixed clock, the first tick after the last start: however many were missed, one
    /// round catches up.
    fn due(&self, prompt_kind: &PromptKind) -> Option<Time> {
        let (PromptKind::Every { interval, fixed }, [first, start, end]) =
            (prompt_kind, self.times?)
        else {
            return None;
        };
        let interval = (interval.as_secs_f64().ceil() as Time).max(1);
        Some(if *fixed {
            start.saturating_add(interval - (start - first).rem_euclid(interval))
        } else {
            end.saturating_add(interval)
        })
    }

    fn begin_round(&mut self, history: &mut History, now: Time) -> Option<Action> {
        let number = history.round() + 1;
        let prompt_state =
            history.prompt_state.as_mut().filter(|prompt_state| !prompt_state.is_exhausted());
        let Some(prompt_state) = prompt_state else { return self.go_to(Stage::Between) };
        let turn = Turn { prompt: clip(prompt_state.take(), 500), ..Turn::default() };
        history
            .rounds
            .push(Round { turn: Some(turn), ..Round::new(number, history.head.commit.clone()) });
        self.times = Some([self.times.map_or(now, |[first, ..]| first), now, now]);
        (self.claimed, self.progressed) = (false, false);
        self.go_to(Stage::Work)
    }

    fn end_of_queue(&self, history: &History) -> Halt {
        let last = history.rounds.last().and_then(|round| round.turn.as_ref());
        let has_check = self.config.has_check;
        let problem = match (&self.tampered, history.check) {
            (Some(scripts), _) if has_check => Some(QueueProblem::ScriptsEdited(scripts.clone())),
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
    fn next(&mut self, history: &mut History, caps: &Caps<'_>) -> Result<Vec<Action>, Halt> {
        loop {
            if let Some(action) = self.gathering(history) {
                return Ok(vec![action]);
            }
            if let Some(question) = &self.question {
                return Err(question.pause());
            }
            if let (Some(why), Stage::Ready | Stage::Work | Stage::Commit) =
                (&self.commit_blocker, self.stage)
            {
                return Err(Halt::Pause(
                    Pause::Conflict,
                    Reason::CannotCommit { cause: why.clone() },
                ));
            }
            if let Some(action) = self.advance(history, caps)? {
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
            (Action::Refresh { how, .. }, output) => self.record_gather(history, *how, output)?,
            (Action::Commit { .. }, output) => self.record_checkpoint(history, action, output),
            (Action::Setup { at }, output) => match ran(output).map_err(Halt::failed)? {
                CommandResult { passed: true, .. } => self.setup.mark_done(at),
                // The agent may have broken a manifest, and can mend it.
                CommandResult { output, .. }
                    if matches!(self.stage, Stage::Check | Stage::CheckWithoutTestEdits) =>
                {
                    let output = format!("setup failed:\n{output}");
                    self.record_check(history, CommandResult { passed: false, output });
                }
                CommandResult { output, .. } if history.rounds.is_empty() => {
                    let reason = Reason::SetupFails { output: last_lines(&output) };
                    return Err(Halt::Pause(Pause::CheckBroken, reason));
                }
                CommandResult { .. } => self.setup.mark_done(at),
            },
            (_, output) => self.record_check(history, ran(output).map_err(Halt::failed)?),
        }
        Ok(())
    }

    fn record_try(
        &mut self,
        history: &mut History,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<Output, Failure> {
        if action.is_work() { self.salvage(history, output) } else { output }
    }

    fn forget_worktree(&mut self) {
        self.setup.clear();
    }

    fn restart_round(&mut self) {
        self.lose_sight();
    }

    fn archive(&self, history: &mut History) -> bool {
        history.archive(self.sealed)
    }

    fn is_mid_round(&self) -> bool {
        self.stage != Stage::Between
    }

    fn required_pause(&self) -> Option<Halt> {
        self.protest()
    }

    fn resume(&mut self, _: &mut History, resume: Resume) -> Result<(), Refusal> {
        self.settle(resume.resolution, resume.pause == Some(Pause::ProtectedPath))?;
        if resume.was_halted {
            self.look_again();
        }
        self.stuck = 0;
        self.failures = 0;
        Ok(())
    }

    fn edit_prompts(
        &mut self,
        history: &mut History,
        edit: PromptEdit,
        is_halted: bool,
    ) -> Result<(), Refusal> {
        let replaces_queue = edit.queue.is_some();
        history.prompt_state.as_mut().ok_or(Refusal::WrongKind)?.rewrite(edit)?;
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
        self.gist = None;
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
        self.rebrief(history);
    }

    fn attach(&mut self) -> Result<(), Refusal> {
        if !matches!(self.gather, None | Some(Refresh::Files | Refresh::Attached)) {
            return Err(Refusal::Busy);
        }
        self.gather = Some(Refresh::Attached);
        Ok(())
    }

    fn detach_action(&self, history: &History) -> Option<Action> {
        if self.is_attached() { self.gathering(history) } else { None }
    }

    fn allows(&self, operation: Operation, _is_paused: bool) -> Result<(), Refusal> {
        match operation {
            Operation::Detach => Ok(()),
            _ if self.config.in_place => Err(Refusal::InPlace),
            Operation::Apply | Operation::Undo | Operation::Push => Ok(()),
            Operation::Drop(_) | Operation::Comment => Err(Refusal::WrongKind),
        }
    }

    /// The loop must have completed. One that only a cap can end needs a last round that is done.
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
        Some(history.prompt_state.as_ref()?.origin.commit.clone())
    }

    fn commit_action(&self, history: &History) -> Option<Action> {
        self.sealing(history)
    }

    fn record_commit(
        &mut self,
        history: &mut History,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<(), Failure> {
        self.record_sealing(history, action, output)
    }
}

fn round_cap(history: &History, caps: &Caps<'_>) -> Option<Halt> {
    let rounds = history.round();
    let halt = Halt::End(Outcome::RoundCap, Reason::NoRoundsLeft { rounds });
    (rounds >= caps.limits.max_prompt_rounds).then_some(halt)
}

fn turn(history: &mut History) -> Option<&mut Turn> {
    history.rounds.last_mut()?.turn.as_mut()
}
