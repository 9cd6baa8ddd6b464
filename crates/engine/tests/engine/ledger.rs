//! A finding keeps its id, and one finding never hides another.

use rlctl_engine::*;

use crate::fix_harness::*;
use crate::replies::*;

fn original() -> Claim {
    let title = "retryCount overflows after 255 attempts".into();
    Claim { title, body: "The counter wraps and the client retries for ever.".into(), ..bug(1) }
}

fn reworded() -> Claim {
    let title = "Endless retries once the retry counter overflows".into();
    Claim { title, body: "retry_count wraps to zero.".into(), ..bug(1) }
}

fn located_at(file: Option<&str>, line: Option<u32>, claim: Claim) -> Claim {
    Claim { file: file.map(Into::into), line, ..claim }
}

fn naming(id: &str, claim: Claim) -> Claim {
    Claim { same_as: Some(id.into()), ..claim }
}

fn in_category(category: Category, claim: Claim) -> Claim {
    Claim { category, ..claim }
}

fn skipped(claim: Claim) -> FixHarness {
    FixHarness::new()
        .review_finds([claim])
        .always(StepKind::Triage, decides(TriageDecision::Skip))
        .run()
}

#[test]
fn a_report_is_a_repeat_if_its_place_and_text_match_or_the_reviewer_names_the_id() {
    let a = Some("a.rs");
    let b = Some("b.rs");
    let cases = [
        ("word for word", original(), true),
        ("reworded", reworded(), true),
        ("reworded, ten lines lower", located_at(a, Some(30), reworded()), true),
        ("with ./ before the path", located_at(Some("./a.rs"), Some(20), reworded()), true),
        ("the same words far away", located_at(a, Some(36), original()), false),
        ("the same words in another file", located_at(b, Some(20), original()), false),
        ("the same words with no place", located_at(None, None, original()), false),
        ("the same words with no line", located_at(a, None, original()), false),
        ("another defect on the same line", bug(1), false),
        ("named", naming("F1", bug(1)), true),
        ("named loosely", naming(" f1", bug(1)), true),
        ("named and alike, far away", naming("F1", located_at(a, Some(100), reworded())), true),
        ("misnamed, far away", naming("F1", bug(5)), false),
        (
            "misnamed, of another kind",
            naming("F1", in_category(Category::Performance, bug(1))),
            false,
        ),
        ("alike, but about security", in_category(Category::Security, reworded()), false),
        (
            "named and alike, in another file",
            naming("F1", located_at(b, Some(5), reworded())),
            true,
        ),
        ("misnamed, in another file", naming("F1", located_at(b, Some(5), bug(1))), false),
        ("an id that does not exist", naming("F9", bug(5)), false),
        ("no id at all", naming("the first", reworded()), true),
    ];
    let first = skipped(original());
    for (name, claim, same) in cases {
        let second = first.next_loop(|_| {}).review_finds([claim]).run().assert_converged();
        let mut expected = vec![FindingStatus::Skipped];
        if !same {
            expected.push(FindingStatus::Fixed);
        }
        assert_eq!(second.statuses(), expected, "{name}");
        assert_eq!(second.count(StepKind::Triage) == 0, same, "{name}");
    }
}

#[test]
fn an_id_lasts_across_rounds() {
    let reviews = [finds([original(), bug(4)]), clean(), finds([reworded()])];
    let harness = FixHarness::new()
        .on(StepKind::Review, reviews)
        .on(StepKind::Triage, [decides(TriageDecision::Skip)]);
    let harness = harness.run().assert_converged();
    assert_eq!(harness.statuses(), [FindingStatus::Skipped, FindingStatus::Fixed]);
    assert!(harness.steps(StepKind::Triage).iter().all(|step| step.round == 1));
    assert_eq!(harness.finding(F1).round, Some(1));
    assert_eq!(harness.finding(F1).rule, Some(Rule::AlreadyDecided));
}

