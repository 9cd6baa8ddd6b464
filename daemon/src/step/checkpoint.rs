//! A checkpoint in place commits all that the user's checkout holds, onto whichever branch it has.
//! This tells when that would take what is not the loop's, or put it in the wrong place.

use std::collections::HashSet;

use rlctl_engine::{Failure, Sha, clip};
use rlctl_git::Checkout;

use super::{Task, deliver, sight};
use crate::Result;
use crate::spec::{PromptRequest, Purpose};

/// The user's checkout, provided that a commit there would extend the loop's branch.
pub(super) fn checkout(task: &Task) -> Result<Checkout> {
    let checkout = deliver::checkout(task)?;
    match checkout.in_progress.clone() {
        Some(operation) => Err(rlctl_git::Error::Busy { operation, path: checkout.root }.into()),
        None => Ok(checkout),
    }
}

/// Notes the files as `setup` or the check has left them, so that they do not pass for the user's.
pub(super) fn note_litter(task: &Task) -> Result<()> {
    if !is_in_place(task) {
        return Ok(());
    }
    let (repo, head) = (task.context.repo()?, &task.history.head.commit);
    let commit = repo.commit_tree(&task.context.files()?.0, head, "As a command left it")?;
    Ok(repo.set_ref(&litter_ref(task), &commit)?)
}

/// Why no checkpoint may be made of the files, which are those of `commit`. `uncommitted` gains the
/// paths that the user has just `changed`, and loses those that they have dealt with.
pub(super) fn commit_blocker(
    task: &Task,
    commit: &Sha,
    mut changed: Vec<String>,
    uncommitted: &mut Vec<String>,
) -> Result<Option<String>> {
    if !is_in_place(task) {
        return Ok(None);
    }
    let repo = task.context.repo()?;
    if let Some(litter) = repo.read_ref(&litter_ref(task))? {
        let since: HashSet<_> =
            HashSet::from_iter(sight::paths(&repo.changes(&litter, commit, &[])?));
        changed.retain(|path| since.contains(path));
    }
    let users: HashSet<_> = uncommitted.drain(..).chain(changed).collect();
    *uncommitted = task.context.checkout()?.uncommitted()?;
    uncommitted.retain(|path| users.contains(path));

    if let Err(error) = checkout(task) {
        return Ok(Some(format!(
            "no checkpoint can be made: {}",
            Failure::from(error).message_and_hint()
        )));
    }
    Ok((!uncommitted.is_empty()).then(|| {
        let paths = clip(&uncommitted.join(", "), 1000);
        format!("a checkpoint would commit your own changes to {paths}; commit or stash them first")
    }))
}

fn is_in_place(task: &Task) -> bool {
    let spec = &task.context.spec;
    spec.target.in_place.is_some()
        && matches!(spec.purpose, Purpose::Prompt(PromptRequest { checkpoint: true, .. }))
}

fn litter_ref(task: &Task) -> String {
    format!("{}/litter-on-{}", task.context.folders.work_refs(), task.history.head.commit)
}
