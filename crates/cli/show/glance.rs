//! A loop's status as a symbol and a few words.

use rlctl_protocol::{Kind, Loop, NextCommand, Outcome, Pause, Phase, State};

use super::words::{caveats, clock, cost, count, is_pass, work};

/// The dashboard's sections, most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    NeedsYou,
    Running,
    /// It has work to apply or to push.
    Ready,
    Done,
}

impl Group {
    pub fn of(summary: &Loop) -> Self {
        let has_work =
            matches!(next_command(summary), Some(NextCommand::Apply | NextCommand::Push));
        match summary.state {
            State::Paused => Self::NeedsYou,
            State::Done if has_work => Self::Ready,
            State::Done if summary.next.is_some() && !summary.stale => Self::NeedsYou,
            State::Done => Self::Done,
            _ => Self::Running,
        }
    }
}

/// The command that the daemon advises, such as `apply`.
pub fn next_command(summary: &Loop) -> Option<&NextCommand> {
    Some(&summary.next_action.as_ref()?.command)
}

/// Each is one column wide, and tells the state without colour.
pub fn glyph(summary: &Loop) -> char {
    match (&summary.outcome, &summary.state) {
        (None, State::Paused) => '!',
        (None, State::Running) => '●',
        (None, _) => '○',
        (Some(outcome), _) if is_pass(outcome) && summary.stale => '~',
        (Some(Outcome::Completed), _) if summary.tally.blocking > 0 => '!',
        (Some(outcome), _) if is_pass(outcome) => '✓',
        (Some(Outcome::Cancelled), _) => '-',
        (Some(Outcome::Failed | Outcome::Unavailable | Outcome::InvalidReviewEvidence), _) => '✗',
        (Some(_), _) => '!',
    }
}

/// The outcome, or else the state.
pub fn label(summary: &Loop) -> String {
    match &summary.outcome {
        Some(Outcome::ChangesRequested) => "not approved".into(),
        Some(Outcome::InvalidReviewEvidence) => "invalid".into(),
        Some(outcome) => outcome.as_str().replace('_', " "),
        None => summary.state.to_string(),
    }
}

/// `words`, followed by what limits the loop's verdict, as in `converged (stale, unchecked)`.
pub fn with_caveats(words: String, summary: &Loop) -> String {
    match caveats(summary).join(", ").as_str() {
        "" => words,
        caveats => format!("{words} ({caveats})"),
    }
}

/// What it is busy with, what it waits for, or what it has left behind.
pub fn activity(summary: &Loop) -> String {
    match (&summary.state, &summary.pause, summary.waiting_until) {
        (State::Done, ..) if summary.discarded => "discarded".into(),
        (State::Done, ..) if summary.tally.blocking > 0 => {
            format!("{} to fix", summary.tally.blocking)
        }
        (State::Done, ..) if next_command(summary) == Some(&NextCommand::Push) => "to push".into(),
        (State::Done, ..) if summary.pushed_to.is_some() => "pushed".into(),
        (State::Done, ..) if summary.applied => "applied".into(),
        (State::Done, ..) if summary.tally.fixes > 0 => count(summary.tally.fixes, "fix"),
        (State::Done, ..) if Group::of(summary) == Group::Ready => "to apply".into(),
        (State::Done, ..) if summary.following => "following".into(),
        (_, Some(Pause::User), _) => "by you".into(),
        (_, Some(Pause::Ask), _) => "your turn".into(),
        (_, Some(pause), _) => pause.as_str().replace('_', " "),
        (State::Waiting, _, Some(time)) => format!("until {}", clock(time)),
        _ => summary.phase.as_ref().map(Phase::to_string).unwrap_or_default(),
    }
}

/// For a shell prompt. `None` for a loop that was cancelled and needs nothing.
pub fn glance(summary: &Loop) -> Option<String> {
    let label = label(summary);
    let activity = activity(summary);
    let is_cancelled = summary.outcome == Some(Outcome::Cancelled);
    let is_all_fixed = summary.kind == Kind::Fix && summary.tally.blocking == 0;
    let words = match (Group::of(summary), &summary.state) {
        (Group::Done, _) if is_cancelled => return None,
        (Group::Ready, _) if is_all_fixed => {
            format!("{} ready", work(summary))
        }
        _ if activity.is_empty() => label,
        (_, State::Running) if summary.round == 0 => activity,
        (_, State::Running) => {
            format!(
                "{activity} {}/{} {}",
                summary.round,
                summary.plan.max_rounds,
                cost(summary.cost)
            )
        }
        (_, State::Waiting) => format!("{label} {activity}"),
        _ => format!("{label}: {activity}"),
    };
    Some(with_caveats(format!("{} {words}", glyph(summary)), summary))
}
