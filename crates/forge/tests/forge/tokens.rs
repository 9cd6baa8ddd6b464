//! A token goes to its own host only, and into no message.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::Instant;

use rlctl_forge::{Error, RetryPolicy};

use crate::fixture::{KINDS, NAMED, env, retry_policy, site, site_among};
use crate::mock::Mock;

/// The token that a host gets with these variables, each of which holds its own name unless given.
/// Any further `hosts` are only in the config.
fn sent(kind: &str, hosts: &str, variables: &str) -> String {
    let mock = Mock::new([]);
    let pairs = variables.split(' ').map(|it| it.split_once('=').unwrap_or((it, it)));
    let hosts: Vec<_> = hosts.split(' ').collect();
    let site = site_among(kind, hosts[0], mock.api_url(kind), &hosts[1..]);
    let forge = site.connect(&env(&pairs.collect::<Vec<_>>()), retry_policy()).unwrap();
    forge.pull("team/shop", 1).unwrap_err();
    mock.state().requests[0].1.clone().unwrap_or_default()
}

#[test]
fn a_variables_token_goes_only_to_the_host_that_it_is_for() {
    let cases = [
        ("github", "co.ghe.com", "GITHUB_TOKEN GH_TOKEN GH_ENTERPRISE_TOKEN", "GH_TOKEN"),
        ("github", "co.ghe.com", "GH_TOKEN= GITHUB_TOKEN", "GITHUB_TOKEN"),
        ("github", "co.ghe.com", "GH_ENTERPRISE_TOKEN GITLAB_TOKEN", ""),
        ("github", "co.ghe.com", "GITHUB_TOKEN GITHUB_SERVER_URL=https://forge.test", ""),
        (
            "github",
            "forge.test",
            "GITHUB_TOKEN GITHUB_SERVER_URL=https://forge.test",
            "GITHUB_TOKEN",
        ),
        ("github", "forge.test", "GH_TOKEN GITHUB_TOKEN", ""),
        ("github", "forge.test", "GITHUB_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"),
        ("github", "forge.test", "GH_ENTERPRISE_TOKEN GH_HOST=other.test", ""),
        ("github", "forge.test other.test", "GH_ENTERPRISE_TOKEN", ""),
        ("github", "a.test b.test", "GH_ENTERPRISE_TOKEN GH_HOST=a.test", "GH_ENTERPRISE_TOKEN"),
        ("gitlab", "gitlab.com", "GITLAB_ACCESS_TOKEN GH_TOKEN", "GITLAB_ACCESS_TOKEN"),
        ("gitlab", "gitlab.com forge.test", "GITLAB_TOKEN", ""),
        ("gitlab", "gitlab.com forge.test", "GITLAB_TOKEN GITLAB_HOST=gitlab.com", "GITLAB_TOKEN"),
        ("gitlab", "forge.test", "GITLAB_TOKEN", ""),
        ("gitlab", "forge.test", "GITLAB_TOKEN CI_SERVER_HOST=forge.test", "GITLAB_TOKEN"),
        ("gitlab", "forge.test", "GITLAB_TOKEN GITLAB_HOST=other.test", ""),
        ("gitlab", "gitlab.com", "OAUTH_TOKEN", ""),
        ("gitlab", "forge.test", "OAUTH_TOKEN GITLAB_HOST=forge.test", "OAUTH_TOKEN"),
    ];
    for (kind, host, variables, expected) in cases {
        assert_eq!(sent(kind, host, variables), expected, "{host} with {variables}");
    }
}

#[test]
fn the_forges_own_program_is_asked_last_and_for_that_host() {
    let bin = tempfile::tempdir().unwrap();
    for name in ["gh", "glab"] {
        symlink(
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/forge/login.sh"),
            bin.path().join(name),
        )
        .unwrap();
    }
    let path = format!("PATH={}", bin.path().display());
    assert_eq!(
        sent("github", "forge.test", &format!("{path} GH_TOKEN")),
        "auth,token,--hostname,forge.test"
    );
    assert_eq!(sent("gitlab", "forge.test", &path), "config,get,token,--host,forge.test");
    assert_eq!(sent("gitlab", "gitlab.com", &format!("{path} GITLAB_TOKEN")), "GITLAB_TOKEN");

    // One that waits for a keyring is not waited for.
    let fifo = bin.path().join("fifo");
    nix::unistd::mkfifo(&fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let waiting = env(&[("PATH", &path[5..]), ("KEYRING", fifo.to_str().unwrap())]);
    let late = RetryPolicy { deadline: Instant::now(), pause: None };
    let forge = site("github", Mock::new([]).api_url("github")).connect(&waiting, late).unwrap();
    assert!(matches!(forge.viewer(), Err(Error::NoToken { .. })));
    fs::remove_file(fifo).unwrap();
}

#[test]
fn a_missing_or_wrong_token_gets_its_cure_and_is_not_repeated() {
    for (kind, name) in KINDS.into_iter().zip(["GH_ENTERPRISE_TOKEN", "GITLAB_TOKEN"]) {
        let site = site(kind, Mock::new([]).api_url(kind));
        for token in ["", "wrong-and-echoed"] {
            let error = site
                .connect(&env(&[(name, token), NAMED]), retry_policy())
                .unwrap()
                .viewer()
                .unwrap_err();
            assert!(error.hint().contains(name), "{error:?}");
            assert!(!format!("{error:?}").contains("wrong-and"), "{error:?}");
        }
    }
}
