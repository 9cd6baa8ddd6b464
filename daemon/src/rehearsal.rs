//! Tries `setup` and the check in a real worktree, as a loop would run them.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use rlctl_config::Settings;
use rlctl_engine::{Sha, StepKey};
use rlctl_git::Checkout;
use rlctl_process::{End, Exit, RunDir, Shim, State, StopReason};
use rlctl_protocol::{Env, Home};

use crate::environment::{RunLocation, RunPermission, virtualenv_hint};
use crate::error::At;
use crate::folders::Folders;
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
    let (head, path) = (checkout.require_head()?, folders.worktree());
    let (repo, root) = (checkout.repo.clone(), checkout.root.clone());
    let workspace = Workspace::new(repo, folders.clone(), root, settings, WorktreeKind::Own);
    let location = RunLocation { checkout: &checkout.root, worktree: &path, base: base.as_str() };
    let mut interrupted = std::pin::pin!(interrupted);

    let (mut runs, mut warnings, mut number) = (Vec::new(), Vec::new(), 0);
    // Returns the run if it failed.
    let attempt = async |key: &'static str, on_base: bool| {
        let line = if key == SETUP { &settings.setup } else { &settings.check };
        let commit = if on_base { base } else { head };
        if key == SETUP || line.is_some() {
            warnings.extend(workspace.reset(commit)?);
        }
        if key == SETUP {
            warnings.extend(workspace.start_afresh(commit)?);
        }
        let Some(line) = line else { return Ok(None) };
        starting(key, on_base);
        let mut own = location.isolate(env, RunPermission::MayRunBranchCode);
        own.extend(workspace.worktree().isolating_env()?);
        number += 1;
        let dir = folders.run(StepKey(number));
        let spec = shell(line, path.clone(), settings.limits.run_timeout);
        let exit = run(&dir, &spec, &own, interrupted.as_mut()).await?;
        workspace.worktree().ignore_untracked()?;

        let mut output = tail(&dir.stdout_path());
        output.extend(virtualenv_hint(env, settings.setup.is_some(), &output));
        let passed =
            exit.as_ref().is_some_and(|exit| exit.end == End::Exited && exit.code == Some(0));
        let timed_out = exit.as_ref().is_some_and(|exit| exit.end == End::TimedOut);
        let took = exit.map_or(Duration::ZERO, |exit| exit.took);
        let run = TrialRun { key, on_base, passed, timed_out, took, output };
        runs.push(run.clone());
        Ok((!passed).then_some(run))
    };
    let verdict = run_and_classify(attempt, base != head).await;
    fs::remove_dir_all(folders.runs()).ok();
    workspace.release().await?;

    let (failure, warning) = verdict?;
    warnings.extend(warning.map(Into::into));
    let mut seen = HashSet::new();
    warnings.retain(|warning| seen.insert(warning.clone()));
    Ok(Trial { runs, failure, warnings })
}

/// Runs `setup` and the check. Returns a failure that would pause a loop, or a warning if the check
/// is flaky or passes on the base.
async fn run_and_classify(
    mut attempt: impl AsyncFnMut(&'static str, bool) -> Result<Option<TrialRun>>,
    has_base: bool,
) -> Result<(Option<TrialRun>, Option<&'static str>)> {
    if let Some(failure) = attempt(SETUP, false).await? {
        return Ok((Some(failure), None));
    }
    let Some(failure) = attempt(CHECK, false).await? else { return Ok((None, None)) };
    // The user is waiting, and two more runs could each take the whole time limit.
    if failure.timed_out {
        return Ok((Some(failure), None));
    }
    // Setup runs again first, or the check could pass because of files that its first run left.
    if attempt(SETUP, false).await?.is_none() && attempt(CHECK, false).await?.is_none() {
        return Ok((None, Some("the check is flaky: it failed, then passed")));
    }
    if has_base && attempt(SETUP, true).await?.is_none() && attempt(CHECK, true).await?.is_none() {
        let warning = "the check fails on this branch and passes on its base; a loop takes that \
                       as its first finding";
        return Ok((None, Some(warning)));
    }
    Ok((Some(failure), None))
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
