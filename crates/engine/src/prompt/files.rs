//! The loop's files: who changed them, and whether that may stand.

use serde::{Deserialize, Serialize};

use super::round::rejection;
use super::{InPlaceWatch, PromptMachine, Stage, turn};
use crate::control::Halt;
use crate::{
    Action, CheckStatus, Failure, History, Note, Output, Pause, Reason, Refusal, Revision, Sha,
    TestEdits, clip,
};

const MAX_FILES: usize = 50;

/// The loop's files after a run or a [`Refresh`], by git's account.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkSnapshot {
    pub head: Revision,
    pub committed: Sha,
    pub origin: Revision,
    /// The trusted commit, with whatever the user has just changed or accepted.
    pub trusted: Sha,
    pub in_place_watch: InPlaceWatch,
    /// The paths that differ from the head before.
    pub files: Vec<String>,
    /// The protected paths that differ from the trusted commit.
    pub protected: Vec<String>,
    /// The scripts of the check that do.
    pub scripts: Vec<String>,
    /// The edits to tests since the trusted commit.
    pub test_edits: Option<TestEdits>,
    /// Why no checkpoint may be made in the user's checkout as it is, and the cure.
    pub commit_blocker: Option<String>,
}

/// A way to bring the head up to date without an agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refresh {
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
    #[serde(rename = "Settle")]
    Resolve(Resolution, GuardedKind),
}

/// The user's word on what a loop paused for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Resolution {
    Accept,
    Revert,
}

impl Resolution {
    pub(crate) fn past_tense(self) -> &'static str {
        match self {
            Self::Accept => "accepted",
            Self::Revert => "put back",
        }
    }
}

/// The edits that one word of the user's covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GuardedKind {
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
            Self::Protected(paths) => Halt::Pause(
                Pause::ProtectedPath,
                Reason::ProtectedPathsChanged { paths: paths.clone() },
            ),
            Self::Conflict => Halt::Pause(Pause::Conflict, Reason::ConflictWithBranch),
        }
    }
}

impl PromptMachine {
    pub fn is_attached(&self) -> bool {
        self.gather == Some(Refresh::Attached)
    }

    pub fn gathering(&self, history: &History) -> Option<Action> {
        let how = self.gather.or(self.has_new_check.then_some(Refresh::Scripts))?;
        Some(Action::Refresh {
            at: history.head.commit.clone(),
            how,
            by_user: !self.has_lost_sight,
        })
    }

    /// The user may have changed their folder while the loop stood still in mid-round.
    pub fn look_again(&mut self) {
        if self.config.in_place && self.stage != Stage::Between {
            self.gather.get_or_insert(Refresh::Files);
        }
    }

    /// A run may have left edits in the user's folder that no sight has shown.
    pub fn lose_sight(&mut self) {
        self.has_lost_sight = self.config.in_place;
    }

    /// The pause that names the protected paths on which the user's word is needed.
    pub fn protest(&self) -> Option<Halt> {
        self.question.as_ref().filter(|it| **it != Question::Conflict).map(Question::pause)
    }

    /// A word covers protected paths only if the loop `has_named` them in its pause. A conflict
    /// may have been resolved on the branch, so a plain resume tries again.
    pub fn settle(&mut self, word: Option<Resolution>, has_named: bool) -> Result<(), Refusal> {
        self.gather = Some(match (&self.question, word) {
            (_, None) if self.is_attached() => return Ok(()),
            (_, Some(_)) if self.is_attached() => return Err(Refusal::Busy),
            (Some(Question::Conflict), Some(Resolution::Revert)) => Refresh::Discard,
            (Some(Question::Conflict), _) => Refresh::Tip,
            (Some(_), None) if has_named => return Err(Refusal::Undecided),
            (_, None) => return Ok(()),
            (_, Some(word)) if has_named => Refresh::Resolve(word, GuardedKind::Protected),
            (None, Some(word)) if self.tampered.is_some() => {
                Refresh::Resolve(word, GuardedKind::Scripts)
            }
            (None, Some(word)) if self.objection_to_test_edits().is_some() => {
                Refresh::Resolve(word, GuardedKind::Tests)
            }
            (_, Some(_)) => return Err(Refusal::NothingToResolve),
        });
        Ok(())
    }

