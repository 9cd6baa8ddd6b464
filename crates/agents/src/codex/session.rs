//! Codex's session file, which has what its stdout lacks: the model, tokens before the turn's end,
//! subscription windows and error codes. The format is internal, so all of it is optional.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use rlctl_engine::Tokens;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use crate::Window;
use crate::lines::{Lines, parse_event};
use crate::reader::{count, nonzero_tokens, short_text};

/// Reads the session file of one thread as it grows.
#[derive(Debug, Default)]
pub(super) struct Session {
    file: Option<File>,
    lines: Lines,
    pub resume_point: ResumePoint,
    pub info: SessionInfo,
}

/// The file in a run's folder that stores the [`ResumePoint`] of the thread that the run resumes.
pub(super) const RESUME_POINT_FILE: &str = "past.json";

/// The state of a thread before this run. Codex counts tokens from the thread's start, so the
/// earlier ones must be subtracted.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct ResumePoint {
    /// The length of the session file, in bytes.
    offset: u64,
    tokens: Tokens,
}

impl ResumePoint {
    pub fn of(home: Option<PathBuf>, thread: &str) -> Self {
        let mut session = Session::default();
        if let Some(home) = home {
            session.read_new_records(&home, thread);
        }
        let offset = session.file.and_then(|mut file| file.stream_position().ok());
        Self { offset: offset.unwrap_or(0), tokens: session.info.tokens.unwrap_or_default() }
    }

    /// The part of the thread's `total` that this run used.
    pub fn subtracted_from(&self, total: Tokens) -> Tokens {
        Tokens {
            input: total.input.saturating_sub(self.tokens.input),
            output: total.output.saturating_sub(self.tokens.output),
            cache_read: total.cache_read.saturating_sub(self.tokens.cache_read),
            cache_write: total.cache_write.saturating_sub(self.tokens.cache_write),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct SessionInfo {
    pub model: Option<String>,
    pub tokens: Option<Tokens>,
    pub window: Option<Window>,
    /// The code of the error that ended the turn.
    pub error: Option<String>,
    pub ended_at: Option<Timestamp>,
}

impl Session {
    /// Reads whatever was appended since the last call.
    pub fn read_new_records(&mut self, home: &Path, thread: &str) {
        if self.file.is_none() {
            self.file = find(home, thread).and_then(|path| File::open(path).ok());
            self.file.take_if(|file| file.seek(SeekFrom::Start(self.resume_point.offset)).is_err());
        }
        let Some(file) = &mut self.file else { return };
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = file.read(&mut buffer) {
            self.lines.feed(&buffer[..length], |line| {
                if let Some(record) = parse_event(line) {
                    self.info.record(&record);
                }
            });
        }
    }
}

impl SessionInfo {
    fn record(&mut self, record: &Value) {
        let payload = &record["payload"];
        match (record["type"].as_str(), payload["type"].as_str()) {
            (Some("turn_context"), _) => self.model = short_text(&payload["model"]),
            // Written as each response ends. `token_count` waits for its tool calls to finish.
            (Some("token_usage_record"), _) => {
                self.model = short_text(&payload["model"]).or(self.model.take());
                self.tokens = tokens(&payload["thread_token_usage"]).or(self.tokens);
            }
            (Some("event_msg"), Some("token_count")) => {
                self.tokens = tokens(&payload["info"]["total_token_usage"]).or(self.tokens);
                let windows = ["primary", "secondary"].into_iter().filter_map(|name| {
                    let window = &payload["rate_limits"][name];
                    let percent = window["used_percent"].as_f64()?;
                    Some(Window { percent, resets_at: window["resets_at"].as_i64()? })
                });
                self.window = Window::fullest(windows).or(self.window);
            }
            (Some("event_msg"), Some("task_complete")) => {
                // A code that carries data is an object with that one key.
                let code = &payload["error"]["codex_error_info"];
                self.error = short_text(code).or_else(|| code.as_object()?.keys().next().cloned());
                self.ended_at = record["timestamp"].as_str().and_then(|time| time.parse().ok());
            }
            _ => {}
        }
    }
}

/// Converts OpenAI's counts, in which the input includes what was cached.
pub(super) fn tokens(usage: &Value) -> Option<Tokens> {
    let cache_read = count(&usage["cached_input_tokens"]);
    let cache_write = count(&usage["cache_write_input_tokens"]);
    let input =
        count(&usage["input_tokens"]).saturating_sub(cache_read).saturating_sub(cache_write);
    nonzero_tokens(Tokens {
        input,
        output: count(&usage["output_tokens"]),
        cache_read,
        cache_write,
    })
}

/// When a thread began. Its id is a version 7 UUID, which holds the time.
pub(super) fn started_at(thread: &str) -> Option<Timestamp> {
    let (seconds, _) = Uuid::try_parse(thread).ok()?.get_timestamp()?.to_unix();
    Timestamp::from_second(seconds.try_into().ok()?).ok()
}

/// Finds a thread's session file. Files are grouped by local date, which is at most a day from the
/// date in UTC.
fn find(home: &Path, thread: &str) -> Option<PathBuf> {
    let started = started_at(thread)?;
    let suffix = format!("-{thread}.jsonl");
    [0, -24, 24].into_iter().find_map(|hours| {
        let day = started.checked_add(SignedDuration::from_hours(hours)).ok()?;
        let day = TimeZone::UTC.to_datetime(day).date();
        let folder = format!("sessions/{}/{:02}/{:02}", day.year(), day.month(), day.day());
        let mut paths = fs::read_dir(home.join(folder)).ok()?.flatten().map(|entry| entry.path());
        paths.find(|path| path.to_string_lossy().ends_with(&suffix) && path.is_file())
    })
}
