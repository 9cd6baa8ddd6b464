//! How a fix loop ends when no cap or failure ends it first.

use crate::control::Halt;
use crate::{Book, CheckStatus, FindingStatus, Limits, Outcome, count};

const UNDECIDED: &str = "triage gave no decision on";

/// The end of a loop that has nothing more to do.
pub(super) fn verdict(book: &Book, limits: &Limits) -> Halt {
    let head = book.head.commit.short();
    let with = |status| -> Vec<_> {
        let findings = book.ledger.current().filter(|finding| finding.status == status);
        findings.map(|finding| finding.id.to_string()).collect()
    };
    let (open, unresolved) = (with(FindingStatus::Open), with(FindingStatus::Unresolved));
    let reviews = count(book.reviews_of_head() as usize, "review");
    if !open.is_empty() {
        Halt::End(Outcome::Failed, format!("{UNDECIDED} {}", open.join(", ")))
    } else if !unresolved.is_empty() {
        let blocking = count(unresolved.len(), "blocking finding");
        Halt::End(
            Outcome::Unresolved,
            format!("{blocking} left unfixed: {}", unresolved.join(", ")),
        )
    } else if book.check == CheckStatus::Failed {
        Halt::End(Outcome::Unresolved, format!("the check fails on {head}"))
    } else if let Some(halt) = Halt::too_large(book) {
        halt
    } else if book.reviews_of_head() < limits.reviews_needed() {
        let needed = limits.reviews_needed();
        let reason = format!("no finding is left, but {head} has had {reviews} and needs {needed}");
        Halt::End(Outcome::Unresolved, reason)
    } else {
        let mut reason =
            format!("every line of {head} has had {reviews}, with nothing left to fix");
        match book.left_out.len() {
            0 => {}
            files => reason += &format!("; {} not reviewed", count(files, "file")),
        }
        if book.check == CheckStatus::Unchecked {
            reason += " (unchecked)";
        }
        Halt::End(Outcome::Converged, reason)
    }
}

/// Brings a verdict up to date after a drop or a dismissal. Any other end stays as it is.
pub(crate) fn restate(end: &mut Halt, book: &Book, limits: &Limits) {
    let is_undecided = book.ledger.current().any(|found| found.status == FindingStatus::Open);
    match end {
        Halt::End(Outcome::Converged | Outcome::Unresolved, _) if !is_undecided => {}
        Halt::End(Outcome::Failed, reason) if reason.starts_with(UNDECIDED) => {}
        _ => return,
    }
    *end = verdict(book, limits);
}

pub(super) fn nothing_to_review(book: &Book) -> Halt {
    Halt::too_large(book).unwrap_or_else(|| {
        if book.fixes.is_empty() {
            Halt::End(Outcome::Failed, "the change has no file that can be reviewed".into())
        } else {
            Halt::End(Outcome::Stalled, "the fixes leave nothing of the change to review".into())
        }
    })
}
