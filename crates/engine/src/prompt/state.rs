//! What a prompt loop has to do, and what each round came to.
//!
//! All of this is stored as JSON, so a field may be added and never changed.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::text::words;
use crate::{Refusal, Revision, Sha, Verification};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PromptState {
    #[serde(rename = "pace")]
    pub prompt_kind: PromptKind,
    /// The one prompt, or those of a queue that have not been started.
    pub prompts: VecDeque<String>,
    /// The prompt of the round that is under way, or a queue's that has to be repeated.
    pub current: Option<String>,
    /// The queue was replaced under `current`, which therefore does not come round again.
    pub is_last_time: bool,
    /// The commit of the user's that the work sits on.
    pub origin: Revision,
    /// The last real commit. A head that differs is a snapshot on top of it.
    pub committed: Sha,
    /// Protected paths and the check's scripts must be as they are here.
    pub trusted: Sha,
    #[serde(default)]
    #[serde(rename = "watchlist")]
    pub in_place_watch: InPlaceWatch,
    /// The agent's last conversation.
    pub session: Option<String>,
}

/// What a loop in place must remember of the user's folder, and no commit tells.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InPlaceWatch {
    /// The guarded files that git ignores and the agent has changed, each with its digest from
    /// before, if it existed.
    pub ignored: BTreeMap<String, Option<String>>,
    /// The user's own changes, which a checkpoint would commit.
    pub uncommitted: Vec<String>,
}

/// When a round starts, and what counts as done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PromptKind {
    Until { criteria: Option<String> },
    Every { interval: Duration, fixed: bool },
    Queue { repeat: bool },
}

/// What the user changes in an agenda.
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
    /// Its start, if it is long.
    pub prompt: String,
    /// The end of the agent's final message.
    pub message: String,
    /// The commit that holds the files afterwards.
    pub end: Option<Sha>,
    /// The first of those that the agent changed.
    pub files: Vec<String>,
    /// Those that the user changed while attached, during the round or after it.
    pub users_files: Vec<String>,
    /// The ignored paths that the agent wrote to, which were deleted.
    pub discarded: Vec<String>,
    /// The commands that the agent was refused.
    pub denied: Vec<String>,
    pub check: Option<CommandResult>,
    pub evaluation: Option<Verification>,
    /// Absent until the round is over.
    pub verdict: Option<Verdict>,
    /// Why, as the next round is told.
    pub reason: String,
    /// The user cleared the queue while the round was paused, so its prompt is half done.
    pub was_withdrawn: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandResult {
    pub passed: bool,
    /// Its last lines.
    pub output: String,
}

words! {
    pub enum Verdict {
        /// The round did its part, or for `until`, the work is verifiably done.
        Done,
        NotDone,
        /// The agent edited what decides whether it is done.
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
            is_last_time: false,
            committed: start.commit.clone(),
            trusted: start.commit.clone(),
            in_place_watch: InPlaceWatch::default(),
            origin: start,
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

    /// Settles the prompt of a new round.
    pub(super) fn take(&mut self) -> &str {
        if !self.is_queue() {
            self.current = self.prompts.front().cloned();
        } else if self.current.is_none() {
            (self.current, self.is_last_time) = (self.prompts.pop_front(), false);
        }
        self.current.as_deref().unwrap_or_default()
    }

    /// Ends the round. A queue keeps a prompt that was not `carried_out`.
    pub(super) fn put_back(&mut self, carried_out: bool) {
        let Some(prompt) = self.current.take() else { return };
        match self.prompt_kind {
            PromptKind::Queue { .. } if self.is_last_time => {}
            PromptKind::Queue { .. } if !carried_out => self.prompts.push_front(prompt),
            PromptKind::Queue { repeat: true } => self.prompts.push_back(prompt),
            _ => {}
        }
    }

    pub(crate) fn rewrite(&mut self, rewrite: PromptEdit) -> Result<(), Refusal> {
        let PromptEdit { prompt, interval, queue, add } = rewrite;
        let for_queue = queue.is_some() || !add.is_empty();
        let misfit = if self.is_queue() { prompt.is_some() } else { for_queue };
        match (&mut self.prompt_kind, interval) {
            _ if misfit => return Err(Refusal::WrongKind),
            (PromptKind::Every { interval, .. }, Some(new)) => *interval = new,
            (_, Some(_)) => return Err(Refusal::WrongKind),
            (_, None) => {}
        }
        if let Some(prompts) = queue.or(prompt.map(|prompt| vec![prompt])) {
            (self.prompts, self.is_last_time) = (prompts.into(), true);
        }
        self.prompts.extend(add);
        Ok(())
    }
}
