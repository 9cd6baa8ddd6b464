//! Runs `setup` and the check.

use rlctl_config::ShellCommand;
use rlctl_engine::{
    Action, Cause, CommandRun, FailedTests, Failure, FailureKind, Output, Sha, clip, some_of,
};
use rlctl_process::End;

use super::run::{Launch, RunEnding};
use super::{StepRunner, StepTask, fresh, left_by_commands};
use crate::check::{self, Commands, Place, Reading, WorkingCheck, WorktreeHint};
use crate::environment::RunPermission;
use crate::workspace::Access;
use crate::{Result, blocking};

impl StepRunner {
    pub(super) async fn command(&mut self, at: Sha) -> Result<Output> {
        let commit = at.clone();
        let ending = self.run(&at, Access::Write, move |task, _| {
            let commands = Commands { list: commands(task, &commit)?, dir: &task.dir() };
            Ok(Some(Launch {
                spec: commands.launch_spec(task.worktree_path(), task.step.timeout)?,
                stdin: Vec::new(),
                env: task.run_env(RunPermission::MayRunBranchCode)?,
            }))
        });
        let ending = ending.await?.unwrap_or(RunEnding::Lost);
        let task = self.task.clone();
        let is_cut_off = ending.exit().is_none_or(|exit| exit.end == End::Stopped);
        let status = ending.exit().and_then(|exit| exit.code);
        let (output, cause) = blocking(move || {
            let read = read_output(&task, &at, status)?;
            match task.in_place() {
                Some(in_place) => in_place.record_files_left_by_command()?,
                None if is_cut_off => {}
                None => record_files_left_by_command(&task, &at)?,
            }
            Ok(read)
        })
        .await?;

        let run = self.result_with_output(&ending, &output);
        if let (Some(failure), Cause::Tests(tests)) = (&mut self.run.failure, &cause) {
            let names: Vec<_> = tests.names.iter().cloned().collect();
            failure.message = clip(&some_of(&names), 200);
        }
        let run = run.map(|(passed, output)| CommandRun { passed, output, cause });
        if !is_cut_off {
            remember_whether_it_works(&self.task, run.as_ref().ok());
        }
        run.map(Output::Ran)
    }

    /// Whether a command passed, and the end of its output.
    pub(super) fn command_result(&mut self, ending: &RunEnding) -> Result<(bool, String)> {
        self.result_with_output(ending, &check::tail(&self.task.dir().stdout_path()))
    }

    fn result_with_output(&mut self, ending: &RunEnding, output: &str) -> Result<(bool, String)> {
        let output = self.task.context.secrets().replace_in(output);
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

fn commands(task: &StepTask, at: &Sha) -> Result<Vec<ShellCommand>> {
    match task.step.action {
        Action::Setup { .. } => Ok(task.context.spec.settings.setups(&task.packages(at)?)),
        _ => task.checks(at),
    }
}

/// The output to show of a run that has exited with `status`, and why it failed.
fn read_output(task: &StepTask, at: &Sha, status: Option<i32>) -> Result<(String, Cause)> {
    let context = &task.context;
    let commands = Commands { list: commands(task, at)?, dir: &task.dir() };
    if matches!(status, None | Some(0)) || task.in_place().is_some() {
        return Ok((commands.output(status), Cause::Unknown));
    }
    let worktree = &context.workspace()?.worktree();
    let checkout = context.checkout().ok();
    let hint = checkout.as_ref().map(|checkout| WorktreeHint {
        checkout,
        worktree: worktree.path(),
        caller: &context.environment.caller,
        has_setup: context.spec.settings.has_setup(),
    });
    let Reading { output, mut cause, .. } =
        commands.read(status, &Place { worktree, commit: at, hint })?;
    if let Cause::Tests(FailedTests { names, .. }) = &mut cause {
        *names = names.iter().map(|name| context.secrets().replace_in(name)).collect();
    }
    Ok((output, cause))
}

/// `run` is `None` if it timed out, or could not start.
fn remember_whether_it_works(task: &StepTask, run: Option<&CommandRun>) {
    let spec = &task.context.spec;
    let known =
        WorkingCheck::new(task.context.folders.state(), &spec.target.git_dir, &spec.settings);
    match (&task.step.action, run) {
        (Action::Check { .. }, Some(run)) if run.cause != Cause::NotFound => known.record(run),
        (Action::Setup { .. }, Some(run)) if run.passed => {}
        // What a fix has broken says nothing of the next loop.
        (Action::Setup { at } | Action::Check { at }, _) if *at == spec.target.start => {
            known.forget()
        }
        _ => {}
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
