//! What may block, and in which order the rules are tried.

use rlctl_engine::Severity::{Critical, High, Low, Medium};
use rlctl_engine::*;

use crate::fix_harness::*;
use crate::replies::*;

fn rule_of_first_finding(harness: &FixHarness) -> Rule {
    harness.finding(F1).rule.unwrap()
}

fn was_triaged(harness: &FixHarness) -> bool {
    harness.count(StepKind::Triage) > 0
}

fn bug_in(category: Category) -> Claim {
    Claim { category, ..bug(1) }
}

fn scenario(text: Option<&str>, claim: Claim) -> Claim {
    Claim { failure_scenario: text.map(Into::into), ..claim }
}

#[test]
fn a_new_finding_meets_the_first_rule_that_fits() {
    let default_policy = Policy::default;
    let prototype = || Policy { maturity: Maturity::Prototype, ..default_policy() };
    let naming =
        |category, at| Policy { category_block_on: [(category, at)].into(), ..default_policy() };
    let blocking = |block_on| Policy { block_on, fix_minor: false, ..default_policy() };
    let cases = [
        ("an ordinary bug", bug(1), default_policy(), Rule::NeedsTriage),
        (
            "no scenario",
            scenario(None, rated(Critical, bug(1))),
            default_policy(),
            Rule::NoScenario,
        ),
        ("a blank scenario", scenario(Some(" "), bug(1)), default_policy(), Rule::NoScenario),
        (
            "a placeholder scenario",
            scenario(Some("N/A."), bug(1)),
            default_policy(),
            Rule::NoScenario,
        ),
        (
            "a scenario that starts with None",
            scenario(Some("None is passed, and it panics"), bug(1)),
            default_policy(),
            Rule::NeedsTriage,
        ),
        ("style", rated(Critical, bug_in(Category::Style)), default_policy(), Rule::NotADefect),
        ("docs", bug_in(Category::Docs), default_policy(), Rule::NotADefect),
        ("tests", bug_in(Category::Tests), default_policy(), Rule::NotADefect),
        (
            "tests that may block",
            bug_in(Category::Tests),
            naming(Category::Tests, Threshold::Medium),
            Rule::NeedsTriage,
        ),
        (
            "tests that may block, with no scenario",
            scenario(None, bug_in(Category::Tests)),
            naming(Category::Tests, Threshold::Medium),
            Rule::NeedsTriage,
        ),
        (
            "tests below their threshold",
            bug_in(Category::Tests),
            naming(Category::Tests, Threshold::High),
            Rule::BelowThreshold,
        ),
        (
            "docs when only tests may block",
            bug_in(Category::Docs),
            naming(Category::Tests, Threshold::Low),
            Rule::NotADefect,
        ),
        (
            "hardening of a prototype",
            bug_in(Category::Hardening),
            prototype(),
            Rule::PrototypeHardening,
        ),
        (
            "hardening in production",
            bug_in(Category::Hardening),
            default_policy(),
            Rule::NeedsTriage,
        ),
        ("security of a prototype", bug_in(Category::Security), prototype(), Rule::NeedsTriage),
        ("a low bug", rated(Low, bug(1)), default_policy(), Rule::MinorDefect),
        (
            "low security",
            rated(Low, bug_in(Category::Security)),
            default_policy(),
            Rule::MinorDefect,
        ),
        (
            "low performance",
            rated(Low, bug_in(Category::Performance)),
            default_policy(),
            Rule::BelowThreshold,
        ),
        ("a remark", rated(Severity::Info, bug(1)), default_policy(), Rule::BelowThreshold),
        (
            "low with no scenario",
            scenario(None, rated(Low, bug(1))),
            default_policy(),
            Rule::NoScenario,
        ),
        (
            "low with fix_minor off",
            rated(Low, bug(1)),
            blocking(Threshold::Medium),
            Rule::BelowThreshold,
        ),
        ("low when low blocks", rated(Low, bug(1)), blocking(Threshold::Low), Rule::NeedsTriage),
        ("medium when high blocks", bug(1), blocking(Threshold::High), Rule::BelowThreshold),
        (
            "critical when nothing blocks",
            rated(Critical, bug(1)),
            blocking(Threshold::Never),
            Rule::BelowThreshold,
        ),
        // Where two rules fit.
        (
            "style with no scenario",
            scenario(None, bug_in(Category::Style)),
            default_policy(),
            Rule::NoScenario,
        ),
        (
            "hardening with no scenario",
            scenario(None, bug_in(Category::Hardening)),
            prototype(),
            Rule::NoScenario,
        ),
        ("low style", rated(Low, bug_in(Category::Style)), default_policy(), Rule::NotADefect),
        (
            "low hardening of a prototype",
            rated(Low, bug_in(Category::Hardening)),
            prototype(),
            Rule::PrototypeHardening,
        ),
    ];
    for (case, claim, policy, rule) in cases {
        let harness = FixHarness::with(|plan| plan.config.policy = policy)
            .review_finds([claim])
            .run()
            .assert_converged();
        let is_fixed = matches!(rule, Rule::NeedsTriage | Rule::MinorDefect);
        let status = if is_fixed { FindingStatus::Fixed } else { FindingStatus::Suggestion };
        assert_eq!(rule_of_first_finding(&harness), rule, "{case}");
        assert_eq!(was_triaged(&harness), is_fixed, "{case}");
        assert_eq!(harness.finding(F1).status, status, "{case}");
        assert!(!harness.finding(F1).reason.is_empty(), "{case}");
    }
}

