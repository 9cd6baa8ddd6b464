//! Real repositories: the worktree is a true copy, and the user's work is never lost.

mod apply;
mod base;
mod checks;
mod content;
mod conventions;
mod environment;
mod fresh_copy;
mod hooks;
mod identity;
mod lost_work;
mod old_failures;
mod outside_files;
mod packages;
mod pool;
mod random_edits;
mod rules;
mod set_up;
mod settings;
mod shapes;
mod working_tree;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::world::{Ran, World, column};

/// Sets up signing with a new SSH key, without turning it on.
const SIGNING_KEY: &str = "ssh-keygen -q -t ed25519 -N '' -f ~/key
    git config gpg.format ssh; git config user.signingKey ~/key";

/// [`World::new`] with one review a round, after `script`.
#[track_caller]
fn world(script: &str) -> World {
    let world = World::new();
    world.link_tool("ssh-keygen");
    world.configure("").sh(script);
    world
}

impl World {
    /// [`World::config`], with one review a round.
    fn configure(&self, toml: &str) -> &Self {
        self.config(&format!("limits.clean_reviews = 1\n{toml}"))
    }

    /// Returns the script's trimmed output. In it, `save MESSAGE` commits all files.
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let script = format!("save() {{ git add -A; git commit -qm \"$1\"; }}\n{script}");
        Ran::of(self.command("sh").args(["-ec", &script])).exits(0).stdout.trim().into()
    }

    /// Moves to another folder, given from the world's root.
    fn enter(&mut self, folder: &str) {
        self.repo = self.root.join(folder);
    }

    /// Waits for a loop that has to fix its one finding and converge.
    #[track_caller]
    fn fixed(&self, id: &str) -> Value {
        let result = self.finish(id);
        assert_eq!(result["outcome"], "converged", "{result:#}");
        assert_eq!(column(&result["findings"], "status"), ["fixed"], "{result:#}");
        result
    }

    #[track_caller]
    fn fix(&self, flags: &[&str]) -> Value {
        self.fixed(&self.start(flags))
    }

    /// What `start` would work on. The loop is cancelled at once.
    #[track_caller]
    fn plan(&self, flags: &[&str]) -> Value {
        let started = self.rlctl(&[&["start", "--json"], flags].concat()).exits(0).json();
        self.rlctl(&["cancel", &started["id"].to_string()]).exits(0);
        started["plan"].clone()
    }

    /// The prompt of a role's first run.
    fn prompt(&self, role: &str) -> String {
        text(&self.calls(role)[0]["prompt"]).into()
    }

    /// All that is the user's: files, index, HEAD, config, hooks and refs.
    fn belongings(&self) -> BTreeMap<PathBuf, String> {
        let mut found = BTreeMap::new();
        collect(&self.repo, &mut found);
        for name in ["index", "HEAD", "config", "hooks"] {
            collect(&self.repo.join(".git").join(name), &mut found);
        }
        found.retain(|path, _| path.extension().is_none_or(|end| end != "sample"));
        found.insert("refs".into(), self.sh("git for-each-ref | grep -v refs/rlctl/"));
        found
    }
}

fn collect(path: &Path, found: &mut BTreeMap<PathBuf, String>) {
    match fs::read_dir(path) {
        Ok(entries) => {
            let paths = entries.map(|entry| entry.unwrap().path());
            paths.filter(|path| !path.ends_with(".git")).for_each(|path| collect(&path, found));
        }
        Err(_) => {
            let bytes = fs::read(path).unwrap_or_default();
            found.insert(path.into(), bytes.escape_ascii().to_string());
        }
    }
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}"))
}

/// Asserts that `whole`, as it is displayed, holds `part`.
#[track_caller]
fn has(whole: impl ToString, part: &str) {
    let whole = whole.to_string();
    assert!(whole.contains(part), "no {part:?} in {whole}");
}

#[track_caller]
fn lacks(whole: impl ToString, part: &str) {
    let whole = whole.to_string();
    assert!(!whole.contains(part), "{part:?} is in {whole}");
}

/// How many runs of a loop had this role.
fn runs(result: &Value, role: &str) -> usize {
    column(&result["runs"], "role").iter().filter(|other| *other == role).count()
}
