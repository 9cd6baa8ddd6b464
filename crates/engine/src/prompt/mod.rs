//! The prompt machine. `until`, `every` and `queue` differ only in their [`Agenda`].

mod agenda;
mod edited_tests;
mod files;
mod reading;
mod round;
mod sealing;
mod tries;

use serde::{Deserialize, Serialize};

pub use self::agenda::{Agenda, Checked, Pace, Rewrite, Turn, Verdict, Watchlist};
pub use self::files::{Gather, Settlement, Sight, Suspect};
pub use self::reading::{BLOCKED_MARKER, DONE_MARKER};
pub use self::round::REJECTION;
use self::round::rejection;
pub use self::tries::Worked;
use crate::control::{Allowance, Commands, Halt};
use crate::output::ran;
use crate::text::last_lines;
use crate::{
    Action, Book, CheckStatus, Failure, Job, Outcome, Output, Pause, Revision, Round, Sha,
    TestEdits, Time, clip, count,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PromptBrief {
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
    brief: PromptBrief,
    stage: Stage,
    /// The dependencies that the worktree is set up for.
    prepared: Option<String>,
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
    hindrance: Option<String>,
    /// The rounds whose work is in a real commit.
    sealed: usize,
    /// What waits for the user's word.
    question: Option<files::Question>,
    /// The files must be read before anything else is done.
    gather: Option<Gather>,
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
    pub fn new(brief: PromptBrief) -> Self {
        Self {
            brief,
            stage: Stage::Between,
            prepared: None,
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
            hindrance: None,
            sealed: 0,
            question: None,
            gather: None,
            rewritten: None,
            times: None,
        }
    }

    pub fn next(
        &mut self,
        book: &mut Book,
        allowance: &Allowance<'_>,
    ) -> Result<Vec<Action>, Halt> {
        loop {
            if let Some(action) = self.gathering(book) {
                return Ok(vec![action]);
            }
            if let Some(question) = &self.question {
                return Err(question.pause());
            }
            if let (Some(why), Stage::Ready | Stage::Work | Stage::Commit) =
                (&self.hindrance, self.stage)
            {
                return Err(Halt::Pause(Pause::Conflict, why.clone()));
            }
            if let Some(action) = self.advance(book, allowance)? {
                return Ok(vec![action]);
            }
        }
    }

    pub fn record(
        &mut self,
        book: &mut Book,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<(), Halt> {
        match (action, output) {
            (Action::Agent { job: Job::Evaluate, .. }, output) => {
                self.record_evaluation(book, output)
            }
            (Action::Agent { .. }, output) => self.record_work(book, output),
            (Action::Gather { how, .. }, output) => self.record_gather(book, *how, output)?,
            (Action::Commit { .. }, output) => self.record_checkpoint(book, action, output),
            (Action::Setup { at }, output) => match ran(output).map_err(Halt::failed)? {
                Checked { passed: true, .. } => self.prepared = Some(at.dependencies.clone()),
                // The agent may have broken a manifest, and can mend it.
                Checked { output, .. }
                    if matches!(self.stage, Stage::Check | Stage::CheckWithoutTestEdits) =>
                {
                    let output = format!("setup failed:\n{output}");
                    self.record_check(book, Checked { passed: false, output });
                }
                Checked { output, .. } if book.rounds.is_empty() => {
                    let reason = format!("setup fails in the worktree:\n{}", last_lines(&output));
                    return Err(Halt::Pause(Pause::CheckBroken, reason));
                }
                Checked { .. } => self.prepared = Some(at.dependencies.clone()),
            },
            (_, output) => self.record_check(book, ran(output).map_err(Halt::failed)?),
        }
        Ok(())
    }

    pub fn is_between_rounds(&self) -> bool {
        self.stage == Stage::Between
    }

    pub fn is_in_place(&self) -> bool {
        self.brief.in_place
    }

    /// Whether the work may be applied unasked at this end. A loop that only a cap can end has
    /// nothing better to show than a last round that did its part.
    pub fn vouches_for(&self, outcome: Outcome, book: &Book) -> bool {
        let is_cap = matches!(outcome, Outcome::RoundCap | Outcome::CostCap | Outcome::TimeCap);
        let mut turns = book.rounds.iter().filter_map(|round| round.turn.as_ref());
        let last = turns.rfind(|turn| turn.verdict.is_some() || !turn.files.is_empty());
        let is_sound = last.is_some_and(|turn| turn.verdict == Some(Verdict::Done));
        let is_endless = book.agenda.as_ref().is_some_and(Agenda::is_endless);
        outcome == Outcome::Completed || (is_cap && is_endless && is_sound)
    }

    pub fn forget_worktree(&mut self) {
        self.prepared = None;
    }

    pub fn resume(&mut self) {
        (self.stuck, self.failures) = (0, 0);
    }

    pub fn replace_commands(&mut self, book: &mut Book, commands: Commands) {
        (self.brief.has_setup, self.brief.has_check) = (commands.has_setup, commands.has_check);
        (self.prepared, self.passed_before, self.failed_on, self.gist) = (None, None, None, None);
        self.has_new_check = true;
        book.check = CheckStatus::Pending;
        if self.stage.is_past_check() {
            self.stage = Stage::Check;
        }
    }

    /// `None` when something was decided, and the machine should look again.
    fn advance(
        &mut self,
        book: &mut Book,
        allowance: &Allowance<'_>,
    ) -> Result<Option<Action>, Halt> {
        let at = book.head.commit.clone();
        let is_until = matches!(book.agenda.as_ref().map(|it| &it.pace), Some(Pace::Until { .. }));
        let check = |this: &Self, book: &Book| {
            this.preparation(&book.head).or(Some(Action::Check { at: book.head.clone() }))
        };
        Ok(match self.stage {
            Stage::Between => return self.await_round(book, allowance),
            Stage::Ready if is_until && self.brief.has_check && self.passed_before.is_none() => {
                check(self, book)
            }
            Stage::Ready => {
                self.preparation(&book.head).or_else(|| self.begin_round(book, allowance.now))
            }
            Stage::Work => self.preparation(&book.head).or_else(|| {
                let session = book.agenda.as_ref().and_then(|agenda| agenda.session.clone());
                let job = Job::Work { resume: session.filter(|_| self.brief.converse) };
                Some(Action::Agent { at, job })
            }),
            Stage::Commit => {
                let commit = self.sealing(book).filter(|_| self.brief.checkpoint);
                commit.or_else(|| self.go_to(Stage::Check))
            }
            Stage::Check if self.brief.has_check && self.tampered.is_none() => check(self, book),
            Stage::Check => self.go_to(Stage::CheckWithoutTestEdits),
            Stage::CheckWithoutTestEdits => self.check_without_test_edits(book),
            Stage::Evaluate if self.is_worth_evaluating(book) => {
                Some(Action::Agent { at, job: Job::Evaluate })
            }
            Stage::Evaluate => self.go_to(Stage::Decide),
            Stage::Decide => return self.decide(book, allowance).map(|()| None),
        })
    }

    fn go_to(&mut self, stage: Stage) -> Option<Action> {
        self.stage = stage;
        None
    }

    fn preparation(&self, at: &Revision) -> Option<Action> {
        let due = self.brief.has_setup && self.prepared.as_ref() != Some(&at.dependencies);
        due.then(|| Action::Setup { at: at.clone() })
    }

    /// Ends the loop, pauses it, or waits until the next round is due.
    fn await_round(
        &mut self,
        book: &mut Book,
        allowance: &Allowance<'_>,
    ) -> Result<Option<Action>, Halt> {
        let Some(agenda) = &book.agenda else {
            return Err(Halt::End(Outcome::Failed, "the loop has no prompt".into()));
        };
        if agenda.is_exhausted() {
            return Err(self.end_of_queue(book));
        }
        if let Some(halt) = round_cap(book, allowance) {
            return Err(halt);
        }
        if allowance.pausing {
            return Err(Halt::by_user());
        }
        if let Some(until) = self.due(&agenda.pace).filter(|until| *until > allowance.now) {
            return Ok(Some(Action::Sleep { until }));
        }
        let follows_tip = matches!(agenda.pace, Pace::Every { .. }).then_some(Gather::Tip);
        self.gather = if self.brief.in_place { Some(Gather::Files) } else { follows_tip };
        Ok(self.go_to(Stage::Ready))
    }

    /// On a fixed clock, the first tick after the last start: however many were missed, one
    /// round catches up.
    fn due(&self, pace: &Pace) -> Option<Time> {
        let (Pace::Every { interval, fixed }, [first, start, end]) = (pace, self.times?) else {
            return None;
        };
        let interval = (interval.as_secs_f64().ceil() as Time).max(1);
        Some(if *fixed {
            start.saturating_add(interval - (start - first).rem_euclid(interval))
        } else {
            end.saturating_add(interval)
        })
    }

    fn begin_round(&mut self, book: &mut Book, now: Time) -> Option<Action> {
        let number = book.round() + 1;
        let agenda = book.agenda.as_mut().filter(|agenda| !agenda.is_exhausted());
        let Some(agenda) = agenda else { return self.go_to(Stage::Between) };
        let turn = Turn { prompt: clip(agenda.take(), 500), ..Turn::default() };
        book.rounds
            .push(Round { turn: Some(turn), ..Round::new(number, book.head.commit.clone()) });
        self.times = Some([self.times.map_or(now, |[first, ..]| first), now, now]);
        (self.claimed, self.progressed) = (false, false);
        self.go_to(Stage::Work)
    }

    fn end_of_queue(&self, book: &Book) -> Halt {
        let done = format!("the queue is empty after {}", count(book.round() as usize, "round"));
        let last = book.rounds.last().and_then(|round| round.turn.as_ref());
        match (&self.tampered, book.check) {
            (Some(script), _) if self.brief.has_check => Halt::End(
                Outcome::Unresolved,
                format!("{done}, and the check's {script} was changed"),
            ),
            (_, CheckStatus::Failed) => {
                Halt::End(Outcome::Unresolved, format!("{done}, and the check fails"))
            }
            _ if last.is_some_and(|it| it.reason == tries::WITHDRAWN) => {
                Halt::End(Outcome::Unresolved, format!("{done}, of which the last is half done"))
            }
            // The queue was cleared after the check or the files had changed.
            (_, CheckStatus::Pending) if self.brief.has_check && last.is_some() => Halt::End(
                Outcome::Unresolved,
                format!("{done}, and the check has not seen the last files"),
            ),
            _ => Halt::End(Outcome::Completed, done),
        }
    }
}

fn round_cap(book: &Book, allowance: &Allowance<'_>) -> Option<Halt> {
    let rounds = count(book.round() as usize, "round");
    let reason = format!("it has had {rounds}, and its cap allows no more");
    (book.round() >= allowance.limits.max_prompt_rounds)
        .then_some(Halt::End(Outcome::RoundCap, reason))
}

fn turn(book: &mut Book) -> Option<&mut Turn> {
    book.rounds.last_mut()?.turn.as_mut()
}
