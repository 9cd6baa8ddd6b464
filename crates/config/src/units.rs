//! Durations and dollars, as people write them.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use rlctl_engine::Usd;

use crate::Problem;

const MAX_DOLLARS: f64 = 100_000.0;

/// Reads `90s`, `1h30m`, `5 min` or `1.5 hours`. Zero is refused. The error includes the hint.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    duration(text, days(3650)).map_err(Problem::into_sentence)
}

/// Writes `1h30m` or `2.5s`. Fractions of a second are left out from one minute up.
pub fn format_duration(d: Duration) -> String {
    let mut seconds = d.as_secs();
    if seconds < 60 {
        return format!("{}s", d.as_millis() as f64 / 1000.0);
    }
    let mut text = String::new();
    for (size, unit) in [(86_400, 'd'), (3600, 'h'), (60, 'm'), (1, 's')] {
        if seconds >= size {
            text += &format!("{}{unit}", seconds / size);
            seconds %= size;
        }
    }
    text
}

/// Reads `5`, `$2.50` or `5 USD`. Zero is refused. The error includes the hint.
pub fn parse_dollars(text: &str) -> Result<Usd, String> {
    cap(text).map_err(Problem::into_sentence)
}

pub(crate) const fn days(days: u64) -> Duration {
    Duration::from_secs(days * 86_400)
}

pub(crate) fn duration(text: &str, max: Duration) -> Result<Duration, Problem> {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    let out_of_range =
        || Problem::new(format!("it must be above zero and at most {}", format_duration(max)));
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() && number > 0.0 => {
            return Err(Problem::new("a duration needs a unit")
                .hint(format!(r#"write "{number}s", "{number}m" or "{number}h""#)));
        }
        Ok(_) => return Err(out_of_range()),
        Err(_) => {}
    }
    refuse_comma(&text)?;
    let signed = text
        .parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .map_err(|_| {
            Problem::new("expected a duration")
                .hint(r#"write it like "90s", "10m", "1h30m" or "7d""#)
        })?;
    Duration::try_from(signed)
        .ok()
        .filter(|duration| (Duration::from_millis(1)..=max).contains(duration))
        .ok_or_else(out_of_range)
}

pub(crate) fn cap(text: &str) -> Result<Usd, Problem> {
    Usd::from_dollars(dollars(text)?)
        .filter(|amount| *amount > Usd::ZERO)
        .ok_or_else(|| Problem::new("it must be above zero"))
}

pub(crate) fn dollars(text: &str) -> Result<f64, Problem> {
    refuse_comma(text)?;
    let text = text.trim().to_lowercase();
    let before = ["$", "us$", "usd"].iter().find_map(|unit| text.strip_prefix(unit));
    let number = before.unwrap_or(&text);
    let after = ["$", "usd", "dollars", "dollar"].iter().find_map(|unit| number.strip_suffix(unit));
    match after.unwrap_or(number).trim().parse::<f64>() {
        Ok(amount) if (0.0..=MAX_DOLLARS).contains(&amount) => Ok(amount),
        Ok(amount) if amount < 0.0 => Err(Problem::new("it cannot be negative")),
        Ok(_) => Err(Problem::new(format!("it must be a number, at most {MAX_DOLLARS}"))),
        Err(_) => Err(Problem::new("expected US dollars").hint(r#"write it like 5 or "$2.50""#)),
    }
}

/// `1,500` is one and a half in some countries and fifteen hundred in others.
fn refuse_comma(text: &str) -> Result<(), Problem> {
    let splits_digits = |w: &[u8]| w[0].is_ascii_digit() && w[1] == b',' && w[2].is_ascii_digit();
    if text.as_bytes().windows(3).any(splits_digits) {
        return Err(Problem::new("a comma in a number is ambiguous")
            .hint("use a point for decimals, and nothing between thousands"));
    }
    Ok(())
}
