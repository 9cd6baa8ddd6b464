//! All that a loop needs to know, resolved once and stored with it.
//!
//! Later releases must open this JSON, so a field may be added, with a default, and never changed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rlctl_agents::Agent;
use rlctl_config::{Deliver, Settings};
use rlctl_engine::{FixBrief, Mode, Revision, Role, Sha};
use rlctl_protocol::Seat;
use rlctl_store::LedgerName;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Spec {
    pub uuid: String,
    pub target: Target,
    pub settings: Settings,
    pub mode: Mode,
    pub seats: BTreeMap<Role, Vec<Seat>>,
    /// Without their `env`, which is kept with the loop's environment.
    pub agents: BTreeMap<String, Agent>,
    pub guidelines: String,
    pub conventions: String,
    pub focus: String,
    pub commits: String,
    pub reviewed_before: Vec<Sha>,
}

/// The change that a loop works on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Target {
    pub repo: String,
    pub git_dir: PathBuf,
    /// The user's worktree in which the loop was started.
    pub checkout: PathBuf,
    pub branch: Option<String>,
    /// `start` is a snapshot of uncommitted work.
    pub uncommitted: bool,
    pub base: Revision,
    pub start: Revision,
}

impl Spec {
    pub fn brief(&self) -> FixBrief {
        let reviewers = self.seats.get(&Role::Review).into_iter().flatten();
        FixBrief {
            base: self.target.base.clone(),
            start: self.target.start.clone(),
            policy: self.settings.policy.clone(),
            reviewers: reviewers.map(|seat| seat.agent.clone()).collect(),
            mode: self.mode,
            has_setup: self.settings.setup.is_some(),
            has_check: self.settings.check.is_some(),
            apply: self.settings.deliver == Deliver::Apply,
            reviewed_before: self.reviewed_before.clone(),
        }
    }

    /// Who fills `role`. `name` picks one of a panel.
    pub fn seat(&self, role: Role, name: Option<&str>) -> Result<(&Seat, &Agent)> {
        let mut seats = self.seats.get(&role).into_iter().flatten();
        let seat = seats.find(|seat| name.is_none_or(|name| seat.agent == name));
        let found = seat.and_then(|seat| Some((seat, self.agents.get(&seat.agent)?)));
        found.ok_or_else(|| Error::failed(format!("no agent fills the role {role}")))
    }
}

impl Target {
    pub fn ledger(&self) -> LedgerName {
        LedgerName::new(&self.repo, self.branch.as_deref(), &self.checkout.to_string_lossy())
    }
}
