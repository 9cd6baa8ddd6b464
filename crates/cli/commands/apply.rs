use rlctl_protocol::method;

use crate::flags::Which;
use crate::{Result, Session, show};

/// Apply a loop's changes to your branch
///
/// The branch need not be checked out. If it has new commits, the changes are replayed on top. On a
/// conflict nothing changes. If the loop ran on uncommitted work, its fixes stay uncommitted too.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    let id = session.id_with_changes(args.which).await?;
    let delivered = session.ask(&method::Apply::new(id, session.env.clone())).await?;
    session.print(&delivered, |page| show::applied(page, &delivered))
}
