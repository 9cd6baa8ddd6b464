//! Exit codes.

use rlctl_protocol::{Error, ErrorKind, Kind, Loop, Outcome, State};

use crate::show::leaves_branch_unreviewed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    FindingsRemain = 1,
    BadInput = 2,
    Capped = 3,
    Paused = 4,
    Failed = 5,
    Cancelled = 6,
    Unfinished = 7,
}

impl Exit {
    pub fn of_loop(summary: &Loop) -> Self {
        match &summary.outcome {
            None if summary.state == State::Paused => Self::Paused,
            None => Self::Unfinished,
            Some(Outcome::Converged | Outcome::Approved | Outcome::Completed) => Self::Success,
            Some(Outcome::ChangesRequested | Outcome::Unresolved | Outcome::Stalled) => {
                Self::FindingsRemain
            }
            Some(Outcome::RoundCap | Outcome::CostCap | Outcome::TimeCap) => Self::Capped,
            Some(Outcome::Cancelled) => Self::Cancelled,
            // An outcome that this version does not know counts as a failure.
            Some(_) => Self::Failed,
        }
    }

    /// Like [`Self::of_loop`], but fails if a requested apply or push did not happen, or if the
    /// verdict of a fix loop that is not pinned does not cover the code as it is now.
    pub fn of_wait(summary: &Loop) -> Self {
        let is_due = (summary.plan.apply && !summary.applied)
            || (summary.plan.push && summary.pushed_to.is_none());
        let is_undelivered = is_due && summary.changed && summary.plan.in_place.is_none();
        let is_behind = summary.kind == Kind::Fix && summary.stale && !summary.plan.pinned;
        match Self::of_loop(summary) {
            Self::Success if summary.discarded && summary.changed && !summary.applied => {
                Self::Cancelled
            }
            Self::Success if is_undelivered || is_behind => Self::Failed,
            exit => exit,
        }
    }

    /// Like [`Self::of_wait`], but about the whole branch: a loop that made only the fixes that the
    /// user asked for does not pass for the rest.
    pub fn of_branch(summary: &Loop) -> Self {
        match Self::of_wait(summary) {
            Self::Success if summary.plan.only_requested && summary.tally.blocking > 0 => {
                Self::FindingsRemain
            }
            Self::Success if leaves_branch_unreviewed(summary) => Self::Failed,
            exit => exit,
        }
    }

    pub fn of_error(error: &Error) -> Self {
        match error.kind {
            ErrorKind::InvalidInput
            | ErrorKind::InvalidConfig
            | ErrorKind::NotARepository
            | ErrorKind::NothingToReview
            | ErrorKind::BranchBusy
            | ErrorKind::AgentUnavailable
            | ErrorKind::Disabled
            | ErrorKind::NotFound
            | ErrorKind::InvalidState => Self::BadInput,
            ErrorKind::DailyLimit => Self::Capped,
            _ => Self::Failed,
        }
    }
}
