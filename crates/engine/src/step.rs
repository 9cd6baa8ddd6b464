//! The steps that the engine asks the daemon to perform.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{CiJob, FindingId, Outcome, Phase, Refresh, Revision, Role, Sha, Time, Usd};

/// Identifies one step of one loop, and is never reused. A retry is a new step with a new key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct StepKey(pub u32);

impl fmt::Display for StepKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub key: StepKey,
    pub round: u32,
    pub action: Action,
    /// The most that an agent run may spend.
    pub budget: Usd,
    /// The least budget with which that run is worth starting.
    #[serde(rename = "floor")]
    pub min_budget: Usd,
    /// What that run is likely to cost.
    #[serde(default)]
    pub forecast: Usd,
    pub timeout: Duration,
    /// What is left of the loop's `max_time`.
    pub time_left: Duration,
    /// On a retry, how the previous answer broke its schema.
    #[serde(rename = "complaint")]
    pub schema_error: Option<String>,
    /// The role's backup agent does this run, since the usual one is unavailable.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uses_backup: bool,
}

/// Each action names the commit that it works on, so none depends on what ran before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Agent {
        at: Sha,
        job: Job,
    },
    Setup {
        at: Revision,
    },
    Check {
        at: Revision,
    },
    /// Commits the changes in the internal snapshot commit `candidate` on top of `onto`, with the
    /// user's identity, hooks and signing.
    Commit {
        candidate: Sha,
        onto: Sha,
        message: String,
    },
    /// Measures each of these diffs up to `at`.
    #[serde(rename = "Survey")]
    MeasureDiffs {
        at: Sha,
        #[serde(default)]
        diffs: Vec<DiffRange>,
    },
    /// Reads files, with the lines that the loop wrote and those that are new `since` a commit.
    Read {
        at: Sha,
        paths: Vec<String>,
        since: Option<Sha>,
    },
    /// Updates the head without running an agent. `how` says from what: the files on disk, the
    /// branch's tip or the user's decision.
    #[serde(rename = "Gather")]
    Refresh {
        at: Sha,
        how: Refresh,
        /// The user made whatever changes there are since `at`, so they are trusted.
        by_user: bool,
    },
    /// Accepts fixes: points the git ref that holds the loop's head at `to`.
    Accept {
        to: Sha,
    },
    /// Moves the loop's fixes onto the branch's tip, if the branch has moved.
    CatchUp,
    /// Finds the edits to tests between the loop's start and `at`.
    FindTestEdits {
        at: Revision,
    },
    /// Works out how the commits `from..to` would reach the user's branch.
    PlanApply {
        from: Sha,
        to: Sha,
    },
    PlanUndo {
        applied: BranchMove,
    },
    /// Moves the user's branch, or patches their files.
    Deliver(BranchMove),
    /// Pushes to the branch's remote. The result is the remote branch's name, such as
    /// `origin/feat`.
    Push {
        commit: Sha,
    },
    /// Posts the loop's result on the pull request, with this outcome and reason.
    Comment {
        outcome: Outcome,
        reason: String,
    },
    /// Replies in each review thread whose finding has been decided, unless it has that reply.
    Reply,
    /// Reads the pull request's unresolved review threads.
    ReadThreads,
    /// Reads the CI jobs of a commit that was pushed.
    ReadJobs {
        commit: Sha,
    },
    /// Makes a report of each of these failed jobs, from its log.
    ReadLogs {
        commit: Sha,
        jobs: Vec<CiJob>,
    },
    /// Has the forge run these jobs again, unless it has done so.
    Rerun {
        commit: Sha,
        jobs: Vec<CiJob>,
    },
    Sleep {
        until: Time,
    },
    /// Gives up the worktree.
    Release,
}

impl Action {
    pub fn role(&self) -> Option<Role> {
        match self {
            Self::Agent { job, .. } => Some(job.role()),
            _ => None,
        }
    }

    /// Whether this starts a supervised subprocess in the worktree.
    pub fn runs_in_worktree(&self) -> bool {
        matches!(
            self,
            Self::Agent { .. } | Self::Setup { .. } | Self::Check { .. } | Self::Commit { .. }
        )
    }

    pub(crate) fn is_work(&self) -> bool {
        matches!(self, Self::Agent { job: Job::Work { .. }, .. })
    }

    pub(crate) fn is_sleep(&self) -> bool {
        matches!(self, Self::Sleep { .. })
    }

