//! What `until`, `every` and `queue` have in common.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rlctl_protocol::PromptOptions;

use crate::commands::start;
use crate::flags::{self, unless_default};
use crate::{Exit, Result, Session, invalid, reported};

const MAX_FILE_BYTES: u64 = 2 << 20;

/// One prompt, given either way.
#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
pub struct Source {
    /// What the agent is to do
    prompt: Option<String>,
    /// Read the prompt from this file, or from stdin for -
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
}

impl Source {
    pub fn read(self, session: &Session) -> Result<Option<String>> {
        self.file.map_or(Ok(self.prompt), |file| read(session, &file).map(Some))
    }
}

#[derive(Debug, clap::Args)]
pub struct Flags {
    /// Follow the loop until it ends; the exit code tells how it went
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    commands: flags::Commands,
    /// Files whose change pauses the loop; can be repeated
    #[arg(long, value_name = "GLOB")]
    protect: Vec<String>,
    /// Make a commit after each round
    #[arg(long)]
    checkpoint: bool,
    /// Pause between rounds
    #[arg(long)]
    ask: bool,
    /// Work in the current folder, which need not be a repository
    #[arg(long, conflicts_with_all = ["apply", "push"])]
    in_place: bool,
    /// Apply the work when the loop completes, or at its limit if nothing else can end it
    #[arg(long)]
    apply: bool,
    /// Like --apply, then push. The push is never forced
    #[arg(long)]
    push: bool,

    /// claude, codex, opencode, gemini or an agent from your config
    #[arg(long, value_name = "NAME", help_heading = "Agent")]
    agent: Option<String>,
    /// The agent's model
    #[arg(long, help_heading = "Agent")]
    model: Option<String>,
    /// The agent's reasoning effort
    #[arg(long, value_name = "LEVEL", help_heading = "Agent")]
    reasoning_effort: Option<String>,
    /// Start each round in a new conversation, as `until` does by default
    #[arg(long, overrides_with = "converse", help_heading = "Agent")]
    fresh: bool,
    /// Continue one conversation, as `every` and `queue` do by default
    #[arg(long = "continue", overrides_with = "fresh", help_heading = "Agent")]
    converse: bool,

    #[command(flatten)]
    limits: flags::Limits,
}

/// Adds the shared flags to `options`, which holds those of one kind of loop, and starts the loop.
pub async fn start(session: &Session, flags: Flags, mut options: PromptOptions) -> Result<Exit> {
    options.check = flags.commands.check.option();
    options.setup = flags.commands.setup.option();
    options.protect = unless_default(flags.protect);
    options.allow = unless_default(flags.commands.allow);
    options.checkpoint = unless_default(flags.checkpoint);
    options.ask = unless_default(flags.ask);
    options.in_place = unless_default(flags.in_place);
    options.deliver = flags::deliver(flags.apply, flags.push);
    options.agent = flags.agent;
    options.model = flags.model;
    options.effort = flags.reasoning_effort;
    options.converse = (flags.fresh || flags.converse).then_some(flags.converse);
    options.limits = flags.limits.option();

    start::launch(session, options, flags.wait).await
}

pub fn read(session: &Session, file: &Path) -> Result<String> {
    let name = file.to_string_lossy();
    if let Some(host) = session.connector.host().filter(|_| name != "-") {
        return Err(invalid(format!("`--file` cannot read a file on {host}"))
            .hint("send one from this machine with `--file - < PATH`"));
    }
    let mut bytes = Vec::new();
    let source: io::Result<Box<dyn Read>> = match &*name {
        "-" => Ok(Box::new(io::stdin())),
        _ => std::fs::File::open(session.cwd.join(file)).map(|file| Box::new(file) as _),
    };
    if let Err(error) =
        source.and_then(|source| source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
    {
        return Err(invalid(format!("cannot read {name}: {error}"))
            .hint("give its path from the folder that you are in"));
    }
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(invalid(format!("{name} is over the limit of {} MiB", MAX_FILE_BYTES >> 20)));
    }
    rlctl_config::decode(&name, &bytes).map_err(reported)
}

/// Splits a file into prompts: at `---` lines if it has any, and otherwise one per line.
pub fn split(text: &str) -> Vec<String> {
    let lines: Vec<_> = text.lines().collect();
    let is_rule = |line: &&str| line.trim() == "---";
    let prompts: Vec<String> = if lines.iter().any(is_rule) {
        lines.split(is_rule).map(|lines| lines.join("\n")).collect()
    } else {
        lines.into_iter().map(Into::into).collect()
    };
    let trimmed = prompts.iter().map(|prompt| prompt.trim().to_owned());
    trimmed.filter(|prompt| !prompt.is_empty()).collect()
}
