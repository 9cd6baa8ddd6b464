//! The questions that `init` asks on a terminal.

use std::io::{self, IsTerminal};

use rlctl_config::toml_edit::Value;
use rlctl_config::{Deliver, Settings};

use crate::terminal::{self, Format};
use crate::{Result, Session};

/// The keys that the answers change. With nobody there to answer, nothing is asked.
pub fn sharing(session: &Session, settings: &Settings) -> Result<Vec<(&'static str, Value)>> {
    let mut values = Vec::new();
    if session.format == Format::Json || !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Ok(values);
    }
    let pushes = settings.deliver == Deliver::Push;
    if confirm("Push the fixes when a loop ends?", pushes)? != pushes {
        values.push(("deliver", if pushes { "keep" } else { "push" }.into()));
    }
    let comments = settings.comment;
    if confirm("Keep a comment with the results on the pull request?", comments)? != comments {
        values.push(("comment", (!comments).into()));
    }
    Ok(values)
}

fn confirm(question: &str, default: bool) -> Result<bool> {
    loop {
        let choices = if default { "Y/n" } else { "y/N" };
        terminal::print(format!("{question} [{choices}] ").as_bytes())?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer).ok();
        match answer.trim().to_lowercase().as_str() {
            "" => return Ok(default),
            "y" | "yes" => return Ok(true),
            "n" | "no" => return Ok(false),
            _ => {}
        }
    }
}
