//! Fixes that were paid for, but not yet accepted when the loop ended.

use super::attempt::Progress;
use crate::fix::FixMachine;
use crate::{Book, FindingId, Sha};

impl FixMachine {
    /// Tells the user where those fixes are, since `apply` does not bring them.
    pub(crate) fn name_stranded(&self, book: &mut Book) {
        for (id, commit) in self.stranded() {
            if let Some(finding) = book.ledger.get_mut(id) {
                finding.reason = format!("confirmed; its fix {}", whereabouts(commit));
                book.note(note(id, commit));
            }
        }
    }

    /// A loop that goes on takes them up again.
    pub(crate) fn forget_stranded(&self, book: &mut Book) {
        for (id, commit) in self.stranded() {
            let told = note(id, commit);
            book.notes.retain(|note| *note != told);
        }
    }

    /// In the order in which they apply.
    fn stranded(&self) -> impl Iterator<Item = (FindingId, &Sha)> {
        let made =
            self.repairs.made.iter().map(|made| (made.attempt.finding, &made.revision.commit));
        made.chain(self.repairs.queue.iter().filter_map(|attempt| match &attempt.progress {
            Progress::Commit { candidate, .. } => Some((attempt.finding, candidate)),
            _ => None,
        }))
    }
}

fn note(id: FindingId, commit: &Sha) -> String {
    format!("The fix of {id} {}.", whereabouts(commit))
}

fn whereabouts(commit: &Sha) -> String {
    format!(
        "was made, but the loop ended before the check had accepted it; \
         `git cherry-pick {}` takes it",
        commit.short()
    )
}
