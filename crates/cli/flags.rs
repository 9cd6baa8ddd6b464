//! The arguments that several commands take.

use rlctl_config::{parse_dollars, parse_duration};
use rlctl_protocol::{Command, LimitOptions, LoopId};

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Which {
    /// The loop's id [default: the current branch's latest loop]
    #[arg(value_parser = loop_id)]
    pub id: Option<LoopId>,
}

// A loop's id, if any, and then one of its findings.
#[derive(Debug, clap::Args)]
#[command(allow_missing_positional = true)]
pub struct WhichFinding {
    /// The loop's id [default: the current branch's latest loop that lists the finding]
    #[arg(value_parser = loop_id)]
    id: Option<LoopId>,
    /// The finding, such as F2
    pub finding: String,
}

impl WhichFinding {
    pub fn which(&self) -> crate::Result<Which> {
        // A number by itself is more likely a loop's id, with the finding forgotten.
        if self.id.is_none() && loop_id(&self.finding).is_ok() {
            return Err(
                crate::invalid("no finding is named").hint("name one with its F, such as F2")
            );
        }
        Ok(Which { id: self.id })
    }
}

pub fn loop_id(text: &str) -> Result<LoopId, String> {
    text.parse().map_err(|_| format!("a loop's id is a number, not {text:?}; `rlctl` lists them"))
}

#[derive(Debug, clap::Args)]
pub struct Check {
    /// The check: a shell command that runs the project's tests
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
    /// A shell command that prepares the worktree, such as `npm ci`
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

// The shell commands that a loop may run.
#[derive(Debug, clap::Args)]
pub struct Commands {
    #[command(flatten)]
    pub check: Check,
    #[command(flatten)]
    pub setup: Setup,
    /// A command that agents may run besides the check when they edit; can be repeated
    #[arg(long, value_name = "CMD")]
    pub allow: Vec<String>,
}

#[derive(Debug, clap::Args)]
pub struct BlockOn {
    /// The lowest severity of finding that must be fixed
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
    /// The most that the loop may spend
    #[arg(long, value_name = "DOLLARS", value_parser = dollars, allow_hyphen_values = true)]
    max_cost: Option<f64>,
    /// The longest that the loop may run, such as 90s, 10m or 2h
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    max_time: Option<String>,
    /// The time limit for one run of an agent or a command
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    run_timeout: Option<String>,
    /// Stop an agent that prints nothing for this long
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
    /// The most rounds that the loop may run
    #[arg(long, value_name = "N", value_parser = count, allow_hyphen_values = true)]
    max_rounds: Option<u32>,
    #[command(flatten)]
    caps: Caps,
    /// How long the loop may wait for an agent's usage limit to reset
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    max_wait: Option<String>,
    /// How many reviews each changed line needs before a fix loop can succeed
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

// The limits of `--until-green`.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct GreenLimits {
    /// How often an --until-green loop may push fixes [default: 3]
    #[arg(long, value_name = "N", value_parser = count, allow_hyphen_values = true)]
    max_pushes: Option<u32>,
    /// How long it may wait for CI after each push [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    max_ci_wait: Option<String>,
}

impl GreenLimits {
    pub fn added_to(self, others: Limits) -> Option<LimitOptions> {
        let mut limits = others.option().unwrap_or_default();
        limits.max_pushes = self.max_pushes;
        limits.max_ci_wait = self.max_ci_wait;
        unless_default(limits)
    }
}

pub fn deliver(apply: bool, push: bool) -> Option<String> {
    push.then_some("push").or(apply.then_some("apply")).map(Into::into)
}

/// `None` for a default value, so that an option the user did not set is not sent.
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
