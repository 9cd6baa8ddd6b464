use std::path::PathBuf;

use rlctl_protocol::PromptOptions;

use crate::exit::Exit;
use crate::session::Session;
use crate::{Result, flags, prompt};

/// Run prompts in order, one to a round
///
/// `rlctl edit --add PROMPT` adds one while the loop runs.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// What the agent is to do
    #[arg(value_name = "PROMPT", required_unless_present = "file")]
    prompts: Vec<String>,
    /// Read more from this file, or from stdin for -: one to a line, unless lines of --- part them
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
    /// Start again after the last prompt, until a cap ends the loop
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
