//! Reads a run's tokens from the Gemini CLI's record of the session. ACP reports them only at the
//! end of a turn, and not at all for one that fails or is stopped.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rlctl_engine::Tokens;
use serde_json::Value;

use crate::lines::{Lines, parse_event};
use crate::reader::{count, nonzero_tokens, short_text};

/// A file's name ends with this many characters of its session's id.
const ID_CHARS_IN_NAME: usize = 8;

#[derive(Debug)]
pub(super) struct Chats {
    /// The `.gemini` folder.
    home: PathBuf,
    files: BTreeMap<PathBuf, (BufReader<File>, Lines)>,
    /// By the response's id. A record is written again each time that it changes.
    responses: BTreeMap<String, Tokens>,
    model: Option<String>,
}

impl Chats {
    pub fn new(home: PathBuf) -> Self {
        Self { home, files: BTreeMap::new(), responses: BTreeMap::new(), model: None }
    }

    /// The tokens of the session's responses since `start`, and the model of the last.
    pub fn usage(&mut self, session: &str, start: Timestamp) -> (Option<Tokens>, Option<String>) {
        // A session that is loaded may go on in a new file.
        if self.responses.is_empty() {
            self.open_files(session);
        }
        // The next call tries again.
        self.read_new_records(start).ok();
        let mut total = Tokens::default();
        self.responses.values().for_each(|tokens| total += *tokens);
        (nonzero_tokens(total), self.model.clone())
    }

    fn open_files(&mut self, session: &str) {
        let ending = format!("-{}.jsonl", session.get(..ID_CHARS_IN_NAME).unwrap_or(session));
        let projects = entries(&self.home.join("tmp"));
        for path in projects.iter().flat_map(|project| entries(&project.join("chats"))) {
            if path.to_string_lossy().ends_with(&ending)
                && !self.files.contains_key(&path)
                && let Ok(file) = File::open(&path)
            {
                self.files.insert(path, (BufReader::new(file), Lines::default()));
            }
        }
    }

    fn read_new_records(&mut self, start: Timestamp) -> io::Result<()> {
        for (file, lines) in self.files.values_mut() {
            while let bytes @ [_, ..] = file.fill_buf()? {
                lines.feed(bytes, |line| {
                    let Some(record) = parse_event(line) else { return };
                    if let Some((id, tokens)) = response_since(start, &record) {
                        self.responses.insert(id, tokens);
                        self.model = short_text(&record["model"]);
                    }
                });
                let length = bytes.len();
                file.consume(length);
            }
        }
        Ok(())
    }
}

/// The id and the tokens, if the record is of a response that came after `start`.
fn response_since(start: Timestamp, record: &Value) -> Option<(String, Tokens)> {
    let time: Timestamp = record["timestamp"].as_str()?.parse().ok()?;
    let tokens = record.get("tokens").filter(|tokens| tokens.is_object() && time >= start)?;
    let cache_read = count(&tokens["cached"]);
    // `input` includes the cached tokens, and `output` leaves out the thoughts.
    let input = count(&tokens["input"]).saturating_sub(cache_read);
    let output = count(&tokens["output"]).saturating_add(count(&tokens["thoughts"]));
    Some((short_text(&record["id"])?, Tokens { input, output, cache_read, cache_write: 0 }))
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
