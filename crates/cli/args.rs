//! The command line. A command's flags and help are in its own file.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::commands::*;
use crate::terminal::Format;

/// Has coding agents review a branch, fix what is real, run the tests, and stop.
///
/// With no command, shows this repository's loops.
#[derive(Debug, Parser)]
#[command(name = "rlctl", version, max_term_width = 100)]
pub struct Cli {
    /// Work as if started in this folder
    #[arg(short = 'C', global = true, value_name = "DIR", help_heading = "Global options")]
    pub dir: Option<PathBuf>,

    /// Use the daemon of another machine, over ssh; -C is a folder there [default: $RLCTL_HOST]
    #[arg(long, global = true, value_name = "USER@HOST", help_heading = "Global options")]
    pub host: Option<String>,

    /// Print one JSON value and nothing else; a stream prints one per line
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

#[derive(Debug, Subcommand)]
pub enum Command {
    Start(Box<start::Args>),
    Review(Box<review::Args>),
    Until(Box<until::Args>),
    Every(Box<every::Args>),
    Queue(Box<queue::Args>),
    Status(status::Args),
    Ui(ui::Args),
    Result(result::Args),
    Wait(wait::Args),
    Watch(watch::Args),
    Logs(logs::Args),
    Diff(diff::Args),
    Cancel(cancel::Args),
    Pause(pause::Args),
    Resume(resume::Args),
    Edit(edit::Args),
    Steer(steer::Args),
    Attach(attach::Args),
    Apply(apply::Args),
    Push(push::Args),
    Comment(comment::Args),
    Undo(undo::Args),
    Drop(drop::Args),
    Dismiss(dismiss::Args),
    Gate(gate::Args),
    Mcp(mcp::Args),
    Rpc(rpc::Args),
    Init(init::Args),
    Doctor(doctor::Args),
    Config(config::Args),
    Demo(demo::Args),
    Report(report::Args),
    Gc(gc::Args),
    Daemon(daemon::Args),
    Completions(completions::Args),
    Man(man::Args),
}
