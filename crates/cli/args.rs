//! The command line. A command's flags and help are in its own file.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::commands::*;
use crate::terminal::Format;

/// Runs coding agents that review a branch, fix its bugs and run its tests.
///
/// One such job is called a loop. With no command, lists this repository's loops.
#[derive(Debug, Parser)]
#[command(name = "rlctl", version, max_term_width = 100)]
pub struct Cli {
    /// Run as if started in this folder
    #[arg(short = 'C', global = true, value_name = "DIR", help_heading = "Global options")]
    pub dir: Option<PathBuf>,

    /// Run on another machine, over ssh; -C names a folder there [default: $RLCTL_HOST]
    #[arg(long, global = true, value_name = "USER@HOST", help_heading = "Global options")]
    pub host: Option<String>,

    /// Print only JSON: one value, or one per line for a stream
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,

    #[command(subcommand)]
    pub command: Option<Command>,
}

impl Cli {
    pub fn format(&self) -> Format {
        if self.json { Format::Json } else { Format::Text }
    }
}

// In the order of `rlctl --help`, which `help.rs` divides into groups.
#[derive(Debug, Subcommand)]
pub enum Command {
    Start(Box<start::Args>),
    Review(Box<review::Args>),
    Status(status::Args),
    Result(result::Args),
    Diff(diff::Args),
    Apply(apply::Args),
    Fix(Box<fix::Args>),
    Ui(ui::Args),
    Until(Box<until::Args>),
    Every(Box<every::Args>),
    Queue(Box<queue::Args>),
    Attach(attach::Args),
    Watch(watch::Args),
    Wait(wait::Args),
    Logs(logs::Args),
    Report(report::Args),
    Pause(pause::Args),
    Resume(resume::Args),
    Cancel(cancel::Args),
    Edit(edit::Args),
    Steer(steer::Args),
    Push(push::Args),
    Comment(comment::Args),
    Undo(undo::Args),
    Drop(drop::Args),
    Dismiss(dismiss::Args),
    Discard(discard::Args),
    Init(init::Args),
    Demo(demo::Args),
    Doctor(doctor::Args),
    Config(config::Args),
    Gc(gc::Args),
    Daemon(daemon::Args),
    Completions(completions::Args),
    Man(man::Args),
    Gate(gate::Args),
    Mcp(mcp::Args),
    Lsp(lsp::Args),
    Rpc(rpc::Args),
}
