//! The steps of a prompt loop that read or move its files.

use rlctl_agents::Report;
use rlctl_engine::{
    Answer, Failure, FailureKind, GuardedKind, NewlyTrusted, Output, PromptState, Refresh,
    Resolution, Revision, Sha, WorkResult, WorkSnapshot, clip, commit_subject,
};
use rlctl_git::Snapshot;

use super::snapshot::{GuardedEdits, SnapshotBuilder};
use super::{StepRunner, StepTask, deliver, left_by_commands, notes};
use crate::{Error, Result, blocking, spec};

impl StepRunner {
    /// Snapshots a `work` run's files, however the run ended. The engine decides whether to retry
    /// it.
    pub(super) async fn finish_work(
        &mut self,
        answer: Result<Answer, Failure>,
        report: Report,
    ) -> Result<Output> {
        let task = self.task.clone();
        let is_worktree = task.in_place().is_none();
        notes::move_to_state(&task.context)?;
        // After a reboot, files may be half written. A worktree can be reset, but the user's folder
        // cannot.
        if is_worktree && let Err(lost @ Failure { kind: FailureKind::Lost, .. }) = &answer {
            return Err(lost.clone().into());
        }
        let (snapshot, left_out, discarded) = blocking(move || {
            let mut discarded = Vec::new();
            if is_worktree {
                left_by_commands::keep_rewritten(&task)?;
                discarded = task.context.workspace()?.ignored_writes()?;
            }
            let Snapshot { tree, left_out } = task.context.snapshot_files()?;
            let mut builder = SnapshotBuilder::new(&task, &tree, None)?;
            if let Some(in_place) = task.in_place() {
                for (path, digest) in in_place.rewritten_ignored()? {
                    builder.in_place_changes.ignored.entry(path).or_insert(digest);
                }
            }
            Ok((builder.build()?, left_out, discarded))
        })
        .await?;
        if !left_out.is_empty() && is_worktree {
            let places = left_out.join(", ");
            self.notes.push(format!(
                "Edits inside {places} were not kept: it is a repository of its own."
            ));
        }

        let message = match answer {
            Ok(Answer::Text(text)) => Ok(text),
            Ok(_) => Err(Error::failed("it gave another role's answer").into()),
            Err(failure) => Err(self.run.failure.insert(failure).clone()),
        };
        let subject = message.as_deref().ok().and_then(commit_subject);
        let redactor = self.task.context.redactor();
        let subject =
            subject.map(|subject| rlctl_forge::commit_message(&clip(subject, 200), &redactor));
        let Report { session, denied, denied_edits, .. } = report;
        Ok(Output::WorkResult(Box::new(WorkResult {
            message,
            snapshot,
            session,
            commit_subject: subject,
            denied,
            denied_edits,
            discarded,
        })))
    }
}

