//! The tables of keys in `docs/config.md`.

use serde_json::Value as Json;

use crate::Settings;
use crate::keys::{KEYS, Key, Scope, choices, is_placeholder};

/// Every key as Markdown, one table per section.
pub fn reference() -> String {
    let mut page = String::new();
    for keys in KEYS.chunk_by(|a, b| section(a) == section(b)) {
        page += &match section(&keys[0]).as_str() {
            "" => "### Top level\n\n".into(),
            table => format!("### `[{table}]`\n\n"),
        };
        page += "| Key | Takes | Default | Set by | Meaning |\n|---|---|---|---|---|\n";
        page.extend(keys.iter().map(row));
        page += "\n";
        let mut parts: Vec<_> = keys.iter().flat_map(|key| key.parts()).collect();
        parts.sort_unstable();
        parts.dedup();
        for (part, names) in parts.into_iter().filter_map(|part| Some((part, choices(part)?))) {
            page += &format!("`{part}` is one of {}.\n\n", names.join(", "));
        }
    }
    page
}

/// The table's name, such as `limits` or `agents.NAME`.
fn section(key: &Key) -> String {
    match key.parts().collect::<Vec<_>>()[..] {
        [table, name, _, ..] if is_placeholder(name) => format!("{table}.{name}"),
        [table, _, ..] => table.into(),
        _ => String::new(),
    }
}

fn row(key: &Key) -> String {
    let name = key.name[section(key).len()..].trim_start_matches('.');
    let mut defaults = Settings::default();
    let slot = key.slot(&mut defaults, &key.paths()[0]);
    let default = match (key.default, slot.get()) {
        (Some(default), _) => default.into(),
        (None, value) if !key.is_fixed() || value == Json::Null => "none".into(),
        (None, value) => format!("`{value}`"),
    };
    let scope = match key.scope {
        Scope::Anyone => "anyone",
        Scope::User | Scope::UserFile => "you",
        Scope::Daemon => "you, once",
    };
    let takes = slot.describe();
    let help = key.help;
    format!("| `{name}` | {takes} | {default} | {scope} | {help} |\n")
}
