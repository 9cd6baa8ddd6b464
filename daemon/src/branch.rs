//! Finds out what has become of a loop's branch: it may have moved, been renamed or been deleted.

use std::sync::Arc;

use rlctl_engine::History;
use rlctl_git::{Continuity, Repo, Span};
use rlctl_protocol::LoopId;

use crate::db::Db;
use crate::spec::Spec;
use crate::{Result, blocking};

#[derive(Debug)]
pub(crate) enum BranchState {
    /// It has nothing that the loop has not seen.
    UpToDate,
    /// Its own commits are now these.
    Moved(Span),
    /// It was deleted, or its name now stands for other work.
    Gone,
}

/// Updates the stored loops of `repo_name` for each `git branch -m` that is new to rlctl. Returns
/// whether there was any.
pub(crate) async fn follow_renames(db: &Arc<Db>, repo: Repo, repo_name: &str) -> Result<bool> {
    let mut has_new_rename = false;
    // A repository that cannot be read has its error reported by whatever needs it next.
    for rename in blocking(move || Ok(repo.renames().unwrap_or_default())).await? {
        let name = repo_name.to_owned();
        let from = rename.from.clone();
        if db.read(move |store| store.knows_rename(&name, &from, rename.time)).await? {
            continue;
        }
        let name = repo_name.to_owned();
        db.write(move |store| store.rename_branch(&name, &rename.from, &rename.to, rename.time))
            .await?;
        has_new_rename = true;
    }
    Ok(has_new_rename)
}

/// The name that the loop's branch has now.
pub(crate) async fn current_name(
    db: &Arc<Db>,
    repo: Repo,
    id: LoopId,
    spec: &Spec,
) -> Result<Option<String>> {
    if spec.target.branch.is_none() {
        return Ok(None);
    }
    follow_renames(db, repo, &spec.target.repo).await?;
    Ok(db.read(move |store| store.summary(id)).await?.branch)
}

/// Compares the branch called `name` with what a fix loop has seen of it.
pub(crate) fn state(
    repo: &Repo,
    name: &str,
    spec: &Spec,
    history: &History,
) -> Result<BranchState> {
    let branches = repo.all_branches()?;
    let Some(tip) = branches.tip(name) else { return Ok(BranchState::Gone) };
    let target = &spec.target;
    if history.is_up_to_date_with(&target.start.commit, tip) {
        return Ok(BranchState::UpToDate);
    }
    let old = Span { base: target.base.commit.clone(), tip: target.start.commit.clone() };
    let Some(base) = repo.moved_base(&branches, name, &target.base_name, &old, tip)? else {
        return Ok(BranchState::Gone);
    };
    let new = Span { base, tip: tip.clone() };
    let continuity = repo.continuity(name, &old, &new)?;
    Ok(if continuity == Continuity::Replaced {
        BranchState::Gone
    } else if repo.tree_of(&new.base)? == repo.tree_of(&new.tip)? {
        // There is nothing to review, as in the middle of a squash with `git reset --soft`.
        BranchState::UpToDate
    } else if continuity == Continuity::Restarted {
        BranchState::Gone
    } else {
        BranchState::Moved(new)
    })
}
