//! Keeps track of a prompt loop's files: who changed them, and whether the user has to approve.

use serde::{Deserialize, Serialize};

use super::round::describe_ignored_check;
use super::{InPlaceChanges, PromptMachine, Stage, current_turn};
use crate::control::Halt;
use crate::{
    Action, CheckStatus, Failure, History, Note, Output, Pause, Reason, Refusal, Revision, Sha,
    TestEdits, clip,
};

const MAX_FILES: usize = 50;

/// The loop's files as git sees them, after a run or a [`Refresh`].
#[derive(Clone, Debug, PartialEq)]
pub struct WorkSnapshot {
    pub head: Revision,
    pub committed: Sha,
    pub branch_point: Revision,
    /// The commit that protected paths, the check's scripts and tests are compared with. It
    /// includes what the user has changed or accepted.
    pub trusted: Sha,
    pub in_place_changes: InPlaceChanges,
    /// The paths that differ from the previous head.
    pub files: Vec<String>,
    /// The protected paths that differ from the trusted commit.
    pub protected: Vec<String>,
    /// The check's scripts that differ from the trusted commit.
    pub scripts: Vec<String>,
    /// The edits to tests since the trusted commit.
    pub test_edits: Option<TestEdits>,
    /// Why the work cannot be committed in the user's checkout now, and what the user can do.
    pub commit_blocker: Option<String>,
}

/// A way to bring the head up to date without an agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refresh {
    /// Take the user's folder as it is now.
    Files,
    /// Take the files as the user left them when they detached.
    #[serde(rename = "Attached")]
    AfterDetach,
    /// Keep the files, and work out which scripts of a newly set check have been edited.
    #[serde(rename = "Scripts")]
    Scripts,
    /// Move the work onto the branch's tip.
    #[serde(rename = "Tip")]
    RebaseOntoTip,
    /// Set the work aside, and start from the branch's tip.
    #[serde(rename = "Discard")]
    DiscardWork,
    #[serde(rename = "Settle")]
    Resolve(Resolution, GuardedKind),
}

/// What a [`Refresh`] adds to the trusted commit, besides the user's own changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NewlyTrusted {
    Nothing,
    /// For each file with an agent's edit that awaits approval: the file as it is at the branch's
    /// new tip. The edit itself stays untrusted.
    BranchVersions,
    ProtectedFiles,
    Everything,
}

impl Refresh {
    pub fn newly_trusted(self) -> NewlyTrusted {
        match self {
            Self::RebaseOntoTip => NewlyTrusted::BranchVersions,
            Self::Resolve(Resolution::Accept, GuardedKind::Protected) => {
                NewlyTrusted::ProtectedFiles
            }
            // Trusting every file is safe, since no edit to a protected file awaits approval. It is
            // also needed, since any file can change which scripts the check runs.
            Self::Resolve(Resolution::Accept, _) | Self::DiscardWork => NewlyTrusted::Everything,
            Self::Resolve(Resolution::Revert, _)
            | Self::Files
            | Self::AfterDetach
            | Self::Scripts => NewlyTrusted::Nothing,
        }
    }
}

/// The user's decision on edits for which a loop paused: `resume --accept` or `resume --revert`.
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

/// The kind of edits that a [`Resolution`] applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GuardedKind {
    Protected,
    #[serde(rename = "Scripts")]
    Scripts,
    Tests,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum PendingDecision {
    Protected(Vec<String>),
    /// The work conflicts with new commits on the branch.
    Conflict,
}

