//! The numbered events that subscribers follow.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::sent::sent;
use crate::{Cost, Finding, Loop, LoopId, Outcome, Pause, Phase, Round, Run, State};

sent! {
    /// Something that happened to a loop.
    pub struct Event {
        /// The event's number. A later event has a higher one, across all loops.
        pub seq: u64,
        /// The loop that it happened to.
        #[serde(rename = "loop")]
        pub loop_id: LoopId,
        /// When it happened, in Unix seconds.
        pub time: i64,
        /// `progress`, `finding`, `run`, `round`, `note`, or `ended` for a loop's last event.
        #[serde(rename = "type")]
        pub kind: String,
        /// A Progress for `progress` and `ended`, a Finding for `finding`, a Run for `run`, a Round
        /// for `round`, and an object with a `text` for `note`.
        pub data: serde_json::Value,
    }

    /// The part of a loop that changes as it runs.
    pub struct Progress {
        /// Whether the loop is running, waiting, paused or done.
        pub state: State,
        /// The step that it is working on, if any.
        pub phase: Option<Phase>,
        /// Set once the state is `done`.
        pub outcome: Option<Outcome>,
        /// Set while the state is `paused`.
        pub pause: Option<Pause>,
        /// Why it ended, is paused or is waiting, in words for the user.
        pub reason: Option<String>,
        /// The current or last round, counted from 1.
        pub round: u32,
        /// What its agents have cost so far.
        pub cost: Cost,
        /// When a waiting loop will continue, in Unix seconds.
        pub waiting_until: Option<i64>,
    }
}

impl From<&Loop> for Progress {
    fn from(progress: &Loop) -> Self {
        let Loop { state, phase, outcome, pause, reason, round, cost, waiting_until, .. } =
            progress.clone();
        Self { state, phase, outcome, pause, reason, round, cost, waiting_until }
    }
}

/// An event's `data`, by its type.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum EventData {
    /// The loop's state, phase, round or cost changed.
    Progress(Progress),
    /// The loop ended.
    Ended(Progress),
    /// A finding was reported, or changed.
    Finding(Box<Finding>),
    /// A run started or ended.
    Run(Box<Run>),
    /// A prompt loop finished a round.
    Round(Box<Round>),
    /// A remark for the user.
    Note(String),
}

impl Event {
    /// Whether this event says that its loop has ended.
    pub fn is_last(&self) -> bool {
        self.kind == "ended"
    }

    /// The event's `data` as a typed value. `None` for a type that this version does not know.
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
