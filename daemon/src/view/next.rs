//! The command that the user should type next.

use rlctl_engine::{FailureKind, REJECTION};
use rlctl_protocol::{Kind, Loop, Outcome, Pause, Run, State};

use super::stale::is_fetched;

pub(super) fn next(
    wire: &Loop,
    is_latest: bool,
    is_at_start: bool,
    broken: Option<Run>,
) -> Option<String> {
    let id = wire.id;
    let resume = |flag: String| Some(format!("rlctl resume {id}{flag}"));
    let can_apply =
        wire.changed && !wire.applied && wire.plan.in_place.is_none() && !is_fetched(wire);
    let wants_push = is_fetched(wire) || wire.plan.push;
    let can_push = wants_push && wire.changed && wire.pushed_to.is_none();
    let is_about = |key: &str| wire.reason.as_ref().is_some_and(|reason| reason.contains(key));
    match (&wire.state, &wire.outcome) {
        (State::Paused, _) if wire.pause == Some(Pause::CheckBroken) => resume(match broken {
            Some(run) if run.failure.as_deref() == Some(FailureKind::TimedOut.into()) => {
                format!(" --run-timeout {}m", (run.seconds.unwrap_or(0.0) / 30.0).round().max(1.0))
            }
            Some(run) if run.role == rlctl_protocol::Role::Setup => " --setup 'COMMAND'".into(),
            _ => " --check 'COMMAND'".into(),
        }),
        (State::Paused, _) if wire.pause == Some(Pause::ProtectedPath) || is_about(REJECTION) => {
            Some(format!("rlctl resume {id} --accept | --revert"))
        }
        (State::Paused, _) => resume(String::new()),
        (_, None) => Some(format!("rlctl watch {id}")),
        _ if !is_latest && wire.kind == Kind::Fix => {
            (can_apply && is_at_start).then(|| format!("rlctl apply {id}"))
        }
        _ if wire.kind == Kind::Review => (wire.tally.blocking > 0 && is_latest && !wire.stale)
            .then(|| format!("rlctl result {id}")),
        (_, Some(Outcome::Stalled)) if can_apply || can_push => Some(format!("rlctl diff {id}")),
        (_, Some(Outcome::RoundCap)) if can_apply && wire.kind == Kind::Every => {
            Some(format!("rlctl apply {id}"))
        }
        _ if wire.stale && wire.kind != Kind::Fix => can_apply.then(|| format!("rlctl apply {id}")),
        _ if wire.stale => {
            Some(if can_apply { format!("rlctl apply {id}") } else { "rlctl start".into() })
        }
        // These are cured in the config, or by waiting.
        (_, Some(Outcome::RoundCap | Outcome::CostCap)) if is_about("daily_") => {
            resume(String::new())
        }
        (_, Some(Outcome::TimeCap)) if is_about("max_wait") => resume(" --max-wait 7d".into()),
        (_, Some(Outcome::RoundCap)) => {
            resume(format!(" --max-rounds {}", wire.plan.max_rounds.max(wire.round + 2)))
        }
        (_, Some(Outcome::CostCap)) => {
            let doubled = wire.plan.max_cost.max(wire.cost.usd) * 2.0;
            let forecast = wire.plan.forecast.as_ref().map_or(0.0, |forecast| forecast.usd);
            resume(format!(" --max-cost {}", doubled.max(forecast).ceil()))
        }
        (_, Some(Outcome::TimeCap)) => {
            resume(format!(" --max-time {}h", (wire.running_seconds / 1800.0).floor() + 2.0))
        }
        (_, Some(Outcome::Failed)) => resume(String::new()),
        _ if can_push => Some(format!("rlctl push {id}")),
        _ if can_apply => Some(format!("rlctl apply {id}")),
        _ => (wire.tally.blocking > 0).then(|| format!("rlctl result {id}")),
    }
}
