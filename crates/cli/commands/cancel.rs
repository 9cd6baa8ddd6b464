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
    let it = session.ask(&method::Cancel::new(session.id(args.which).await?)).await?;
    session.print(&it, |page| show::brief(page, &it))?;
    Ok(Exit::Success)
}
