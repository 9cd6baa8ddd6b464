//! The `rlctl` binary: the command line, and the entry points of the daemon, the run shim and the
//! ACP bridge.

mod args;
mod commands;
mod demo;
mod exit;
mod export;
mod flags;
mod follow;
mod help;
mod last_seen;
mod lsp;
mod mcp;
mod prompt;
mod remote;
mod session;
mod show;
mod terminal;
mod ui;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};
use rlctl_agents::acp_bridge;
use rlctl_protocol::{Error, ErrorKind};

use crate::args::Cli;
use crate::exit::Exit;
use crate::session::Session;
use crate::terminal::Format;

type Result<T, E = Error> = std::result::Result<T, E>;

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().collect();
    match &args[..] {
        [_, first, dir] if first == rlctl_daemon::SHIM_ARGUMENT => {
            return rlctl_process::run_shim(Path::new(dir));
        }
        [_, first, program, args @ ..] if first == acp_bridge::ARGUMENT => {
            return acp_bridge::run(program, args);
        }
        [_, first, pace @ ..] if first == demo::agent::ARGUMENT => return demo::agent::run(pace),
        _ => {}
    }

    let matches = help::command().try_get_matches_from(&args);
    let (format, result) = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => (cli.format(), commands::run(cli)),
        Err(error) if error.use_stderr() && args.iter().any(|arg| arg == "--json") => {
            let error = usage(&error);
            let result =
                if is_review(&args) { commands::review::refuse(&error) } else { Err(error) };
            (Format::Json, result)
        }
        Err(error) => error.exit(),
    };
    let exit = result.unwrap_or_else(|error| {
        terminal::report(format, &error);
        Exit::of_error(&error)
    });
    ExitCode::from(exit as u8)
}

/// Whether a command line that has a usage error was meant for `rlctl review`.
fn is_review(args: &[OsString]) -> bool {
    let matches = Cli::command().ignore_errors(true).try_get_matches_from(args);
    matches.is_ok_and(|matches| matches.subcommand_name() == Some("review"))
}

fn usage(error: &clap::Error) -> Error {
    let text = error.to_string();
    let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    Error::new(ErrorKind::InvalidInput, cause.trim()).hint("`--help` describes the command")
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

fn failed(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Failed, message)
}

/// A git or config error as the daemon would report it.
fn reported(error: impl Into<rlctl_daemon::Error>) -> Error {
    error.into().into()
}
