use rlctl_protocol::method;

use crate::exit::Exit;
use crate::flags::Which;
use crate::session::Session;
use crate::{Result, show};

/// Take back the fixes that a loop applied
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let id = session.id_with_changes(args.which).await?;
    let delivered = session.call(&method::Undo::new(id, session.env.clone())).await?;
    session.print(&delivered, |page| show::undone(page, &delivered))?;
    Ok(Exit::Success)
}
