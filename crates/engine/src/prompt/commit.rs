//! Turns a prompt loop's private snapshot of its files into a real commit, with the user's hooks.

use super::{PromptMachine, Stage, Turn};
use crate::text::last_lines;
use crate::{Action, CheckStatus, Committed, Failure, FailureKind, History, Note, Output};

impl PromptMachine {
    /// The next step towards that commit, or `None` if the head is a real commit already.
    pub fn commit_step(&self, history: &History) -> Option<Action> {
        let onto = history.prompt_state.as_ref()?.committed.clone();
        let candidate = self.rewritten.clone().unwrap_or(history.head.commit.clone());
        let commit =
            || Action::Commit { candidate, onto: onto.clone(), message: self.message(history) };
        (onto != history.head.commit)
            .then(|| self.setup_action(&history.head).unwrap_or_else(commit))
    }

    /// Takes the result of an action from [`Self::commit_step`]. A hook that rewrites files gets a
    /// second try with them.
    pub fn record_commit_step(
        &mut self,
        history: &mut History,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<(), Failure> {
        if let Action::Setup { at } = action {
            // Try the commit even if `setup` failed, since the hooks may not need it.
            self.setup.mark_done(at);
            return Ok(());
        }
        let first_try = self.rewritten.take().is_none();
        let made = match output? {
            Output::Committed(Committed::Made { revision, .. }) => revision,
            Output::Committed(Committed::Refused { rewritten: Some(rewritten), .. })
                if first_try =>
            {
                self.rewritten = Some(rewritten);
                return Ok(());
            }
            Output::Committed(Committed::Refused { output, .. }) => {
                let message = format!("git refused the commit:\n{}", last_lines(&output));
                return Err(Failure::new(FailureKind::Other, message));
            }
            _ => return Err(Failure::new(FailureKind::Other, "there was nothing to commit")),
        };
        if made.tree != history.head.tree {
            history.check = CheckStatus::Pending;
        }
        if let Some(prompt_state) = &mut history.prompt_state {
            prompt_state.committed = made.commit.clone();
        }
        history.head = made;
        self.committed_rounds =
            (history.round() as usize).saturating_sub(usize::from(self.stage == Stage::Work));
        history.archived.uncommitted_subjects.clear();
        self.users_commit_message = None;
        Ok(())
    }

    /// Takes the result of the commit after a round. If git refuses, the work stays for the next
    /// commit.
    pub(super) fn record_round_commit(
        &mut self,
        history: &mut History,
        action: &Action,
        output: Result<Output, Failure>,
    ) {
        if let Err(failure) = self.record_commit_step(history, action, output) {
            history.note(Note::RoundNotCommitted { round: history.round(), failure });
            self.stage = Stage::Check;
        }
    }

    /// The commit message: the user's, or else the subject of each round that has changed files
    /// since the last commit.
    fn message(&self, history: &History) -> String {
        if let Some(message) = &self.users_commit_message {
            return message.clone();
        }
        let mut lines = history.uncommitted_subjects(self.committed_rounds, &history.rounds);
        if lines.is_empty() {
            lines.extend(
                history.rounds.last().and_then(|round| round.turn.as_ref()).map(Turn::subject),
            );
        }
        match lines.split_first() {
            None => "Work of an rlctl loop".into(),
            Some((subject, [])) => subject.clone(),
            Some((subject, more)) => format!("{subject}\n\n{}", more.join("\n")),
        }
    }
}
