//! Bills each request by its size, with each API's prompt cache.
//!
//! A request is a list of blocks: tool definitions, system text, then the conversation. A token is
//! four bytes of a block's JSON. The cache holds prefixes of that list. An entry can be read once
//! the response that stored it has begun, and it never expires.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::mock::{Api, BilledReply, Reply, Request, Usage};

const BYTES_PER_TOKEN: u64 = 4;
const FIRST_TOKEN_DELAY: Duration = Duration::from_millis(500);

/// How many blocks of a request Anthropic allows to have a `cache_control` marker.
const MAX_MARKERS: usize = 4;
/// How many blocks before a marker Anthropic also looks for a cached prefix.
const LOOK_BACK_BLOCKS: usize = 20;

#[derive(Debug, Default)]
pub struct Meter {
    /// When each cached prefix becomes readable, by its hash.
    readable_at: Mutex<HashMap<u64, Instant>>,
}

/// The blocks of a request from the first up to and including one of them.
#[derive(Clone, Copy, Debug)]
struct Prefix {
    hash: u64,
    tokens: u64,
}

impl Meter {
    /// Gives `reply` the usage that the request's API would report, or refuses as that API would.
    pub fn bill(&self, request: &Request, reply: Reply, output_tokens: u64) -> BilledReply {
        let input_usage = match request.api {
            Api::Anthropic => self.anthropic_input(&request.body),
            Api::OpenAi | Api::Chat | Api::Gemini => Ok(self.openai_input(&request.body)),
        };
        match input_usage {
            Ok(usage) => BilledReply {
                reply,
                usage: Usage { output: output_tokens, ..usage },
                delay: FIRST_TOKEN_DELAY,
            },
            Err(message) => Reply::Invalid(message).into(),
        }
    }

    /// A prefix is stored at each marker. A request reads the longest stored prefix that ends at
    /// one of its markers or shortly before, and writes the rest up to its last marker.
    fn anthropic_input(&self, body: &Value) -> Result<Usage, String> {
        let mut blocks = blocks_of(&body["tools"]);
        blocks.extend(blocks_of(&body["system"]));
        for message in body["messages"].as_array().unwrap() {
            blocks.extend(blocks_of(&message["content"]));
        }
        let mut markers = Vec::new();
        for (index, block) in blocks.iter_mut().enumerate() {
            // A marker is no part of the content: it moves from one request to the next.
            if block.as_object_mut().unwrap().remove("cache_control").is_some() {
                markers.push(index);
            }
        }
        if markers.len() > MAX_MARKERS {
            return Err(format!(
                "A maximum of {MAX_MARKERS} blocks with cache_control may be provided."
            ));
        }

        let prefixes = prefixes_of(&body["model"], blocks);
        let mut marked = Vec::new();
        let mut candidates = Vec::new();
        for marker in markers {
            marked.push(prefixes[marker]);
            candidates.extend(&prefixes[marker.saturating_sub(LOOK_BACK_BLOCKS)..=marker]);
        }
        let cache_read = self.longest_cached(&candidates);
        self.store(&marked);
        Ok(Usage {
            input: tokens_in_last(&prefixes) - tokens_in_last(&marked),
            cache_write: tokens_in_last(&marked) - cache_read,
            cache_read,
            output: 0,
        })
    }

    /// Every prefix is stored, at no extra charge, but only for the same `prompt_cache_key`.
    fn openai_input(&self, body: &Value) -> Usage {
        let mut blocks = blocks_of(&body["tools"]);
        blocks.extend(body.pointer("/text/format/schema").cloned());
        blocks.extend(blocks_of(&body["instructions"]));
        blocks.extend(blocks_of(&body["input"]));

        let conversation = body.get("prompt_cache_key").expect("codex sent no prompt_cache_key");
        let prefixes = prefixes_of(&json!([body["model"], conversation]), blocks);
        let cache_read = self.longest_cached(&prefixes);
        self.store(&prefixes);
        Usage { input: tokens_in_last(&prefixes) - cache_read, cache_read, ..Usage::default() }
    }

    /// The tokens in the longest of `candidates` that can be read from the cache now.
    fn longest_cached(&self, candidates: &[Prefix]) -> u64 {
        let now = Instant::now();
        let readable_at = self.readable_at.lock().unwrap();
        let is_readable =
            |prefix: &&Prefix| readable_at.get(&prefix.hash).is_some_and(|time| *time < now);
        candidates.iter().filter(is_readable).map(|prefix| prefix.tokens).max().unwrap_or(0)
    }

    fn store(&self, prefixes: &[Prefix]) {
        let response_begins = Instant::now() + FIRST_TOKEN_DELAY;
        let mut readable_at = self.readable_at.lock().unwrap();
        for prefix in prefixes {
            readable_at.entry(prefix.hash).or_insert(response_begins);
        }
    }
}

/// A field of a request is a list of blocks, a string that stands for one, or absent.
fn blocks_of(field: &Value) -> Vec<Value> {
    match field {
        Value::Array(blocks) => blocks.clone(),
        Value::String(text) => vec![json!({"type": "text", "text": text})],
        _ => Vec::new(),
    }
}

/// One prefix for each block. Requests share prefixes only if their `cache_scope` is equal.
fn prefixes_of(cache_scope: &Value, blocks: Vec<Value>) -> Vec<Prefix> {
    let mut hasher = DefaultHasher::new();
    cache_scope.to_string().hash(&mut hasher);
    let mut tokens = 0;
    let mut prefixes = Vec::new();
    for mut block in blocks {
        block.sort_all_objects();
        let text = block.to_string();
        text.hash(&mut hasher);
        tokens += text.len() as u64 / BYTES_PER_TOKEN;
        prefixes.push(Prefix { hash: hasher.finish(), tokens });
    }
    prefixes
}

fn tokens_in_last(prefixes: &[Prefix]) -> u64 {
    prefixes.last().map_or(0, |prefix| prefix.tokens)
}
