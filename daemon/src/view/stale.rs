//! Whether the user's code is still what a verdict was about.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use rlctl_engine::Sha;
use rlctl_git::{Checkout, Git, Repo};
use rlctl_protocol::{Env, Loop, Scope};
use rlctl_store::Summary;

use super::git;

/// Whether the user's code is no longer what the loop's verdict is about.
pub(crate) fn has_moved_on(summary: &Summary, env: &Env) -> bool {
    Present::new(Some(env.clone())).has_moved_on(summary)
}

/// How long git may take to read the user's files, which runs their filters.
const SNAPSHOT_TIME: Duration = Duration::from_secs(5);

/// What the user's code is at present, asked once per branch.
pub(super) struct Present {
    git: Option<Git>,
    seen: HashMap<(Option<PathBuf>, Option<String>, bool), Option<Code>>,
}

#[derive(Clone)]
pub(super) struct Code {
    /// The tree of the uncommitted files, or else the tip of the branch.
    pub object: Sha,
    /// False if the loop follows a checkout, and that has switched branch.
    pub is_on_loops_branch: bool,
}

impl Present {
    pub fn new(env: Option<Env>) -> Self {
        Self { git: git(env).ok(), seen: HashMap::new() }
    }

    /// A verdict belongs to a tree, so an amended message or a replay that changes nothing keeps it.
    pub fn has_moved_on(&mut self, summary: &Summary) -> bool {
        let (wire, [start, head]) = (&summary.wire, &summary.trees);
        if self.git.is_none()
            || wire.repo.is_none()
            || wire.plan.scope == Some(Scope::None)
            || wire.plan.in_place.is_some()
            || is_fetched(wire)
        {
            return false;
        }
        let tree = self.tree(summary);
        // The work that is yet to be applied builds on that which has been.
        let applied_so_far = || self.repo(summary)?.tree_of(summary.delivered.as_ref()?).ok();
        let is_behind = || tree == *start || (tree.is_some() && tree == applied_so_far());
        tree != *head && (!is_behind() || self.is_applied(summary))
    }

    pub fn tree(&mut self, summary: &Summary) -> Option<Sha> {
        let (object, wire) = (self.code(summary)?.object, &summary.wire);
        if wire.plan.scope == Some(Scope::WorkingTree) {
            Some(object)
        } else if wire.start.as_deref() == Some(object.as_str()) {
            summary.trees[0].clone()
        } else {
            self.repo(summary)?.tree_of(&object).ok()
        }
    }

    pub fn code(&mut self, summary: &Summary) -> Option<Code> {
        let (repo, git, wire) = (self.repo(summary)?, self.git.as_ref()?, &summary.wire);
        let uncommitted = wire.plan.scope == Some(Scope::WorkingTree);
        let key = (summary.checkout.clone(), wire.branch.clone(), uncommitted);
        let code = self.seen.entry(key).or_insert_with(|| {
            if let Some(branch) = wire.branch.as_ref().filter(|_| !uncommitted) {
                return Some(Code {
                    object: repo.glance_at(branch).ok()??,
                    is_on_loops_branch: true,
                });
            }
            let checkout = git.discover(summary.checkout.as_ref()?).ok()?;
            let is_on_loops_branch = checkout.branch == wire.branch;
            let object = if uncommitted { files(&checkout)? } else { checkout.head? };
            Some(Code { object, is_on_loops_branch })
        });
        code.clone()
    }

    pub fn repo(&self, summary: &Summary) -> Option<Repo> {
        Some(self.git.as_ref()?.open(summary.git_dir.as_ref()?))
    }
}

pub(super) fn is_fetched(wire: &Loop) -> bool {
    wire.plan.pull_request.as_ref().is_some_and(|pull| pull.fetched)
}

/// The tree of the files. It is unknown if a filter hangs, which must not hang `status` or `cancel`.
fn files(checkout: &Checkout) -> Option<Sha> {
    let scope = rlctl_process::Scope::current().child();
    scope.set_time_limit(SNAPSHOT_TIME);
    Some(scope.enter(|| checkout.snapshot()).ok()?.tree)
}
