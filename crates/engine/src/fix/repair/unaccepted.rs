//! Fixes that were paid for, but not yet accepted when the loop ended.

use super::attempt::Progress;
use crate::fix::FixMachine;
use crate::note::describe_unaccepted_fix;
use crate::{History, Note};

impl FixMachine {
    /// Tells the user where those fixes are, in the order in which they apply. `apply` omits them.
    pub(in crate::fix) fn note_unaccepted_fixes(&self, history: &mut History) {
        let committed = self
            .fix_queue
            .pending_commits
            .iter()
            .map(|pending| (pending.attempt.finding, &pending.revision.commit));
        let uncommitted =
            self.fix_queue.queue.iter().filter_map(|attempt| match &attempt.progress {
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
