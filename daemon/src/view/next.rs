//! The command that the user should type next.

use rlctl_engine::{FailureKind, Outcome, Pause, Reason, State};
use rlctl_protocol::{Kind, NextAction, NextCommand, Role, Run};
use rlctl_store::Summary;

/// What the suggestion depends on, besides the loop's summary.
pub(super) struct Facts {
    /// Git finds the loop's work in the user's code.
    pub is_applied: bool,
    /// The user has changed the same lines in another way, so an `apply` would fail.
    pub has_conflict: bool,
    /// The loop's branch was merged or deleted.
    pub is_branch_finished: bool,
    /// The loop's verdict is not about the code as it is now.
    pub is_stale: bool,
    /// A later loop has started, and the user's code is still as it was when this one started.
    pub is_at_start: bool,
    /// The failed run of `setup` or the check that paused the loop.
    pub broken_run: Option<Run>,
}

pub(super) fn next(summary: &Summary, facts: Facts) -> Option<NextAction> {
    use NextCommand::{Apply, Diff, Push, Resume, Start, Watch};

    let run = |command| Some(NextAction::new(command, Some(summary.id)));
    let run_if = |condition: bool, command| if condition { run(command) } else { None };
    let has_changes = summary.has_changes();
    let has_destination = summary.plan.in_place.is_none() && !summary.is_fetched();
    let can_apply = has_changes && has_destination && !facts.is_applied && !facts.has_conflict;
    let should_push = summary.is_fetched() || summary.plan.push;
    let can_push = has_changes && should_push && summary.pushed_to().is_none();
    let is_latest = summary.latest == summary.id;
    let has_blocking = summary.tally.blocking > 0;
    if summary.status.state == State::Paused {
        return Some(resume_paused(summary, facts));
    }
    let Some(outcome) = summary.status.outcome else { return run(Watch) };

    match outcome {
        _ if summary.is_discarded || facts.is_branch_finished => None,
        _ if !is_latest && summary.kind == Kind::Fix => {
            run_if(can_apply && facts.is_at_start && !summary.is_superseded, Apply)
        }
        _ if summary.is_following && facts.is_stale && !summary.has_dropped_fix => run(Watch),
        _ if summary.kind == Kind::Review => {
            run_if(has_blocking && is_latest && !facts.is_stale, NextCommand::Result)
        }
        Outcome::Stalled if can_apply || can_push => run(Diff),
        Outcome::RoundCap if can_apply && summary.kind == Kind::Every => run(Apply),
        _ if facts.has_conflict && summary.kind != Kind::Fix => run(Diff),
        _ if facts.is_stale && !can_apply && summary.is_following => run(Watch),
        _ if facts.is_stale && !can_apply && summary.kind == Kind::Fix => {
            Some(NextAction::new(Start, None))
        }
        _ if facts.is_stale => run_if(can_apply, Apply),
        Outcome::RoundCap | Outcome::CostCap | Outcome::TimeCap => {
            Some(raise_cap(summary, outcome))
        }
        Outcome::Failed
            if can_push
                && summary.status.reason == Some(Reason::HeadNotPushed)
                && !summary.published.is_behind =>
        {
            run(Push)
        }
        Outcome::Failed => run(Resume),
        _ if can_push && summary.published.is_behind => {
            let pull = summary.plan.pull_request.as_ref().filter(|pull| pull.fetched)?;
            Some(with_flag(NextAction::new(Start, None), "--pr", pull.number))
        }
        _ if can_push => run(Push),
        _ if can_apply => run(Apply),
        _ => run_if(has_blocking || summary.tally.needs_you > 0, NextCommand::Result),
    }
}

fn resume_paused(summary: &Summary, facts: Facts) -> NextAction {
    let mut resume = NextAction::new(NextCommand::Resume, Some(summary.id));
    if summary.status.pause == Some(Pause::CheckBroken) {
        let flag = match facts.broken_run {
            Some(run) if run.failure.as_deref() == Some(FailureKind::TimedOut.into()) => {
                let doubled_minutes = (run.seconds.unwrap_or(0.0) / 30.0).round().max(1.0);
                return with_flag(resume, "--run-timeout", format!("{doubled_minutes}m"));
            }
            Some(run) if run.role == Role::Setup => "--setup",
            _ => "--check",
        };
        resume.flags = vec![flag.into()];
        resume.placeholder = Some("COMMAND".into());
    } else if summary.status.pause == Some(Pause::ProtectedPath)
        || summary.status.reason.as_ref().is_some_and(Reason::needs_resolution)
    {
        resume.flags = vec!["--accept".into(), "--revert".into()];
    }
    resume
}

fn raise_cap(summary: &Summary, outcome: Outcome) -> NextAction {
    let resume = NextAction::new(NextCommand::Resume, Some(summary.id));
    match (&summary.status.reason, outcome) {
        // The user has to change their config, or wait until tomorrow.
        (Some(reason), _) if reason.is_daily_limit() => resume,
        (Some(Reason::UsageLimitTooLong { .. }), _) => with_flag(resume, "--max-wait", "7d"),
        (Some(Reason::NoPushLeft { pushes, .. }), _) => {
            with_flag(resume, "--max-pushes", pushes + 2)
        }
        // The wait begins anew.
        (
            Some(Reason::NoCiJobs { .. } | Reason::CiTooSlow { .. } | Reason::CiUnreadable { .. }),
            _,
        ) => resume,
        // The next pass gets the caps afresh.
        _ if summary.is_following => resume,
        (_, Outcome::RoundCap) => {
            with_flag(resume, "--max-rounds", summary.plan.max_rounds.max(summary.round + 2))
        }
        (_, Outcome::CostCap) => {
            let doubled = summary.plan.max_cost.max(summary.status.cost.amount.dollars()) * 2.0;
            let forecast = summary.plan.forecast.as_ref().map_or(0.0, |forecast| forecast.usd);
            with_flag(resume, "--max-cost", doubled.max(forecast).ceil())
        }
        _ => {
            let doubled_hours = (summary.status.running_time.as_secs_f64() / 1800.0).floor();
            with_flag(resume, "--max-time", format!("{}h", doubled_hours + 2.0))
        }
    }
}

fn with_flag(mut action: NextAction, flag: &str, value: impl ToString) -> NextAction {
    action.flags = vec![flag.into()];
    action.value = Some(value.to_string());
    action
}
