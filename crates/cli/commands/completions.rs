use clap::{Command, CommandFactory};
use clap_complete::Shell;

use crate::args::Cli;
use crate::{Result, Session};

/// Print a shell completion script
///
/// For bash, put `source <(rlctl completions bash)` in ~/.bashrc.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The shell
    #[arg(value_enum, ignore_case = true)]
    shell: Shell,
}

pub fn run(session: &Session, args: Args) -> Result<()> {
    // Not straight to stdout, where a closed pipe would make it panic.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut visible(Cli::command()), "rlctl", &mut script);
    session.print_file(&script)
}

/// `command` without its hidden flags, which the generators would offer. Clap cannot take a flag
/// away, so a command that has any is made anew.
fn visible(command: Command) -> Command {
    let command = command.mut_subcommands(visible);
    if !command.get_arguments().any(|arg| arg.is_hide_set()) {
        return command;
    }
    let name: &'static str = command.get_name().to_owned().leak();
    Command::new(name)
        .about(command.get_about().cloned().unwrap_or_default())
        .args(command.get_arguments().filter(|arg| !arg.is_hide_set()).cloned())
        .subcommands(command.get_subcommands().cloned())
}
