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
    let blocking = |block_on| Policy { block_on, fix_minor: false, ..usual() };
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
        (rated(Low, bug(1)), usual(), Rule::MinorDefect),
        (rated(Low, of(Category::Security)), usual(), Rule::MinorDefect),
        (rated(Low, of(Category::Performance)), usual(), Rule::BelowThreshold),
        (rated(Severity::Info, bug(1)), usual(), Rule::BelowThreshold),
        (scenario(None, rated(Low, bug(1))), usual(), Rule::NoScenario),
        (rated(Low, bug(1)), blocking(Threshold::Medium), Rule::BelowThreshold),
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
        let is_fixed = matches!(rule, Rule::NeedsTriage | Rule::MinorDefect);
        let status = if is_fixed { FindingStatus::Fixed } else { FindingStatus::Suggestion };
        assert_eq!((sorted(&rig), rig.found(F1).status), ((rule, is_fixed), status), "{case}");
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
        (Low, regression(), Rule::MinorDefect, FindingStatus::Suggestion),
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
    // The earlier loops, strict_after, the finding's severity, then what becomes of it.
    let cases = [
        (1, 2, Medium, Rule::NeedsTriage, FindingStatus::Fixed),
        (2, 2, Medium, Rule::WellReviewed, FindingStatus::Suggestion),
        (2, 2, High, Rule::WellReviewed, FindingStatus::Fixed),
        (2, 2, Low, Rule::BelowThreshold, FindingStatus::Suggestion),
        (2, 3, Medium, Rule::NeedsTriage, FindingStatus::Fixed),
        (1, 1, Medium, Rule::WellReviewed, FindingStatus::Suggestion),
    ];
    for (loops, strict_after, severity, rule, status) in cases {
        let mut rig = Rig::with(|plan| plan.brief.policy.strict_after = strict_after);
        for _ in 0..loops {
            rig = rig.run().next_loop(|_| {});
        }
        let rig = rig.finding([rated(severity, bug(1))]).run().converged();
        let found = rig.found(F1);
        assert_eq!((found.rule, found.status), (Some(rule), status), "{loops}, {strict_after}");
    }
}

#[test]
fn a_round_that_read_only_fixes_does_not_count_for_other_lines() {
    for (strict_after, rule) in [(1, Rule::WellReviewed), (2, Rule::NeedsTriage)] {
        let rig = Rig::with(|plan| plan.brief.policy.strict_after = strict_after);
        let rig = rig.round_finding([bug(1)]).round_finding([rated(High, bug(2))]);
        let rig = rig.round_finding([bug(3)]).run().converged();
        assert_eq!((rig.found(F3).round, rig.found(F3).rule), (Some(3), Some(rule)));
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
fn a_round_does_not_count_for_a_file_that_it_left_out() {
    let gap = LeftOut { path: "a.rs".into(), why: LeftOutReason::Excluded };
    let survey = Reply::Measures { parts: 1, left_out: vec![gap] };
    let elsewhere = |n| Claim { file: Some("b.rs".into()), ..bug(n) };
    let in_this_loop = Rig::with(|plan| plan.brief.policy.strict_after = 1)
        .on(On::DiffSizes, [survey])
        .round_finding([elsewhere(1)]);
    let in_earlier_loops = Rig::with(|plan| {
        let commit = plan.brief.start.commit.clone();
        plan.brief.reviewed_before = vec![commit.clone(); 2];
        plan.brief.left_out_by_commit = [(commit, ["a.rs".into()].into())].into();
    });
    for rig in [in_this_loop, in_earlier_loops] {
        let rig = rig.finding([bug(3), elsewhere(4)]).run();
        let rules: Vec<_> = rig.history().ledger.iter().map(|found| found.rule.unwrap()).collect();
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
        let source =
            SourceFile { text: String::new(), written_by_fixes: own, new_lines: Some(new) };
        let read = Reply::Says(Output::Sources([("a.rs".into(), source)].into()));
        let claims = (1..=4).map(|n| Claim { line: Some(17 + n), ..bug(n) });
        let rig = Rig::new().on(On::Read, [read]).finding(claims).run_to(On::Triage);
        let rules: Vec<_> = rig.history().ledger.iter().map(|found| found.rule.unwrap()).collect();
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
