//! Every decision that an rlctl loop makes, with no I/O.

mod answer;
mod change;
mod failure;
mod limits;
mod money;
mod policy;

pub use answer::{
    Answer, Category, Claim, Edit, EditStatus, Review, ReviewDecision, Role, Severity, Triage,
    TriageDecision, Verification,
};
pub use change::{ChangeKind, FileChange, Hunk, Lines, Sha};
pub use failure::{Failure, FailureKind};
pub use limits::Limits;
pub use money::{Cost, Tokens, Usd};
pub use policy::{Maturity, Policy, Threshold};
