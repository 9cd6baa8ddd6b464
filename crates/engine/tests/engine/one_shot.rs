//! One-shot reviews: each pairing of a first and a second attempt.

use std::time::Duration;

use rlctl_engine::*;
use serde_json::json;

use crate::fix_harness::KIB;
use crate::replies::{bug, rated, review};
use crate::repo::{Files, Repo};

const DIFF_BYTES: u64 = 64 * KIB;

/// How an attempt goes.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Behaviour {
    Approves,
    Objects,
    NotReady,
    Fails(FailureKind),
    /// The reviewer says that it did not review the change.
    Unread,
    /// The answer has no session id.
    NoSession,
    WrongModel,
    /// The answer does not fit the schema.
    Broken,
    BrokenWithNit,
    /// The blocking finding names a file outside the change.
    BrokenWithStrayBlocker,
    BrokenWithBlocker,
    NoSessionWithBlocker,
}

impl Behaviour {
    const ALL: [Self; 15] = [
        Self::Approves,
        Self::Objects,
        Self::NotReady,
        Self::Fails(FailureKind::Transient),
        Self::Fails(FailureKind::UsageLimit { resets_at: Some(9999) }),
        Self::Fails(FailureKind::Auth),
        Self::Fails(FailureKind::TimedOut),
        Self::Unread,
        Self::NoSession,
        Self::WrongModel,
        Self::Broken,
        Self::BrokenWithNit,
        Self::BrokenWithStrayBlocker,
        Self::BrokenWithBlocker,
        Self::NoSessionWithBlocker,
    ];

    /// The loop's outcome after this attempt. `None` if the next attempt has to decide.
    fn outcome(self) -> Option<Outcome> {
        match self {
            Self::Approves => Some(Outcome::Approved),
            Self::Objects => Some(Outcome::ChangesRequested),
            Self::BrokenWithBlocker | Self::NoSessionWithBlocker => {
                Some(Outcome::InvalidReviewEvidence)
            }
            _ => None,
        }
    }

    fn result(self) -> ReviewerResult {
        let failed = |kind| Err(Failure::new(kind, "made up"));
        let broken = |claims| ReviewerResult {
            partial_review: PartialReview { claims, notes: vec!["prose".into()] },
            ..result(failed(FailureKind::BadAnswer))
        };
        match self {
            Self::Approves => result(Ok(review(vec![]))),
            Self::Objects => result(Ok(review(vec![blocker()]))),
            Self::NotReady => unreachable!("an agent that is not ready was run"),
            Self::Fails(kind) => result(failed(kind)),
            Self::Unread => result(Ok(Review { reviewed: false, ..review(vec![]) })),
            Self::NoSession => ReviewerResult { session: None, ..Self::Approves.result() },
            Self::WrongModel => {
                ReviewerResult { model: Some("small".into()), ..Self::Approves.result() }
            }
            Self::Broken => broken(vec![]),
            Self::BrokenWithNit => broken(vec![rated(Severity::Medium, bug(1))]),
            Self::BrokenWithStrayBlocker => {
                broken(vec![Claim { file: Some("elsewhere.rs".into()), ..blocker() }])
            }
            Self::BrokenWithBlocker => broken(vec![Claim {
                file: blocker().file.map(|path| format!("b/{path}:5")),
                ..blocker()
            }]),
            Self::NoSessionWithBlocker => {
                ReviewerResult { session: None, ..Self::Objects.result() }
            }
        }
    }
}

fn blocker() -> Claim {
    rated(Severity::High, bug(1))
}

fn result(answer: Result<Review, Failure>) -> ReviewerResult {
    let session = Some("hash".into());
    let model = Some("big".into());
    ReviewerResult { answer, partial_review: PartialReview::default(), session, model }
}

