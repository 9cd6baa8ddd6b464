//! The `sandbox` of claude's settings, which confines the shell of an editing role.

use std::path::Path;

use serde_json::{Value, json};

use crate::Source;
use crate::settings::{Layer, Layers, PathMap, PathPattern, get, merge, set, strings};

/// The switches that a tracked file may set, each with its more restrictive value.
const LIMITING_SWITCHES: [(&str, bool); 3] =
    [("enabled", true), ("failIfUnavailable", true), ("allowUnsandboxedCommands", false)];

/// The lists that a tracked file may add to.
const LIMITING_LISTS: [&str; 4] =
    ["filesystem.deny", "filesystem.denyRead", "filesystem.denyWrite", "network.deniedDomains"];

/// The value for `--settings`, if any file has one.
pub(super) fn merged(layers: &Layers, paths: &PathMap, home: Option<&Path>) -> Option<Value> {
    let mut merged = None;
    for Layer { file, values } in &layers.all {
        let mut sandbox = match &values["sandbox"] {
            Value::Null => continue,
            written if file.source == Source::Tracked => limits(written),
            written => written.clone(),
        };
        let paths_in_run = |path: &str| {
            let pattern = PathPattern::from_shell_path(path, &file.folder, home);
            paths.with_worktree(&pattern).into_iter().map(|found| found.to_text(str::to_owned))
        };
        let filesystem = sandbox.get_mut("filesystem").and_then(Value::as_object_mut);
        for list in filesystem.into_iter().flat_map(|lists| lists.values_mut()) {
            if list.is_array() {
                *list = strings(list).flat_map(paths_in_run).collect();
            }
        }
        if let Some(Value::Array(credentials)) = sandbox.pointer_mut("/credentials/files") {
            for mut entry in credentials.clone() {
                for path in entry["path"].as_str().map(paths_in_run).into_iter().flatten() {
                    entry["path"] = path.into();
                    credentials.push(entry.clone());
                }
            }
        }
        merge(merged.get_or_insert(json!({})), &sandbox);
    }
    let mut merged = merged?;
    // By default claude approves every sandboxed command, which would bypass the allow list.
    set(&mut merged, "autoAllowBashIfSandboxed", false);
    Some(merged)
}

fn limits(sandbox: &Value) -> Value {
    let mut limits = json!({});
    for (switch, limit) in LIMITING_SWITCHES {
        if sandbox[switch] == limit {
            limits[switch] = limit.into();
        }
    }
    for list in LIMITING_LISTS.into_iter().filter(|list| get(sandbox, list).is_array()) {
        set(&mut limits, list, strings(get(sandbox, list)).collect::<Value>());
    }
    limits
}
