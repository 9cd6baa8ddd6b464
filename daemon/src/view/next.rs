//! The command that the user should type next.

use rlctl_engine::{FailureKind, Reason};
use rlctl_protocol::{Kind, Loop, NextAction, NextCommand, Outcome, Pause, Role, Run, State};

use super::stale::is_fetched;

/// What the suggestion depends on, besides the loop as clients see it.
pub(super) struct Facts {
    pub reason: Option<Reason>,
    /// No later loop of its kind has started on the branch.
    pub is_latest: bool,
    /// The user's code is as it was when the loop started.
    pub is_at_start: bool,
    /// Its last push was refused because the remote had moved.
    pub is_behind: bool,
    /// The run of `setup` or the check on which it paused.
    pub broken: Option<Run>,
}

pub(super) fn next(wire: &Loop, facts: Facts) -> Option<NextAction> {
    use NextCommand::{Apply, Diff, Push, Resume, Start, Watch};

    let run = |command| Some(NextAction::new(command, Some(wire.id)));
    let run_if = |condition: bool, command| if condition { run(command) } else { None };
    let can_apply =
        wire.changed && !wire.applied && wire.plan.in_place.is_none() && !is_fetched(wire);
    let can_push = (is_fetched(wire) || wire.plan.push) && wire.changed && wire.pushed_to.is_none();
    let has_blocking = wire.tally.blocking > 0;
    if wire.state == State::Paused {
        return Some(resume_paused(wire, facts));
    }
    let Some(outcome) = &wire.outcome else { return run(Watch) };

    match outcome {
        _ if !facts.is_latest && wire.kind == Kind::Fix => {
            run_if(can_apply && facts.is_at_start, Apply)
        }
        _ if wire.kind == Kind::Review => {
            run_if(has_blocking && facts.is_latest && !wire.stale, NextCommand::Result)
        }
        Outcome::Stalled if can_apply || can_push => run(Diff),
        Outcome::RoundCap if can_apply && wire.kind == Kind::Every => run(Apply),
        _ if wire.stale && !can_apply && wire.kind == Kind::Fix => {
            Some(NextAction::new(Start, None))
        }
        _ if wire.stale => run_if(can_apply, Apply),
        Outcome::RoundCap | Outcome::CostCap | Outcome::TimeCap => {
            Some(raise_cap(wire, outcome, facts.reason))
        }
        Outcome::Failed => run(Resume),
        _ if can_push && facts.is_behind => {
            let pull = wire.plan.pull_request.as_ref().filter(|pull| pull.fetched)?;
            Some(with_flag(NextAction::new(Start, None), "--pr", pull.number))
        }
        _ if can_push => run(Push),
        _ if can_apply => run(Apply),
        _ => run_if(has_blocking, NextCommand::Result),
    }
}

fn resume_paused(wire: &Loop, facts: Facts) -> NextAction {
    let mut resume = NextAction::new(NextCommand::Resume, Some(wire.id));
    if wire.pause == Some(Pause::CheckBroken) {
        let flag = match facts.broken {
            Some(run) if run.failure.as_deref() == Some(FailureKind::TimedOut.into()) => {
                let doubled_minutes = (run.seconds.unwrap_or(0.0) / 30.0).round().max(1.0);
                return with_flag(resume, "--run-timeout", format!("{doubled_minutes}m"));
            }
            Some(run) if run.role == Role::Setup => "--setup",
            _ => "--check",
        };
        resume.flags = vec![flag.into()];
        resume.placeholder = Some("COMMAND".into());
    } else if wire.pause == Some(Pause::ProtectedPath)
        || facts.reason.is_some_and(|reason| reason.needs_resolution())
    {
        resume.flags = vec!["--accept".into(), "--revert".into()];
    }
    resume
}

fn raise_cap(wire: &Loop, outcome: &Outcome, reason: Option<Reason>) -> NextAction {
    let resume = NextAction::new(NextCommand::Resume, Some(wire.id));
    match (reason, outcome) {
        // The user has to change their config, or wait until tomorrow.
        (Some(reason), _) if reason.is_daily_limit() => resume,
        (Some(Reason::UsageLimitTooLong { .. }), _) => with_flag(resume, "--max-wait", "7d"),
        (_, Outcome::RoundCap) => {
            with_flag(resume, "--max-rounds", wire.plan.max_rounds.max(wire.round + 2))
        }
        (_, Outcome::CostCap) => {
            let doubled = wire.plan.max_cost.max(wire.cost.usd) * 2.0;
            let forecast = wire.plan.forecast.as_ref().map_or(0.0, |forecast| forecast.usd);
            with_flag(resume, "--max-cost", doubled.max(forecast).ceil())
        }
        _ => {
            let doubled_hours = (wire.running_seconds / 1800.0).floor();
            with_flag(resume, "--max-time", format!("{}h", doubled_hours + 2.0))
        }
    }
}

fn with_flag(mut action: NextAction, flag: &str, value: impl ToString) -> NextAction {
    action.flags = vec![flag.into()];
    action.value = Some(value.to_string());
    action
}
