//! What a run may do, as OpenCode's permission rules. The last rule that matches decides.
//!
//! No rule is `ask`, since a refused question ends the run with no answer.

use std::path::{Path, PathBuf};

use rlctl_engine::{Failure, Role};
use serde_json::{Map, Value, json};

use crate::Request;
use crate::agent::{other_failure, path_argument};
use crate::commands::AllowedCommands;

/// The rules for a run that starts in `folder`.
pub(super) fn of_run(
    request: &Request,
    folder: &Path,
    commands: &AllowedCommands,
    users_config: &Value,
) -> Result<Value, Failure> {
    let mut rules = json!({"*": "deny"});
    if request.role == Role::Ask {
        return Ok(rules);
    }
    let worktree = real_path(request.worktree)?;
    let outside = format!("{}/*", path_argument(&worktree)?);
    let inside = path_argument(&as_rules_spell_it(&worktree, folder))?;
    let users = &users_config["permission"];
    let in_worktree = |pattern: &str| match pattern.starts_with('*') {
        true => pattern.to_owned(),
        false => format!("{inside}/{pattern}"),
    };
    let every_file = format!("{inside}/*");

    rules["external_directory"] = json!({"*": "deny", outside: "allow"});
    rules["read"] = allow_only([every_file.clone()], limits(&users["read"]).map(in_worktree));
    // As in OpenCode's own defaults.
    for (pattern, action) in [("*.env", "deny"), ("*.env.*", "deny"), ("*.env.example", "allow")] {
        rules["read"][pattern] = action.into();
    }
    for tool in ["grep", "glob"] {
        rules[tool] = allow_only(["*".into()], limits(&users[tool]).map(String::from));
    }
    if request.role.may_edit() {
        rules["edit"] = allow_only([every_file], limits(&users["edit"]).map(in_worktree));
        // A trailing ` *` also matches the command with no further argument.
        let allowed = commands.prefixes.iter().map(|prefix| format!("{prefix} *"));
        rules["bash"] = allow_only(allowed, limits(&users["bash"]).map(String::from));
    }
    Ok(rules)
}

pub(super) fn real_path(path: &Path) -> Result<PathBuf, Failure> {
    path.canonicalize()
        .map_err(|error| other_failure(format!("cannot find {}: {error}", path.display())))
}

fn allow_only(
    allowed: impl IntoIterator<Item = String>,
    denied: impl Iterator<Item = String>,
) -> Value {
    let mut rules = Map::from_iter([("*".into(), "deny".into())]);
    rules.extend(allowed.into_iter().map(|pattern| (pattern, "allow".into())));
    rules.extend(denied.map(|pattern| (pattern, "deny".into())));
    rules.into()
}

/// The patterns that the user's rules for one tool deny or ask about. Their rule for `*` is only a
/// default, which the role replaces.
fn limits(rules: &Value) -> impl Iterator<Item = &str> {
    let rules = rules.as_object().into_iter().flatten();
    // OpenCode masks the action if the pattern has a word such as "secret".
    let limits = rules.filter(|(pattern, action)| *pattern != "*" && *action != "allow");
    limits.map(|(pattern, _)| pattern.as_str())
}

/// Rules for files match a path from the root of the repository that `folder` is in, or else from `/`.
fn as_rules_spell_it(path: &Path, folder: &Path) -> PathBuf {
    let root = folder.ancestors().find(|above| above.join(".git").exists());
    let mut way_up = PathBuf::new();
    for above in root.unwrap_or(Path::new("/")).ancestors() {
        if let Ok(way_down) = path.strip_prefix(above) {
            return way_up.join(way_down);
        }
        way_up.push("..");
    }
    path.into()
}
