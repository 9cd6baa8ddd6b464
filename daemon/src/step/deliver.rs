//! The steps that move refs: the loop's own, and on request the user's.

use rlctl_engine::{Move, Output, Sha};

use super::Task;
use crate::{Error, Result};

pub(super) fn accept(task: &Task, from: &Sha, to: &Sha) -> Result<Output> {
    let (repo, name) = (task.context.repo()?, task.context.folders.head_ref());
    match repo.move_ref(&name, Some(from), to) {
        // The book is the record, so a ref that was deleted is only made again.
        Err(rlctl_git::Error::Moved { found: None, .. }) => repo.move_ref(&name, None, to)?,
        moved => moved?,
    }
    Ok(Output::Done)
}

pub(super) fn plan_apply(task: &Task, from: Sha, to: Sha) -> Result<Output> {
    if task.context.spec.target.uncommitted {
        return Ok(Output::Plan(Move { from, to, replayed: false }));
    }
    planned(task, task.context.repo()?.plan_apply_at(&tip(task)?, &from, &to)?)
}

pub(super) fn plan_undo(task: &Task, applied: Move) -> Result<Output> {
    if task.context.spec.target.uncommitted {
        return Ok(Output::Plan(Move { from: applied.to, to: applied.from, replayed: false }));
    }
    planned(task, task.context.repo()?.plan_undo_at(&tip(task)?, &for_git(applied))?)
}

pub(super) fn carry_out(task: &Task, plan: Move) -> Result<Output> {
    let (context, target) = (&task.context, &task.context.spec.target);
    match &target.branch {
        _ if target.uncommitted => {
            let checkout = context.checkout()?;
            if checkout.branch != target.branch {
                let hint = "switch back to the branch on which the loop started".to_owned();
                return Err(Error::failed("the checkout has switched branch").hint(hint));
            }
            checkout.patch_files(&plan.from, &plan.to)?;
        }
        Some(branch) => context.repo()?.move_branch(branch, &for_git(plan))?,
        None => context.checkout()?.move_detached(&for_git(plan))?,
    }
    Ok(Output::Done)
}

/// Where the user's branch, or detached HEAD, is now.
fn tip(task: &Task) -> Result<Sha> {
    Ok(match &task.context.spec.target.branch {
        Some(name) => {
            let tip = task.context.repo()?.branch_tip(name)?;
            tip.ok_or_else(|| rlctl_git::Error::UnknownBranch { name: name.clone() })?
        }
        None => task.context.checkout()?.require_head()?.clone(),
    })
}

fn planned(task: &Task, rlctl_git::Move { from, to, replayed }: rlctl_git::Move) -> Result<Output> {
    task.keep(&to)?;
    Ok(Output::Plan(Move { from, to, replayed }))
}

fn for_git(Move { from, to, replayed }: Move) -> rlctl_git::Move {
    rlctl_git::Move { from, to, replayed }
}
