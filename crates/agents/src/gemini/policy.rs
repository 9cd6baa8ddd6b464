//! What a run may do, as a policy file. The matching rule of the highest priority decides.

use std::fs;
use std::path::Path;

use rlctl_engine::{Failure, Role};
use toml::{Table, Value, toml};

use crate::agent::other_failure;
use crate::allowed_commands::AllowedCommands;

const READING_TOOLS: [&str; 4] = ["read_file", "grep_search", "glob", "list_directory"];
const EDITING_TOOLS: [&str; 2] = ["replace", "write_file"];

const DENY_ALL: i64 = 997;
const ALLOW_FOR_ROLE: i64 = 998;
/// The highest that there is.
const USERS_LIMITS: i64 = 999;

/// `home` is the user's `.gemini` folder.
pub(super) fn of_run(
    role: Role,
    commands: &AllowedCommands,
    home: Option<&Path>,
) -> Result<Table, Failure> {
    let mut rules = vec![toml! { toolName = "*" decision = "deny" priority = DENY_ALL }];
    let allow = |tools: &[&str]| {
        let tools = tools.to_vec();
        toml! { toolName = tools decision = "allow" priority = ALLOW_FOR_ROLE }
    };
    if role != Role::Ask {
        rules.push(allow(&READING_TOOLS));
    }
    if role.may_edit() {
        rules.push(allow(&EDITING_TOOLS));
    }
    if !commands.prefixes.is_empty() {
        let mut shell = allow(&[]);
        shell.insert("toolName".into(), "run_shell_command".into());
        shell.insert("commandPrefix".into(), commands.prefixes.clone().into());
        rules.push(shell);
    }
    if let Some(home) = home {
        rules.extend(users_limits(&home.join("policies"))?);
    }
    Ok(toml! { rule = rules })
}

/// The user's rules that deny a call or ask about it, changed to deny it. One for every tool is only
/// a default, which the role replaces.
fn users_limits(folder: &Path) -> Result<Vec<Table>, Failure> {
    let mut limits = Vec::new();
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    for file in files.filter(|file| file.extension().is_some_and(|ending| ending == "toml")) {
        let unreadable = |cause: String| other_failure(format!("{}: {cause}", file.display()));
        let text = fs::read_to_string(&file).map_err(|error| unreadable(error.to_string()))?;
        let policy = text.parse::<Table>().map_err(|error| unreadable(error.to_string()))?;
        let rules = policy.get("rule").and_then(Value::as_array).into_iter().flatten();
        for mut rule in rules.filter_map(Value::as_table).cloned() {
            let word = |key| rule.get(key).and_then(Value::as_str);
            let is_default = word("toolName") == Some("*") && !rule.contains_key("argsPattern");
            if word("decision") != Some("allow") && !is_default {
                rule.extend(toml! { decision = "deny" priority = USERS_LIMITS });
                limits.push(rule);
            }
        }
    }
    Ok(limits)
}
