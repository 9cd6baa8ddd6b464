//! Tries the commands that `init` is about to save.

use std::time::Duration;

use rlctl_config::{Settings, format_duration};
use rlctl_daemon::{Trial, TrialRun};
use rlctl_engine::{Sha, count};
use rlctl_git::Checkout;

use crate::{Result, Session, failed, follow, show, terminal};

/// Fails if these commands are of no use to a loop.
pub async fn attempt(
    session: &Session,
    checkout: &Checkout,
    base: &Sha,
    settings: &Settings,
) -> Result<Vec<TrialRun>> {
    // No daemon watches over these runs, so a closed terminal has to end them as Ctrl-C does.
    let interrupted = terminal::interruption()?;
    let bar = follow::spinner(session, Duration::ZERO);
    let starting = |key: &str, on_base| {
        let place = if on_base { "on the base" } else { "in a fresh worktree" };
        bar.suspend(|| session.say(|page| page.line(format!("Trying the {key} {place}...")))).ok();
        bar.reset_elapsed();
    };
    let home = session.home();
    let env = &session.env;
    let trial = rlctl_daemon::try_setup_and_check(
        home,
        checkout,
        base,
        settings,
        env,
        interrupted,
        starting,
    )
    .await;
    bar.finish_and_clear();
    let Trial { runs, failure, warnings } = trial?;
    warnings.iter().for_each(|warning| terminal::warn(warning));
    if let Some(TrialRun { key, output, timed_out, .. }) = failure {
        let lines: Vec<_> = output.lines().collect();
        let end = lines[lines.len().saturating_sub(15)..].join("\n");
        let (what, hint) = if timed_out {
            let limit = format_duration(settings.limits.run_timeout);
            (format!("timed out after {limit}"), "raise `limits.run_timeout` in your config")
        } else {
            ("fails".into(), "add an ignored file that it needs with `--copy PATH`")
        };
        let message = format!("the {key} {what} in a fresh worktree, so nothing was saved\n{end}");
        return Err(failed(message.trim_end()).hint(format!(
            "name another with `--{key} CMD`, {hint}, or save it as it is with `--no-try`"
        )));
    }
    session.say(|page| {
        for TrialRun { key, on_base, passed, took, tests, .. } in &runs {
            let verdict = if *passed { "passed" } else { "failed" };
            let place = if *on_base { " on the base" } else { "" };
            let took = show::duration(took.as_secs_f64());
            let tests = match tests {
                _ if *key != "check" => String::new(),
                Some(tests) => format!(" It ran {}.", count(*tests, "test")),
                None if !passed => String::new(),
                None => " Its output has no count of tests, so make sure that it runs some.".into(),
            };
            page.line(format!("The {key} {verdict}{place} in {took}.{tests}"));
        }
    })?;
    Ok(runs)
}