    pub(super) fn record_gather(
        &mut self,
        history: &mut History,
        how: Refresh,
        output: Result<Output, Failure>,
    ) -> Result<(), Halt> {
        let sight = match output {
            Ok(Output::WorkSnapshot(sight)) => *sight,
            Ok(_) => {
                (self.gather, self.question) = (None, Some(Question::Conflict));
                return Ok(());
            }
            Err(failure) => return Err(self.gather_failed(history, how, failure)),
        };
        if how == Refresh::Discard {
            history.note(Note::WorkSetAside { commit: history.head.commit.clone() });
        }
        // What came between two runs, such as the check's own litter, is no work on the task.
        if how == Refresh::Files && self.failed_on.as_ref() == Some(&history.head.tree) {
            self.failed_on = Some(sight.head.tree.clone());
        }
        let has_changed = sight.head.tree != history.head.tree;
        self.gather.take_if(|wanted| *wanted == how);
        let conflict = self.question.take_if(|it| *it == Question::Conflict);
        let files = self.adopt(history, sight);
        if how == Refresh::Scripts {
            (self.has_new_check, self.question) = (false, conflict.or(self.question.take()));
        } else {
            self.has_lost_sight = false;
        }
        if let Some(turn) = turn(history).filter(|_| how == Refresh::Attached) {
            add(&mut turn.users_files, files);
        }
        if has_changed && self.stage.is_past_check() {
            self.stage = Stage::Check;
        }
        Ok(())
    }

    fn gather_failed(&mut self, history: &mut History, how: Refresh, failure: Failure) -> Halt {
        // Or a loop that has ended would ask for ever.
        if self.gather.take_if(|how| *how == Refresh::Attached).is_some() {
            history.note(Note::AttachedEditsUnreadable { failure: failure.clone() });
        }
        let Refresh::Resolve(word, _) = how else {
            return Halt::failed(failure);
        };
        // The question stands, and the user may want to give the other word.
        self.gather.take_if(|wanted| *wanted == how);
        let (pause, original) = match self.protest() {
            Some(Halt::Pause(pause, reason)) => (pause, reason),
            _ => {
                let cause =
                    self.tampered.as_deref().map(rejection).or(self.objection_to_test_edits());
                (Pause::NoProgress, Reason::CheckEdited { cause: cause.unwrap_or_default() })
            }
        };
        Halt::Pause(
            pause,
            Reason::ResolutionFailed { original: original.into(), resolution: word, failure },
        )
    }

    /// Makes the sight the head, and returns the files that changed.
    pub(super) fn adopt(&mut self, history: &mut History, sight: WorkSnapshot) -> Vec<String> {
        let WorkSnapshot {
            head,
            committed,
            origin,
            trusted,
            in_place_watch,
            files,
            protected,
            scripts,
            test_edits,
            commit_blocker,
        } = sight;
        if head.tree != history.head.tree {
            history.check = CheckStatus::Pending;
        }
        history.head = head;
        if let Some(prompt_state) = &mut history.prompt_state {
            (prompt_state.committed, prompt_state.origin) = (committed, origin);
            (prompt_state.trusted, prompt_state.in_place_watch) = (trusted, in_place_watch);
        }
        self.note_test_edits(history, test_edits);
        self.tampered = (!scripts.is_empty()).then(|| clip(&scripts.join(", "), 1000));
        self.question = (!protected.is_empty()).then_some(Question::Protected(protected));
        (self.commit_blocker, self.rewritten) = (commit_blocker, None);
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
