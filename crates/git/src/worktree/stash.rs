//! The user's stash, which every worktree shares.
//!
//! A run cannot be given its own: `refs/stash` may be packed with the branches, and a `git gc` that
//! did not see the user's entries would delete them. So a loss is noticed afterwards.

use rlctl_engine::Sha;
use serde::{Deserialize, Serialize};

use super::Worktree;
use crate::Result;
use crate::command::{fields, records, sha, text};
use crate::merge::Merged;

const STASH: &str = "refs/stash";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stashed {
    commit: Sha,
    message: String,
}

impl Worktree {
    /// Newest first.
    pub fn stash(&self) -> Result<Vec<Stashed>> {
        let has = |name| self.repo.common_dir().join(name).exists();
        if !has("logs/refs/stash") && !has("reftable") {
            return Ok(Vec::new());
        }
        let log = self.repo.command("log").args(["--walk-reflogs", "--no-show-signature", "-z"]);
        let output = log.args(["--format=%H %gs", "--ignore-missing", STASH, "--"]).run()?;
        let entry = |record| {
            let [commit, message] = fields(record)?;
            Ok(Stashed { commit: sha(commit)?, message: text(message) })
        };
        records(&output).map(entry).collect()
    }

    /// Puts back the entries of `before` that a run popped into this worktree, and returns warnings.
    ///
    /// The user may have dropped any other that is gone, so that is only kept under `refs`.
    pub fn rescue_stash(&self, before: &[Stashed], refs: Option<&str>) -> Result<Vec<String>> {
        let now = self.stash()?;
        let gone = before.iter().rev().filter(|old| now.iter().all(|it| it.commit != old.commit));
        let mut warnings = Vec::new();
        for Stashed { commit, message } in gone {
            if self.has_taken(commit).unwrap_or(false) {
                let store = self.repo.command("update-ref").arg("--create-reflog");
                store.args(["-m", message, STASH, commit.as_str()]).run()?;
                warnings.push(format!("a run popped your stash {message:?}, which was put back"));
                continue;
            }
            if let Some(refs) = refs {
                self.repo.set_ref(&format!("{refs}/stash-{commit}"), commit)?;
            }
            warnings.push(format!(
                "your stash {message:?} went away during a run; unless that was you, \
                 `git stash store {}` puts it back",
                commit.short()
            ));
        }
        Ok(warnings)
    }

    /// Whether the files hold the stashed change, and HEAD does not.
    fn has_taken(&self, stashed: &Sha) -> Result<bool> {
        let (repo, head) = (&self.repo, self.head()?);
        let holds = |commit: &Sha| -> Result<bool> {
            let merged = repo.transplant(&repo.parent_of(stashed)?, stashed, commit)?;
            Ok(matches!(merged, Merged::Tree(tree) if tree == repo.tree_of(commit)?))
        };
        Ok(!holds(&head)? && holds(&repo.commit_tree(&self.snapshot()?.tree, &head, "Files")?)?)
    }
}
