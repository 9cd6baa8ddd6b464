//! A common tree type for TOML and JSON, so that the same code validates both.

use serde_json::Value as Json;
use toml_edit::{Document, Item, TableLike, TomlError};

use crate::keys::KEYS;
use crate::text::{LineIndex, find_pasted_character};
use crate::{Error, Origin, Problem};

pub(crate) struct Node {
    pub name: String,
    pub origin: Origin,
    pub content: Content,
}

pub(crate) enum Content {
    Table(Vec<Node>),
    Value(Json),
}

pub(crate) fn from_toml(name: &str, text: &str) -> Result<Vec<Node>, Error> {
    let document = parse_toml(name, text)?;
    Ok(nodes(document.as_table(), name, &LineIndex::new(text)))
}

/// Leaves out nulls, which mean that a flag was not given.
pub(crate) fn from_flags(options: &serde_json::Map<String, Json>) -> Vec<Node> {
    let node = |(name, value): (&String, &Json)| {
        let content = match value {
            Json::Null => return None,
            Json::Object(members) => Content::Table(from_flags(members)),
            _ => Content::Value(value.clone()),
        };
        Some(Node { name: name.clone(), origin: Origin::Flag, content })
    };
    options.iter().filter_map(node).collect()
}

pub(crate) fn parse_toml<'a>(name: &str, text: &'a str) -> Result<Document<&'a str>, Error> {
    Document::parse(text).map_err(|error| {
        let line = LineIndex::new(text).line(error.span().map_or(0, |span| span.start));
        explain(&error, text.lines().nth(line - 1).unwrap_or_default()).at(Origin::file(name, line))
    })
}

fn nodes(table: &dyn TableLike, file: &str, lines: &LineIndex) -> Vec<Node> {
    let node = |(name, item): (&str, &Item)| {
        let span = table.key(name).and_then(toml_edit::Key::span).or_else(|| item.span());
        let content = match item.as_table_like() {
            Some(table) => Content::Table(nodes(table, file, lines)),
            None => Content::Value(item.as_value().map_or(Json::Null, json)),
        };
        let origin = Origin::file(file, lines.line(span.map_or(0, |span| span.start)));
        Node { name: name.into(), origin, content }
    };
    table.iter().map(node).collect()
}

fn json(value: &toml_edit::Value) -> Json {
    use toml_edit::Value as Toml;
    match value {
        Toml::String(text) => text.value().as_str().into(),
        Toml::Integer(number) => (*number.value()).into(),
        Toml::Float(number) if number.value().is_finite() => (*number.value()).into(),
        // JSON has no NaN or infinity. As text they reach the range checks, which name them.
        Toml::Float(number) => number.value().to_string().into(),
        Toml::Boolean(switch) => (*switch.value()).into(),
        Toml::Datetime(time) => time.value().to_string().into(),
        Toml::Array(items) => items.iter().map(json).collect(),
        Toml::InlineTable(_) => Json::Null,
    }
}

/// Describes a syntax error. A value is quoted only for a known key, since others may hold secrets.
fn explain(error: &TomlError, line: &str) -> Problem {
    let code = line.split_once(" #").map_or(line, |(code, _)| code);
    if let Some(problem) = find_pasted_character(code) {
        return problem;
    }
    if code.starts_with("```") {
        return Problem::new("this is a Markdown fence, not TOML").hint("remove the ``` lines");
    }
    let invalid = Problem::new(format!("invalid TOML: {}", error.message()));
    let Some((key, value)) = code.split_once('=').map(|(key, value)| (key.trim(), value.trim()))
    else {
        return invalid.hint("a line is `key = value`, a `[table]` or a `# comment`");
    };
    if value.parse::<toml_edit::Value>().is_ok() {
        return invalid;
    }
    if value.starts_with('"') && value.contains('\\') {
        return invalid.hint("put text that holds a backslash in 'single quotes'");
    }
    if value.is_empty() || value.starts_with(['"', '\'', '[', '{']) {
        return invalid;
    }
    let leaf = key.rsplit('.').next();
    if !KEYS.iter().any(|known| known.parts().last() == leaf) {
        return invalid.hint("put text in double quotes");
    }
    let spelled = match value.to_lowercase() {
        switch if switch == "true" || switch == "false" => switch,
        _ => Json::from(value).to_string(),
    };
    Problem::new(format!("`{key} = {}` is not valid TOML", value.escape_debug()))
        .hint(format!("write {key} = {spelled}"))
}
