//! Why a loop has ended, is paused or is waiting, and how each reason is worded for the user.

use derive_more::Display;
use serde::{Deserialize, Serialize};

use crate::text::{join, some_of};
use crate::{Failure, FindingId, Resolution, Role, Sha, Usd, clip, count};

/// Why a loop has ended, is paused or is waiting. `Display` gives the text that users see.
///
/// Reasons are stored as JSON and their codes are sent to clients, so do not rename a variant.
#[derive(Clone, Debug, PartialEq, Display, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "code", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    // Any loop.
    #[display("paused by the user")]
    PausedByUser,
    #[display("cancelled by the user")]
    CancelledByUser,
    #[display("pausing after this round")]
    PausingAfterRound,
    #[display("pausing once the runs in flight have ended")]
    PausingAfterRuns,
    #[display("{}", failure.message_and_hint())]
    StepFailed { failure: Failure },
    #[display("will try again: {}", failure.message_and_hint())]
    Retrying { failure: Failure },
    #[display("{}", failure.message_and_hint())]
    UsageLimit { failure: Failure },
    #[display("a usage limit lasts longer than max_wait allows: {}", failure.message_and_hint())]
    UsageLimitTooLong { failure: Failure },
    #[display("{}", failure.message_and_hint())]
    DailyLimit { failure: Failure },
    #[display("the loop has used up its running time (max_time)")]
    OutOfTime,
    #[display("{spend}, and the rest is not enough for a {role} run")]
    NoMoneyForRun { spend: Spend, role: Role },
    #[display("{spend}, and a review would take about {cost}")]
    NoMoneyForReview { spend: Spend, cost: Usd },
    #[display("{} too large to review; split the change, or `exclude` them", count(*files, "file"))]
    FilesTooLarge { files: usize },
    #[display("setup fails in the worktree:\n{output}")]
    SetupFails { output: String },
    #[display("its state cannot be saved: {}", failure.message_and_hint())]
    CannotSave { failure: Failure },
    #[display("{what}, which is a bug in rlctl")]
    InternalError { what: String },

    // A run that is queued.
    #[display("waiting for the daemon to reattach to the runs from before its restart")]
    WaitingForRecovery,
    #[display("waiting for another loop's check in this repository")]
    WaitingForCheck,
    #[display(
        "waiting for other runs to end, since they may use the rest of the {daily_cost} daily_cost"
    )]
    WaitingForMoney { daily_cost: Usd },
    #[display("waiting for another run to end, since concurrent_runs is {concurrent_runs}")]
    WaitingForSlot { concurrent_runs: u32 },

    // A fix loop.
    #[display("the check needs a program that cannot be found or started:\n{output}")]
    CheckCannotRun { output: String },
    #[display("the check did not finish in time:\n{output}")]
    CheckTimedOut { output: String },
    #[display(
        "the loop reached {cap}, and commit {} has had only {reviews} of the {} that it needs",
        commit.short(),
        count(*needed as usize, "complete review")
    )]
    NoRoundForReview { cap: RoundLimit, commit: Sha, reviews: u32, needed: u32 },
    #[display("a fix needs one more round to review it, and {cap} allows none")]
    NoRoundForFix { cap: RoundLimit },
    #[display("{spend}, and the rest is not enough to fix {finding}")]
    NoMoneyForFix { spend: Spend, finding: FindingId },
    #[display("round {round} got no review from {reviewer}: {cause}")]
    ReviewFailed { round: u32, reviewer: String, cause: String },
    #[display("the change has no file that can be reviewed")]
    NothingToReview,
    #[display("after the fixes, the branch has no reviewable changes left")]
    FixesRemoveChange,
    #[display("fixes reworked {place} in three rounds")]
    FixesKeepReworking { place: String },
    #[display("fixes undo each other at {place}")]
    FixesUndoEachOther { place: String },
    #[display("triage gave no decision on {}", join(findings))]
    TriageFailed { findings: Vec<FindingId> },
    #[display("{} left unfixed: {}", count(findings.len(), "blocking finding"), join(findings))]
    LeftUnfixed { findings: Vec<FindingId> },
    #[display("the check fails on {}", commit.short())]
    CheckFails { commit: Sha },
    #[display(
        "no finding is left, but {} has had {} and needs {needed}",
        commit.short(),
        count(*reviews as usize, "review")
    )]
    TooFewReviews { commit: Sha, reviews: u32, needed: u32 },
    #[display(
        "every line of {} has had {}, with nothing left to fix{}",
        commit.short(),
        count(*reviews as usize, "review"),
        caveats(*files_left_out, *is_checked)
    )]
    Converged { commit: Sha, reviews: u32, files_left_out: usize, is_checked: bool },
    #[display("nothing that you asked for is left to fix{}", caveats(0, *is_checked))]
    RequestedFixesDone { is_checked: bool },

    // A fix loop with `--until-green`.
    #[display("CI has not finished on {}", commit.short())]
    WaitingForCi { commit: Sha },
    /// See `Halt::for_push`.
    #[display("its commits were not pushed, so CI has not run on them")]
    HeadNotPushed,
    #[display("{reviews}, and CI is green with {}", count(*jobs, "job"))]
    Green { reviews: Box<Reason>, jobs: usize },
    #[display("CI is not green on {}: {}", commit.short(), some_of(red))]
    CiFails { commit: Sha, red: Vec<String> },
    #[display("the loop has pushed fixes {}, and max_pushes allows none for {finding}", count(*pushes as usize, "time"))]
    NoPushLeft { pushes: u32, finding: FindingId },
    #[display(
        "no CI job has started on {}; the project may have none, or the pull request may have a conflict",
        commit.short()
    )]
    NoCiJobs { commit: Sha },
    #[display("CI did not finish on {} within max_ci_wait", commit.short())]
    CiTooSlow { commit: Sha },
    #[display("CI could not be read within max_ci_wait: {}", failure.message_and_hint())]
    CiUnreadable { failure: Failure },

    // A one-shot review.
    #[display("{agent} found nothing that blocks")]
    Approved { agent: String },
    #[display("{agent} has answered")]
    Answered { agent: String },
    #[display("{agent} asks for changes")]
    ChangesRequested { agent: String },
    #[display("{agent} reports {}", count(*findings, "blocking finding"))]
    BlockingFindings { agent: String, findings: usize },
    #[display(
        "the review by {agent} is not valid ({failure}), but it reports {}",
        count(*findings, "blocking finding")
    )]
    UntrustedAnswer { agent: String, failure: Failure, findings: usize },
    /// Each agent that was tried, and how it failed.
    #[display("{}", describe_failures(failures))]
    ReviewersFailed { failures: Vec<(String, Failure)> },

    // A prompt loop.
    #[display("round {round} is not due yet")]
    WaitingForNextRound { round: u32 },
    #[display("round {round} is over, and `--ask` pauses after each round")]
    PausedAfterRound { round: u32 },
    #[display("the loop reached its round limit after {}", count(*rounds as usize, "round"))]
    NoRoundsLeft { rounds: u32 },
    #[display("in round {round}, {evidence}")]
    Completed { round: u32, evidence: String },
    #[display(
        "the queue is empty after {}{}",
        count(*rounds as usize, "round"),
        with_prefix(", ", problem.as_ref())
    )]
    QueueEmpty { rounds: u32, problem: Option<QueueProblem> },
    #[display("{cause}")]
    AgentFailed { cause: String },
    #[display("the agent is blocked: {cause}")]
    AgentBlocked { cause: String },
    /// `cause` is why the last round did not count as done.
    #[display("{rounds} rounds in a row changed nothing, or only went back to earlier files{}", with_prefix("; ", cause.as_ref()))]
    NoProgress { rounds: u32, cause: Option<String> },
    /// The agent edited the check's scripts or tests, and those edits have been neither reverted
    /// nor accepted.
    #[display("{cause}")]
    CheckEdited { cause: String },
    #[display("the agent changed protected paths: {}", clip(&paths.join(", "), 1000))]
    ProtectedPathsChanged { paths: Vec<String> },
    #[display("the branch has moved, and the work conflicts with it")]
    ConflictWithBranch,
    #[display("{cause}")]
    CannotCommit { cause: String },
    /// `resume --accept` or `--revert` failed, so the loop is still paused for `original`.
    #[display("{original}\nNothing was {}: {}", resolution.past_tense(), failure.message_and_hint())]
    ResolutionFailed { original: Box<Reason>, resolution: Resolution, failure: Failure },

    /// Version 0.1 stored only the text.
    #[display("{_0}")]
    #[serde(untagged)]
    Unclassified(String),
}

