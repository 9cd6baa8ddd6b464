use rlctl_protocol::{Scope, method};

use crate::exit::Exit;
use crate::flags::Which;
use crate::session::Session;
use crate::{Result, show};

/// Bring a loop's fixes or work to its branch
///
/// The branch may be checked out here, elsewhere or nowhere. If it has moved, the fixes are
/// replayed on top. On a conflict nothing changes. After a loop on uncommitted work, the fixes
/// stay uncommitted too.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let id = session.id_with_changes(args.which).await?;
    let delivered = session.ask(&method::Apply::new(id, session.env.clone())).await?;
    session.print(&delivered, |page| {
        let it = &delivered.summary;
        let fixes = show::work(it);
        let place = match it.plan.scope {
            Some(Scope::WorkingTree) => "your files, uncommitted",
            _ => it.branch.as_deref().unwrap_or("HEAD"),
        };
        if !delivered.moved {
            return page.line(format!("Nothing changed: {fixes} had already reached {place}."));
        }
        page.line(format!("Applied {fixes} to {place}. `rlctl undo {id}` reverses this."));
        if delivered.replayed {
            page.line(
                "The branch had moved, so the changes were replayed on top, where no check has run.",
            );
        }
    })?;
    Ok(Exit::Success)
}
