//! What a caller may set for one loop. Names, nesting and units are those of the config file.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Kind, Scope};

/// The options of one kind of loop.
pub trait Kinded: Serialize {
    /// The kind of loop that these options start.
    fn kind(&self) -> Kind;
}

impl Kinded for FixOptions {
    fn kind(&self) -> Kind {
        Kind::Fix
    }
}

impl Kinded for ReviewOptions {
    fn kind(&self) -> Kind {
        Kind::Review
    }
}

impl Kinded for PromptOptions {
    fn kind(&self) -> Kind {
        match (&self.interval, &self.prompts) {
            (Some(_), _) => Kind::Every,
            (None, Some(_)) => Kind::Queue,
            (None, None) => Kind::Until,
        }
    }
}

/// Declares a struct of optional fields. Unset ones stay off the wire, so that an older daemon
/// refuses only what a caller really asks of it.
macro_rules! options {
    ($($(#[$meta:meta])* pub struct $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $name {$(
            $(#[$doc])*
            #[serde(skip_serializing_if = "Option::is_none")]
            pub $field: Option<$type>,
        )*}
    )*};
}

options! {
    /// The options of a fix loop. Whatever is absent comes from the config.
    pub struct FixOptions {
        /// The branch to review and fix. The default is the one checked out at `cwd`.
        branch: String,
        /// Fetch the pull request of this number, and work on it in place of a branch.
        pr: u64,
        /// The branch or revision to compare the change with.
        base: String,
        /// Whether to work on the branch's commits or on the uncommitted files.
        scope: Scope,
        /// The shell command that runs the project's tests.
        check: Command,
        /// The shell command that prepares the worktree.
        setup: Command,
        /// Git-ignored files to copy from the checkout into the worktree.
        copy: Vec<String>,
        /// Commands that an editing agent may run besides the check.
        allow: Vec<String>,
        /// Globs of the files that an agent may not change.
        protect: Vec<String>,
        /// Globs of the files to leave out of the diff.
        exclude: Vec<String>,
        /// What to do with the work at the end: `keep`, `apply` or `push`.
        deliver: String,
        /// Post a report on the pull request at the end.
        comment: bool,
        /// The agent for every role that names none of its own.
        agent: String,
        /// The model for the roles that use `agent`.
        model: String,
        /// The reasoning effort for the roles that use `agent`.
        effort: String,
        /// The agent that reviews the change.
        review: RoleOptions,
        /// The agent that decides whether each finding is real and worth fixing.
        triage: RoleOptions,
        /// The agent that confirms that a fix works.
        verify: RoleOptions,
        /// The agent that writes the fixes.
        fix: RoleOptions,
        /// The agent that runs a prompt loop's prompts.
        work: RoleOptions,
        /// Which findings block.
        policy: PolicyOptions,
        /// Limits on rounds, cost and time.
        limits: LimitOptions,
        /// What the reviewers should pay most attention to.
        focus: String,
        /// A file to use in place of the project's review guidelines, relative to `cwd`.
        guidelines: PathBuf,
        /// Review and triage only.
        no_fix: bool,
        /// Reproduce each finding with a failing test before fixing it.
        prove: bool,
        /// Review the whole change again, even if earlier reviews cover it.
        fresh: bool,
        /// Stay on the commit that the loop starts with, even if the branch moves.
        pin: bool,
        /// After the loop has ended, start it again for each new commit on the branch.
        follow: bool,
        /// Files that say what the change is meant to do, such as a spec or a ticket, relative to `cwd`.
        context: Vec<PathBuf>,
        /// SARIF 2.1.0 files whose results on the change become findings, relative to `cwd`.
        findings: Vec<PathBuf>,
        /// Take the pull request's unresolved review threads as findings.
        threads: bool,
        /// The bots whose review threads are heard.
        bots: Vec<String>,
        /// After each push, wait for CI and fix what fails. It implies `threads`, and needs `deliver` to be `push`.
        until_green: bool,
        /// With `no_fix` and `comment`: also post the findings as inline comments.
        inline: bool,
        /// Read `.review-loop/` from the change under review, not from its base.
        trust_config: bool,
    }

    /// The options of a one-shot review. Paths are relative to `cwd`.
    pub struct ReviewOptions {
        /// What to review. The default is `auto`.
        scope: Scope,
        /// The branch or revision to compare the change with.
        base: String,
        /// Files to review.
        artifacts: Vec<PathBuf>,
        /// Files that the reviewer gets as background, and does not review.
        context: Vec<PathBuf>,
        /// What the reviewers should pay most attention to.
        focus: String,
        /// A file to use in place of the project's review guidelines, relative to `cwd`.
        guidelines: PathBuf,
        /// Argue against the work's main assumption.
        counter: bool,
        /// Get an `answer` in free text from a reviewer with no tools, and no decision.
        ask: bool,
        /// What to ask. It implies `ask`.
        question: String,
        /// `claude` or `codex`, if the caller runs inside one. The default comes from `env`.
        host: String,
        /// Post the result on the branch's pull request.
        comment: bool,
        /// With `comment`: also post the findings as inline comments.
        inline: bool,
        /// The agent that reviews the change.
        review: RoleOptions,
        /// Which findings block.
        policy: PolicyOptions,
        /// Limits on rounds, cost and time.
        limits: LimitOptions,
        /// Globs of the files to leave out of the diff.
        exclude: Vec<String>,
        /// Read `.review-loop/` from the change under review, not from its base.
        trust_config: bool,
    }

    /// The options of an `until`, `every` or `queue` loop. Each refuses those of the others.
    pub struct PromptOptions {
        /// For `until` and `every`: the prompt that the agent gets in each round.
        prompt: String,
        /// For `until`: what a read-only agent must find to be true.
        evaluate: String,
        /// For `every`: the time between rounds, such as `10m`.
        interval: String,
        /// For `every`: keep to a fixed schedule, however long the rounds take.
        fixed: bool,
        /// For `queue`: the prompts, one for each round.
        prompts: Vec<String>,
        /// For `queue`: start again after the last prompt.
        repeat: bool,
        /// Continue one conversation. The default is true, except for `until`.
        converse: bool,
        /// Commit after each round.
        checkpoint: bool,
        /// Pause between rounds.
        ask: bool,
        /// Work in `cwd` itself, which need not be in a repository.
        in_place: bool,
        /// The shell command that runs the project's tests.
        check: Command,
        /// The shell command that prepares the worktree.
        setup: Command,
        /// Git-ignored files to copy from the checkout into the worktree.
        copy: Vec<String>,
        /// Commands that an editing agent may run besides the check.
        allow: Vec<String>,
        /// Globs of the files that an agent may not change.
        protect: Vec<String>,
        /// What to do with the work at the end: `keep`, `apply` or `push`.
        deliver: String,
        /// The agent for every role that names none of its own.
        agent: String,
        /// The model for the roles that use `agent`.
        model: String,
        /// The reasoning effort for the roles that use `agent`.
        effort: String,
        /// The agent that runs a prompt loop's prompts.
        work: RoleOptions,
        /// The agent that judges the `evaluate` condition.
        verify: RoleOptions,
        /// Limits on rounds, cost and time. `max_rounds` sets the config's `max_prompt_rounds`.
        limits: LimitOptions,
    }

    /// The agent for one role, such as review or fix.
    pub struct RoleOptions {
        /// The agent's name. For `review`, a list names several reviewers.
        agent: OneOrMany,
        /// The model that it uses.
        model: String,
        /// Its reasoning effort, such as `high`.
        effort: String,
        /// Appended to the role's prompt.
        prompt: String,
    }

    /// Which findings block, that is, must be fixed before the change passes.
    pub struct PolicyOptions {
        /// The lowest severity that blocks, or `never`.
        block_on: String,
        /// Also fix minor defects, if the budget allows.
        fix_minor: bool,
        /// After this many rounds have reviewed a line, new findings on it face a stricter test.
        strict_after: u32,
        /// `prototype` or `production`. On a prototype, `hardening` findings do not block.
        maturity: String,
    }

    /// A loop's limits. Durations are written as `90s`, `10m` or `2h`.
    pub struct LimitOptions {
        /// The most rounds that it may run.
        max_rounds: u32,
        /// How many reviews must read each line of the final change and leave nothing to fix.
        clean_reviews: u32,
        /// The most that it may spend, in US dollars.
        max_cost: f64,
        /// The longest that it may run. Waiting does not count.
        max_time: String,
        /// The longest that it may wait for an agent's usage limit to reset.
        max_wait: String,
        /// With `until_green`: the most times that it may push fixes.
        max_pushes: u32,
        /// With `until_green`: the longest that it may wait for CI after a push or a rerun.
        max_ci_wait: String,
        /// The longest that one run of an agent or a command may take.
        run_timeout: String,
        /// The longest that an agent may print nothing.
        idle_timeout: String,
    }
}

/// A shell command, or `false` for none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a shell command, or false for none")]
#[schemars(inline)]
pub enum Command {
    /// A command line for `sh -c`.
    Line(String),
    /// `false` turns the command off. `true` is invalid.
    Flag(bool),
}

/// A name, or a list of names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a name, or a list of names")]
#[schemars(inline)]
pub enum OneOrMany {
    /// A single name.
    One(String),
    /// A list of names.
    Many(Vec<String>),
}
