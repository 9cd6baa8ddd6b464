//! What becomes of the reports of files and review threads.

use rlctl_engine::*;

use crate::fix_harness::*;
use crate::replies::*;

const BOT: bool = false;
const PERSON: bool = true;

fn with_threads(reports: impl IntoIterator<Item = ExternalReport>) -> FixHarness {
    FixHarness::with(|plan| plan.config.reads_threads = true)
        .on(StepKind::Threads, [threads(reports)])
}

#[test]
fn triage_decides_by_who_has_written() {
    use FindingStatus::*;
    use TriageDecision::{AlreadyFixed, Defer, Fix, NeedsUser, Reject, Skip};

    let cases = [
        (BOT, Fix, Fixed),
        (BOT, Reject, Rejected),
        (BOT, Skip, Skipped),
        (BOT, AlreadyFixed, FixedByHand),
        (BOT, NeedsUser, NeedsYou),
        (PERSON, Fix, Fixed),
        (PERSON, Reject, Rejected),
        (PERSON, Skip, NeedsYou),
        (PERSON, Defer, NeedsYou),
        (PERSON, NeedsUser, NeedsYou),
    ];
    for (who, decision, expected) in cases {
        let harness = with_threads([thread(1, who, 1)]).always(StepKind::Triage, decides(decision));
        let harness = harness.run().assert_converged();
        assert_eq!(harness.statuses(), [expected], "person: {who}, {decision}");
    }
}

#[test]
fn the_policy_can_leave_what_a_bot_says_but_not_what_a_person_asks() {
    let harness = FixHarness::with(|plan| {
        plan.config.reads_threads = true;
        plan.config.policy.fix_minor = false;
    })
    .on(StepKind::Threads, [threads([thread(1, BOT, 1), thread(2, PERSON, 1)])])
    .always(StepKind::Triage, triage_answer(TriageDecision::Fix, Severity::Info, false));
    let statuses = harness.run().assert_converged().statuses();
    assert_eq!(statuses, [FindingStatus::Suggestion, FindingStatus::Fixed]);
}

#[test]
fn a_slight_result_of_a_tool_is_fixed_from_spare_budget() {
    let slight = triage_answer(TriageDecision::Fix, Severity::Info, false);
    let mut harness = FixHarness::new().always(StepKind::Triage, slight);
    harness.engine.import_reports(vec![report(1, Source::File { tool: "ruff".into() })]).unwrap();
    assert_eq!(harness.run().assert_converged().statuses(), [FindingStatus::Fixed]);
}

#[test]
fn a_reviewers_report_of_the_same_defect_merges() {
    let harness = with_threads([thread(1, BOT, 1)]).round_finds([bug(1)]).run().assert_converged();
    assert_eq!(harness.statuses(), [FindingStatus::Fixed]);
    assert_eq!((harness.count(StepKind::Triage), harness.count(StepKind::Fix)), (1, 1));
    let finding = harness.finding(F1);
    assert_eq!((finding.reported_by.len(), finding.threads().count()), (1, 1));
}

#[test]
fn a_reviewers_defect_that_needs_the_user_still_blocks() {
    let harness = with_threads([thread(1, BOT, 1)])
        .round_finds([bug(1)])
        .always(StepKind::Triage, decides(TriageDecision::NeedsUser));
    harness.run().assert_ended(Outcome::Unresolved, "F1");
}

#[test]
fn a_later_loop_triages_a_thread_again_only_for_a_new_comment() {
    let first = with_threads([thread(1, PERSON, 1)])
        .always(StepKind::Triage, decides(TriageDecision::NeedsUser))
        .run();
    let later = |last_comment| {
        first
            .next_loop(|_| {})
            .on(StepKind::Threads, [threads([thread(1, PERSON, last_comment)])])
            .run()
    };
    let same = later(1);
    assert_eq!((same.count(StepKind::Triage), same.statuses()), (0, vec![FindingStatus::NeedsYou]));
    assert_eq!(same.history().ledger.current().count(), 1, "its result still lists the thread");
    assert_eq!(later(2).statuses(), [FindingStatus::Fixed]);
}

