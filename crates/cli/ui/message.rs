//! The dashboard model's inputs (messages) and outputs (effects).

use crossterm::event::KeyEvent;
use rlctl_protocol::method::{self, LogPage};
use rlctl_protocol::{Cost, Error, Event, FixOptions, Loop, LoopId, LoopResult};

use crate::Result;

/// How many of a transcript's last bytes are read at first.
pub const TAIL: u64 = 512 << 10;

#[derive(Debug)]
pub enum Message {
    Key(KeyEvent),
    Paste(String),
    Resize(u16, u16),
    /// Something may have changed that no event tells of, such as a branch or the date.
    Refresh,
    /// The dashboard has the screen again.
    Back(Result<()>),
    Located(Result<Place>),
    Contact(bool),
    /// Why a try to regain contact failed.
    Unreachable(Error),
    Event(Event),
    Answer(Query, Result<Answer>),
    Acted(Result<Done>),
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    Ask(Query),
    Act(Action),
    /// Makes sure that the file there is the loop's branch's.
    Locate(Place),
    Open(Place),
    /// Repaints the screen, and if contact is lost, tries for it at once.
    Redraw,
    Suspend,
    Quit,
}

/// A call that only reads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Query {
    Loops,
    Today,
    /// Where a new loop would start.
    Here,
    Status(LoopId),
    LoopResult(LoopId),
    /// `head` is part of the query so that a new commit causes a new fetch.
    Diff {
        id: LoopId,
        change: Change,
        head: Option<String>,
    },
    /// With no `offset`, the transcript's [`TAIL`].
    Log {
        id: LoopId,
        run: u32,
        offset: Option<u64>,
    },
}

#[derive(Debug)]
pub enum Answer {
    Loops(Vec<Loop>),
    Today(Cost),
    /// Such as `feat in shop`.
    Here(Option<String>),
    Status(Box<Loop>),
    LoopResult(Box<LoopResult>),
    Diff(String),
    Log(LogPage),
}

/// A part of a loop's work.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    #[default]
    All,
    /// The fix of the finding with this id.
    Fix(String),
    Round(u32),
}

/// A call that changes something. The environment is filled in when it is made.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Start(Box<FixOptions>),
    Pause(method::PauseLoop),
    Resume(Box<method::Resume>),
    Edit(Box<method::Edit>),
    Steer(method::Steer),
    Dismiss(method::Dismiss),
    Cancel(LoopId),
    Apply(LoopId),
    Undo(LoopId),
    Drop(LoopId, String),
    Discard(LoopId),
    /// Fixes the finding with this id.
    Fix(LoopId, String),
    /// Fixes a problem that the user has described, on the loop's branch.
    FixOwn(LoopId, String),
}

/// The result of an action.
#[derive(Debug)]
pub struct Done {
    pub summary: Box<Loop>,
    pub words: String,
    /// The action may have started the loop, so the dashboard shows it.
    pub is_new: bool,
}

/// Where a finding is.
#[derive(Debug, PartialEq)]
pub struct Place {
    pub checkout: String,
    pub branch: Option<String>,
    /// The path as the reviewer gave it, which is not trusted.
    pub file: String,
    pub line: Option<u32>,
    /// The loop whose unapplied changes `line` refers to, if any.
    pub unapplied: Option<LoopId>,
}
