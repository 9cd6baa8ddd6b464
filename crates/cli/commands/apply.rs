use rlctl_protocol::method;

use crate::exit::Exit;
use crate::flags::Which;
use crate::session::Session;
use crate::{Result, show};

/// Bring a loop's fixes or work to its branch
///
/// The branch may be checked out here, elsewhere or nowhere. If it has moved, the fixes are
/// replayed on top. On a conflict nothing changes. After a loop on uncommitted work, the fixes
/// stay uncommitted too.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let id = session.id_with_changes(args.which).await?;
    let delivered = session.ask(&method::Apply::new(id, session.env.clone())).await?;
    session.print(&delivered, |page| show::applied(page, &delivered))?;
    Ok(Exit::Success)
}
