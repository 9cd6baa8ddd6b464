//! What a run may do, as OpenCode's permission rules. The last rule that matches decides.
//!
//! No rule is `ask`, since a refused question ends the run with no answer.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rlctl_engine::{Failure, Role};
use serde_json::{Map, Value, json};
use walkdir::{DirEntry, WalkDir};

use crate::Request;
use crate::agent::{other_failure, path_argument};
use crate::allowed_commands::AllowedCommands;

/// As in OpenCode's own defaults.
const ENV_FILES: [&str; 2] = ["*.env", "*.env.*"];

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
    let absolute_glob = format!("{}/*", path_argument(&worktree)?);
    let relative_root = path_argument(&relative_to_rule_root(&worktree, folder))?;
    let users = &users_config["permission"];
    let in_worktree = |pattern: &str| match pattern.starts_with('*') {
        true => pattern.to_owned(),
        false => format!("{relative_root}/{pattern}"),
    };
    let every_file = format!("{relative_root}/*");

    rules["external_directory"] = json!({"*": "deny", absolute_glob: "allow"});
    let links = links_to_outside(&worktree).into_iter().flat_map(|name| {
        let places = [format!("{relative_root}/{name}"), format!("{relative_root}/*/{name}")];
        places.into_iter().flat_map(|link| [format!("{link}/*"), link])
    });
    let links: Vec<_> = links.collect();
    let denied_files =
        |tool| limits(&users[tool]).into_iter().map(in_worktree).chain(links.clone());
    let denied = |tool| limits(&users[tool]).into_iter().map(String::from);

    let mut read = allow_only([every_file.clone()], ENV_FILES.into_iter().map(String::from));
    read.insert(format!("{relative_root}/*.env.example"), "allow".into());
    deny_last(&mut read, denied_files("read"));
    rules["read"] = read.into();
    for tool in ["grep", "glob"] {
        rules[tool] = allow_only(["*".into()], denied(tool)).into();
    }
    if request.role.may_edit() {
        rules["edit"] = allow_only([every_file], denied_files("edit")).into();
        // A trailing ` *` also matches the command with no further argument.
        let allowed = commands.prefixes.iter().map(|prefix| format!("{prefix} *"));
        rules["bash"] = allow_only(allowed, denied("bash")).into();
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
) -> Map<String, Value> {
    let mut rules = Map::from_iter([("*".into(), "deny".into())]);
    rules.extend(allowed.into_iter().map(|pattern| (pattern, "allow".into())));
    deny_last(&mut rules, denied);
    rules
}

fn deny_last(rules: &mut Map<String, Value>, patterns: impl Iterator<Item = String>) {
    for pattern in patterns {
        rules.shift_remove(&pattern);
        rules.insert(pattern, "deny".into());
    }
}

/// The patterns that the user's rules for one tool deny or ask about. Their rule for `*` is only a
/// default, which the role replaces, unless it denies the tool with no exception.
fn limits(rules: &Value) -> Vec<&str> {
    let patterns = rules.as_object().into_iter().flatten();
    let has_exception = patterns.clone().any(|(_, action)| action == "allow");
    if rules == "deny" || (rules["*"] == "deny" && !has_exception) {
        return vec!["*"];
    }
    // OpenCode masks the action if the pattern has a word such as "secret".
    let limits = patterns.filter(|(pattern, action)| *pattern != "*" && *action != "allow");
    limits.map(|(pattern, _)| pattern.as_str()).collect()
}

/// The names of the symlinks that lead out of the worktree, which OpenCode would follow. Names, since
/// a link may also be reached through another.
fn links_to_outside(worktree: &Path) -> BTreeSet<String> {
    let links = WalkDir::new(worktree).into_iter().flatten().filter(DirEntry::path_is_symlink);
    let stays_inside =
        |link: &DirEntry| link.path().canonicalize().is_ok_and(|end| end.starts_with(worktree));
    let leaving = links.filter(|link| !stays_inside(link));
    leaving.map(|link| link.file_name().to_string_lossy().into_owned()).collect()
}

/// Rules for files match a path from the root of the repository that `folder` is in, or else from `/`.
fn relative_to_rule_root(path: &Path, folder: &Path) -> PathBuf {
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
