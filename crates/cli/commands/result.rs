use rlctl_protocol::method;

use crate::export::Export;
use crate::flags::Which;
use crate::show::{self, Length};
use crate::{Exit, Result, Session};

/// Show what a loop fixed, what it left and why, and what it cost
///
/// The exit code tells how the loop ended.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// Show the reviewer's whole text for every finding
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    export: Export,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let document = args.export.claim(session)?;
    let result = session.ask(&method::GetResult::new(session.id(args.which).await?)).await?;
    if let Some(document) = document {
        document.print(session, &result).await?;
    }
    let length = if args.full { Length::Full } else { Length::Brief };
    session.print(&result, |page| show::loop_result(page, &result, length))?;
    Ok(Exit::of_loop(&result.summary))
}
