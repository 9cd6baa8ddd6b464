//! The data that the daemon passes to the store to be saved.

use std::time::Duration;

use rlctl_engine::{Cost, Failure, FindingId, Revision, Sha, StepKey, Time, Tokens, Usd};
use rlctl_protocol::{Kind, LoopId, Plan, Role};

use crate::{LedgerName, LoopRecord};

/// The facts about a loop that are set when it starts.
#[derive(Clone, Debug)]
pub struct NewLoop {
    pub uuid: String,
    pub request_id: Option<String>,
    pub kind: Kind,
    pub ledger: LedgerName,
    pub digest: Option<String>,
    /// `None` if `git_dir` is rlctl's own, for a folder with no repository.
    pub repo: Option<String>,
    pub git_dir: String,
    pub checkout: String,
    pub branch: Option<String>,
    pub base: Sha,
    pub start: Revision,
    /// The loop whose unapplied fixes this one has taken over.
    pub replaces: Option<LoopId>,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub now: Time,
    /// What the tables hold. `None` for a new loop.
    pub before: Option<LoopRecord>,
    pub after: LoopRecord,
    pub checkpoint: String,
    /// Wait until the change is on disk, so that it survives a power cut.
    pub durable: bool,
    /// Steps are in flight.
    pub busy: bool,
    pub last_key: StepKey,
    pub runs: Vec<RunChange>,
    /// The loop's settings as JSON, and as clients see them, when they are new.
    pub settings: Option<(String, Plan)>,
}

#[derive(Clone, Debug)]
pub enum RunChange {
    Started(StepKey, RunStart),
    Ended(StepKey, RunEnd),
}

#[derive(Clone, Debug)]
pub struct RunStart {
    pub round: u32,
    pub role: Role,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub finding: Option<FindingId>,
    /// What an agent's run is expected to cost at list prices.
    pub list_cost: Option<Usd>,
}

#[derive(Clone, Debug, Default)]
pub struct RunEnd {
    pub failure: Option<Failure>,
    pub cost: Cost,
    pub tokens: Option<Tokens>,
    /// The model that answered, where the agent says.
    pub model: Option<String>,
    /// The hash of a one-shot reviewer's session id.
    pub session: Option<String>,
    pub took: Duration,
}
