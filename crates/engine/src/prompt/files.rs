//! The loop's files: who changed them, and whether that may stand.

use serde::{Deserialize, Serialize};

use super::{PromptMachine, Stage, Watchlist, turn};
use crate::control::Halt;
use crate::{
    Action, Book, CheckStatus, Failure, Output, Pause, Refusal, Revision, Sha, TestEdits, clip,
};

const MAX_FILES: usize = 50;

/// The loop's files after a run or a [`Gather`], by git's account.
#[derive(Clone, Debug, PartialEq)]
pub struct Sight {
    pub head: Revision,
    pub committed: Sha,
    pub origin: Revision,
    /// The trusted commit, with whatever the user has just changed or accepted.
    pub trusted: Sha,
    pub watchlist: Watchlist,
    /// The paths that differ from the head before.
    pub files: Vec<String>,
    /// The protected paths that differ from the trusted commit.
    pub protected: Vec<String>,
    /// The scripts of the check that do.
    pub scripts: Vec<String>,
    /// The edits to tests since the trusted commit.
    pub test_edits: Option<TestEdits>,
    /// Why no checkpoint may be made in the user's checkout as it is, and the cure.
    pub hindrance: Option<String>,
}

/// A way to bring the head up to date without an agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Gather {
    /// Take the user's folder as it is now.
    Files,
    /// Take the files as the user left them when they detached.
    Attached,
    /// Keep the files, and judge them by a check that is new.
    Scripts,
    /// Move the work onto the branch's tip.
    Tip,
    /// Set the work aside, and start from the branch's tip.
    Discard,
    Settle(Settlement, Suspect),
}

/// The user's word on what a loop paused for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Settlement {
    Accept,
    Revert,
}

/// The edits that one word of the user's covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Suspect {
    Protected,
    Scripts,
    Tests,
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
        if !matches!(self.gather, None | Some(Gather::Files | Gather::Attached)) {
            return Err(Refusal::Busy);
        }
        self.gather = Some(Gather::Attached);
        Ok(())
    }

    pub fn is_attached(&self) -> bool {
        self.gather == Some(Gather::Attached)
    }

    pub fn gathering(&self, book: &Book) -> Option<Action> {
        let how = self.gather.or(self.has_new_check.then_some(Gather::Scripts))?;
        Some(Action::Gather { at: book.head.commit.clone(), how, by_user: !self.has_lost_sight })
    }

    /// The user may have changed their folder while the loop stood still in mid-round.
    pub fn look_again(&mut self) {
        if self.brief.in_place && self.stage != Stage::Between {
            self.gather.get_or_insert(Gather::Files);
        }
    }

    /// A run may have left edits in the user's folder that no sight has shown.
    pub fn lose_sight(&mut self) {
        self.has_lost_sight = self.brief.in_place;
    }

    /// The pause that names the protected paths on which the user's word is needed.
    pub fn protest(&self) -> Option<Halt> {
        self.question.as_ref().filter(|it| **it != Question::Conflict).map(Question::pause)
    }

    /// A word covers protected paths only if the loop `has_named` them in its pause. A conflict
    /// may have been resolved on the branch, so a plain resume tries again.
    pub fn settle(&mut self, word: Option<Settlement>, has_named: bool) -> Result<(), Refusal> {
        self.gather = Some(match (&self.question, word) {
            (_, None) if self.is_attached() => return Ok(()),
            (_, Some(_)) if self.is_attached() => return Err(Refusal::Busy),
            (Some(Question::Conflict), Some(Settlement::Revert)) => Gather::Discard,
            (Some(Question::Conflict), _) => Gather::Tip,
            (Some(_), None) if has_named => return Err(Refusal::Undecided),
            (_, None) => return Ok(()),
            (_, Some(word)) if has_named => Gather::Settle(word, Suspect::Protected),
            (None, Some(word)) if self.tampered.is_some() => Gather::Settle(word, Suspect::Scripts),
            (None, Some(word)) if self.objection_to_test_edits().is_some() => {
                Gather::Settle(word, Suspect::Tests)
            }
            (_, Some(_)) => return Err(Refusal::NothingToSettle),
        });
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
            Err(failure) => return Err(self.gather_failed(book, how, failure)),
        };
        if how == Gather::Discard {
            book.note(format!(
                "The work up to then was set aside as {}.",
                book.head.commit.short()
            ));
        }
        // What came between two runs, such as the check's own litter, is no work on the task.
        if how == Gather::Files && self.failed_on.as_ref() == Some(&book.head.tree) {
            self.failed_on = Some(sight.head.tree.clone());
        }
        let has_changed = sight.head.tree != book.head.tree;
        self.gather.take_if(|wanted| *wanted == how);
        let conflict = self.question.take_if(|it| *it == Question::Conflict);
        let files = self.adopt(book, sight);
        if how == Gather::Scripts {
            (self.has_new_check, self.question) = (false, conflict.or(self.question.take()));
        } else {
            self.has_lost_sight = false;
        }
        if let Some(turn) = turn(book).filter(|_| how == Gather::Attached) {
            add(&mut turn.users_files, files);
        }
        if has_changed && self.stage.is_past_check() {
            self.stage = Stage::Check;
        }
        Ok(())
    }

    fn gather_failed(&mut self, book: &mut Book, how: Gather, failure: Failure) -> Halt {
        // Or a loop that has ended would ask for ever.
        if self.gather.take_if(|how| *how == Gather::Attached).is_some() {
            book.note(format!("What you changed while attached could not be read: {failure}"));
        }
        let Gather::Settle(word, _) = how else {
            return Halt::failed(failure);
        };
        // The question stands, and the user may want to give the other word.
        self.gather.take_if(|wanted| *wanted == how);
        let verb = if word == Settlement::Accept { "accepted" } else { "put back" };
        let (pause, what) = match (self.protest(), &self.tampered) {
            (Some(Halt::Pause(pause, what)), _) => (pause, what),
            (_, Some(scripts)) => (Pause::NoProgress, super::rejection(scripts)),
            (_, None) => (Pause::NoProgress, self.objection_to_test_edits().unwrap_or_default()),
        };
        Halt::Pause(pause, format!("{what}\nNothing was {verb}: {}", failure.with_cure()))
    }

    /// Makes the sight the head, and returns the files that changed.
    pub(super) fn adopt(&mut self, book: &mut Book, sight: Sight) -> Vec<String> {
        let Sight {
            head,
            committed,
            origin,
            trusted,
            watchlist,
            files,
            protected,
            scripts,
            test_edits,
            hindrance,
        } = sight;
        if head.tree != book.head.tree {
            book.check = CheckStatus::Pending;
        }
        book.head = head;
        if let Some(agenda) = &mut book.agenda {
            (agenda.committed, agenda.origin) = (committed, origin);
            (agenda.trusted, agenda.watchlist) = (trusted, watchlist);
        }
        self.note_test_edits(book, test_edits);
        self.tampered = (!scripts.is_empty()).then(|| clip(&scripts.join(", "), 1000));
        self.question = (!protected.is_empty()).then_some(Question::Protected(protected));
        (self.hindrance, self.rewritten) = (hindrance, None);
        files
    }
}

/// Adds to one of a turn's lists, which stay short and name nothing twice.
pub(super) fn add(list: &mut Vec<String>, more: Vec<String>) {
    for item in more {
        if list.len() < MAX_FILES && !list.contains(&item) {
            list.push(item);
        }
    }
}
