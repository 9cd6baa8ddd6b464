//! The report on the last days' loops.

use rlctl_protocol::{Report, method};

use crate::{Daemon, Error, Result, clock};

const DEFAULT_DAYS: u32 = 7;
const MAX_DAYS: u32 = 3660;

impl Daemon {
    pub async fn stats(&self, params: method::GetReport) -> Result<Report> {
        let days = params.days.unwrap_or(DEFAULT_DAYS);
        if !(1..=MAX_DAYS).contains(&days) {
            return Err(Error::invalid(format!("a report cannot cover {days} days"))
                .hint(format!("ask for 1 to {MAX_DAYS}")));
        }
        self.db.read(move |store| store.report(&clock::days().take(days as usize).collect())).await
    }
}
