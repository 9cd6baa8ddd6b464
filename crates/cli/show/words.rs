//! Single values, in words.

use std::time::Duration;

use console::{Style, StyledObject};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use rlctl_engine::Usd;
use rlctl_protocol::{
    CheckStatus, Cost, Finding, FindingStatus, Kind, Loop, Outcome, Run, Source, SourceKind, State,
};

use crate::terminal::one_line;

pub fn count(n: u32, noun: &str) -> String {
    rlctl_engine::count(n as usize, noun)
}

pub fn dollars(usd: f64) -> String {
    Usd::from_dollars(usd).unwrap_or_default().to_string()
}

/// An estimate has a tilde.
pub fn cost(cost: Cost) -> String {
    format!("{}{}", if cost.estimated { "~" } else { "" }, dollars(cost.usd))
}

pub fn duration(seconds: f64) -> String {
    let rounded = if seconds < 10.0 { (seconds * 10.0).round() / 10.0 } else { seconds.round() };
    rlctl_config::format_duration(Duration::try_from_secs_f64(rounded).unwrap_or_default())
}

/// The time since `time`, in its largest unit.
pub fn age(time: i64) -> String {
    let seconds = Timestamp::now().as_second().saturating_sub(time).max(0);
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= *size).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}

/// Local time, with the day unless it is today.
pub fn clock(time: i64) -> String {
    let local = |time: Timestamp| time.to_zoned_datetime(TimeZone::system());
    let then = local(Timestamp::from_second(time).unwrap_or(Timestamp::MAX));
    let is_today = then.date() == local(Timestamp::now()).date();
    then.strftime(if is_today { "%H:%M" } else { "%b %-d, %H:%M" }).to_string()
}

pub fn short(sha: &str) -> &str {
    sha.get(..7).unwrap_or(sha)
}

/// What the loop works on.
pub fn subject(summary: &Loop) -> String {
    match (&summary.branch, &summary.start) {
        (Some(branch), _) => branch.clone(),
        (None, Some(start)) => format!("{} (detached)", short(start)),
        (None, None) => "no repository".into(),
    }
}

/// `Loop 4 on feat`.
pub fn name(summary: &Loop) -> String {
    let noun = if summary.kind == Kind::Review { "Review" } else { "Loop" };
    let place =
        summary.repo.as_ref().map(|_| format!(" on {}", subject(summary))).unwrap_or_default();
    format!("{noun} {}{place}", summary.id)
}

/// What there is to apply.
pub fn work(summary: &Loop) -> String {
    if summary.kind == Kind::Fix {
        count(summary.tally.fixes, "fix")
    } else {
        format!("the work of loop {}", summary.id)
    }
}

/// The outcome, or else the state, in its colour.
pub fn coloured(summary: &Loop, text: String) -> StyledObject<String> {
    let style = match &summary.outcome {
        None if summary.state == State::Paused => Style::new().yellow(),
        None => Style::new().cyan(),
        Some(outcome) => outcome_style(outcome),
    };
    style.apply_to(text)
}

pub fn outcome_style(outcome: &Outcome) -> Style {
    match outcome {
        _ if is_pass(outcome) => Style::new().green(),
        Outcome::Failed | Outcome::Unavailable | Outcome::InvalidReviewEvidence => {
            Style::new().red()
        }
        Outcome::Cancelled => Style::new().dim(),
        _ => Style::new().yellow(),
    }
}

pub fn is_pass(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Converged | Outcome::Approved | Outcome::Completed)
}

/// Whether the loop reviewed only its own fixes, on code that no earlier review covers.
pub fn leaves_branch_unreviewed(summary: &Loop) -> bool {
    let plan = &summary.plan;
    plan.only_requested && plan.reuse.as_ref().is_none_or(|reuse| reuse.reviews == 0)
}

/// What must be said beside a loop's verdict: `stale`, `unchecked`, or both.
pub fn caveats(summary: &Loop) -> Vec<&'static str> {
    // A review never runs the check, so that is no news.
    let is_unchecked = summary.state == State::Done
        && summary.kind != Kind::Review
        && summary.check == CheckStatus::Unchecked;
    [summary.stale.then_some("stale"), is_unchecked.then_some("unchecked")]
        .into_iter()
        .flatten()
        .collect()
}

pub fn decision(status: &FindingStatus) -> StyledObject<String> {
    let style = match status {
        _ if status.is_fixed() => Style::new().green(),
        FindingStatus::Open | FindingStatus::NeedsYou => Style::new().yellow(),
        FindingStatus::Unresolved => Style::new().red(),
        _ => Style::new().dim(),
    };
    style.apply_to(status.as_str().replace('_', " "))
}

/// Its severity and its place.
pub fn place(finding: &Finding) -> String {
    match (finding.file.as_deref().map(one_line), finding.line) {
        (Some(file), Some(line)) => format!("{}, {file}:{line}", finding.severity),
        (Some(file), None) => format!("{}, {file}", finding.severity),
        (None, _) => finding.severity.to_string(),
    }
}

/// Where a finding comes from, unless that is a reviewer or the user.
pub fn source(source: &Source) -> Option<String> {
    let name = one_line(source.name.as_deref()?);
    let url = source.url.as_deref().map(|url| format!(": {}", one_line(url))).unwrap_or_default();
    match source.kind {
        SourceKind::File => Some(format!("from {name}")),
        SourceKind::Thread => Some(format!("from a thread by {name}{url}")),
        SourceKind::Job => Some(format!("from CI{url}")),
        _ => None,
    }
}

/// `run 7: fix of F1 by claude, round 1`.
pub fn run_name(run: &Run) -> String {
    format!("run {}: {}, round {}", run.id, job(run), run.round)
}

/// `fix of F1 by claude`.
pub fn job(run: &Run) -> String {
    let mut what = run.role.to_string();
    what.extend(run.finding.iter().map(|finding| format!(" of {finding}")));
    what.extend(run.agent.iter().map(|agent| format!(" by {agent}")));
    what
}

/// The last part of a path.
pub fn folder(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `share` of `width` columns, in eighths. A share above zero is always visible.
pub fn bar(share: f64, width: usize) -> String {
    let eighths = (share.clamp(0.0, 1.0) * 8.0 * width as f64).ceil() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}
