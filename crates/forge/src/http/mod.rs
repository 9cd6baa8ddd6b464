//! Requests to one API: its token, redirects, pages, rate limits and the deadline.

mod client;
mod download;
mod graphql;
mod reply;

use std::io::Read;
use std::time::{Duration, Instant};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::{Method, Url};
use rlctl_engine::clip;
use rlctl_process::Scope;
use rlctl_protocol::Env;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::client::client;
use self::reply::Reply;
pub use self::reply::ReplyCache;
use crate::{Error, Kind, Redactor, Result, Secrets, Site, token};

const MAX_TRIES: u32 = 3;
const MAX_REDIRECTS: u32 = 5;
/// Twice the pages needed for GitLab's limit of 5,000 comments.
pub(crate) const MAX_PAGES: u32 = 100;
const MAX_REPLY_BYTES: u64 = 32 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The deadline and retry delay for requests to a forge.
#[derive(Clone, Copy, Debug)]
pub struct RetryPolicy {
    /// When all calls, including the waits between them, must have finished.
    pub deadline: Instant,
    /// The delay before the first retry. Later retries wait longer. `None` disables retries.
    pub pause: Option<Duration>,
}

pub(crate) struct Http {
    client: Client,
    kind: Kind,
    host: String,
    base: Url,
    token: Option<String>,
    hint: String,
    redactor: Redactor,
    retry_policy: RetryPolicy,
    cache: ReplyCache,
}

impl Http {
    pub fn new(
        site: &Site,
        token: Option<String>,
        env: &Env,
        retry_policy: RetryPolicy,
        cache: ReplyCache,
    ) -> Result<Self> {
        let base = site.api()?;
        Ok(Self {
            client: client(&base, env)?,
            kind: site.kind,
            host: site.host.clone(),
            base,
            hint: token::hint(site, env),
            redactor: Redactor::knowing(
                Secrets::default().variables(env).values(token.clone()),
                env,
            ),
            token,
            retry_policy,
            cache,
        })
    }

    /// Builds an API URL. `path` starts with a slash, and its untrusted parts must be [`escaped`].
    pub fn url(&self, path: &str, query: &[(&str, &str)]) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    pub fn require_token(&self) -> Result<()> {
        let missing = || Error::NoToken { host: self.host.clone(), hint: self.hint.clone() };
        self.token.as_ref().map(drop).ok_or_else(missing)
    }

    pub fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T> {
        self.parse(&self.read(&url)?)
    }

    /// Fetches every page of a list, and returns the items for which `wanted` is true.
    pub fn list<T: DeserializeOwned>(
        &self,
        url: Url,
        wanted: impl Fn(&T) -> bool,
    ) -> Result<Vec<T>> {
        self.pages(url, |page: Vec<T>| page.into_iter().filter(&wanted).collect())
    }

    /// Fetches every page of a list, and returns the items that `items_of` takes from each.
    pub fn pages<Page: DeserializeOwned, T>(
        &self,
        mut url: Url,
        items_of: impl Fn(Page) -> Vec<T>,
    ) -> Result<Vec<T>> {
        url.query_pairs_mut().append_pair("per_page", "100");
        let first = url.clone();
        let mut items = Vec::new();
        for _ in 0..MAX_PAGES {
            let reply = self.read(&url)?;
            items.extend(items_of(self.parse(&reply)?));
            url = first.clone();
            // Use only the link's query, so that a link cannot send the token to another host.
            match (reply.next_link(&first), reply.header("x-next-page")) {
                (Some(link), _) => url.set_query(link.query()),
                (_, Some(page)) => drop(url.query_pairs_mut().append_pair("page", page)),
                _ => return Ok(items),
            }
        }
        Err(self.unexpected(format!("a list has more than {MAX_PAGES} pages")))
    }

    /// Sends a write request. It is not retried after a network or server error, because the server
    /// may have carried it out.
    pub fn send<T: DeserializeOwned>(&self, method: Method, url: Url, body: &Value) -> Result<T> {
        self.require_token()?;
        self.parse(&self.call(&method, url, Some(body))?)
    }

    /// Like [`Self::send`], for a request with no body whose reply is not needed.
    pub fn command(&self, method: Method, url: Url) -> Result<()> {
        self.require_token()?;
        self.call(&method, url, None).map(drop)
    }

    pub fn back_off(&self, tries: u32) -> bool {
        self.retry_policy.pause.is_some_and(|pause| self.wait(tries, pause * tries))
    }

    fn wait(&self, tries: u32, time: Duration) -> bool {
        let may_retry =
            self.retry_policy.pause.is_some() && tries < MAX_TRIES && time < self.time_left();
        may_retry && Scope::current().sleep(&format!("the wait for {}", self.host), time).is_ok()
    }

    fn time_left(&self) -> Duration {
        self.retry_policy.deadline.saturating_duration_since(Instant::now())
    }

