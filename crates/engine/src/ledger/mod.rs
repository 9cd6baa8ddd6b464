//! The findings of one branch, and what was decided about each.

mod anchor;
mod similar;

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use self::anchor::Anchor;
use self::similar::similarity;
use crate::text::string_enum;
use crate::{Category, Claim, FileChange, Rule, Sha, Source, ThreadSource};

/// Two reviewers can point at different lines of one function for the same defect.
const SAME_PLACE_LINES: u32 = 15;
/// The similarity from which two texts count as the same finding. It was tuned on pairs of findings
/// from public data: a higher value missed many repeats, and prevented only a few false matches.
const SAME_TEXT: f64 = 0.35;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// In order of id.
    findings: Vec<Finding>,
}

/// Where the fix that an earlier loop made is now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FixPlace {
    OnBranch,
    NeverApplied,
    /// It was applied, and the user has since reverted it or reset the branch.
    TakenOff,
}

impl Ledger {
    pub fn new(mut findings: Vec<Finding>) -> Self {
        findings.sort_by_key(|finding| finding.id);
        Self { findings }
    }

    /// The ledger of a branch's next loop. A fixed finding stays fixed only if its fix is on the
    /// branch.
    pub fn inherit(
        mut findings: Vec<Finding>,
        place_of_fix: impl Fn(&Finding) -> FixPlace,
    ) -> Self {
        for finding in &mut findings {
            let place = place_of_fix(finding);
            if place == FixPlace::OnBranch {
                continue;
            }
            finding.remainder = None;
            if !matches!(finding.status, FindingStatus::Fixed | FindingStatus::FixedIndirectly) {
                continue;
            }
            if place == FixPlace::TakenOff {
                finding.mark_taken_off_branch();
            } else {
                finding.commit = None;
                finding.decide(
                    FindingStatus::Open,
                    "an earlier loop's fix for it is not on the branch",
                );
            }
        }
        Self::new(findings)
    }

