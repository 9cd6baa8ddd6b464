use std::time::{Duration, Instant};

use rlctl_forge::{Body, Forge, Host, Hosts, Kind, Pull, Redactor, Report, RetryPolicy, Site};
use rlctl_protocol::{Env, LoopResult};
use serde_json::{Value, json};

use crate::mock::{self, Mock, TOKEN};

pub const KINDS: [&str; 2] = ["github", "gitlab"];
pub const GITLAB_HOST: (&str, &str) = ("GITLAB_HOST", "forge.test");

pub fn env(variables: &[(&str, &str)]) -> Env {
    variables.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

/// `forge.test`, with its API at `api_url`.
pub fn site(kind: &str, api_url: String) -> Site {
    site_among(kind, "forge.test", api_url, &[])
}

/// `host`, where the config also names `others` of its kind.
pub fn site_among(kind: &str, host: &str, api_url: String, others: &[&str]) -> Site {
    let kind = Some(if kind == "github" { Kind::GitHub } else { Kind::GitLab });
    let others = others.iter().map(|&name| (name.to_owned(), Host { kind, api_url: None }));
    let ours = (host.to_owned(), Host { kind, api_url: Some(api_url) });
    let hosts = Hosts::new(others.chain([ours]), &Env::new());
    hosts.project(&format!("git@{host}:team/shop.git")).unwrap().site
}

pub fn retry_policy() -> RetryPolicy {
    RetryPolicy { deadline: Instant::now() + Duration::from_secs(50), pause: Some(Duration::ZERO) }
}

pub fn connect(kind: &str, mock: &Mock) -> Box<dyn Forge> {
    let env = env(&[("GH_ENTERPRISE_TOKEN", TOKEN), ("GITLAB_TOKEN", TOKEN), GITLAB_HOST]);
    site(kind, mock.api_url(kind)).connect(&env, retry_policy()).unwrap()
}

/// A finding with `text` in every field that an agent writes.
pub fn finding(number: usize, status: &str, text: &str) -> Value {
    json!({
        "id": format!("F{number}"), "title": text, "body": text, "file": text, "line": 3,
        "severity": "high", "category": "correctness", "failure_scenario": text, "status": status,
        "reason": text, "proven": false, "round": 1, "reported_by": [],
    })
}

pub fn result(reason: &str, findings: Vec<Value>) -> LoopResult {
    let cost = json!({"usd": 1.25, "estimated": false});
    let result = json!({
        "id": 1, "kind": "fix", "state": "done", "outcome": "unresolved", "reason": reason, "round": 1,
        "cost": cost, "check": "passed", "tally": {"fixes": 0, "blocking": 0, "suggestions": 0},
        "changed": false, "applied": false, "stale": false, "created_at": 0, "running_seconds": 1,
        "seq": 1, "plan": {"check": "make test"}, "findings": findings, "fixes": [], "runs": [],
        "rounds": [{"number": 1, "commit": "ab".repeat(20), "reviews": 1, "summary": "", "cost": cost}],
        "reviewed_commit": "ab".repeat(20), "left_out": [], "notes": [], "queue": [], "steering": [],
    });
    serde_json::from_value(result).unwrap()
}

pub fn body(reason: &str) -> Body {
    Report::new(result(reason, Vec::new())).markdown(&Redactor::default())
}

pub const HEAD: &str = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa";

/// A forge with one pull request, whose head is [`HEAD`].
pub fn with_pull(kind: &str) -> (Mock, Box<dyn Forge>, Pull) {
    let open = mock::Pull { head: Some(HEAD.into()), ..mock::Pull::new("team/shop", "feat") };
    let mock = Mock::new([open]);
    let forge = connect(kind, &mock);
    let pull = forge.pull("team/shop", 1).unwrap();
    (mock, forge, pull)
}
