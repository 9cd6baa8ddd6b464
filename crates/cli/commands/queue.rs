use std::path::PathBuf;

use rlctl_protocol::PromptOptions;

use crate::{Exit, Result, Session, flags, prompt};

/// Run a list of prompts in order, one per round
///
/// `rlctl edit --add PROMPT` adds one while the loop runs.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// What the agent is to do
    #[arg(value_name = "PROMPT", required_unless_present = "file")]
    prompts: Vec<String>,
    /// Read more prompts from this file (- for stdin): one per line, or separated by --- lines
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
    /// Start again after the last prompt, until a limit is reached
    #[arg(long)]
    repeat: bool,
    #[command(flatten)]
    flags: prompt::Flags,
}

pub async fn run(session: &Session, mut args: Args) -> Result<Exit> {
    if let Some(file) = &args.file {
        args.prompts.extend(prompt::split(&prompt::read(session, file)?));
    }
    let mut options = PromptOptions::default();
    options.prompts = Some(args.prompts);
    options.repeat = flags::unless_default(args.repeat);
    prompt::start(session, args.flags, options).await
}
