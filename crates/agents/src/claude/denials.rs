//! The tool calls that claude refused in a run.

use serde_json::Value;

use super::stream::main_argument;
use crate::reader::{MAX_DENIED, short_text};

/// Claude edits nothing that has one of these in its path without asking a person, whatever its
/// permission rules say.
const PROTECTED_NAMES: &str = ".bashrc .bazelrc .cargo .claude .devcontainer .envrc .git .gitconfig \
    .gitmodules .husky .idea .mcp.json .mvn .npmrc .pre-commit-config.yaml .profile .vscode .yarn \
    .yarnrc .yarnrc.yml .zshrc bunfig.toml lefthook.yml";

#[derive(Default)]
pub(super) struct Denials {
    pub denied: Vec<String>,
    pub denied_edits: Vec<String>,
}

impl Denials {
    /// Reads a `result` event.
    pub fn of(result: &Value) -> Self {
        let mut denials = Self::default();
        for denial in result["permission_denials"].as_array().into_iter().flatten() {
            let argument = main_argument(&denial["tool_input"]);
            let (list, entry) = match short_text(&denial["tool_name"]).as_deref() {
                Some("Edit" | "Write") => (&mut denials.denied_edits, argument),
                Some("Bash") | None => match protected_target(&argument) {
                    Some(path) => (&mut denials.denied_edits, path.to_owned()),
                    None => (&mut denials.denied, argument),
                },
                Some(tool) => (&mut denials.denied, format!("{tool} {argument}")),
            };
            if list.len() < MAX_DENIED && !list.contains(&entry) {
                list.push(entry);
            }
        }
        denials
    }
}

/// The protected file that a shell command writes to, as far as its words tell.
fn protected_target(command: &str) -> Option<&str> {
    const WRITERS: [&str; 8] = ["chmod", "cp", "mkdir", "mv", "rm", "sed", "tee", "touch"];

    let is_writer = command.split_whitespace().any(|word| WRITERS.contains(&word));
    let targets = if is_writer { command } else { command.split_once('>')?.1 };
    let is_protected = |part: &str| PROTECTED_NAMES.split(' ').any(|name| name == part);
    let mut words =
        targets.split(|letter: char| letter.is_whitespace() || "\"'>;".contains(letter));
    words.find(|word| word.split('/').any(is_protected))
}
