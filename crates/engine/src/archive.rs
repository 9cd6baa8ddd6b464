//! Keeps a prompt loop's [`History`] small, however many rounds the loop has had.
//!
//! The history is copied and saved at every step. So once its old rounds, notes and steering
//! messages are in the database, it drops them and keeps only their counts.

use serde::{Deserialize, Serialize};

use crate::{History, Round, Turn, clip};

/// The current round, and the one before it, which the agent's prompt describes.
const KEPT_ROUNDS: usize = 2;
/// How many recent notes are kept, so that `History::note` can skip duplicates.
const KEPT_NOTES: usize = 20;

/// How many entries have been dropped from the start of each list in [`History`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Archived {
    pub rounds: usize,
    pub notes: usize,
    pub steering: usize,
    /// The commit subjects of dropped rounds whose changes have no commit yet.
    pub uncommitted_subjects: Vec<String>,
}

impl History {
    /// Drops what no later step reads, and returns whether there was any. The first
    /// `committed_rounds` have their changes in a commit already.
    pub(crate) fn archive(&mut self, committed_rounds: usize) -> bool {
        let last_finished = self.last_finished_round();
        let steering =
            self.steering.iter().take_while(|steer| steer.round <= last_finished).count();
        let notes = self.notes.len().saturating_sub(KEPT_NOTES);
        let rounds = self.rounds.len().saturating_sub(KEPT_ROUNDS);

        let dropped = &self.rounds[..rounds];
        self.archived.uncommitted_subjects = self.uncommitted_subjects(committed_rounds, dropped);
        self.rounds.drain(..rounds);
        self.notes.drain(..notes);
        self.steering.drain(..steering);
        self.archived.rounds += rounds;
        self.archived.notes += notes;
        self.archived.steering += steering;
        rounds + notes + steering > 0
    }

    /// The distinct subjects of the rounds that have changed files since `committed_rounds`, in
    /// the archive and then in `rounds`.
    pub(crate) fn uncommitted_subjects(
        &self,
        committed_rounds: usize,
        rounds: &[Round],
    ) -> Vec<String> {
        let mut subjects = self.archived.uncommitted_subjects.clone();
        let uncommitted = rounds.iter().filter(|round| round.number as usize > committed_rounds);
        let turns = uncommitted.filter_map(|round| round.turn.as_ref());
        for subject in turns.filter(|turn| !turn.files.is_empty()).map(Turn::subject) {
            if !subjects.contains(&subject) {
                subjects.push(subject);
            }
        }
        subjects
    }
}

impl Turn {
    /// The subject for a commit of its work: the agent's, or else the start of the prompt.
    pub(crate) fn subject(&self) -> String {
        let from_prompt = || clip(self.prompt.trim().lines().next().unwrap_or_default(), 72);
        self.commit_subject.clone().unwrap_or_else(from_prompt)
    }
}
