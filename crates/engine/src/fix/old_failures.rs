//! What a fix is held to when the check fails on the branch's base too: no new failures.

use derive_more::Display;
use serde::{Deserialize, Serialize};

use crate::text::some_of;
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
        "rlctl cannot tell from its output that only old tests fail. Mend it, or if it names no \
         tests, have it write JUnit XML in the worktree"
    )]
    NoNames,
    #[display("on the base it gives no complete list of the failing tests")]
    NoNamesOnBase,
    #[display(
        "it stops at a failure, so the rest of it does not run. Have it run all: use a flag such \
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
                let names = &branch.names & &base.names;
                let status = branch.status.filter(|_| names == branch.names);
                Self::OnBase(FailedTests { names, status, ..branch.clone() })
            }
            (Cause::Tests(branch), _) => Self::OnBranch(branch.clone()),
            // The base got as far as running its tests, so the branch has made things worse.
            (_, Cause::Tests(base)) => Self::OnBase(FailedTests { passed: 0, ..base.clone() }),
            _ => Self::Unnamed,
        }
    }

    /// The status of a failed check, unless it has a new failure.
    pub fn excuse(&self, cause: &Cause) -> Option<CheckStatus> {
        match (self, cause) {
            (_, Cause::TimedOut) => None,
            (Self::Unnamed, _) => Some(CheckStatus::Unchecked),
            (Self::OnBase(old) | Self::OnBranch(old), Cause::Tests(now))
                if what_is_new(old, now).is_none() =>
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
        what_is_new(old, now).map(|new| format!("rlctl: {new}"))
    }
}

/// What is worse `now`, if anything.
fn what_is_new(old: &FailedTests, now: &FailedTests) -> Option<String> {
    let new: Vec<_> = now.names.difference(&old.names).cloned().collect();
    if !new.is_empty() {
        return Some(format!("the new failures are {}", some_of(&new)));
    }
    // A part of the project may have failed to build.
    if now.passed < old.passed {
        return Some(format!("only {} tests passed, and {} did before", now.passed, old.passed));
    }
    // Some runners exit with the number of failures, so this holds only for the same tests.
    let (before, after) = old.status.zip(now.status).filter(|_| now.names == old.names)?;
    (before != after).then(|| format!("the check exits with {after}, and did with {before} before"))
}
