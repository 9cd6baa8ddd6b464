use clap::CommandFactory;
use clap_complete::Shell;

use crate::Result;
use crate::args::Cli;
use crate::exit::Exit;
use crate::session::Session;

/// Print a script that completes rlctl's commands and flags in a shell
///
/// For bash, put `source <(rlctl completions bash)` in ~/.bashrc.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The shell
    #[arg(value_enum, ignore_case = true)]
    shell: Shell,
}

pub fn run(session: &Session, args: Args) -> Result<Exit> {
    // Not straight to stdout, where a closed pipe would make it panic.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "rlctl", &mut script);
    session.print_file(&script)?;
    Ok(Exit::Success)
}
