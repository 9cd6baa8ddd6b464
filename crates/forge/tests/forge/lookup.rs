//! From a remote to its forge, and from a branch to its pull request.

use rlctl_engine::Maturity::{Production, Prototype};
use rlctl_forge::{Error, Host, Hosts, Kind};

use crate::fixture::{KINDS, connect, env, retry_policy, site};
use crate::mock::{Fault, Mock, Pull};

#[test]
fn a_remotes_url_names_its_forge_and_project() {
    let host =
        |kind, api_url: Option<&str>| Host { kind: Some(kind), api_url: api_url.map(Into::into) };
    let configured = [
        ("Hub.test".into(), host(Kind::GitHub, None)),
        ("lab.test".into(), host(Kind::GitLab, Some("https://lab.test/git/api/v4/"))),
    ];
    let hosts = Hosts::new(configured, &env(&[("GITLAB_HOST", "https://env.test")]));
    // A remote's URL, then its API URL and project, or "" if it is on no known forge.
    let cases = [
        ("git@github.com:o/r.git", "https://api.github.com o/r"),
        ("https://x:secret@GitHub.com/o/r/", "https://api.github.com o/r"),
        ("ssh://git@ssh.github.com:443/o/r.git", "https://api.github.com o/r"),
        ("co@co.ghe.com:o/r.git", "https://api.co.ghe.com o/r"),
        ("https://hub.test:8443/o/r", "https://hub.test:8443/api/v3 o/r"),
        ("ssh://git@hub.test:2222/o/r", "https://hub.test/api/v3 o/r"),
        ("git@gitlab.com:/a/b/c.git", "https://gitlab.com/api/v4 a/b/c"),
        ("https://lab.test/git/a/b.git", "https://lab.test/git/api/v4 a/b"),
        ("git@lab.test:git/b.git", "https://lab.test/git/api/v4 git/b"),
        ("git@env.test:a/b", "https://env.test/api/v4 a/b"),
        ("https://github.com.other.test/o/r", ""),
        ("https://github.com@other.test/o/r", ""),
        ("../github.com:o/r", ""),
        ("git@github.com:r", ""),
        ("", ""),
    ];
    for (url, expected) in cases {
        let found =
            hosts.project(url).map(|project| format!("{} {}", project.site.api_url, project.path));
        assert_eq!(found.unwrap_or_default(), expected, "{url}");
    }
}

#[test]
fn of_two_forks_with_a_branch_named_fix_each_finds_its_own() {
    for kind in KINDS {
        let others = (0..120).map(|_| Pull::new("two/shop", "other"));
        let fixes = ["gone/shop", "one/shop", "two/shop"].map(|fork| Pull::new(fork, "fix"));
        let mock = Mock::new(others.chain(fixes));
        let forge = connect(kind, &mock);
        let number =
            |head| forge.find(head, "fix", &["hidden/shop"]).unwrap().map(|pull| pull.number);
        assert_eq!(["one/shop", "two/shop", "team/shop"].map(number), [Some(122), Some(123), None]);

        let [orphan, forked] = [121, 122].map(|number| forge.pull("team/shop", number).unwrap());
        assert_eq!((&orphan.head_project, orphan.is_from_fork()), (&None, true));
        assert_eq!(forge.find("one/shop", "fix", &[]).unwrap(), Some(forked));
    }
}

#[test]
fn a_redirect_is_followed_within_the_host_and_no_further() {
    for (kind, moved) in [("github", "v3/repos/team/shop"), ("gitlab", "v4/projects/0")] {
        let mock = Mock::new([Pull::new("team/shop", "fix")]);
        let elsewhere = Mock::new([]);
        let find = |to: &str| {
            mock.state().faults.push(Fault::new(
                "old",
                301,
                &format!("location: {to}/api/{moved}"),
            ));
            connect(kind, &mock).find("old/shop", "fix", &[])
        };
        assert_eq!(find("").unwrap().unwrap().project, "team/shop");
        assert!(matches!(find(&elsewhere.url), Err(Error::Elsewhere { .. })));
        assert_eq!(elsewhere.count(""), 0);
    }
}

#[test]
fn an_answer_of_another_shape_is_an_error_that_points_at_the_config() {
    for kind in KINDS {
        let mock = Mock::new([]);
        mock.state().faults.push(Fault::new("", 200, ""));
        assert!(connect(kind, &mock).pull("team/shop", 1).unwrap_err().hint().contains("api_url"));
    }
}

#[test]
fn the_proxy_is_that_of_the_given_environment() {
    let mock = Mock::new([Pull::new("team/shop", "fix")]);
    let proxy = Mock::new([]);
    let pull = |api_url: String, variables: &[_]| {
        site("github", api_url)
            .connect(&env(variables), retry_policy())
            .unwrap()
            .pull("team/shop", 1)
    };
    let secure = mock.api_url("github").replace("http:", "https:");
    assert!(matches!(pull(secure, &[("HTTPS_PROXY", &proxy.url)]), Err(Error::Unreachable { .. })));
    assert_eq!((proxy.count("CONNECT 127.0.0.1") > 0, mock.count("")), (true, 0));

    pull(mock.api_url("github"), &[("http_proxy", &proxy.url), ("NO_PROXY", "127.0.0.1")]).unwrap();
    assert_eq!((proxy.count("GET"), mock.count("GET")), (0, 1));
}

#[test]
fn maturity_is_declared_by_a_line_a_label_or_a_tag() {
    // Case, title, description, label, and the declared maturity with its source.
    let cases = [
        (
            "bold line",
            "Add x",
            "Hello\r\n**Maturity:** Prototype\r\n",
            "",
            Some((Prototype, "description")),
        ),
        (
            "HTML comment",
            "Add x",
            "<!-- maturity: experimental -->",
            "",
            Some((Prototype, "description")),
        ),
        (
            "description wins",
            "[RFC] Add x",
            "Maturity: production",
            "rfc",
            Some((Production, "description")),
        ),
        ("scoped label", "Add x", "", "status::Experimental", Some((Prototype, "label"))),
        ("title prefix", "Draft: RFC: add x", "", "", Some((Prototype, "title"))),
        ("title in brackets", "[net] Add x (prototype)", "", "", Some((Prototype, "title"))),
        (
            "only mentioned",
            "Follow RFC 9110 in the prototype",
            "Its maturity: prototype",
            "prototype-pollution",
            None,
        ),
    ];
    for (case, title, description, label, expected) in cases {
        let mut pull = rlctl_forge::Pull::default();
        pull.title = title.into();
        pull.description = description.into();
        pull.labels = vec![label.into()];
        assert_eq!(pull.maturity(), expected, "{case}");
    }
}
