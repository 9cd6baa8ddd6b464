use rlctl_protocol::{Kind, method};

use crate::Result;
use crate::exit::Exit;
use crate::flags::Which;
use crate::session::Session;
use crate::terminal::{self, Format};

/// Write the branch's account as one comment on its pull request
///
/// The comment is edited in place from then on. Secrets and local paths are removed from it.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// Print the comment, and post nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let id = match args.which.id {
        Some(id) => id,
        None => session.latest(Some(vec![Kind::Fix])).await?.id,
    };
    let mut call = method::Comment::new(id, session.env.clone());
    call.dry_run = args.dry_run.then_some(true);
    let comment = session.ask(&call).await?;
    match &comment.url {
        None if session.format == Format::Text => terminal::print(comment.body.as_bytes())?,
        url => session.print(&comment, |page| {
            page.line(format!("The comment is at {}", url.as_deref().unwrap_or_default()));
        })?,
    }
    Ok(Exit::Success)
}
