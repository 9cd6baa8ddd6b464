//! What may block, and in which order the rules are tried.

use rlctl_engine::Severity::{Critical, High, Low, Medium};
use rlctl_engine::*;

use crate::rig::*;
use crate::say::*;

/// The rule that F1 last met, and whether any finding was triaged.
fn sorted(rig: &Rig) -> (Rule, bool) {
    (rig.found(F1).rule.unwrap(), rig.count(On::Triage) > 0)
}

fn of(category: Category) -> Claim {
    Claim { category, ..bug(1) }
}

fn scenario(text: Option<&str>, claim: Claim) -> Claim {
    Claim { failure_scenario: text.map(Into::into), ..claim }
}

#[test]
fn a_new_finding_meets_the_first_rule_that_fits() {
    let usual = Policy::default;
    let prototype = || Policy { maturity: Maturity::Prototype, ..usual() };
    let naming = |category, at| Policy { category_block_on: [(category, at)].into(), ..usual() };
    let blocking = |block_on| Policy { block_on, ..usual() };
    let cases = [
        (bug(1), usual(), Rule::NeedsTriage),
        (scenario(None, rated(Critical, bug(1))), usual(), Rule::NoScenario),
        (scenario(Some(" "), bug(1)), usual(), Rule::NoScenario),
        (scenario(Some("N/A."), bug(1)), usual(), Rule::NoScenario),
        (scenario(Some("None is passed, and it panics"), bug(1)), usual(), Rule::NeedsTriage),
        (rated(Critical, of(Category::Style)), usual(), Rule::NotADefect),
        (of(Category::Docs), usual(), Rule::NotADefect),
        (of(Category::Tests), usual(), Rule::NotADefect),
        (of(Category::Tests), naming(Category::Tests, Threshold::Medium), Rule::NeedsTriage),
        (of(Category::Tests), naming(Category::Tests, Threshold::High), Rule::BelowThreshold),
        (of(Category::Docs), naming(Category::Tests, Threshold::Low), Rule::NotADefect),
        (of(Category::Hardening), prototype(), Rule::PrototypeHardening),
        (of(Category::Hardening), usual(), Rule::NeedsTriage),
        (of(Category::Security), prototype(), Rule::NeedsTriage),
        (rated(Low, bug(1)), usual(), Rule::BelowThreshold),
        (rated(Low, bug(1)), blocking(Threshold::Low), Rule::NeedsTriage),
        (bug(1), blocking(Threshold::High), Rule::BelowThreshold),
        (rated(Critical, bug(1)), blocking(Threshold::Never), Rule::BelowThreshold),
        // Where two rules fit.
        (scenario(None, of(Category::Style)), usual(), Rule::NoScenario),
        (scenario(None, of(Category::Hardening)), prototype(), Rule::NoScenario),
        (rated(Low, of(Category::Style)), usual(), Rule::NotADefect),
        (rated(Low, of(Category::Hardening)), prototype(), Rule::PrototypeHardening),
    ];
    for (claim, policy, rule) in cases {
        let case = format!("{claim:?} under {policy:?}");
        let rig = Rig::with(|plan| plan.brief.policy = policy).finding([claim]).run().converged();
        let blocks = rule == Rule::NeedsTriage;
        let status = if blocks { FindingStatus::Fixed } else { FindingStatus::Suggestion };
        assert_eq!((sorted(&rig), rig.found(F1).status), ((rule, blocks), status), "{case}");
        assert!(!rig.found(F1).reason.is_empty(), "{case}");
    }
}

#[test]
fn an_old_decision_stands_while_the_code_and_the_severity_do() {
    let decisions = [TriageDecision::Skip, TriageDecision::Defer, TriageDecision::Reject];
    for decision in decisions.map(Some).into_iter().chain([None]) {
        let reply = decides(decision.unwrap_or(TriageDecision::Skip));
        let mut first = Rig::new().finding([bug(1)]).always(On::Triage, reply).run().converged();
        if decision.is_none() {
            first.engine.dismiss(F1, "by design").unwrap();
        }
        let cases = [
            (bug(1), 90, (Rule::AlreadyDecided, false)),
            (scenario(None, rated(Low, bug(1))), 90, (Rule::AlreadyDecided, false)),
            (rated(High, bug(1)), 90, (Rule::NeedsTriage, true)),
            (bug(1), 21, (Rule::NeedsTriage, true)),
        ];
        for (claim, edited, expected) in cases {
            let edit = |plan: &mut Plan| plan.edit(|f| crate::repo::put(f, "a.rs", edited, "new"));
            let second = first.next_loop(edit).finding([claim]).run().converged();
            assert_eq!(sorted(&second), expected, "{decision:?}, line {edited}");
            let status = if expected.1 { FindingStatus::Fixed } else { first.found(F1).status };
            assert_eq!(second.statuses(), [status]);
        }
    }
}

#[test]
fn what_is_fixed_or_unresolved_goes_to_triage_however_it_is_reported_again() {
    for fixer in [Reply::Usual, no_edit(EditStatus::Cannot)] {
        let first = Rig::new().finding([bug(1)]).always(On::Fix, fixer).run();
        let nit = scenario(None, rated(Low, of(Category::Style)));
        let second = first.next_loop(|_| {}).finding([nit]);
        let second = second.always(On::Triage, decides(TriageDecision::Skip)).run();
        assert_eq!(sorted(&second), (Rule::ReportedAgain, true));
    }
}

