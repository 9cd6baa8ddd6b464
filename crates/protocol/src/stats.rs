//! What many loops came to.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::sent::sent;
use crate::{Cost, SourceKind};

sent! {
    /// The last days' loops, added up in several ways. A loop and its findings count on the day that
    /// it started, and a run's cost on the day that it ended, as for the daily limit.
    pub struct Report {
        /// The sum over the whole period.
        pub total: Figures,
        /// Every day of the period, oldest first, in the daemon's time zone.
        pub days: Vec<Figures>,
        /// One row for each repository, the costliest first.
        pub repos: Vec<Figures>,
        /// One row for each agent, the costliest first. It counts the loops and rounds in which the
        /// agent ran, the cost of its own runs, and the findings that it reported.
        pub agents: Vec<Figures>,
        /// One row for each source of findings, the busiest first.
        #[serde(default)]
        pub sources: Vec<SourceFigures>,
    }

    /// What became of the findings of one reviewer, tool, bot, person or CI job.
    pub struct SourceFigures {
        /// What kind of source it is.
        pub kind: SourceKind,
        /// Its name. Null for the user.
        pub name: Option<String>,
        /// How many findings it reported. Some are neither confirmed nor rejected, such as a question.
        pub findings: u32,
        /// How many turned out to be real, whether they were fixed or not.
        pub confirmed: u32,
        /// How many triage found to be false.
        pub rejected: u32,
    }

    /// One row of a report. A finding that several loops of a branch met counts once.
    #[derive(Default)]
    #[serde(default)]
    pub struct Figures {
        /// A date, a repository's folder or an agent. Null for the total, and for no repository.
        pub name: Option<String>,
        /// The number of loops started.
        pub loops: u32,
        /// How many ended with each outcome. The rest have not ended.
        pub outcomes: BTreeMap<String, u32>,
        /// The number of rounds that they ran.
        pub rounds: u32,
        /// What their agents cost.
        pub cost: Cost,
        /// The number of findings that were fixed.
        pub fixed: u32,
        /// The number of findings that triage found to be false.
        pub rejected: u32,
        /// The findings whose fix the user dropped.
        pub dropped: u32,
    }
}