    /// Moves each finding whose file is renamed by `changes` to the new path.
    pub fn follow_renamed_files(&mut self, changes: &[FileChange]) {
        for finding in &mut self.findings {
            let file = finding.claim.file.as_deref();
            let is_its_rename = |change: &&FileChange| {
                change.old_path() != change.path && Some(change.old_path()) == file
            };
            if let Some(change) = changes.iter().find(is_its_rename) {
                finding.claim.file = Some(change.path.clone());
                // Only a finding with a round is saved. One that blocks gets it with its triage.
                if !finding.status.blocks() {
                    finding.round.get_or_insert(1);
                }
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter()
    }

    /// The findings that came up in this loop.
    pub fn current(&self) -> impl Iterator<Item = &Finding> {
        self.iter().filter(|finding| finding.round.is_some())
    }

    pub fn get(&self, id: FindingId) -> Option<&Finding> {
        self.findings.get(self.findings.binary_search_by_key(&id, |finding| finding.id).ok()?)
    }

    pub(crate) fn get_mut(&mut self, id: FindingId) -> Option<&mut Finding> {
        let position = self.findings.binary_search_by_key(&id, |finding| finding.id).ok()?;
        self.findings.get_mut(position)
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Finding> {
        self.findings.iter_mut()
    }

    pub(crate) fn is_open(&self, id: FindingId) -> bool {
        self.get(id).is_some_and(|finding| finding.status == FindingStatus::Open)
    }

    pub(crate) fn decide(&mut self, id: FindingId, status: FindingStatus, reason: &str) {
        if let Some(finding) = self.get_mut(id) {
            finding.decide(status, reason);
        }
    }

    pub(crate) fn add(&mut self, claim: Claim, anchor: Anchor) -> FindingId {
        let id = FindingId(self.findings.last().map_or(1, |last| last.id.0.saturating_add(1)));
        self.findings.push(Finding {
            id,
            claim,
            anchor,
            status: FindingStatus::Open,
            reason: String::new(),
            rule: None,
            commit: None,
            round: None,
            reported_by: Vec::new(),
            sources: Vec::new(),
            remainder: None,
            was_dropped: false,
        });
        id
    }

    /// The finding that `outside` repeats, or else a new one. Also returns whether it was known.
    pub(crate) fn find_or_add(
        &mut self,
        outside: &OutsideFinding,
        already_matched: &[FindingId],
    ) -> (FindingId, bool) {
        let known = self.find(&outside.claim, already_matched, &BTreeSet::new());
        let id = known.unwrap_or_else(|| self.add(outside.claim.clone(), outside.anchor.clone()));
        if let Some(finding) = self.get_mut(id) {
            outside.reported_by.iter().for_each(|name| finding.add_reporter(name));
        }
        (id, known.is_some())
    }

    /// The finding that `claim` repeats, if any. The ledger's line numbers must be those of the
    /// reviewed commit.
    ///
    /// Two claims in one review are separate findings, so a finding in `already_matched` matches
    /// only an identical claim. For findings in `reported_this_round`, `outranks` is tested in both
    /// directions, so that the order of the reviews does not matter.
    pub(crate) fn find(
        &self,
        claim: &Claim,
        already_matched: &[FindingId],
        reported_this_round: &BTreeSet<FindingId>,
    ) -> Option<FindingId> {
        let can_match = |finding: &&Finding| {
            let must_stay_separate = outranks(claim, &finding.claim)
                || (reported_this_round.contains(&finding.id) && outranks(&finding.claim, claim));
            !must_stay_separate && !already_matched.contains(&finding.id)
        };
        let named = || {
            let finding = self.get(claim.same_as.as_deref()?.parse().ok()?).filter(can_match)?;
            // Trust the reviewer's id only if the two look alike, or a wrong id could hide a new
            // defect behind an old decision. A fixed finding is exempt, since the new report goes
            // to triage anyway.
            let plausible =
                finding.status == FindingStatus::Fixed || may_be_same(&finding.claim, claim);
            plausible.then_some(finding)
        };
        let repeated = || {
            self.iter().find(|Finding { claim: known, .. }| {
                (&known.title, &known.body, &known.file, known.line)
                    == (&claim.title, &claim.body, &claim.file, claim.line)
            })
        };
        let alike = || {
            let near =
                self.iter().filter(can_match).filter(|finding| same_place(&finding.claim, claim));
            let scored = near.map(|finding| (likeness(&finding.claim, claim), finding));
            let best = scored.max_by(|a, b| a.0.total_cmp(&b.0));
            best.filter(|(score, _)| *score >= SAME_TEXT).map(|(_, finding)| finding)
        };
        named().or_else(repeated).or_else(alike).map(|finding| finding.id)
    }
}

/// Whether to believe a reviewer who says that two claims are one finding.
pub(crate) fn may_be_same(a: &Claim, b: &Claim) -> bool {
    (same_place(a, b) && a.category == b.category) || likeness(a, b) >= SAME_TEXT
}

/// Whether two claims, made about commits that may differ, are one finding.
pub fn is_repeat(a: &Claim, b: &Claim) -> bool {
    (&a.title, &a.file) == (&b.title, &b.file) || (same_place(a, b) && likeness(a, b) >= SAME_TEXT)
}

/// Whether `a` is more severe than `b` and of another category, so that it must not be merged into
/// `b`.
fn outranks(a: &Claim, b: &Claim) -> bool {
    let weight = |claim: &Claim| (claim.severity, claim.category == Category::Security);
    a.category != b.category && weight(a) > weight(b)
}

fn same_place(a: &Claim, b: &Claim) -> bool {
    let near = match (a.line, b.line) {
        (Some(a), Some(b)) => a.abs_diff(b) <= SAME_PLACE_LINES,
        (a, b) => a == b,
    };
    near && a.file.is_some() && a.file == b.file
}

fn likeness(a: &Claim, b: &Claim) -> f64 {
    let text = |claim: &Claim| format!("{} {}", claim.title, claim.body);
    similarity(&text(a), &text(b))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub id: FindingId,
    /// As reported, except that its line follows the code.
    pub claim: Claim,
    /// The finding's code as it was when it was last reported.
    pub anchor: Anchor,
    pub status: FindingStatus,
    pub reason: String,
    /// The rule that last decided whether it goes to triage.
    pub rule: Option<Rule>,
    /// The commit that fixed it.
    pub commit: Option<Sha>,
    /// The round of this loop in which it first came up, if it has.
    pub round: Option<u32>,
    /// The reviewers that have reported it in this loop.
    pub reported_by: Vec<String>,
    /// Who else has reported it, in any loop of the branch.
    #[serde(default)]
    pub sources: Vec<Source>,
    /// What a later review says that its fix left undone.
    #[serde(default)]
    pub remainder: Option<Claim>,
    /// The user dropped its fix, which is not made again until its code changes.
    #[serde(default)]
    pub was_dropped: bool,
}

/// A finding that no review of this loop reported. It comes from an earlier review, or from the user.
#[derive(Clone, Debug, PartialEq)]
pub struct OutsideFinding {
    pub claim: Claim,
    pub anchor: Anchor,
    pub reported_by: Vec<String>,
}

impl Finding {
    pub(crate) fn add_reporter(&mut self, name: &String) {
        if !self.reported_by.contains(name) {
            self.reported_by.push(name.clone());
        }
    }

    pub fn threads(&self) -> impl Iterator<Item = &ThreadSource> {
        self.sources.iter().filter_map(Source::thread)
    }

    /// Whether it blocks once triage has confirmed it, however slight it is: a person asks for the
    /// change, or a CI job fails without it.
    pub fn is_required(&self) -> bool {
        self.sources.iter().any(|source| source.is_person() || source.is_job())
    }

    /// Whether the user has asked for its fix, and that has not been made or given up.
    pub fn is_requested(&self) -> bool {
        self.rule == Some(Rule::RequestedByUser) && self.status == FindingStatus::Open
    }

    /// Records that the user does not want the fix that was made for it.
    pub(crate) fn mark_dropped(&mut self, reason: &str) {
        self.commit = None;
        self.remainder = None;
        self.was_dropped = true;
        self.decide(FindingStatus::Unresolved, reason);
    }

    pub(crate) fn mark_taken_off_branch(&mut self) {
        self.mark_dropped("the user took its fix off the branch");
    }

    pub(crate) fn decide(&mut self, status: FindingStatus, reason: &str) {
        self.status = status;
        reason.clone_into(&mut self.reason);
    }

    /// Records that it will not be fixed. It becomes `Unresolved` only if it was blocking.
    pub(crate) fn leave_unfixed(&mut self, reason: &str) {
        let status = if self.status.blocks() { FindingStatus::Unresolved } else { self.status };
        self.decide(status, reason);
    }
}

string_enum! {
    pub enum FindingStatus {
        Open, Fixed, Unresolved, Deferred, Skipped, Rejected, Suggestion, Dismissed,
        /// The same defect as the finding that its `same_as` names, so it needs no fix of its own.
        Duplicate,
        /// The fix of another finding removed it.
        FixedIndirectly,
        /// It was gone from the branch when a later loop looked.
        FixedByHand,
        /// A review thread holds a question or an objection, which only the user can answer.
        NeedsYou,
    }
}

impl FindingStatus {
    pub fn blocks(self) -> bool {
        matches!(self, Self::Open | Self::Unresolved)
    }

    /// It was real, and is believed to be fixed, directly or through another finding.
    pub(crate) fn is_fixed(self) -> bool {
        matches!(self, Self::Fixed | Self::Duplicate | Self::FixedIndirectly | Self::FixedByHand)
    }

    /// Triage or the user decided not to fix it.
    pub(crate) fn is_wont_fix(self) -> bool {
        matches!(
            self,
            Self::Deferred | Self::Skipped | Self::Rejected | Self::Dismissed | Self::NeedsYou
        )
    }
}

/// Written `F1`, `F2`, ... within one ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FindingId(pub u32);

impl fmt::Display for FindingId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "F{}", self.0)
    }
}

impl FromStr for FindingId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        text.strip_prefix(['F', 'f']).unwrap_or(text).parse().map(Self)
    }
}
