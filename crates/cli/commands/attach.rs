use std::fs::File;
use std::process::Command;

use rlctl_protocol::method::{self, Attachment};
use rlctl_protocol::{Kind, Pause, State};

use crate::exit::Exit;
use crate::flags::Which;
use crate::follow::{Detail, follow};
use crate::session::Session;
use crate::{Result, failed, invalid, show};

/// Hold a prompt loop, and open its agent's conversation in the loop's worktree
///
/// It waits for the round to end. The loop sends nothing until you leave, then records what you
/// changed as yours and goes on. With a `command` agent you get a shell.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// Stop the round that is under way
    #[arg(long)]
    now: bool,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let mut summary = session.find(args.which).await?;
    let id = summary.id;
    if matches!(summary.kind, Kind::Fix | Kind::Review) {
        return Err(invalid(format!(
            "loop {id} is a {} loop, which keeps no conversation",
            summary.kind
        ))
        .hint(format!("`rlctl logs {id}` has its transcripts")));
    }
    let was_going = summary.state != State::Paused;
    if was_going {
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
    if Exit::of_loop(&summary) == Exit::StillGoing {
        session.call(&method::Resume::new(id, session.env.clone())).await?;
        return Ok(Exit::StillGoing);
    }

    // Not through `call`, which would disarm the environment as if it were to be shown.
    let attach = method::Attach::new(id, session.env.clone());
    let visit = visit(session.client().await?.call(&attach).await?).await;
    let goes_on = was_going && summary.pause == Some(Pause::User);
    summary = session.ask(&method::Detach::new(id, session.env.clone())).await?;
    if goes_on {
        summary = session.call(&method::Resume::new(id, session.env.clone())).await?;
    }
    visit?;
    session.print(&summary, |page| show::brief(page, &summary))?;
    Ok(Exit::Success)
}

async fn visit(Attachment { command, cwd, env, lock, .. }: Attachment) -> Result<()> {
    // Ctrl-C is the conversation's, and must not end this process first.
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
