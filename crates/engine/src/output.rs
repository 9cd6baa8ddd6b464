//! What comes back from a step.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    BranchMove, CatchUp, CheckStatus, CiJob, Cost, Edit, EditedTests, ExternalReport, Failure,
    FailureKind, FileChange, LeftOut, Lines, PostedComment, Review, ReviewerResult, Revision, Sha,
    StepKey, Triage, Verification, WorkResult, WorkSnapshot, clip,
};

#[derive(Clone, Debug, PartialEq)]
pub struct StepResult {
    pub key: StepKey,
    /// How long the step ran, without any time that it was queued.
    pub took: Duration,
    pub cost: Cost,
    pub output: Result<Output, Failure>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    Review(Review),
    ReviewerResult(Box<ReviewerResult>),
    Text(String),
    WorkResult(Box<WorkResult>),
    /// An [`Action::Refresh`](crate::Action::Refresh) that hits a conflict gives `Done` instead.
    WorkSnapshot(Box<WorkSnapshot>),
    Triage(Triage),
    /// An editing agent's result. `work` is the change that git found, and is `None` if there was
    /// none.
    Edit {
        answer: Edit,
        work: Option<AgentEdit>,
        /// The conversation, if a later run can continue it.
        session: Option<String>,
    },
    Verification(Verification),
    /// The result of `setup` or the check.
    Ran(CommandRun),
    Committed(Committed),
    DiffSizes(DiffSizes),
    /// By path. A path that names no readable text file is absent.
    Sources(BTreeMap<String, SourceFile>),
    /// An [`Action::CatchUp`](crate::Action::CatchUp) that finds nothing new gives `Done` instead.
    CatchUp(Box<CatchUp>),
    TestEdits(Option<Box<TestEdits>>),
    Plan(BranchMove),
    PostedComment {
        comment: PostedComment,
        /// Why `--inline` posted nothing.
        inline_failure: Option<Failure>,
    },
    Threads {
        reports: Vec<ExternalReport>,
        /// The author of each comment that was not heard.
        ignored: Vec<String>,
        /// The ids of the threads that are resolved.
        resolved: Vec<String>,
    },
    Jobs(Vec<CiJob>),
    Reports(Vec<ExternalReport>),
    Done,
}

/// One run of `setup` or the check.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CommandRun {
    pub passed: bool,
    /// Its last lines.
    pub output: String,
    /// Why it failed, if it did.
    pub cause: Cause,
}

/// Why `setup` or the check failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    #[default]
    Unknown,
    TimedOut,
    /// The shell could not find or start a program.
    NotFound,
    /// These tests failed, and nothing else is known to have gone wrong.
    Tests(FailedTests),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedTests {
    pub names: BTreeSet<String>,
    /// How many tests passed, or 0 if that is not known.
    pub passed: u32,
    /// The check's exit status.
    pub status: Option<i32>,
    /// The tests that come after a failure did not run.
    pub stopped_early: bool,
}

/// Reads the result of `setup` or the check. An error means that the command could not be run, not
/// that the code is broken.
pub(crate) fn command_result(output: Result<Output, Failure>) -> Result<CommandRun, Failure> {
    match output {
        Ok(Output::Ran(run)) => Ok(run),
        Err(failure) if failure.kind == FailureKind::TimedOut => {
            Ok(CommandRun { passed: false, output: failure.message, cause: Cause::TimedOut })
        }
        Err(failure) => Err(failure),
        Ok(_) => Err(Failure::new(FailureKind::Other, "a command gave no result")),
    }
}

/// Why an agent's run did not give the answer that its role calls for.
pub(crate) fn describe_missing_answer(output: Result<Output, Failure>) -> String {
    output.err().map_or("no answer".into(), |failure| failure.message_and_hint())
}

/// What an editing agent left in the worktree, saved as a private commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentEdit {
    pub revision: Revision,
    /// Against the commit that the agent started at.
    pub changes: Vec<FileChange>,
    /// Why the work may not be accepted, whatever the check says.
    #[serde(rename = "objection")]
    pub reason_to_reject: Option<String>,
}

/// What a loop's work has done to existing tests and to the test runner's configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestEdits {
    pub files: Vec<String>,
    /// New test files. The check that runs without the test edits omits these too, because a new
    /// file could disable other tests. Empty unless the check passed before the work, since making
    /// it pass may require a new test.
    pub added: Vec<String>,
    /// The work without those edits.
    pub unedited: Revision,
    /// The work with its test edits reverted, except for edits to test lines that the user's branch
    /// added or changed.
    #[serde(rename = "corrected")]
    pub with_allowed_edits: Revision,
}

impl TestEdits {
    /// The files, for a message.
    pub(crate) fn file_list(&self) -> String {
        clip(&[&self.files[..], &self.added].concat().join(", "), 1000)
    }

    pub(crate) fn summary(&self, check_without_edits: CheckStatus) -> EditedTests {
        EditedTests { files: self.files.clone(), check_without_edits }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Committed {
    Made {
        revision: Revision,
        changes: Vec<FileChange>,
        /// The edits to tests in all of a fix loop's commits up to this one.
        test_edits: Option<Box<TestEdits>>,
    },
    /// A commit hook or signing failed. If a hook changed the files, `rewritten` is a commit with
    /// them.
    Refused { output: String, rewritten: Option<Sha> },
    /// The change does not apply to that commit, or changes nothing there.
    Conflict,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DiffSizes {
    /// For each diff that was asked about, the size of each part. A part takes one prompt.
    pub part_bytes: Vec<Vec<u64>>,
    /// The changed files that reviewers will not see.
    pub left_out: Vec<LeftOut>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SourceFile {
    pub text: String,
    /// The lines that the loop's fixes wrote.
    pub written_by_fixes: Vec<Lines>,
    /// The lines that are new since `Action::Read::since`. `None` means all lines.
    pub new_lines: Option<Vec<Lines>>,
}
