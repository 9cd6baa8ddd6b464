//! The notes in a loop's result, and how each is worded for the user.

use derive_more::Display;
use serde::{Deserialize, Serialize};

use crate::text::{join, some_of};
use crate::{Failure, FindingId, Hook, Inconclusive, Outcome, Role, Sha, clip, count};

/// Something that the user should know and that the outcome does not say. `Display` gives its text.
///
/// Notes are stored as JSON and their codes are sent to clients, so do not rename a variant.
#[derive(Clone, Debug, PartialEq, Display, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "code", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Note {
    // Applying, pushing and commenting.
    #[display("The {} not applied, because {why}.", changes.with_verb())]
    NotApplied { changes: Changes, why: Withheld },
    #[display("The {} not pushed, because {why}.", changes.with_verb())]
    NotPushed { changes: Changes, why: Withheld },
    #[display(
        "Nothing was pushed, because the loop changed nothing; `git push` sends the commits of \
         your own that the remote lacks."
    )]
    NothingToPush,
    #[display("The {changes} could not be applied: {}", failure.message_and_hint())]
    ApplyFailed { changes: Changes, failure: Failure },
    #[display("Nothing was pushed: {}", failure.message_and_hint())]
    PushFailed { failure: Failure },
    #[display("In round {round}, the backup agent {agent} took over the {role} role: {}", failure.message)]
    BackupTookOver { round: u32, role: Role, agent: String, failure: Failure },
    #[display("No comment was posted: {}", failure.message_and_hint())]
    CommentFailed { failure: Failure },
    #[display("No inline comment was posted: {}", failure.message_and_hint())]
    InlineFailed { failure: Failure },
    #[display("Not every review thread has its reply: {}", failure.message_and_hint())]
    RepliesFailed { failure: Failure },
    /// The client that asked was gone by then, as after a crash of the daemon.
    #[display("An rlctl command lost its connection to the daemon, and then its request failed: {}", failure.message_and_hint())]
    RequestFailed { failure: Failure },

    // Any loop.
    #[display("The worktree could not be removed: {failure}")]
    WorktreeNotRemoved { failure: Failure },
    #[display("The loop ended before your message could be sent to the agent.")]
    MessageNotDelivered,
    #[display("The {hook} hook failed: {cause}")]
    HookFailed { hook: Hook, cause: String },
    /// A warning from git, an agent's CLI or the worktree. The engine only passes it on.
    #[display("{text}")]
    Warning { text: String },

    // A fix loop.
    #[display("The check is flaky: on {} it failed, then passed.", commit.short())]
    FlakyCheck { commit: Sha },
    #[display("These tests fail on the base too, and do not count: {}", some_of(tests))]
    OldFailures { tests: Vec<String> },
    #[display(
        "The check fails on the branch and on its base, and {why}. Its output ends:\n{output}"
    )]
    CheckInconclusive { why: Inconclusive, output: String },
    #[display("In round {round}, a review by {reviewer} failed: {cause}")]
    ReviewFailed { round: u32, reviewer: String, cause: String },
    #[display("{reviewer} could not check: {limitation}")]
    ReviewLimitation { reviewer: String, limitation: String },
    #[display("A {role} run for {finding} was rolled back, because {reason_to_reject}.")]
    RolledBack {
        role: Role,
        finding: FindingId,
        #[serde(rename = "objection")]
        reason_to_reject: String,
    },
    #[display("The fix of {finding} {}.", describe_unaccepted_fix(commit))]
    FixNotAccepted { finding: FindingId, commit: Sha },
    #[display("The branch moved while the loop ran, and the loop has caught up with {}.", tip.short())]
    CaughtUp { tip: Sha },
    #[display("The loop started from loop {from_loop}'s unapplied fixes of {}.", join(findings))]
    FixesTakenOver { from_loop: u64, findings: Vec<FindingId> },
    #[display("The loop has stopped following its branch, because {why}.")]
    FollowingEnded { why: FollowingEnd },
    #[display(
        "Since you ran `rlctl undo`, this loop no longer applies or pushes its fixes by itself."
    )]
    DeliveryTurnedOff,
    #[display(
        "Ignored {} in review threads, by {}. Only the author, people with write access and \
         the bots in `bots` are heard.",
        count(*comments, "comment"),
        some_of(authors)
    )]
    CommentsIgnored { comments: usize, authors: Vec<String> },
    #[display("CI is {} on {}{}.", if red.is_empty() { "green" } else { "not green" }, commit.short(), after_colon(red))]
    CiResult { commit: Sha, red: Vec<String> },
    #[display("These CI jobs failed, and passed when they were run again: {}", some_of(jobs))]
    PassedOnRerun { jobs: Vec<String> },
    #[display(
        "These CI jobs failed before the last push, and did not run after it: {}",
        some_of(jobs)
    )]
    JobsDidNotRun { jobs: Vec<String> },
    #[display("The failed CI jobs could not be run again: {}", failure.message_and_hint())]
    RerunFailed { failure: Failure },

    // A prompt loop.
    #[display("The earlier work was set aside as commit {}.", commit.short())]
    WorkSetAside { commit: Sha },
    #[display("What you changed while attached could not be read: {failure}")]
    AttachedEditsUnreadable { failure: Failure },
    #[display("Round {round} was not committed, because {failure}")]
    RoundNotCommitted { round: u32, failure: Failure },

    /// A note of version 0.1, to which a migration has added the topic.
    #[display("{text}")]
    Migrated { topic: Topic, text: String },
    /// Version 0.1 stored only the text.
    #[display("{_0}")]
    #[serde(untagged)]
    Unclassified(String),
}

