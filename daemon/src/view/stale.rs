//! Checks whether the user's code has changed since a loop's verdict.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rlctl_engine::Sha;
use rlctl_git::{Checkout, Git, Repo};
use rlctl_protocol::{Env, Scope};
use rlctl_store::Summary;

use super::git;

/// How long git may take to read the user's files, which runs their filters.
const SNAPSHOT_TIME: Duration = Duration::from_secs(5);

/// Looks up the current state of the user's code, for any number of loops.
pub(crate) struct CurrentCode {
    git: Option<Git>,
    /// The tips of each repository's branches, by its git folder.
    branches: HashMap<PathBuf, BTreeMap<String, Sha>>,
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
        Self { git: git(env).ok(), branches: HashMap::new(), checkouts: HashMap::new() }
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
        let repo = self.repo(summary)?;
        let git = self.git.as_ref()?;
        let uncommitted = summary.plan.scope == Some(Scope::WorkingTree);
        if let Some(branch) = summary.branch.as_ref().filter(|_| !uncommitted) {
            let tips = self.branches.entry(summary.git_dir.clone());
            let tips = tips.or_insert_with(|| repo.branches().unwrap_or_default());
            return Some(CodeVersion {
                object: tips.get(branch)?.clone(),
                is_on_loops_branch: true,
            });
        }
        let key = (summary.checkout.clone(), summary.branch.clone(), uncommitted);
        let code = self.checkouts.entry(key).or_insert_with(|| {
            let checkout = git.discover(Path::new(&summary.checkout)).ok()?;
            let is_on_loops_branch = checkout.branch == summary.branch;
            let object = if uncommitted { files(&checkout)? } else { checkout.head? };
            Some(CodeVersion { object, is_on_loops_branch })
        });
        code.clone()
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
