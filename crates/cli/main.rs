//! The `rlctl` binary: the command line, and the way into the daemon and the run shim.

mod args;
mod commands;
mod demo;
mod exit;
mod export;
mod flags;
mod follow;
mod last_seen;
mod mcp;
mod prompt;
mod remote;
mod session;
mod show;
mod terminal;
mod ui;

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use rlctl_protocol::{Error, ErrorKind};

use crate::args::Cli;
use crate::exit::Exit;
use crate::terminal::Format;

type Result<T, E = Error> = std::result::Result<T, E>;

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().collect();
    match &args[..] {
        [_, first, dir] if first == rlctl_daemon::SHIM_ARGUMENT => {
            return rlctl_process::run_shim(Path::new(dir));
        }
        [_, first, pace @ ..] if first == demo::agent::ARGUMENT => return demo::agent::run(pace),
        _ => {}
    }

    let (format, result) = match Cli::try_parse_from(&args) {
        Ok(cli) => (cli.format(), commands::run(cli)),
        Err(error) if error.use_stderr() && args.iter().any(|arg| arg == "--json") => {
            let is_review = args.iter().skip(1).take(4).any(|arg| arg == "review");
            let error = usage(&error);
            (Format::Json, if is_review { commands::review::refuse(&error) } else { Err(error) })
        }
        Err(error) => error.exit(),
    };
    let exit = result.unwrap_or_else(|error| {
        terminal::report(format, &error);
        Exit::of_error(&error)
    });
    ExitCode::from(exit as u8)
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
