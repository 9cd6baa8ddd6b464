//! Enters a round's pooled claims in the ledger, each where the rules send it.

use std::collections::{BTreeMap, BTreeSet};

use super::review::Pool;
use super::{FixBrief, FixMachine};
use crate::rules::{self, Bar, Case, Sorted};
use crate::{
    Action, Anchor, Book, Claim, Finding, FindingId, FindingStatus, Lines, Rule, Sha, Source,
};

type Sources = BTreeMap<String, Source>;

/// Asks for the files that the claims and the findings carried into this round point at.
pub(super) fn read(brief: &FixBrief, book: &Book, pool: &Pool) -> Action {
    let claims = pool.reports.iter().flat_map(|(_, claims)| claims);
    let named = claims.clone().filter_map(|claim| claim.same_as.as_deref()?.parse().ok());
    let known = named.filter_map(|id| book.ledger.get(id));
    // Also those that this loop has settled, since clients take a line to count in the head.
    let is_ours = |finding: &&Finding| finding.status.blocks() || finding.round.is_some();
    let known = known.chain(book.ledger.iter().filter(is_ours));
    let files = claims.chain(known.map(|finding| &finding.claim)).filter_map(file_of);
    let paths = files.collect::<BTreeSet<_>>().into_iter().collect();

    let oldest = brief.policy.strict_after.saturating_sub(1) as usize;
    let since = strict_rounds(brief, book).nth(oldest).cloned();
    Action::Read { at: book.head.commit.clone(), paths, since }
}

/// The commits that the last `strict_after` rounds reviewed, newest first. A line that is older
/// than them all has been through each of those rounds, unless its file was left out.
fn strict_rounds<'a>(brief: &'a FixBrief, book: &'a Book) -> impl Iterator<Item = &'a Sha> {
    let rounds = book.rounds.iter().filter(|round| round.reviews > 0).map(|round| &round.commit);
    brief.reviewed_before.iter().chain(rounds).rev().take(brief.policy.strict_after.max(1) as usize)
}

fn was_left_out(brief: &FixBrief, book: &Book, file: &String) -> bool {
    let mut unseen = strict_rounds(brief, book).filter_map(|commit| brief.unseen.get(commit));
    unseen.any(|files| files.contains(file)) || book.left_out.iter().any(|it| it.path == *file)
}

impl FixMachine {
    pub(super) fn sort(&mut self, book: &mut Book, pool: Pool, sources: &Sources) {
        let mut unchanged = relocate(book, sources);
        // Those that an earlier report of this round has named, and has sent to triage.
        let (mut heard, mut sent) = (BTreeSet::new(), BTreeSet::new());
        for (reviewer, claims) in pool.reports {
            let mut taken = Vec::new();
            for mut claim in claims {
                claim.file = file_of(&claim);
                let known = book.ledger.find(&claim, &taken, &heard);
                let id = match known {
                    Some(id) if sent.contains(&id) => {
                        if keep_graver(book, id, &claim, sources) {
                            self.review_bar(book, id, sources);
                        }
                        id
                    }
                    _ => {
                        let earlier = known
                            .and_then(|id| book.ledger.get(id))
                            .filter(|found| heard.contains(&found.id) || found.status.blocks())
                            .map(|found| found.claim.clone());
                        let is_unchanged = known.is_some_and(|id| unchanged.contains(&id));
                        let (id, sorted) = self.enter(book, &claim, known, is_unchanged, sources);
                        if sorted == Sorted::Triage {
                            sent.insert(id);
                        }
                        if let Some(earlier) = earlier {
                            keep_graver(book, id, &earlier, sources);
                        }
                        id
                    }
                };
                heard.insert(id);
                if known.is_some() && !taken.contains(&id) {
                    self.triages.corroborate(id);
                }
                unchanged.insert(id);
                taken.push(id);
                let round = book.round();
                if let Some(finding) = book.ledger.get_mut(id) {
                    finding.claim.severity = finding.claim.severity.max(claim.severity);
                    finding.round.get_or_insert(round);
                    if !finding.reported_by.contains(&reviewer) {
                        finding.reported_by.push(reviewer.clone());
                    }
                }
            }
        }
        self.carry_over(book, sources);
        if let Some(round) = book.rounds.last_mut() {
            round.reviews = pool.complete;
        }
    }

    fn judge(
        &self,
        book: &Book,
        claim: &Claim,
        known: Option<FindingId>,
        unchanged: bool,
        sources: &Sources,
    ) -> (Rule, Sorted) {
        let source = claim.file.as_ref().and_then(|file| sources.get(file));
        let within =
            |runs: &[Lines]| claim.line.map(|line| runs.iter().any(|run| run.affects(line)));
        let is_seen =
            claim.file.as_ref().is_some_and(|file| !was_left_out(&self.brief, book, file));
        rules::sort(&Case {
            claim,
            policy: &self.brief.policy,
            known: known.and_then(|id| book.ledger.get(id)),
            unchanged,
            own_line: source.and_then(|source| within(&source.own)) == Some(true),
            old_line: is_seen
                && source.and_then(|source| within(source.new.as_ref()?)) == Some(false),
        })
    }

