//! The steps of a prompt loop that read or move its files.

use std::path::Path;

use rlctl_agents::Report;
use rlctl_engine::{
    Agenda, Answer, Failure, FailureKind, Gather, Guard, Output, Revision, Sha, Sight, Worked,
};

use super::agent::discard_ignored;
use super::{Performer, Task, deliver, inspect, notes};
use crate::{Error, Result, blocking};

impl Performer {
    /// The commit that a `work` run starts at: `at`, or what an earlier try of the round left on it.
    pub(super) async fn starting_point(&self, at: Sha) -> Result<Sha> {
        let task = self.task.clone();
        blocking(move || Ok(task.context.repo()?.read_ref(&unfinished(&task, &at))?.unwrap_or(at)))
            .await
    }

    /// A run that will be tried again leaves its files for that try. Any other's count as the round's.
    pub(super) async fn worked(
        &mut self,
        at: Sha,
        answer: Result<Answer, Failure>,
        report: Report,
    ) -> Result<Output> {
        let task = self.task.clone();
        notes::take_back(&task.context)?;
        if let Some(lost) = answer.as_ref().err().filter(|it| it.kind == FailureKind::Lost) {
            return Err(lost.clone().into());
        }
        let is_retried = answer.as_ref().is_err_and(|failure| !failure.kind.is_final());
        let (sight, discarded) = blocking(move || {
            let (tree, left_out) = task.context.files()?;
            let discarded = task.context.spec.target.in_place.is_none() && discard_ignored(&task)?;
            let sight = see(&task, &tree, None)?;
            if is_retried {
                task.context.repo()?.set_ref(&unfinished(&task, &at), &sight.head.commit)?;
            } else {
                hold(&task, &sight)?;
            }
            Ok(((sight, left_out), discarded))
        })
        .await?;
        let (sight, left_out) = sight;
        self.setup_is_spoilt = discarded;
        if !left_out.is_empty() && self.task.context.spec.target.in_place.is_none() {
            let places = left_out.join(", ");
            self.notes.push(format!(
                "Edits inside {places} were not kept: it is a repository of its own."
            ));
        }

        let message = match answer {
            Ok(Answer::Text(text)) => Ok(text),
            Ok(_) => Err(Error::failed("it gave another role's answer").into()),
            Err(failure) if is_retried => {
                if failure.kind == FailureKind::Stopped && !sight.files.is_empty() {
                    let (round, commit) = (self.task.step.round, sight.head.commit.short());
                    self.notes.push(format!(
                        "Round {round} was stopped; its work so far is kept as {commit}."
                    ));
                }
                return Err(failure.into());
            }
            Err(failure) => Err(self.run.failure.insert(failure).clone()),
        };
        let Report { session, denied, .. } = report;
        Ok(Output::Worked(Box::new(Worked { message, sight, session, denied })))
    }
}

pub(super) fn gather(task: &Task, how: Gather) -> Result<Output> {
    let (context, head) = (&task.context, &task.book.head);
    let (repo, agenda) = (context.repo()?, agenda(task)?);
    let sight = match how {
        Gather::Files | Gather::Attached => {
            notes::take_back(context)?;
            see(task, &context.files()?.0, None)?
        }
        Gather::Revert => {
            let paths = see(task, &head.tree, None)?.protected;
            let tree = repo.restore(&head.commit, &agenda.trusted, &paths)?;
            if context.spec.target.in_place.is_some() {
                context.folder()?.patch_files(&head.tree, &tree)?;
            }
            see(task, &tree, None)?
        }
        Gather::Tip | Gather::Discard => {
            let tip = inspect::revision(repo, deliver::tip(task)?, &context.spec.settings)?;
            let moved = if how == Gather::Tip {
                rebase(task, &tip.commit)?
            } else {
                Some((tip.commit.clone(), tip.tree.clone()))
            };
            let Some((committed, tree)) = moved else { return Ok(Output::Done) };
            see(task, &tree, Some((tip, committed)))?
        }
    };
    hold(task, &sight)?;
    Ok(Output::Sight(Box::new(sight)))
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

/// `tree` as the loop's new head, on the commits that it has unless it `moved` to others.
fn see(task: &Task, tree: &Sha, moved: Option<(Revision, Sha)>) -> Result<Sight> {
    let (spec, repo, agenda) = (&task.context.spec, task.context.repo()?, agenda(task)?);
    let (origin, committed) = moved.unwrap_or((agenda.origin.clone(), agenda.committed.clone()));
    let commit = if *tree == repo.tree_of(&committed)? {
        committed.clone()
    } else {
        repo.commit_tree(tree, &committed, "Work of a prompt loop")?
    };
    let files = repo.changes(&task.book.head.commit, &commit, &[])?;

    // The check runs where the loop was started, which in place may be below the root.
    let below =
        spec.target.in_place.as_ref().and_then(|it| it.strip_prefix(&spec.target.checkout).ok());
    let below = below.filter(|below| *below != Path::new("")).map(Path::to_string_lossy);
    let check = spec.settings.check.as_ref().map(|check| match &below {
        Some(folder) => format!("cd {} && {check}", rlctl_git::shell_word(folder)),
        None => check.clone(),
    });
    let guard =
        Guard { protect: &rlctl_config::globs(&spec.settings.protect)?, check: check.as_deref() };
    let changes = repo.changes(&agenda.trusted, &commit, &[])?;
    let [before, after] = [&agenda.trusted, &commit]
        .map(|at| move |path: &str| inspect::text(repo, at, path).ok().flatten());
    Ok(Sight {
        files: files.into_iter().map(|file| file.path).collect(),
        protected: guard.protected(&changes),
        script: guard.script(&changes, &before, &after),
        head: inspect::revision(repo, commit.clone(), &spec.settings)?,
        committed,
        origin,
    })
}

fn hold(task: &Task, sight: &Sight) -> Result<()> {
    task.keep(&sight.head.commit)?;
    Ok(task.context.repo()?.set_ref(&task.context.folders.head_ref(), &sight.head.commit)?)
}

fn unfinished(task: &Task, at: &Sha) -> String {
    format!("{}/round-{}-on-{}", task.context.folders.work_refs(), task.step.round, at.short())
}

pub(super) fn agenda(task: &Task) -> Result<&Agenda> {
    task.book.agenda.as_ref().ok_or_else(|| Error::failed("the loop has no prompt"))
}

/// A checkpoint in place has committed whatever is in the folder.
pub(super) fn checkpointed(task: &Task) -> Result<Revision> {
    let sight = see(task, &task.context.files()?.0, None)?;
    hold(task, &sight)?;
    Ok(sight.head)
}
