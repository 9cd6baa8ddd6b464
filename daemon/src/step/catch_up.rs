//! The step that moves a fix loop onto the new commits of its branch.

use rlctl_engine::{Output, Revision};
use rlctl_git::Span;

use super::{StepRunner, StepTask};
use crate::branch::{self, BranchState};
use crate::catch_up::{EarlierWork, NewTip, save_refs};
use crate::spec::{self, MAX_COMMITS};
use crate::{Result, blocking};

/// What the loop's spec and plan have to take from a catch-up.
#[derive(Debug)]
pub(crate) struct BranchUpdate {
    pub name: Option<String>,
    pub moved: Option<MovedBranch>,
}

#[derive(Debug)]
pub(crate) struct MovedBranch {
    pub base: Revision,
    pub start: Revision,
    pub commit_messages: String,
    pub commits: u32,
    pub files: u32,
}

impl StepRunner {
    pub(super) async fn catch_up(&mut self) -> Result<Output> {
        let task = self.task.clone();
        let context = &self.task.context;
        let name =
            branch::current_name(&context.db, context.repo()?.clone(), context.id, &context.spec)
                .await?;
        let branch = name.clone().unwrap_or_default();
        let (output, moved) = blocking(move || {
            match branch::state(task.context.repo()?, &branch, &task.context.spec, &task.history)? {
                BranchState::Moved(span) => {
                    move_onto(&task, span).map(|(output, moved)| (output, Some(moved)))
                }
                // Without its branch, the loop finishes on the commit that it has.
                BranchState::UpToDate | BranchState::Gone => Ok((Output::Done, None)),
            }
        })
        .await?;
        self.branch = Some(BranchUpdate { name, moved });
        Ok(output)
    }
}

fn move_onto(task: &StepTask, Span { base, tip }: Span) -> Result<(Output, MovedBranch)> {
    let StepTask { context, history, .. } = task;
    let repo = context.repo()?;
    let settings = &context.spec.settings;
    let commits = repo.log(&base, &tip, MAX_COMMITS)?;
    let moved = MovedBranch {
        commit_messages: spec::commit_messages(&commits),
        commits: repo.count(&base, &tip)?,
        files: u32::try_from(repo.changes(&base, &tip, &[])?.len()).unwrap_or(u32::MAX),
        base: spec::revision(repo, base, settings)?,
        start: spec::revision(repo, tip, settings)?,
    };
    let new_tip =
        NewTip { repo, settings, base: &moved.base, start: &moved.start, commits: &commits };
    let mut catch_up =
        new_tip.receive(EarlierWork::of(history, &context.spec.target.base.commit))?;
    catch_up.changes = repo.changes(&history.head.commit, &catch_up.head().commit, &[])?;
    // The result still names the old commits of the fixes that are on the branch.
    task.protect_from_gc(&history.head.commit)?;
    save_refs(repo, &context.folders, &catch_up)?;
    Ok((Output::CatchUp(Box::new(catch_up)), moved))
}
