//! One file per command.

pub mod apply;
pub mod attach;
pub mod cancel;
pub mod comment;
pub mod completions;
pub mod config;
pub mod daemon;
pub mod demo;
pub mod diff;
pub mod discard;
pub mod dismiss;
pub mod doctor;
pub mod drop;
pub mod edit;
pub mod every;
pub mod fix;
pub mod gate;
pub mod gc;
pub mod init;
pub mod logs;
pub mod lsp;
pub mod man;
pub mod mcp;
pub mod pause;
pub mod push;
pub mod queue;
pub mod report;
pub mod result;
pub mod resume;
pub mod review;
pub mod rpc;
pub mod start;
pub mod status;
pub mod steer;
pub mod ui;
pub mod undo;
pub mod until;
pub mod wait;
pub mod watch;

use crate::args::{Cli, Command};
use crate::{Exit, Result, Session, failed, last_seen, remote};

pub fn run(cli: Cli) -> Result<Exit> {
    let format = cli.format();
    let command = cli.command.unwrap_or(Command::Status(status::Args::default()));
    let host = remote::choose(cli.host, cli.dir.is_some(), &command)?;
    // The daemon makes its own runtime, once it has closed what it inherited.
    if let Command::Daemon(daemon::Args { action: daemon::Action::Run(args) }) = command {
        return daemon::serve(args);
    }
    let session = match host {
        Some(host) => remote::open(&host, cli.dir, format),
        None => Session::open(cli.dir, format),
    };
    let session = match (session, &command) {
        // A shell prompt runs `status --short` even in a deleted folder, and wants no error.
        (Err(_), Command::Status(args)) if args.short => {
            return status::say_short(format, None).map(|()| Exit::Success);
        }
        (session, _) => session?,
    };
    let runtime = runtime()?;
    let exit = runtime.block_on(dispatch(&session, command));
    // A read of stdin cannot be interrupted, and would hold up the exit.
    runtime.shutdown_background();
    exit
}

fn runtime() -> Result<tokio::runtime::Runtime> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| failed(format!("cannot start: {error}")))
}

async fn dispatch(session: &Session, command: Command) -> Result<Exit> {
    match command {
        Command::Start(args) => return start::run(session, *args).await,
        Command::Review(args) => return review::run(session, *args).await,
        Command::Fix(args) => return fix::run(session, *args).await,
        Command::Result(args) => return result::run(session, args).await,
        Command::Ui(_) => return ui::run(session).await,
        Command::Until(args) => return until::run(session, *args).await,
        Command::Every(args) => return every::run(session, *args).await,
        Command::Queue(args) => return queue::run(session, *args).await,
        Command::Attach(args) => return attach::run(session, args).await,
        Command::Watch(args) => return watch::run(session, args).await,
        Command::Wait(args) => return wait::run(session, args).await,
        Command::Resume(args) => return resume::run(session, args).await,
        Command::Init(args) => return init::run(session, args).await,
        Command::Demo(args) => return demo::run(session, args).await,
        Command::Doctor(_) => return doctor::run(session).await,
        Command::Gate(args) => return gate::run(session, args).await,
        Command::Lsp(_) => return lsp::run(session).await,
        Command::Mcp(_) => return mcp::run(session).await,
        Command::Rpc(args) => return rpc::run(session, args).await,
        // These have no exit codes of their own.
        Command::Status(args) => {
            let id = args.id;
            let shown = status::run(session, args).await;
            shown.or_else(|error| last_seen::show_instead(session, id, error))?;
        }
        Command::Diff(args) => diff::run(session, args).await?,
        Command::Apply(args) => apply::run(session, args).await?,
        Command::Logs(args) => logs::run(session, args).await?,
        Command::Report(args) => report::run(session, args).await?,
        Command::Pause(args) => pause::run(session, args).await?,
        Command::Cancel(args) => cancel::run(session, args).await?,
        Command::Edit(args) => edit::run(session, args).await?,
        Command::Steer(args) => steer::run(session, args).await?,
        Command::Push(args) => push::run(session, args).await?,
        Command::Comment(args) => comment::run(session, args).await?,
        Command::Undo(args) => undo::run(session, args).await?,
        Command::Drop(args) => drop::run(session, args).await?,
        Command::Dismiss(args) => dismiss::run(session, args).await?,
        Command::Discard(args) => discard::run(session, args).await?,
        Command::Config(args) => config::run(session, args)?,
        Command::Gc(args) => gc::run(session, args).await?,
        Command::Daemon(args) => daemon::run(session, args).await?,
        Command::Completions(args) => completions::run(session, args)?,
        Command::Man(args) => man::run(session, args)?,
    }
    Ok(Exit::Success)
}
