use rlctl_protocol::method;

use crate::flags::Which;
use crate::{Result, Session, show};

/// Remove a loop's applied changes from your branch
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    let id = session.id_to_undo(args.which).await?;
    let delivered = session.call(&method::Undo::new(id, session.env.clone())).await?;
    session.print(&delivered, |page| show::undone(page, &delivered))
}
