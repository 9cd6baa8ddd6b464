//! How the loop's files become a real commit.

use super::{PromptMachine, Stage, Turn};
use crate::text::last_lines;
use crate::{Action, Book, CheckStatus, Committed, Failure, FailureKind, Output};

impl PromptMachine {
    /// What is needed to make the head a real commit, hooks included, unless it is one.
    pub fn sealing(&self, book: &Book) -> Option<Action> {
        let onto = book.agenda.as_ref()?.committed.clone();
        let candidate = self.rewritten.clone().unwrap_or(book.head.commit.clone());
        let commit =
            || Action::Commit { candidate, onto: onto.clone(), message: self.message(book) };
        (onto != book.head.commit).then(|| self.preparation(&book.head).unwrap_or_else(commit))
    }

    /// Takes the result of an action from [`Self::sealing`]. A hook that rewrites files gets a
    /// second try with them.
    pub fn record_sealing(
        &mut self,
        book: &mut Book,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<(), Failure> {
        if let Action::Setup { at } = action {
            // Whether the hooks can do without it is theirs to say.
            self.prepared = Some(at.dependencies.clone());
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
        if made.tree != book.head.tree {
            book.check = CheckStatus::Pending;
        }
        if let Some(agenda) = &mut book.agenda {
            agenda.committed = made.commit.clone();
        }
        book.head = made;
        self.sealed =
            (book.round() as usize).saturating_sub(usize::from(self.stage == Stage::Work));
        book.archived.uncommitted_subjects.clear();
        Ok(())
    }

    /// Work that git refuses stays, and is part of the next checkpoint.
    pub(super) fn record_checkpoint(
        &mut self,
        book: &mut Book,
        action: &Action,
        output: Result<Output, Failure>,
    ) {
        if let Err(failure) = self.record_sealing(book, action, output) {
            book.note(format!("Round {} has no checkpoint, because {failure}", book.round()));
            self.stage = Stage::Check;
        }
    }

    /// Drops old history from the book, apart from what the next commit's message needs.
    pub fn archive(&self, book: &mut Book) -> bool {
        book.archive(self.sealed)
    }

    /// The prompts that the commit carries out, the first as its subject.
    fn message(&self, book: &Book) -> String {
        let mut lines = book.subjects_after(self.sealed, &book.rounds);
        if lines.is_empty() {
            lines.extend(
                book.rounds.last().and_then(|round| round.turn.as_ref()).map(Turn::subject),
            );
        }
        match lines.split_first() {
            None => "Work of an rlctl loop".into(),
            Some((subject, [])) => subject.clone(),
            Some((subject, more)) => format!("{subject}\n\n{}", more.join("\n")),
        }
    }
}