    pub(crate) fn phase(&self) -> Option<Phase> {
        Some(match self {
            Self::Agent { job, .. } => match job {
                Job::Review { .. } | Job::OneShotReview { .. } | Job::Ask { .. } => Phase::Review,
                Job::Triage { .. } => Phase::Triage,
                Job::Reproduce { .. } => Phase::Reproduce,
                Job::Fix { .. } => Phase::Fix,
                Job::Work { .. } => Phase::Work,
                Job::Verify { .. } | Job::Evaluate => Phase::Verify,
            },
            Self::Setup { .. } | Self::Refresh { .. } | Self::CatchUp => Phase::Setup,
            Self::Check { .. } | Self::FindTestEdits { .. } | Self::Accept { .. } => Phase::Check,
            Self::Commit { .. } => Phase::Commit,
            Self::MeasureDiffs { .. } | Self::Read { .. } => Phase::Review,
            Self::PlanApply { .. } | Self::PlanUndo { .. } | Self::Deliver(_) => Phase::Deliver,
            Self::Push { .. } | Self::Comment { .. } | Self::Reply => Phase::Deliver,
            Self::ReadThreads
            | Self::ReadJobs { .. }
            | Self::ReadLogs { .. }
            | Self::Rerun { .. } => Phase::Poll,
            Self::Release => Phase::Cleanup,
            Self::Sleep { .. } => return None,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Job {
    /// `review_index` counts the reviews of its round, and `part` the parts of the diff, from 0.
    Review {
        #[serde(rename = "seat")]
        review_index: u32,
        reviewer: String,
        part: u32,
        #[serde(default)]
        diff: DiffRange,
        /// The size of this part.
        #[serde(default)]
        bytes: u64,
    },
    /// `route` is an index into `ReviewConfig::routes`.
    #[serde(rename = "Opine")]
    OneShotReview {
        route: u32,
        part: u32,
        #[serde(default)]
        diff: DiffRange,
        #[serde(default)]
        bytes: u64,
    },
    Ask {
        part: u32,
        #[serde(default)]
        diff: DiffRange,
        #[serde(default)]
        bytes: u64,
    },
    Triage {
        finding: FindingId,
    },
    Reproduce {
        finding: FindingId,
        #[serde(rename = "setback")]
        failed_try: Option<FailedTry>,
    },
    /// The fix will be committed on `onto`. With `--prove`, the run starts from `onto` plus the new
    /// test.
    Fix {
        finding: FindingId,
        onto: Sha,
        #[serde(rename = "setback")]
        failed_try: Option<FailedTry>,
        /// Why triage confirmed the finding.
        #[serde(default)]
        evidence: String,
        /// The conversation in which this round's earlier fixes were made.
        #[serde(default)]
        resume: Option<String>,
    },
    /// Judges the change from `before` to the commit that it runs at.
    Verify {
        finding: FindingId,
        before: Sha,
    },
    /// A prompt loop's round, in a new conversation or the one to `resume`.
    Work {
        resume: Option<String>,
    },
    /// Judges the work by the user's criteria.
    Evaluate,
}

impl Job {
    pub fn role(&self) -> Role {
        match self {
            Self::Review { .. } | Self::OneShotReview { .. } => Role::Review,
            Self::Ask { .. } => Role::Ask,
            Self::Triage { .. } => Role::Triage,
            Self::Reproduce { .. } => Role::Reproduce,
            Self::Fix { .. } => Role::Fix,
            Self::Verify { .. } | Self::Evaluate => Role::Verify,
            Self::Work { .. } => Role::Work,
        }
    }

    /// The size of the part of the diff that the run is to review.
    pub fn diff_bytes(&self) -> u64 {
        match self {
            Self::Review { bytes, .. }
            | Self::OneShotReview { bytes, .. }
            | Self::Ask { bytes, .. } => *bytes,
            _ => 0,
        }
    }

    /// The conversation that the run is to continue.
    pub fn resume(&self) -> Option<&str> {
        match self {
            Self::Work { resume } | Self::Fix { resume, .. } => resume.as_deref(),
            _ => None,
        }
    }

    pub fn finding(&self) -> Option<FindingId> {
        match self {
            Self::Review { .. }
            | Self::OneShotReview { .. }
            | Self::Ask { .. }
            | Self::Work { .. }
            | Self::Evaluate => None,
            Self::Triage { finding }
            | Self::Reproduce { finding, .. }
            | Self::Fix { finding, .. }
            | Self::Verify { finding, .. } => Some(*finding),
        }
    }
}

/// Which changes a review reads, and in parts of what size.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DiffRange {
    /// Only what differs from this commit, which has been reviewed. `None` is the whole change.
    pub since: Option<Sha>,
    /// `None` is the usual size.
    pub max_part_bytes: Option<u64>,
}

impl DiffRange {
    /// If a model refuses even a part of this size, the diff is not what makes the prompt too long.
    const MIN_PART_BYTES: u64 = 4 << 10;

    /// The new limit on a part's size, once a model has refused a part of `refused_bytes`.
    pub(crate) fn halve(limit: Option<u64>, refused_bytes: u64) -> Option<u64> {
        let half = Some(refused_bytes / 2).filter(|half| *half >= Self::MIN_PART_BYTES);
        limit.into_iter().chain(half).min()
    }
}

/// Why the previous try was rolled back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedTry {
    pub why: String,
    /// The output of the check or hook that refused it.
    pub output: Option<String>,
    /// The commit that holds the work of that try.
    pub work: Option<Sha>,
}

/// A move of the user's branch or detached HEAD. `from == to` means that there is nothing to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BranchMove {
    pub from: Sha,
    pub to: Sha,
    /// The commits were rebased onto newer commits, so the check has not run on `to`.
    pub replayed: bool,
}

impl BranchMove {
    /// A move to a commit that already existed.
    pub fn plain(from: &Sha, to: &Sha) -> Self {
        Self { from: from.clone(), to: to.clone(), replayed: false }
    }

    /// A move to commits that were made anew on top of `from`.
    pub fn replay(from: &Sha, to: Sha) -> Self {
        Self { replayed: to != *from, from: from.clone(), to }
    }
}
