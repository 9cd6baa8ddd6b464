//! Keeps a prompt loop's [`History`] small, however many rounds the loop has had.
//!
//! The book is copied and saved at every step. So once its old rounds, notes and steering are in
//! the store's tables, the book drops them and remembers only how many there were.

use serde::{Deserialize, Serialize};

use crate::{History, Round, Turn, clip};

/// The current round, and the one before it, which the agent's prompt describes.
const KEPT_ROUNDS: usize = 2;
/// A note that is among these is not added a second time.
const KEPT_NOTES: usize = 20;

/// What has been dropped from the start of the book's lists.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Archived {
    pub rounds: usize,
    pub notes: usize,
    pub steering: usize,
    /// The prompts' first lines, from dropped rounds whose changes have no commit yet.
    pub uncommitted_subjects: Vec<String>,
}

impl History {
    /// Drops what no later step reads, and returns whether there was any. The first
    /// `committed_rounds` have their changes in a commit already.
    pub(crate) fn archive(&mut self, committed_rounds: usize) -> bool {
        let last_acted = self.last_round_that_acted();
        let steering = self.steering.iter().take_while(|steer| steer.round <= last_acted).count();
        let notes = self.notes.len().saturating_sub(KEPT_NOTES);
        let rounds = self.rounds.len().saturating_sub(KEPT_ROUNDS);

        let dropped = &self.rounds[..rounds];
        self.archived.uncommitted_subjects = self.subjects_after(committed_rounds, dropped);
        self.rounds.drain(..rounds);
        self.notes.drain(..notes);
        self.steering.drain(..steering);
        self.archived.rounds += rounds;
        self.archived.notes += notes;
        self.archived.steering += steering;
        rounds + notes + steering > 0
    }

    /// The first line of each distinct prompt that has changed files since `committed_rounds`, in
    /// the archive and then in `rounds`.
    pub(crate) fn subjects_after(&self, committed_rounds: usize, rounds: &[Round]) -> Vec<String> {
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
    /// Its prompt as the subject of a commit.
    pub(crate) fn subject(&self) -> String {
        clip(self.prompt.trim().lines().next().unwrap_or_default(), 72)
    }
}
