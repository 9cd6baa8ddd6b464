//! The check before any spend.

use super::FixMachine;
use super::checker::{Checker, Standing, TestEditRuling};
use crate::control::Halt;
use crate::text::last_lines;
use crate::{
    Action, Anchor, Book, Category, CheckStatus, Claim, FindingId, FindingStatus, Pause, Rule,
    Severity,
};

impl FixMachine {
    /// `None` once it is known that the check passes, or that the branch is what breaks it.
    pub(super) fn baseline(&mut self, book: &mut Book) -> Result<Option<Action>, Halt> {
        let (what, output) = match self.checker.verdict(&book.head) {
            Standing::Ask(action) => return Ok(Some(action)),
            Standing::Pass(status) => {
                // The head has fixes if the check was replaced in mid-loop.
                if let TestEditRuling::Ask(action) = self.checker.rule_on_test_edits(&book.head) {
                    return Ok(Some(action));
                }
                if let Some(edited) = self.checker.edited_tests(&book.head) {
                    book.edited_tests = Some(edited);
                }
                book.check = status;
                close_check_finding(book);
                return Ok(None);
            }
            Standing::Fail { what, output } => (what, output),
        };
        book.check = CheckStatus::Failed;
        let broken = |place| {
            let reason = format!("{what} fails {place}:\n{}", last_lines(&output));
            Err(Halt::Pause(Pause::CheckBroken, reason))
        };
        if what == Checker::SETUP {
            return broken("in the worktree");
        }
        match self.checker.verdict(&self.brief.base) {
            Standing::Ask(action) => Ok(Some(action)),
            Standing::Fail { what: Checker::SETUP, .. } => {
                broken("on the branch, and setup fails on its base")
            }
            Standing::Fail { .. } => broken("on the branch and on its base"),
            Standing::Pass(_) => {
                if let Some(id) = open_check_finding(book, &output) {
                    self.repairs.enqueue(book, id, None);
                }
                Ok(None)
            }
        }
    }
}

fn check_finding(book: &Book) -> Option<FindingId> {
    let mut findings = book.ledger.iter();
    findings.find(|finding| finding.rule == Some(Rule::CheckFails)).map(|finding| finding.id)
}

fn open_check_finding(book: &mut Book, output: &str) -> Option<FindingId> {
    let claim = Claim {
        title: "The check fails on this branch and passes on its base".into(),
        body: output.into(),
        file: None,
        line: None,
        severity: Severity::High,
        category: Category::Correctness,
        failure_scenario: Some("Run the check on this branch: it fails.".into()),
        same_as: None,
    };
    let anchor = Anchor::Tree(book.head.tree.clone());
    let id = check_finding(book).unwrap_or_else(|| book.ledger.add(claim.clone(), anchor));
    let round = book.round().max(1);
    let finding = book.ledger.get_mut(id)?;
    finding.claim = claim;
    finding.rule = Some(Rule::CheckFails);
    finding.commit = None;
    finding.round.get_or_insert(round);
    finding.decide(FindingStatus::Open, "rlctl saw the check fail twice");
    Some(id)
}

/// Settles the finding once the head no longer fails, whichever change saw to that.
pub(super) fn close_check_finding(book: &mut Book) {
    let (check, round) = (book.check, book.round().max(1));
    let status = if book.fixes.is_empty() {
        FindingStatus::FixedByHand
    } else {
        FindingStatus::FixedIndirectly
    };
    let finding = check_finding(book).and_then(|id| book.ledger.get_mut(id));
    let Some(finding) = finding.filter(|finding| finding.status.blocks()) else { return };
    if check != CheckStatus::Unchecked {
        finding.round.get_or_insert(round);
        finding.decide(status, "the check passes now");
    } else if finding.round.is_some() {
        finding.decide(FindingStatus::Dismissed, "the check was turned off");
    }
}
