//! The tools' arguments. The calling model reads these comments.

use std::path::PathBuf;

use rlctl_protocol::{
    FixOptions, LimitOptions, LoopId, OneOrMany, ReviewOptions, RoleOptions, Scope,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::flags::unless_default;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Analyse {
    /// The absolute path of a git worktree. Its uncommitted work is analysed if it has any, else
    /// its branch.
    pub worktree: PathBuf,
    /// What to ask about the change. The default is what in it will go wrong.
    question: Option<String>,
    /// Analyse the commits since this ref, and no uncommitted work.
    base: Option<String>,
    /// `claude`, `codex`, `opencode`, `gemini` or an agent from rlctl's config. The default is another than you.
    reviewer: Option<String>,
    /// An exact model. Aliases that move, such as `opus`, are refused.
    model: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Analysis {
    /// From `analyse`. Leave it out to list this connection's last 50.
    pub id: Option<LoopId>,
    /// Wait up to this long for the end. The most is 50.
    pub wait_seconds: Option<u64>,
}

// No command, delivery or trust can be set here: those are for the user to give.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StartLoop {
    /// The absolute path of a git worktree.
    pub worktree: PathBuf,
    /// The default is the branch that is checked out there.
    branch: Option<String>,
    /// Compare with this ref. The default is where the branch's own commits begin.
    base: Option<String>,
    /// Work on the uncommitted changes, and not on the branch's commits.
    uncommitted: Option<bool>,
    /// What the reviewers should look at most.
    focus: Option<String>,
    /// Report and confirm findings, but fix nothing.
    no_fix: Option<bool>,
    max_rounds: Option<u32>,
    /// In dollars.
    max_cost: Option<f64>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FollowLoop {
    pub id: LoopId,
    /// Wait up to this long for it to end or pause. The most is 50.
    pub wait_seconds: Option<u64>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CancelLoop {
    pub id: LoopId,
}

impl Analyse {
    pub fn options(self, host: Option<&str>) -> ReviewOptions {
        let mut route = RoleOptions::default();
        route.agent = self.reviewer.map(OneOrMany::One);
        route.model = self.model;

        let mut options = ReviewOptions::default();
        options.ask = Some(true);
        options.question = self.question;
        options.base = self.base;
        options.host = host.map(Into::into);
        options.review = unless_default(route);
        options
    }
}

impl StartLoop {
    pub fn options(self) -> FixOptions {
        let mut limits = LimitOptions::default();
        limits.max_rounds = self.max_rounds;
        limits.max_cost = self.max_cost;

        let mut options = FixOptions::default();
        options.branch = self.branch;
        options.base = self.base;
        options.scope = (self.uncommitted == Some(true)).then_some(Scope::WorkingTree);
        options.focus = self.focus;
        options.no_fix = self.no_fix;
        options.limits = unless_default(limits);
        options
    }
}
