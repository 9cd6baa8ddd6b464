use rlctl_protocol::PromptOptions;

use crate::{Exit, Result, Session, prompt};

/// Repeat a prompt until the work is done
///
/// The work is done when the check passes and a second agent confirms the --evaluate criteria,
/// whichever of the two are set. The working agent's own claim is not enough.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: prompt::Source,
    /// Criteria that a second, read-only agent must confirm
    #[arg(long, value_name = "CRITERIA")]
    evaluate: Option<String>,
    #[command(flatten)]
    flags: prompt::Flags,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let mut options = PromptOptions::default();
    options.prompt = args.source.read(session)?;
    options.evaluate = args.evaluate;
    prompt::start(session, args.flags, options).await
}
