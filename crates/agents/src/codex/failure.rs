//! Classifies a failed turn. The event has no error code, so its message is matched. That is safe
//! because codex writes the message, not a model or a tool.

use std::fs;

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use rlctl_engine::{Failure, FailureKind};
use serde_json::Value;

use super::session::SessionInfo;
use super::{API_KEY_VARIABLE, CLI};
use crate::text::{excerpt, with_hint};

const USAGE_LIMIT: FailureKind = FailureKind::UsageLimit { resets_at: None };

/// Only the start of a message is matched, since the rest can be arbitrary text from the server.
const MESSAGE_PREFIXES: &[(&str, FailureKind)] = &[
    ("You've hit your usage limit", USAGE_LIMIT),
    ("Codex ran out of room", FailureKind::TooLong),
    ("Quota exceeded", FailureKind::Credit),
    ("Your workspace is out of credits", FailureKind::Credit),
    ("You hit your spend cap", FailureKind::Credit),
    ("Your access token could not be refreshed", FailureKind::Auth),
    ("Missing environment variable", FailureKind::Auth),
    ("exceeded retry limit", FailureKind::Transient),
    ("rate limit exceeded", FailureKind::Transient),
    ("stream disconnected", FailureKind::Transient),
    ("request timed out", FailureKind::Transient),
    ("Connection failed", FailureKind::Transient),
    ("Selected model is at capacity", FailureKind::Transient),
    ("We're currently experiencing high demand", FailureKind::Transient),
];

/// `started` is when the thread began, and `tz` is the run's `TZ`.
pub(super) fn classify(
    message: &str,
    session: &SessionInfo,
    started: Option<Timestamp>,
    tz: Option<&str>,
) -> Failure {
    // The message is checked first, since an account with no credit has the same code as a usage
    // limit.
    let kind = by_message(message).or_else(|| by_code(session.error.as_deref()?));
    let text = readable(message);
    match kind.unwrap_or(FailureKind::Other) {
        FailureKind::UsageLimit { .. } => {
            let stated = || reset_time(message, session.ended_at.or(started)?, &time_zone(tz)?);
            let full = session.window.filter(|window| window.percent >= 100.0);
            let resets_at = stated().or(full.map(|window| window.resets_at));
            Failure::new(FailureKind::UsageLimit { resets_at }, text)
        }
        kind @ FailureKind::Auth => {
            let hint = format!(
                "{}, or correct {API_KEY_VARIABLE} or your provider's key",
                CLI.login_hint()
            );
            Failure::new(kind, with_hint(&text, &hint))
        }
        kind => Failure::new(kind, text),
    }
}

fn by_message(message: &str) -> Option<FailureKind> {
    if let Some(rest) = message.strip_prefix("unexpected status ") {
        return match rest.get(..3)?.parse::<u16>().ok()? {
            401 => Some(FailureKind::Auth),
            402 => Some(FailureKind::Credit),
            408 | 429 | 500.. => Some(FailureKind::Transient),
            _ => Some(FailureKind::Other),
        };
    }
    let message = message.replace('’', "'");
    MESSAGE_PREFIXES.iter().find(|(prefix, _)| message.starts_with(prefix)).map(|(_, kind)| *kind)
}

fn by_code(code: &str) -> Option<FailureKind> {
    match code {
        "usage_limit_exceeded" => Some(USAGE_LIMIT),
        "context_window_exceeded" => Some(FailureKind::TooLong),
        "unauthorized" => Some(FailureKind::Auth),
        "server_overloaded"
        | "internal_server_error"
        | "http_connection_failed"
        | "response_stream_connection_failed"
        | "response_stream_disconnected"
        | "response_too_many_failed_attempts" => Some(FailureKind::Transient),
        _ => None,
    }
}

/// For most HTTP 400s, the message is the raw body of the response.
pub(super) fn readable(message: &str) -> String {
    let body: Value = serde_json::from_str(message).unwrap_or_default();
    excerpt(body["error"]["message"].as_str().unwrap_or(message))
}

/// Parses `try again at 9:32 PM.` or `try again at Jan 2nd, 2027 10:32 AM.` in a message written at
/// or soon after `since`. Codex omits the seconds, so the result is the end of that minute.
fn reset_time(message: &str, since: Timestamp, zone: &TimeZone) -> Option<i64> {
    let (_, stated) = message.rsplit_once("again at ")?;
    let stated = stated.trim_end().trim_end_matches('.');
    let end_of_minute = |local: DateTime| {
        // If a clock change repeats this hour, use the later one, so that the retry is not too
        // early.
        let start = zone.to_ambiguous_timestamp(local).later().ok()?;
        start.checked_add(SignedDuration::from_mins(1)).ok()
    };
    let reset = if let Some((day, rest)) = stated.split_once(", ") {
        let day = day.trim_end_matches(char::is_alphabetic);
        end_of_minute(DateTime::strptime("%b %d %Y %I:%M %p", format!("{day} {rest}")).ok()?)?
    } else {
        let time = Time::strptime("%I:%M %p", stated).ok()?;
        let today = zone.to_datetime(since).date();
        let same_day = end_of_minute(today.to_datetime(time)).filter(|reset| *reset > since);
        same_day.or_else(|| end_of_minute(today.tomorrow().ok()?.to_datetime(time)))?
    };
    Some(reset.as_second())
}

/// The time zone of a process with this `TZ`. `TimeZone::system` would read our own `TZ`.
fn time_zone(tz: Option<&str>) -> Option<TimeZone> {
    let from_file = |path: &str| TimeZone::tzif(path, &fs::read(path).ok()?).ok();
    match tz.map(|tz| tz.trim_start_matches(':')) {
        None => from_file("/etc/localtime").or(Some(TimeZone::UTC)),
        Some("") => Some(TimeZone::UTC),
        Some(path) if path.starts_with('/') => from_file(path),
        Some(name) => TimeZone::get(name).or_else(|_| TimeZone::posix(name)).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reset_time_is_local_and_never_early() {
        let since = "2026-12-25T23:50:00Z".parse().unwrap();
        for (stated, tz, expected) in [
            ("11:50 PM.", "", Some("2026-12-25T23:51:00Z")),
            ("12:10 AM.", "UTC", Some("2026-12-26T00:11:00Z")),
            ("9:32 AM.", "JST-9", Some("2026-12-26T00:33:00Z")),
            ("Jan 2nd, 2027 12:05 PM.", "EST5", Some("2027-01-02T17:06:00Z")),
            ("Nov 7th, 2027 1:30 AM.", "EST5EDT,M3.2.0,M11.1.0", Some("2027-11-07T06:31:00Z")),
            ("Feb 31st, 2027 1:30 AM.", "UTC", None),
            ("noon.", "UTC", None),
        ] {
            let message = format!("Try again at {stated}");
            let expected = expected.map(|time| time.parse::<Timestamp>().unwrap().as_second());
            let zone = time_zone(Some(tz)).unwrap();
            assert_eq!(reset_time(&message, since, &zone), expected, "{stated}");
        }
    }

    #[test]
    fn text_from_the_server_does_not_decide_the_failure_kind() {
        for message in [
            r#"{"error": {"message": "You've hit your usage limit. 429"}}"#,
            "unexpected status 404 Not Found: Quota exceeded",
        ] {
            assert_eq!(
                classify(message, &SessionInfo::default(), None, None).kind,
                FailureKind::Other
            );
        }
    }
}