impl PendingDecision {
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
        self.refresh == Some(Refresh::AfterDetach)
    }

    pub fn refresh_action(&self, history: &History) -> Option<Action> {
        let how = self.refresh.or(self.has_new_check.then_some(Refresh::Scripts))?;
        Some(Action::Refresh {
            at: history.head.commit.clone(),
            how,
            by_user: !self.has_unread_agent_edits,
        })
    }

    /// In place, reads the folder again, since the user may have changed it while no agent was
    /// running.
    pub fn reread_folder(&mut self) {
        if self.config.in_place && self.stage != Stage::Between {
            self.refresh.get_or_insert(Refresh::Files);
        }
    }

    /// With `--in-place`, records that the folder may hold agent edits that are in no snapshot, so
    /// that the next refresh does not trust them as the user's.
    pub fn mark_folder_unread(&mut self) {
        self.has_unread_agent_edits = self.config.in_place;
    }

    /// The pause for edits to protected paths, if the user has yet to accept or revert them.
    pub fn protected_path_pause(&self) -> Option<Halt> {
        self.pending_decision
            .as_ref()
            .filter(|decision| **decision != PendingDecision::Conflict)
            .map(PendingDecision::pause)
    }

    /// Handles `resume`, with or without `--accept` or `--revert`.
    ///
    /// Those flags apply to protected paths only if the loop `is_paused_for_paths`, so that the
    /// user has seen the list. After a conflict, a plain resume tries again, since the branch may
    /// have changed.
    pub fn resolve(
        &mut self,
        resolution: Option<Resolution>,
        is_paused_for_paths: bool,
    ) -> Result<(), Refusal> {
        self.refresh = Some(match (&self.pending_decision, resolution) {
            (_, None) if self.is_attached() => return Ok(()),
            (_, Some(_)) if self.is_attached() => return Err(Refusal::Busy),
            (Some(PendingDecision::Conflict), Some(Resolution::Revert)) => Refresh::DiscardWork,
            (Some(PendingDecision::Conflict), _) => Refresh::RebaseOntoTip,
            (Some(_), None) if is_paused_for_paths => return Err(Refusal::Undecided),
            (_, None) => return Ok(()),
            (_, Some(resolution)) if is_paused_for_paths => {
                Refresh::Resolve(resolution, GuardedKind::Protected)
            }
            (None, Some(resolution)) if self.edited_scripts.is_some() => {
                Refresh::Resolve(resolution, GuardedKind::Scripts)
            }
            (None, Some(resolution)) if self.reason_to_reject_test_edits().is_some() => {
                Refresh::Resolve(resolution, GuardedKind::Tests)
            }
            (_, Some(_)) => return Err(Refusal::NothingToResolve),
        });
        Ok(())
    }

    pub(super) fn record_refresh(
        &mut self,
        history: &mut History,
        how: Refresh,
        output: Result<Output, Failure>,
    ) -> Result<(), Halt> {
        let snapshot = match output {
            Ok(Output::WorkSnapshot(snapshot)) => *snapshot,
            Ok(_) => {
                self.refresh = None;
                self.pending_decision = Some(PendingDecision::Conflict);
                return Ok(());
            }
            Err(failure) => return Err(self.refresh_failed(history, how, failure)),
        };
        if how == Refresh::DiscardWork {
            history.note(Note::WorkSetAside { commit: history.head.commit.clone() });
        }
        // Changes made between runs, such as files that the check wrote, are not the agent's. So
        // the new tree still counts as the one on which the check failed.
        if how == Refresh::Files && self.failed_on.as_ref() == Some(&history.head.tree) {
            self.failed_on = Some(snapshot.head.tree.clone());
        }
        let has_changed = snapshot.head.tree != history.head.tree;
        self.refresh.take_if(|wanted| *wanted == how);
        let conflict =
            self.pending_decision.take_if(|decision| *decision == PendingDecision::Conflict);
        let files = self.record_snapshot(history, snapshot);
        if how == Refresh::Scripts {
            self.has_new_check = false;
            self.pending_decision = conflict.or(self.pending_decision.take());
        } else {
            self.has_unread_agent_edits = false;
        }
        if let Some(turn) = current_turn(history).filter(|_| how == Refresh::AfterDetach) {
            add_distinct(&mut turn.users_files, files);
        }
        if has_changed && self.stage.is_past_check() {
            self.stage = Stage::Check;
        }
        Ok(())
    }

    fn refresh_failed(&mut self, history: &mut History, how: Refresh, failure: Failure) -> Halt {
        // Do not ask for this step again, or a loop that has ended would repeat it for ever.
        if self.refresh.take_if(|how| *how == Refresh::AfterDetach).is_some() {
            history.note(Note::AttachedEditsUnreadable { failure: failure.clone() });
        }
        let Refresh::Resolve(resolution, _) = how else {
            return Halt::failed(failure);
        };
        // The decision is still pending, and the user may want to choose the other way.
        self.refresh.take_if(|wanted| *wanted == how);
        let (pause, original) = match self.protected_path_pause() {
            Some(Halt::Pause(pause, reason)) => (pause, reason),
            _ => {
                let cause = self
                    .edited_scripts
                    .as_deref()
                    .map(describe_ignored_check)
                    .or(self.reason_to_reject_test_edits());
                (Pause::NoProgress, Reason::CheckEdited { cause: cause.unwrap_or_default() })
            }
        };
        Halt::Pause(
            pause,
            Reason::ResolutionFailed { original: original.into(), resolution, failure },
        )
    }

    /// Makes the snapshot the loop's head, and returns the files that changed.
    pub(super) fn record_snapshot(
        &mut self,
        history: &mut History,
        snapshot: WorkSnapshot,
    ) -> Vec<String> {
        let WorkSnapshot {
            head,
            committed,
            branch_point,
            trusted,
            in_place_changes,
            files,
            protected,
            scripts,
            test_edits,
            commit_blocker,
        } = snapshot;
        if head.tree != history.head.tree {
            history.check = CheckStatus::Pending;
        }
        history.head = head;
        if let Some(prompt_state) = &mut history.prompt_state {
            prompt_state.committed = committed;
            prompt_state.branch_point = branch_point;
            prompt_state.trusted = trusted;
            prompt_state.in_place_changes = in_place_changes;
        }
        self.record_test_edits(history, test_edits);
        self.edited_scripts = (!scripts.is_empty()).then(|| clip(&scripts.join(", "), 1000));
        self.pending_decision =
            (!protected.is_empty()).then_some(PendingDecision::Protected(protected));
        self.commit_blocker = commit_blocker;
        self.rewritten = None;
        files
    }
}

/// Adds paths or commands to one of a turn's lists, without duplicates and up to `MAX_FILES`.
pub(super) fn add_distinct(list: &mut Vec<String>, more: Vec<String>) {
    for item in more {
        if list.len() < MAX_FILES && !list.contains(&item) {
            list.push(item);
        }
    }
}
