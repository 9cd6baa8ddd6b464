//! Runs the commands that are not agents: `setup`, the check, and `git commit` with its hooks.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rlctl_engine::{Action, Committed, Failure, FailureKind, Output, Sha};
use rlctl_git::{CommitCommand, Staged};
use rlctl_process::{End, Spec};

use super::run::{Launch, RunEnding};
use super::{StepRunner, StepTask, fresh, left_by_commands, test_edits, work};
use crate::environment::{RunPermission, virtualenv_hint};
use crate::error::At;
use crate::workspace::Access;
use crate::{Error, Result, blocking, spec};

/// The most that one run may print.
pub(crate) const OUTPUT_LIMIT: u64 = 256 << 20;
const TAIL: u64 = 6000;
/// A file in a commit's run folder, with warnings for the user about the git hooks.
const WARNINGS: &str = "warnings";

impl StepRunner {
    pub(super) async fn command(&mut self, at: Sha) -> Result<Output> {
        let ending = self.run(&at, Access::Write, |task, _| {
            let settings = &task.context.spec.settings;
            let is_setup = matches!(task.step.action, Action::Setup { .. });
            let line = if is_setup { &settings.setup } else { &settings.check };
            let line =
                line.as_deref().ok_or_else(|| Error::failed("the loop has no such command"))?;
            let spec = shell(line, task.worktree_path(), task.step.timeout);
            Ok(Some(Launch {
                spec,
                stdin: Vec::new(),
                env: task.context.env(RunPermission::MayRunBranchCode)?,
            }))
        });
        let ending = ending.await?.unwrap_or(RunEnding::Lost);
        let task = self.task.clone();
        let is_cut_off = ending.exit().is_none_or(|exit| exit.end == End::Stopped);
        blocking(move || match task.in_place() {
            Some(in_place) => in_place.record_files_left_by_command(),
            None if is_cut_off => Ok(()),
            None => record_files_left_by_command(&task, &at),
        })
        .await?;

        let (passed, mut output) = self.command_result(&ending)?;
        let context = &self.task.context;
        if !passed
            && self.task.in_place().is_none()
            && let Some(caller) = context.caller()
        {
            let has_setup = context.spec.settings.setup.is_some();
            output.extend(virtualenv_hint(caller, has_setup, &output));
        }
        Ok(Output::Ran { passed, output })
    }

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
        let (_, output) = self.command_result(&ending)?;

        let task = self.task.clone();
        blocking(move || {
            let repo = task.context.repo()?;
            let worktree = &task.context.workspace()?.worktree();
            let head = worktree.head()?;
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
            let command = in_place.checkout_for_commit()?.commit_all(&file)?;
            Ok(command.map(|command| launch_for_git_command(task, command)))
        });
        if let Some(ending) = ending.await?
            && let (false, output) = self.command_result(&ending)?
        {
            return Ok(Output::Committed(Committed::Refused { output, rewritten: None }));
        }
        let task = self.task.clone();
        let revision = blocking(move || work::head_after_checkpoint(&task)).await?;
        Ok(Output::Committed(Committed::Made { revision, changes: Vec::new(), test_edits: None }))
    }

    /// Whether the command passed, and the end of its output.
    pub(super) fn command_result(&mut self, ending: &RunEnding) -> Result<(bool, String)> {
        let output = self.task.context.secrets().replace_in(&tail(&self.task.dir().stdout_path()));
        if let Some(mut failure) = ending.interruption(&self.task) {
            if failure.kind == FailureKind::TimedOut {
                failure.message = format!("{output}\n{}", failure.message).trim_start().into();
            }
            return Err(failure.into());
        }
        let status = match ending.exit().map(|exit| (exit.code, exit.signal)) {
            Some((Some(0), _)) => return Ok((true, output)),
            Some((Some(code), _)) => format!("it exited with status {code}"),
            Some((_, Some(signal))) => format!("it was ended by signal {signal}"),
            _ => "it failed".into(),
        };
        let output = if output.trim().is_empty() {
            format!("{status}, and printed nothing")
        } else {
            output
        };
        self.run.failure = Some(Failure::new(FailureKind::Other, status));
        Ok((false, output))
    }
}

/// Notes what a command has left in the worktree.
fn record_files_left_by_command(task: &StepTask, at: &Sha) -> Result<()> {
    // An agent that runs the check leaves the same files behind, and they are no part of a fix.
    task.context.workspace()?.worktree().ignore_untracked()?;
    left_by_commands::record(task)?;
    match task.step.action {
        Action::Setup { .. } => fresh::note_setup(task, at),
        _ => Ok(()),
    }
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
    let command = worktree.commit_command(&message_file)?;
    fs::write(&warnings, command.warnings.join("\n")).at(&warnings)?;
    Ok(Some(launch_for_git_command(task, command)))
}

fn launch_for_git_command(task: &StepTask, command: CommitCommand) -> Launch {
    // Hooks are the branch's code, so they are isolated like the check. The user's `GIT_*`
    // variables stay.
    let mut env = task.context.isolate(&command.env, RunPermission::MayRunBranchCode);
    env.extend(command.env.into_iter().filter(|(name, _)| name.starts_with("GIT_")));
    let spec = Spec {
        program: command.program,
        args: command.args,
        ..shell("", task.worktree_path(), task.step.timeout)
    };
    Launch { spec, stdin: Vec::new(), env }
}

/// One of the project's commands. It has no idle limit, since a quiet build is not idle.
pub(crate) fn shell(line: &str, cwd: PathBuf, timeout: Duration) -> Spec {
    Spec {
        program: "/bin/sh".into(),
        args: vec!["-c".into(), line.into()],
        cwd,
        timeout,
        idle_timeout: None,
        output_limit: OUTPUT_LIMIT,
        stop: Vec::new(),
        merge_output: true,
    }
}

/// The end of a run's output, or nothing if that cannot be read.
pub(crate) fn tail(path: &Path) -> String {
    let read = || -> std::io::Result<_> {
        let mut file = File::open(path)?;
        let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL)))?;
        let mut bytes = Vec::new();
        file.take(TAIL).read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        let whole_lines = text.split_once('\n').filter(|_| start > 0).map(|(_, rest)| rest);
        Ok(whole_lines.filter(|rest| !rest.is_empty()).unwrap_or(&text).trim_end().to_owned())
    };
    read().unwrap_or_default()
}
