use rlctl_protocol::{Kind, method};

use crate::flags::WhichFinding;
use crate::{Result, Session, show};

/// Remove one finding's fix from a loop, and run the check again
///
/// No loop makes that fix again until the finding's code changes, or you ask with `rlctl fix`.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: WhichFinding,
}

pub async fn run(session: &Session, Args { target }: Args) -> Result<()> {
    let id =
        session.id_with_finding_among(target.which()?, &target.finding, vec![Kind::Fix]).await?;
    let summary =
        session.call(&method::DropFix::new(id, target.finding, session.env.clone())).await?;
    session.print(&summary, |page| {
        page.line("The fix was dropped.");
        show::brief(page, &summary);
    })
}
