use rlctl_protocol::{Env, LoopId, method};

use crate::exit::Exit;
use crate::flags::{self, Which, unless_default};
use crate::session::Session;
use crate::{Result, invalid, show};

/// Change a loop's caps, commands, prompt, interval or queue, without stopping it
///
/// A run that is under way keeps what it was given. To change a fix loop's commands, pause it first.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// The new prompt of an until or every loop
    #[arg(long, value_name = "TEXT")]
    prompt: Option<String>,
    /// The new interval of an every loop
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    interval: Option<String>,
    /// Add a prompt to the end of a queue; can be repeated
    #[arg(long, value_name = "PROMPT")]
    add: Vec<String>,
    /// Remove the prompts of a queue that are not running, before any --add
    #[arg(long)]
    clear: bool,
    /// Let the agent run this too; can be repeated
    #[arg(long, value_name = "CMD")]
    allow: Vec<String>,
    #[command(flatten)]
    check: flags::Check,
    #[command(flatten)]
    setup: flags::Setup,
    #[command(flatten)]
    limits: flags::Limits,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let id = session.id(args.which).await?;
    let it = session.call(&args.params(id, session.env.clone())?).await?;
    session.print(&it, |page| {
        show::plan(page, &it);
        show::next(page, &it);
    })?;
    Ok(Exit::Success)
}

impl Args {
    pub fn params(self, id: LoopId, env: Env) -> Result<method::Edit> {
        let mut edit = method::Edit::new(id, env);
        let unchanged = edit.clone();
        (edit.prompt, edit.interval) = (self.prompt, self.interval);
        (edit.queue, edit.add) = (self.clear.then(Vec::new), unless_default(self.add));
        (edit.check, edit.setup) = (self.check.option(), self.setup.option());
        (edit.allow, edit.limits) = (unless_default(self.allow), self.limits.option());
        if edit == unchanged {
            return Err(invalid("nothing to change").hint("`rlctl edit --help` lists what can be"));
        }
        Ok(edit)
    }
}