    fn read(&self, url: &Url) -> Result<Reply> {
        let mut tries = 0;
        loop {
            tries += 1;
            match self.call(&Method::GET, url.clone(), None) {
                Err(error) if error.is_transient() && self.back_off(tries) => {}
                result => return result,
            }
        }
    }

    fn call(&self, method: &Method, mut url: Url, body: Option<&Value>) -> Result<Reply> {
        let mut redirects = 0;
        let mut tries = 0;
        loop {
            let reply = self.send_once(method, &url, body)?;
            let host = self.host.clone();
            if let Some(seconds) = reply.rate_limit() {
                tries += 1;
                if !self.wait(tries, Duration::from_secs(seconds)) {
                    return Err(Error::RateLimited { host, seconds });
                }
            } else if let (301 | 302 | 307 | 308, Some(to)) =
                (reply.status, reply.header("location"))
            {
                redirects += 1;
                let to = url.join(to).ok().filter(|_| redirects <= MAX_REDIRECTS);
                url = to.ok_or_else(|| self.unexpected("its redirects lead nowhere".into()))?;
                if url.origin() != self.base.origin() {
                    return Err(Error::Elsewhere { host, to: url.origin().ascii_serialization() });
                }
            } else {
                return self.check_status(reply);
            }
        }
    }

    fn send_once(&self, method: &Method, url: &Url, body: Option<&Value>) -> Result<Reply> {
        let mut request = self.request(method.clone(), url);
        if let Some(body) = body {
            request = request.header("content-type", "application/json").body(body.to_string());
        }
        let cached = self.cache.get(url).filter(|_| method == Method::GET);
        if let Some(etag) = cached.as_ref().and_then(|cached| cached.header("etag")) {
            request = request.header("if-none-match", etag);
        }
        let reply = self.read_reply(self.execute(request)?)?;
        match (reply.status, cached) {
            (304, Some(cached)) => return Ok(cached),
            (200, _) if method == Method::GET => self.cache.keep(url, &reply),
            _ => {}
        }
        Ok(reply)
    }

    /// Only a request to the API's own origin gets the token.
    fn request(&self, method: Method, url: &Url) -> RequestBuilder {
        let timeout = self.time_left().min(REQUEST_TIMEOUT);
        let mut request = self.client.request(method, url.clone()).timeout(timeout);
        if self.kind == Kind::GitHub {
            request = request
                .header("accept", "application/vnd.github+json")
                .header("x-github-api-version", "2022-11-28");
        }
        match &self.token {
            Some(token) if url.origin() == self.base.origin() => request.bearer_auth(token),
            _ => request,
        }
    }

    fn execute(&self, request: RequestBuilder) -> Result<Response> {
        request.send().map_err(|error| self.unreachable(&error.without_url()))
    }

    fn read_reply(&self, response: Response) -> Result<Reply> {
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let mut body = Vec::new();
        let read = response.take(MAX_REPLY_BYTES + 1).read_to_end(&mut body);
        if read.map_err(|error| self.unreachable(&error))? as u64 > MAX_REPLY_BYTES {
            return Err(self.unexpected(format!("it is over {} MiB", MAX_REPLY_BYTES >> 20)));
        }
        Ok(Reply { status, headers, body })
    }

    fn check_status(&self, reply: Reply) -> Result<Reply> {
        let host = self.host.clone();
        let status = reply.status;
        let hint = self.hint.clone();
        let message = || self.quote(&reply.message());
        Err(match status {
            200..300 => return Ok(reply),
            401 | 404 if self.token.is_none() => Error::NoToken { host, hint },
            404 => Error::NotFound { host, hint: format!("check the remote's URL; or {hint}") },
            401 | 403 => Error::Denied { host, status, message: message(), hint },
            _ => Error::Status { host, status, message: message() },
        })
    }

    fn parse<T: DeserializeOwned>(&self, reply: &Reply) -> Result<T> {
        serde_json::from_slice(&reply.body).map_err(|error| self.unexpected(error.to_string()))
    }

    pub fn unexpected(&self, why: String) -> Error {
        Error::Unexpected { host: self.host.clone(), why: self.quote(&why) }
    }

    fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        let root = std::iter::successors(Some(error), |error| error.source()).last();
        let cause = self.quote(&root.unwrap_or(error).to_string());
        Error::Unreachable { host: self.host.clone(), cause }
    }

    /// Prepares a server's text for an error message. It is redacted, since it may echo the token.
    fn quote(&self, text: &str) -> String {
        clip(&self.redactor.redact(text).replace('\n', " "), 300)
    }
}

/// Percent-encodes one segment of a URL's path.
pub(crate) fn escaped(segment: &str) -> String {
    utf8_percent_encode(segment, UNRESERVED).to_string()
}

/// `None` in place of an error that says that the thing is missing, or hidden from the token.
pub(crate) fn if_accessible<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_inaccessible() => Ok(None),
        result => result.map(Some),
    }
}
