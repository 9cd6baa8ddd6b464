//! Downloads the end of a CI job's log.

use std::io::Read;

use reqwest::blocking::Response;
use reqwest::{Method, Url};

use super::{Http, MAX_REDIRECTS};
use crate::Result;

/// How much of the log's end is kept.
const TAIL_BYTES: usize = 1 << 20;
/// The download stops after this many times `TAIL_BYTES`.
const MAX_CHUNKS: usize = 64;

impl Http {
    /// Logs are kept on other hosts, so this follows a redirect to one, without the token.
    pub fn download_end(&self, mut url: Url) -> Result<String> {
        for _ in 0..MAX_REDIRECTS {
            let response = self.execute(self.request(Method::GET, &url))?;
            if response.status().is_success() {
                return self.read_end(response);
            }
            let reply = self.read_reply(response)?;
            let location = reply.header("location").filter(|_| (300..400).contains(&reply.status));
            let Some(to) = location.and_then(|to| url.join(to).ok()) else {
                self.check_status(reply)?;
                break;
            };
            if to.scheme() != "https" && to.scheme() != self.base.scheme() {
                break;
            }
            url = to;
        }
        Err(self.unexpected("its redirects lead to no log".into()))
    }

    fn read_end(&self, mut response: Response) -> Result<String> {
        let mut tail = Vec::new();
        for _ in 0..MAX_CHUNKS {
            let read = response.by_ref().take(TAIL_BYTES as u64).read_to_end(&mut tail);
            let is_at_end = read.map_err(|error| self.unreachable(&error))? < TAIL_BYTES;
            if let Some(excess @ 1..) = tail.len().checked_sub(TAIL_BYTES) {
                // Whole lines are dropped, since half of a secret would not be recognised.
                let line_end = tail[excess..].iter().position(|byte| *byte == b'\n');
                tail.drain(..excess + line_end.unwrap_or(TAIL_BYTES));
            }
            if is_at_end {
                break;
            }
        }
        Ok(String::from_utf8_lossy(&tail).into_owned())
    }
}
