//! What many loops came to.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Cost;
use crate::sent::sent;

sent! {
    /// The last days' loops, added up in three ways. A loop and its findings count on the day that
    /// it started, and a run's cost on the day that it ended, as for the daily limit.
    pub struct Report {
        pub total: Figures,
        /// Every day of the period, oldest first, in the daemon's time zone.
        pub days: Vec<Figures>,
        /// The costliest first.
        pub repos: Vec<Figures>,
        /// The costliest first. An agent has the loops and rounds in which it ran, the cost of its
        /// own runs, and the findings that it reported.
        pub agents: Vec<Figures>,
    }

    /// One row of a report. A finding that several loops of a branch met counts once.
    #[derive(Default)]
    #[serde(default)]
    pub struct Figures {
        /// A date, a repository's folder or an agent. Null for the total, and for no repository.
        pub name: Option<String>,
        pub loops: u32,
        /// How many ended with each outcome. The rest have not ended.
        pub outcomes: BTreeMap<String, u32>,
        pub rounds: u32,
        pub cost: Cost,
        pub fixed: u32,
        pub rejected: u32,
        /// The findings whose fix the user dropped.
        pub dropped: u32,
    }
}
