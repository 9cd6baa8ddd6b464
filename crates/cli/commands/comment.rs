use rlctl_protocol::{Kind, method};

use crate::flags::Which;
use crate::terminal::{self, Format};
use crate::{Result, Session};

/// Post the branch's results as a comment on its pull request
///
/// Later calls update the same comment. Secrets and local paths are removed from it. Review threads
/// that a loop has taken in get their replies too.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// Print the comment, and post nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    let id = session.id_among(args.which, Some(vec![Kind::Fix])).await?;
    let mut call = method::Comment::new(id, session.env.clone());
    call.dry_run = args.dry_run.then_some(true);
    let comment = session.ask(&call).await?;
    match &comment.url {
        None if session.format == Format::Text => terminal::print(comment.body.as_bytes())?,
        url => session.print(&comment, |page| {
            page.line(format!("The comment is at {}", url.as_deref().unwrap_or_default()));
        })?,
    }
    Ok(())
}
