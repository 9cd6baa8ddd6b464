//! A loop in a glyph and a few words.

use rlctl_protocol::{Kind, Loop, NextCommand, Outcome, Pause, Phase, State};

use super::words::{clock, cost, count, is_pass, work};

/// In the order of their claim on the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    NeedsYou,
    Running,
    /// It has work to apply or to push.
    Ready,
    Done,
}

impl Group {
    pub fn of(it: &Loop) -> Self {
        match (&it.state, it.next.as_deref()) {
            (State::Paused, _) => Self::NeedsYou,
            (State::Done, _)
                if matches!(next_command(it), Some(NextCommand::Apply | NextCommand::Push)) =>
            {
                Self::Ready
            }
            (State::Done, Some(_)) if !it.stale => Self::NeedsYou,
            (State::Done, _) => Self::Done,
            _ => Self::Running,
        }
    }
}

/// The command that the daemon advises, such as `apply`.
pub fn next_command(it: &Loop) -> Option<&NextCommand> {
    Some(&it.next_action.as_ref()?.command)
}

/// Each is one column wide, and tells the state without colour.
pub fn glyph(it: &Loop) -> char {
    match (&it.outcome, &it.state) {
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
pub fn label(it: &Loop) -> String {
    match &it.outcome {
        Some(Outcome::ChangesRequested) => "not approved".into(),
        Some(Outcome::InvalidReviewEvidence) => "invalid".into(),
        Some(outcome) => outcome.as_str().replace('_', " "),
        None => it.state.to_string(),
    }
}

/// What it is busy with, what it waits for, or what it has left behind.
pub fn activity(it: &Loop) -> String {
    match (&it.state, &it.pause, it.waiting_until) {
        (State::Done, ..) if it.stale => "stale".into(),
        (State::Done, ..) if it.tally.blocking > 0 => format!("{} to fix", it.tally.blocking),
        (State::Done, ..) if next_command(it) == Some(&NextCommand::Push) => "to push".into(),
        (State::Done, ..) if it.pushed_to.is_some() => "pushed".into(),
        (State::Done, ..) if it.applied => "applied".into(),
        (State::Done, ..) if it.tally.fixes > 0 => count(it.tally.fixes, "fix"),
        (State::Done, ..) if Group::of(it) == Group::Ready => "to apply".into(),
        (_, Some(Pause::User), _) => "by you".into(),
        (_, Some(Pause::Ask), _) => "your turn".into(),
        (_, Some(pause), _) => pause.as_str().replace('_', " "),
        (State::Waiting, _, Some(time)) => format!("until {}", clock(time)),
        _ => it.phase.as_ref().map(Phase::to_string).unwrap_or_default(),
    }
}

/// For a shell prompt. An old verdict, or a loop that left nothing, is no news.
pub fn glance(it: &Loop) -> Option<String> {
    let (group, label, activity) = (Group::of(it), label(it), activity(it));
    let words = match (group, &it.state) {
        (Group::Done, _) if it.stale || it.outcome == Some(Outcome::Cancelled) => return None,
        (Group::Ready, _) if it.kind == Kind::Fix && it.tally.blocking == 0 && !it.stale => {
            format!("{} ready", work(it))
        }
        (_, State::Running) if !activity.is_empty() => match it.round {
            0 => activity,
            round => format!("{activity} {round}/{} {}", it.plan.max_rounds, cost(it.cost)),
        },
        _ if activity.is_empty() => label,
        (_, State::Waiting) => format!("{label} {activity}"),
        _ => format!("{label}: {activity}"),
    };
    Some(format!("{} {words}", glyph(it)))
}
