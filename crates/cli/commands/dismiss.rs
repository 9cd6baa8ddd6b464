use rlctl_protocol::{Kind, method};

use crate::flags::WhichFinding;
use crate::{Result, Session};

/// Ignore a finding on this branch until its code changes
///
/// The finding can be a fix loop's or a review's.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: WhichFinding,
    /// The reason, which later reviewers are shown
    #[arg(long, value_name = "TEXT")]
    why: String,
}

pub async fn run(session: &Session, Args { target, why }: Args) -> Result<()> {
    let id = session.id_with_finding(target.which()?, &target.finding).await?;
    let finding = target.finding.to_uppercase();
    let summary = session.ask(&method::Dismiss::new(id, target.finding, why)).await?;
    session.print(&summary, |page| {
        if summary.kind == Kind::Review {
            page.line(format!("Dismissed {finding} of review {id}, whose decision stands."));
            page.line("Later reviewers are told why, and it blocks no fix loop until its code changes.");
        } else {
            page.line(format!(
                "Dismissed {finding} of loop {id}. It blocks no loop on this branch until its code changes."
            ));
        }
    })
}
