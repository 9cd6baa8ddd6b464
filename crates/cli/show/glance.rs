//! A loop's status as a symbol and a few words.

use rlctl_protocol::{Kind, Loop, NextCommand, Outcome, Pause, Phase, State};

use super::words::{clock, cost, count, is_pass, work};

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
        match (&summary.state, summary.next.as_deref()) {
            (State::Paused, _) => Self::NeedsYou,
            (State::Done, _)
                if matches!(
                    next_command(summary),
                    Some(NextCommand::Apply | NextCommand::Push)
                ) =>
            {
                Self::Ready
            }
            (State::Done, Some(_)) if !summary.stale => Self::NeedsYou,
            (State::Done, _) => Self::Done,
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

/// What it is busy with, what it waits for, or what it has left behind.
pub fn activity(summary: &Loop) -> String {
    match (&summary.state, &summary.pause, summary.waiting_until) {
        (State::Done, ..) if summary.stale => "stale".into(),
        (State::Done, ..) if summary.tally.blocking > 0 => {
            format!("{} to fix", summary.tally.blocking)
        }
        (State::Done, ..) if next_command(summary) == Some(&NextCommand::Push) => "to push".into(),
        (State::Done, ..) if summary.pushed_to.is_some() => "pushed".into(),
        (State::Done, ..) if summary.applied => "applied".into(),
        (State::Done, ..) if summary.tally.fixes > 0 => count(summary.tally.fixes, "fix"),
        (State::Done, ..) if Group::of(summary) == Group::Ready => "to apply".into(),
        (_, Some(Pause::User), _) => "by you".into(),
        (_, Some(Pause::Ask), _) => "your turn".into(),
        (_, Some(pause), _) => pause.as_str().replace('_', " "),
        (State::Waiting, _, Some(time)) => format!("until {}", clock(time)),
        _ => summary.phase.as_ref().map(Phase::to_string).unwrap_or_default(),
    }
}

/// For a shell prompt. `None` for a finished loop that is stale or cancelled and needs nothing.
pub fn glance(summary: &Loop) -> Option<String> {
    let group = Group::of(summary);
    let label = label(summary);
    let activity = activity(summary);
    let words = match (group, &summary.state) {
        (Group::Done, _) if summary.stale || summary.outcome == Some(Outcome::Cancelled) => {
            return None;
        }
        (Group::Ready, _)
            if summary.kind == Kind::Fix && summary.tally.blocking == 0 && !summary.stale =>
        {
            format!("{} ready", work(summary))
        }
        (_, State::Running) if !activity.is_empty() => match summary.round {
            0 => activity,
            round => {
                format!("{activity} {round}/{} {}", summary.plan.max_rounds, cost(summary.cost))
            }
        },
        _ if activity.is_empty() => label,
        (_, State::Waiting) => format!("{label} {activity}"),
        _ => format!("{label}: {activity}"),
    };
    Some(format!("{} {words}", glyph(summary)))
}
