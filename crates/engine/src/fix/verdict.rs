//! How a fix loop ends when no cap or failure ends it first.

use super::FixConfig;
use crate::control::Halt;
use crate::{CheckStatus, FindingStatus, History, Limits, Outcome, Reason, Rule};

/// The end of a loop that has nothing more to do.
pub(super) fn verdict(config: &FixConfig, history: &History, limits: &Limits) -> Halt {
    let with_status = |status| -> Vec<_> {
        let findings = history.ledger.current().filter(|finding| finding.status == status);
        let requested = findings.filter(|finding| finding.rule != Some(Rule::NotRequested));
        requested.map(|finding| finding.id).collect()
    };
    let open = with_status(FindingStatus::Open);
    let unresolved = with_status(FindingStatus::Unresolved);
    let commit = history.head.commit.clone();
    let reviews = history.reviews_of_head();
    let needed = limits.reviews_needed();
    let is_checked = history.check != CheckStatus::Unchecked;

    if !open.is_empty() {
        Halt::End(Outcome::Failed, Reason::TriageFailed { findings: open })
    } else if !unresolved.is_empty() {
        Halt::End(Outcome::Unresolved, Reason::LeftUnfixed { findings: unresolved })
    } else if history.check == CheckStatus::Failed {
        Halt::End(Outcome::Unresolved, Reason::CheckFails { commit })
    } else if let Some(halt) = Halt::too_large(history) {
        halt
    } else if reviews < needed {
        Halt::End(Outcome::Unresolved, Reason::TooFewReviews { commit, reviews, needed })
    } else if config.only_requested {
        Halt::End(Outcome::Completed, Reason::RequestedFixesDone { is_checked })
    } else {
        let files_left_out = history.left_out.len();

        Halt::End(
            Outcome::Converged,
            Reason::Converged { commit, reviews, files_left_out, is_checked },
        )
    }
}

pub(super) fn nothing_to_review(history: &History) -> Halt {
    if let Some(halt) = Halt::too_large(history) {
        halt
    } else if history.fixes.is_empty() {
        Halt::End(Outcome::Failed, Reason::NothingToReview)
    } else {
        Halt::End(Outcome::Stalled, Reason::FixesRemoveChange)
    }
}
