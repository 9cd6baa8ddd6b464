//! Pushes a loop's commits, posts its result on the pull request, and replies in review threads.

use serde::{Deserialize, Serialize};

use super::{Context, Progress, Task};
use crate::control::Halt;
use crate::{Action, Failure, FailureKind, History, Note, Output, Sha, Topic};

/// What the user asked to have published when the loop ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublishOptions {
    /// Push whatever would be applied.
    pub push: bool,
    pub comment: bool,
    /// The loop works on a pull request that was fetched, so a push involves no local branch.
    pub remote_only: bool,
    /// The loop began with no check, although the user did not turn it off.
    #[serde(default)]
    pub lacks_check: bool,
    /// The branch began with commits that the remote lacks.
    #[serde(default)]
    pub is_ahead: bool,
}

/// What a loop has pushed and posted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Published {
    pub push: Option<Pushed>,
    pub comment: Option<PostedComment>,
    /// The last push was refused because the remote had moved. Another would be refused too.
    pub is_behind: bool,
    /// How many pushes carried new work of the loop's.
    pub pushes: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pushed {
    /// The loop's head at the time.
    #[serde(rename = "fixes")]
    pub head: Sha,
    /// The commit that was pushed. It differs if the fixes were replayed on a branch that had moved.
    pub commit: Sha,
    /// The remote branch, such as `origin/feat`.
    pub to: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PostedComment {
    pub id: u64,
    pub url: String,
    /// The number of the pull request that it is on.
    #[serde(default)]
    pub pull: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Push {
    /// By `rlctl push`, and not by `--push` at the end of the loop.
    #[serde(rename = "is_asked")]
    pub is_requested: bool,
    /// Push the loop's head directly, without applying it to the local branch first.
    #[serde(default)]
    pub skips_local_branch: bool,
}

impl Task for Push {
    fn next(
        &mut self,
        Context { history, .. }: &mut Context<'_>,
    ) -> Result<Option<Action>, Failure> {
        let commit = match history.deliveries.last() {
            Some(delivery) if !self.skips_local_branch => &delivery.moved.to,
            _ => &history.head.commit,
        };
        if *commit != history.head.commit && !self.is_requested {
            let message = "the branch has gained commits that the loop has not seen";
            return Err(Failure::new(FailureKind::Other, message)
                .with_hint("`rlctl push` pushes those commits together with the loop's work"));
        }
        Ok(Some(Action::Push { commit: commit.clone() }))
    }

    fn record(
        &mut self,
        Context { history, .. }: &mut Context<'_>,
        action: &Action,
        output: Result<Output, Failure>,
    ) -> Result<Progress, Failure> {
        match (action, output) {
            (Action::Push { commit }, Ok(Output::Text(to))) => {
                history.published.pushes +=
                    u32::from(history.has_changes() && !history.is_pushed());
                let pushed =
                    Pushed { head: history.head.commit.clone(), commit: commit.clone(), to };
                history.published.push = Some(pushed);
                history.published.is_behind = false;
            }
            (_, Err(failure)) if failure.kind == FailureKind::Lost => {
                let lost = Failure::new(FailureKind::Lost, "the push was cut off");
                return Err(lost.with_hint("`rlctl push` is safe to repeat"));
            }
            (_, Err(failure)) => {
                history.published.is_behind |= failure.kind == FailureKind::RemoteIsAhead;
                return Err(failure);
            }
            (_, Ok(_)) => {}
        }
        history.remove_notes(Topic::Push);
        Ok(Progress::Done)
    }

    fn failure_note(&self, _: &History, failure: Failure) -> Note {
        Note::PushFailed { failure }
    }
}

pub(super) struct Comment;

impl Task for Comment {
    fn next(&mut self, context: &mut Context<'_>) -> Result<Option<Action>, Failure> {
        Ok(match context.halt {
            Halt::End(outcome, reason) => {
                Some(Action::Comment { outcome: *outcome, reason: reason.to_string() })
            }
            Halt::Pause(..) => None,
        })
    }

    fn record(
        &mut self,
        Context { history, .. }: &mut Context<'_>,
        _: &Action,
        output: Result<Output, Failure>,
    ) -> Result<Progress, Failure> {
        if let Output::PostedComment { comment, inline_failure } = output? {
            history.published.comment = Some(comment);
            history.remove_notes(Topic::Comment);
            if let Some(failure) = inline_failure {
                history.note(Note::InlineFailed { failure });
            }
        }
        Ok(Progress::Done)
    }

    fn failure_note(&self, _: &History, failure: Failure) -> Note {
        Note::CommentFailed { failure }
    }
}

pub(super) struct Replies;

impl Task for Replies {
    fn next(&mut self, _: &mut Context<'_>) -> Result<Option<Action>, Failure> {
        Ok(Some(Action::Reply))
    }

    fn record(
        &mut self,
        Context { history, .. }: &mut Context<'_>,
        _: &Action,
        output: Result<Output, Failure>,
    ) -> Result<Progress, Failure> {
        history.remove_notes(Topic::Replies);
        output.map(|_| Progress::Done)
    }

    fn failure_note(&self, _: &History, failure: Failure) -> Note {
        Note::RepliesFailed { failure }
    }
}
