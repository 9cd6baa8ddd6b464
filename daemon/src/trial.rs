//! Tries `setup` and the check in a real worktree, as a loop would run them.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use rlctl_config::Settings;
use rlctl_engine::{Action, Baseline, CheckStatus, Checker, CommandResult, Sha, StepKey};
use rlctl_git::Checkout;
use rlctl_process::{End, Exit, RunDir, Shim, State, StopReason};
use rlctl_protocol::{Env, Home};

use crate::environment::{RunLocation, RunPermission, virtualenv_hint};
use crate::error::At;
use crate::folders::Folders;
use crate::spec::revision;
use crate::step::{shell, tail};
use crate::workspace::{Workspace, WorktreeKind};
use crate::{Result, SHIM_ARGUMENT, blocking};

const SETUP: &str = "setup";
const CHECK: &str = "check";

#[derive(Clone, Debug, Default)]
pub struct Trial {
    /// In the order in which they ran.
    pub runs: Vec<TrialRun>,
    /// The failed run on the branch that would make a loop pause.
    pub failure: Option<TrialRun>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct TrialRun {
    /// `setup` or `check`.
    pub key: &'static str,
    pub on_base: bool,
    pub passed: bool,
    pub timed_out: bool,
    pub took: Duration,
    /// The last lines of the command's output.
    pub output: String,
}

/// Stops when `interrupted` resolves, and cleans up after itself. `starting` is called before each
/// run, with its config key and whether it is on the base.
pub async fn try_setup_and_check(
    home: &Home,
    checkout: &Checkout,
    base: &Sha,
    settings: &Settings,
    env: &Env,
    interrupted: impl Future<Output = ()>,
    mut starting: impl FnMut(&str, bool),
) -> Result<Trial> {
    home.create().at(home.state())?;
    let folders = Folders::new(home, &format!("trial-{}", uuid::Uuid::new_v4()));
    let repo = &checkout.repo;
    let head = revision(repo, checkout.require_head()?.clone(), settings)?;
    let base = revision(repo, base.clone(), settings)?;
    let root = checkout.root.clone();
    let workspace =
        Workspace::new(repo.clone(), folders.clone(), root, settings, WorktreeKind::Own);
    let worktree = folders.worktree();
    let location =
        RunLocation { checkout: &checkout.root, worktree: &worktree, base: base.commit.as_str() };
    let mut interrupted = std::pin::pin!(interrupted);

    let mut trial = Trial::default();
    // The setup step also brings in the files of `copy`, so it is needed even with no command.
    let mut checker = Checker::new(true, settings.check.is_some());
    let baseline: Result<_> = async {
        loop {
            let action = match checker.baseline(&head, &base) {
                Baseline::NeedsStep(action) => action,
                decided => return Ok(Some(decided)),
            };
            let (key, command, at) = match &action {
                Action::Setup { at } => (SETUP, &settings.setup, at),
                Action::Check { at } => (CHECK, &settings.check, at),
                _ => return Ok(None),
            };
            trial.warnings.extend(workspace.reset(&at.commit)?);
            if key == SETUP {
                trial.warnings.extend(workspace.delete_untracked_files(&at.commit)?);
            }
            let Some(command) = command else {
                checker
                    .record_result(&action, CommandResult { passed: true, output: String::new() });
                continue;
            };
            let on_base = *at != head;
            starting(key, on_base);
            let mut run_env = location.isolate(env, RunPermission::MayRunBranchCode);
            run_env.extend(workspace.worktree().isolating_env()?);
            let dir = folders.run(StepKey(trial.runs.len() as u32 + 1));
            let spec = shell(command, worktree.clone(), settings.limits.run_timeout);
            let exit = run(&dir, &spec, &run_env, interrupted.as_mut()).await?;
            workspace.worktree().ignore_untracked()?;

            let mut output = tail(&dir.stdout_path());
            output.extend(virtualenv_hint(env, settings.setup.is_some(), &output));
            let passed =
                exit.as_ref().is_some_and(|exit| exit.end == End::Exited && exit.code == Some(0));
            let timed_out = exit.as_ref().is_some_and(|exit| exit.end == End::TimedOut);
            let took = exit.map_or(Duration::ZERO, |exit| exit.took);
            checker.record_result(&action, CommandResult { passed, output: output.clone() });
            trial.runs.push(TrialRun { key, on_base, passed, timed_out, took, output });
            // The user is waiting, and each further run could take the whole time limit.
            if timed_out {
                return Ok(None);
            }
            if key == CHECK {
                // Run setup again, or the next check could pass on files that this one left.
                checker.forget_worktree();
            }
        }
    }
    .await;
    fs::remove_dir_all(folders.runs()).ok();
    workspace.release().await?;

    match baseline? {
        Some(Baseline::Passes(CheckStatus::Flaky)) => {
            trial.warnings.push("the check is flaky: it failed, then passed".into());
        }
        Some(Baseline::Passes(_)) => {}
        Some(Baseline::FailsOnlyOnBranch { .. }) => trial.warnings.push(
            "the check fails on this branch and passes on its base; a loop takes that as its first \
             finding"
                .into(),
        ),
        _ => trial.failure = trial.runs.iter().find(|run| !run.passed).cloned(),
    }
    let mut seen = HashSet::new();
    trial.warnings.retain(|warning| seen.insert(warning.clone()));
    Ok(trial)
}

/// `None` if the run was lost.
async fn run(
    dir: &RunDir,
    spec: &rlctl_process::Spec,
    env: &Env,
    interrupted: impl Future<Output = ()>,
) -> Result<Option<Exit>> {
    let shim = Shim::current_exe(&[SHIM_ARGUMENT]).at("rlctl".as_ref())?;
    dir.create()?;
    let launched = dir.launch(&shim, spec, &[], env)?;
    let mut ended = std::pin::pin!(blocking(|| Ok(launched.wait()?)));
    tokio::select! {
        state = &mut ended => Ok(match state? {
            State::Finished(exit) => Some(exit),
            _ => dir.end_leftovers().map(|()| None)?,
        }),
        () = interrupted => {
            dir.stop(StopReason::Requested)?;
            ended.await?;
            Err(crate::Error::stopped())
        }
    }
}
