//! One-shot reviews: each pairing of a first and a second attempt, and the Stop gate.

use std::time::Duration;

use rlctl_engine::*;
use serde_json::json;

use crate::repo::{Files, Repo};
use crate::say::{bug, rated, review};

const DIFF_BYTES: u64 = 64 << 10;

/// How an attempt goes.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Try {
    Approves,
    Objects,
    NotReady,
    Fails(FailureKind),
    Unread,
    Unidentified,
    WrongModel,
    Broken,
    BrokenWithNit,
    BrokenWithStrayBlocker,
    BrokenWithBlocker,
    UnidentifiedWithBlocker,
}

impl Try {
    const ALL: [Self; 15] = [
        Self::Approves,
        Self::Objects,
        Self::NotReady,
        Self::Fails(FailureKind::Transient),
        Self::Fails(FailureKind::UsageLimit { resets_at: Some(9999) }),
        Self::Fails(FailureKind::Auth),
        Self::Fails(FailureKind::TimedOut),
        Self::Unread,
        Self::Unidentified,
        Self::WrongModel,
        Self::Broken,
        Self::BrokenWithNit,
        Self::BrokenWithStrayBlocker,
        Self::BrokenWithBlocker,
        Self::UnidentifiedWithBlocker,
    ];

    /// The end that it brings about, unless it leaves the review to the next attempt.
    fn outcome(self) -> Option<Outcome> {
        match self {
            Self::Approves => Some(Outcome::Approved),
            Self::Objects => Some(Outcome::ChangesRequested),
            Self::BrokenWithBlocker | Self::UnidentifiedWithBlocker => {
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
            Self::Unidentified => ReviewerResult { session: None, ..Self::Approves.result() },
            Self::WrongModel => {
                ReviewerResult { model: Some("small".into()), ..Self::Approves.result() }
            }
            Self::Broken => broken(vec![]),
            Self::BrokenWithNit => broken(vec![rated(Severity::Medium, bug(1))]),
            Self::BrokenWithStrayBlocker => {
                broken(vec![Claim { file: Some("elsewhere.rs".into()), ..blocker() }])
            }
            Self::BrokenWithBlocker => broken(vec![Claim {
                file: blocker().file.map(|it| format!("b/{it}:5")),
                ..blocker()
            }]),
            Self::UnidentifiedWithBlocker => {
                ReviewerResult { session: None, ..Self::Objects.result() }
            }
        }
    }
}

fn blocker() -> Claim {
    rated(Severity::High, bug(1))
}

fn result(answer: Result<Review, Failure>) -> ReviewerResult {
    let (session, model) = (Some("hash".into()), Some("big".into()));
    ReviewerResult { answer, partial_review: PartialReview::default(), session, model }
}

fn review_config(tries: [Try; 2]) -> ReviewConfig {
    let route = |it: Try| Route {
        agent: "ann".into(),
        model: Some("big".into()),
        obstacle: (it == Try::NotReady).then(|| "not installed".into()),
    };
    let policy = Policy { block_on: Threshold::High, ..Policy::default() };
    let (routes, subject) = (tries.map(route).into(), vec![blocker().file.unwrap()]);
    ReviewConfig {
        policy,
        routes,
        parts: 1,
        part_bytes: vec![DIFF_BYTES],
        paths: subject,
        ask: false,
    }
}

/// `answer` gets the route and the part.
fn play(
    review_config: ReviewConfig,
    left_out: Vec<LeftOut>,
    answer: impl Fn(u32, u32) -> ReviewerResult,
) -> Loop {
    play_jobs(review_config, left_out, |job| match *job {
        Job::OneShotReview { route, part, .. } => {
            Ok(Output::ReviewerResult(answer(route, part).into()))
        }
        _ => panic!("a review asked for {job:?}"),
    })
}

/// Each run costs ten cents.
fn play_jobs(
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
    for tries in Try::ALL.into_iter().flat_map(|first| Try::ALL.map(|second| [first, second])) {
        let engine = play(review_config(tries), vec![], |route, _| tries[route as usize].result());
        let made = if tries[0].outcome().is_some() { &tries[..1] } else { &tries[..] };
        let outcome = made.last().unwrap().outcome().unwrap_or(Outcome::Unavailable);
        assert_eq!(engine.status().outcome, Some(outcome), "{tries:?}");

        let ReviewRecord { attempts, observations, .. } =
            engine.history().review_record.as_ref().unwrap();
        assert_eq!(attempts.len(), made.len(), "{tries:?}");
        for (attempt, it) in attempts.iter().zip(made) {
            let cents = if *it == Try::NotReady { 0 } else { 10 };
            assert_eq!(attempt.cost.amount, Usd::from_cents(cents), "{tries:?}");
            let stands = matches!(it, Try::Approves | Try::Objects);
            assert_eq!(attempt.failure.is_none(), stands, "{tries:?}");
        }
        let has_evidence =
            matches!(outcome, Outcome::ChangesRequested | Outcome::InvalidReviewEvidence);
        assert_eq!(engine.history().ledger.iter().count(), usize::from(has_evidence), "{tries:?}");
        if matches!(tries[0], Try::BrokenWithNit | Try::BrokenWithStrayBlocker) {
            assert!(observations.iter().any(|seen| seen.attempt == 1 && seen.claim.is_some()));
        }
    }
}

#[test]
fn a_run_is_repeated_only_if_rlctl_cut_it_short() {
    for (kind, next_route) in [(FailureKind::Stopped, 0), (FailureKind::Transient, 1)] {
        let mut jobs = Vec::new();
        let engine = play_jobs(review_config([Try::Approves; 2]), vec![], |job| {
            jobs.push(job.clone());
            match jobs.len() {
                1 => Err(Failure::new(kind, "made up")),
                _ => Ok(Output::ReviewerResult(Try::Approves.result().into())),
            }
        });
        assert_eq!(
            jobs,
            [0, next_route].map(|route| Job::OneShotReview {
                route,
                part: 0,
                diff: DiffRange::default(),
                bytes: DIFF_BYTES
            })
        );
        assert_eq!(engine.status().outcome, Some(Outcome::Approved));
    }
}

#[test]
fn the_answer_to_a_question_is_no_approval() {
    let asking = ReviewConfig { ask: true, ..review_config([Try::Approves; 2]) };
    let engine = play_jobs(asking, vec![], |_| Ok(Output::Text("It is fine.".into())));
    assert_eq!(engine.status().outcome, Some(Outcome::Completed));
    assert_eq!(engine.history().review_record.as_ref().unwrap().summary, "It is fine.");
}

#[test]
fn the_policy_can_rule_out_an_approval_and_never_grants_one() {
    use ReviewDecision::{Approved, ChangesRequested};
    let style = Claim { category: Category::Style, ..rated(Severity::Critical, bug(1)) };
    let security = Claim { category: Category::Security, ..rated(Severity::Medium, bug(1)) };
    let cases = [
        (Approved, vec![rated(Severity::Medium, bug(1))], Outcome::Approved, 0),
        (Approved, vec![blocker()], Outcome::ChangesRequested, 1),
        (Approved, vec![security], Outcome::ChangesRequested, 1),
        (Approved, vec![style.clone()], Outcome::Approved, 0),
        (ChangesRequested, vec![style], Outcome::ChangesRequested, 0),
        (ChangesRequested, vec![], Outcome::ChangesRequested, 0),
    ];
    for (decision, findings, outcome, blocking) in cases {
        let mut review_config = review_config([Try::Approves; 2]);
        review_config.policy.category_block_on =
            [(Category::Style, Threshold::Never), (Category::Security, Threshold::Medium)].into();
        let answer = Review { decision, ..review(findings) };
        let engine = play(review_config, vec![], |_, _| result(Ok(answer.clone())));
        assert_eq!(engine.status().outcome, Some(outcome), "{answer:?}");
        let blocks = engine.history().ledger.iter().filter(|finding| finding.status.blocks());
        assert_eq!(blocks.count(), blocking, "{answer:?}");
    }
}

#[test]
fn nothing_is_approved_with_a_part_or_a_file_unread() {
    let in_parts = ReviewConfig { parts: 2, ..review_config([Try::Approves; 2]) };
    let engine =
        play(in_parts, vec![], |_, part| [Try::Approves, Try::Broken][part as usize].result());
    assert_eq!(engine.status().outcome, Some(Outcome::Unavailable));

    let huge = vec![LeftOut { path: "dump.sql".into(), why: LeftOutReason::TooLarge }];
    let engine = play(review_config([Try::Approves; 2]), huge, |_, _| Try::Approves.result());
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
    assert_eq!(PartialReview::of(&json!("Looks fine.")).notes, ["Looks fine."]);
}

#[test]
fn the_gate_blocks_three_times_for_the_same_findings_and_five_in_a_row() {
    use GateDecision::{Allow, Block, GiveUp};
    let tree = Repo::default().commit(Files::new(), None).tree;
    let passages = |cases: Vec<GateVerdict>| {
        let mut gate = Gate::default();
        let passages: Vec<_> = cases.into_iter().map(|case| gate.decide(&tree, case)).collect();
        (passages, gate.has_allowed(&tree))
    };
    let objects =
        |numbers: &[u32]| GateVerdict::Objected(numbers.iter().map(|&n| bug(n)).collect());

    for case in [objects(&[1, 2]), objects(&[]), GateVerdict::Unreviewed { block: true }] {
        let settles = matches!(case, GateVerdict::Objected(_));
        assert_eq!(passages(vec![case; 4]), (vec![Block, Block, Block, GiveUp], settles));
    }
    let ever_new = (1..=7).map(|n| objects(&[1, n])).collect();
    assert_eq!(passages(ever_new).0, [Block, Block, Block, Block, Block, GiveUp, Block]);
    let after_outages =
        [vec![GateVerdict::Unreviewed { block: true }; 3], vec![objects(&[])]].concat();
    assert_eq!(passages(after_outages).0, [Block; 4]);
    let approved_between =
        [vec![objects(&[1]); 3], vec![GateVerdict::Approved, objects(&[1])]].concat();
    assert_eq!(passages(approved_between).0, [Block, Block, Block, Allow, Block]);
    assert_eq!(passages(vec![GateVerdict::Unreviewed { block: false }]), (vec![Allow], false));
    assert_eq!(passages(vec![GateVerdict::Approved]), (vec![Allow], true));
    let outage = || GateVerdict::Unreviewed { block: true };
    let mixed = vec![outage(), objects(&[1]), outage(), objects(&[2]), outage(), outage()];
    assert_eq!(passages(mixed).0, [Block, Block, Block, Block, Block, GiveUp]);
}

#[test]
fn the_gate_gives_up_on_one_tree_after_three_failed_reviews() {
    let [tree, other] = ["a", "b"].map(|digit| Sha::parse(&digit.repeat(40)).unwrap());
    let mut gate = Gate::default();
    for has_failed_too_often in [false, false, true] {
        gate.decide(&tree, GateVerdict::Unreviewed { block: false });
        assert_eq!(
            (gate.has_failed_too_often(&tree), gate.has_failed_too_often(&other)),
            (has_failed_too_often, false)
        );
    }
}

#[test]
fn the_gate_knows_a_finding_again_by_its_title_or_by_its_place_and_text() {
    let tree = Repo::default().commit(Files::new(), None).tree;
    let cases = [
        (Claim { line: Some(90), ..bug(1) }, GateDecision::GiveUp),
        (Claim { title: "w1 again".into(), ..bug(1) }, GateDecision::GiveUp),
        (Claim { title: "another".into(), ..bug(1) }, GateDecision::Block),
    ];
    for (fourth, decision) in cases {
        let mut gate = Gate::default();
        let claims = [bug(1), bug(1), bug(1), fourth];
        assert_eq!(
            claims.map(|claim| gate.decide(&tree, GateVerdict::Objected(vec![claim])))[3],
            decision
        );
    }
}

#[test]
fn a_diff_that_is_too_long_for_the_model_is_split_within_the_same_attempt() {
    let mut limits = Vec::new();
    let engine = play_jobs(review_config([Try::Approves; 2]), Vec::new(), |job| {
        let Job::OneShotReview { route: 0, diff, .. } = job else {
            panic!("a review asked for {job:?}")
        };
        limits.push(diff.max_part_bytes.map(|bytes| bytes >> 10));
        let fits = diff.max_part_bytes == Some(16 << 10);
        let attempt = if fits { Try::Approves } else { Try::Fails(FailureKind::TooLong) };
        Ok(Output::ReviewerResult(attempt.result().into()))
    });
    assert_eq!(limits, [None, Some(32), Some(32), Some(16), Some(16), Some(16), Some(16)]);
    assert_eq!(engine.status().outcome, Some(Outcome::Approved));
}

#[test]
fn a_blocker_in_a_broken_answer_still_counts_after_the_diff_is_split_further() {
    let engine = play_jobs(review_config([Try::Approves; 2]), Vec::new(), |job| {
        let Job::OneShotReview { part, diff, .. } = job else {
            panic!("a review asked for {job:?}")
        };
        let kibibytes = diff.max_part_bytes.map(|bytes| bytes >> 10);
        let attempt = match (kibibytes, part) {
            (Some(16), _) => Try::Approves,
            (Some(32), 0) => Try::BrokenWithBlocker,
            _ => Try::Fails(FailureKind::TooLong),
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
        let mut config = review_config([Try::Approves; 2]);
        config.policy.maturity = maturity;
        let findings = vec![Claim { category, ..blocker() }];
        let approval = Review { decision: ReviewDecision::Approved, ..review(findings) };
        let engine = play(config, Vec::new(), |_, _| result(Ok(approval.clone())));
        assert_eq!(engine.status().outcome, Some(outcome), "{case}");
    }
}
