//! A throwaway home, the fake CLIs and the recordings.

use std::fs;
use std::path::{Path, PathBuf};

use rlctl_agents::{Agent, Env, Kind, Report, transcript};
use rlctl_engine::{Answer, FailureKind, Role};
use tempfile::TempDir;

pub const APPROVAL: &str =
    r#"{"reviewed":true,"decision":"approved","summary":"","findings":[],"limitations":[]}"#;

pub struct Home {
    dir: TempDir,
    pub env: Env,
}

impl Home {
    /// An empty home, with only the fake CLIs on `PATH`.
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let env = env(&[("HOME", dir.path().to_str().unwrap()), ("PATH", FAKES), ("TZ", "UTC0")]);
        Self { dir, env }
    }

    pub fn with(mut self, variables: &[(&str, &str)]) -> Self {
        self.env.extend(env(variables));
        self
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    pub fn write(&self, path: &str, content: &str) -> PathBuf {
        let path = self.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }
}

pub const FAKES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fakes");

pub fn env(variables: &[(&str, &str)]) -> Env {
    variables.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

pub fn agent(kind: Kind) -> Agent {
    match kind {
        Kind::Claude => Agent::new("claude", kind, "claude"),
        Kind::Codex => Agent::new("codex", kind, "codex"),
        _ => Agent::new("mine", kind, "/bin/sh"),
    }
}

pub fn recording(name: &str) -> String {
    let path = format!("{}/tests/recordings/{name}.jsonl", env!("CARGO_MANIFEST_DIR"));
    fs::read_to_string(path).unwrap()
}

/// Reads a review's stdout whole and in odd chunks, which must all give the same report.
pub fn replay(kind: Kind, env: &Env, stdout: impl AsRef<[u8]>, exit_code: Option<i32>) -> Report {
    let read = |size: usize| {
        let mut reader = agent(kind).reader(env);
        stdout.as_ref().chunks(size).for_each(|chunk| reader.feed(chunk));
        reader.finish(Role::Review, exit_code, "")
    };
    let report = read(usize::MAX);
    for size in [1, 7, 4093] {
        assert_eq!(read(size), report, "in chunks of {size}");
    }
    report
}

/// The number of findings, or the class of the failure.
pub fn outcome(report: &Report) -> Result<usize, FailureKind> {
    match &report.answer {
        Ok(Answer::Review(review)) => Ok(review.findings.len()),
        Ok(answer) => panic!("not a review: {answer:?}"),
        Err(failure) => Err(failure.kind),
    }
}

#[track_caller]
pub fn assert_fails(report: &Report, kind: FailureKind, words: &str) {
    let failure = report.answer.as_ref().expect_err(words);
    assert!(failure.kind == kind && failure.message.contains(words), "{failure:?} for {words}");
}

/// A stream cut at any line before its end has not answered, and is a failure.
pub fn assert_no_prefix_passes(kind: Kind, stdout: &str) {
    for (end, _) in stdout.trim_end().match_indices('\n') {
        let mut reader = agent(kind).reader(&Env::new());
        reader.feed(&stdout.as_bytes()[..end + 20]);
        assert!(!reader.progress().answered);
        assert_fails(&reader.finish(Role::Review, Some(0), ""), FailureKind::Other, "before it");
    }
}

pub fn readable(kind: Kind, stdout: &str) -> String {
    let lines = stdout.lines().filter_map(|line| transcript(kind, line.as_bytes()));
    lines.collect::<Vec<_>>().join("\n")
}
