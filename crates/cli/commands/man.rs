use std::io;
use std::path::{Path, PathBuf};

use clap::{Command, CommandFactory};
use clap_mangen::Man;
use serde_json::json;

use crate::args::Cli;
use crate::terminal::plain;
use crate::{Result, Session, failed, invalid};

/// The sections of the main page that no flag's help gives.
const CLOSING: &str = include_str!("man.roff");

/// Print the man page, or write one for each command
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Write the pages into this folder, such as ~/.local/share/man/man1
    folder: Option<PathBuf>,
}

pub fn run(session: &Session, args: Args) -> Result<()> {
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    let Some(folder) = args.folder.map(|folder| session.cwd.join(folder)) else {
        let (_, page) = page(&command, CLOSING)
            .map_err(|error| failed(format!("cannot make the page: {error}")))?;
        return session.print_file(&page);
    };
    let name = plain(&folder.to_string_lossy());
    let written = std::fs::create_dir_all(&folder).and_then(|()| write(&command, CLOSING, &folder));
    written.map_err(|error| {
        invalid(format!("cannot write to {name}: {error}")).hint("name a folder of your own")
    })?;
    session
        .print(&json!({ "folder": name }), |page| page.line(format!("Wrote the pages to {name}.")))
}

fn write(command: &Command, closing: &str, folder: &Path) -> io::Result<()> {
    let (name, page) = page(command, closing)?;
    std::fs::write(folder.join(name), page)?;
    command.get_subcommands().try_for_each(|command| write(command, "", folder))
}

/// Returns the man page's file name and contents.
fn page(command: &Command, closing: &str) -> io::Result<(String, Vec<u8>)> {
    let man = Man::new(command.clone().override_usage(synopsis(command)));
    let mut page = Vec::new();
    man.render(&mut page)?;
    page.extend(closing.as_bytes());
    Ok((man.get_filename(), page))
}

/// The usage line. The one that `clap_mangen` writes leaves out the flags' values.
fn synopsis(command: &Command) -> String {
    let mut args: Vec<_> = command.get_arguments().filter(|arg| !arg.is_hide_set()).collect();
    args.sort_by_key(|arg| arg.is_positional());
    let mut words = vec![command.get_bin_name().unwrap_or(command.get_name()).to_owned()];
    words.extend(args.iter().map(|arg| match arg.is_positional() || arg.is_required_set() {
        true => arg.to_string(),
        false => format!("[{arg}]"),
    }));
    if command.has_subcommands() {
        let is_required = command.is_subcommand_required_set();
        words.push(if is_required { "<COMMAND>" } else { "[COMMAND]" }.into());
    }
    words.join(" ")
}
