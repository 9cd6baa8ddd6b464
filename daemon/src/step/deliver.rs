//! The steps that move refs: the loop's own, and on request the user's.

use rlctl_engine::{Move, Output, Sha};
use rlctl_git::{Checkout, shell_word};

use super::Task;
use crate::{Error, Result};

pub(super) fn accept(task: &Task, from: &Sha, to: &Sha) -> Result<Output> {
    let (repo, name) = (task.context.repo()?, task.context.folders.head_ref());
    match repo.move_ref(&name, Some(from), to) {
        // The database has the accepted commit, so a ref that the user deleted can simply be
        // created again.
        Err(rlctl_git::Error::Moved { found: None, .. }) => repo.move_ref(&name, None, to)?,
        moved => moved?,
    }
    Ok(Output::Done)
}

pub(super) fn plan_apply(task: &Task, from: Sha, to: Sha) -> Result<Output> {
    if task.context.spec.target.uncommitted {
        return Ok(Output::Plan(Move { from, to, replayed: false }));
    }
    let pick = format!("`git cherry-pick {}..{}`", from.short(), to.short());
    let tip = tip_or_hint(task, &format!("; or {pick} takes the fixes to another branch"))?;
    let repo = task.context.repo()?;
    let plan = match repo.plan_apply_at(&tip, &from, &to) {
        // The branch contains the commits, but a later commit may have reverted them.
        Ok(plan) if plan.from == plan.to => repo.plan_restore_at(&tip, &from, &to),
        plan => plan,
    };
    match plan {
        Err(error @ rlctl_git::Error::Conflict { .. }) => Err(Error::from(error).hint(format!(
            "nothing was changed; run {pick} on the branch to merge by hand, or start a new loop"
        ))),
        plan => planned(task, plan?),
    }
}

pub(super) fn plan_undo(task: &Task, applied: Move) -> Result<Output> {
    if task.context.spec.target.uncommitted {
        return Ok(Output::Plan(Move { from: applied.to, to: applied.from, replayed: false }));
    }
    planned(task, task.context.repo()?.plan_undo_at(&tip(task)?, &for_git(applied))?)
}

pub(super) fn carry_out(task: &Task, plan: Move) -> Result<Output> {
    let (context, target) = (&task.context, &task.context.spec.target);
    // Interrupted writes are rolled back first, since the steps below fail if the user has switched
    // branch after a crash.
    context.repo()?.recover_writes()?;
    match &target.branch {
        _ if target.uncommitted => checkout(task)?.patch_files(&plan.from, &plan.to)?,
        Some(branch) => context.repo()?.move_branch(branch, &for_git(plan))?,
        None => checkout(task)?.move_detached(&for_git(plan))?,
    }
    Ok(Output::Done)
}

/// Where the user's branch, or detached HEAD, is now.
pub(super) fn tip(task: &Task) -> Result<Sha> {
    tip_or_hint(task, "")
}

/// Like [`tip`]. If the branch has been deleted, `more` is appended to the error's hint.
fn tip_or_hint(task: &Task, more: &str) -> Result<Sha> {
    let target = &task.context.spec.target;
    let Some(name) = &target.branch else { return Ok(checkout(task)?.require_head()?.clone()) };
    task.context.repo()?.branch_tip(name)?.ok_or_else(|| {
        let (word, start) = (shell_word(name), target.start.commit.short());
        Error::from(rlctl_git::Error::UnknownBranch { name: name.clone() }).hint(format!(
            "`git branch {word} {start}` recreates it at the commit where the loop started{more}"
        ))
    })
}

/// The checkout in which the loop started, provided that it has not switched branch.
pub(super) fn checkout(task: &Task) -> Result<Checkout> {
    let (checkout, branch) = (task.context.checkout()?, &task.context.spec.target.branch);
    if checkout.branch == *branch {
        return Ok(checkout);
    }
    let back = branch.as_deref().map_or("--detach".into(), shell_word);
    let message = format!("{} has switched branch since the loop started", checkout.root.display());
    Err(Error::failed(message).hint(format!("run `git switch {back}` there, then retry")))
}

fn planned(task: &Task, rlctl_git::Move { from, to, replayed }: rlctl_git::Move) -> Result<Output> {
    task.keep(&to)?;
    Ok(Output::Plan(Move { from, to, replayed }))
}

fn for_git(Move { from, to, replayed }: Move) -> rlctl_git::Move {
    rlctl_git::Move { from, to, replayed }
}
