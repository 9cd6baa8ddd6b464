//! A token goes to its own host only, and into no message.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::Instant;

use rlctl_forge::{Error, RetryPolicy};

use crate::fixture::{GITLAB_HOST, KINDS, env, retry_policy, site, site_among};
use crate::mock::Mock;

/// Returns the token that is sent to the first of `hosts`; the others are only in the config.
/// `variables` lists `NAME=value` pairs, and a bare `NAME` has its own name as its value.
fn sent_token(kind: &str, hosts: &str, variables: &str) -> String {
    let mock = Mock::new([]);
    let pairs = variables.split(' ').map(|pair| pair.split_once('=').unwrap_or((pair, pair)));
    let hosts: Vec<_> = hosts.split(' ').collect();
    let site = site_among(kind, hosts[0], mock.api_url(kind), &hosts[1..]);
    let forge = site.connect(&env(&pairs.collect::<Vec<_>>()), retry_policy()).unwrap();
    forge.pull("team/shop", 1).unwrap_err();
    mock.state().requests[0].1.clone().unwrap_or_default()
}

#[test]
fn a_variables_token_goes_only_to_the_host_that_it_is_for() {
    // Label, forge, configured hosts, variables, and the token that the first host gets.
    let cases = [
        (
            "GH_TOKEN goes first",
            "github",
            "co.ghe.com",
            "GITHUB_TOKEN GH_TOKEN GH_ENTERPRISE_TOKEN",
            "GH_TOKEN",
        ),
        ("empty is unset", "github", "co.ghe.com", "GH_TOKEN= GITHUB_TOKEN", "GITHUB_TOKEN"),
        ("not for the cloud", "github", "co.ghe.com", "GH_ENTERPRISE_TOKEN GITLAB_TOKEN", ""),
        (
            "another server runs the job",
            "github",
            "co.ghe.com",
            "GITHUB_TOKEN GITHUB_SERVER_URL=https://forge.test",
            "",
        ),
        (
            "this server runs the job",
            "github",
            "forge.test",
            "GITHUB_TOKEN GITHUB_SERVER_URL=https://forge.test",
            "GITHUB_TOKEN",
        ),
        ("cloud tokens only", "github", "forge.test", "GH_TOKEN GITHUB_TOKEN", ""),
        (
            "the only server",
            "github",
            "forge.test",
            "GITHUB_ENTERPRISE_TOKEN",
            "GITHUB_ENTERPRISE_TOKEN",
        ),
        (
            "another server is named",
            "github",
            "forge.test",
            "GH_ENTERPRISE_TOKEN GH_HOST=other.test",
            "",
        ),
        ("ambiguous server", "github", "forge.test other.test", "GH_ENTERPRISE_TOKEN", ""),
        (
            "this server is named",
            "github",
            "a.test b.test",
            "GH_ENTERPRISE_TOKEN GH_HOST=a.test",
            "GH_ENTERPRISE_TOKEN",
        ),
        (
            "the only GitLab",
            "gitlab",
            "gitlab.com",
            "GITLAB_ACCESS_TOKEN GH_TOKEN",
            "GITLAB_ACCESS_TOKEN",
        ),
        ("ambiguous GitLab", "gitlab", "gitlab.com forge.test", "GITLAB_TOKEN", ""),
        (
            "gitlab.com is named",
            "gitlab",
            "gitlab.com forge.test",
            "GITLAB_TOKEN GITLAB_HOST=gitlab.com",
            "GITLAB_TOKEN",
        ),
        ("self-hosted, not named", "gitlab", "forge.test", "GITLAB_TOKEN", ""),
        (
            "named by CI",
            "gitlab",
            "forge.test",
            "GITLAB_TOKEN CI_SERVER_HOST=forge.test",
            "GITLAB_TOKEN",
        ),
        (
            "another GitLab is named",
            "gitlab",
            "forge.test",
            "GITLAB_TOKEN GITLAB_HOST=other.test",
            "",
        ),
        ("generic name, no host", "gitlab", "gitlab.com", "OAUTH_TOKEN", ""),
        (
            "generic name, with host",
            "gitlab",
            "forge.test",
            "OAUTH_TOKEN GITLAB_HOST=forge.test",
            "OAUTH_TOKEN",
        ),
    ];
    for (label, kind, host, variables, expected) in cases {
        assert_eq!(sent_token(kind, host, variables), expected, "{label}");
    }
}

/// A folder for `PATH` with a fake `gh` and `glab`.
fn fake_clis() -> tempfile::TempDir {
    let bin = tempfile::tempdir().unwrap();
    for name in ["gh", "glab"] {
        symlink(
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/forge/login.sh"),
            bin.path().join(name),
        )
        .unwrap();
    }
    bin
}

#[test]
fn gh_or_glab_is_asked_if_no_variable_has_the_hosts_token() {
    let bin = fake_clis();
    let path = format!("PATH={}", bin.path().display());
    assert_eq!(
        sent_token("github", "forge.test", &format!("{path} GH_TOKEN")),
        "auth,token,--hostname,forge.test"
    );
    assert_eq!(sent_token("gitlab", "forge.test", &path), "config,get,token,--host,forge.test");
    assert_eq!(sent_token("gitlab", "gitlab.com", &format!("{path} GITLAB_TOKEN")), "GITLAB_TOKEN");
}

#[test]
fn a_cli_that_waits_for_a_keyring_is_stopped_at_the_deadline() {
    let bin = fake_clis();
    let fifo = bin.path().join("fifo");
    nix::unistd::mkfifo(&fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let waiting =
        env(&[("PATH", bin.path().to_str().unwrap()), ("KEYRING", fifo.to_str().unwrap())]);
    let late = RetryPolicy { deadline: Instant::now(), pause: None };
    let forge = site("github", Mock::new([]).api_url("github")).connect(&waiting, late).unwrap();
    assert!(matches!(forge.viewer(), Err(Error::NoToken { .. })));
    fs::remove_file(fifo).unwrap();
}

#[test]
fn a_token_error_names_the_variable_without_its_value() {
    for (kind, name) in KINDS.into_iter().zip(["GH_ENTERPRISE_TOKEN", "GITLAB_TOKEN"]) {
        let site = site(kind, Mock::new([]).api_url(kind));
        for token in ["", "wrong-and-echoed"] {
            let error = site
                .connect(&env(&[(name, token), GITLAB_HOST]), retry_policy())
                .unwrap()
                .viewer()
                .unwrap_err();
            assert!(error.hint().contains(name), "{error:?}");
            assert!(!format!("{error:?}").contains("wrong-and"), "{error:?}");
        }
    }
}