/// What a note is about, for the notes that are removed once they are out of date.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Apply,
    Push,
    Comment,
    AcceptingFixes,
    CatchingUp,
    FailingBase,
    Threads,
    Replies,
}

impl Note {
    pub fn topic(&self) -> Option<Topic> {
        match self {
            Self::NotApplied { .. } | Self::ApplyFailed { .. } | Self::RequestFailed { .. } => {
                Some(Topic::Apply)
            }
            Self::NotPushed { .. } | Self::PushFailed { .. } | Self::NothingToPush => {
                Some(Topic::Push)
            }
            Self::CommentFailed { .. } | Self::InlineFailed { .. } => Some(Topic::Comment),
            Self::RepliesFailed { .. } => Some(Topic::Replies),
            Self::CommentsIgnored { .. } => Some(Topic::Threads),
            Self::FixNotAccepted { .. } => Some(Topic::AcceptingFixes),
            Self::CaughtUp { .. } => Some(Topic::CatchingUp),
            Self::OldFailures { .. } | Self::CheckInconclusive { .. } => Some(Topic::FailingBase),
            Self::Migrated { topic, .. } => Some(*topic),
            _ => None,
        }
    }
}

/// Why a `--follow` loop no longer follows its branch, unless the user cancelled it.
#[derive(Clone, Debug, PartialEq, Display, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FollowingEnd {
    #[display("the branch was merged")]
    Merged,
    #[display("the branch was deleted, or now holds other work")]
    Deleted,
    #[display("the repository cannot be watched: {}", _0.message_and_hint())]
    CannotWatch(Failure),
}

/// What the user calls a loop's changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Changes {
    /// Of a fix loop.
    Fixes,
    /// Of a prompt loop.
    Work,
}

impl Changes {
    fn with_verb(self) -> &'static str {
        match self {
            Self::Fixes => "fixes were",
            Self::Work => "work was",
        }
    }
}

/// Why `--apply` or `--push` did not deliver a loop's changes.
#[derive(Clone, Debug, PartialEq, Display, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Withheld {
    #[display("the loop ended as {_0}")]
    BadOutcome(Outcome),
    #[display("they have not passed the check")]
    CheckNotPassed,
    #[display("the check cannot tell whether they break a test")]
    CheckInconclusive,
    #[display("no complete review has seen them all")]
    NotReviewed,
    #[display("the check passes only thanks to the edits to {}", clip(&_0.join(", "), 1000))]
    NeedsTestEdits(Vec<String>),
    #[display("{_0}, which the fixes caused, is not fixed")]
    OpenRegression(FindingId),
    #[display("no check has run")]
    NoCheck,
}

fn after_colon(names: &[String]) -> String {
    if names.is_empty() { String::new() } else { format!(": {}", some_of(names)) }
}

/// Worded to follow "The fix".
pub(crate) fn describe_unaccepted_fix(commit: &Sha) -> String {
    format!(
        "was made, but the loop ended before the check had accepted it; \
         to use it, run `git cherry-pick {}`",
        commit.short()
    )
}