#[test]
fn a_finding_follows_its_code_down_the_file() {
    let shift = |plan: &mut Plan| {
        plan.edit(|files| {
            let lines = files.get_mut("a.rs").unwrap();
            lines.splice(..0, vec!["new".into(); 50]);
        });
    };
    let first = skipped(original());
    let moved =
        first.next_loop(shift).review_finds([located_at(Some("a.rs"), Some(70), reworded())]).run();
    assert_eq!(moved.statuses(), [FindingStatus::Skipped]);
    assert_eq!(moved.finding(F1).claim.line, Some(70));

    let in_old_place = first.next_loop(shift).review_finds([reworded()]).run();
    assert_eq!(in_old_place.statuses(), [FindingStatus::Skipped, FindingStatus::Fixed]);
}

#[test]
fn two_findings_of_one_review_stay_two_unless_they_are_identical() {
    let cases = [
        ("reworded", reworded(), 2),
        ("naming the first", naming("F1", bug(2)), 2),
        ("identical", original(), 1),
    ];
    for (case, other, findings) in cases {
        assert_eq!(
            FixHarness::new().review_finds([original(), other]).run().statuses().len(),
            findings,
            "{case}"
        );
    }
}

#[test]
fn a_merged_finding_takes_the_stronger_report_in_either_order() {
    let strong = rated(Severity::High, reworded());
    let bare = Claim { failure_scenario: None, ..strong.clone() };
    let pairs = [
        (rated(Severity::Low, original()), strong.clone()),
        (original(), strong.clone()),
        (original(), bare),
    ];
    for (a, b) in pairs {
        for reports in [[a.clone(), b.clone()], [b, a]] {
            let harness =
                FixHarness::new().on(StepKind::Review, reports.map(|claim| finds([claim])));
            let harness = harness.run_to(StepKind::Triage);
            assert_eq!(harness.finding(F1).claim, strong);
            assert_eq!(harness.run().statuses(), [FindingStatus::Fixed]);
        }
    }
}

#[test]
fn a_more_severe_report_in_another_category_is_a_separate_finding() {
    let severe = located_at(Some("a.rs"), Some(30), rated(Severity::Critical, reworded()));
    let severe = in_category(Category::Security, severe);
    for reports in [[original(), severe.clone()], [severe, original()]] {
        let harness = FixHarness::new()
            .on(StepKind::Review, reports.clone().map(|claim| finds([claim])))
            .run();
        assert_eq!(harness.statuses(), [FindingStatus::Fixed; 2]);
        assert_eq!([F1, F2].map(|id| harness.finding(id).claim.clone()), reports);
    }
}

#[test]
fn what_an_earlier_loop_left_unfixed_is_fixed_without_a_new_report() {
    let first = FixHarness::new()
        .review_finds([bug(1)])
        .always(StepKind::Fix, no_edit(EditStatus::Cannot))
        .run();
    let second =
        first.assert_ended(Outcome::Unresolved, "F1").next_loop(|_| {}).run().assert_converged();
    assert_eq!(second.statuses(), [FindingStatus::Fixed]);
}

#[test]
fn a_later_loop_lists_only_its_own_findings_under_new_ids() {
    let second = skipped(original()).next_loop(|_| {}).review_finds([bug(3)]).run();
    let current: Vec<_> = second.history().ledger.current().map(|finding| finding.id).collect();
    assert_eq!(current, [F2]);
}

#[test]
fn a_path_that_names_no_file_is_kept_as_given() {
    let claim = located_at(Some("../../etc/passwd"), Some(3), original());
    let first = skipped(claim.clone());
    assert_eq!(first.finding(F1).claim.file, claim.file);
}

#[test]
fn a_decision_on_a_path_that_names_no_file_lasts_until_any_file_changes() {
    let claim = located_at(Some("../../etc/passwd"), Some(3), original());
    let first = skipped(claim.clone());
    let same_tree = first.next_loop(|_| {}).review_finds([claim.clone()]).run();
    assert_eq!(same_tree.count(StepKind::Triage), 0);
    let edit = |plan: &mut Plan| plan.edit(|files| crate::repo::put(files, "b.rs", 1, "new"));
    assert_eq!(
        first.next_loop(edit).review_finds([claim]).run().statuses(),
        [FindingStatus::Fixed]
    );
}
