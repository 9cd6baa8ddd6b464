//! Which machine a command is for, and which commands cannot run remotely.

use std::path::PathBuf;
use std::sync::OnceLock;

use rlctl_protocol::{Error, ErrorKind, NESTED_VARIABLE};

use crate::args::Command;
use crate::commands::daemon::{self, Action};
use crate::terminal::Format;
use crate::{Result, Session, invalid};

/// `rlctl --host HOST `, when a flag chose the host.
static PREFIX: OnceLock<String> = OnceLock::new();

enum Location {
    Anywhere,
    /// The command must be run on the host itself, for this reason.
    OnHost(&'static str),
    /// The command is always local, for this reason, and ignores `RLCTL_HOST`.
    Local(&'static str),
}

fn reach(command: &Command) -> Location {
    use Location::{Anywhere, Local, OnHost};
    match command {
        Command::Init(_) => OnHost("`init` tries commands in the repository and saves your config"),
        Command::Doctor(_) => OnHost("`doctor` probes the programs of the machine that it runs on"),
        Command::Config(_) => OnHost("`config` reads the files of the machine that it runs on"),
        Command::Attach(_) => OnHost("`attach` opens a conversation in the loop's worktree"),
        Command::Gate(args) if args.is_hook() => {
            Local("the Stop hook reviews its agent's own files")
        }
        Command::Gate(_) => OnHost("`gate` keeps its setting in the config beside the agent"),
        Command::Daemon(daemon::Args { action: Action::Install(_) }) => {
            OnHost("`daemon install` writes a service for the machine that it runs on")
        }
        Command::Daemon(daemon::Args { action: Action::Run(_) }) => {
            Local("`daemon run` is the daemon itself")
        }
        Command::Demo(_) => Local("`demo` has a repository and a daemon of its own"),
        Command::Lsp(_) => Local("`lsp` serves the files of the machine that it runs on"),
        Command::Mcp(_) => Local("`mcp` serves the worktrees of the machine that it runs on"),
        Command::Rpc(_) => Local("`rpc` is the far end of a connection"),
        Command::Completions(_) | Command::Man(_) => Local("the manual needs no daemon"),
        _ => Anywhere,
    }
}

/// The host that `command` is for, or `None` for this machine.
pub fn choose(flag: Option<String>, has_dir: bool, command: &Command) -> Result<Option<String>> {
    let reach = reach(command);
    let variable = std::env::var_os("RLCTL_HOST").map(|host| host.to_string_lossy().into_owned());
    // A shell's prompt is about the folder that the shell is in.
    let is_prompt = matches!(command, Command::Status(args) if args.short) && !has_dir;
    let variable = variable.filter(|_| !matches!(reach, Location::Local(_)) && !is_prompt);
    let Some(host) = flag.clone().or(variable.clone()).filter(|host| !host.is_empty()) else {
        if flag.is_some() && variable.is_some_and(|host| !host.is_empty()) {
            PREFIX.get_or_init(|| "rlctl --host '' ".into());
        }
        return Ok(None);
    };
    if let Location::OnHost(why) | Location::Local(why) = reach {
        let mut error = refusal(&host, why);
        // An agent would read exit code 2 (bad usage) as the hook blocking its stop.
        if matches!(command, Command::Gate(args) if args.is_hook()) {
            error.kind = ErrorKind::Failed;
        }
        return Err(error);
    }
    if flag.is_some() && flag != variable {
        PREFIX.get_or_init(|| format!("rlctl --host {host} "));
    }
    Ok(Some(host))
}

/// Opens a session on `host`. `dir` is a path there, so it is not checked here.
pub fn open(host: &str, dir: Option<PathBuf>, format: Format) -> Result<Session> {
    let env = rlctl_protocol::current_env();
    // The remote daemon cannot tell, since it gets none of this environment.
    if env.get(NESTED_VARIABLE).is_some_and(|nested| !nested.is_empty()) {
        return Err(Error::new(ErrorKind::Disabled, "a run of a loop cannot use a remote host")
            .hint("run this from your own shell"));
    }
    let cwd = dir.unwrap_or_else(|| ".".into());
    if cwd.to_str().is_none() {
        return Err(invalid(format!("cannot work in {}: its path is not UTF-8", cwd.display())));
    }
    let mut session = Session::new(rlctl_protocol::Home::from_env(&env)?, cwd, env, format)?;
    session.connector = session.connector.remote(host)?;
    Ok(session)
}

pub fn refusal(host: &str, why: &str) -> Error {
    invalid(format!("this cannot be done on {host} from here: {why}")).hint(format!(
        "log in with `ssh {host}` and run it there, or pass `--host ''` to mean this machine"
    ))
}

/// `command` as the user must type it. Without the host it would act on another loop of that id.
pub fn with_host(command: &str) -> String {
    match (PREFIX.get(), command.strip_prefix("rlctl ")) {
        (Some(prefix), Some(rest)) if !rest.starts_with("--host ") => format!("{prefix}{rest}"),
        _ => command.into(),
    }
}

/// `text` with each command that it quotes [`with_host`].
pub fn with_host_in(text: &str) -> String {
    let mut pieces = text.split('`');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| text + "`" + &with_host(piece))
}
