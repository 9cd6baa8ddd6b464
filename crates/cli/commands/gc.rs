use indicatif::HumanBytes;
use rlctl_protocol::method;

use crate::{Result, Session, show};

/// Delete old transcripts and unused worktrees
///
/// Unapplied fixes, findings and cost totals are kept. The daemon also does this by itself.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Delete the transcripts of loops that ended this long ago; 0 for all [default: keep_for]
    #[arg(long, value_name = "DURATION")]
    older_than: Option<String>,
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    let mut gc = method::Gc::new();
    gc.older_than = args.older_than;
    let swept = session.ask(&gc).await?;
    session.print(&swept, |page| {
        if (swept.bytes, swept.transcripts, swept.worktrees) == (0, 0, 0) {
            return page.line("Nothing is old enough to delete. `--older-than` sets the age.");
        }
        page.line(format!(
            "Freed {}: the transcripts of {}, and {}.",
            HumanBytes(swept.bytes),
            show::count(swept.transcripts, "loop"),
            show::count(swept.worktrees, "worktree"),
        ));
    })
}
