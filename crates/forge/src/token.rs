//! The token of one host: from the usual variables, then from `gh` or `glab`.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::Instant;

use rlctl_process::Helper;
use rlctl_protocol::Env;

use crate::site::{host_in, host_of, is_github_cloud};
use crate::{Kind, Site};

const GITHUB: [&str; 2] = ["GH_TOKEN", "GITHUB_TOKEN"];
const ENTERPRISE: [&str; 2] = ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];
const GITLAB: [&str; 3] = ["GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN", "OAUTH_TOKEN"];

pub(crate) fn find(site: &Site, env: &Env, deadline: Instant) -> Option<String> {
    let set = variables(site, env).into_iter().find_map(|name| parse_token(env.get(name)?));
    set.or_else(|| parse_token(&token_from_cli(site, env, deadline)?))
}

/// How to give rlctl a token for `site`.
pub(crate) fn hint(site: &Site, env: &Env) -> String {
    let host = login_host(site);
    let cli = if site.kind == Kind::GitHub { "gh" } else { "glab" };
    let login = format!("run `{cli} auth login --hostname {host}`");
    match variables(site, env).first() {
        Some(name) => format!("set {name} to a token that may write pull requests, or {login}"),
        None if is_github_cloud(&host) => login,
        None => {
            let (name, naming) = match site.kind {
                Kind::GitHub => (ENTERPRISE[0], "GH_HOST"),
                Kind::GitLab => (GITLAB[0], "GITLAB_HOST"),
            };
            format!("set {name}, and {naming}={host} to say whose token it is, or {login}")
        }
    }
}

/// The variables that may hold this host's token, and no other host's.
fn variables(site: &Site, env: &Env) -> Vec<&'static str> {
    let host = login_host(site);
    let is_ours = |named: String| named == host || Some(named) == host_of(&site.api_url);
    let is_named = |variable| host_in(env, variable).map(is_ours);
    let mut names = Vec::new();
    match site.kind {
        Kind::GitHub => {
            let server = |variable| host_in(env, variable).filter(|name| !is_github_cloud(name));
            let named = server("GH_HOST").or_else(|| server("GITHUB_SERVER_URL"));
            if !is_github_cloud(&host) && named.map_or(!site.has_other_server, is_ours) {
                names.extend(ENTERPRISE);
            }
            // In Actions these are the tokens of whichever server runs the job.
            if is_named("GITHUB_SERVER_URL").unwrap_or(is_github_cloud(&host)) {
                names.extend(GITHUB);
            }
        }
        Kind::GitLab => match is_named("GITLAB_HOST").or(is_named("CI_SERVER_HOST")) {
            Some(true) => names.extend(GITLAB),
            // With nothing to tie it to GitLab, OAUTH_TOKEN could be any service's.
            None if host == "gitlab.com" && !site.has_other_server => names.extend(&GITLAB[..2]),
            // The token could be for gitlab.com, so a self-hosted server must be named.
            _ => {}
        },
    }
    names
}

/// The host to log in to. It differs from the remote's host if that is an SSH alias of a public
/// forge.
fn login_host(site: &Site) -> String {
    match site.api().ok().as_ref().and_then(|url| url.host_str()) {
        Some("api.github.com") => "github.com".into(),
        Some("gitlab.com") => "gitlab.com".into(),
        _ => site.host.clone(),
    }
}

fn parse_token(text: &str) -> Option<String> {
    let token = text.trim();
    (!token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic())).then(|| token.into())
}

fn token_from_cli(site: &Site, env: &Env, deadline: Instant) -> Option<String> {
    let host = login_host(site);
    let (cli, args) = match site.kind {
        Kind::GitHub => ("gh", vec!["auth", "token", "--hostname", &host]),
        Kind::GitLab => ("glab", vec!["config", "get", "token", "--host", &host]),
    };
    let program =
        which::which_in_global(cli, env.get("PATH")).ok()?.find(|path| path.is_absolute())?;
    let mut command = Command::new(program);
    command.args(args).env_clear().envs(env).current_dir("/");
    // Both CLIs would print the token in these variables, which belongs to another host.
    for name in GITHUB.iter().chain(&ENTERPRISE).chain(&GITLAB) {
        command.env_remove(name);
    }
    let (output, their_end) = UnixStream::pair().ok()?;
    command.stdin(Stdio::null()).stdout(OwnedFd::from(their_end)).stderr(Stdio::null());
    // With a locked keyring, the CLI may wait forever on a dialog.
    let time_left = deadline.saturating_duration_since(Instant::now());
    let status = Helper::spawn(&mut command, cli, time_left).ok()?.wait().ok()?;

    // Do not block: all output has arrived, but a child of the CLI may still hold the socket open.
    output.set_nonblocking(true).ok()?;
    let mut token = [0; 4096];
    let length = (&output).read(&mut token).ok()?;
    String::from_utf8(token[..length].into()).ok().filter(|_| status.success())
}
