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
    /// The commit message for a prompt loop's work [default: the agent's]
    #[arg(short, long, value_name = "TEXT")]
    message: Option<String>,
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    let id = session.id_with_changes(args.which).await?;
    let mut apply = method::Apply::new(id, session.env.clone());
    apply.message = args.message;
    let delivered = session.ask(&apply).await?;
    session.print(&delivered, |page| show::applied(page, &delivered))
}
