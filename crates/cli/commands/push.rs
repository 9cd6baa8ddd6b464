use rlctl_protocol::method;

use crate::flags::Which;
use crate::{Result, Session, show};

/// Apply a loop's changes to your branch, and push it
///
/// Your git hooks and credentials are used. The push is never forced: if the remote has new
/// commits, nothing is changed on either side.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    let id = session.id_with_changes(args.which).await?;
    let was_applied = session.ask(&method::Status::new(id)).await?.applied;
    let summary = session.ask(&method::Push::new(id, session.env.clone())).await?;
    session.print(&summary, |page| {
        if summary.applied && !was_applied {
            page.line(format!(
                "Applied {} to {}.",
                show::work(&summary),
                show::destination(&summary)
            ));
        }
        page.line(format!("Pushed to {}.", summary.pushed_to.as_deref().unwrap_or("the remote")));
        if summary.comment_url.is_some() {
            page.line(format!("`rlctl comment {id}` brings the comment up to date."));
        }
    })
}
