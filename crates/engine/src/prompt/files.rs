//! The loop's files: who changed them, whether that may stand, and how they get committed.

use serde::{Deserialize, Serialize};

use super::{PromptMachine, Stage, turn};
use crate::control::Halt;
use crate::text::last_lines;
use crate::{
    Action, Book, CheckStatus, Committed, Failure, FailureKind, Outcome, Output, Pause, Refusal,
    Revision, Sha, clip,
};

const MAX_FILES: usize = 50;

/// The loop's files after a run or a [`Gather`], by git's account.
#[derive(Clone, Debug, PartialEq)]
pub struct Sight {
    pub head: Revision,
    pub committed: Sha,
    pub origin: Revision,
    /// The paths that differ from the head before.
    pub files: Vec<String>,
    /// The protected paths that differ from the trusted commit.
    pub protected: Vec<String>,
    /// A script of the check that does.
    pub script: Option<String>,
}

/// A way to bring the head up to date without an agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Gather {
    /// Take the user's folder as it is now.
    Files,
    /// Take the files as the user left them when they detached.
    Attached,
    /// Move the work onto the branch's tip.
    Tip,
    /// Set the work aside, and start from the branch's tip.
    Discard,
    /// Put the protected paths back.
    Revert,
}

/// The user's word on what a loop paused for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settlement {
    Accept,
    Revert,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Question {
    Protected(Vec<String>),
    /// The work does not fit on the branch's tip.
    Conflict,
}

impl Question {
    pub fn pause(&self) -> Halt {
        match self {
            Self::Protected(paths) => {
                let paths = clip(&paths.join(", "), 1000);
                Halt::Pause(
                    Pause::ProtectedPath,
                    format!("the agent changed protected paths: {paths}"),
                )
            }
            Self::Conflict => Halt::Pause(
                Pause::Conflict,
                "the branch has moved, and the work conflicts with it".into(),
            ),
        }
    }
}

impl PromptMachine {
    /// The user is about to work in the loop's files.
    pub fn attach(&mut self) -> Result<(), Refusal> {
        if self.gather.is_some_and(|how| how != Gather::Attached) {
            return Err(Refusal::Busy);
        }
        self.gather = Some(Gather::Attached);
        Ok(())
    }

    pub fn is_attached(&self) -> bool {
        self.gather == Some(Gather::Attached)
    }

    pub fn gathering(&self, book: &Book) -> Option<Action> {
        self.gather.map(|how| Action::Gather { at: book.head.commit.clone(), how })
    }

    /// A conflict may have been resolved on the branch, so a plain resume tries again.
    pub fn settle(&mut self, book: &mut Book, word: Option<Settlement>) -> Result<(), Refusal> {
        match (&self.question, word) {
            (_, None) if self.is_attached() => return Ok(()),
            (_, Some(_)) if self.is_attached() => return Err(Refusal::Busy),
            (None, None) => {}
            (Some(Question::Protected(_)), None) => return Err(Refusal::Undecided),
            (Some(Question::Conflict), Some(Settlement::Revert)) => {
                self.gather = Some(Gather::Discard)
            }
            (Some(Question::Conflict), _) => self.gather = Some(Gather::Tip),
            (Some(Question::Protected(_)), Some(Settlement::Revert)) => {
                self.gather = Some(Gather::Revert)
            }
            (None, Some(Settlement::Revert)) => return Err(Refusal::NothingToSettle),
            (None, Some(Settlement::Accept)) if self.tampered.is_none() => {
                return Err(Refusal::NothingToSettle);
            }
            (_, Some(Settlement::Accept)) => self.trust(book),
        }
        self.question = None;
        Ok(())
    }

    pub(super) fn record_gather(
        &mut self,
        book: &mut Book,
        how: Gather,
        output: Result<Output, Failure>,
    ) -> Result<(), Halt> {
        let sight = match output {
            Ok(Output::Sight(sight)) => *sight,
            Ok(_) => {
                (self.gather, self.question) = (None, Some(Question::Conflict));
                return Ok(());
            }
            Err(failure) => {
                // Or a loop that has ended would ask for ever.
                if self.gather.take_if(|how| *how == Gather::Attached).is_some() {
                    book.note(format!(
                        "What you changed while attached could not be read: {failure}"
                    ));
                }
                return Err(Halt::End(Outcome::Failed, failure.with_cure()));
            }
        };
        if how == Gather::Discard {
            book.note(format!(
                "The work up to then was set aside as {}.",
                book.head.commit.short()
            ));
        }
        let was_trusted = self.tampered.is_none() && self.question.is_none();
        let has_changed = sight.head.tree != book.head.tree;
        self.gather = None;
        let files = self.adopt(book, sight);
        // The user's own changes need no leave, but they do not excuse the agent's.
        if (was_trusted && how != Gather::Revert) || how == Gather::Discard {
            self.trust(book);
        }
        if let Some(turn) = turn(book).filter(|_| how == Gather::Attached) {
            turn.users_files.extend(files);
        }
        if has_changed && matches!(self.stage, Stage::Evaluate | Stage::Decide) {
            self.stage = Stage::Check;
        }
        Ok(())
    }

