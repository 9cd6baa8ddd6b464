//! Matches a round's reports to the ledger's findings, and gives each the status that the rules
//! call for.

use std::collections::{BTreeMap, BTreeSet};

use super::requests::leave_unrequested;
use super::review::RoundReports;
use super::{FixConfig, FixMachine};
use crate::ledger::may_be_same;
use crate::rules::{self, RuleDecision, RuleInput};
use crate::{
    Action, Anchor, Claim, Finding, FindingId, FindingStatus, History, Lines, Rule, Sha, SourceFile,
};

type Sources = BTreeMap<String, SourceFile>;

/// Asks for the text of each file that a report or a current finding points at.
pub(super) fn read_sources(
    config: &FixConfig,
    history: &History,
    round_reports: &RoundReports,
) -> Action {
    let claims = round_reports.reports.iter().flat_map(|(_, claims)| claims);
    let named = claims.clone().filter_map(|claim| claim.same_as.as_deref()?.parse().ok());
    let known = named.filter_map(|id| history.ledger.get(id));
    // This includes closed findings, so that their line numbers and anchors follow the head.
    let matters_to_this_loop = |finding: &&Finding| {
        finding.status.blocks()
            || finding.round.is_some()
            || finding.status == FindingStatus::Dismissed
    };
    let known = known.chain(history.ledger.iter().filter(matters_to_this_loop));
    let files = claims.chain(known.map(|finding| &finding.claim)).filter_map(file_of);
    let paths = files.collect::<BTreeSet<_>>().into_iter().collect();

    let oldest = config.policy.strict_after.saturating_sub(1) as usize;
    let since = fully_reviewed_commits(config, history).nth(oldest).cloned();
    Action::Read { at: history.head.commit.clone(), paths, since }
}

/// The commits that the last `strict_after` rounds reviewed whole, newest first. A line that is older
/// than them all has been through each of those rounds, unless its file was left out.
fn fully_reviewed_commits<'a>(
    config: &'a FixConfig,
    history: &'a History,
) -> impl Iterator<Item = &'a Sha> {
    let rounds = history.rounds.iter().filter(|round| round.reviews > 0 && !round.only_fixes);
    let rounds = rounds.map(|round| &round.commit);
    config
        .reviewed_before
        .iter()
        .chain(rounds)
        .rev()
        .take(config.policy.strict_after.max(1) as usize)
}

fn was_left_out(config: &FixConfig, history: &History, file: &String) -> bool {
    let mut left_out_by_commit = fully_reviewed_commits(config, history)
        .filter_map(|commit| config.left_out_by_commit.get(commit));
    left_out_by_commit.any(|files| files.contains(file))
        || history.left_out.iter().any(|left_out| left_out.path == *file)
}

/// One round's reports of one finding.
pub(super) struct Reports {
    /// The most severe of them.
    pub claim: Claim,
    pub reviews: u32,
    /// The ledger had the finding before this round.
    pub is_known: bool,
}

impl FixMachine {
    pub(super) fn classify(
        &mut self,
        history: &mut History,
        round_reports: RoundReports,
        sources: &Sources,
    ) {
        let unchanged = relocate(history, sources);
        for (id, reports) in match_to_findings(history, round_reports.reports, sources) {
            let claim = &reports.claim;
            let known = history.ledger.get(id).filter(|_| reports.is_known);
            let ruling = self.apply_rules(history, claim, known, unchanged.contains(&id), sources);
            let anchor = Anchor::capture(&history.head.tree, text_of(claim, sources), claim.line);
            self.record_report(history, id, reports, ruling, anchor);
        }
        self.carry_over(history, sources, &unchanged);
        self.needs_classifying = false;
        if let Some(round) = history.rounds.last_mut().filter(|_| round_reports.complete > 0) {
            round.reviews = round_reports.complete;
        }
    }

    fn apply_rules(
        &self,
        history: &History,
        claim: &Claim,
        known: Option<&Finding>,
        unchanged: bool,
        sources: &Sources,
    ) -> (Rule, RuleDecision) {
        let source = claim.file.as_ref().and_then(|file| sources.get(file));
        let is_within = |ranges: &[Lines]| {
            claim.line.map(|line| ranges.iter().any(|range| range.affects(line)))
        };
        let was_reviewed =
            claim.file.as_ref().is_some_and(|file| !was_left_out(&self.config, history, file));
        rules::classify(&RuleInput {
            claim,
            policy: &self.config.policy,
            known,
            unchanged,
            is_on_fixed_line: source.and_then(|source| is_within(&source.written_by_fixes))
                == Some(true),
            is_well_reviewed: was_reviewed
                && source.and_then(|source| is_within(source.new_lines.as_ref()?)) == Some(false),
            first_round: history.rounds_since_catch_up() == 1,
        })
    }

