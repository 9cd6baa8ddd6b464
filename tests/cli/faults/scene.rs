//! What these tests add to a [`World`].

use std::fs;
use std::path::{Path, PathBuf};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rusqlite::Connection;
use serde_json::Value;

use crate::world::{World, is_alive, until};

/// The flags for a loop of one review.
pub const ONE_REVIEW: &[&str] = &["--clean-reviews", "1", "--no-check"];

/// With a change in which the scripted agent finds nothing.
pub fn flawless() -> World {
    World::with_change("fine\n")
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

impl World {
    /// Puts a stand-in for claude on `PATH`. `claude.sh` has the functions that `run` can call.
    pub fn claude(&self, run: &str) -> &Self {
        self.write_program("../bin/claude", include_str!("claude.sh"));
        self.write("../agent/claude-run.sh", run)
    }

    /// Makes a branch off `main` that adds `lines` to `app.txt`.
    pub fn branch(&self, name: &str, lines: &str) {
        self.git(&["switch", "-qc", name, "main"]);
        self.write("app.txt", format!("start\n{lines}")).commit(&format!("Add {name}"));
        self.git(&["switch", "-q", "feat"]);
    }

    /// Starts a loop of one review.
    #[track_caller]
    pub fn start_short(&self, flags: &[&str]) -> String {
        self.start(&[flags, ONE_REVIEW].concat())
    }

    #[track_caller]
    pub fn run_short(&self, flags: &[&str]) -> Value {
        self.finish(&self.start_short(flags))
    }

    /// The loop's status, once it is in `state`.
    #[track_caller]
    pub fn reaches(&self, id: &str, state: &str) -> Value {
        until(&format!("loop {id} to be {state}"), || {
            let status = self.json(&["status", id]);
            assert!(status["state"] == state || status["state"] != "done", "{status:#}");
            (status["state"] == state).then_some(status)
        })
    }

    pub fn database(&self) -> Connection {
        Connection::open(self.state().join("rlctl.db")).unwrap()
    }

    #[track_caller]
    pub fn assert_database_is_sound(&self) {
        let verdict = self.database().query_row("PRAGMA integrity_check", [], |row| row.get(0));
        assert_eq!(verdict, Ok("ok".to_owned()));
    }

    /// The lines of a file in the agent's folder, which need not exist.
    pub fn noted(&self, name: &str) -> Vec<String> {
        let text = fs::read_to_string(self.root.join("agent").join(name)).unwrap_or_default();
        text.lines().map(Into::into).collect()
    }

    /// The processes whose ids a script wrote to a file in the agent's folder.
    pub fn pids(&self, name: &str) -> Vec<Pid> {
        self.noted(name).iter().map(|pid| Pid::from_raw(pid.parse().unwrap())).collect()
    }

    /// What a folder of the state folder holds.
    pub fn kept(&self, folder: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.state().join(folder)).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// Those of the pools that a loop holds.
    pub fn taken_worktrees(&self) -> Vec<PathBuf> {
        let pools = self.kept("pools").into_iter();
        let entries = pools.flat_map(|pool| self.kept(pool.to_str().unwrap()));
        let claims =
            entries.filter(|path| path.extension().is_some_and(|extension| extension == "loop"));
        claims.map(|claim| claim.with_extension("")).collect()
    }
}

/// `kill -9`, and returns once they are gone.
pub fn kill_all(pids: &[Pid]) {
    for &pid in pids {
        kill(pid, Signal::SIGKILL).ok();
    }
    await_death(pids);
}

#[track_caller]
pub fn await_death(pids: &[Pid]) {
    until("processes to end", || (!pids.iter().copied().any(is_alive)).then_some(()));
}

/// Everything below `folder`, in order, without following links.
pub fn walk(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    let with_children = |path: PathBuf| {
        let children = if path.is_symlink() { Vec::new() } else { walk(&path) };
        [vec![path], children].concat()
    };
    paths.into_iter().flat_map(with_children).collect()
}

/// A result's runs in one role.
pub fn runs(result: &Value, role: &str) -> Value {
    result["runs"].as_array().unwrap().iter().filter(|run| run["role"] == role).cloned().collect()
}

#[track_caller]
pub fn assert_ended(result: &Value, outcome: &str, reason: &str) {
    assert_eq!(result["outcome"], outcome, "{result:#}");
    assert!(result["reason"].as_str().unwrap().contains(reason), "no {reason:?} in {result:#}");
}

#[track_caller]
pub fn assert_converged(result: &Value) {
    assert_eq!(result["outcome"], "converged", "{result:#}");
}
