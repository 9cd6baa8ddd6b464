//! The progress of one finding's fix, and what happens when a try fails.

use serde::{Deserialize, Serialize};

use crate::text::last_lines;
use crate::{AgentEdit, FailedTry, FindingId, History, Sha};

/// For the test that reproduces a finding, and again for its fix.
const MAX_TRIES: u32 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct FixAttempt {
    pub finding: FindingId,
    /// The commit on which triage confirmed the finding.
    pub confirmed_at: Sha,
    /// Why triage confirmed it.
    #[serde(default)]
    pub evidence: String,
    /// The finding that triage says has the same cause.
    pub duplicate_of: Option<FindingId>,
    pub progress: Progress,
    pub proof: Option<Proof>,
    pub test_tries: Tries,
    pub fix_tries: Tries,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Progress {
    Unstarted,
    Reproduce,
    /// The check must fail with this test in place.
    #[serde(rename = "Demonstrate")]
    ConfirmTestFails {
        test: AgentEdit,
    },
    Edit,
    Verify {
        candidate: Sha,
        message: String,
    },
    /// `rewritten`: a hook has refused once already, and changed the files.
    Commit {
        candidate: Sha,
        message: String,
        rewritten: bool,
    },
}

/// Evidence that `test` reproduces the finding: the check passes at commit `on`, and fails with
/// `test` added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Proof {
    pub on: Sha,
    pub test: AgentEdit,
}

/// The tries that have been rolled back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tries {
    count: u32,
    pub last: Option<FailedTry>,
}

impl FixAttempt {
    pub fn new(finding: FindingId, confirmed_at: Sha) -> Self {
        Self {
            finding,
            confirmed_at,
            evidence: String::new(),
            duplicate_of: None,
            progress: Progress::Unstarted,
            proof: None,
            test_tries: Tries::default(),
            fix_tries: Tries::default(),
        }
    }

    pub fn is_fresh(&self) -> bool {
        self.progress == Progress::Unstarted
    }

    pub fn has_work_to_commit(&self) -> bool {
        matches!(self.progress, Progress::Commit { .. })
    }

    pub fn is_proven(&self) -> bool {
        self.proof.is_some()
    }

    pub fn is_reproducing(&self) -> bool {
        matches!(self.progress, Progress::Reproduce | Progress::ConfirmTestFails { .. })
    }

    /// Starts a try. The test from the previous try is reused, unless other fixes have been
    /// committed since.
    pub fn begin(&mut self, prove: bool, tip: &Sha) {
        self.proof.take_if(|proof| proof.on != *tip);
        self.progress =
            if prove && !self.is_proven() { Progress::Reproduce } else { Progress::Edit };
    }

    /// Returns the next try, or leaves the finding unresolved.
    pub fn roll_back(mut self, history: &mut History, failed_try: FailedTry) -> Option<Self> {
        let tries = if self.is_reproducing() { &mut self.test_tries } else { &mut self.fix_tries };
        tries.count += 1;
        if tries.count >= MAX_TRIES {
            self.give_up(history, failed_try);
            return None;
        }
        tries.last = Some(failed_try);
        self.progress = Progress::Unstarted;
        Some(self)
    }

    pub fn give_up(self, history: &mut History, failed_try: FailedTry) {
        let mut reason = failed_try.why;
        if self.is_reproducing() {
            reason.insert_str(0, "it could not be reproduced: ");
        }
        if let Some(work) = failed_try.work {
            reason += &format!(" (the last try is kept as {})", work.short());
        }
        if let Some(output) = failed_try.output {
            reason += &format!("\n{}", last_lines(&output));
        }
        if let Some(finding) = history.ledger.get_mut(self.finding) {
            finding.leave_unfixed(&reason);
        }
    }
}
