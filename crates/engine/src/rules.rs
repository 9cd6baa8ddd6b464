//! The rules that decide, without a model, whether a reported finding goes to triage. The first
//! rule that matches applies.

use crate::text::string_enum;
use crate::{Category, Claim, Finding, FindingStatus, Maturity, Policy, Severity};

string_enum! {
    /// Each up to `WellReviewed` is the function of the same name in this file.
    pub enum Rule {
        AlreadyDecided, ReportedAgain, NoScenario, NotADefect, PrototypeHardening, MinorDefect,
        BelowThreshold, OwnLines, WellReviewed,
        /// No other rule matched.
        NeedsTriage,
        /// The check fails on the head and passes on the base. No reviewer reports this one.
        CheckFails,
        /// The user asked for its fix with `rlctl fix`, so triage cannot turn it down.
        RequestedByUser,
        /// The loop fixes only what the user asked for, and this is not among that.
        NotRequested,
        /// A file, a review thread or a CI job reported it. Such a report always goes to triage.
        External,
    }
}

type RuleFn = fn(&RuleInput<'_>) -> Option<RuleDecision>;

const RULES: [(Rule, RuleFn); 9] = [
    (Rule::AlreadyDecided, already_decided),
    (Rule::ReportedAgain, reported_again),
    (Rule::NoScenario, no_scenario),
    (Rule::NotADefect, not_a_defect),
    (Rule::PrototypeHardening, prototype_hardening),
    (Rule::MinorDefect, minor_defect),
    (Rule::BelowThreshold, below_threshold),
    (Rule::OwnLines, own_lines),
    (Rule::WellReviewed, well_reviewed),
];

pub(crate) fn classify(input: &RuleInput<'_>) -> (Rule, RuleDecision) {
    let first_match = RULES.iter().find_map(|(rule, rule_fn)| Some((*rule, rule_fn(input)?)));
    first_match.unwrap_or((Rule::NeedsTriage, RuleDecision::Triage))
}

/// One report of a finding, with the facts that the rules ask about.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RuleInput<'a> {
    pub claim: &'a Claim,
    pub policy: &'a Policy,
    /// The ledger's entry for it, if it is not new.
    pub known: Option<&'a Finding>,
    /// The code of that entry has not changed since it was last reported.
    pub unchanged: bool,
    /// The loop's own fixes wrote the line.
    pub is_on_fixed_line: bool,
    /// `strict_after` rounds have reviewed the line.
    pub is_well_reviewed: bool,
    /// The report is from the first round since the loop started or caught up with its branch.
    pub first_round: bool,
}

/// What a rule decides for a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RuleDecision {
    /// The old decision stands.
    Keep,
    /// Record it as a suggestion, for this reason. It does not block and gets no triage.
    Suggest(&'static str),
    Triage,
    /// Triage and fix it if there is budget to spare. It does not block.
    TriageIfSpare,
}

/// Whether a report could block, judged only by its own content and the policy.
pub(crate) fn may_block(claim: &Claim, policy: &Policy) -> bool {
    classify(&RuleInput::of_new_report(claim, policy)).1 == RuleDecision::Triage
}

/// The rule by which the policy keeps a report of this category and severity from blocking, if any.
pub(crate) fn exemption(claim: &Claim, policy: &Policy) -> Option<Rule> {
    let input = RuleInput::of_new_report(claim, policy);
    let of_policy = [Rule::NotADefect, Rule::PrototypeHardening, Rule::BelowThreshold];
    let mut rules = RULES.iter().filter(|(rule, _)| of_policy.contains(rule));
    rules.find(|(_, rule_fn)| rule_fn(&input).is_some()).map(|(rule, _)| *rule)
}

impl<'a> RuleInput<'a> {
    pub fn of_new_report(claim: &'a Claim, policy: &'a Policy) -> Self {
        Self {
            claim,
            policy,
            known: None,
            unchanged: false,
            is_on_fixed_line: false,
            is_well_reviewed: false,
            first_round: false,
        }
    }
}

fn already_decided(input: &RuleInput<'_>) -> Option<RuleDecision> {
    let known = input.known?;
    // That a thread waits for the user's answer says nothing of a defect at the same place.
    let is_decided = known.status.is_wont_fix() && known.status != FindingStatus::NeedsYou;
    let is_left_alone = is_decided && input.claim.severity <= known.claim.severity;
    (input.unchanged && (is_left_alone || known.was_dropped)).then_some(RuleDecision::Keep)
}

/// A finding that is open, unresolved or thought to be fixed goes to triage when it is reported
/// again, whatever its new severity.
fn reported_again(input: &RuleInput<'_>) -> Option<RuleDecision> {
    let status = input.known?.status;
    (status.blocks() || status.is_fixed()).then_some(RuleDecision::Triage)
}

/// A category that the policy names is exempt, since a missing test, for one, has no scenario.
fn no_scenario(input: &RuleInput<'_>) -> Option<RuleDecision> {
    (lacks_scenario(input.claim) && !input.policy.names(input.claim.category))
        .then_some(RuleDecision::Suggest("it gives no concrete failure scenario"))
}

pub(crate) fn lacks_scenario(claim: &Claim) -> bool {
    let scenario = claim.failure_scenario.as_deref().unwrap_or_default();
    let scenario = scenario.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
    matches!(scenario.as_str(), "" | "none" | "null" | "n/a" | "not applicable")
}

fn not_a_defect(input: &RuleInput<'_>) -> Option<RuleDecision> {
    let category = input.claim.category;
    let advisory = !category.is_defect() && !input.policy.names(category);
    advisory.then_some(RuleDecision::Suggest(
        "style, docs and tests block only where the policy says so",
    ))
}

fn prototype_hardening(input: &RuleInput<'_>) -> Option<RuleDecision> {
    let is_exempt =
        input.claim.category == Category::Hardening && input.policy.maturity == Maturity::Prototype;
    is_exempt.then_some(RuleDecision::Suggest("a prototype needs no hardening"))
}

/// Applies only to a line's first review. Otherwise each review could ask for one more small fix.
fn minor_defect(input: &RuleInput<'_>) -> Option<RuleDecision> {
    let is_first_review = input.is_on_fixed_line || (input.first_round && !input.is_well_reviewed);
    let is_minor = !meets_threshold(input)
        && input.policy.is_minor_defect(input.claim.category, input.claim.severity);
    (is_first_review && is_minor).then_some(RuleDecision::TriageIfSpare)
}

fn below_threshold(input: &RuleInput<'_>) -> Option<RuleDecision> {
    let why = "its severity is below the policy's threshold";
    (!meets_threshold(input)).then_some(RuleDecision::Suggest(why))
}

fn meets_threshold(input: &RuleInput<'_>) -> bool {
    input.policy.threshold(input.claim.category).is_met_by(input.claim.severity)
}

/// A finding on lines that the loop's fixes wrote. It blocks only if triage calls it a regression.
/// Otherwise every fix could cause another round.
fn own_lines(input: &RuleInput<'_>) -> Option<RuleDecision> {
    input.is_on_fixed_line.then_some(RuleDecision::Triage)
}

/// A finding on lines that several reviews have passed is more often noise than a defect.
fn well_reviewed(input: &RuleInput<'_>) -> Option<RuleDecision> {
    input.is_well_reviewed.then_some(if input.claim.severity < Severity::High {
        RuleDecision::Suggest("earlier rounds reviewed these lines, and it is below high severity")
    } else {
        RuleDecision::Triage
    })
}
