//! Opens a finding's file in the user's editor.

use std::path::Path;
use std::process::Command;

use super::message::Place;
use crate::session::Session;
use crate::{Result, failed, invalid, show};

pub fn command(session: &Session, Place { checkout, file, line, .. }: &Place) -> Result<Command> {
    // The name is an agent's, so it may lead anywhere.
    let path = Path::new(checkout).join(file).canonicalize().ok();
    let path = path.filter(|path| path.starts_with(checkout) && path.is_file());
    let path = path.ok_or_else(|| {
        invalid(format!("{checkout} has no file {file}"))
            .hint("if the loop added it, apply the loop first")
    })?;
    let named = ["VISUAL", "EDITOR"].iter().filter_map(|name| session.env.get(*name));
    let editor = named.map(|editor| editor.trim()).find(|it| !it.is_empty()).unwrap_or("vi");

    // As git does it, so that the variable may hold arguments.
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &format!("{editor} \"$@\""), editor]).current_dir(checkout);
    command.args(arguments(editor, &path.to_string_lossy(), *line));
    Ok(command)
}

fn arguments(editor: &str, path: &str, line: Option<u32>) -> Vec<String> {
    let Some(line) = line else { return vec![path.into()] };
    let words = shlex::split(editor).unwrap_or_default();
    match words.first().map(|program| show::folder(program)) {
        Some("code" | "codium" | "cursor") => vec!["--goto".into(), format!("{path}:{line}")],
        Some("hx" | "subl" | "zed") => vec![format!("{path}:{line}")],
        _ => vec![format!("+{line}"), path.into()],
    }
}

pub fn run(mut command: Command) -> Result<()> {
    let cause = match command.status() {
        Ok(status) if status.success() => return Ok(()),
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    Err(failed(format!("the editor failed ({cause})")).hint("name one in $EDITOR"))
}
