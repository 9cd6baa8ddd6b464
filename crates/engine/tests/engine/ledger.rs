//! A finding keeps its id, and one finding never hides another.

use rlctl_engine::*;

use crate::rig::*;
use crate::say::*;

fn original() -> Claim {
    let title = "retryCount overflows after 255 attempts".into();
    Claim { title, body: "The counter wraps and the client retries for ever.".into(), ..bug(1) }
}

fn reworded() -> Claim {
    let title = "Endless retries once the retry counter overflows".into();
    Claim { title, body: "retry_count wraps to zero.".into(), ..bug(1) }
}

fn at(file: Option<&str>, line: Option<u32>, claim: Claim) -> Claim {
    Claim { file: file.map(Into::into), line, ..claim }
}

fn naming(id: &str, claim: Claim) -> Claim {
    Claim { same_as: Some(id.into()), ..claim }
}

fn of(category: Category, claim: Claim) -> Claim {
    Claim { category, ..claim }
}

fn skipped(claim: Claim) -> Rig {
    Rig::new().finding([claim]).always(On::Triage, decides(TriageDecision::Skip)).run()
}

#[test]
fn a_repeat_needs_the_same_place_and_like_text_or_the_reviewers_word() {
    let (a, b) = (Some("a.rs"), Some("b.rs"));
    let cases = [
        ("word for word", original(), true),
        ("reworded", reworded(), true),
        ("reworded, ten lines lower", at(a, Some(30), reworded()), true),
        ("with ./ before the path", at(Some("./a.rs"), Some(20), reworded()), true),
        ("the same words far away", at(a, Some(36), original()), false),
        ("the same words in another file", at(b, Some(20), original()), false),
        ("the same words with no place", at(None, None, original()), false),
        ("the same words with no line", at(a, None, original()), false),
        ("another defect on the same line", bug(1), false),
        ("named", naming("F1", bug(1)), true),
        ("named loosely", naming(" f1", bug(1)), true),
        ("named and alike, far away", naming("F1", at(a, Some(100), reworded())), true),
        ("misnamed, far away", naming("F1", bug(5)), false),
        ("misnamed, of another kind", naming("F1", of(Category::Performance, bug(1))), false),
        ("alike, but about security", of(Category::Security, reworded()), false),
        ("named and alike, in another file", naming("F1", at(b, Some(5), reworded())), true),
        ("misnamed, in another file", naming("F1", at(b, Some(5), bug(1))), false),
        ("an id that does not exist", naming("F9", bug(5)), false),
        ("no id at all", naming("the first", reworded()), true),
    ];
    let first = skipped(original());
    for (name, claim, same) in cases {
        let second = first.next_loop(|_| {}).finding([claim]).run().converged();
        let mut expected = vec![FindingStatus::Skipped];
        expected.extend((!same).then_some(FindingStatus::Fixed));
        assert_eq!((second.statuses(), second.count(On::Triage) == 0), (expected, same), "{name}");
    }
}

#[test]
fn an_id_lasts_across_rounds() {
    let reviews = [finds([original(), bug(4)]), clean(), finds([reworded()])];
    let rig = Rig::new().on(On::Review, reviews).on(On::Triage, [decides(TriageDecision::Skip)]);
    let rig = rig.run().converged();
    assert_eq!(rig.statuses(), [FindingStatus::Skipped, FindingStatus::Fixed]);
    assert!(rig.steps(On::Triage).iter().all(|step| step.round == 1));
    assert_eq!((rig.found(F1).round, rig.found(F1).rule), (Some(1), Some(Rule::AlreadyDecided)));
}

#[test]
fn a_finding_follows_its_code_down_the_file() {
    let shift = |plan: &mut Plan| {
        plan.edit(|files| drop(files.get_mut("a.rs").unwrap().splice(..0, vec!["new".into(); 50])));
    };
    let first = skipped(original());
    let moved = first.next_loop(shift).finding([at(Some("a.rs"), Some(70), reworded())]).run();
    assert_eq!(moved.statuses(), [FindingStatus::Skipped]);
    assert_eq!(moved.found(F1).claim.line, Some(70));

    let in_old_place = first.next_loop(shift).finding([reworded()]).run();
    assert_eq!(in_old_place.statuses(), [FindingStatus::Skipped, FindingStatus::Fixed]);
}

#[test]
fn two_findings_of_one_review_stay_two_unless_they_are_identical() {
    let cases = [(reworded(), 2), (naming("F1", bug(2)), 2), (original(), 1)];
    for (other, findings) in cases {
        assert_eq!(Rig::new().finding([original(), other]).run().statuses().len(), findings);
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
            let rig = Rig::new().on(On::Review, reports.map(|claim| finds([claim])));
            let rig = rig.run_to(On::Triage);
            assert_eq!(rig.found(F1).claim, strong);
            assert_eq!(rig.run().statuses(), [FindingStatus::Fixed]);
        }
    }
}

#[test]
fn a_graver_report_of_another_kind_is_a_finding_of_its_own() {
    let grave = at(Some("a.rs"), Some(30), rated(Severity::Critical, reworded()));
    let grave = of(Category::Security, grave);
    for reports in [[original(), grave.clone()], [grave, original()]] {
        let rig = Rig::new().on(On::Review, reports.clone().map(|claim| finds([claim]))).run();
        assert_eq!(rig.statuses(), [FindingStatus::Fixed; 2]);
        assert_eq!([F1, F2].map(|id| rig.found(id).claim.clone()), reports);
    }
}

#[test]
fn what_an_earlier_loop_left_unfixed_is_taken_up_unreported() {
    let first = Rig::new().finding([bug(1)]).always(On::Fix, no_edit(EditStatus::Cannot)).run();
    let second = first.ended(Outcome::Unresolved, "F1").next_loop(|_| {}).run().converged();
    assert_eq!(second.statuses(), [FindingStatus::Fixed]);
}

#[test]
fn a_later_loop_numbers_on_and_lists_only_its_own_findings() {
    let second = skipped(original()).next_loop(|_| {}).finding([bug(3)]).run();
    let current: Vec<_> = second.history().ledger.current().map(|finding| finding.id).collect();
    assert_eq!(current, [F2]);
}

#[test]
fn a_path_that_names_no_file_is_kept_as_given_and_tied_to_the_tree() {
    let claim = at(Some("../../etc/passwd"), Some(3), original());
    let first = skipped(claim.clone());
    assert_eq!(first.found(F1).claim.file, claim.file);
    let same_tree = first.next_loop(|_| {}).finding([claim.clone()]).run();
    assert_eq!(same_tree.count(On::Triage), 0);
    let edit = |plan: &mut Plan| plan.edit(|files| crate::repo::put(files, "b.rs", 1, "new"));
    assert_eq!(first.next_loop(edit).finding([claim]).run().statuses(), [FindingStatus::Fixed]);
}
