use crate::terminal::{self, Format};
use crate::{Exit, Result, Session, lsp};

/// Run a language server, so that an editor shows findings and their fixes
///
/// It uses stdin and stdout, and starts the daemon only for a command of yours.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Changes nothing. Some editors always pass it
    #[arg(long, hide = true)]
    stdio: bool,
}

pub async fn run(session: &Session) -> Result<Exit> {
    let Err(error) = lsp::serve(session).await else {
        return Ok(Exit::Success);
    };
    // Always as text: a JSON error would go to stdout, which carries the protocol.
    terminal::report(Format::Text, &error);
    Ok(Exit::of_error(&error))
}
