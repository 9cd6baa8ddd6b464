//! From a git remote's URL to its forge.

use std::collections::BTreeMap;

use reqwest::Url;
use rlctl_protocol::Env;

use crate::github::GitHub;
use crate::gitlab::GitLab;
use crate::http::Http;
use crate::{Error, Forge, ReplyCache, Result, RetryPolicy, token};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    GitHub,
    GitLab,
}

/// What the user's config says of one host.
#[derive(Clone, Debug, Default)]
pub struct Host {
    pub kind: Option<Kind>,
    pub api_url: Option<String>,
}

/// The hosts that are known to be forges. No other host is ever contacted.
#[derive(Clone, Debug)]
pub struct Hosts(BTreeMap<String, Host>);

/// One GitHub or GitLab server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    pub kind: Kind,
    pub host: String,
    /// Without a slash at its end.
    pub api_url: String,
    /// Whether a different self-hosted server of this kind is known, whose token a variable may
    /// hold.
    pub(crate) has_other_server: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Project {
    pub site: Site,
    /// Such as `owner/name`.
    pub path: String,
}

/// The variables in which `gh`, `glab` and the two CI systems give a forge's host and its API URL.
const HOST_VARIABLES: [(Kind, &str, &str); 4] = [
    (Kind::GitHub, "GITHUB_SERVER_URL", "GITHUB_API_URL"),
    (Kind::GitLab, "CI_SERVER_HOST", "CI_API_V4_URL"),
    (Kind::GitHub, "GH_HOST", ""),
    (Kind::GitLab, "GITLAB_HOST", ""),
];

impl Hosts {
    pub fn new(configured: impl IntoIterator<Item = (String, Host)>, env: &Env) -> Self {
        let lower = |(name, host): (String, Host)| (name.to_lowercase(), host);
        let mut hosts: BTreeMap<_, _> = configured.into_iter().map(lower).collect();
        for (kind, host, api_url) in HOST_VARIABLES {
            let Some(name) = host_in(env, host) else { continue };
            let host = hosts.entry(name).or_default();
            if *host.kind.get_or_insert(kind) == kind && host.api_url.is_none() {
                host.api_url = env.get(api_url).filter(|url| !url.is_empty()).cloned();
            }
        }
        Self(hosts)
    }

    /// `None` unless `remote_url` leads to a known forge.
    pub fn project(&self, remote_url: &str) -> Option<Project> {
        let (host, port, path) = split(remote_url)?;
        let with_port = port.map(|port| format!("{host}:{port}"));
        let authority = with_port.clone().unwrap_or_else(|| host.clone());
        let known = self.0.get(&authority).or_else(|| self.0.get(&host));
        let Host { kind, api_url } = known.cloned().unwrap_or_default();
        let kind = kind.or(match host.as_str() {
            "gitlab.com" => Some(Kind::GitLab),
            host => is_github_cloud(host).then_some(Kind::GitHub),
        })?;
        let api_url = api_url.unwrap_or_else(|| match kind {
            Kind::GitHub if is_github_cloud(&host) => format!("https://api.{host}"),
            Kind::GitHub => format!("https://{authority}/api/v3"),
            Kind::GitLab => format!("https://{authority}/api/v4"),
        });
        let api_url = api_url.trim_end_matches('/').to_owned();

        // GitLab can be installed under a path, which its web URLs have and its SSH URLs lack.
        let root = Url::parse(&api_url).ok().filter(|_| remote_url.starts_with("http"));
        let root = root.as_ref().and_then(|url| url.path().strip_suffix("api/v4"));
        let path = root.and_then(|root| path.strip_prefix(root)).unwrap_or(&path).trim_matches('/');
        let path = path.strip_suffix(".git").unwrap_or(path).to_owned();
        let is_name = |part: &str| !matches!(part, "" | "." | "..");
        let has_other_server = self.servers(kind).any(|other| Some(other) != host_of(&api_url));
        let site = Site { kind, host, api_url, has_other_server };
        (path.contains('/') && path.split('/').all(is_name)).then_some(Project { site, path })
    }

    /// The API hosts of the self-hosted servers of this kind. An SSH alias is thus not counted
    /// twice.
    fn servers(&self, kind: Kind) -> impl Iterator<Item = String> {
        let hosts = self.0.iter().filter(move |(_, host)| host.kind == Some(kind));
        let names = hosts.filter_map(|(name, host)| host_of(host.api_url.as_ref().unwrap_or(name)));
        names.filter(|name| {
            !is_github_cloud(name) && !matches!(name.as_str(), "api.github.com" | "gitlab.com")
        })
    }
}

impl Site {
    /// Finds the token and builds the HTTP client. Sends nothing yet.
    pub fn connect(&self, env: &Env, retry_policy: RetryPolicy) -> Result<Box<dyn Forge>> {
        self.connect_with_cache(env, retry_policy, ReplyCache::default())
    }

    /// For polling: a request whose reply is in `cache` asks only whether that has changed.
    pub fn connect_with_cache(
        &self,
        env: &Env,
        retry_policy: RetryPolicy,
        cache: ReplyCache,
    ) -> Result<Box<dyn Forge>> {
        let token = token::find(self, env, retry_policy.deadline);
        let http = Http::new(self, token, env, retry_policy, cache)?;
        Ok(match self.kind {
            Kind::GitHub => Box::new(GitHub(http)),
            Kind::GitLab => Box::new(GitLab(http)),
        })
    }

    pub(crate) fn api(&self) -> Result<Url> {
        let url = Url::parse(&self.api_url).ok();
        url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| Error::Setting {
            what: format!("`api_url` of [forges.{:?}]", self.host),
            why: "it must be a URL that starts with https://".into(),
        })
    }
}

pub(crate) fn is_github_cloud(host: &str) -> bool {
    host == "github.com" || host.ends_with(".ghe.com")
}

/// The host that a variable names, with or without a scheme.
pub(crate) fn host_in(env: &Env, variable: &str) -> Option<String> {
    host_of(env.get(variable)?)
}

pub(crate) fn host_of(value: &str) -> Option<String> {
    let url = if value.contains("://") { value.to_owned() } else { format!("https://{value}") };
    Some(Url::parse(&url).ok()?.host_str()?.to_owned())
}

/// Splits a remote's URL into its host, its port (for HTTP and HTTPS only) and its path.
fn split(remote_url: &str) -> Option<(String, Option<u16>, String)> {
    let url = if remote_url.contains("://") {
        Url::parse(remote_url)
    } else {
        // As in git, `user@host:path` is SSH only if no slash comes before the colon.
        let (host, path) = remote_url.split_once(':').filter(|(host, _)| !host.contains('/'))?;
        Url::parse(&format!("ssh://{host}/{path}"))
    }
    .ok()?;
    let host = match url.host_str()?.to_lowercase().as_str() {
        "ssh.github.com" | "www.github.com" => "github.com".into(),
        "altssh.gitlab.com" => "gitlab.com".into(),
        host => host.to_owned(),
    };
    Some((host, url.port().filter(|_| url.scheme().starts_with("http")), url.path().into()))
}
