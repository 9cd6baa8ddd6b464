use crate::terminal::{self, Format};
use crate::{Exit, Result, Session, mcp};

/// Run an MCP server, so that an agent can start reviews and loops
///
/// It uses stdin and stdout. When they close, its analyses are cancelled; fix loops continue.
#[derive(Debug, clap::Args)]
pub struct Args {}

pub async fn run(session: &Session) -> Result<Exit> {
    let home = session.home().clone();
    let session = Session::new(home, session.cwd.clone(), session.env.clone(), Format::Json)?;
    let Err(error) = mcp::serve(session).await else {
        return Ok(Exit::Success);
    };
    // Always as text: a JSON error would go to stdout, which carries the protocol.
    terminal::report(Format::Text, &error);
    Ok(Exit::of_error(&error))
}
