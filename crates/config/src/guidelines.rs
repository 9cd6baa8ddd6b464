//! Review guidelines: Markdown for reviewers, with an optional block of policy.

use std::fmt;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};

use crate::layer::Source;
use crate::text::{LineIndex, find_pasted_character};
use crate::tree::{Content, Node};
use crate::{Error, Layer, Origin, Problem, decode, suggest};

const BLOCK_KEYS: [&str; 2] = ["block_on", "category_block_on"];
const EXAMPLE: &str =
    r#"write it like {"block_on": "high", "category_block_on": {"style": "never"}}"#;

#[derive(Clone, Debug, Default)]
pub struct Guidelines {
    /// The whole file, the block included.
    pub text: String,
    policy: Layer,
}

impl Guidelines {
    /// A `json review-loop` block that cannot be read in full is an error, never a weaker policy.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        let text = decode(name, bytes)?;
        let policy = match find_block(name, &text)? {
            Some(block) => read_block(name, &block)?,
            None => Layer::default(),
        };
        Ok(Self { text, policy })
    }

    /// The settings in the policy block. This layer has the highest precedence.
    pub fn layer(&self) -> Layer {
        self.policy.clone()
    }
}

struct Block {
    /// The line number of the opening fence.
    line: usize,
    json: String,
}

fn find_block(name: &str, text: &str) -> Result<Option<Block>, Error> {
    let lines = LineIndex::new(text);
    let refuse = |offset: usize, cause: &str, hint: &str| {
        let problem = Problem::new(format!("the `json review-loop` block {cause}")).hint(hint);
        Err(problem.at(Origin::file(name, lines.line(offset))))
    };
    let mut found = None;
    // Where an opening fence may stand: the block itself, comments, and quoted examples.
    let mut expected: Vec<Range<usize>> = Vec::new();
    let mut events = Parser::new(text).into_offset_iter();
    while let Some((event, range)) = events.next() {
        let source = text.get(range.clone()).unwrap_or_default().trim_start();
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(tag))) if is_policy_tag(&tag) => {
                if found.is_some() {
                    return refuse(range.start, "is repeated", "merge the blocks into one");
                }
                if !is_closed(source) {
                    return refuse(range.start, "is never closed", "end it with a line of ```");
                }
                let json = events
                    .by_ref()
                    .take_while(|(event, _)| *event != Event::End(TagEnd::CodeBlock))
                    .filter_map(|(event, _)| match event {
                        Event::Text(text) => Some(text.into_string()),
                        _ => None,
                    })
                    .collect();
                found = Some(Block { line: lines.line(range.start), json });
                expected.push(range);
            }
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_)))
                if is_closed(source) && (source.starts_with("````") || source.starts_with('~')) =>
            {
                expected.push(range);
            }
            Event::Start(Tag::HtmlBlock)
                if source.starts_with("<!--") && source.contains("-->") =>
            {
                expected.push(range);
            }
            _ => {}
        }
    }
    // Markdown treats a fence as plain text after an unclosed block, in HTML or when indented.
    let stray = text.match_indices("```").chain(text.match_indices("~~~")).find(|&(offset, _)| {
        let tag = text[offset..].chars().take(80).take_while(|c| !matches!(c, '\n' | '{'));
        is_policy_tag(&tag.collect::<String>())
            && !expected.iter().any(|range| range.contains(&offset))
    });
    match stray {
        Some((offset, _)) => refuse(
            offset,
            "is not a code block of its own",
            "close the block before it, and put each fence on its own line, unindented, \
             with a blank line above the first",
        ),
        None => Ok(found),
    }
}

/// Also accepts near misses, so that a typo in the tag does not disable the policy.
fn is_policy_tag(tag: &str) -> bool {
    let tag = tag.to_lowercase();
    let letters: String = tag.chars().filter(char::is_ascii_alphabetic).collect();
    let words: Vec<_> = tag.trim_start_matches(['`', '~']).split_whitespace().collect();
    words.iter().take(2).any(|word| *word == "review-loop")
        || strsim::osa_distance(&letters, "jsonreviewloop") <= 2
}

fn is_closed(block: &str) -> bool {
    let Some((opening, rest)) = block.trim_end().split_once('\n') else { return false };
    let mark = if opening.starts_with('~') { '~' } else { '`' };
    let width = opening.chars().take_while(|&character| character == mark).count();
    let last = rest.lines().last().unwrap_or_default().trim_start_matches([' ', '\t', '>']);
    last.len() >= width && last.chars().all(|character| character == mark)
}

fn read_block(name: &str, block: &Block) -> Result<Layer, Error> {
    let members: Members = serde_json::from_str(&block.json).map_err(|error| {
        let line = block.json.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        // The position that serde_json appends counts from the block, not from the file.
        let message = error.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        let malformed = format!("the `json review-loop` block is malformed: {cause}");
        find_pasted_character(line)
            .unwrap_or_else(|| Problem::new(malformed).hint(EXAMPLE))
            .at(Origin::file(name, block.line + error.line()))
    })?;
    let nodes = members.into_nodes(&Origin::file(name, block.line));
    if let Some(node) = nodes.iter().find(|node| !BLOCK_KEYS.contains(&node.name.as_str())) {
        return Err(Error::UnknownKey {
            origin: node.origin.clone(),
            key: node.name.escape_debug().to_string(),
            nearest: suggest::nearest(&node.name, BLOCK_KEYS).into(),
            hint: "the block takes only `block_on` and `category_block_on`",
        });
    }
    Layer::read(Source::Project, &["policy".into()], &nodes)
}

/// A JSON object with its repeated keys, of which `serde_json::Value` would keep only the last.
struct Members(Vec<(String, Member)>);

#[derive(Deserialize)]
#[serde(untagged)]
enum Member {
    Object(Members),
    Other(serde_json::Value),
}

impl Members {
    fn into_nodes(self, origin: &Origin) -> Vec<Node> {
        let node = |(name, member)| {
            let content = match member {
                Member::Object(members) => Content::Table(members.into_nodes(origin)),
                Member::Other(value) => Content::Value(value),
            };
            Node { name, origin: origin.clone(), content }
        };
        self.0.into_iter().map(node).collect()
    }
}

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
