//! What leaves the machine: a loop's commits by a push, and its account as a comment.

use serde::{Deserialize, Serialize};

use crate::{Action, Book, Failure, Outcome, Output, Sha};

const NOT_PUSHED: &str = "Nothing was pushed";
const WITHHELD: &str = " not pushed, because ";
const NOT_POSTED: &str = "No comment was posted";

/// What the user asked to have shared when the loop ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sharing {
    /// Whatever would be applied is pushed too.
    pub push: bool,
    pub comment: bool,
    /// The loop is on a pull request that was fetched, so a push involves no local branch.
    pub remote_only: bool,
}

/// What has been shared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shared {
    pub push: Option<Pushed>,
    pub comment: Option<Posted>,
}

/// The accepted commits up to `fixes` reached the remote as `commit`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pushed {
    pub fixes: Sha,
    pub commit: Sha,
    /// Such as `origin/feat`.
    pub to: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Posted {
    pub id: u64,
    pub url: String,
}

/// An errand of one step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Share {
    Push { is_asked: bool, is_cancelled: bool },
    Comment,
}

impl Share {
    pub fn action(
        &self,
        sharing: Sharing,
        book: &Book,
        end: Option<(Outcome, &str)>,
    ) -> Result<Option<Action>, Failure> {
        let Self::Push { is_asked, .. } = self else {
            return Ok(end.map(|(outcome, why)| Action::Comment { outcome, reason: why.into() }));
        };
        let applied = book.deliveries.last().filter(|_| !sharing.remote_only);
        let commit = applied.map_or(&book.head.commit, |last| &last.moved.to).clone();
        if commit != book.head.commit && !is_asked {
            let why = "the branch has gained commits that the loop has not seen";
            return Err(Failure::new(crate::FailureKind::Other, why)
                .with_hint("`rlctl push` pushes them together with its work"));
        }
        Ok(Some(Action::Push { commit }))
    }

    pub fn record(&self, book: &mut Book, action: &Action, output: Output) {
        match (action, output) {
            (Action::Push { commit }, Output::Text(to)) => {
                let (fixes, commit) = (book.head.commit.clone(), commit.clone());
                book.shared.push = Some(Pushed { fixes, commit, to });
            }
            (_, Output::Posted(posted)) => book.shared.comment = Some(posted),
            _ => {}
        }
        let is_outdated = |note: &str| {
            note.starts_with(self.undone()) || (*self != Self::Comment && note.contains(WITHHELD))
        };
        book.notes.retain(|note| !is_outdated(note));
    }

    /// How a note starts that says why this did not happen.
    pub fn undone(&self) -> &'static str {
        if *self == Self::Comment { NOT_POSTED } else { NOT_PUSHED }
    }
}
