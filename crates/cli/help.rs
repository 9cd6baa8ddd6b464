//! The top-level help, which lists the commands in groups. Clap itself can only print one list.

use clap::{Command, CommandFactory};

use crate::args::Cli;

/// Each group's first command, and its heading. The order of [`crate::args::Command`] decides the
/// rest, so a new command cannot be left out.
const GROUPS: [(&str, &str); 7] = [
    ("start", "Everyday commands"),
    ("until", "Prompt loop commands"),
    ("watch", "Monitoring commands"),
    ("pause", "Loop control commands"),
    ("push", "Fix and finding commands"),
    ("init", "Setup and maintenance commands"),
    ("gate", "Integration commands"),
];

/// The command line's parser, with the grouped help.
pub fn command() -> Command {
    let command = Cli::command();
    let header = *command.get_styles().get_header();
    let literal = *command.get_styles().get_literal();
    let mut list = String::new();
    for subcommand in command.get_subcommands() {
        let name = subcommand.get_name();
        if let Some((_, heading)) = GROUPS.iter().find(|(first, _)| *first == name) {
            list += &format!("\n{header}{heading}:{header:#}\n");
        }
        let about = subcommand.get_about().cloned().unwrap_or_default();
        list += &format!("  {literal}{name:<11}{literal:#}  {about}\n");
    }
    command.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n{list}\n{header}Options:{header:#}\n{{options}}\n\n\
         Run `rlctl help COMMAND` for a command's details and flags."
    ))
}
