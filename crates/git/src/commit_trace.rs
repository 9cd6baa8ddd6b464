//! Tells whether a `git commit` failed at signing, from the trace that git has written of it.

use std::fs;
use std::path::Path;

use serde::Deserialize;

use crate::{Env, Repo, Result};

/// One line of git's trace2 event format.
#[derive(Deserialize)]
struct Event {
    event: String,
    /// That of a git which a hook starts has a slash.
    sid: String,
    #[serde(default)]
    argv: Vec<String>,
    #[serde(default)]
    child_class: String,
    code: Option<i32>,
}

/// Has git write its trace to `file`.
pub(crate) fn record(env: &mut Env, file: &Path) {
    env.insert("GIT_TRACE2_EVENT".into(), file.to_string_lossy().into());
}

impl Repo {
    /// Whether a commit that failed, or was stopped, had got past its hooks and could not be signed.
    pub fn failed_at_signing(&self, trace_file: &Path) -> Result<bool> {
        let trace = fs::read(trace_file).unwrap_or_default();
        let lines = trace.split(|byte| *byte == b'\n');
        let events = lines.filter_map(|line| serde_json::from_slice::<Event>(line).ok());
        let mut last_child = None;
        let mut has_succeeded = true;
        for event in events.filter(|event| !event.sid.contains('/')) {
            match event.event.as_str() {
                "child_start" => {
                    last_child = Some(event);
                    has_succeeded = false;
                }
                "child_exit" => has_succeeded = event.code == Some(0),
                _ => {}
            }
        }
        Ok(match last_child {
            Some(child) if child.is_signer() => true,
            Some(child) if child.child_class == "hook" && !has_succeeded => false,
            // Without a key, git fails before it starts a signer.
            _ => self.signing_fault()?.is_some(),
        })
    }
}

impl Event {
    /// By the arguments that git gives to gpg, and to ssh-keygen.
    fn is_signer(&self) -> bool {
        self.argv.iter().any(|argument| argument == "-bsau")
            || self.argv.windows(2).any(|pair| pair == ["-Y", "sign"])
    }
}