#[test]
fn the_loops_own_lines_are_fixed_only_for_a_regression() {
    let cases = [
        (Medium, regression(), Rule::OwnLines, FindingStatus::Fixed),
        (Critical, decides(TriageDecision::Fix), Rule::OwnLines, FindingStatus::Suggestion),
        (Low, regression(), Rule::BelowThreshold, FindingStatus::Suggestion),
    ];
    for (severity, triage, rule, status) in cases {
        let on_fix = Claim { line: Some(20), severity, ..bug(2) };
        let rig = Rig::new().on(On::Review, [finds([bug(1)]), clean(), finds([on_fix])]);
        let rig = rig.always(On::Triage, triage).run().converged();
        assert_eq!((rig.found(F2).rule, rig.found(F2).status), (Some(rule), status));
    }
}

#[test]
fn lines_that_enough_rounds_have_reviewed_face_a_higher_bar() {
    // The finding's round, strict_after, its severity and line, then what becomes of it.
    let cases = [
        (2, 2, Medium, 40, Rule::NeedsTriage, FindingStatus::Fixed),
        (3, 2, Medium, 40, Rule::WellReviewed, FindingStatus::Suggestion),
        (3, 2, High, 40, Rule::WellReviewed, FindingStatus::Fixed),
        (3, 2, Low, 40, Rule::BelowThreshold, FindingStatus::Suggestion),
        (3, 3, Medium, 40, Rule::NeedsTriage, FindingStatus::Fixed),
        (2, 1, Medium, 40, Rule::WellReviewed, FindingStatus::Suggestion),
        (3, 1, Medium, 20, Rule::OwnLines, FindingStatus::Fixed),
    ];
    for (round, strict_after, severity, line, rule, status) in cases {
        let rig = Rig::with(|plan| plan.brief.policy.strict_after = strict_after).finding([bug(1)]);
        let rig = rig.on(On::Review, vec![clean(); round - 1]).always(On::Triage, regression());
        let rig = rig.finding([Claim { line: Some(line), severity, ..bug(2) }]).run().converged();
        let found = rig.found(F2);
        let expected = (Some(round as u32), Some(rule), status);
        assert_eq!((found.round, found.rule, found.status), expected, "after {strict_after}");
    }
}

#[test]
fn earlier_loops_count_as_rounds_and_new_lines_meet_the_normal_bar() {
    let twice = Rig::new().run().next_loop(|_| {}).run();
    let third = twice.next_loop(|plan| plan.edit(|f| crate::repo::put(f, "a.rs", 40, "new")));
    let third = third.finding([bug(1), bug(2)]).run().converged();
    let rules = [F1, F2].map(|id| third.found(id).rule.unwrap());
    assert_eq!(rules, [Rule::WellReviewed, Rule::NeedsTriage]);
}

#[test]
fn a_reviewer_that_always_wants_one_more_thing_ends_at_once_with_no_edit() {
    let nits = [rated(Low, bug(1)), Claim { category: Category::Tests, ..bug(2) }];
    let rig = Rig::new().on(On::Review, nits.map(|nit| finds([nit]))).run().converged();
    assert_eq!(rig.statuses(), [FindingStatus::Suggestion; 2]);
    assert_eq!((rig.book().round(), rig.count(On::Triage), rig.count(On::Fix)), (1, 0, 0));
}

#[test]
fn a_round_does_not_count_for_a_file_that_it_left_out() {
    let gap = LeftOut { path: "a.rs".into(), why: Gap::Excluded };
    let survey = Reply::Says(Output::Survey(Survey { parts: 1, left_out: vec![gap] }));
    let elsewhere = |n| Claim { file: Some("b.rs".into()), ..bug(n) };
    let in_this_loop = Rig::new().on(On::Survey, [survey]).finding([elsewhere(1)]);
    let in_earlier_loops = Rig::with(|plan| {
        let commit = plan.brief.start.commit.clone();
        plan.brief.reviewed_before = vec![commit.clone(); 2];
        plan.brief.unseen = [(commit, ["a.rs".into()].into())].into();
    });
    for rig in [in_this_loop.on(On::Review, [clean(), clean()]), in_earlier_loops] {
        let rig = rig.finding([bug(3), elsewhere(4)]).run();
        let rules: Vec<_> = rig.book().ledger.iter().map(|found| found.rule.unwrap()).collect();
        assert!(rules.ends_with(&[Rule::NeedsTriage, Rule::WellReviewed]), "{rules:?}");
    }
}

#[test]
fn the_lines_beside_a_deletion_are_as_new_as_it_is_and_those_beside_an_edit_are_not() {
    let deletion = vec![Lines { start: 19, count: 0 }];
    let edit = vec![Lines { start: 19, count: 2 }];
    let cases = [
        (Vec::new(), deletion.clone(), Rule::NeedsTriage),
        (deletion.clone(), deletion, Rule::OwnLines),
        (edit.clone(), edit, Rule::OwnLines),
    ];
    for (own, new, beside) in cases {
        let source = Source { text: String::new(), own, new: Some(new) };
        let read = Reply::Says(Output::Sources([("a.rs".into(), source)].into()));
        let claims = (1..=4).map(|n| Claim { line: Some(17 + n), ..bug(n) });
        let rig = Rig::new().on(On::Read, [read]).finding(claims).run_to(On::Triage);
        let rules: Vec<_> = rig.book().ledger.iter().map(|found| found.rule.unwrap()).collect();
        assert_eq!(rules, [Rule::WellReviewed, beside, beside, Rule::WellReviewed]);
    }
}

#[test]
fn a_graver_report_off_the_loops_own_lines_lowers_the_bar() {
    let at = |line, severity| finds([Claim { line: Some(line), severity, ..bug(2) }]);
    let rig = Rig::with(|plan| plan.limits.max_rounds = 2).finding([bug(1)]);
    let rig = rig.on(On::Review, [clean(), at(20, Medium), at(25, High)]).run();
    let found = rig.found(F2);
    assert_eq!((found.rule, found.status), (Some(Rule::NeedsTriage), FindingStatus::Open));
}
