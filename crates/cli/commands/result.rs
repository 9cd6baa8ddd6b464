use rlctl_protocol::method;

use crate::Result;
use crate::exit::Exit;
use crate::export::Export;
use crate::flags::Which;
use crate::session::Session;
use crate::show::{self, Length};

/// Give a loop's account: what it fixed, what it left and why, and what it cost
///
/// Exits as the loop ended.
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
    session.print(&result, |page| show::account(page, &result, length))?;
    Ok(Exit::of_loop(&result.summary))
}
