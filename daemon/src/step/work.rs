//! The steps of a prompt loop that read or move its files.

use rlctl_agents::Report;
use rlctl_engine::{
    Answer, Failure, FailureKind, GuardedKind, Output, PromptState, Refresh, Resolution, Revision,
    Sha, WorkResult, WorkSnapshot,
};

use super::sight::{Suspects, View};
use super::{StepRunner, Task, checkpoint, deliver, ignored, leftovers, notes};
use crate::{Error, Result, blocking, spec};

impl StepRunner {
    /// The run's files count however it ended, and the engine decides whether it is tried again.
    pub(super) async fn worked(
        &mut self,
        answer: Result<Answer, Failure>,
        report: Report,
    ) -> Result<Output> {
        let task = self.task.clone();
        let in_place = task.context.spec.target.in_place.is_some();
        notes::take_back(&task.context)?;
        // After a reboot a worktree's files may be torn, and it can be reset. The user's cannot.
        if let (Err(lost @ Failure { kind: FailureKind::Lost, .. }), false) = (&answer, in_place) {
            return Err(lost.clone().into());
        }
        let (snapshot, left_out, discarded) = blocking(move || {
            let mut discarded = Vec::new();
            if !in_place {
                leftovers::keep_rewritten(&task)?;
                discarded = task.context.workspace()?.ignored_writes()?;
            }
            let (tree, left_out) = task.context.files()?;
            let mut view = View::new(&task, &tree, None)?;
            if in_place {
                for (path, digest) in ignored::rewritten(&task)? {
                    view.in_place_watch.ignored.entry(path).or_insert(digest);
                }
            }
            Ok((view.into_sight()?, left_out, discarded))
        })
        .await?;
        if !left_out.is_empty() && !in_place {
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
        let Report { session, denied, .. } = report;
        Ok(Output::WorkResult(Box::new(WorkResult {
            message,
            snapshot,
            session,
            denied,
            discarded,
        })))
    }
}

pub(super) fn gather(task: &Task, how: Refresh, by_user: bool) -> Result<Output> {
    let (context, head) = (&task.context, &task.history.head);
    let (repo, prompt_state) = (context.repo()?, prompt_state(task)?);
    let suspects =
        Suspects::find(task, &prompt_state.trusted, &head.commit, &prompt_state.in_place_watch)?;
    let mut view = match how {
        Refresh::Files | Refresh::Attached => {
            notes::take_back(context)?;
            View::new(task, &context.files()?.0, None)?
        }
        Refresh::Scripts => View::new(task, &head.tree, None)?,
        Refresh::Resolve(word, suspect) => {
            let mut tree = head.tree.clone();
            if word == Resolution::Revert {
                tree = revert(task, &suspects, suspect)?;
            }
            if context.spec.target.in_place.is_some() {
                tree = context.files()?.0;
            }
            View::new(task, &tree, None)?
        }
        Refresh::Tip | Refresh::Discard => {
            let tip = spec::revision(repo, deliver::tip(task)?, &context.spec.settings)?;
            let moved = if how == Refresh::Tip {
                rebase(task, &tip.commit)?
            } else {
                Some((tip.commit.clone(), tip.tree.clone()))
            };
            let Some((committed, tree)) = moved else { return Ok(Output::Done) };
            View::new(task, &tree, Some((tip, committed)))?
        }
    };

    // The user's own changes need no leave, but they do not excuse the agent's in the same file.
    let changed = if by_user { view.changed_paths() } else { Vec::new() };
    let (shared, own): (Vec<_>, Vec<_>) = changed.into_iter().partition(|it| suspects.covers(it));
    let (commit, origin) = (view.commit.clone(), view.origin.commit.clone());
    view.trust(&commit, &own)?;
    match how {
        Refresh::Tip => view.trust(&origin, &shared)?,
        Refresh::Resolve(Resolution::Accept, GuardedKind::Protected) => {
            view.trust(&commit, &suspects.protected)?;
            view.in_place_watch.ignored.retain(|path, _| !suspects.protected.contains(path));
        }
        // No protected path is in question then, and a script can hang on a file that holds none.
        Refresh::Resolve(Resolution::Accept, GuardedKind::Scripts | GuardedKind::Tests)
        | Refresh::Discard => {
            view.trusted = commit.clone();
            view.in_place_watch.ignored.clear();
        }
        _ => {}
    }
    let commit_blocker =
        checkpoint::commit_blocker(task, &commit, own, &mut view.in_place_watch.uncommitted)?;
    Ok(Output::WorkSnapshot(Box::new(WorkSnapshot { commit_blocker, ..view.into_sight()? })))
}

/// The head's tree without the `suspect` edits. In place, the user's files follow.
fn revert(task: &Task, suspects: &Suspects, suspect: GuardedKind) -> Result<Sha> {
    let paths = suspects.paths(suspect);
    let (context, head, prompt_state) = (&task.context, &task.history.head, prompt_state(task)?);
    let cure = "put that back yourself and `--revert` again, or `--accept` it as it is";
    if let Some(path) =
        paths.iter().find(|path| prompt_state.in_place_watch.ignored.contains_key(*path))
    {
        let message = format!("git ignores {path}, so rlctl has no copy of it");
        return Err(Error::failed(message).hint(cure));
    }
    let tree = match (suspect, &suspects.test_edits) {
        // A file may hold the product as well as its tests.
        (GuardedKind::Tests, Some(edits)) => edits.unedited.tree.clone(),
        _ => context.repo()?.restore(&head.commit, &prompt_state.trusted, &paths)?,
    };
    if context.spec.target.in_place.is_some() {
        let patched = context.folder()?.patch_files(&head.tree, &tree);
        patched.map_err(|error| Error::from(error).hint(cure))?;
    }
    Ok(tree)
}

/// The last real commit and the files, once the work is on `tip`. `None` if it conflicts.
fn rebase(task: &Task, tip: &Sha) -> Result<Option<(Sha, Sha)>> {
    let (repo, prompt_state, head) =
        (task.context.repo()?, prompt_state(task)?, &task.history.head);
    let committed =
        match repo.plan_apply_at(tip, &prompt_state.origin.commit, &prompt_state.committed) {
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

pub(super) fn prompt_state(task: &Task) -> Result<&PromptState> {
    task.history.prompt_state.as_ref().ok_or_else(|| Error::failed("the loop has no prompt"))
}

/// A checkpoint in place has committed whatever is in the folder.
pub(super) fn checkpointed(task: &Task) -> Result<Revision> {
    Ok(View::new(task, &task.context.files()?.0, None)?.into_sight()?.head)
}
