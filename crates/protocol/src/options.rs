//! What a caller may set for one loop. Names, nesting and units are those of the config file.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Kind, Scope};

/// The options of one kind of loop.
pub trait Kinded: Serialize {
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
        /// The default is the branch checked out at `cwd`.
        branch: String,
        /// Fetch the pull request of this number, and work on it in place of a branch.
        pr: u64,
        base: String,
        scope: Scope,
        check: Command,
        setup: Command,
        copy: Vec<String>,
        allow: Vec<String>,
        protect: Vec<String>,
        exclude: Vec<String>,
        /// `keep`, `apply` or `push`.
        deliver: String,
        /// Post the account on the pull request at the end.
        comment: bool,
        agent: String,
        /// For the roles that `agent` fills.
        model: String,
        /// For the roles that `agent` fills.
        effort: String,
        review: RoleOptions,
        triage: RoleOptions,
        verify: RoleOptions,
        fix: RoleOptions,
        work: RoleOptions,
        policy: PolicyOptions,
        limits: LimitOptions,
        /// What the reviewers should look at most.
        focus: String,
        /// A file to use in place of the project's review guidelines, relative to `cwd`.
        guidelines: PathBuf,
        /// Review and triage only.
        no_fix: bool,
        /// Reproduce each finding with a failing test before fixing it.
        prove: bool,
        /// With `no_fix`, review again even if this commit has a stored verdict.
        fresh: bool,
        /// Take `.review-loop/` from the change under review, not from its base.
        trust_config: bool,
    }

    /// The options of a one-shot review. Paths are relative to `cwd`.
    pub struct ReviewOptions {
        /// The default is `auto`.
        scope: Scope,
        base: String,
        /// Files to review.
        artifacts: Vec<PathBuf>,
        /// Files that the reviewer should know.
        context: Vec<PathBuf>,
        focus: String,
        guidelines: PathBuf,
        /// Argue against the work's main assumption.
        counter: bool,
        /// Get an `answer` in free text from a reviewer with no tools, and no decision.
        ask: bool,
        /// What to ask. It implies `ask`.
        question: String,
        /// `claude` or `codex`, if the caller runs inside one. The default comes from `env`.
        host: String,
        review: RoleOptions,
        policy: PolicyOptions,
        limits: LimitOptions,
        exclude: Vec<String>,
        trust_config: bool,
    }

    /// The options of an `until`, `every` or `queue` loop. Each refuses those of the others.
    pub struct PromptOptions {
        /// For `until` and `every`.
        prompt: String,
        /// For `until`: what a read-only agent must find to be true.
        evaluate: String,
        /// For `every`: a duration.
        interval: String,
        /// For `every`: keep to a fixed clock.
        fixed: bool,
        /// For `queue`.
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
        check: Command,
        setup: Command,
        copy: Vec<String>,
        allow: Vec<String>,
        protect: Vec<String>,
        deliver: String,
        agent: String,
        model: String,
        effort: String,
        work: RoleOptions,
        verify: RoleOptions,
        /// Here `max_rounds` stands for the config's `max_prompt_rounds`.
        limits: LimitOptions,
    }

    /// Who fills one role.
    pub struct RoleOptions {
        /// For `review`, a list makes a panel.
        agent: OneOrMany,
        model: String,
        effort: String,
        /// Appended to the role's prompt.
        prompt: String,
    }

    /// What may block.
    pub struct PolicyOptions {
        block_on: String,
        /// Fix minor defects from spare budget.
        fix_minor: bool,
        strict_after: u32,
        maturity: String,
    }

    /// Caps. Durations read `90s`, `10m` or `2h`.
    pub struct LimitOptions {
        max_rounds: u32,
        clean_reviews: u32,
        /// Dollars.
        max_cost: f64,
        max_time: String,
        max_wait: String,
        run_timeout: String,
        idle_timeout: String,
    }
}

/// A shell command, or `false` for none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a shell command, or false for none")]
#[schemars(inline)]
pub enum Command {
    Line(String),
    Flag(bool),
}

/// A name, or a list of names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a name, or a list of names")]
#[schemars(inline)]
pub enum OneOrMany {
    One(String),
    Many(Vec<String>),
}