    /// Acts on what the rules have decided for a finding. `anchor` is its code as it was reported.
    pub(super) fn record_report(
        &mut self,
        history: &mut History,
        id: FindingId,
        Reports { mut claim, reviews, is_known }: Reports,
        (rule, decision): (Rule, RuleDecision),
        anchor: Anchor,
    ) {
        let commit = history.head.commit.clone();
        let Some(finding) = history.ledger.get_mut(id) else { return };
        // No report changes what the check has shown, or what the user has asked for.
        let is_unrequested = self.config.only_requested && finding.rule == Some(Rule::NotRequested);
        if finding.rule == Some(Rule::CheckFails) || finding.is_requested() || is_unrequested {
            return;
        }
        finding.rule = Some(rule);

        if finding.status == FindingStatus::Fixed || finding.remainder.is_some() {
            if let Some(known) = finding.remainder.take() {
                claim = more_severe(claim, known);
            }
            if rules::may_block(&claim, &self.config.policy) {
                finding.decide(FindingStatus::Open, "its fix is reported as incomplete");
            }
            finding.remainder = Some(claim);
            self.needs_second_opinions = true;
            self.fix_queue.withdraw(id);
            return self.triages.enqueue_report(id, reviews > 1, commit);
        }
        if rule == Rule::ReportedAgain {
            claim = more_severe(claim, finding.claim.clone());
        }
        match decision {
            RuleDecision::Keep => return,
            RuleDecision::Suggest(why) => finding.decide(FindingStatus::Suggestion, why),
            RuleDecision::Triage => {
                finding.decide(FindingStatus::Open, "awaits triage");
                self.fix_queue.withdraw(id);
                self.triages.enqueue_report(id, is_known || reviews > 1, commit);
            }
            RuleDecision::TriageIfSpare => {
                let why =
                    "a minor defect; it is fixed only if the loop has a round and money left over";
                finding.decide(FindingStatus::Suggestion, why);
                self.triages.enqueue_report(id, is_known || reviews > 1, commit);
            }
        }
        finding.was_dropped = false;
        finding.anchor = anchor;
        finding.claim = claim;
    }

    /// Sends to triage each finding that an earlier loop left open or unfixed, even if no review
    /// reported it again. Reviewers often miss a bug that is still there.
    ///
    /// A finding whose fix the user dropped goes to triage only once its code has changed.
    fn carry_over(
        &mut self,
        history: &mut History,
        sources: &Sources,
        unchanged: &BTreeSet<FindingId>,
    ) {
        let round = history.round().max(1);
        let tree = &history.head.tree;
        for finding in history.ledger.iter_mut() {
            let is_due = finding.round.is_none() || finding.was_dropped;
            if !is_due || !finding.status.blocks() || finding.rule == Some(Rule::CheckFails) {
                continue;
            }
            finding.round.get_or_insert(round);
            if self.config.only_requested {
                leave_unrequested(finding);
            } else if !(finding.was_dropped && unchanged.contains(&finding.id)) {
                let reason = match std::mem::take(&mut finding.was_dropped) {
                    true => "its code has changed since the user dropped its fix; awaits triage",
                    false => "left by an earlier loop; awaits triage",
                };
                finding.anchor =
                    Anchor::capture(tree, text_of(&finding.claim, sources), finding.claim.line);
                self.triage_again(finding, reason);
            }
        }
    }

    /// Reopens a finding that no review has just reported, so that triage says if it is still there.
    pub(super) fn triage_again(&mut self, finding: &mut Finding, reason: &str) {
        if !finding.is_requested() {
            // Triage must treat it as if a review had reported it.
            finding.rule = Some(Rule::ReportedAgain);
        }
        finding.decide(FindingStatus::Open, reason);
        self.fix_queue.withdraw(finding.id);
        self.triages.enqueue(finding.id, true);
    }
}