    /// Makes the sight the head, and returns the first of the files that changed.
    pub(super) fn adopt(&mut self, book: &mut Book, sight: Sight) -> Vec<String> {
        let Sight { head, committed, origin, mut files, protected, script } = sight;
        if head.tree != book.head.tree {
            book.check = CheckStatus::Pending;
        }
        book.head = head;
        if let Some(agenda) = &mut book.agenda {
            (agenda.committed, agenda.origin) = (committed, origin);
        }
        self.tampered = script;
        self.question = (!protected.is_empty()).then_some(Question::Protected(protected));
        self.rewritten = None;
        files.truncate(MAX_FILES);
        files
    }

    fn trust(&mut self, book: &mut Book) {
        (self.tampered, self.question) = (None, None);
        if let Some(agenda) = &mut book.agenda {
            agenda.trusted = book.head.commit.clone();
        }
    }

    /// What is needed to make the head a real commit, hooks included, unless it is one.
    pub fn sealing(&self, book: &Book) -> Option<Action> {
        let onto = book.agenda.as_ref()?.committed.clone();
        let candidate = self.rewritten.clone().unwrap_or(book.head.commit.clone());
        let commit =
            || Action::Commit { candidate, onto: onto.clone(), message: self.message(book) };
        (onto != book.head.commit).then(|| self.preparation(book).unwrap_or_else(commit))
    }

    /// Takes the result of an action from [`Self::sealing`]. A hook that rewrites files gets a
    /// second try with them.
    pub fn record_sealing(
        &mut self,
        book: &mut Book,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<(), Failure> {
        if let Action::Setup { at } = action {
            // Whether the hooks can do without it is theirs to say.
            self.prepared = Some(at.dependencies.clone());
            return Ok(());
        }
        let first_try = self.rewritten.take().is_none();
        let made = match output? {
            Output::Committed(Committed::Made { revision, .. }) => revision,
            Output::Committed(Committed::Refused { rewritten: Some(rewritten), .. })
                if first_try =>
            {
                self.rewritten = Some(rewritten);
                return Ok(());
            }
            Output::Committed(Committed::Refused { output, .. }) => {
                let message = format!("git refused the commit:\n{}", last_lines(&output));
                return Err(Failure::new(FailureKind::Other, message));
            }
            _ => return Err(Failure::new(FailureKind::Other, "there was nothing to commit")),
        };
        if made.tree != book.head.tree {
            book.check = CheckStatus::Pending;
        }
        if let Some(agenda) = &mut book.agenda {
            agenda.committed = made.commit.clone();
        }
        book.head = made;
        Ok(())
    }

    /// Work that git refuses stays, and is part of the next checkpoint.
    pub(super) fn record_checkpoint(
        &mut self,
        book: &mut Book,
        action: &Action,
        output: Result<Output, Failure>,
    ) {
        if let Err(failure) = self.record_sealing(book, action, output) {
            book.note(format!("Round {} has no checkpoint, because {failure}", book.round()));
            self.stage = Stage::Check;
        }
    }

    /// The prompts that the commit carries out, the first as its subject.
    fn message(&self, book: &Book) -> String {
        let turns = book.rounds.iter().filter_map(|round| round.turn.as_ref());
        let skipped = if self.brief.checkpoint { book.rounds.len().saturating_sub(1) } else { 0 };
        let mut lines: Vec<String> = Vec::new();
        for turn in turns.skip(skipped) {
            let line = clip(turn.prompt.trim().lines().next().unwrap_or_default(), 72);
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
        match lines.split_first() {
            None => "Work of an rlctl loop".into(),
            Some((subject, [])) => subject.clone(),
            Some((subject, more)) => format!("{subject}\n\n{}", more.join("\n")),
        }
    }
}
