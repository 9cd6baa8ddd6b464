//! Whether the user's code is still what a verdict was about.

use std::collections::HashMap;
use std::path::PathBuf;

use rlctl_engine::Sha;
use rlctl_git::Git;
use rlctl_protocol::{Env, Loop, Scope};
use rlctl_store::Summary;

use super::git;

/// Whether the user's code is no longer what the loop's verdict is about.
pub(crate) fn has_moved_on(summary: &Summary, env: &Env) -> bool {
    Present::new(Some(env.clone())).has_moved_on(summary)
}

/// What the user's code is at present, asked once per branch.
pub(super) struct Present {
    git: Option<Git>,
    seen: HashMap<(Option<PathBuf>, Option<String>, bool), Option<Sha>>,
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
        let applied_so_far = || {
            let repo = self.git.as_ref()?.open(summary.git_dir.as_ref()?);
            repo.tree_of(summary.delivered.as_ref()?).ok()
        };
        let is_behind = || tree == *start || (tree.is_some() && tree == applied_so_far());
        tree != *head && (wire.applied || !is_behind())
    }

    pub fn tree(&mut self, summary: &Summary) -> Option<Sha> {
        let (git, wire) = (self.git.as_ref()?, &summary.wire);
        let uncommitted = wire.plan.scope == Some(Scope::WorkingTree);
        let key = (summary.checkout.clone(), wire.branch.clone(), uncommitted);
        let tree = self.seen.entry(key).or_insert_with(|| {
            let checkout = || git.discover(summary.checkout.as_ref()?).ok();
            let repo = git.open(summary.git_dir.as_ref()?);
            match &wire.branch {
                _ if uncommitted => Some(checkout()?.snapshot().ok()?.tree),
                Some(branch) => match repo.glance_at(branch).ok()?? {
                    tip if wire.start.as_deref() == Some(tip.as_str()) => summary.trees[0].clone(),
                    tip => repo.tree_of(&tip).ok(),
                },
                None => repo.tree_of(&checkout()?.head?).ok(),
            }
        });
        tree.clone()
    }
}

pub(super) fn is_fetched(wire: &Loop) -> bool {
    wire.plan.pull_request.as_ref().is_some_and(|pull| pull.fetched)
}
