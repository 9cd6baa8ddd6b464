//! Tries `setup` and the check in a real worktree, as a loop would run them.

use std::fs;
use std::time::Duration;

use rlctl_config::Settings;
use rlctl_engine::StepKey;
use rlctl_git::Checkout;
use rlctl_process::{End, RunDir, Shim, State, StopReason};
use rlctl_protocol::{Env, Home};

use crate::environment::{Site, Trust};
use crate::error::At;
use crate::folders::Folders;
use crate::step::{shell, tail};
use crate::workspace::Workspace;
use crate::{Result, SHIM_ARGUMENT, blocking};

#[derive(Clone, Debug)]
pub struct Rehearsed {
    /// `setup` or `check`.
    pub key: &'static str,
    pub passed: bool,
    pub took: Duration,
    /// Its last lines.
    pub output: String,
}

/// Stops at the first command that fails, or when `interrupted` resolves, and leaves nothing behind.
pub async fn rehearse(
    home: &Home,
    checkout: &Checkout,
    settings: &Settings,
    env: &Env,
    interrupted: impl Future<Output = ()>,
    mut starting: impl FnMut(&str, &str),
) -> Result<Vec<Rehearsed>> {
    home.create().at(home.state())?;
    let folders = Folders::new(home, &format!("trial-{}", uuid::Uuid::new_v4()));
    let (head, path) = (checkout.require_head()?, folders.worktree());
    let workspace = Workspace::new(
        checkout.repo.worktree(&path),
        checkout.root.clone(),
        settings.copy.clone(),
        false,
    );
    let site = Site {
        checkout: &checkout.root,
        worktree: &path,
        base: head.as_str(),
        has_setup: settings.setup.is_some(),
    };
    let mut interrupted = std::pin::pin!(interrupted);

    let mut results = Vec::new();
    let attempt = async {
        for (number, (key, line)) in
            (1..).zip([("setup", &settings.setup), ("check", &settings.check)])
        {
            let Some(line) = line else { continue };
            starting(key, line);
            workspace.reset(head)?;
            let mut env = site.isolate(env, Trust::RunsBranch);
            env.extend(workspace.worktree.isolating_env()?);
            let dir = folders.run(StepKey(number));
            let spec = shell(line, path.clone(), settings.limits.run_timeout);
            let (passed, took) = run(&dir, &spec, &env, interrupted.as_mut()).await?;
            results.push(Rehearsed { key, passed, took, output: tail(&dir.stdout_path()) });
            if !passed {
                break;
            }
            workspace.worktree.ignore_untracked()?;
        }
        Ok(())
    };
    let outcome: Result<()> = attempt.await;
    fs::remove_dir_all(folders.runs()).ok();
    workspace.remove().await?;
    outcome.map(|()| results)
}

async fn run(
    dir: &RunDir,
    spec: &rlctl_process::Spec,
    env: &Env,
    interrupted: impl Future<Output = ()>,
) -> Result<(bool, Duration)> {
    let shim = Shim::current_exe(&[SHIM_ARGUMENT]).at("rlctl".as_ref())?;
    dir.create()?;
    let launched = dir.launch(&shim, spec, &[], env)?;
    let mut ended = std::pin::pin!(blocking(|| Ok(launched.wait()?)));
    tokio::select! {
        state = &mut ended => Ok(match state? {
            State::Finished(exit) => (exit.end == End::Exited && exit.code == Some(0), exit.took),
            _ => dir.end_leftovers().map(|()| (false, Duration::ZERO))?,
        }),
        () = interrupted => {
            dir.stop(StopReason::Requested)?;
            ended.await?;
            Err(crate::Error::stopped())
        }
    }
}
