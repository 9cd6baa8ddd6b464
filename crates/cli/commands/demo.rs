use std::time::Duration;

use console::{Term, style};
use rlctl_protocol::{FixOptions, method};

use crate::demo::Shop;
use crate::follow::{Detail, follow};
use crate::show::{self, Length};
use crate::terminal::{Format, Page, plain};
use crate::{Exit, Result, Session};

/// Try rlctl on a sample repository, with no account or cost
///
/// The agent is scripted, and calls no model. The daemon, the worktree, the check and the commits
/// are real. It all happens in a temporary folder, and touches none of your loops or settings.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Keep the folder, to try other commands on it
    #[arg(long)]
    keep: bool,
}

pub async fn run(outer: &Session, args: Args) -> Result<Exit> {
    let watched = outer.format == Format::Text && Term::stdout().is_term();
    let shop = Shop::build(&outer.env, Duration::from_millis(if watched { 400 } else { 0 }))?;
    let session = Session::new(shop.home(), shop.repo(), shop.env().clone(), outer.format)?;
    let exit = play(&session).await;
    if let Some(client) = session.connector.connect_if_running().await? {
        super::daemon::stop(&client).await?;
    }

    let kept = args.keep.then(|| shop.keep());
    session.say(|page| {
        page.blank();
        match kept {
            Some(folder) => {
                let folder = plain(&folder.to_string_lossy());
                page.line("To look around, and to stop the demo's daemon afterwards:");
                page.hang("  ", format!("cd {folder}/shop && export RLCTL_HOME={folder}/home"));
                page.hang("  ", "rlctl diff; rlctl logs; rlctl apply; rlctl daemon stop");
            }
            None => page.line(
                "The demo's folder is gone, so there is nothing to apply; `--keep` keeps it. \
                 On a branch of your own, run `rlctl start`.",
            ),
        }
    })?;
    exit
}

async fn play(session: &Session) -> Result<Exit> {
    session.say(|page| {
        page.line(format!(
            "This demo's agent is {}: it calls no model and costs nothing. \
             The daemon, the worktree, the check and the commits are real.",
            style("scripted").bold()
        ));
        page.blank();
    })?;
    let summary = session.begin(FixOptions::default()).await?;
    session.say(Page::blank)?;
    let detail = if session.format == Format::Json { Detail::Quiet } else { Detail::Text(0) };
    if follow(session, &summary, detail, None).await?.outcome.is_none() {
        session.ask(&method::Cancel::new(summary.id)).await?;
    }
    let result = session.ask(&method::GetResult::new(summary.id)).await?;
    session.print(&result, |page| {
        page.blank();
        show::loop_result(page, &result, Length::Brief);
    })?;
    Ok(Exit::of_loop(&result.summary))
}
