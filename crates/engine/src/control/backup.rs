//! Hands a role's runs to its backup agent while the usual agent is unavailable.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Action, Job, Role, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Backups {
    /// The name of each role's backup agent.
    agents: BTreeMap<Role, String>,
    /// The usual agents that are unavailable, and when each is to be tried again.
    unavailable: Vec<(UsualAgent, Time)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct UsualAgent {
    role: Role,
    /// Each reviewer of a panel is replaced separately.
    reviewer: Option<String>,
}

impl UsualAgent {
    fn of(action: &Action) -> Option<Self> {
        let reviewer = match action {
            Action::Agent { job: Job::Review { reviewer, .. }, .. } => Some(reviewer.clone()),
            _ => None,
        };
        Some(Self { role: action.role()?, reviewer })
    }
}

impl Backups {
    pub fn new(agents: BTreeMap<Role, String>) -> Self {
        Self { agents, unavailable: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.agents.is_empty()
    }

    /// The name of the backup agent for `action`, if its role has one.
    pub fn agent_for(&self, action: &Action) -> Option<&String> {
        self.agents.get(&action.role()?)
    }

    /// Has the backup agent do actions like this one, up to the time `until`.
    pub fn take_over(&mut self, action: &Action, until: Time) {
        let Some(usual) = UsualAgent::of(action) else { return };
        self.unavailable.retain(|(known, _)| *known != usual);
        self.unavailable.push((usual, until));
    }

    /// When the usual agent for `action` is to be tried again. `None` if it is available.
    pub fn needed_until(&self, action: &Action) -> Option<Time> {
        let usual = UsualAgent::of(action)?;
        self.unavailable.iter().find(|(known, _)| *known == usual).map(|(_, until)| *until)
    }

    /// Gives their work back to the usual agents whose time has come.
    pub fn hand_back(&mut self, now: Time) {
        self.unavailable.retain(|(_, until)| *until > now);
    }

    /// `action` as its backup agent has done it, so that a review's findings carry that name.
    pub fn as_done_by_backup(&self, action: &Action) -> Action {
        let mut done = action.clone();
        if let Action::Agent { job: Job::Review { reviewer, .. }, .. } = &mut done
            && let Some(backup) = self.agent_for(action)
        {
            reviewer.clone_from(backup);
        }
        done
    }
}
