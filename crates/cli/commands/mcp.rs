use crate::exit::Exit;
use crate::session::Session;
use crate::terminal::{self, Format};
use crate::{Result, mcp};

/// Serve second opinions and fix loops to an agent, over MCP on stdin and stdout
///
/// The analyses that a connection started are cancelled when it closes. Fix loops go on.
#[derive(Debug, clap::Args)]
pub struct Args {}

pub async fn run(session: &Session) -> Result<Exit> {
    let home = session.home().clone();
    let cwd = session.cwd.clone();
    let env = session.env.clone();
    let Err(error) = mcp::serve(Session::new(home, cwd, env, Format::Json)?).await else {
        return Ok(Exit::Success);
    };
    // As JSON it would go to stdout, which is the protocol's.
    terminal::report(Format::Text, &error);
    Ok(Exit::of_error(&error))
}
