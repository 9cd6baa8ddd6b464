//! The decisions that an rlctl loop makes, with no I/O.
//!
//! A [`Loop`] is driven by two calls. [`Loop::next`] returns the steps to perform, and
//! [`Loop::record`] takes the result of each. Between calls the whole state can be serialized as a
//! checkpoint. After a crash, [`Loop::pending`] lists the steps that were in flight.
//!
//! Each kind of loop has a state machine, which lists the actions that it is waiting for until it
//! has their results. The control layer turns those actions into steps with keys, and handles
//! cancel, pause, caps, retries and usage limits. To retry a step, it withholds the result, so that
//! the machine asks again.

mod answer;
mod archive;
mod catch_up;
mod change;
mod control;
mod failure;
mod fix;
mod forecast;
mod gate;
mod history;
mod ledger;
mod limits;
mod machine;
mod money;
mod note;
mod operation;
mod output;
mod policy;
mod prompt;
mod reason;
mod review;
mod rules;
mod setup;
mod source;
mod step;
mod tamper;
mod text;

pub use answer::{
    Answer, Category, Claim, Edit, EditStatus, Review, ReviewDecision, Role, Severity, Triage,
    TriageDecision, Verification,
};
pub use archive::Archived;
pub use catch_up::{CatchUp, CaughtUp, MoveResult, MovedFix, ReviewedCommit};
pub use change::{ChangeKind, FileChange, Hunk, Lines, Revision, Sha};
pub use control::{
    CHECKPOINT_VERSION, Commands, DEFAULT_LIMIT_WAIT, Hook, Loop, Refusal, SettingsChange, Urgency,
};
pub use failure::{Failure, FailureKind};
pub use fix::{
    Baseline, Checker, CiJob, FixConfig, FixRequest, Inconclusive, JobState, LeftOutByCommit, Mode,
};
pub use forecast::{Basis, RESERVED_FIXES, Rate, Rates};
pub use gate::{Gate, GateDecision, GateVerdict};
pub use history::{
    CheckStatus, Delivery, EditedTests, Fix, History, LeftOut, LeftOutReason, Outcome, Pause,
    Phase, Round, State, Status, Steer,
};
pub use ledger::{
    Anchor, Finding, FindingId, FindingStatus, FixPlace, Ledger, OutsideFinding, is_repeat,
};
pub use limits::Limits;
pub use machine::LoopConfig;
pub use money::{Cost, Tokens, Usd};
pub use note::{Changes, FollowingEnd, Note, Topic, Withheld};
pub use operation::{Operation, PostedComment, PublishOptions, Published, Pushed};
pub use output::{
    AgentEdit, Cause, CommandRun, Committed, DiffSizes, FailedTests, Output, SourceFile,
    StepResult, TestEdits,
};
pub use policy::{Maturity, Policy, Threshold};
pub use prompt::{
    BLOCKED_MARKER, COMMIT_MARKER, CommandResult, DONE_MARKER, GuardedKind, InPlaceChanges,
    NewlyTrusted, PromptConfig, PromptEdit, PromptKind, PromptState, Refresh, Resolution, Turn,
    Verdict, WorkResult, WorkSnapshot, commit_subject,
};
pub use reason::{QueueProblem, Reason, RoundLimit, Spend};
pub use review::{
    Observation, PartialReview, ReviewAttempt, ReviewConfig, ReviewRecord, ReviewerResult, Route,
};
pub use rules::Rule;
pub use source::{ExternalReport, Source, ThreadSource};
pub use step::{Action, BranchMove, DiffRange, FailedTry, Job, Step, StepKey};
pub use tamper::{Content, EditedFile, Script, TamperGuard, script_texts};
pub use text::{clip, count, some_of};

/// Wall-clock time in Unix seconds.
pub type Time = i64;
