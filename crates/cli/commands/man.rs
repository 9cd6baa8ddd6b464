use std::path::PathBuf;

use clap::CommandFactory;
use serde_json::json;

use crate::args::Cli;
use crate::exit::Exit;
use crate::session::Session;
use crate::terminal::plain;
use crate::{Result, failed, invalid};

/// Print the man page, or write one for each command
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Write the pages into this folder, such as ~/.local/share/man/man1
    folder: Option<PathBuf>,
}

pub fn run(session: &Session, args: Args) -> Result<Exit> {
    let command = Cli::command().disable_help_subcommand(true);
    let Some(folder) = args.folder.map(|folder| session.cwd.join(folder)) else {
        let mut page = Vec::new();
        let rendered = clap_mangen::Man::new(command).render(&mut page);
        rendered.map_err(|error| failed(format!("cannot make the page: {error}")))?;
        return session.print_file(&page).map(|()| Exit::Success);
    };
    let name = plain(&folder.to_string_lossy());
    let written =
        std::fs::create_dir_all(&folder).and_then(|()| clap_mangen::generate_to(command, &folder));
    written.map_err(|error| {
        invalid(format!("cannot write to {name}: {error}")).hint("name a folder of your own")
    })?;
    session.print(&json!({ "folder": name }), |page| {
        page.line(format!("Wrote the pages to {name}."))
    })?;
    Ok(Exit::Success)
}
