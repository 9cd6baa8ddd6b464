//! Loops on a branch that keeps moving.

mod catching_up;
mod day;
mod following;
mod names;
mod reuse;

use serde_json::Value;

use crate::world::World;

/// One review for each line keeps these tests short, and makes the prompts easy to count.
const ONE_REVIEW: [&str; 2] = ["--clean-reviews", "1"];

impl World {
    /// Commits a new file with one line.
    fn commit_file(&self, path: &str, line: &str) -> String {
        self.write(path, format!("{line}\n")).commit(&format!("Add {path}"))
    }

    /// Adds a commit to `main`, and rebases the current branch onto it.
    fn rebase_onto_newer_main(&self, path: &str) {
        let branch = self.git(&["branch", "--show-current"]);
        self.git(&["switch", "-q", "main"]);
        self.commit_file(path, "from upstream");
        self.git(&["rebase", "-q", "main", &branch]);
    }

    /// The lines that each review was shown as added, oldest review first.
    fn reviewed_lines(&self) -> Vec<Vec<String>> {
        self.calls("review").iter().map(added_lines).collect()
    }
}

fn added_lines(request: &Value) -> Vec<String> {
    let lines = request["prompt"].as_str().unwrap().lines();
    let added =
        lines.filter(|line| !line.starts_with("+++")).filter_map(|line| line.strip_prefix('+'));
    added.map(String::from).collect()
}

fn with(first: &[&'static str], more: &[&'static str]) -> Vec<&'static str> {
    [first, more].concat()
}
