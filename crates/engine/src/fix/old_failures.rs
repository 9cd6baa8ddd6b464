//! What a fix is held to when the check fails on the branch's base too: no new failures.

use derive_more::Display;
use serde::{Deserialize, Serialize};

use crate::{Cause, CheckStatus, FailedTests};

/// The failures that were there before the loop, and that no fix is blamed for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum OldFailures {
    /// These tests fail on the base too.
    OnBase(FailedTests),
    /// These tests fail on the branch, and it is not known whether they fail on the base.
    OnBranch(FailedTests),
    /// No tests are named, so any failure may be an old one.
    Unnamed,
}

/// Why a failing check cannot show that there are no new failures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inconclusive {
    #[display(
        "rlctl cannot tell from its output which tests fail. Have it write JUnit XML in the \
         worktree, or mend it"
    )]
    NoNames,
    #[display("on the base it gives no complete list of the failing tests")]
    NoNamesOnBase,
    #[display(
        "it stops at a failure, so later tests do not run. Have it run them all: use a flag such \
         as cargo's `--no-fail-fast` or pytest's `--continue-on-collection-errors`, and put no \
         `&&` after a test command"
    )]
    StopsEarly,
}

impl OldFailures {
    /// From why the check fails on the branch and on its base.
    pub fn between(on_branch: &Cause, on_base: &Cause) -> Self {
        match (on_branch, on_base) {
            (Cause::Tests(branch), Cause::Tests(base))
                if !base.stopped_early || branch.names.is_subset(&base.names) =>
            {
                // A test that the branch has mended must not fail again.
                Self::OnBase(FailedTests { names: &branch.names & &base.names, ..branch.clone() })
            }
            (Cause::Tests(branch), _) => Self::OnBranch(branch.clone()),
            // The base got as far as running its tests, so the branch has made things worse.
            (_, Cause::Tests(base)) => Self::OnBase(FailedTests { ran: 0, ..base.clone() }),
            _ => Self::Unnamed,
        }
    }

    /// The status of a failed check, unless it has a new failure.
    pub fn excuse(&self, cause: &Cause) -> Option<CheckStatus> {
        match (self, cause) {
            (_, Cause::TimedOut) => None,
            (Self::Unnamed, _) => Some(CheckStatus::Unchecked),
            // If fewer tests ran, a part of the project may have failed to build.
            (Self::OnBase(old) | Self::OnBranch(old), Cause::Tests(now))
                if now.names.is_subset(&old.names) && now.ran >= old.ran =>
            {
                Some(match self.doubt(cause) {
                    None => CheckStatus::NoNewFailures,
                    Some(_) => CheckStatus::Unchecked,
                })
            }
            _ => None,
        }
    }

    /// Why a check that failed for this `cause` may hide a new failure.
    pub fn doubt(&self, cause: &Cause) -> Option<Inconclusive> {
        match (self, cause) {
            (Self::Unnamed, _) => Some(Inconclusive::NoNames),
            (_, Cause::Tests(now)) if now.stopped_early => Some(Inconclusive::StopsEarly),
            (Self::OnBranch(_), _) => Some(Inconclusive::NoNamesOnBase),
            (Self::OnBase(_), _) => None,
        }
    }

    /// A last line for the output of a check that is not excused, since that output also shows the
    /// old failures.
    pub fn describe_new(&self, cause: &Cause) -> Option<String> {
        let (Self::OnBase(old) | Self::OnBranch(old), Cause::Tests(now)) = (self, cause) else {
            return None;
        };
        let new: Vec<_> = now.names.difference(&old.names).cloned().collect();
        Some(if new.is_empty() {
            format!("rlctl: only {} tests ran, and {} did before", now.ran, old.ran)
        } else {
            format!("rlctl: the new failures are {}", crate::text::some_of(&new))
        })
    }
}
