//! A prompt loop's prompts and the results of its rounds.
//!
//! These are stored as JSON, so fields may be added, but not changed or removed.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::text::string_enum;
use crate::{Refusal, Revision, Sha, Verification};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PromptState {
    #[serde(rename = "pace")]
    pub prompt_kind: PromptKind,
    /// The one prompt, or those of a queue that have not been started.
    pub prompts: VecDeque<String>,
    /// The prompt of the round that is under way. If that round is restarted, a queue runs this
    /// prompt again.
    pub current: Option<String>,
    /// The queue was replaced while `current` was running, so `current` is not put back.
    #[serde(rename = "is_last_time")]
    pub is_current_replaced: bool,
    /// The user's commit that the work is based on.
    #[serde(rename = "origin")]
    pub branch_point: Revision,
    /// The last commit made with the user's identity and hooks. If the head differs, it is an
    /// internal snapshot commit on top of this one.
    #[serde(rename = "committed")]
    pub committed: Sha,
    /// The commit that protected paths and the check's scripts are compared with.
    pub trusted: Sha,
    #[serde(default)]
    #[serde(rename = "watchlist")]
    pub in_place_changes: InPlaceChanges,
    /// The agent's last conversation.
    pub session: Option<String>,
}

/// What a loop that works in the user's folder must remember, beyond what commits record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InPlaceChanges {
    /// Git-ignored files that the agent changed and that need the user's approval. The value is the
    /// file's earlier digest, or `None` if the agent created it.
    pub ignored: BTreeMap<String, Option<String>>,
    /// The user's own changes, which a checkpoint would commit.
    pub uncommitted: Vec<String>,
}

/// Which of the three prompt loops this is, with its own settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PromptKind {
    Until {
        criteria: Option<String>,
    },
    /// With `fixed`, rounds start on a fixed schedule. Otherwise `interval` counts from the end of
    /// the last round.
    Every {
        interval: Duration,
        fixed: bool,
    },
    Queue {
        repeat: bool,
    },
}

/// The changes that `rlctl edit` makes to a loop's prompts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PromptEdit {
    pub prompt: Option<String>,
    pub interval: Option<Duration>,
    /// Replaces the prompts that have not been started.
    pub queue: Option<Vec<String>>,
    pub add: Vec<String>,
}

/// One round of a prompt loop.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    /// The prompt, cut off if it is long.
    pub prompt: String,
    /// The end of the agent's final message.
    pub message: String,
    /// The commit that holds the files afterwards.
    pub end: Option<Sha>,
    /// The files that the agent changed, up to a limit.
    pub files: Vec<String>,
    /// The files that the user changed while attached, during the round or after it.
    pub users_files: Vec<String>,
    /// The ignored paths that the agent wrote to, which were deleted.
    pub discarded: Vec<String>,
    /// The commands that the agent was refused.
    pub denied: Vec<String>,
    /// The files that the agent's CLI does not let it edit.
    pub denied_edits: Vec<String>,
    /// The subject that the agent wrote for a commit of its work.
    pub commit_subject: Option<String>,
    pub check: Option<CommandResult>,
    pub evaluation: Option<Verification>,
    /// Absent until the round is over.
    pub verdict: Option<Verdict>,
    /// The reason for the verdict. The next round's prompt includes it.
    pub reason: String,
    /// The user cleared the queue while the round was paused, so its prompt is half done.
    pub was_withdrawn: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandResult {
    pub passed: bool,
    /// Its last lines.
    pub output: String,
    /// `setup` failed, so the check did not run.
    #[serde(default)]
    pub is_of_setup: bool,
}

impl Turn {
    pub(super) fn has_failed_setup(&self) -> bool {
        self.check.as_ref().is_some_and(|check| check.is_of_setup)
    }
}

string_enum! {
    pub enum Verdict {
        /// The prompt was carried out. For `until`, the check and the evaluator confirm that the
        /// work is done.
        Done,
        NotDone,
        /// The agent edited the check's scripts or tests, so the check's result is ignored.
        Rejected,
        Blocked,
        Failed,
    }
}

impl PromptState {
    pub fn new(prompt_kind: PromptKind, prompts: Vec<String>, start: Revision) -> Self {
        Self {
            prompt_kind,
            prompts: prompts.into(),
            current: None,
            is_current_replaced: false,
            committed: start.commit.clone(),
            trusted: start.commit.clone(),
            in_place_changes: InPlaceChanges::default(),
            branch_point: start,
            session: None,
        }
    }

    pub fn criteria(&self) -> Option<&str> {
        if let PromptKind::Until { criteria } = &self.prompt_kind {
            criteria.as_deref()
        } else {
            None
        }
    }

    pub(crate) fn is_queue(&self) -> bool {
        matches!(self.prompt_kind, PromptKind::Queue { .. })
    }

    /// Whether only a cap ends the loop.
    pub(crate) fn is_endless(&self) -> bool {
        matches!(self.prompt_kind, PromptKind::Every { .. } | PromptKind::Queue { repeat: true })
    }

    pub(crate) fn is_exhausted(&self) -> bool {
        self.current.is_none() && self.prompts.is_empty()
    }

    /// Chooses the prompt for a new round, and returns it.
    pub(super) fn choose_prompt(&mut self) -> &str {
        if !self.is_queue() {
            self.current = self.prompts.front().cloned();
        } else if self.current.is_none() {
            self.current = self.prompts.pop_front();
            self.is_current_replaced = false;
        }
        self.current.as_deref().unwrap_or_default()
    }

    /// Ends the round. A queue keeps a prompt that was not `carried_out`.
    pub(super) fn end_round(&mut self, carried_out: bool) {
        let Some(prompt) = self.current.take() else { return };
        match self.prompt_kind {
            PromptKind::Queue { .. } if self.is_current_replaced => {}
            PromptKind::Queue { .. } if !carried_out => self.prompts.push_front(prompt),
            PromptKind::Queue { repeat: true } => self.prompts.push_back(prompt),
            _ => {}
        }
    }

    pub(crate) fn edit(&mut self, edit: PromptEdit) -> Result<(), Refusal> {
        let PromptEdit { prompt, interval, queue, add } = edit;
        let for_queue = queue.is_some() || !add.is_empty();
        let is_wrong_kind = if self.is_queue() { prompt.is_some() } else { for_queue };
        match (&mut self.prompt_kind, interval) {
            _ if is_wrong_kind => return Err(Refusal::WrongKind),
            (PromptKind::Every { interval, .. }, Some(new)) => *interval = new,
            (_, Some(_)) => return Err(Refusal::WrongKind),
            (_, None) => {}
        }
        if let Some(prompts) = queue.or(prompt.map(|prompt| vec![prompt])) {
            self.prompts = prompts.into();
            self.is_current_replaced = true;
        }
        self.prompts.extend(add);
        Ok(())
    }
}