/// Makes a new head with no agent: from the files on disk, from the branch's tip, or by accepting
/// or reverting the edits that need approval.
pub(super) fn refresh(task: &StepTask, how: Refresh, by_user: bool) -> Result<Output> {
    let context = &task.context;
    let head = &task.history.head;
    let repo = context.repo()?;
    let prompt_state = prompt_state(task)?;
    let guarded = GuardedEdits::find(
        task,
        &prompt_state.trusted,
        &head.commit,
        &prompt_state.in_place_changes,
    )?;
    let mut builder = match how {
        Refresh::Files | Refresh::AfterDetach => {
            notes::move_to_state(context)?;
            SnapshotBuilder::new(task, &context.snapshot_files()?.tree, None)?
        }
        Refresh::Scripts => SnapshotBuilder::new(task, &head.tree, None)?,
        Refresh::Resolve(resolution, kind) => {
            let mut tree = head.tree.clone();
            if resolution == Resolution::Revert {
                tree = revert(task, &guarded, kind)?;
            }
            if task.in_place().is_some() {
                tree = context.snapshot_files()?.tree;
            }
            SnapshotBuilder::new(task, &tree, None)?
        }
        Refresh::RebaseOntoTip | Refresh::DiscardWork => {
            let tip = spec::revision(repo, deliver::tip(task)?, &context.spec.settings)?;
            let moved = if how == Refresh::RebaseOntoTip {
                rebase(task, &tip.commit)?
            } else {
                Some((tip.commit.clone(), tip.tree.clone()))
            };
            let Some((committed, tree)) = moved else { return Ok(Output::Done) };
            SnapshotBuilder::new(task, &tree, Some((tip, committed)))?
        }
    };

    // The user's own changes are trusted, except in a file where an agent's edit awaits approval.
    let changed = if by_user { builder.changed_paths() } else { Vec::new() };
    let (awaiting_approval, user_only): (Vec<_>, Vec<_>) =
        changed.into_iter().partition(|path| guarded.covers(path));
    let commit = builder.commit.clone();
    let branch_point = builder.branch_point.commit.clone();
    builder.trust(&commit, &user_only)?;
    match how.newly_trusted() {
        NewlyTrusted::BranchVersions => builder.trust(&branch_point, &awaiting_approval)?,
        NewlyTrusted::ProtectedFiles => {
            builder.trust(&commit, &guarded.protected)?;
            builder.in_place_changes.ignored.retain(|path, _| !guarded.protected.contains(path));
        }
        NewlyTrusted::Everything => {
            builder.trusted = commit.clone();
            builder.in_place_changes.ignored.clear();
        }
        NewlyTrusted::Nothing => {}
    }
    let commit_blocker = match task.in_place() {
        Some(in_place) => in_place.commit_blocker(
            &commit,
            user_only,
            &mut builder.in_place_changes.uncommitted,
        )?,
        None => None,
    };
    Ok(Output::WorkSnapshot(Box::new(WorkSnapshot { commit_blocker, ..builder.build()? })))
}

/// Returns the head's tree without the edits of this `kind`. In place, it also reverts the user's
/// files.
fn revert(task: &StepTask, guarded: &GuardedEdits, kind: GuardedKind) -> Result<Sha> {
    let paths = guarded.paths(kind);
    let context = &task.context;
    let head = &task.history.head;
    let prompt_state = prompt_state(task)?;
    let hint = "restore the file yourself and resume with `--revert` again, or resume with `--accept` to keep the edit";
    if let Some(path) =
        paths.iter().find(|path| prompt_state.in_place_changes.ignored.contains_key(*path))
    {
        let message = format!("git ignores {path}, so rlctl has no copy of it");
        return Err(Error::failed(message).hint(hint));
    }
    let tree = match (kind, &guarded.test_edits) {
        // Only the tests are reverted, since a file may also hold product code.
        (GuardedKind::Tests, Some(edits)) => edits.unedited.tree.clone(),
        _ => context.repo()?.restore(&head.commit, &prompt_state.trusted, &paths)?,
    };
    if task.in_place().is_some() {
        let patched = context.folder()?.patch_files(&head.tree, &tree);
        patched.map_err(|error| Error::from(error).hint(hint))?;
    }
    Ok(tree)
}

/// Rebases the work onto `tip`. Returns the last real commit and the tree, or `None` on a conflict.
fn rebase(task: &StepTask, tip: &Sha) -> Result<Option<(Sha, Sha)>> {
    let repo = task.context.repo()?;
    let prompt_state = prompt_state(task)?;
    let head = &task.history.head;
    let committed =
        match repo.plan_apply_at(tip, &prompt_state.branch_point.commit, &prompt_state.committed) {
            Err(rlctl_git::Error::Conflict { .. }) => return Ok(None),
            plan => plan?.to,
        };
    let moved = if head.commit == prompt_state.committed {
        Some(committed.clone())
    } else {
        repo.pick(&head.commit, &committed, "Work")?
    };
    moved.map(|moved| Ok((committed, repo.tree_of(&moved)?))).transpose()
}

pub(super) fn prompt_state(task: &StepTask) -> Result<&PromptState> {
    task.history.prompt_state.as_ref().ok_or_else(|| Error::failed("the loop has no prompt"))
}

/// Returns the loop's new head after a checkpoint has committed the user's folder.
pub(super) fn head_after_checkpoint(task: &StepTask) -> Result<Revision> {
    Ok(SnapshotBuilder::new(task, &task.context.snapshot_files()?.tree, None)?.build()?.head)
}
