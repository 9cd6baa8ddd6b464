use std::fs::File;
use std::process::Command;

use rlctl_protocol::method::{self, Attachment};
use rlctl_protocol::{Kind, Pause, State};

use crate::flags::Which;
use crate::follow::{Detail, follow};
use crate::{Exit, Result, Session, failed, invalid, show};

/// Pause a prompt loop and talk to its agent yourself
///
/// Waits for the round to end, then opens the conversation in the loop's worktree. When you leave,
/// the loop records your edits as yours and continues. With a `command` agent you get a shell.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// Stop the current round instead of waiting for it
    #[arg(long)]
    now: bool,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let mut summary = session.find(args.which).await?;
    let id = summary.id;
    if matches!(summary.kind, Kind::Fix | Kind::Review) {
        let kind = &summary.kind;
        return Err(invalid(format!("loop {id} is a {kind} loop, which keeps no conversation"))
            .hint(format!("`rlctl logs {id}` has its transcripts")));
    }
    let was_running = summary.state != State::Paused;
    if was_running {
        let mut pause = method::PauseLoop::new(id);
        pause.now = args.now.then_some(true);
        summary = session.ask(&pause).await?;
        session.say(|page| page.line(format!("Holding loop {id}...")))?;
        summary = follow(session, &summary, Detail::Quiet, None).await?;
        if summary.state == State::Done {
            session.print(&summary, |page| {
                page.line("That round was its last, so there is nothing left to attach to.");
                show::brief(page, &summary);
            })?;
            return Ok(Exit::of_loop(&summary));
        }
    }
    if Exit::of_loop(&summary) == Exit::Unfinished {
        session.call(&method::Resume::new(id, session.env.clone())).await?;
        return Ok(Exit::Unfinished);
    }

    // Not through `Session::call`, which would strip control characters from the environment.
    let attach = method::Attach::new(id, session.env.clone());
    let converse = converse(session.client().await?.call(&attach).await?).await;
    let should_resume = was_running && summary.pause == Some(Pause::User);
    summary = session.ask(&method::Detach::new(id, session.env.clone())).await?;
    if should_resume {
        summary = session.call(&method::Resume::new(id, session.env.clone())).await?;
    }
    converse?;
    session.print(&summary, |page| show::brief(page, &summary))?;
    Ok(Exit::Success)
}

async fn converse(Attachment { command, cwd, env, lock, .. }: Attachment) -> Result<()> {
    // Ctrl-C is meant for the agent, so it must not end this process.
    let _interrupts = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt());
    let (program, args) =
        command.split_first().ok_or_else(|| failed("there is nothing to open"))?;
    let run = || {
        let lock = File::create(&lock)?;
        lock.lock()?;
        Command::new(program).args(args).current_dir(&cwd).env_clear().envs(&env).status()
    };
    run().map(drop).map_err(|error| failed(format!("cannot run {program}: {error}")))
}