impl Reason {
    /// Whether the loop waits for `resume --accept` or `resume --revert`.
    pub fn needs_resolution(&self) -> bool {
        use Reason::{CheckEdited, ProtectedPathsChanged, ResolutionFailed};

        matches!(self, CheckEdited { .. } | ProtectedPathsChanged { .. } | ResolutionFailed { .. })
    }

    /// Whether the loop met a daily limit, which no flag of `resume` can raise.
    pub fn is_daily_limit(&self) -> bool {
        match self {
            Self::NoRoundForReview { cap, .. } | Self::NoRoundForFix { cap } => {
                *cap == RoundLimit::DailyRoundsPerBranch
            }
            other => matches!(other, Self::DailyLimit { .. }),
        }
    }
}

/// How much of its `max_cost` a loop has spent.
#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, Deserialize)]
#[display("{spent} of {max_cost} is spent")]
pub struct Spend {
    pub spent: Usd,
    pub max_cost: Usd,
}

/// The setting that limits a fix loop's rounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RoundLimit {
    MaxRounds,
    DailyRoundsPerBranch,
}

/// Why a queue that has no prompts left does not count as completed.
#[derive(Clone, Debug, PartialEq, Display, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueueProblem {
    #[display("and the agent edited {_0}, which the check runs")]
    ScriptsEdited(String),
    #[display("and setup fails")]
    SetupFails,
    #[display("and the check fails")]
    CheckFails,
    #[display("but the last round was cut short")]
    LastRoundUnfinished,
    #[display("and the check has not run on the final files")]
    NotChecked,
}

fn with_prefix(prefix: &str, text: Option<impl std::fmt::Display>) -> String {
    text.map(|text| format!("{prefix}{text}")).unwrap_or_default()
}

fn caveats(files_left_out: usize, is_checked: bool) -> String {
    let mut text = String::new();
    if files_left_out > 0 {
        text += &format!("; {} not reviewed", count(files_left_out, "file"));
    }
    if !is_checked {
        text += " (unchecked)";
    }
    text
}

fn describe_failures(failures: &[(String, Failure)]) -> String {
    let describe =
        |(agent, failure): &(String, Failure)| format!("{agent}: {}", failure.message_and_hint());
    failures.iter().map(describe).collect::<Vec<_>>().join("; then ")
}
