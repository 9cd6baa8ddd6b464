//! A loop and its history, as clients see them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::sent::sent;
use crate::{
    Basis, Category, CheckStatus, FindingStatus, Kind, NextAction, Outcome, Pause, Phase, Role,
    RunStatus, Scope, Severity, State, Verdict,
};

pub type LoopId = u64;

sent! {
    /// One piece of work that the daemon owns. Times are Unix seconds.
    pub struct Loop {
        pub id: LoopId,
        pub kind: Kind,
        pub state: State,
        pub phase: Option<Phase>,
        /// Set once the state is `done`.
        pub outcome: Option<Outcome>,
        /// Set while the state is `paused`.
        pub pause: Option<Pause>,
        /// Why it ended, paused or waits.
        pub reason: Option<String>,
        /// A name for `reason`, such as `daily_limit`, which stays the same if its wording changes.
        pub reason_code: Option<String>,
        /// The command that the user would type next.
        pub next: Option<String>,
        /// The parts of that command.
        pub next_action: Option<NextAction>,
        /// The repository's main folder.
        pub repo: Option<String>,
        /// The user's folder that it was started for, which may be a linked worktree.
        pub checkout: Option<String>,
        /// Null on a detached HEAD.
        pub branch: Option<String>,
        /// The commit that the change is measured from.
        pub base: Option<String>,
        /// The commit at which the loop started. An `every` loop's follows the branch.
        pub start: Option<String>,
        /// The last accepted commit: `start` and the fixes.
        pub head: Option<String>,
        pub round: u32,
        pub cost: Cost,
        pub check: CheckStatus,
        pub tally: Tally,
        /// `head` has changes of the loop's own.
        pub changed: bool,
        /// The fixes have reached the user's branch or files.
        pub applied: bool,
        /// The remote branch that has the fixes from rlctl, such as `origin/feat`.
        pub pushed_to: Option<String>,
        /// Where this loop's account was posted.
        pub comment_url: Option<String>,
        /// The verdict is not about the code as it is now: the branch moved, or a fix was dropped.
        pub stale: bool,
        pub created_at: i64,
        pub ended_at: Option<i64>,
        pub waiting_until: Option<i64>,
        /// When a run in flight last printed anything, or else when it started.
        pub last_output_at: Option<i64>,
        /// Without waits, and without the steps in flight.
        pub running_seconds: f64,
        /// The loop's latest event. Subscribe after it to miss nothing.
        pub seq: u64,
        pub plan: Plan,
    }

    /// A loop and all that it did.
    pub struct LoopResult {
        #[serde(flatten)]
        pub summary: Loop,
        pub findings: Vec<Finding>,
        /// The accepted commits, oldest first.
        pub fixes: Vec<Fix>,
        pub rounds: Vec<Round>,
        pub runs: Vec<Run>,
        /// The changed files that no reviewer saw.
        pub left_out: Vec<LeftOut>,
        /// Set if the work edits an existing test, or the test runner's configuration.
        pub edited_tests: Option<EditedTests>,
        pub notes: Vec<String>,
        /// A name for each of `notes`, such as `flaky_check`, in the same order.
        #[serde(default)]
        pub note_codes: Vec<String>,
        /// Of a review.
        pub review: Option<crate::review::Envelope>,
        /// Of a review that was asked a question.
        pub answer: Option<String>,
        /// The prompts of a queue that have not been started.
        pub queue: Vec<String>,
        pub steering: Vec<Steering>,
    }

    /// Money spent.
    #[derive(Copy, Default)]
    pub struct Cost {
        pub usd: f64,
        /// Some part is not the provider's own figure.
        pub estimated: bool,
    }

    /// Counts of a loop's findings.
    #[derive(Copy, Default)]
    pub struct Tally {
        /// Accepted commits.
        pub fixes: u32,
        /// Open or unresolved.
        pub blocking: u32,
        pub suggestions: u32,
    }

    /// What a loop was set up to do.
    #[derive(Default)]
    #[serde(default)]
    pub struct Plan {
        pub scope: Option<Scope>,
        /// The base, by name.
        pub base: Option<String>,
        /// Why that is the base.
        pub base_reason: Option<String>,
        pub commits: u32,
        pub files: u32,
        /// Who fills each role. Only `review` can have several.
        pub agents: BTreeMap<String, Vec<Seat>>,
        pub setup: Option<String>,
        pub check: Option<String>,
        /// The file from which `setup` or the check was guessed, if one was.
        pub detected_from: Option<String>,
        pub maturity: String,
        /// What declared that maturity, if the pull request did.
        pub maturity_reason: Option<String>,
        pub pull_request: Option<PullRequest>,
        /// The work is pushed at the end.
        pub push: bool,
        /// Where to, such as `origin/feat`.
        pub push_to: Option<String>,
        /// The account is posted at the end.
        pub comment: bool,
        pub max_rounds: u32,
        pub max_cost: f64,
        pub max_time: String,
        /// An agent runs on a subscription, so its dollars are API prices and not a bill.
        pub subscription: bool,
        /// The start of an `until` or `every` loop's prompt.
        pub prompt: Option<String>,
        /// How many prompts a queue began with.
        pub prompts: u32,
        pub repeat: bool,
        pub evaluate: Option<String>,
        /// Of an `every` loop, in seconds.
        pub interval: Option<f64>,
        pub fixed: bool,
        /// The folder, if the loop works in the user's own.
        pub in_place: Option<String>,
        /// The work is to be applied when the loop ends.
        pub apply: bool,
        pub warnings: Vec<String>,
        /// Of a fix loop or a review.
        pub forecast: Option<Forecast>,
    }

    /// What a loop was expected to cost when it started.
    pub struct Forecast {
        /// Dollars, if the reviews find nothing.
        pub clean_usd: f64,
        /// Dollars, with `findings` findings to triage and, if the loop fixes, to fix and review.
        pub usd: f64,
        pub findings: u32,
        pub basis: Basis,
        /// The models whose price is a guess, or the agents whose model is not known.
        pub guessed_prices: Vec<String>,
    }

    /// The pull request or merge request that a loop started with.
    pub struct PullRequest {
        pub number: u64,
        pub url: String,
        pub title: String,
        /// The loop is on the forge's copy, and not on a local branch.
        pub fetched: bool,
    }

    /// An agent as it is set up for one role.
    #[derive(Default)]
    pub struct Seat {
        pub agent: String,
        pub model: Option<String>,
        pub effort: Option<String>,
    }

    /// One claimed defect, and what was decided about it.
    pub struct Finding {
        /// `F1`, `F2`, ... It lasts across the rounds and loops of one branch.
        pub id: String,
        pub title: String,
        pub body: String,
        /// As the reviewer gave it, so it may not exist.
        pub file: Option<String>,
        pub line: Option<u32>,
        pub severity: Severity,
        pub category: Category,
        pub failure_scenario: Option<String>,
        pub same_as: Option<String>,
        pub status: FindingStatus,
        pub reason: String,
        /// The blocking rule that sorted it.
        pub rule: Option<String>,
        /// The commit that fixed it.
        pub commit: Option<String>,
        /// rlctl saw the check fail without its fix and pass with it.
        pub proven: bool,
        /// The round in which this loop first met it.
        pub round: u32,
        pub reported_by: Vec<String>,
        /// What a later review says that its fix left undone.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub remainder: Option<Remainder>,
    }

    /// The part of a defect that a fix left, in a reviewer's words.
    pub struct Remainder {
        pub title: String,
        pub body: String,
        pub file: Option<String>,
        pub line: Option<u32>,
        pub severity: Severity,
        pub failure_scenario: Option<String>,
    }

    /// One accepted commit.
    pub struct Fix {
        pub finding: String,
        pub round: u32,
        pub commit: String,
        pub message: String,
        pub proven: bool,
        /// No complete review has read it yet.
        #[serde(default)]
        pub unreviewed: bool,
    }

    /// One pass of review, triage and fix, or one prompt.
    pub struct Round {
        pub number: u32,
        /// The commit that it started at.
        pub commit: String,
        /// How many of its reviews were complete.
        pub reviews: u32,
        /// A reviewer's own words.
        pub summary: String,
        pub cost: Cost,
        pub tokens: Option<Tokens>,
        /// Of a prompt loop.
        pub turn: Option<Turn>,
    }

    /// What happened in one round of a prompt loop.
    pub struct Turn {
        /// Its start, if it is long.
        pub prompt: String,
        /// The end of the agent's final message.
        pub message: String,
        /// The commit that holds the files afterwards.
        pub end: Option<String>,
        /// Up to 50 that the agent changed. `loop.diff` has the changes.
        pub files: Vec<String>,
        /// Those that the user changed while attached.
        pub users_files: Vec<String>,
        /// The ignored paths that the agent wrote to, which were deleted.
        #[serde(default)]
        pub discarded: Vec<String>,
        /// The commands that the agent was refused.
        pub denied: Vec<String>,
        pub check: Option<Checked>,
        pub evaluation: Option<Evaluation>,
        /// Null until the round is over.
        pub verdict: Option<Verdict>,
        pub reason: String,
    }

    /// One run of the check.
    pub struct Checked {
        pub passed: bool,
        /// Its last lines.
        pub output: String,
    }

    /// What the evaluator said.
    pub struct Evaluation {
        pub passed: bool,
        pub reason: String,
    }

    /// What the user told a loop.
    pub struct Steering {
        /// The first round to hear it.
        pub round: u32,
        pub text: String,
    }

    /// One supervised subprocess.
    pub struct Run {
        /// Unique within the loop, and rising.
        pub id: u32,
        pub round: u32,
        pub role: Role,
        /// Null for the project's own commands.
        pub agent: Option<String>,
        pub model: Option<String>,
        pub finding: Option<String>,
        pub status: RunStatus,
        /// The class of its failure, such as `timed_out` or `usage_limit`.
        pub failure: Option<String>,
        pub error: Option<String>,
        /// Null while it runs.
        pub cost: Option<Cost>,
        pub tokens: Option<Tokens>,
        pub started_at: i64,
        pub seconds: Option<f64>,
    }

    /// Token counts that do not overlap.
    #[derive(Copy)]
    pub struct Tokens {
        pub input: u64,
        pub output: u64,
        pub cache_read: u64,
        pub cache_write: u64,
    }

    /// The existing tests, and the test runner's configuration, that a loop's work has edited.
    pub struct EditedTests {
        pub files: Vec<String>,
        /// What the check says once those edits are taken back. If that is `failed`, the work is
        /// delivered only when the user asks.
        pub check_without_edits: CheckStatus,
    }

    /// A file that no reviewer saw.
    pub struct LeftOut {
        pub path: String,
        /// `excluded`, `binary`, `submodule` or `too_large`. Reviewers got a summary if it is
        /// `lockfile`, `generated`, `vendored`, `minified` or `notebook_outputs`.
        pub why: String,
    }
}