fn review_config(behaviours: [Behaviour; 2]) -> ReviewConfig {
    let route = |behaviour: Behaviour| Route {
        agent: "ann".into(),
        model: Some("big".into()),
        obstacle: (behaviour == Behaviour::NotReady).then(|| "not installed".into()),
    };
    let policy = Policy { block_on: Threshold::High, ..Policy::default() };
    let routes = behaviours.map(route).into();
    let paths = vec![blocker().file.unwrap()];
    ReviewConfig { policy, routes, parts: 1, part_bytes: vec![DIFF_BYTES], paths, ask: false }
}

/// `answer` gets the route and the part.
fn run_review(
    review_config: ReviewConfig,
    left_out: Vec<LeftOut>,
    answer: impl Fn(u32, u32) -> ReviewerResult,
) -> Loop {
    run_jobs(review_config, left_out, |job| match *job {
        Job::OneShotReview { route, part, .. } => {
            Ok(Output::ReviewerResult(answer(route, part).into()))
        }
        _ => panic!("a review asked for {job:?}"),
    })
}

/// Each run costs ten cents.
fn run_jobs(
    review_config: ReviewConfig,
    left_out: Vec<LeftOut>,
    mut answer: impl FnMut(&Job) -> Result<Output, Failure>,
) -> Loop {
    let history = History::new(Repo::default().commit(Files::new(), None), Ledger::default());
    let history = History { left_out, ..history };
    let mut engine = Loop::new(LoopConfig::Review(review_config), Limits::default(), 0, history);
    while let steps @ [_, ..] = &engine.next(0)[..] {
        for Step { key, action, .. } in steps {
            let (cents, output) = match action {
                Action::Agent { job, .. } => (10, answer(job)),
                Action::MeasureDiffs { diffs, .. } => {
                    let size = diffs[0].max_part_bytes.unwrap();
                    let part_bytes = vec![vec![size; (DIFF_BYTES / size) as usize]];
                    (0, Ok(Output::DiffSizes(DiffSizes { part_bytes, left_out: Vec::new() })))
                }
                Action::Release => (0, Ok(Output::Done)),
                other => panic!("a review asked for {other:?}"),
            };
            let cost = Cost::exact(Usd::from_cents(cents));
            engine = serde_json::from_value(json!(engine)).unwrap();
            engine.record(0, StepResult { key: *key, took: Duration::ZERO, cost, output });
        }
    }
    engine
}

#[test]
fn each_pairing_of_first_and_second_attempt() {
    for behaviours in
        Behaviour::ALL.into_iter().flat_map(|first| Behaviour::ALL.map(|second| [first, second]))
    {
        let engine = run_review(review_config(behaviours), vec![], |route, _| {
            behaviours[route as usize].result()
        });
        let made =
            if behaviours[0].outcome().is_some() { &behaviours[..1] } else { &behaviours[..] };
        let outcome = made.last().unwrap().outcome().unwrap_or(Outcome::Unavailable);
        assert_eq!(engine.status().outcome, Some(outcome), "{behaviours:?}");

        let ReviewRecord { attempts, observations, .. } =
            engine.history().review_record.as_ref().unwrap();
        assert_eq!(attempts.len(), made.len(), "{behaviours:?}");
        for (attempt, behaviour) in attempts.iter().zip(made) {
            let cents = if *behaviour == Behaviour::NotReady { 0 } else { 10 };
            assert_eq!(attempt.cost.amount, Usd::from_cents(cents), "{behaviours:?}");
            let is_valid = matches!(behaviour, Behaviour::Approves | Behaviour::Objects);
            assert_eq!(attempt.failure.is_none(), is_valid, "{behaviours:?}");
        }
        let has_evidence =
            matches!(outcome, Outcome::ChangesRequested | Outcome::InvalidReviewEvidence);
        assert_eq!(
            engine.history().ledger.iter().count(),
            usize::from(has_evidence),
            "{behaviours:?}"
        );
        if matches!(behaviours[0], Behaviour::BrokenWithNit | Behaviour::BrokenWithStrayBlocker) {
            assert!(observations.iter().any(|seen| seen.attempt == 1 && seen.claim.is_some()));
        }
    }
}