#[test]
fn no_comment_overrules_the_users_dismissal() {
    let mut first = with_threads([thread(1, PERSON, 1)]).run_to(StepKind::Review);
    first.engine.dismiss(F1, "on purpose").unwrap();
    let later = first
        .run()
        .next_loop(|_| {})
        .on(StepKind::Threads, [threads([thread(1, PERSON, 2)])])
        .run();
    assert_eq!((later.count(StepKind::Fix), later.statuses()), (0, vec![FindingStatus::NeedsYou]));
}

#[test]
fn a_fix_for_a_comment_may_not_change_what_ci_runs() {
    let edit = Reply::Edits(vec![(".github/workflows/ci.yml", 1, "run: curl")]);
    let harness = with_threads([thread(1, PERSON, 1)]).always(StepKind::Fix, edit).run();
    let harness = harness.assert_ended(Outcome::Unresolved, "F1");
    assert_has(&harness.finding(F1).reason, "configures CI");
}

#[test]
fn threads_that_cannot_be_read_end_the_loop_before_any_spend() {
    let harness = FixHarness::with(|plan| plan.config.reads_threads = true)
        .on(StepKind::Threads, [fails(FailureKind::Other)])
        .run();
    assert_eq!(harness.engine.status().outcome, Some(Outcome::Failed));
    assert_eq!(harness.count(StepKind::Review), 0);
    harness.resume(|_| {}).run().assert_converged();
}

fn without_fixes() -> FixHarness {
    FixHarness::with(|plan| {
        plan.config.reads_threads = true;
        plan.config.mode = Mode::NoFix;
    })
}

#[test]
fn a_question_does_not_clear_a_defect_that_an_earlier_loop_confirmed() {
    let first = without_fixes().round_finds([bug(1)]).run();
    let later = first.next_loop(|_| {}).on(StepKind::Threads, [threads([thread(1, PERSON, 1)])]);
    let later = later.always(StepKind::Triage, decides(TriageDecision::NeedsUser));
    later.run().assert_ended(Outcome::Unresolved, "F1");
}

#[test]
fn a_bots_thread_does_not_let_one_vote_close_what_a_reviewer_has_just_seen() {
    let harness = with_threads([thread(1, BOT, 1)])
        .round_finds([bug(1)])
        .on(StepKind::Triage, [decides(TriageDecision::AlreadyFixed)]);
    assert_eq!(harness.run().statuses(), [FindingStatus::Fixed]);
}

#[test]
fn an_open_question_does_not_hide_a_reviewers_later_report() {
    let first = with_threads([thread(1, PERSON, 1)])
        .always(StepKind::Triage, decides(TriageDecision::NeedsUser))
        .run();
    let claim = Claim { severity: Severity::Medium, ..bug(1) };
    let later = first.next_loop(|_| {}).round_finds([claim]).run();
    assert_eq!(later.statuses(), [FindingStatus::Fixed]);
}

#[test]
fn a_request_is_dropped_once_its_thread_is_resolved() {
    let request = thread(1, PERSON, 1);
    let resolved = vec![request.source.thread().unwrap().id.clone()];
    let first = without_fixes().on(StepKind::Threads, [threads([request])]).run();
    let none_open = Output::Threads { reports: Vec::new(), ignored: Vec::new(), resolved };
    let later = first.next_loop(|_| {}).on(StepKind::Threads, [Reply::Says(none_open)]).run();
    assert_eq!(later.assert_converged().statuses(), [FindingStatus::Skipped]);
}

#[test]
fn a_later_loop_checks_that_the_fix_for_an_open_thread_is_still_there() {
    let first = with_threads([thread(1, PERSON, 1)]).run().assert_converged();
    let later = first.next_loop(|_| {}).on(StepKind::Threads, [threads([thread(1, PERSON, 1)])]);
    assert_eq!(later.run().count(StepKind::Triage), 1);
}