#[test]
fn an_earlier_decision_holds_until_the_code_changes_or_the_severity_rises() {
    let decisions = [TriageDecision::Skip, TriageDecision::Defer, TriageDecision::Reject];
    // `None` stands for a dismissal by the user.
    for decision in decisions.map(Some).into_iter().chain([None]) {
        let reply = decides(decision.unwrap_or(TriageDecision::Skip));
        let mut first = FixHarness::new()
            .review_finds([bug(1)])
            .always(StepKind::Triage, reply)
            .run()
            .assert_converged();
        if decision.is_none() {
            first.engine.dismiss(F1, "by design").unwrap();
        }
        let cases = [
            ("the same report", bug(1), 90, Rule::AlreadyDecided, false),
            (
                "a weaker report",
                scenario(None, rated(Low, bug(1))),
                90,
                Rule::AlreadyDecided,
                false,
            ),
            ("a more severe report", rated(High, bug(1)), 90, Rule::NeedsTriage, true),
            ("the code beside it changed", bug(1), 21, Rule::NeedsTriage, true),
        ];
        for (case, claim, edited_line, rule, is_triaged) in cases {
            let edit = |plan: &mut Plan| {
                plan.edit(|files| crate::repo::put(files, "a.rs", edited_line, "new"));
            };
            let second = first.next_loop(edit).review_finds([claim]).run().assert_converged();
            assert_eq!(rule_of_first_finding(&second), rule, "{case}: {decision:?}");
            assert_eq!(was_triaged(&second), is_triaged, "{case}: {decision:?}");
            let status = if is_triaged { FindingStatus::Fixed } else { first.finding(F1).status };
            assert_eq!(second.statuses(), [status], "{case}");
        }
    }
}

#[test]
fn what_is_fixed_or_unresolved_goes_to_triage_however_it_is_reported_again() {
    for fixer in [Reply::Succeeds, no_edit(EditStatus::Cannot)] {
        let first = FixHarness::new().review_finds([bug(1)]).always(StepKind::Fix, fixer).run();
        let nit = scenario(None, rated(Low, bug_in(Category::Style)));
        let second = first.next_loop(|_| {}).review_finds([nit]);
        let second = second.always(StepKind::Triage, decides(TriageDecision::Skip)).run();
        assert_eq!(rule_of_first_finding(&second), Rule::ReportedAgain);
        assert!(was_triaged(&second));
    }
}

#[test]
fn the_loops_own_lines_are_fixed_only_for_a_regression() {
    let cases = [
        ("a regression", Medium, regression(), Rule::OwnLines, FindingStatus::Fixed),
        (
            "critical but no regression",
            Critical,
            decides(TriageDecision::Fix),
            Rule::OwnLines,
            FindingStatus::Suggestion,
        ),
        ("a minor regression", Low, regression(), Rule::MinorDefect, FindingStatus::Suggestion),
    ];
    for (case, severity, triage, rule, status) in cases {
        let on_fix = Claim { line: Some(20), severity, ..bug(2) };
        let harness =
            FixHarness::new().on(StepKind::Review, [finds([bug(1)]), clean(), finds([on_fix])]);
        let harness = harness.always(StepKind::Triage, triage).run().assert_converged();
        assert_eq!(harness.finding(F2).rule, Some(rule), "{case}");
        assert_eq!(harness.finding(F2).status, status, "{case}");
    }
}

#[test]
fn a_finding_on_well_reviewed_lines_needs_a_higher_severity() {
    // (case, earlier loops, strict_after, severity, expected rule, expected status)
    let cases = [
        ("too few rounds", 1, 2, Medium, Rule::NeedsTriage, FindingStatus::Fixed),
        ("medium", 2, 2, Medium, Rule::WellReviewed, FindingStatus::Suggestion),
        ("high", 2, 2, High, Rule::WellReviewed, FindingStatus::Fixed),
        ("low", 2, 2, Low, Rule::BelowThreshold, FindingStatus::Suggestion),
        ("a higher strict_after", 2, 3, Medium, Rule::NeedsTriage, FindingStatus::Fixed),
        ("a lower strict_after", 1, 1, Medium, Rule::WellReviewed, FindingStatus::Suggestion),
    ];
    for (case, loops, strict_after, severity, rule, status) in cases {
        let mut harness = FixHarness::with(|plan| plan.config.policy.strict_after = strict_after);
        for _ in 0..loops {
            harness = harness.run().next_loop(|_| {});
        }
        let harness = harness.review_finds([rated(severity, bug(1))]).run().assert_converged();
        let found = harness.finding(F1);
        assert_eq!(found.rule, Some(rule), "{case}");
        assert_eq!(found.status, status, "{case}");
    }
}

