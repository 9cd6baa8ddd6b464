//! The arguments that several commands take.

use rlctl_config::{parse_dollars, parse_duration};
use rlctl_protocol::{Command, LimitOptions, LoopId};

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Which {
    /// The loop [default: the current branch's latest]
    #[arg(value_parser = loop_id)]
    pub id: Option<LoopId>,
}

pub fn loop_id(text: &str) -> Result<LoopId, String> {
    text.parse().map_err(|_| format!("a loop's id is a number, not {text:?}; `rlctl` lists them"))
}

#[derive(Debug, clap::Args)]
pub struct Check {
    /// The project's tests, as a shell command
    #[arg(long, value_name = "CMD", overrides_with = "no_check")]
    check: Option<String>,
    /// Run no check
    #[arg(long, overrides_with = "check")]
    no_check: bool,
}

impl Check {
    pub fn option(self) -> Option<Command> {
        command(self.check, self.no_check)
    }
}

#[derive(Debug, clap::Args)]
pub struct Setup {
    /// Prepares the worktree, such as `npm ci`
    #[arg(long, value_name = "CMD", overrides_with = "no_setup")]
    setup: Option<String>,
    /// Run no setup
    #[arg(long, overrides_with = "setup")]
    no_setup: bool,
}

impl Setup {
    pub fn option(self) -> Option<Command> {
        command(self.setup, self.no_setup)
    }
}

#[derive(Debug, clap::Args)]
pub struct BlockOn {
    /// The lowest severity that blocks
    #[arg(long, value_name = "SEVERITY", ignore_case = true)]
    #[arg(value_parser = ["info", "low", "medium", "high", "critical", "never"])]
    pub block_on: Option<String>,
}

pub fn command(line: Option<String>, none: bool) -> Option<Command> {
    line.map(Command::Line).or(none.then_some(Command::Flag(false)))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum OnFailure {
    #[default]
    Block,
    Allow,
}

/// The limits that every kind of loop has.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct Caps {
    /// Spend for the loop
    #[arg(long, value_name = "DOLLARS", value_parser = dollars, allow_hyphen_values = true)]
    max_cost: Option<f64>,
    /// Running time for the loop, such as 90s, 10m or 2h
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    max_time: Option<String>,
    /// Time for one run of an agent or a command
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    run_timeout: Option<String>,
    /// How long an agent may print nothing
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    idle_timeout: Option<String>,
}

impl Caps {
    pub fn options(self) -> LimitOptions {
        let mut limits = LimitOptions::default();
        limits.max_cost = self.max_cost;
        limits.max_time = self.max_time;
        limits.run_timeout = self.run_timeout;
        limits.idle_timeout = self.idle_timeout;
        limits
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// Rounds for the loop
    #[arg(long, value_name = "N", value_parser = count, allow_hyphen_values = true)]
    max_rounds: Option<u32>,
    #[command(flatten)]
    caps: Caps,
    /// Time that the loop may wait on an agent's usage limit
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    max_wait: Option<String>,
    /// Reviews that each line must have had before a fix loop converges
    #[arg(long, value_name = "N", value_parser = count, allow_hyphen_values = true)]
    clean_reviews: Option<u32>,
}

impl Limits {
    pub fn option(self) -> Option<LimitOptions> {
        let mut limits = self.caps.options();
        limits.max_rounds = self.max_rounds;
        limits.max_wait = self.max_wait;
        limits.clean_reviews = self.clean_reviews;
        unless_default(limits)
    }
}

pub fn deliver(apply: bool, push: bool) -> Option<String> {
    push.then_some("push").or(apply.then_some("apply")).map(Into::into)
}

/// What the user did not give stays off the wire.
pub fn unless_default<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}

fn count(text: &str) -> Result<u32, &'static str> {
    text.trim().parse().ok().filter(|&count| count > 0).ok_or("expected a whole number from 1 up")
}

fn dollars(text: &str) -> Result<f64, String> {
    parse_dollars(text).map(|usd| usd.dollars())
}

pub fn duration(text: &str) -> Result<String, String> {
    parse_duration(text).map(|_| text.to_owned())
}
