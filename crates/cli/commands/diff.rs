use base64::prelude::{BASE64_STANDARD, Engine};
use console::Term;
use rlctl_protocol::method;

use crate::flags::{self, Which};
use crate::terminal::{self, Format};
use crate::{Result, Session, failed, invalid, show};

/// Show what a loop changed
///
/// In a pipe the patch keeps its exact bytes, so `git apply` takes it.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The loop's id [default: the current branch's latest loop]
    id: Option<String>,
    /// Only the fix of this finding, such as F2
    finding: Option<String>,
    /// Only what this round changed
    #[arg(long, value_name = "N")]
    round: Option<u32>,
    /// Only list the changed files, with the number of lines added and removed
    #[arg(long)]
    stat: bool,
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    let (id, finding) = match (args.id, args.finding) {
        (Some(finding), None) if finding.starts_with(['F', 'f']) => (None, Some(finding)),
        both => both,
    };
    let id = id.as_deref().map(flags::loop_id).transpose().map_err(invalid)?;
    let mut diff = method::Diff::new(session.id_with_changes(Which { id }).await?);
    diff.finding = finding;
    diff.round = args.round;
    diff.stat = flags::unless_default(args.stat);
    diff.env = Some(session.env.clone());
    let patch = session.client().await?.call_again_if_lost(&diff).await?;
    if session.format == Format::Json {
        terminal::print_json(&patch)?;
    } else if args.stat {
        let patch = session.received(patch)?;
        session.say(|page| show::stat(page, &patch.files))?;
    } else if Term::stdout().is_term() {
        let text = show::patch(terminal::plain(&patch.diff).lines());
        let none = format!("Loop {} has changed nothing.\n", diff.id);
        terminal::print(if text.is_empty() { none } else { text }.as_bytes())?;
    } else if let Some(bytes) = patch.base64 {
        let bytes = BASE64_STANDARD.decode(bytes);
        terminal::print(&bytes.map_err(|error| failed(format!("malformed reply: {error}")))?)?;
    } else {
        terminal::print(patch.diff.as_bytes())?;
    }
    Ok(())
}
