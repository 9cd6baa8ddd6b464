//! A loop's status and history. Unlike a machine's private state, these are stored in the
//! database's tables.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::text::string_enum;
use crate::{
    Archived, BranchMove, CaughtUp, Changes, Cost, FindingId, Ledger, Note, PromptState, Published,
    Reason, ReviewRecord, Revision, Sha, Time, Topic, Turn, Verdict,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    pub state: State,
    pub phase: Option<Phase>,
    pub outcome: Option<Outcome>,
    pub pause: Option<Pause>,
    pub reason: Option<Reason>,
    pub waiting_until: Option<Time>,
    pub cost: Cost,
    pub running_time: Duration,
}

string_enum! {
    pub enum State { Queued, Running, Waiting, Paused, Done }
}

string_enum! {
    pub enum Phase { Setup, Check, Review, Triage, Reproduce, Fix, Work, Verify, Commit, Deliver, Poll, Cleanup }
}

string_enum! {
    pub enum Outcome {
        Converged, Approved, Completed, ChangesRequested, Unresolved, Stalled, RoundCap, CostCap,
        TimeCap, Failed,
        /// No reviewer of a one-shot review gave a usable answer.
        Unavailable,
        /// The answer of a one-shot review was not valid, but it reported blocking findings.
        InvalidReviewEvidence,
        Cancelled,
    }
}

impl Outcome {
    pub fn can_resume(self) -> bool {
        matches!(self, Self::RoundCap | Self::CostCap | Self::TimeCap | Self::Failed)
    }
}

string_enum! {
    pub enum Pause {
        User, NeedsLogin, CheckBroken, NoProgress, ProtectedPath, AgentBlocked,
        /// `--ask` pauses a prompt loop after each round.
        Ask,
        Conflict,
        /// A commit could not be signed.
        Signing,
    }
}

/// The history of one loop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// The last accepted commit.
    pub head: Revision,
    /// The check's result on `head`.
    pub check: CheckStatus,
    pub ledger: Ledger,
    pub rounds: Vec<Round>,
    /// The accepted fixes between the loop's start and its head, oldest first.
    pub fixes: Vec<Fix>,
    /// Older fixes, which were already on the branch when the loop caught up with it.
    #[serde(default)]
    pub fixes_on_branch: Vec<Fix>,
    /// Set once a fix loop has caught up with its branch, or taken over from an earlier loop.
    #[serde(default)]
    pub caught_up: Option<CaughtUp>,
    /// With `--follow`: once the loop has ended, the branch's next commit starts it again.
    #[serde(default)]
    pub is_following: bool,
    /// The user has given up the loop's unapplied changes.
    #[serde(default)]
    pub is_discarded: bool,
    /// The files that the last review did not see.
    pub left_out: Vec<LeftOut>,
    /// Whatever else the user should know.
    pub notes: Vec<Note>,
    pub deliveries: Vec<Delivery>,
    /// Some of the applied changes are no longer in the user's code. This is not stored in a table,
    /// because it is checked with git before each operation.
    #[serde(default)]
    pub deliveries_are_incomplete: bool,
    /// A fix was dropped after the verdict was reached.
    #[serde(rename = "altered")]
    pub has_dropped_fix: bool,
    /// Set for a one-shot review.
    #[serde(rename = "opinion")]
    pub review_record: Option<ReviewRecord>,
    /// Set for a prompt loop.
    #[serde(rename = "agenda")]
    pub prompt_state: Option<PromptState>,
    pub steering: Vec<Steer>,
    #[serde(default)]
    #[serde(rename = "shared")]
    pub published: Published,
    #[serde(default)]
    pub edited_tests: Option<EditedTests>,
    /// How many of a prompt loop's oldest rounds, notes and messages are in the database only.
    #[serde(default)]
    pub archived: Archived,
}

impl History {
    pub fn new(head: Revision, ledger: Ledger) -> Self {
        Self {
            head,
            check: CheckStatus::Pending,
            ledger,
            rounds: Vec::new(),
            fixes: Vec::new(),
            fixes_on_branch: Vec::new(),
            caught_up: None,
            is_following: false,
            is_discarded: false,
            left_out: Vec::new(),
            notes: Vec::new(),
            deliveries: Vec::new(),
            deliveries_are_incomplete: false,
            has_dropped_fix: false,
            review_record: None,
            prompt_state: None,
            steering: Vec::new(),
            published: Published::default(),
            edited_tests: None,
            archived: Archived::default(),
        }
    }

    /// The current round, counted from 1. It is 0 before the first review.
    pub fn round(&self) -> u32 {
        self.rounds.last().map_or(0, |round| round.number)
    }

    /// The complete reviews of `head`.
    pub fn reviews_of_head(&self) -> u32 {
        self.reviews_of(&self.head.commit)
    }

