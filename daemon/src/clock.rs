//! The wall clock.

use std::time::Duration;

use jiff::{Timestamp, ZonedDateTime};
use rlctl_engine::Time;

/// tokio's timers stand still while a laptop sleeps, so a long wait checks the clock this often.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) fn now() -> Time {
    Timestamp::now().as_second()
}

/// Local midnight, from which the daily limits count.
pub(crate) fn start_of_today() -> Time {
    let now = ZonedDateTime::now();
    now.start_of_day().unwrap_or(now).timestamp().as_second()
}

/// The start and the date of today, and of each day before it.
pub(crate) fn days() -> impl Iterator<Item = (Time, String)> {
    let today = ZonedDateTime::now().start_of_day().ok();
    std::iter::successors(today, |day| day.yesterday().ok()?.start_of_day().ok())
        .map(|day| (day.timestamp().as_second(), day.date().to_string()))
}

pub(crate) async fn sleep_until(time: Time, now: impl Fn() -> Time) {
    while let Ok(left @ 1..) = u64::try_from(time.saturating_sub(now())) {
        tokio::time::sleep(POLL_INTERVAL.min(Duration::from_secs(left))).await;
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_wait_ends_soon_after_the_wall_clock_jumps_past_it() {
        const HOUR: Time = 3600;
        let began = Instant::now();
        let lid_opens = Duration::from_secs(60);
        sleep_until(5 * HOUR, || if began.elapsed() < lid_opens { 0 } else { 8 * HOUR }).await;
        assert!((lid_opens..=lid_opens + POLL_INTERVAL).contains(&began.elapsed()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_wait_lasts_longer_when_the_wall_clock_is_set_back() {
        let began = Instant::now();
        let now = || match Time::try_from(began.elapsed().as_secs()).unwrap() {
            elapsed @ ..30 => elapsed,
            elapsed => elapsed - 100,
        };
        sleep_until(60, now).await;
        assert_eq!(began.elapsed(), Duration::from_secs(160));
    }
}
