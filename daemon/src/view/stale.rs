//! Checks whether the user's code has changed since a loop's verdict.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rlctl_engine::Sha;
use rlctl_git::{Branches, Checkout, Git, Repo};
use rlctl_protocol::{Env, Scope};
use rlctl_store::Summary;

use super::git;

/// How long git may take to read the user's files, which runs their filters.
const SNAPSHOT_TIME: Duration = Duration::from_secs(5);

/// Looks up the current state of the user's code, for any number of loops.
pub(crate) struct CurrentCode {
    git: Option<Git>,
    /// Each repository's branches, by its git folder. `None` if they cannot be read.
    branches: HashMap<PathBuf, Option<Branches>>,
    /// Whether a branch is merged, by its git folder, its name and its base.
    merged: HashMap<(PathBuf, String, Sha), bool>,
    /// For loops on uncommitted work or a detached HEAD: by checkout, branch, and whether
    /// uncommitted files count.
    checkouts: HashMap<(String, Option<String>, bool), Option<CodeVersion>>,
}

#[derive(Clone)]
pub(super) struct CodeVersion {
    /// The tree of the uncommitted files, or else the tip of the branch.
    pub object: Sha,
    /// False if the loop is on uncommitted work or a detached HEAD, and its checkout has since
    /// switched branch.
    pub is_on_loops_branch: bool,
}

impl CurrentCode {
    pub fn new(env: Option<Env>) -> Self {
        Self {
            git: git(env).ok(),
            branches: HashMap::new(),
            merged: HashMap::new(),
            checkouts: HashMap::new(),
        }
    }

    /// Whether the user's code is no longer what the loop's verdict is about.
    /// Compares trees, so an amended message or a rebase that changes no file does not count.
    pub fn has_changed_since_verdict(&mut self, summary: &Summary) -> bool {
        if self.git.is_none()
            || summary.repo.is_none()
            || summary.plan.scope == Some(Scope::None)
            || summary.plan.in_place.is_some()
            || summary.is_fetched()
        {
            return false;
        }
        let Some(tree) = self.tree(summary) else { return true };
        // After a partial apply, the user's code should match the commit that was last applied.
        let applied_so_far = || self.repo(summary)?.tree_of(summary.last_applied.as_ref()?).ok();
        let lacks_latest_work =
            || tree == summary.start_tree || Some(&tree) == applied_so_far().as_ref();
        tree != summary.head_tree && (!lacks_latest_work() || self.is_applied(summary))
    }

    pub fn tree(&mut self, summary: &Summary) -> Option<Sha> {
        let object = self.code(summary)?.object;
        if summary.plan.scope == Some(Scope::WorkingTree) {
            Some(object)
        } else if object == summary.start {
            Some(summary.start_tree.clone())
        } else if object == summary.head {
            Some(summary.head_tree.clone())
        } else {
            self.repo(summary)?.tree_of(&object).ok()
        }
    }

    pub(super) fn code(&mut self, summary: &Summary) -> Option<CodeVersion> {
        let uncommitted = summary.plan.scope == Some(Scope::WorkingTree);
        if let Some(branch) = summary.branch.as_ref().filter(|_| !uncommitted) {
            let object = self.branches(summary)?.tip(branch)?.clone();
            return Some(CodeVersion { object, is_on_loops_branch: true });
        }
        let git = self.git.as_ref()?;
        let key = (summary.checkout.clone(), summary.branch.clone(), uncommitted);
        let code = self.checkouts.entry(key).or_insert_with(|| {
            let checkout = git.discover(Path::new(&summary.checkout)).ok()?;
            let is_on_loops_branch = checkout.branch == summary.branch;
            let object = if uncommitted { files(&checkout)? } else { checkout.head? };
            Some(CodeVersion { object, is_on_loops_branch })
        });
        code.clone()
    }

    /// Whether the loop is on a local branch, and no branch has that name now.
    pub fn is_branch_missing(&mut self, summary: &Summary) -> bool {
        let Some(branch) = summary.branch.as_ref().filter(|_| !summary.is_fetched()) else {
            return false;
        };
        self.branches(summary).is_some_and(|branches| branches.tip(branch).is_none())
    }

    /// Whether the name of the loop's local branch stands for none of the loop's commits now.
    pub fn may_be_renamed(&mut self, summary: &Summary) -> bool {
        let Some(branch) = summary.branch.as_ref().filter(|_| !summary.is_fetched()) else {
            return false;
        };
        let is_loops_commit = |tip: &Sha| *tip == summary.start || *tip == summary.head;
        self.branches(summary)
            .is_some_and(|branches| !branches.tip(branch).is_some_and(is_loops_commit))
    }

    /// Whether the branch's commits, which the loop was about, have reached its base branch.
    pub fn is_branch_merged(&mut self, summary: &Summary) -> bool {
        let is_about_commits = summary.plan.scope == Some(Scope::Branch) && !summary.is_fetched();
        let (Some(branch), Some(base_name), true) =
            (&summary.branch, &summary.plan.base, is_about_commits)
        else {
            return false;
        };
        let key = (summary.git_dir.clone(), branch.clone(), summary.base.clone());
        if let Some(is_merged) = self.merged.get(&key) {
            return *is_merged;
        }
        let repo = self.repo(summary);
        let found = repo.zip(self.branches(summary));
        let is_merged = found.is_some_and(|(repo, branches)| {
            repo.is_merged(branches, branch, base_name, &summary.base).unwrap_or(false)
        });
        *self.merged.entry(key).or_insert(is_merged)
    }

    fn branches(&mut self, summary: &Summary) -> Option<&Branches> {
        let repo = self.repo(summary)?;
        self.branches
            .entry(summary.git_dir.clone())
            .or_insert_with(|| repo.all_branches().ok())
            .as_ref()
    }

    pub fn repo(&self, summary: &Summary) -> Option<Repo> {
        Some(self.git.as_ref()?.open(&summary.git_dir))
    }
}

/// The tree of the files, or `None` if a git filter hangs, which must not hang `status` or
/// `cancel`.
fn files(checkout: &Checkout) -> Option<Sha> {
    let scope = rlctl_process::Scope::current().child();
    scope.set_time_limit(SNAPSHOT_TIME);
    Some(scope.enter(|| checkout.snapshot()).ok()?.tree)
}
