//! Every decision that an rlctl loop makes, with no I/O.
//!
//! A [`Loop`] is driven by two calls. [`Loop::next`] hands out the steps to perform, and
//! [`Loop::record`] takes the result of each. Between calls the whole state can be serialized, and
//! [`Loop::pending`] names the steps that were in flight, so recovery is the same path again.
//!
//! Inside, a machine says which actions it is waiting for, and repeats itself until it has their
//! results. The control layer alone turns actions into keyed steps, and alone handles cancel,
//! pause, caps, retries and usage limits: to retry, it just keeps a result from the machine.

mod account;
mod answer;
mod archive;
mod change;
mod control;
mod failure;
mod fix;
mod forecast;
mod gate;
mod ledger;
mod limits;
mod machine;
mod money;
mod output;
mod policy;
mod prompt;
mod review;
mod rules;
mod step;
mod tamper;
mod text;

pub use account::{
    Book, CheckStatus, Delivery, EditedTests, Fix, Gap, LeftOut, Outcome, Pause, Phase, Round,
    State, Status, Steer,
};
pub use answer::{
    Answer, Category, Claim, Edit, EditStatus, Review, ReviewDecision, Role, Severity, Triage,
    TriageDecision, Verification,
};
pub use archive::Archived;
pub use change::{ChangeKind, FileChange, Hunk, Lines, Revision, Sha};
pub use control::{
    Amendment, CHECKPOINT_VERSION, Commands, Errand, Hook, Loop, Posted, Pushed, Refusal, Shared,
    Sharing, Urgency,
};
pub use failure::{Failure, FailureKind};
pub use fix::{FixBrief, Mode, Unseen};
pub use forecast::{Basis, FEW_FIXES, Rate, Rates};
pub use gate::{Case, Gate, Passage};
pub use ledger::{Anchor, DROPPED, Finding, FindingId, FindingStatus, Ledger};
pub use limits::Limits;
pub use machine::Brief;
pub use money::{Cost, Tokens, Usd};
pub use output::{Committed, Output, Source, StepResult, Survey, TestEdits, Work};
pub use policy::{Maturity, Policy, Threshold};
pub use prompt::{
    Agenda, BLOCKED_MARKER, Checked, DONE_MARKER, Gather, Pace, PromptBrief, REJECTION, Rewrite,
    Settlement, Sight, Suspect, Turn, Verdict, Watchlist, Worked,
};
pub use review::{Attempt, Heard, Observation, Opinion, Remains, ReviewBrief, Route};
pub use rules::Rule;
pub use step::{Action, DiffRange, Job, Move, Setback, Step, StepKey};
pub use tamper::{Content, EditedFile, Guard, Script};
pub use text::{clip, count};

/// Wall-clock time in Unix seconds.
pub type Time = i64;
