//! The steps that move refs: the loop's own, and on request the user's.

use rlctl_engine::{BranchMove, Output, Sha};
use rlctl_git::{Checkout, shell_word};

use super::StepTask;
use crate::{Error, Result};

/// The database says which commit is accepted, so the ref is set wherever it was.
pub(super) fn accept(task: &StepTask, to: &Sha) -> Result<Output> {
    task.context.repo()?.set_ref(&task.context.folders.head_ref(), to)?;
    Ok(Output::Done)
}

pub(super) fn plan_apply(task: &StepTask, from: Sha, to: Sha) -> Result<Output> {
    if task.context.spec.target.uncommitted {
        return Ok(Output::Plan(BranchMove::plain(&from, &to)));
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

pub(super) fn plan_undo(task: &StepTask, applied: BranchMove) -> Result<Output> {
    if task.context.spec.target.uncommitted {
        return Ok(Output::Plan(BranchMove::plain(&applied.to, &applied.from)));
    }
    planned(task, task.context.repo()?.plan_undo_at(&tip(task)?, &applied)?)
}

/// Performs a planned apply or undo on the user's branch or files.
pub(super) fn move_users_code(task: &StepTask, plan: BranchMove) -> Result<Output> {
    let context = &task.context;
    let target = &task.context.spec.target;
    // Interrupted writes are rolled back first, since the steps below fail if the user has switched
    // branch after a crash.
    context.repo()?.recover_writes()?;
    match &target.branch {
        _ if target.uncommitted => checkout(task)?.patch_files(&plan.from, &plan.to)?,
        Some(branch) => context.repo()?.move_branch(branch, &plan)?,
        None => checkout(task)?.move_detached(&plan)?,
    }
    Ok(Output::Done)
}

/// Where the user's branch, or detached HEAD, is now.
pub(super) fn tip(task: &StepTask) -> Result<Sha> {
    tip_or_hint(task, "")
}

/// Like [`tip`]. If the branch has been deleted, `more` is appended to the error's hint.
fn tip_or_hint(task: &StepTask, more: &str) -> Result<Sha> {
    let target = &task.context.spec.target;
    let Some(name) = &target.branch else { return Ok(checkout(task)?.require_head()?.clone()) };
    task.context.repo()?.branch_tip(name)?.ok_or_else(|| {
        let word = shell_word(name);
        let start = target.start.commit.short();
        Error::from(rlctl_git::Error::UnknownBranch { name: name.clone() }).hint(format!(
            "`git branch {word} {start}` recreates it at the commit where the loop started{more}"
        ))
    })
}

/// The checkout in which the loop started, provided that it has not switched branch.
pub(super) fn checkout(task: &StepTask) -> Result<Checkout> {
    let checkout = task.context.checkout()?;
    let branch = &task.context.spec.target.branch;
    if checkout.branch == *branch {
        return Ok(checkout);
    }
    let back = branch.as_deref().map_or("--detach".into(), shell_word);
    let message = format!("{} has switched branch since the loop started", checkout.root.display());
    Err(Error::failed(message).hint(format!("run `git switch {back}` there, then retry")))
}

fn planned(task: &StepTask, plan: BranchMove) -> Result<Output> {
    task.protect_from_gc(&plan.to)?;
    Ok(Output::Plan(plan))
}
