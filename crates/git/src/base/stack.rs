//! Finds the branch that another is stacked on.
//!
//! The commit graph cannot tell a parent branch with new commits from a child branch, or a parent
//! from a backup. The reflog can: a parent has none of the commits that were made on this branch.
//! Without a reflog, as in a fresh clone, only an ancestor of this branch counts as a parent.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use bstr::ByteSlice;
use rlctl_engine::Sha;

use super::{DEVELOP, Refs};
use crate::command::sha;
use crate::reflog::{Reflog, ReflogEntry};
use crate::refs::{HEADS, Ref};
use crate::{Repo, Result};

const BACKUP_WORDS: &[&str] = &["backup", "bak", "bkp"];

pub(super) fn parent<'a>(
    repo: &Repo,
    refs: &'a Refs,
    branch: &str,
    head: &Sha,
    trunk: &Sha,
) -> Result<Option<&'a Ref>> {
    let others: Vec<_> = refs
        .branches()
        .filter(|r| r.sha != *head && r.sha != *trunk && !is_copy(r.branch(), branch))
        .collect();
    if others.is_empty() || refs.get(&format!("{HEADS}{branch}")).is_none() {
        return Ok(None);
    }
    let graph = Graph::read(repo, others.iter().map(|r| &r.sha).chain([head]), trunk)?;
    let ours = graph.history(head);
    let origin = Origin::read(repo, branch)?;
    let upstream = refs.upstream(branch).filter(|r| r.remote().is_some());

    let rank = |other: &'a Ref| {
        let theirs = graph.history(&other.sha);
        let shared = theirs.intersection(&ours).count();
        let behind = ours.contains(&other.sha);
        let has_our_work = theirs.contains(head)
            || origin
                .made_here
                .iter()
                .any(|commit| ours.contains(commit) && theirs.contains(commit));
        // An upstream by another name is where the branch either came from or is pushed to.
        let is_upstream = upstream.is_some_and(|upstream| upstream.name == other.name);
        let may_be_parent =
            origin.complete || (behind && !is_upstream) || other.branch() == DEVELOP;
        let named = origin.created_from.as_ref().is_some_and(|from| other.is_named(from));
        (shared > 0 && !has_our_work && may_be_parent)
            .then_some((Reverse((shared, named, behind)), other))
    };
    Ok(others.into_iter().filter_map(rank).min_by_key(|(rank, _)| *rank).map(|(_, other)| other))
}

/// Whether `other` is, by its name, the same line of work as `branch`: `fix`, `fix-old`, `me/fix`.
fn is_copy(other: &str, branch: &str) -> bool {
    let mut words = other.split(|c: char| !c.is_alphanumeric());
    let suffix = other.strip_prefix(branch);
    suffix.is_some_and(|suffix| !suffix.starts_with(char::is_alphanumeric))
        || other.strip_suffix(branch).is_some_and(|prefix| prefix.ends_with('/'))
        || (other.contains(branch) && words.any(|word| BACKUP_WORDS.contains(&word)))
}

impl Ref {
    fn is_named(&self, name: &str) -> bool {
        self.name == name || self.short() == name
    }
}

/// The parents of each commit that is not on the trunk.
struct Graph(HashMap<Sha, Vec<Sha>>);

impl Graph {
    fn read<'a>(repo: &Repo, tips: impl Iterator<Item = &'a Sha>, trunk: &Sha) -> Result<Self> {
        let input: String = tips.map(|tip| format!("{tip}\n")).collect();
        let command = repo.rev_list(&["--parents", "--stdin", &format!("^{trunk}")]);
        let mut graph = HashMap::new();
        for record in command.input(input).run()?.lines() {
            let mut commits = record.split_str(" ").map(sha);
            if let Some(commit) = commits.next() {
                graph.insert(commit?, commits.collect::<Result<_>>()?);
            }
        }
        Ok(Self(graph))
    }

    fn history(&self, tip: &Sha) -> HashSet<&Sha> {
        let mut seen = HashSet::new();
        let mut pending = vec![tip];
        while let Some(commit) = pending.pop() {
            if let Some((commit, parents)) = self.0.get_key_value(commit)
                && seen.insert(commit)
            {
                pending.extend(parents);
            }
        }
        seen
    }
}

/// What a branch's reflog says of where it came from.
#[derive(Default)]
struct Origin {
    made_here: Vec<Sha>,
    created_from: Option<String>,
    /// Whether it goes back to the start of the work, and not merely to a clone or fetch of it.
    complete: bool,
}

impl Origin {
    fn read(repo: &Repo, branch: &str) -> Result<Self> {
        let mut origin = Self::default();
        let mut committed = false;
        for ReflogEntry { commit, action } in Reflog::read(repo, branch)?.0 {
            match action.strip_prefix("branch: Created from ") {
                Some(from) if !is_copy(from, branch) => origin.created_from = Some(from.into()),
                _ if moved_to_existing_commit(&action, &commit) => {}
                _ => {
                    committed = true;
                    origin.made_here.push(commit);
                }
            }
        }
        // A branch without commits of its own is just another name for earlier work.
        origin.complete = origin.created_from.is_some() && committed;
        Ok(origin)
    }
}

/// Whether a reflog entry moved the branch to a commit that may well be another branch's.
fn moved_to_existing_commit(action: &str, commit: &Sha) -> bool {
    action.starts_with("reset:")
        || action.starts_with("branch: Reset to")
        || (action.starts_with("merge ") && action.contains(": Fast-forward"))
        || action.ends_with(&format!(" onto {commit}"))
}