#[test]
fn a_round_that_read_only_fixes_does_not_count_for_other_lines() {
    let cases = [
        ("one whole round is enough", 1, Rule::WellReviewed),
        ("two whole rounds are needed", 2, Rule::NeedsTriage),
    ];
    for (case, strict_after, rule) in cases {
        let harness = FixHarness::with(|plan| plan.config.policy.strict_after = strict_after);
        let harness = harness.round_finds([bug(1)]).round_finds([rated(High, bug(2))]);
        let harness = harness.round_finds([bug(3)]).run().assert_converged();
        assert_eq!(harness.finding(F3).round, Some(3), "{case}");
        assert_eq!(harness.finding(F3).rule, Some(rule), "{case}");
    }
}

#[test]
fn two_earlier_loops_make_only_the_unchanged_lines_well_reviewed() {
    let twice = FixHarness::new().run().next_loop(|_| {}).run();
    let third =
        twice.next_loop(|plan| plan.edit(|files| crate::repo::put(files, "a.rs", 40, "new")));
    let third = third.review_finds([bug(1), bug(2)]).run().assert_converged();
    assert_eq!(third.finding(F1).rule, Some(Rule::WellReviewed));
    assert_eq!(third.finding(F2).rule, Some(Rule::NeedsTriage));
}

#[test]
fn a_round_does_not_count_for_a_file_that_it_left_out() {
    let left_out_file = LeftOut { path: "a.rs".into(), why: LeftOutReason::Excluded };
    let diff_sizes = Reply::Measures { parts: 1, left_out: vec![left_out_file] };
    let elsewhere = |n| Claim { file: Some("b.rs".into()), ..bug(n) };
    let in_this_loop = FixHarness::with(|plan| plan.config.policy.strict_after = 1)
        .on(StepKind::DiffSizes, [diff_sizes])
        .round_finds([elsewhere(1)]);
    let in_earlier_loops = FixHarness::with(|plan| {
        let commit = plan.config.start.commit.clone();
        plan.config.reviewed_before = vec![commit.clone(); 2];
        plan.config.left_out_by_commit = [(commit, ["a.rs".into()].into())].into();
    });
    for harness in [in_this_loop, in_earlier_loops] {
        let harness = harness.review_finds([bug(3), elsewhere(4)]).run();
        let rules: Vec<_> =
            harness.history().ledger.iter().map(|found| found.rule.unwrap()).collect();
        assert!(rules.ends_with(&[Rule::NeedsTriage, Rule::WellReviewed]), "{rules:?}");
    }
}

#[test]
fn a_deletion_marks_its_two_neighbours_as_new_but_an_edit_only_its_own_lines() {
    let deletion = vec![Lines { start: 19, count: 0 }];
    let edit = vec![Lines { start: 19, count: 2 }];
    let cases = [
        ("a deletion by the user", Vec::new(), deletion.clone(), Rule::NeedsTriage),
        ("a deletion by a fix", deletion.clone(), deletion, Rule::OwnLines),
        ("an edit by a fix", edit.clone(), edit, Rule::OwnLines),
    ];
    for (case, own, new, beside) in cases {
        let source =
            SourceFile { text: String::new(), written_by_fixes: own, new_lines: Some(new) };
        let read = Reply::Says(Output::Sources([("a.rs".into(), source)].into()));
        let claims = (1..=4).map(|n| Claim { line: Some(17 + n), ..bug(n) });
        let harness = FixHarness::new()
            .on(StepKind::Read, [read])
            .review_finds(claims)
            .run_to(StepKind::Triage);
        let rules: Vec<_> =
            harness.history().ledger.iter().map(|found| found.rule.unwrap()).collect();
        assert_eq!(rules, [Rule::WellReviewed, beside, beside, Rule::WellReviewed], "{case}");
    }
}

#[test]
fn a_more_severe_report_outside_the_loops_own_lines_needs_no_regression() {
    let at = |line, severity| finds([Claim { line: Some(line), severity, ..bug(2) }]);
    let harness = FixHarness::with(|plan| plan.limits.max_rounds = 2).review_finds([bug(1)]);
    let harness = harness.on(StepKind::Review, [clean(), at(20, Medium), at(25, High)]).run();
    let found = harness.finding(F2);
    assert_eq!(found.rule, Some(Rule::NeedsTriage));
    assert_eq!(found.status, FindingStatus::Open);
}
