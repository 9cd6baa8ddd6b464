//! What a server answered, and the answers that are kept for conditional requests.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use reqwest::Url;
use reqwest::header::HeaderMap;
use serde_json::Value;

/// The wait that GitHub recommends when a rate-limit response gives no time.
const DEFAULT_RATE_LIMIT_SECONDS: u64 = 60;

#[derive(Clone)]
pub(super) struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// The replies that came with an `ETag`, by URL. Clones share them.
#[derive(Clone, Default)]
pub struct ReplyCache(Arc<Mutex<HashMap<Url, Reply>>>);

impl ReplyCache {
    pub(super) fn get(&self, url: &Url) -> Option<Reply> {
        self.0.lock().ok()?.get(url).cloned()
    }

    pub(super) fn keep(&self, url: &Url, reply: &Reply) {
        if let (Some(_), Ok(mut replies)) = (reply.header("etag"), self.0.lock()) {
            replies.insert(url.clone(), reply.clone());
        }
    }
}

impl std::fmt::Debug for ReplyCache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ReplyCache").finish_non_exhaustive()
    }
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().ok()?.trim()).filter(|value| !value.is_empty())
    }

    pub fn message(&self) -> String {
        let json: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        match ["message", "error_description", "error"].iter().find_map(|key| json.get(key)) {
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
            None => "it gave no reason".into(),
        }
    }

    /// The seconds to wait, if this reply is a rate limit. GitHub answers 403 both for rate limits
    /// and for missing permissions.
    pub fn rate_limit(&self) -> Option<u64> {
        if !matches!(self.status, 403 | 429) {
            return None;
        }
        let is_limit = self.status == 429 || self.message().to_lowercase().contains("rate limit");
        self.stated_wait().or(is_limit.then_some(DEFAULT_RATE_LIMIT_SECONDS))
    }

    /// The seconds to wait, for a reply that is known to be a rate limit.
    pub fn wait_for_limit(&self) -> u64 {
        self.stated_wait().unwrap_or(DEFAULT_RATE_LIMIT_SECONDS)
    }

    fn stated_wait(&self) -> Option<u64> {
        let number = |name: &str| self.header(name)?.parse::<u64>().ok();
        let until_reset = |prefix: &str| {
            number(&format!("{prefix}-remaining")).filter(|left| *left == 0)?;
            let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_secs();
            Some(number(&format!("{prefix}-reset"))?.saturating_sub(now).saturating_add(1))
        };
        number("retry-after")
            .or_else(|| until_reset("x-ratelimit"))
            .or_else(|| until_reset("ratelimit"))
    }

    pub fn next_link(&self, base: &Url) -> Option<Url> {
        let mut links = self.header("link")?.split('<').filter_map(|link| link.split_once('>'));
        base.join(links.find(|(_, relation)| relation.contains("\"next\""))?.0).ok()
    }
}
