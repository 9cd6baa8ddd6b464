use rlctl_protocol::{Kind, Loop, method};

use crate::flags::Which;
use crate::terminal::Page;
use crate::{Result, Session};

/// Give up a loop and its unapplied changes
///
/// The loop is cancelled if it is running, and leaves `rlctl status`. No later loop starts from its
/// fixes. Whatever was applied stays on your branch.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    let id = session.id_with_changes(args.which).await?;
    let summary = session.ask(&method::Discard::new(id)).await?;
    session.print(&summary, |page| discarded(page, &summary))
}

fn discarded(page: &mut Page, summary: &Loop) {
    let id = summary.id;
    if !summary.changed || summary.applied || summary.plan.in_place.is_some() {
        return page.line(format!("Discarded loop {id}, which had nothing left to apply."));
    }
    page.line(format!(
        "Discarded loop {id} and its unapplied {}. If you change your mind, `rlctl diff {id}` shows \
         the patch until the loop's old files are cleaned up.",
        if summary.kind == Kind::Fix { "fixes" } else { "work" }
    ));
}
