//! Converts engine types to the protocol types that clients receive.
//!
//! No pattern here uses `..` or a wildcard arm, so a new field or variant does not compile until
//! it is either sent or explicitly left out with `field: _`.

use rlctl_engine::{self as engine, Claim, Finding, Fix, Round, Status, Turn};
use rlctl_protocol::{self as protocol, parts};

use crate::{Summary, result::RoundTotals};

/// Defines functions that convert an engine enum to the protocol enum of the same name.
macro_rules! convert_enums {
    ($($function:ident: $name:ident { $($variant:ident),* })*) => {$(
        pub fn $function(value: engine::$name) -> protocol::$name {
            match value { $(engine::$name::$variant => protocol::$name::$variant,)* }
        }
    )*};
}

convert_enums! {
    state: State { Queued, Running, Waiting, Paused, Done }
    phase: Phase { Setup, Check, Review, Triage, Reproduce, Fix, Work, Verify, Commit, Deliver, Poll, Cleanup }
    outcome: Outcome {
        Converged, Approved, Completed, ChangesRequested, Unresolved, Stalled, RoundCap, CostCap,
        TimeCap, Failed, Unavailable, InvalidReviewEvidence, Cancelled
    }
    pause: Pause { User, NeedsLogin, CheckBroken, NoProgress, ProtectedPath, AgentBlocked, Ask, Conflict, Signing }
    check_status: CheckStatus { Pending, Unchecked, Passed, Flaky, Failed, NoNewFailures }
    verdict: Verdict { Done, NotDone, Rejected, Blocked, Failed }
    role: Role { Review, Triage, Verify, Ask, Fix, Reproduce, Work }
    severity: Severity { Info, Low, Medium, High, Critical }
    category: Category { Correctness, Security, Performance, Hardening, Tests, Docs, Style }
    finding_status: FindingStatus {
        Open, Fixed, Unresolved, Deferred, Skipped, Rejected, Suggestion, Dismissed, Duplicate,
        FixedIndirectly, FixedByHand, NeedsYou
    }
}

/// A loop as it is stored. The daemon then adds what only git and the running processes can tell.
pub fn summary(summary: &Summary) -> protocol::Loop {
    let Status { state, phase, outcome, pause, reason, waiting_until, cost, running_time } =
        &summary.status;
    protocol::Loop::from(parts::Loop {
        id: summary.id,
        kind: summary.kind.clone(),
        state: self::state(*state),
        phase: phase.map(self::phase),
        outcome: outcome.map(self::outcome),
        pause: pause.map(self::pause),
        reason: reason.as_ref().map(ToString::to_string),
        reason_code: reason.as_ref().map(|reason| <&str>::from(reason).into()),
        next: None,
        next_action: None,
        repo: summary.repo.clone(),
        checkout: Some(summary.checkout.clone()),
        branch: summary.branch.clone(),
        base: Some(summary.base.to_string()),
        start: Some(summary.start.to_string()),
        head: Some(summary.head.to_string()),
        round: summary.round,
        cost: self::cost(*cost),
        check: check_status(summary.check),
        tally: summary.tally,
        changed: summary.has_changes(),
        applied: summary.was_applied,
        pushed_to: summary.pushed_to().map(String::from),
        comment_url: summary.published.comment.as_ref().map(|comment| comment.url.clone()),
        stale: summary.has_dropped_fix,
        following: summary.is_following,
        discarded: summary.is_discarded,
        created_at: summary.created_at,
        ended_at: summary.ended_at,
        waiting_until: *waiting_until,
        last_output_at: None,
        running_seconds: running_time.as_millis() as f64 / 1000.0,
        seq: summary.seq,
        plan: summary.plan.clone(),
    })
}

