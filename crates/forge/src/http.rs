//! Requests to one API: its token, redirects, pages, rate limits and the deadline.

use std::io::Read;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::blocking::Client;
use reqwest::header::HeaderMap;
use reqwest::{Certificate, Method, NoProxy, Proxy, Url, redirect};
use rlctl_engine::clip;
use rlctl_process::Scope;
use rlctl_protocol::Env;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Kind, Redactor, Result, Secrets, Site, token};

const MAX_TRIES: u32 = 3;
const MAX_REDIRECTS: u32 = 5;
/// Twice the pages needed for GitLab's limit of 5,000 comments.
const MAX_PAGES: u32 = 100;
const MAX_REPLY_BYTES: u64 = 32 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// The wait that GitHub recommends when a rate-limit response gives no time.
const DEFAULT_RATE_LIMIT_SECONDS: u64 = 60;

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
}

struct Reply {
    status: u16,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl Http {
    pub fn new(
        site: &Site,
        token: Option<String>,
        env: &Env,
        retry_policy: RetryPolicy,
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
        mut url: Url,
        wanted: impl Fn(&T) -> bool,
    ) -> Result<Vec<T>> {
        url.query_pairs_mut().append_pair("per_page", "100");
        let first = url.clone();
        let mut items = Vec::new();
        for _ in 0..MAX_PAGES {
            let reply = self.read(&url)?;
            items.extend(self.parse::<Vec<T>>(&reply)?.into_iter().filter(&wanted));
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

    pub fn delete(&self, url: Url) -> Result<()> {
        self.require_token()?;
        self.call(&Method::DELETE, url, None).map(drop)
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
        let timeout = self.time_left().min(REQUEST_TIMEOUT);
        let mut request = self.client.request(method.clone(), url.clone()).timeout(timeout);
        if self.kind == Kind::GitHub {
            request = request
                .header("accept", "application/vnd.github+json")
                .header("x-github-api-version", "2022-11-28");
        }
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        if let Some(body) = body {
            request = request.header("content-type", "application/json").body(body.to_string());
        }
        let response = request.send().map_err(|error| self.unreachable(&error.without_url()))?;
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

    fn unexpected(&self, why: String) -> Error {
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

impl Reply {
    fn header(&self, name: &str) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().ok()?.trim()).filter(|value| !value.is_empty())
    }

    fn message(&self) -> String {
        let json: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        match ["message", "error_description", "error"].iter().find_map(|key| json.get(key)) {
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
            None => "it gave no reason".into(),
        }
    }

    /// The seconds to wait, if this reply is a rate limit. GitHub answers 403 both for rate limits
    /// and for missing permissions.
    fn rate_limit(&self) -> Option<u64> {
        if !matches!(self.status, 403 | 429) {
            return None;
        }
        let number = |name: &str| self.header(name)?.parse::<u64>().ok();
        let until_reset = |prefix: &str| {
            number(&format!("{prefix}-remaining")).filter(|left| *left == 0)?;
            let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_secs();
            Some(number(&format!("{prefix}-reset"))?.saturating_sub(now).saturating_add(1))
        };
        let is_limit = self.status == 429 || self.message().to_lowercase().contains("rate limit");
        number("retry-after")
            .or_else(|| until_reset("x-ratelimit"))
            .or_else(|| until_reset("ratelimit"))
            .or(is_limit.then_some(DEFAULT_RATE_LIMIT_SECONDS))
    }

    fn next_link(&self, base: &Url) -> Option<Url> {
        let mut links = self.header("link")?.split('<').filter_map(|link| link.split_once('>'));
        base.join(links.find(|(_, relation)| relation.contains("\"next\""))?.0).ok()
    }
}

/// Percent-encodes one segment of a URL's path.
pub(crate) fn escaped(segment: &str) -> String {
    utf8_percent_encode(segment, UNRESERVED).to_string()
}

/// The proxy and extra root certificates come from `env`, never from this process's environment.
fn client(base: &Url, env: &Env) -> Result<Client> {
    // This fails only if a provider is already installed.
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, and aws-lc is a long C build"
    )]
    rustls::crypto::ring::default_provider().install_default().ok();
    let variable = |name: &str| {
        let value = |name: String| Some((env.get(&name).filter(|value| !value.is_empty())?, name));
        value(name.to_lowercase()).or_else(|| value(name.to_uppercase()))
    };
    let unusable = |what: &str, why: &str| Error::Setting { what: what.into(), why: why.into() };

    let mut builder = Client::builder()
        .user_agent(concat!("rlctl/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .no_proxy();
    if let Some((url, name)) =
        variable(&format!("{}_proxy", base.scheme())).or_else(|| variable("all_proxy"))
    {
        // The value may hold a password, so no message repeats it.
        let proxy = Proxy::all(url).map_err(|_| unusable(&name, "it is not a proxy's URL"))?;
        let direct = variable("no_proxy").and_then(|(list, _)| NoProxy::from_string(list));
        builder = builder.proxy(proxy.no_proxy(direct));
    }
    if base.scheme() == "http" {
        // Skip the system's root certificates: they are slow to load, and a minimal system has
        // none.
        builder = builder.tls_certs_only([]);
    } else if let Some((path, name)) = variable("SSL_CERT_FILE") {
        let roots =
            std::fs::read(path).ok().and_then(|pem| Certificate::from_pem_bundle(&pem).ok());
        builder =
            builder.tls_certs_merge(roots.ok_or_else(|| unusable(&name, "it is no PEM file"))?);
    }
    builder.build().map_err(|error| {
        let cause = std::error::Error::source(&error).map(ToString::to_string);
        unusable("the system's store of certificates", &cause.unwrap_or_else(|| error.to_string()))
    })
}
