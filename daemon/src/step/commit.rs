//! Runs `git commit`, with the user's hooks and signing.

use std::fs;
use std::path::PathBuf;

use rlctl_engine::{Committed, Failure, FailureKind, Output, Sha};
use rlctl_git::{CommitCommand, Staged};
use rlctl_process::{End, Spec};

use super::run::{Launch, RunEnding};
use super::{StepRunner, StepTask, test_edits, work};
use crate::check::shell;
use crate::environment::RunPermission;
use crate::error::At;
use crate::workspace::Access;
use crate::{Error, Result, blocking, spec};

/// A file in a commit's run folder, with warnings for the user about the git hooks.
const WARNINGS: &str = "warnings";

impl StepRunner {
    pub(super) async fn commit(
        &mut self,
        candidate: Sha,
        onto: Sha,
        message: String,
    ) -> Result<Output> {
        if self.task.in_place().is_some() {
            return self.commit_in_place(onto, message).await;
        }
        if self.task.context.spec.target.uncommitted {
            // These commits never reach a branch, so they need no identity, hook or signature.
            let task = self.task.clone();
            return blocking(move || {
                match task.context.repo()?.pick(&candidate, &onto, &message)? {
                    Some(commit) => record_commit(&task, &onto, commit),
                    None => Ok(Output::Committed(Committed::Conflict)),
                }
            })
            .await;
        }
        let staged = candidate.clone();
        let parent = onto.clone();
        let ending = self.run(&onto, Access::Write, move |task, _| {
            stage_and_prepare_commit(task, &staged, &parent, &message)
        });
        let Some(ending) = ending.await? else { return Ok(Output::Committed(Committed::Conflict)) };
        let warnings =
            fs::read_to_string(self.task.dir().path().join(WARNINGS)).unwrap_or_default();
        self.notes.extend(warnings.lines().map(Into::into));
        let (_, output) = self.commit_result(&ending).await?;

        let task = self.task.clone();
        blocking(move || {
            let repo = task.context.repo()?;
            let worktree = &task.context.workspace()?.worktree();
            let head = worktree.head_after_commit()?;
            if head != onto {
                return record_commit(&task, &onto, head);
            }
            // Untracked files that a hook created are not part of the fix.
            worktree.ignore_untracked()?;
            let tree = worktree.snapshot()?.tree;
            let mut rewritten = None;
            if ![repo.tree_of(&candidate)?, repo.tree_of(&onto)?].contains(&tree) {
                let commit = repo.commit_tree(&tree, &onto, "Work as a commit hook left it")?;
                task.protect_from_gc(&commit)?;
                rewritten = Some(commit);
            }
            Ok(Output::Committed(Committed::Refused { output, rewritten }))
        })
        .await
    }

    /// Commits whatever the user's checkout holds. The agent may have left nothing to commit.
    async fn commit_in_place(&mut self, at: Sha, message: String) -> Result<Output> {
        let ending = self.run(&at, Access::Write, move |task, _| {
            let file = task.dir().path().join("message");
            fs::write(&file, message).at(&file)?;
            let in_place =
                task.in_place().ok_or_else(|| Error::failed("the loop is not in place"))?;
            let command = in_place.checkout_for_commit()?.commit_all(&file, &trace_file(task))?;
            Ok(command.map(|command| launch_for_git_command(task, command)))
        });
        if let Some(ending) = ending.await?
            && let (false, output) = self.commit_result(&ending).await?
        {
            return Ok(Output::Committed(Committed::Refused { output, rewritten: None }));
        }
        let task = self.task.clone();
        let revision = blocking(move || work::head_after_checkpoint(&task)).await?;
        Ok(Output::Committed(Committed::Made { revision, changes: Vec::new(), test_edits: None }))
    }

    /// Whether the commit was made, and the end of git's output. If it could not be signed, that is
    /// an error, since no other fix would fare better.
    async fn commit_result(&mut self, ending: &RunEnding) -> Result<(bool, String)> {
        let result = self.command_result(ending);
        let has_timed_out = ending.exit().is_some_and(|exit| exit.end == End::TimedOut);
        if !has_timed_out && !matches!(result, Ok((false, _))) {
            return result;
        }
        let task = self.task.clone();
        if !blocking(move || Ok(task.context.repo()?.failed_at_signing(&trace_file(&task))?))
            .await?
        {
            return result;
        }
        let cause = result.map_or_else(|timeout| timeout.to_string(), |(_, output)| output);
        let message = format!("git could not sign the commit: {}", cause.trim());
        let hint = "the work is kept; unlock your key in ssh-agent or gpg-agent, since no \
                    passphrase can be typed here, and try again";
        Err(Failure::new(FailureKind::Signing, message).with_hint(hint).into())
    }
}

/// Where git records the programs that a commit starts.
fn trace_file(task: &StepTask) -> PathBuf {
    task.dir().path().join("git-trace")
}

fn record_commit(task: &StepTask, onto: &Sha, commit: Sha) -> Result<Output> {
    let repo = task.context.repo()?;
    task.protect_from_gc(&commit)?;
    let mut test_edits = None;
    if task.history.prompt_state.is_some() {
        repo.set_ref(&task.context.folders.head_ref(), &commit)?;
    } else {
        let start = &task.context.spec.target.start.commit;
        test_edits = test_edits::find(task, start, &commit)?.map(Box::new);
    }
    let changes = repo.changes(onto, &commit, &[])?;
    let revision = spec::revision(repo, commit, &task.context.spec.settings)?;
    // A git hook can revert the whole change. That is reported like a conflict, since nothing was
    // committed.
    Ok(Output::Committed(if changes.is_empty() {
        Committed::Conflict
    } else {
        Committed::Made { revision, changes, test_edits }
    }))
}

fn stage_and_prepare_commit(
    task: &StepTask,
    candidate: &Sha,
    onto: &Sha,
    message: &str,
) -> Result<Option<Launch>> {
    let worktree = &task.context.workspace()?.worktree();
    if worktree.stage(candidate, onto)? != Staged::Ready {
        return Ok(None);
    }
    let [message_file, warnings] = ["message", WARNINGS].map(|name| task.dir().path().join(name));
    fs::write(&message_file, message).at(&message_file)?;
    let command = worktree.commit_command(&message_file, &trace_file(task))?;
    fs::write(&warnings, command.warnings.join("\n")).at(&warnings)?;
    Ok(Some(launch_for_git_command(task, command)))
}

fn launch_for_git_command(task: &StepTask, command: CommitCommand) -> Launch {
    // Hooks are the branch's code, so they are isolated like the check. The user's `GIT_*`
    // variables stay.
    let mut env = task.isolate(&command.env, RunPermission::MayRunBranchCode);
    env.extend(command.env.into_iter().filter(|(name, _)| name.starts_with("GIT_")));
    let spec = Spec {
        program: command.program,
        args: command.args,
        ..shell("", task.worktree_path(), task.step.timeout)
    };
    Launch { spec, stdin: Vec::new(), env }
}
