//! Takes in what SARIF files, review threads and failed CI jobs report.

use std::collections::BTreeSet;

use super::{FixMachine, Stage};
use crate::{
    Action, ExternalReport, FileChange, Finding, FindingId, FindingStatus, History, Ledger, Note,
    Rule, Sha, Source, Topic,
};

/// The files and folders that configure the forges' own CI.
const CI_CONFIG: [&str; 4] =
    [".github/workflows/", ".github/actions/", ".gitlab-ci.yml", ".gitlab/"];

impl FixMachine {
    /// Threads are read only between rounds, when no finding is being worked on.
    pub(super) fn read_threads_if_due(&self) -> Option<Action> {
        (self.are_threads_due && self.stage == Stage::Decide).then_some(Action::ReadThreads)
    }

    /// `ignored` has the author of each comment that was not heard, and `resolved` the id of each
    /// thread that is resolved.
    pub(super) fn record_threads(
        &mut self,
        history: &mut History,
        reports: Vec<ExternalReport>,
        ignored: Vec<String>,
        resolved: &[String],
    ) {
        self.are_threads_due = false;
        for finding in history.ledger.iter_mut().filter(|finding| is_withdrawn(finding, resolved)) {
            finding.decide(FindingStatus::Skipped, "its thread has been resolved");
            self.fix_queue.withdraw(finding.id);
        }
        let comments = ignored.len();
        let authors = BTreeSet::from_iter(ignored).into_iter().collect();
        let note = (comments > 0).then_some(Note::CommentsIgnored { comments, authors });
        history
            .notes
            .retain(|old| old.topic() != Some(Topic::Threads) || Some(old) == note.as_ref());
        note.into_iter().for_each(|note| history.note(note));

        let head = history.head.commit.clone();
        self.take_reports(history, reports, &head);
    }

    /// Sends each report about `commit` to triage, unless it has been decided already.
    pub fn take_reports(
        &mut self,
        history: &mut History,
        reports: Vec<ExternalReport>,
        commit: &Sha,
    ) {
        let round = history.round().max(1);
        let mut matched = Vec::new();
        for report in reports {
            let known = find(&history.ledger, &report, &matched);
            let ExternalReport { claim, anchor, source } = report;
            let id = known.unwrap_or_else(|| history.ledger.add(claim.clone(), anchor.clone()));
            matched.push(id);
            let has_own_fix = history.fixes.iter().any(|fix| fix.finding == id);
            let Some(finding) = history.ledger.get_mut(id) else { continue };
            // An earlier loop's fix may have left the branch since, and the thread is still open.
            let may_have_returned =
                finding.status.is_fixed() && finding.round.is_none() && !has_own_fix;
            if has_been_read(finding, &source) && !may_have_returned {
                // The user has yet to answer it, so this loop's result lists it too.
                if finding.status == FindingStatus::NeedsYou {
                    finding.round.get_or_insert(round);
                }
                continue;
            }
            finding.round.get_or_insert(round);
            finding.sources.retain(|old| *old != source && !old.has_same_origin(&source));
            finding.sources.push(source.clone());

            let is_users_decision =
                finding.status == FindingStatus::Dismissed || finding.was_dropped;
            if is_users_decision && source.is_person() {
                let why = format!("the author has decided against this before: {}", finding.reason);
                finding.decide(FindingStatus::NeedsYou, &why);
                continue;
            }
            let stands = match source {
                _ if is_users_decision || finding.is_requested() => true,
                Source::Job { .. } => false,
                _ if source.is_person() => false,
                _ => has_own_fix || (finding.status.is_wont_fix() && finding.anchor == anchor),
            };
            if stands {
                continue;
            }
            if source.is_job() {
                finding.claim = claim;
                finding.anchor = anchor;
            }
            finding.rule = Some(Rule::External);
            finding.remainder = None;
            finding.decide(FindingStatus::Open, "awaits triage");
            self.fix_queue.withdraw(id);
            self.triages.enqueue_report(id, false, commit.clone());
            // Its line is one of the code that was reported on, which the fixes may have moved.
            self.needs_classifying = true;
        }
    }
}

/// The finding that `report` belongs to, if the ledger has one.
fn find(ledger: &Ledger, report: &ExternalReport, matched: &[FindingId]) -> Option<FindingId> {
    let source = &report.source;
    let has_same_origin =
        |finding: &&Finding| finding.sources.iter().any(|known| known.has_same_origin(source));
    let mut of_same_origin = ledger.iter().filter(has_same_origin);
    if source.is_job() {
        // A job that fails again after a fix may fail for another cause.
        return of_same_origin.find(|finding| !finding.status.is_fixed()).map(|finding| finding.id);
    }
    if let Some(finding) = of_same_origin.next() {
        return Some(finding.id);
    }
    // Each thread gets a decision of its own, since it gets a reply of its own. Triage can still
    // call it a duplicate.
    let is_closed_to_threads =
        |finding: &&Finding| finding.status.is_fixed() || finding.threads().next().is_some();
    let closed = ledger.iter().filter(is_closed_to_threads).filter(|_| source.thread().is_some());
    let separate: Vec<_> =
        closed.map(|finding| finding.id).chain(matched.iter().copied()).collect();
    ledger.find(&report.claim, &separate, &BTreeSet::new())
}

/// Whether review threads alone have reported it. A reviewer's report, also in an earlier loop, has
/// left its failure scenario in the claim.
pub(super) fn is_only_in_threads(finding: &Finding) -> bool {
    !finding.sources.is_empty()
        && finding.sources.iter().all(|source| source.thread().is_some())
        && finding.reported_by.is_empty()
        && finding.claim.failure_scenario.is_none()
}

/// Whether it still waits for a fix or an answer, though all who asked for that no longer do.
fn is_withdrawn(finding: &Finding, resolved: &[String]) -> bool {
    (finding.status.blocks() || finding.status == FindingStatus::NeedsYou)
        && !finding.is_requested()
        && is_only_in_threads(finding)
        && finding.threads().all(|thread| resolved.contains(&thread.id))
}

/// Whether the source is a thread that has no comment which is new to the finding.
fn has_been_read(finding: &Finding, source: &Source) -> bool {
    source.thread().is_some_and(|thread| {
        finding
            .threads()
            .any(|known| known.id == thread.id && known.last_comment >= thread.last_comment)
    })
}

/// Why work for `finding` must be rolled back, if it changes what CI runs. Otherwise a comment could
/// have a command run with CI's secrets, and a failing job could be turned off.
pub(super) fn objection_to_ci_edit(finding: &Finding, changes: &[FileChange]) -> Option<String> {
    if finding.is_requested() || !finding.sources.iter().any(Source::is_external) {
        return None;
    }
    let mut paths = changes.iter().flat_map(|change| [change.old_path(), &change.path]);
    let path = paths.find(|path| CI_CONFIG.iter().any(|config| path.starts_with(config)))?;
    Some(format!("it edited {path}, which configures CI; `rlctl fix {}` allows that", finding.id))
}
