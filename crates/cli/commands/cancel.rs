use rlctl_protocol::method;

use crate::exit::Exit;
use crate::flags::Which;
use crate::session::Session;
use crate::{Result, show};

/// End a loop and its runs. The fixes that it has accepted are kept
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let summary = session.ask(&method::Cancel::new(session.id(args.which).await?)).await?;
    session.print(&summary, |page| show::brief(page, &summary))?;
    Ok(Exit::Success)
}
