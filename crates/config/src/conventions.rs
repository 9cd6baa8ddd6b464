//! The syntax of CLAUDE.md, AGENTS.md and similar files: imports, and rules for some paths only.

use pulldown_cmark::{Event, MetadataBlockKind, Options, Parser, Tag};
use serde_json::Value;

use crate::globs;

/// The paths that `markdown` imports, as in `See @docs/money.md`. Code does not count.
pub fn imports(markdown: &str) -> Vec<String> {
    let mut prose = markdown.as_bytes().to_vec();
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        if matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_) | Tag::HtmlBlock)) {
            prose[range].fill(b' ');
        }
    }
    // A path may have spaces, each after a backslash. No text has a NUL.
    let prose = String::from_utf8_lossy(&prose).replace("\\ ", "\0");
    let import = |word: &str| {
        let path = word.trim_start_matches(['(', '*', '_']).strip_prefix('@')?.split('#').next()?;
        let path = path.trim_end_matches(['.', ',', ';', ':', ')', '*', '_']);
        (!path.is_empty()).then(|| path.replace('\0', " "))
    };
    prose.split_whitespace().filter_map(import).collect()
}

/// Whether a rule is about any of `paths`. A rule can limit itself with `paths:` in its front
/// matter. If that cannot be read, the rule is about all files, so that it is never lost.
pub fn applies_to(markdown: &str, paths: &[&str]) -> bool {
    let patterns = path_patterns(markdown);
    match globs(&patterns) {
        Ok(set) if !patterns.is_empty() => paths.iter().any(|path| set.is_match(path)),
        _ => true,
    }
}

fn path_patterns(markdown: &str) -> Vec<String> {
    let mut events = Parser::new_ext(markdown, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS);
    let (
        Some(Event::Start(Tag::MetadataBlock(MetadataBlockKind::YamlStyle))),
        Some(Event::Text(yaml)),
    ) = (events.next(), events.next())
    else {
        return Vec::new();
    };
    let front_matter: Value = serde_saphyr::from_str(&yaml).unwrap_or_default();
    match &front_matter["paths"] {
        Value::Array(list) => list.iter().filter_map(Value::as_str).map(Into::into).collect(),
        Value::String(list) => split_at_commas(list),
        _ => Vec::new(),
    }
}

/// A comma between braces, as in `*.{ts,tsx}`, belongs to its pattern.
fn split_at_commas(list: &str) -> Vec<String> {
    let mut depth = 0;
    let is_separator = |character| {
        match character {
            '{' => depth += 1,
            '}' => depth -= 1,
            _ => {}
        }
        character == ',' && depth == 0
    };
    list.split(is_separator).map(|pattern| pattern.trim().into()).collect()
}