/// `fixes` are those of the finding's loop.
pub(crate) fn finding(finding: Finding, fixes: &[Fix]) -> protocol::Finding {
    let Finding {
        id,
        claim: Claim { title, body, file, line, severity, category, failure_scenario, same_as },
        anchor: _,
        status,
        reason,
        rule,
        commit,
        round,
        reported_by,
        sources,
        remainder,
        was_dropped: _,
    } = finding;
    protocol::Finding::from(parts::Finding {
        id: id.to_string(),
        title,
        body,
        file,
        line,
        severity: self::severity(severity),
        category: self::category(category),
        failure_scenario,
        same_as,
        status: finding_status(status),
        reason,
        rule: rule.as_ref().map(ToString::to_string),
        commit: commit.as_ref().map(ToString::to_string),
        proven: fixes.iter().any(|fix| fix.proven && commit.as_ref() == Some(&fix.revision.commit)),
        round: round.unwrap_or_default(),
        sources: self::sources(&reported_by, sources),
        reported_by,
        remainder: remainder.map(self::remainder),
    })
}

/// The `reviewers`, and then the `others`.
pub(crate) fn sources(reviewers: &[String], others: Vec<engine::Source>) -> Vec<protocol::Source> {
    use protocol::SourceKind::{File, Job, Reviewer, Thread, User};

    let reviewers = reviewers.iter().map(|name| (Reviewer, Some(name.clone()), None));
    let others = others.into_iter().map(|source| match source {
        engine::Source::User => (User, None, None),
        engine::Source::File { tool } => (File, Some(tool), None),
        engine::Source::Thread(engine::ThreadSource {
            id: _,
            url,
            author,
            has_person: _,
            last_comment: _,
            text: _,
        }) => (Thread, Some(author), Some(url)),
        engine::Source::Job { name, url } => (Job, Some(name), url),
    });
    reviewers
        .chain(others)
        .map(|(kind, name, url)| parts::Source { kind, name, url }.into())
        .collect()
}

fn remainder(claim: Claim) -> protocol::Remainder {
    let Claim { title, body, file, line, severity, category: _, failure_scenario, same_as: _ } =
        claim;
    let severity = self::severity(severity);
    parts::Remainder { title, body, file, line, severity, failure_scenario }.into()
}

pub(crate) fn fix(fix: Fix, unreviewed: bool) -> protocol::Fix {
    let Fix { finding, round, revision, message, proven } = fix;
    let commit = revision.commit.to_string();
    parts::Fix { finding: finding.to_string(), round, commit, message, proven, unreviewed }.into()
}

pub(crate) fn round(round: Round, (cost, tokens): RoundTotals) -> protocol::Round {
    let Round { number, commit, reviews, only_fixes: _, summary, turn } = round;
    let turn = turn.map(self::turn);
    parts::Round { number, commit: commit.to_string(), reviews, summary, cost, tokens, turn }.into()
}

fn turn(turn: Turn) -> protocol::Turn {
    let Turn {
        prompt,
        message,
        end,
        files,
        users_files,
        discarded,
        denied,
        denied_edits,
        commit_subject: _,
        check,
        evaluation,
        verdict,
        reason,
        was_withdrawn: _,
    } = turn;
    let checked = |engine::CommandResult { passed, output, is_of_setup }| parts::Checked {
        passed,
        output,
        setup_failed: is_of_setup,
    };
    let evaluated = |engine::Verification { passed, reason }| parts::Evaluation { passed, reason };
    protocol::Turn::from(parts::Turn {
        prompt,
        message,
        end: end.as_ref().map(ToString::to_string),
        files,
        users_files,
        discarded,
        denied,
        denied_edits,
        check: check.map(checked).map(Into::into),
        evaluation: evaluation.map(evaluated).map(Into::into),
        verdict: verdict.map(self::verdict),
        reason,
    })
}

pub(crate) fn steering(engine::Steer { round, text }: engine::Steer) -> protocol::Steering {
    parts::Steering { round, text }.into()
}

pub(crate) fn left_out(engine::LeftOut { path, why }: engine::LeftOut) -> protocol::LeftOut {
    parts::LeftOut { path, why: why.to_string() }.into()
}

pub(crate) fn edited_tests(tests: engine::EditedTests) -> protocol::EditedTests {
    let engine::EditedTests { files, check_without_edits } = tests;
    parts::EditedTests { files, check_without_edits: check_status(check_without_edits) }.into()
}

pub fn cost(engine::Cost { amount, estimated }: engine::Cost) -> protocol::Cost {
    parts::Cost { usd: amount.dollars(), estimated }.into()
}
