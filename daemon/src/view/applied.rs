//! Asks git whether a loop's work is in the user's code. After an `apply` the user may have reset,
//! reverted or rebased the branch, and they can also merge the work by hand.

use rlctl_engine::{BranchMove, Delivery, History, Sha, State};
use rlctl_git::{Presence, Repo};
use rlctl_protocol::{Env, Scope};
use rlctl_store::Summary;

use super::stale::CurrentCode;

/// Which of the loop's past `apply` operations are still in the user's code, according to git.
pub(crate) struct Deliveries {
    /// The deliveries that the user has not taken back, plus one for work that they merged by hand.
    pub remaining: Vec<Delivery>,
    /// False if some of that work is missing, or may be.
    pub are_complete: bool,
}

/// `None` for a loop that has nothing to apply.
pub(crate) fn find_deliveries(
    summary: &Summary,
    history: &History,
    env: Env,
) -> Option<Deliveries> {
    let (start, head) = applicable_range(summary)?;
    let mut remaining = history.deliveries.clone();
    let Some(code) = CurrentCode::new(Some(env)).destination(summary) else {
        return Some(Deliveries { remaining, are_complete: false });
    };
    let presence = |Delivery { head: applied, moved }: &Delivery| {
        // An `apply` that found the work already there did not move the branch.
        let (from, to) =
            if moved.from == moved.to { (&start, applied) } else { (&moved.from, &moved.to) };
        code.presence(from, to).unwrap_or(Presence::Unclear)
    };
    while remaining.last().is_some_and(|last| presence(last) == Presence::None) {
        remaining.pop();
    }
    let has_all = code.presence(&start, &head).is_ok_and(|found| found == Presence::All);
    let is_recorded = remaining.last().is_some_and(|last| last.head == head);
    let are_complete = has_all
        || (!is_recorded && remaining.iter().all(|delivery| presence(delivery) == Presence::All));
    if has_all && !is_recorded {
        remaining.push(Delivery { moved: code.undo_range_for_manual_merge(&start, &head), head });
    }
    Some(Deliveries { remaining, are_complete })
}

impl CurrentCode {
    /// Whether all of the loop's work is there. Where git cannot tell, the stored answer is used.
    pub fn is_applied(&mut self, summary: &Summary) -> bool {
        self.presence(summary).map_or(summary.was_applied, |found| found == Presence::All)
    }

    /// How much of the loop's work is there, if git can tell.
    pub fn presence(&mut self, summary: &Summary) -> Option<Presence> {
        let (start, head) = applicable_range(summary)?;
        let code = self.destination(summary)?;
        match code.presence(&start, &head).ok()? {
            // Uncommitted files have no history that would tell a later edit from a lost fix.
            Presence::Unclear if code.is_uncommitted && summary.was_applied => None,
            found => Some(found),
        }
    }

    /// `None` if the branch is gone, or the checkout has switched to another.
    fn destination(&mut self, summary: &Summary) -> Option<Destination> {
        let code = self.code(summary).filter(|code| code.is_on_loops_branch)?;
        let is_uncommitted = summary.plan.scope == Some(Scope::WorkingTree);
        Some(Destination { repo: self.repo(summary)?, object: code.object, is_uncommitted })
    }
}

/// The code to which a loop applies its work, as it is now.
struct Destination {
    repo: Repo,
    /// The tree of the uncommitted files, or else the tip of the branch.
    object: Sha,
    is_uncommitted: bool,
}

impl Destination {
    fn presence(&self, from: &Sha, to: &Sha) -> rlctl_git::Result<Presence> {
        if self.is_uncommitted {
            self.repo.presence_in_files(from, to, &self.object)
        } else {
            self.repo.presence_on_branch(from, to, &self.object)
        }
    }

    /// The range that `undo` reverts when the user merged the work by hand: the loop's own commits,
    /// or an empty range if the branch has only copies of them.
    fn undo_range_for_manual_merge(&self, start: &Sha, head: &Sha) -> BranchMove {
        if self.is_uncommitted || self.repo.is_ancestor(head, &self.object).unwrap_or(false) {
            BranchMove::plain(start, head)
        } else {
            BranchMove::plain(&self.object, &self.object)
        }
    }
}

/// The start and the head of a loop that is paused or done, and has work that can be applied.
fn applicable_range(summary: &Summary) -> Option<(Sha, Sha)> {
    let can_apply = matches!(summary.status.state, State::Paused | State::Done)
        && summary.start_tree != summary.head_tree
        && summary.plan.in_place.is_none()
        && !summary.is_fetched();
    can_apply.then(|| (summary.start.clone(), summary.head.clone()))
}
