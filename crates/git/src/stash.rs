//! Reads the user's stash.

use rlctl_engine::Sha;
use serde::{Deserialize, Serialize};

use crate::command::{fields, records, sha, text};
use crate::{Repo, Result};

pub(crate) const STASH_REF: &str = "refs/stash";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StashEntry {
    pub commit: Sha,
    pub message: String,
}

impl Repo {
    /// Newest first.
    pub fn stash(&self) -> Result<Vec<StashEntry>> {
        let log = self.command("log").args(["--walk-reflogs", "--no-show-signature", "-z"]);
        let output = log.args(["--format=%H %gs", "--ignore-missing", STASH_REF, "--"]).run()?;
        let entry = |record| {
            let [commit, message] = fields(record)?;
            Ok(StashEntry { commit: sha(commit)?, message: text(message) })
        };
        records(&output).map(entry).collect()
    }
}
