//! Three-way merges in the object store, with no worktree and no index.

use bstr::BString;
use rlctl_engine::Sha;

use crate::command::{names, records, sha, text};
use crate::diff::IsolatedRepo;
use crate::{Repo, Result};

const MERGE_CONFIG: &[&str] =
    &["merge.directoryRenames=conflict", "merge.renames=true", "merge.renormalize=false"];

pub(crate) enum Merged {
    Tree(Sha),
    Conflict(Vec<String>),
}

impl Repo {
    /// Cherry-picks `commit` onto `onto` as a snapshot commit. `None` if it conflicts.
    pub fn pick(&self, commit: &Sha, onto: &Sha, message: &str) -> Result<Option<Sha>> {
        match self.merge_change(&self.parent_of(commit)?, commit, onto)? {
            Merged::Tree(tree) => self.commit_tree(&tree, onto, message).map(Some),
            Merged::Conflict(_) => Ok(None),
        }
    }

    /// A snapshot commit on `new_base` with the change `base..commit`. The files in which that
    /// conflicts stay as they are in `new_base`. `None` if even that is not possible.
    pub fn move_change(&self, base: &Sha, commit: &Sha, new_base: &Sha) -> Result<Option<Sha>> {
        if base == new_base {
            return Ok(Some(commit.clone()));
        }
        let mut merged = self.merge_change(base, commit, new_base)?;
        if let Merged::Conflict(paths) = &merged {
            merged = self.merge_change(base, &self.restore(commit, base, paths)?, new_base)?;
        }
        match merged {
            Merged::Tree(tree) => self.commit_tree(&tree, new_base, "Reviewed code").map(Some),
            Merged::Conflict(_) => Ok(None),
        }
    }

    /// Applies the change `from..to` to `onto` with a three-way merge. Each may be a tree or a
    /// commit.
    pub(crate) fn merge_change(&self, from: &Sha, to: &Sha, onto: &Sha) -> Result<Merged> {
        if from == onto {
            return self.tree_of(to).map(Merged::Tree);
        }
        // `merge-tree --merge-base` came with git 2.40, so the base is given as a common parent.
        let commit =
            |tree, parent| self.snapshot_commit_command(tree, parent).args(["-m", "merge"]).sha();
        let base = commit(from, None)?;
        let ours = commit(onto, Some(&base))?;
        let theirs = commit(to, Some(&base))?;
        // Avoid the user's merge drivers: one such as `ours` would silently drop a fix.
        let isolated = IsolatedRepo::new(self, from)?;
        let shared = self.command("config").args(["-z", "core.sharedRepository"]).run_optional()?;
        let shared = records(shared.as_deref().unwrap_or_default());
        let (output, exit) = isolated
            .command("merge-tree")
            .config(shared.map(|mode| format!("core.sharedRepository={}", text(mode))))
            .config(MERGE_CONFIG)
            .args(["--write-tree", "-z", "--name-only", "--no-messages"])
            .args([ours.as_str(), theirs.as_str()])
            .output()?;
        let mut records = records(&output);
        let tree = records.next();
        if tree.is_some() && exit.code == Some(1) {
            return Ok(Merged::Conflict(names(records.map(BString::from).collect())));
        }
        exit.success()?;
        sha(tree.unwrap_or_default()).map(Merged::Tree)
    }
}
