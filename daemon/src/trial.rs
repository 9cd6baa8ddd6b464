//! Tries `setup` and the check in a real worktree, as a loop would run them.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use rlctl_config::Settings;
use rlctl_engine::{
    Action, Baseline, Cause, CheckStatus, Checker, CommandRun, Inconclusive, Note, Sha, StepKey,
};
use rlctl_git::Checkout;
use rlctl_process::{End, Exit, RunDir, Shim, State, StopReason};
use rlctl_protocol::{Env, Home};

use crate::check::{Commands, Place, Reading, WorkingCheck, WorktreeHint};
use crate::environment::{RunLocation, RunPermission, set_ci};
use crate::error::At;
use crate::folders::Folders;
use crate::spec::{existing_packages, revision};
use crate::workspace::{Workspace, WorktreeKind};
use crate::{Result, SHIM_ARGUMENT, blocking};

const SETUP: &str = "setup";
const CHECK: &str = "check";

#[derive(Clone, Debug, Default)]
pub struct Trial {
    /// In the order in which they ran.
    pub runs: Vec<TrialRun>,
    /// The failed run on the branch that shows the commands to be of no use to a loop.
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
    /// How many tests a check ran, if its output says.
    pub tests: Option<usize>,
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
    let worktree = workspace.worktree();
    let location = RunLocation {
        checkout: &checkout.root,
        worktree: worktree.path(),
        base: base.commit.as_str(),
    };
    let hint = WorktreeHint {
        checkout,
        worktree: worktree.path(),
        caller: env,
        has_setup: settings.has_setup(),
    };
    let working_check = WorkingCheck::new(home.state(), repo.common_dir(), settings);
    let mut interrupted = std::pin::pin!(interrupted);

    let mut trial = Trial::default();
    // The setup step also brings in the files of `copy`, so it is needed even with no command.
    let mut checker = Checker::new(true, settings.has_check());
    let baseline: Result<_> = async {
        loop {
            let action = match checker.baseline(&head, &base) {
                Baseline::NeedsStep(action) => action,
                decided => return Ok(Some(decided)),
            };
            let (Action::Setup { at } | Action::Check { at }) = &action else { return Ok(None) };
            let on_base = *at != head;
            let all = settings.all_packages();
            let packages = if on_base { existing_packages(repo, all, &at.commit)? } else { all };
            trial.warnings.extend(workspace.reset(&at.commit)?);
            let (key, list) = if let Action::Setup { .. } = action {
                trial.warnings.extend(workspace.delete_untracked_files(&at.commit)?);
                (SETUP, settings.setups(&packages))
            } else {
                (CHECK, settings.checks(&packages))
            };
            if list.is_empty() {
                checker
                    .record_result(&action, CommandRun { passed: true, ..CommandRun::default() });
                continue;
            }
            starting(key, on_base);
            let mut run_env = location.isolate(env, RunPermission::MayRunBranchCode);
            run_env.extend(worktree.isolating_env()?);
            set_ci(&mut run_env);
            let dir = folders.run(StepKey(trial.runs.len() as u32 + 1));
            dir.create()?;
            let commands = Commands { list, dir: &dir };
            let spec = commands.launch_spec(worktree.path().into(), settings.limits.run_timeout)?;
            let exit = run(&dir, &spec, &run_env, interrupted.as_mut()).await?;
            worktree.ignore_untracked()?;

            let status =
                exit.as_ref().filter(|exit| exit.end == End::Exited).and_then(|exit| exit.code);
            let passed = status == Some(0);
            let timed_out = exit.as_ref().is_some_and(|exit| exit.end == End::TimedOut);
            let place = Place { worktree: &worktree, commit: &at.commit, hint: Some(hint) };
            let Reading { output, cause, tests } = commands.read(status, &place)?;
            let cause = if timed_out { Cause::TimedOut } else { cause };
            let result = CommandRun { passed, output: output.clone(), cause };
            if key == CHECK {
                working_check.record(&result);
                // Run setup again, or the next check could pass on files that this one left.
                checker.forget_worktree();
            }
            checker.record_result(&action, result);
            let took = exit.map_or(Duration::ZERO, |exit| exit.took);
            trial.runs.push(TrialRun {
                key,
                on_base,
                passed,
                timed_out,
                took,
                tests: tests.ran(),
                output,
            });
        }
    }
    .await;
    let released = workspace.release().await;
    fs::remove_dir_all(folders.runs()).ok();
    released?;

    trial.conclude(baseline?, &checker.notes_on_old_failures(&head));
    Ok(trial)
}

impl Trial {
    /// Sets the failure and the last warnings. `notes` are about a check that fails on the base too.
    fn conclude(&mut self, baseline: Option<Baseline>, notes: &[Note]) {
        let names_no_tests = |note: &Note| {
            matches!(note, Note::CheckInconclusive { why: Inconclusive::NoNames, .. })
        };
        match baseline {
            Some(Baseline::Passes(CheckStatus::Flaky)) => {
                self.warnings.push("the check is flaky: it failed, then passed".into());
            }
            Some(Baseline::Passes(_)) if !notes.iter().any(names_no_tests) => {
                self.warnings.extend(notes.iter().map(Note::to_string));
            }
            Some(Baseline::FailsOnlyOnBranch { .. }) => self.warnings.push(
                "the check has a failure on this branch that its base does not have; a loop takes \
                 that as its first finding"
                    .into(),
            ),
            _ => self.failure = self.runs.iter().find(|run| !run.passed).cloned(),
        }
        let mut seen = HashSet::new();
        self.warnings.retain(|warning| seen.insert(warning.clone()));
    }
}

/// `None` if the run was lost.
async fn run(
    dir: &RunDir,
    spec: &rlctl_process::Spec,
    env: &Env,
    interrupted: impl Future<Output = ()>,
) -> Result<Option<Exit>> {
    let shim = Shim::current_exe(&[SHIM_ARGUMENT]).at("rlctl".as_ref())?;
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
