//! The numbered events that subscribers follow.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::sent::sent;
use crate::{Cost, Finding, Loop, LoopId, Outcome, Pause, Phase, Round, Run, State};

sent! {
    /// Something that happened to a loop.
    pub struct Event {
        /// Rises across the whole daemon.
        pub seq: u64,
        #[serde(rename = "loop")]
        pub loop_id: LoopId,
        /// Unix seconds.
        pub time: i64,
        /// `progress` and `ended` carry a Progress, `finding` a Finding, `run` a Run, `round` a prompt
        /// loop's finished Round and `note` a
        /// `text`. `ended` is the last event of a loop that is done.
        #[serde(rename = "type")]
        pub kind: String,
        pub data: serde_json::Value,
    }

    /// The part of a loop that changes as it runs.
    pub struct Progress {
        pub state: State,
        pub phase: Option<Phase>,
        pub outcome: Option<Outcome>,
        pub pause: Option<Pause>,
        pub reason: Option<String>,
        pub round: u32,
        pub cost: Cost,
        pub waiting_until: Option<i64>,
    }
}

impl From<&Loop> for Progress {
    fn from(it: &Loop) -> Self {
        let Loop { state, phase, outcome, pause, reason, round, cost, waiting_until, .. } =
            it.clone();
        Self { state, phase, outcome, pause, reason, round, cost, waiting_until }
    }
}

/// An event's `data`, by its type.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum EventData {
    Progress(Progress),
    Ended(Progress),
    Finding(Box<Finding>),
    Run(Box<Run>),
    Round(Box<Round>),
    Note(String),
}

impl Event {
    pub fn is_last(&self) -> bool {
        self.kind == "ended"
    }

    /// `None` for a type that this version does not know.
    pub fn parsed(&self) -> Option<EventData> {
        let data = &self.data;
        match self.kind.as_str() {
            "progress" => Progress::deserialize(data).ok().map(EventData::Progress),
            "ended" => Progress::deserialize(data).ok().map(EventData::Ended),
            "finding" => Box::deserialize(data).ok().map(EventData::Finding),
            "run" => Box::deserialize(data).ok().map(EventData::Run),
            "round" => Box::deserialize(data).ok().map(EventData::Round),
            "note" => data["text"].as_str().map(|text| EventData::Note(text.into())),
            _ => None,
        }
    }
}
