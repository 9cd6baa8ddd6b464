//! A loop and its history, as clients see them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::sent::sent;
use crate::{
    Basis, Category, CheckStatus, FindingStatus, Kind, NextAction, Outcome, Pause, Phase, Role,
    RunStatus, Scope, Severity, SourceKind, State, Verdict,
};

/// A loop's number, unique within one daemon's database.
pub type LoopId = u64;

sent! {
    /// One job of the daemon, and how far it has got. Times are Unix seconds.
    pub struct Loop {
        /// The number by which commands and calls name this loop.
        pub id: LoopId,
        /// What the loop does.
        pub kind: Kind,
        /// Whether it is running, waiting, paused or done.
        pub state: State,
        /// The step that it is working on, if any.
        pub phase: Option<Phase>,
        /// Set once the state is `done`.
        pub outcome: Option<Outcome>,
        /// Set while the state is `paused`.
        pub pause: Option<Pause>,
        /// Why it ended, is paused or is waiting, in words for the user.
        pub reason: Option<String>,
        /// A name for `reason`, such as `daily_limit`, which stays the same if its wording changes.
        pub reason_code: Option<String>,
        /// The suggested next command, as the user would type it.
        pub next: Option<String>,
        /// The same command in parts, for programs.
        pub next_action: Option<NextAction>,
        /// The repository's main folder.
        pub repo: Option<String>,
        /// The user's folder that it was started for, which may be a linked worktree.
        pub checkout: Option<String>,
        /// The branch that it works on. Null on a detached HEAD.
        pub branch: Option<String>,
        /// The commit that the change is measured from.
        pub base: Option<String>,
        /// The user's commit that the loop works on. It moves when the loop catches up with the branch.
        pub start: Option<String>,
        /// The last accepted commit: `start` and the fixes.
        pub head: Option<String>,
        /// The current or last round, counted from 1. It is 0 before the first.
        pub round: u32,
        /// What its agents have cost so far.
        pub cost: Cost,
        /// The result of the check on `head`.
        pub check: CheckStatus,
        /// How many fixes and findings it has.
        pub tally: Tally,
        /// Whether `head` has changes that the loop made.
        pub changed: bool,
        /// The fixes have reached the user's branch or files.
        pub applied: bool,
        /// The remote branch to which rlctl pushed the fixes, such as `origin/feat`.
        pub pushed_to: Option<String>,
        /// The pull request comment in which this loop's report was posted.
        pub comment_url: Option<String>,
        /// The outcome is about older code: since then the branch moved, or a fix was dropped.
        pub stale: bool,
        /// Once the loop is done, the next commit on its branch starts it again.
        #[serde(default)]
        pub following: bool,
        /// The user has given up its unapplied changes.
        #[serde(default)]
        pub discarded: bool,
        /// When the loop was started.
        pub created_at: i64,
        /// When it ended. Null until then.
        pub ended_at: Option<i64>,
        /// When a waiting loop will continue.
        pub waiting_until: Option<i64>,
        /// When a current run last printed anything, or else when that run started.
        pub last_output_at: Option<i64>,
        /// The time that its finished steps took. Waiting does not count.
        pub running_seconds: f64,
        /// The number of the loop's latest event. Subscribe after it to miss nothing.
        pub seq: u64,
        /// The settings that it runs with.
        pub plan: Plan,
    }

    /// A loop and all that it did.
    pub struct LoopResult {
        /// The loop itself. In JSON, its fields are at the top level.
        #[serde(flatten)]
        pub summary: Loop,
        /// The problems that reviewers reported, with what became of each.
        pub findings: Vec<Finding>,
        /// The accepted commits, oldest first.
        pub fixes: Vec<Fix>,
        /// Its rounds, oldest first.
        pub rounds: Vec<Round>,
        /// The latest commit that reviews have covered, whether this loop's or an earlier one's.
        #[serde(default)]
        pub reviewed_commit: Option<String>,
        /// The agents and commands that it ran.
        pub runs: Vec<Run>,
        /// The changed files that no reviewer saw.
        pub left_out: Vec<LeftOut>,
        /// Set if the work edits an existing test, or the test runner's configuration.
        pub edited_tests: Option<EditedTests>,
        /// The tests that fail on the base too, and that no fix is blamed for.
        #[serde(default)]
        pub old_failures: Vec<String>,
        /// Remarks for the user, such as that the check is flaky.
        pub notes: Vec<String>,
        /// A name for each of `notes`, such as `flaky_check`, in the same order.
        #[serde(default)]
        pub note_codes: Vec<String>,
        /// The result of a one-shot review. Null for other kinds of loop.
        pub review: Option<crate::review::Envelope>,
        /// The reviewer's answer, if a one-shot review was asked a question.
        pub answer: Option<String>,
        /// The prompts of a queue that have not been started.
        pub queue: Vec<String>,
        /// The messages that the user sent with `loop.steer`.
        pub steering: Vec<Steering>,
    }

    /// Money spent.
    #[derive(Copy, Default)]
    pub struct Cost {
        /// The amount in US dollars.
        pub usd: f64,
        /// Whether rlctl estimated some of it, because the provider reported no cost.
        pub estimated: bool,
    }

    /// Counts of a loop's findings.
    #[derive(Copy, Default)]
    pub struct Tally {
        /// The number of accepted commits.
        pub fixes: u32,
        /// The number of findings that are open or unresolved.
        pub blocking: u32,
        /// The number of findings that do not block.
        pub suggestions: u32,
        /// The number of review threads that only the user can answer.
        #[serde(default)]
        pub needs_you: u32,
    }

    /// What a loop was set up to do.
    #[derive(Default)]
    #[serde(default)]
    pub struct Plan {
        /// Whether it works on a branch's commits, on uncommitted files, or on no diff.
        pub scope: Option<Scope>,
        /// The name of the branch or revision that the change is compared with.
        pub base: Option<String>,
        /// How that base was chosen.
        pub base_reason: Option<String>,
        /// The number of commits in the change.
        pub commits: u32,
        /// The number of files that the change touches.
        pub files: u32,
        /// The agents for each role, by the role's name. Only `review` can have several.
        pub agents: BTreeMap<String, Vec<Seat>>,
        /// The shell command that prepares the worktree, if any.
        pub setup: Option<String>,
        /// The shell command that runs the project's tests, if any.
        pub check: Option<String>,
        /// The file from which `setup` or the check was guessed, if one was.
        pub detected_from: Option<String>,
        /// `prototype` or `production`. On a prototype, `hardening` findings do not block.
        pub maturity: String,
        /// What declared that maturity, if the pull request did.
        pub maturity_reason: Option<String>,
        /// The branch's pull request, if one was found.
        pub pull_request: Option<PullRequest>,
        /// The work is pushed at the end.
        pub push: bool,
        /// The remote branch to push to, such as `origin/feat`.
        pub push_to: Option<String>,
        /// A report is posted on the pull request at the end.
        pub comment: bool,
        /// The most rounds that it may run.
        pub max_rounds: u32,
        /// The most that it may spend, in US dollars.
        pub max_cost: f64,
        /// The longest that it may run, such as `2h`.
        pub max_time: String,
        /// An agent runs on a subscription, so its dollars are API prices and not a bill.
        pub subscription: bool,
        /// The first part of an `until` or `every` loop's prompt.
        pub prompt: Option<String>,
        /// How many prompts a queue began with.
        pub prompts: u32,
        /// A queue starts again after its last prompt.
        pub repeat: bool,
        /// The condition that an agent must confirm before an `until` loop is done.
        pub evaluate: Option<String>,
        /// The seconds between the rounds of an `every` loop.
        pub interval: Option<f64>,
        /// An `every` loop keeps to a fixed schedule, however long its rounds take.
        pub fixed: bool,
        /// The user's folder, if the loop edits it directly and not a separate worktree.
        pub in_place: Option<String>,
        /// The work is to be applied when the loop ends.
        pub apply: bool,
        /// What the user was warned of at the start.
        pub warnings: Vec<String>,
        /// The expected cost. Only fix loops and reviews have one.
        pub forecast: Option<Forecast>,
        /// The loop was told to stay on the commit that it started with.
        pub pinned: bool,
        /// The files that say what the change is meant to do.
        pub context: Vec<String>,
        /// What the loop has taken over from earlier loops and reviews, if anything.
        pub reuse: Option<Reuse>,
        /// The findings that the user has asked it to fix, with `loop.fix`.
        pub requested: Vec<String>,
        /// The loop was started by `loop.fix`, so it reviews its own fixes and not the branch.
        pub only_requested: bool,
        /// How many results it has taken from SARIF files, if it was given any.
        pub imported_findings: Option<u32>,
        /// It takes in the pull request's review threads.
        pub threads: bool,
        /// Set if it goes on until CI passes: the most times that it may push fixes.
        pub max_pushes: Option<u32>,
        /// Its findings are also posted as inline comments.
        pub inline: bool,
    }

    /// The earlier work that a fix loop starts with, and does not pay for again.
    #[derive(Default)]
    pub struct Reuse {
        /// How many reviews the whole change has had.
        pub reviews: u32,
        /// Earlier reviews cover some of the change, so a review reads only the rest.
        pub is_partly_reviewed: bool,
        /// The loop whose unapplied fixes it starts with.
        pub fixes_from: Option<LoopId>,
        /// The findings that those fixes are for.
        pub fixes: Vec<String>,
    }

    /// What a loop was expected to cost when it started.
    pub struct Forecast {
        /// Dollars, if the reviews find nothing.
        pub clean_usd: f64,
        /// Dollars, with `findings` findings to triage and, if the loop fixes, to fix and review.
        pub usd: f64,
        /// The number of findings that `usd` assumes.
        pub findings: u32,
        /// Where the prices come from.
        pub basis: Basis,
        /// The models whose price is a guess, or the agents whose model is not known.
        pub guessed_prices: Vec<String>,
    }

    /// The pull request or merge request that a loop started with.
    pub struct PullRequest {
        /// Its number on GitHub or GitLab.
        pub number: u64,
        /// The address of its web page.
        pub url: String,
        /// Its title when the loop started.
        pub title: String,
        /// The loop works on commits fetched from the pull request, not on a local branch.
        pub fetched: bool,
    }

    /// An agent as it is set up for one role.
    #[derive(Default)]
    pub struct Seat {
        /// The agent's name, such as `claude`.
        pub agent: String,
        /// The model. Null for the agent's default.
        pub model: Option<String>,
        /// The reasoning effort, such as `high`. Null for the agent's default.
        pub effort: Option<String>,
    }

    /// A problem that a reviewer reported, and what was decided about it.
    pub struct Finding {
        /// `F1`, `F2`, ... It stays the same across the rounds and loops of one branch.
        pub id: String,
        /// The problem in one line.
        pub title: String,
        /// The reviewer's explanation.
        pub body: String,
        /// The path that the reviewer gave, which may not exist.
        pub file: Option<String>,
        /// The line in that file, counted from 1.
        pub line: Option<u32>,
        /// How serious it is.
        pub severity: Severity,
        /// What kind of problem it is.
        pub category: Category,
        /// An example of how the code goes wrong.
        pub failure_scenario: Option<String>,
        /// The id of an earlier finding about the same problem.
        pub same_as: Option<String>,
        /// What was decided about it.
        pub status: FindingStatus,
        /// Why it has that status.
        pub reason: String,
        /// The name of the rule that decided whether it blocks.
        pub rule: Option<String>,
        /// The commit that fixed it.
        pub commit: Option<String>,
        /// rlctl saw the check fail without its fix and pass with it.
        pub proven: bool,
        /// The round in which this loop first saw it.
        pub round: u32,
        /// The reviewers that reported it.
        pub reported_by: Vec<String>,
        /// All who reported it, those reviewers included.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub sources: Vec<Source>,
        /// What a later review says that its fix left undone.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub remainder: Option<Remainder>,
    }

    /// Who or what reported a finding.
    pub struct Source {
        /// Whether it is a reviewer, the user, a file, a thread or a CI job.
        pub kind: SourceKind,
        /// The name of the agent, the tool, the thread's author or the job. Null for the user.
        pub name: Option<String>,
        /// The web page of the thread or the job.
        pub url: Option<String>,
    }

    /// The part of a defect that a fix left, in a reviewer's words.
    pub struct Remainder {
        /// What is still wrong, in one line.
        pub title: String,
        /// The reviewer's explanation.
        pub body: String,
        /// The path that the reviewer gave, which may not exist.
        pub file: Option<String>,
        /// The line in that file, counted from 1.
        pub line: Option<u32>,
        /// How serious the remaining part is.
        pub severity: Severity,
        /// An example of how the code still goes wrong.
        pub failure_scenario: Option<String>,
    }

    /// One accepted commit.
    pub struct Fix {
        /// The id of the finding that it fixes.
        pub finding: String,
        /// The round in which it was made, or 0 if an earlier loop made it.
        pub round: u32,
        /// The commit's hash.
        pub commit: String,
        /// The commit's message.
        pub message: String,
        /// rlctl saw the check fail without this fix and pass with it.
        pub proven: bool,
        /// No complete review has read it yet.
        #[serde(default)]
        pub unreviewed: bool,
    }

    /// One pass of review, triage and fix, or one prompt.
    pub struct Round {
        /// Its position in the loop, counted from 1.
        pub number: u32,
        /// The commit that it started at.
        pub commit: String,
        /// How many of its reviews were complete.
        pub reviews: u32,
        /// A reviewer's summary of the change.
        pub summary: String,
        /// What its agents cost.
        pub cost: Cost,
        /// The tokens that its agents used, if they reported any.
        pub tokens: Option<Tokens>,
        /// What the agent did. Only the rounds of a prompt loop have this.
        pub turn: Option<Turn>,
    }

    /// What happened in one round of a prompt loop.
    pub struct Turn {
        /// The prompt, cut short if it is long.
        pub prompt: String,
        /// The end of the agent's final message.
        pub message: String,
        /// The commit that holds the files afterwards.
        pub end: Option<String>,
        /// Up to 50 of the files that the agent changed. `loop.diff` has the changes.
        pub files: Vec<String>,
        /// The files that the user changed between `loop.attach` and `loop.detach`.
        pub users_files: Vec<String>,
        /// The ignored paths that the agent wrote to, which were deleted.
        #[serde(default)]
        pub discarded: Vec<String>,
        /// The commands that the agent was not allowed to run.
        pub denied: Vec<String>,
        /// The files that the agent's CLI refused to edit.
        #[serde(default)]
        pub denied_edits: Vec<String>,
        /// The result of the check, if it ran.
        pub check: Option<Checked>,
        /// Whether the `evaluate` condition held, if it was tested.
        pub evaluation: Option<Evaluation>,
        /// The round's result. Null until the round is over.
        pub verdict: Option<Verdict>,
        /// Why it has that result.
        pub reason: String,
    }

    /// One run of the check.
    pub struct Checked {
        /// Whether the command succeeded.
        pub passed: bool,
        /// The last lines of its output.
        pub output: String,
        /// `setup` failed, so the check did not run, and the output is that of `setup`.
        #[serde(default)]
        pub setup_failed: bool,
    }

    /// An agent's judgement of an `until` loop's `evaluate` condition.
    pub struct Evaluation {
        /// Whether the condition holds.
        pub passed: bool,
        /// The agent's explanation.
        pub reason: String,
    }

    /// A message that the user sent to a loop's agent.
    pub struct Steering {
        /// The first round whose prompt includes it.
        pub round: u32,
        /// The message.
        pub text: String,
    }

    /// One execution of an agent or a command.
    pub struct Run {
        /// Unique within the loop. A later run has a higher id.
        pub id: u32,
        /// The round that it belongs to.
        pub round: u32,
        /// What it was run for.
        pub role: Role,
        /// The agent's name. Null for a command such as the check.
        pub agent: Option<String>,
        /// The agent's model, if known.
        pub model: Option<String>,
        /// The id of the finding that it worked on, if any.
        pub finding: Option<String>,
        /// Whether it is still running, or how it ended.
        pub status: RunStatus,
        /// The class of its failure, such as `timed_out` or `usage_limit`.
        pub failure: Option<String>,
        /// The failure in words for the user.
        pub error: Option<String>,
        /// What it cost. Null while it runs.
        pub cost: Option<Cost>,
        /// The tokens that it used, if the agent reported any.
        pub tokens: Option<Tokens>,
        /// When it started, in Unix seconds.
        pub started_at: i64,
        /// How long it took. Null while it runs.
        pub seconds: Option<f64>,
    }

    /// Token counts that do not overlap.
    #[derive(Copy)]
    pub struct Tokens {
        /// Prompt tokens that were neither read from the cache nor written to it.
        pub input: u64,
        /// Tokens that the model generated.
        pub output: u64,
        /// Prompt tokens read from the provider's cache.
        pub cache_read: u64,
        /// Prompt tokens written to the provider's cache.
        pub cache_write: u64,
    }

    /// The existing tests, and the test runner's configuration, that a loop's work has edited.
    pub struct EditedTests {
        /// The paths of the edited files.
        pub files: Vec<String>,
        /// What the check says once those edits are taken back. If that is `failed`, the work is
        /// delivered only when the user asks.
        pub check_without_edits: CheckStatus,
    }

    /// A file that no reviewer saw.
    pub struct LeftOut {
        /// Its path in the repository.
        pub path: String,
        /// `excluded`, `binary`, `submodule` or `too_large`. Reviewers got a summary if it is
        /// `lockfile`, `generated`, `vendored`, `minified` or `notebook_outputs`.
        pub why: String,
    }
}
