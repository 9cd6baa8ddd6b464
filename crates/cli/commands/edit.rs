use rlctl_protocol::{Env, LoopId, method};

use crate::flags::{self, Which, unless_default};
use crate::{Result, Session, invalid, show};

/// Change a loop's limits, commands, prompt, interval or queue
///
/// Runs that have started are not affected. To change a fix loop's commands, pause it first.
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
    #[command(flatten)]
    commands: flags::Commands,
    #[command(flatten)]
    limits: flags::Limits,
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    let id = session.id(args.which).await?;
    let summary = session.call(&args.params(id, session.env.clone())?).await?;
    session.print(&summary, |page| {
        show::plan(page, &summary);
        show::next(page, &summary);
    })
}

impl Args {
    pub fn params(self, id: LoopId, env: Env) -> Result<method::Edit> {
        let mut edit = method::Edit::new(id, env);
        let unchanged = edit.clone();
        edit.prompt = self.prompt;
        edit.interval = self.interval;
        edit.queue = self.clear.then(Vec::new);
        edit.add = unless_default(self.add);
        edit.check = self.commands.check.option();
        edit.setup = self.commands.setup.option();
        edit.allow = unless_default(self.commands.allow);
        edit.limits = self.limits.option();
        if edit == unchanged {
            return Err(invalid("nothing to change").hint("`rlctl edit --help` lists what can be"));
        }
        Ok(edit)
    }
}
