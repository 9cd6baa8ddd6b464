//! Fixes that were paid for, but not yet accepted when the loop ended.

use super::attempt::Progress;
use crate::fix::FixMachine;
use crate::note::describe_unaccepted_fix;
use crate::{History, Note};

impl FixMachine {
    /// Tells the user where those fixes are, in the order in which they apply. `apply` omits them.
    pub(in crate::fix) fn note_unaccepted_fixes(&self, history: &mut History) {
        let committed =
            self.repairs.made.iter().map(|made| (made.attempt.finding, &made.revision.commit));
        let uncommitted = self.repairs.queue.iter().filter_map(|attempt| match &attempt.progress {
            Progress::Commit { candidate, .. } => Some((attempt.finding, candidate)),
            _ => None,
        });
        for (id, commit) in committed.chain(uncommitted) {
            if let Some(finding) = history.ledger.get_mut(id) {
                finding.reason = format!("confirmed; its fix {}", describe_unaccepted_fix(commit));
                history.note(Note::FixNotAccepted { finding: id, commit: commit.clone() });
            }
        }
    }
}
