//! The steps of a prompt loop that read or move its files.

use rlctl_agents::Report;
use rlctl_engine::{
    Agenda, Answer, Failure, FailureKind, Gather, Output, Revision, Settlement, Sha, Sight,
    Suspect, Worked,
};

use super::sight::{Suspects, View};
use super::{Performer, Task, checkpoint, deliver, ignored, inspect, leftovers, notes};
use crate::{Error, Result, blocking};

impl Performer {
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
        let (sight, left_out, discarded) = blocking(move || {
            let mut discarded = Vec::new();
            if !in_place {
                leftovers::keep_rewritten(&task)?;
                discarded = task.context.workspace()?.ignored_writes()?;
            }
            let (tree, left_out) = task.context.files()?;
            let mut view = View::new(&task, &tree, None)?;
            if in_place {
                for (path, digest) in ignored::rewritten(&task)? {
                    view.watchlist.ignored.entry(path).or_insert(digest);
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
        Ok(Output::Worked(Box::new(Worked { message, sight, session, denied, discarded })))
    }
}

pub(super) fn gather(task: &Task, how: Gather, by_user: bool) -> Result<Output> {
    let (context, head) = (&task.context, &task.book.head);
    let (repo, agenda) = (context.repo()?, agenda(task)?);
    let suspects = Suspects::find(task, &agenda.trusted, &head.commit, &agenda.watchlist)?;
    let mut view = match how {
        Gather::Files | Gather::Attached => {
            notes::take_back(context)?;
            View::new(task, &context.files()?.0, None)?
        }
        Gather::Scripts => View::new(task, &head.tree, None)?,
        Gather::Settle(word, suspect) => {
            let mut tree = head.tree.clone();
            if word == Settlement::Revert {
                tree = revert(task, &suspects, suspect)?;
            }
            if context.spec.target.in_place.is_some() {
                tree = context.files()?.0;
            }
            View::new(task, &tree, None)?
        }
        Gather::Tip | Gather::Discard => {
            let tip = inspect::revision(repo, deliver::tip(task)?, &context.spec.settings)?;
            let moved = if how == Gather::Tip {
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
        Gather::Tip => view.trust(&origin, &shared)?,
        Gather::Settle(Settlement::Accept, Suspect::Protected) => {
            view.trust(&commit, &suspects.protected)?;
            view.watchlist.ignored.retain(|path, _| !suspects.protected.contains(path));
        }
        // No protected path is in question then, and a script can hang on a file that holds none.
        Gather::Settle(Settlement::Accept, Suspect::Scripts | Suspect::Tests) | Gather::Discard => {
            view.trusted = commit.clone();
            view.watchlist.ignored.clear();
        }
        _ => {}
    }
    let hindrance = checkpoint::hindrance(task, &commit, own, &mut view.watchlist.uncommitted)?;
    Ok(Output::Sight(Box::new(Sight { hindrance, ..view.into_sight()? })))
}

/// The head's tree without the `suspect` edits. In place, the user's files follow.
fn revert(task: &Task, suspects: &Suspects, suspect: Suspect) -> Result<Sha> {
    let paths = suspects.paths(suspect);
    let (context, head, agenda) = (&task.context, &task.book.head, agenda(task)?);
    let cure = "put that back yourself and `--revert` again, or `--accept` it as it is";
    if let Some(path) = paths.iter().find(|path| agenda.watchlist.ignored.contains_key(*path)) {
        let message = format!("git ignores {path}, so rlctl has no copy of it");
        return Err(Error::failed(message).hint(cure.to_owned()));
    }
    let tree = match (suspect, &suspects.test_edits) {
        // A file may hold the product as well as its tests.
        (Suspect::Tests, Some(edits)) => edits.unedited.tree.clone(),
        _ => context.repo()?.restore(&head.commit, &agenda.trusted, &paths)?,
    };
    if context.spec.target.in_place.is_some() {
        let patched = context.folder()?.patch_files(&head.tree, &tree);
        patched.map_err(|error| Error::from(error).hint(cure.to_owned()))?;
    }
    Ok(tree)
}

/// The last real commit and the files, once the work is on `tip`. `None` if it conflicts.
fn rebase(task: &Task, tip: &Sha) -> Result<Option<(Sha, Sha)>> {
    let (repo, agenda, head) = (task.context.repo()?, agenda(task)?, &task.book.head);
    let committed = match repo.plan_apply_at(tip, &agenda.origin.commit, &agenda.committed) {
        Err(rlctl_git::Error::Conflict { .. }) => return Ok(None),
        plan => plan?.to,
    };
    let moved = if head.commit == agenda.committed {
        Some(committed.clone())
    } else {
        repo.pick(&head.commit, &committed, "Work")?
    };
    moved.map(|moved| Ok((committed, repo.tree_of(&moved)?))).transpose()
}

pub(super) fn agenda(task: &Task) -> Result<&Agenda> {
    task.book.agenda.as_ref().ok_or_else(|| Error::failed("the loop has no prompt"))
}

/// A checkpoint in place has committed whatever is in the folder.
pub(super) fn checkpointed(task: &Task) -> Result<Revision> {
    Ok(View::new(task, &task.context.files()?.0, None)?.into_sight()?.head)
}