    /// A raised bar goes with a line, and the graver report may point at another.
    fn review_bar(&mut self, book: &mut Book, id: FindingId, sources: &Sources) {
        let raised = book.ledger.get(id).filter(|found| Bar::after(found.rule) != Bar::Normal);
        let judged = raised.map(|found| self.judge(book, &found.claim, None, false, sources));
        if let (Some((rule, Sorted::Triage)), Some(finding)) = (judged, book.ledger.get_mut(id)) {
            finding.rule = Some(rule);
            self.triages.enqueue(id, Bar::after(finding.rule));
        }
    }

    fn enter(
        &mut self,
        book: &mut Book,
        claim: &Claim,
        known: Option<FindingId>,
        unchanged: bool,
        sources: &Sources,
    ) -> (FindingId, Sorted) {
        let (rule, sorted) = self.judge(book, claim, known, unchanged, sources);
        let anchor = anchor_of(book, claim, sources);
        let id = known.unwrap_or_else(|| book.ledger.add(claim.clone(), anchor.clone()));
        let Some(finding) = book.ledger.get_mut(id) else { return (id, sorted) };
        // The check's own finding is settled by the check alone.
        if finding.rule == Some(Rule::CheckFails) {
            return (id, Sorted::Keep);
        }
        finding.rule = Some(rule);
        let old = &finding.claim;
        let says_more =
            claim.severity > old.severity && (&claim.title, &claim.body) != (&old.title, &old.body);
        match sorted {
            Sorted::Keep => return (id, sorted),
            Sorted::Suggest(why) => finding.decide(FindingStatus::Suggestion, why),
            // One that only waits for its fix has been through triage on this very code.
            Sorted::Triage if self.repairs.has(id) && unchanged && !says_more => {
                return (id, sorted);
            }
            Sorted::Triage => {
                finding.decide(FindingStatus::Open, "awaits triage");
                self.repairs.withdraw(id);
                self.triages.enqueue(id, Bar::after(finding.rule));
            }
        }
        finding.claim = claim.clone();
        finding.anchor = anchor;
        (id, sorted)
    }

    /// A reviewer misses a bug more often than not, so what an earlier loop left open or unfixed
    /// goes to triage whether or not it was reported again.
    fn carry_over(&mut self, book: &mut Book, sources: &Sources) {
        let (round, tree) = (book.round(), &book.head.tree);
        for finding in book.ledger.iter_mut() {
            if finding.round.is_none()
                && finding.status.blocks()
                && finding.rule != Some(Rule::CheckFails)
            {
                finding.round = Some(round);
                finding.rule = Some(Rule::ReportedAgain);
                finding.anchor =
                    Anchor::capture(tree, text_of(finding, sources), finding.claim.line);
                finding.decide(FindingStatus::Open, "left by an earlier loop; awaits triage");
                self.triages.enqueue(finding.id, Bar::Normal);
                self.triages.corroborate(finding.id);
            }
        }
    }
}

/// Gives a finding the text of `other` if that is the more severe report, and says whether it was.
fn keep_graver(book: &mut Book, id: FindingId, other: &Claim, sources: &Sources) -> bool {
    let anchor = anchor_of(book, other, sources);
    let milder = |found: &&mut Finding| {
        found.claim.severity < other.severity && found.rule != Some(Rule::CheckFails)
    };
    let Some(finding) = book.ledger.get_mut(id).filter(milder) else { return false };
    let milder = std::mem::replace(&mut finding.claim, other.clone());
    if rules::lacks_scenario(other) {
        finding.claim.failure_scenario = milder.failure_scenario;
    }
    finding.anchor = anchor;
    true
}

fn anchor_of(book: &Book, claim: &Claim, sources: &Sources) -> Anchor {
    let source = claim.file.as_ref().and_then(|file| sources.get(file));
    Anchor::capture(&book.head.tree, source.map(|source| source.text.as_str()), claim.line)
}

/// Moves each finding in `sources` to where its code is now, and returns those whose code is
/// unchanged.
fn relocate(book: &mut Book, sources: &Sources) -> BTreeSet<FindingId> {
    let mut unchanged = BTreeSet::new();
    for finding in book.ledger.iter_mut() {
        let text = text_of(finding, sources);
        let found = finding.anchor.find(&book.head.tree, text, finding.claim.line);
        finding.claim.line = found.line;
        unchanged.extend(found.unchanged.then_some(finding.id));
    }
    unchanged
}

fn text_of<'a>(finding: &Finding, sources: &'a Sources) -> Option<&'a str> {
    Some(&sources.get(finding.claim.file.as_ref()?)?.text)
}

fn file_of(claim: &Claim) -> Option<String> {
    let file = claim.file.as_deref()?;
    let file = file.strip_prefix("./").unwrap_or(file);
    (!file.is_empty()).then(|| file.to_owned())
}
