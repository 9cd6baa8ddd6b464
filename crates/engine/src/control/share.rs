//! What leaves the machine: a loop's commits by a push, and its account as a comment.

use serde::{Deserialize, Serialize};

use crate::machine::Machine;
use crate::{Action, Book, CheckStatus, Failure, FailureKind, Outcome, Output, Sha};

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
    /// The loop began with no check, and not because the user chose none.
    #[serde(default)]
    pub lacks_check: bool,
    /// The branch began with commits that the remote lacks.
    #[serde(default)]
    pub is_ahead: bool,
}

/// What has been shared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shared {
    pub push: Option<Pushed>,
    pub comment: Option<Posted>,
    /// The last push was refused because the remote had moved, as another would be.
    pub is_behind: bool,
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
    /// The number of the pull request that it is on.
    #[serde(default)]
    pub pull: Option<u64>,
}

/// An errand of one step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Share {
    Push { is_asked: bool },
    Comment,
}

impl Sharing {
    /// Why work that could be applied is not pushed unasked.
    pub(super) fn objection(self, machine: &Machine, book: &Book) -> Option<String> {
        let regression = match machine {
            _ if !self.push => return None,
            Machine::Fix(machine) => machine.open_regression(book),
            _ => None,
        };
        let is_checked = matches!(book.check, CheckStatus::Passed | CheckStatus::Flaky);
        let unchecked = (self.lacks_check && !is_checked).then(|| "no check has run".to_owned());
        let why = regression.map(|id| format!("{id}, which the fixes brought in, is not mended"));
        Some(format!("The work was{WITHHELD}{}.", why.or(unchecked)?))
    }

    /// For a loop that changed nothing.
    pub(super) fn reminder(self) -> Option<String> {
        let cure = "`git push` sends the commits of your own that the remote lacks";
        (self.push && self.is_ahead)
            .then(|| format!("{NOT_PUSHED}, because the loop changed nothing; {cure}."))
    }
}

impl Share {
    pub fn action(
        &self,
        sharing: Sharing,
        book: &Book,
        end: Option<(Outcome, &str)>,
    ) -> Result<Option<Action>, Failure> {
        let Self::Push { is_asked } = self else {
            return Ok(end.map(|(outcome, why)| Action::Comment { outcome, reason: why.into() }));
        };
        let applied = book.deliveries.last().filter(|_| !sharing.remote_only);
        let commit = applied.map_or(&book.head.commit, |last| &last.moved.to).clone();
        if commit != book.head.commit && !is_asked {
            let why = "the branch has gained commits that the loop has not seen";
            return Err(Failure::new(FailureKind::Other, why)
                .with_hint("`rlctl push` pushes them together with its work"));
        }
        Ok(Some(Action::Push { commit }))
    }

    pub fn record(&self, book: &mut Book, action: &Action, output: Output) {
        match (action, output) {
            (Action::Push { commit }, Output::Text(to)) => {
                let (fixes, commit) = (book.head.commit.clone(), commit.clone());
                book.shared.push = Some(Pushed { fixes, commit, to });
                book.shared.is_behind = false;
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