#[test]
fn a_run_is_repeated_only_if_rlctl_cut_it_short() {
    let cases = [
        ("stopped by rlctl", FailureKind::Stopped, 0),
        ("failed by itself", FailureKind::Transient, 1),
    ];
    for (case, kind, next_route) in cases {
        let mut jobs = Vec::new();
        let engine = run_jobs(review_config([Behaviour::Approves; 2]), vec![], |job| {
            jobs.push(job.clone());
            match jobs.len() {
                1 => Err(Failure::new(kind, "made up")),
                _ => Ok(Output::ReviewerResult(Behaviour::Approves.result().into())),
            }
        });
        assert_eq!(
            jobs,
            [0, next_route].map(|route| Job::OneShotReview {
                route,
                part: 0,
                diff: DiffRange::default(),
                bytes: DIFF_BYTES
            }),
            "{case}"
        );
        assert_eq!(engine.status().outcome, Some(Outcome::Approved), "{case}");
    }
}

#[test]
fn the_answer_to_a_question_is_no_approval() {
    let asking = ReviewConfig { ask: true, ..review_config([Behaviour::Approves; 2]) };
    let engine = run_jobs(asking, vec![], |_| Ok(Output::Text("It is fine.".into())));
    assert_eq!(engine.status().outcome, Some(Outcome::Completed));
    assert_eq!(engine.history().review_record.as_ref().unwrap().summary, "It is fine.");
}

#[test]
fn the_policy_can_overrule_an_approval_but_not_a_request_for_changes() {
    use ReviewDecision::{Approved, ChangesRequested};
    let style = Claim { category: Category::Style, ..rated(Severity::Critical, bug(1)) };
    let security = Claim { category: Category::Security, ..rated(Severity::Medium, bug(1)) };
    let cases = [
        (
            "approved with a medium bug",
            Approved,
            vec![rated(Severity::Medium, bug(1))],
            Outcome::Approved,
            0,
        ),
        ("approved with a high bug", Approved, vec![blocker()], Outcome::ChangesRequested, 1),
        (
            "approved with a medium security bug",
            Approved,
            vec![security],
            Outcome::ChangesRequested,
            1,
        ),
        ("approved with critical style", Approved, vec![style.clone()], Outcome::Approved, 0),
        (
            "changes requested for style",
            ChangesRequested,
            vec![style],
            Outcome::ChangesRequested,
            0,
        ),
        (
            "changes requested with no finding",
            ChangesRequested,
            vec![],
            Outcome::ChangesRequested,
            0,
        ),
    ];
    for (case, decision, findings, outcome, blocking) in cases {
        let mut review_config = review_config([Behaviour::Approves; 2]);
        review_config.policy.category_block_on =
            [(Category::Style, Threshold::Never), (Category::Security, Threshold::Medium)].into();
        let answer = Review { decision, ..review(findings) };
        let engine = run_review(review_config, vec![], |_, _| result(Ok(answer.clone())));
        assert_eq!(engine.status().outcome, Some(outcome), "{case}");
        let blocks = engine.history().ledger.iter().filter(|finding| finding.status.blocks());
        assert_eq!(blocks.count(), blocking, "{case}");
    }
}

#[test]
fn nothing_is_approved_with_a_part_unread() {
    let in_parts = ReviewConfig { parts: 2, ..review_config([Behaviour::Approves; 2]) };
    let engine = run_review(in_parts, vec![], |_, part| {
        [Behaviour::Approves, Behaviour::Broken][part as usize].result()
    });
    assert_eq!(engine.status().outcome, Some(Outcome::Unavailable));
}

