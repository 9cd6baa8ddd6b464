use rlctl_protocol::method;

use crate::exit::Exit;
use crate::flags::Which;
use crate::session::Session;
use crate::{Result, show};

/// Bring a loop's fixes to its branch, and push them
///
/// Your hooks and credentials apply. The push is never forced: if the remote has moved, both sides
/// are kept.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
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
    })?;
    Ok(Exit::Success)
}
