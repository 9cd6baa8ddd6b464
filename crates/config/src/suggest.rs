//! The nearest valid key to an unknown one.

use crate::Error;
use crate::keys::{KEYS, dotted, is_placeholder};
use crate::tree::{Content, Node};

/// The error for the unknown key `node`, whose full path is `path`.
pub(crate) fn unknown_key(path: &[String], node: &Node) -> Error {
    let nearest = candidates(path, &node.content)
        .into_iter()
        .rev()
        .max_by(|a, b| similarity(path, a).total_cmp(&similarity(path, b)))
        .unwrap_or_default();
    let is_table = matches!(node.content, Content::Table(_));
    let hint = match nearest.len() {
        _ if is_table && path.len() == 3 && path[0] == "prices" => {
            r#"quote a name that holds a dot, like [prices."model-1.5"]"#
        }
        _ if is_table || nearest.last() != path.last() => "correct it or remove it",
        1 => "move it above the first [table], since each key belongs to the table before it",
        _ => "move it into that table",
    };
    let origin = node.origin.clone();
    Error::UnknownKey { origin, key: dotted(path), nearest: dotted(&nearest), hint }
}

/// The one of `names` that is most like `name`.
pub(crate) fn nearest<'a>(name: &str, names: impl IntoIterator<Item = &'a str>) -> &'a str {
    let similarity = |other: &str| spelling_similarity(name, other);
    names.into_iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b))).unwrap_or_default()
}

/// The valid paths to suggest: tables if `content` is a table, otherwise keys. Placeholders are
/// replaced by the names in `path`.
fn candidates(path: &[String], content: &Content) -> Vec<Vec<String>> {
    let mut keys: Vec<_> = KEYS.iter().flat_map(|key| key.paths()).collect();
    for key in keys.iter_mut().filter(|key| key.first() == path.first()) {
        for (part, name) in key.iter_mut().zip(path).filter(|(part, _)| is_placeholder(part)) {
            part.clone_from(name);
        }
    }
    match content {
        Content::Value(_) => keys,
        Content::Table(_) => keys
            .iter()
            .flat_map(|key| (1..key.len()).map(|length| key[..length].to_vec()))
            .chain([vec!["projects".into()]])
            .collect(),
    }
}

/// Compares mainly the last part of each path, so that a valid key in the wrong table is found.
fn similarity(path: &[String], candidate: &[String]) -> f64 {
    match (path.split_last(), candidate.split_last()) {
        (Some((name, table)), Some((other, other_table))) => {
            spelling_similarity(name, other) + if table == other_table { 0.1 } else { 0.0 }
        }
        _ => 0.0,
    }
}

fn spelling_similarity(given: &str, valid: &str) -> f64 {
    let given = given.to_lowercase().replace(['-', ' '], "_");
    let contained = given.len() > 3 && (valid.contains(&given) || given.contains(valid));
    strsim::normalized_damerau_levenshtein(&given, valid) + if contained { 0.2 } else { 0.0 }
}