    /// The user's messages for the current round of a prompt loop, including any that a failed
    /// round was given.
    pub fn steering_due(&self) -> Vec<String> {
        let last_finished = self.last_finished_round();
        let due = self
            .steering
            .iter()
            .filter(|steer| steer.round > last_finished && steer.round <= self.round());
        due.map(|steer| steer.text.clone()).collect()
    }

    /// The number of a prompt loop's last round that neither failed nor was blocked, or 0.
    pub(crate) fn last_finished_round(&self) -> u32 {
        let is_finished = |round: &&Round| {
            let verdict = round.turn.as_ref().and_then(|turn| turn.verdict);
            !matches!(verdict, None | Some(Verdict::Failed | Verdict::Blocked))
        };
        self.rounds.iter().rfind(is_finished).map_or(0, |round| round.number)
    }

    /// The tests that fail both on the branch and on its base.
    pub fn old_failures(&self) -> &[String] {
        let listed = self.notes.iter().find_map(|note| match note {
            Note::OldFailures { tests } => Some(tests.as_slice()),
            _ => None,
        });
        listed.unwrap_or_default()
    }

    pub fn note(&mut self, note: Note) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(crate) fn remove_notes(&mut self, topic: Topic) {
        self.notes.retain(|note| note.topic() != Some(topic));
    }

    /// Whether there is anything to apply.
    pub fn has_changes(&self) -> bool {
        match &self.prompt_state {
            Some(prompt_state) => prompt_state.branch_point.tree != self.head.tree,
            None => !self.fixes.is_empty(),
        }
    }

    pub(crate) fn kind_of_changes(&self) -> Changes {
        if self.prompt_state.is_some() { Changes::Work } else { Changes::Fixes }
    }

    /// Whether the head was applied, and the user has taken none of it back.
    pub(crate) fn is_fully_applied(&self) -> bool {
        self.is_applied() && !self.deliveries_are_incomplete
    }

    pub fn is_pushed(&self) -> bool {
        self.published.push.as_ref().is_some_and(|push| push.head == self.head.commit)
    }

    /// Whether the head was applied. Unlike `is_fully_applied`, this stays true if the user has
    /// since removed some of the changes.
    pub fn is_applied(&self) -> bool {
        self.deliveries.last().is_some_and(|delivery| delivery.head == self.head.commit)
    }
}

string_enum! {
    pub enum CheckStatus {
        Pending,
        /// There is no check, or it fails in a way that may hide a new failure.
        Unchecked,
        Passed, Flaky, Failed,
        /// Only tests fail that fail on the base too.
        NoNewFailures,
    }
}

/// The existing tests, and the test runner's configuration, that the loop's work has edited.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EditedTests {
    pub files: Vec<String>,
    /// The check's result on the head with those edits reverted.
    pub check_without_edits: CheckStatus,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub number: u32,
    /// The commit that it started at.
    pub commit: Sha,
    /// Its complete reviews, counted once their findings are in the ledger.
    pub reviews: u32,
    /// Those reviews read only the latest fixes or the branch's new commits, not the whole change.
    #[serde(default)]
    pub only_fixes: bool,
    pub summary: String,
    /// Set for a prompt loop.
    pub turn: Option<Turn>,
}

impl Round {
    pub(crate) fn new(number: u32, commit: Sha) -> Self {
        Self { number, commit, reviews: 0, only_fixes: false, summary: String::new(), turn: None }
    }

    /// Whether the round got a complete review or a verdict.
    pub(crate) fn has_result(&self) -> bool {
        self.reviews > 0 || self.turn.as_ref().is_some_and(|turn| turn.verdict.is_some())
    }
}

/// A message that the user sent with `rlctl steer`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Steer {
    /// The first round whose prompt includes it.
    pub round: u32,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    pub finding: FindingId,
    /// 0 for a fix that an earlier loop made.
    pub round: u32,
    pub revision: Revision,
    pub message: String,
    /// rlctl saw the check fail without this fix and pass with it.
    pub proven: bool,
}

impl Fix {
    pub fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }
}

/// A changed file that reviewers do not see.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeftOut {
    pub path: String,
    pub why: LeftOutReason,
}

string_enum! {
    /// Why a file was not reviewed.
    pub enum LeftOutReason {
        Excluded, Binary, Submodule, TooLarge,
        // Machine-written content, of which reviewers got a summary.
        Lockfile, Generated, Vendored, Minified, NotebookOutputs,
    }
}

impl LeftOutReason {
    /// Whether a review counts as complete without the file's content. A minified file does not
    /// qualify, because a change could hide code by giving it such a name.
    pub fn allows_complete_review(self) -> bool {
        !matches!(self, Self::Binary | Self::Submodule | Self::TooLarge | Self::Minified)
    }
}

/// One `apply`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    /// The loop's head at the time.
    #[serde(rename = "fixes")]
    pub head: Sha,
    /// How the user's branch moved.
    pub moved: BranchMove,
}
