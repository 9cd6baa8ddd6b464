//! Replies in review threads. The thread itself is the record of what was posted: each reply has a
//! marker that names the comment that it answers.

use rlctl_engine::ThreadSource;

use crate::hearing::Speakers;
use crate::report::{MARKER_START, short_hash};
use crate::sanitize::Sanitizer;
use crate::{Body, Error, Forge, Pull, Redactor, Result, Thread};

const MAX_REASON_CHARS: usize = 500;

/// What became of a thread's finding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The pull request has the fix.
    Fixed {
        commit: String,
        is_complete: bool,
    },
    /// It had no fix of its own, and the pull request no longer has it at this commit.
    Gone {
        commit: String,
    },
    Rejected {
        reason: String,
    },
    NeedsAuthor {
        reason: String,
    },
    Left {
        reason: String,
    },
}

/// Posts each answer that its thread lacks, and resolves the bots' threads that are fixed. Safe to
/// repeat, however an earlier call ended.
pub fn reply(
    forge: &dyn Forge,
    pull: &Pull,
    answers: &[(&ThreadSource, Answer)],
    redactor: &Redactor,
) -> Result<()> {
    let mut speakers = Speakers::new(forge, pull, &[]);
    let mut first_failure = None;
    for thread in forge.threads(pull)? {
        let Some((source, answer)) = answers.iter().find(|(source, _)| source.id == thread.id)
        else {
            continue;
        };
        // The first is this reply's marker. With any of them, the thread needs no reply.
        let mut markers = vec![fixed_marker(source.last_comment)];
        match answer {
            // What was left may yet be fixed, and that is worth a second reply.
            Answer::Fixed { .. } => {}
            // A "thanks" for an earlier fix needs no answer.
            Answer::Gone { .. } => {
                markers.extend(thread.comments.iter().map(|comment| fixed_marker(comment.id)));
            }
            _ => markers.insert(0, left_marker(source.last_comment)),
        }
        let resolves = answer.is_complete_fix()
            && !source.has_person
            && !speakers.has_person_since(&thread, source.last_comment)?;
        let is_over = thread.is_resolved && !resolves;
        if is_over || !thread.can_reply || speakers.has_marked(&thread, &markers)? {
            continue;
        }
        // The reply comes last, so that a thread which someone reopens afterwards stays open.
        let resolved = if resolves { resolve(forge, pull, &thread) } else { Ok(()) };
        let body = Body::new(&markers[0], &answer.text(Sanitizer(redactor)));
        let failure = match resolved {
            Err(error) if !error.is_inaccessible() => Some(error),
            // A token may be allowed to reply and not to resolve.
            _ => forge.reply(pull, &thread, &body).err(),
        };
        match failure {
            Some(error @ (Error::RateLimited { .. } | Error::Unreachable { .. })) => {
                return Err(error);
            }
            failure => first_failure = first_failure.or(failure),
        }
    }
    first_failure.map_or(Ok(()), Err)
}

fn resolve(forge: &dyn Forge, pull: &Pull, thread: &Thread) -> Result<()> {
    if thread.is_resolved || !thread.can_resolve { Ok(()) } else { forge.resolve(pull, thread) }
}

/// Marks the reply that what `comment` reports is fixed.
pub(crate) fn fixed_marker(comment: u64) -> String {
    format!("{MARKER_START}reply {comment} fixed -->")
}

/// Marks the reply that what `comment` reports was left.
fn left_marker(comment: u64) -> String {
    format!("{MARKER_START}reply {comment} left -->")
}

impl Answer {
    fn is_complete_fix(&self) -> bool {
        matches!(self, Self::Fixed { is_complete: true, .. } | Self::Gone { .. })
    }

    fn text(&self, sanitizer: Sanitizer<'_>) -> String {
        let prose = |reason| sanitizer.prose(reason, MAX_REASON_CHARS);
        let text = match self {
            Self::Fixed { commit, is_complete: true } => {
                format!("Fixed in {}.", short_hash(commit))
            }
            Self::Fixed { commit, .. } => format!("Partly fixed in {}.", short_hash(commit)),
            Self::Gone { commit } => format!("This no longer applies at {}.", short_hash(commit)),
            Self::Rejected { reason } => {
                format!("Not changed, as it seems not to apply: {}", prose(reason))
            }
            Self::NeedsAuthor { reason } => format!("Left for the author: {}", prose(reason)),
            Self::Left { reason } => format!("Not changed: {}", prose(reason)),
        };
        // The account may well be the author's own.
        format!("**rlctl:** {text}")
    }
}
