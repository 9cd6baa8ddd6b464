use rlctl_protocol::PromptOptions;

use crate::exit::Exit;
use crate::session::Session;
use crate::{Result, prompt};

/// Keep an agent on a prompt until the work is verifiably done
///
/// Done means that the check passes and the evaluator agrees, whichever of the two are set. The
/// agent's own word is only a claim.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: prompt::Source,
    /// What a fresh, read-only agent must find to be true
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