/// Matches each claim to a finding of the ledger, which gets a new one if need be.
fn match_to_findings(
    history: &mut History,
    reviews: Vec<(String, Vec<Claim>)>,
    sources: &Sources,
) -> BTreeMap<FindingId, Reports> {
    let round = history.round();
    let mut matched: BTreeMap<FindingId, Reports> = BTreeMap::new();
    for (reviewer, claims) in reviews {
        let mut matched_in_this_review = Vec::new();
        for mut claim in claims {
            claim.file = file_of(&claim);
            let known = history.ledger.find(
                &claim,
                &matched_in_this_review,
                &matched.keys().copied().collect(),
            );
            // Two reviews may report different remaining problems with the same fixed finding. The
            // second one becomes a new finding.
            let is_other_remainder = |id: &FindingId| {
                history.ledger.get(*id).is_some_and(|found| found.status == FindingStatus::Fixed)
                    && matched.get(id).is_some_and(|first| !may_be_same(&first.claim, &claim))
            };
            let known = known.filter(|id| !is_other_remainder(id));
            let id = known.unwrap_or_else(|| {
                let anchor =
                    Anchor::capture(&history.head.tree, text_of(&claim, sources), claim.line);
                history.ledger.add(claim.clone(), anchor)
            });
            let first = Reports { claim: claim.clone(), reviews: 0, is_known: known.is_some() };
            let reports = matched.entry(id).or_insert(first);
            reports.claim = more_severe(reports.claim.clone(), claim);
            reports.reviews += u32::from(!matched_in_this_review.contains(&id));
            matched_in_this_review.push(id);
            if let Some(finding) = history.ledger.get_mut(id) {
                finding.round.get_or_insert(round);
                finding.add_reporter(&reviewer);
            }
        }
    }
    matched
}

/// The more severe of two reports, or else the first. A defect outranks any remark on style, and
/// the result has a scenario if either has one.
fn more_severe(first: Claim, second: Claim) -> Claim {
    let weight = |claim: &Claim| (claim.category.is_defect(), claim.severity);
    let (mut more_severe, less_severe) =
        if weight(&second) > weight(&first) { (second, first) } else { (first, second) };
    if rules::lacks_scenario(&more_severe) {
        more_severe.failure_scenario = less_severe.failure_scenario;
    }
    more_severe
}

/// Moves each finding in `sources` to where its code is now, and returns those whose code is
/// unchanged.
fn relocate(history: &mut History, sources: &Sources) -> BTreeSet<FindingId> {
    let round = history.round().max(1);
    let tree = &history.head.tree;
    let mut unchanged = BTreeSet::new();
    for finding in history.ledger.iter_mut() {
        let text = text_of(&finding.claim, sources);
        let found = finding.anchor.find(tree, text, finding.claim.line);
        finding.claim.line = found.line;
        if found.unchanged {
            unchanged.insert(finding.id);
        } else if takes_new_anchor(finding, sources) {
            finding.anchor = Anchor::capture(tree, text, found.line);
            unchanged.insert(finding.id);
            // Only a finding with a round is saved. `carry_over` gives one to those that block.
            if !finding.status.blocks() {
                finding.round.get_or_insert(round);
            }
        }
    }
    unchanged
}

/// Whether to anchor a finding anew, now that the lines around it have changed and its own has not.
///
/// The loop's own fixes must not void a decision of the user's. And a finding that the user may yet
/// dismiss needs an anchor to the code that they will see.
fn takes_new_anchor(finding: &Finding, sources: &Sources) -> bool {
    let source = finding.claim.file.as_ref().and_then(|file| sources.get(file));
    let (Some(source), Some(line)) = (source, finding.claim.line) else { return false };
    if !finding.anchor.has_own_line(&source.text, line) {
        return false;
    }
    if finding.status == FindingStatus::Dismissed || finding.was_dropped {
        let around = Anchor::lines_around(line);
        return source.written_by_fixes.iter().any(|lines| lines.adjoins(around));
    }
    finding.round.is_some()
        && (finding.status.blocks() || finding.status == FindingStatus::Suggestion)
}

fn text_of<'a>(claim: &Claim, sources: &'a Sources) -> Option<&'a str> {
    Some(&sources.get(claim.file.as_ref()?)?.text)
}

fn file_of(claim: &Claim) -> Option<String> {
    let file = claim.file.as_deref()?;
    let file = file.strip_prefix("./").unwrap_or(file);
    (!file.is_empty()).then(|| file.to_owned())
}
