//! Compares the lockfile fields that the format's parser does not interpret.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Fields;
use crate::text::{clip, join_truncated};

/// A line for each value that differs, at any depth.
pub(super) fn changed_fields(old: &Fields, new: &Fields) -> Vec<String> {
    let mut lines = Vec::new();
    add_changed_fields("", old, new, &mut lines);
    lines
}

fn add_changed_fields(prefix: &str, old: &Fields, new: &Fields, lines: &mut Vec<String>) {
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    for name in names.into_iter().filter(|name| old.get(*name) != new.get(*name)) {
        let path = clip(&format!("{prefix}{name}"));
        match (old.get(name), new.get(name)) {
            (Some(Value::Object(old)), Some(Value::Object(new))) => {
                add_changed_fields(&format!("{path}."), old, new, lines);
            }
            (Some(Value::Array(old)), Some(Value::Array(new))) => {
                lines.push(format!("{path} {}", changed_items(old, new)));
            }
            (_, Some(value)) => lines.push(format!("{path} = {}", clip(&value.to_string()))),
            (_, None) => lines.push(format!("{path} removed")),
        }
    }
}

/// Names only the items that differ, since the whole of a long list would be clipped.
fn changed_items(old: &[Value], new: &[Value]) -> String {
    let old: BTreeSet<_> = old.iter().map(Value::to_string).collect();
    let new: BTreeSet<_> = new.iter().map(Value::to_string).collect();
    let gained = new.difference(&old).map(|item| format!("gained {}", clip(item)));
    let lost = old.difference(&new).map(|item| format!("lost {}", clip(item)));
    let changes: Vec<_> = gained.chain(lost).collect();
    if changes.is_empty() { "reordered".into() } else { join_truncated(changes, ", ") }
}