#[test]
fn nothing_is_approved_with_a_file_too_large_to_read() {
    let huge = vec![LeftOut { path: "dump.sql".into(), why: LeftOutReason::TooLarge }];
    let engine = run_review(review_config([Behaviour::Approves; 2]), huge, |_, _| {
        Behaviour::Approves.result()
    });
    assert_eq!(engine.status().outcome, Some(Outcome::Unresolved));
}

#[test]
fn findings_are_recovered_from_an_answer_that_is_mistyped_or_cut_short() {
    let finding = json!({"title": "Leak", "severity": "HIGH", "file": "a.rs", "line": "3"});
    let answers = [
        json!({"decision": 1, "findings": [finding]}),
        json!([finding]),
        json!(format!("Here {{it}} is: {{\"findings\": [{finding}, {{\"title\": \"é")),
    ];
    for answer in answers {
        let claims = PartialReview::of(&answer).claims;
        let found: Vec<_> = claims.iter().map(|claim| (&*claim.title, claim.severity)).collect();
        assert_eq!(found, [("Leak", Severity::High)], "{answer}");
    }
}

#[test]
fn an_answer_in_prose_is_kept_as_a_note() {
    assert_eq!(PartialReview::of(&json!("Looks fine.")).notes, ["Looks fine."]);
}

#[test]
fn a_diff_that_is_too_long_for_the_model_is_split_within_the_same_attempt() {
    let mut limits = Vec::new();
    let engine = run_jobs(review_config([Behaviour::Approves; 2]), Vec::new(), |job| {
        let Job::OneShotReview { route: 0, diff, .. } = job else {
            panic!("a review asked for {job:?}")
        };
        limits.push(diff.max_part_bytes.map(|bytes| bytes / KIB));
        let fits = diff.max_part_bytes == Some(16 * KIB);
        let attempt =
            if fits { Behaviour::Approves } else { Behaviour::Fails(FailureKind::TooLong) };
        Ok(Output::ReviewerResult(attempt.result().into()))
    });
    assert_eq!(limits, [None, Some(32), Some(32), Some(16), Some(16), Some(16), Some(16)]);
    assert_eq!(engine.status().outcome, Some(Outcome::Approved));
}

#[test]
fn a_blocker_in_a_broken_answer_still_counts_after_the_diff_is_split_further() {
    let engine = run_jobs(review_config([Behaviour::Approves; 2]), Vec::new(), |job| {
        let Job::OneShotReview { part, diff, .. } = job else {
            panic!("a review asked for {job:?}")
        };
        let kibibytes = diff.max_part_bytes.map(|bytes| bytes / KIB);
        let attempt = match (kibibytes, part) {
            (Some(16), _) => Behaviour::Approves,
            (Some(32), 0) => Behaviour::BrokenWithBlocker,
            _ => Behaviour::Fails(FailureKind::TooLong),
        };
        Ok(Output::ReviewerResult(attempt.result().into()))
    });
    assert_eq!(engine.status().outcome, Some(Outcome::ChangesRequested));
}

#[test]
fn a_high_finding_blocks_an_approval_only_if_the_policy_lets_its_category_block() {
    use Maturity::{Production, Prototype};
    use Outcome::{Approved, ChangesRequested};

    let cases = [
        ("a defect", Category::Correctness, Production, ChangesRequested),
        ("style", Category::Style, Production, Approved),
        ("hardening in production", Category::Hardening, Production, ChangesRequested),
        ("hardening of a prototype", Category::Hardening, Prototype, Approved),
    ];
    for (case, category, maturity, outcome) in cases {
        let mut config = review_config([Behaviour::Approves; 2]);
        config.policy.maturity = maturity;
        let findings = vec![Claim { category, ..blocker() }];
        let approval = Review { decision: ReviewDecision::Approved, ..review(findings) };
        let engine = run_review(config, Vec::new(), |_, _| result(Ok(approval.clone())));
        assert_eq!(engine.status().outcome, Some(outcome), "{case}");
    }
}
