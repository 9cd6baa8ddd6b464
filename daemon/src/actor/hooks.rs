//! Runs the user's `on_done` and `on_pause` commands, each under a shim like any other run.
//!
//! The transaction that ends or pauses the loop also records that the hook is due, and a run's
//! folder starts its program at most once. So a crash neither loses a hook nor repeats it.

use std::time::Duration;

use rlctl_config::format_duration;
use rlctl_engine::{Hook, State, StepKey, clip};
use rlctl_process::{self as process, End, Exit, Launched, RunDir, Shim};

use super::Actor;
use crate::check::{shell, tail};
use crate::environment::base_run_env;
use crate::error::At;
use crate::step::StepEvent;
use crate::{Result, SHIM_ARGUMENT, blocking};

const OUTPUT_LIMIT: u64 = 1 << 20;

impl Actor {
    /// Records that a hook is due if `state` ends or pauses the loop. Called before each save.
    pub(super) fn add_due_hook(&mut self, state: State) {
        if let Some(hook) = Hook::between(self.saved.status.state, state)
            && self.context.spec.settings.hooks.command(hook).is_some()
            && self.unsaved.hook.replace(hook) != Some(hook)
        {
            self.engine.add_due_hook(hook);
        }
    }

    /// Launches the due hooks before the next request is handled, so that a hook which asks for the
    /// loop's status sees the state that triggered it.
    pub(super) async fn start_hooks(&mut self) {
        for (key, hook) in self.engine.due_hooks().to_vec() {
            if self.is_stopping || !self.hooks.insert(key) {
                continue;
            }
            let launched = self.launch(key, hook).await;
            let dir = self.context.folders.run(key);
            let events = self.events.clone();
            let id = self.id;
            let timeout = self.context.spec.settings.hooks.timeout;
            tokio::spawn(async move {
                let failure = blocking(move || failure(&dir, launched?, timeout)).await;
                let failure = failure.unwrap_or_else(|error| Some(error.to_string()));
                tracing::info!(id, %hook, failed = failure.is_some(), "a hook has ended");
                events.send(StepEvent::HookEnded(key, failure)).ok();
            });
        }
    }

    /// Returns `None` if an earlier daemon has launched the hook.
    async fn launch(&self, key: StepKey, hook: Hook) -> Result<Option<Launched>> {
        let stdin = serde_json::to_string(&self.daemon.status(self.id).await?)? + "\n";
        let context = self.context.clone();
        let home = self.daemon.home.clone();
        blocking(move || {
            // Hooks do not run in the repository, where a branch could supply the script that a
            // hook names.
            let cwd =
                home.config().parent().filter(|folder| folder.is_dir()).unwrap_or(home.state());
            let hooks = &context.spec.settings.hooks;
            let base = &context.spec.target.base.commit;
            let mut spec =
                shell(hooks.command(hook).unwrap_or_default(), cwd.into(), hooks.timeout);
            spec.output_limit = OUTPUT_LIMIT;
            let env =
                base_run_env(&context.caller().cloned().unwrap_or_default(), base.as_str(), cwd);
            let shim = Shim::current_exe(&[SHIM_ARGUMENT]).at("rlctl".as_ref())?;
            let dir = context.folders.run(key);
            dir.set_ulimits(context.ulimits())?;
            match dir.launch(&shim, &spec, stdin.as_bytes(), &env) {
                Err(process::Error::AlreadyLaunched { .. }) => Ok(None),
                launched => Ok(Some(launched?)),
            }
        })
        .await
    }
}

/// Waits for the hook to end, and returns a message if it failed.
fn failure(dir: &RunDir, launched: Option<Launched>, timeout: Duration) -> Result<Option<String>> {
    let cause = match launched.map_or_else(|| dir.wait(), Launched::wait)? {
        process::State::Finished(Exit { end, code, signal, .. }) => match (end, code, signal) {
            (End::Exited, Some(0), _) => return Ok(None),
            (End::Exited, Some(code), _) => format!("it exited with status {code}"),
            (End::Exited, _, Some(signal)) => format!("it was ended by signal {signal}"),
            (End::TimedOut, ..) => {
                format!("it ran past `hooks.timeout`, {}", format_duration(timeout))
            }
            (End::OutputLimit, ..) => "it printed too much".into(),
            (End::NotStarted { error }, ..) => format!("it could not start: {error}"),
            _ => "it was stopped".into(),
        },
        _ => {
            dir.end_leftovers()?;
            "it was interrupted, and is not repeated".into()
        }
    };
    Ok(Some(match tail(&dir.stdout_path()).lines().next_back() {
        Some(last) => format!("{cause}. It printed: {}", clip(last, 300)),
        None => cause + ".",
    }))
}
