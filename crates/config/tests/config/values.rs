//! What each key takes and refuses.

use std::time::Duration;

use rlctl_config::{Layer, format_duration, globs, parse_dollars, parse_duration};
use rlctl_engine::{Limits, Policy, Usd};
use serde_json::json;

use crate::{SAMPLE, assert_refused, load, refusal, value};

#[test]
fn the_sample_loads_whole() {
    let settings = load(SAMPLE).unwrap().settings;
    assert_eq!(settings.limits, Limits::default());
    assert_eq!(settings.policy, Policy::default());
    assert_eq!(settings.review.agents, ["codex"]);
    assert_eq!(settings.agents["mine"].command, ["python3", "/opt/agent.py"]);
}

#[test]
fn values_are_read_as_people_spell_them() {
    for (key, written, expected) in [
        ("limits.max_cost", "7", json!(7.0)),
        ("limits.max_cost", "'$7'", json!(7.0)),
        ("limits.max_cost", "' 2.50 USD'", json!(2.5)),
        ("limits.max_rounds", "'7'", json!(7)),
        ("limits.max_rounds", "7.0", json!(7)),
        ("limits.max_window_percent", "'80%'", json!(80)),
        ("limits.max_time", "'5 min'", json!("5m")),
        ("limits.max_time", "'1H30M'", json!("1h30m")),
        ("limits.max_time", "'1.5 hours'", json!("1h30m")),
        ("limits.max_time", "'250ms'", json!("0.25s")),
        ("keep_for", "'2 weeks'", json!("14d")),
        ("enabled", "'No'", json!(false)),
        ("deliver", "'Apply'", json!("apply")),
        ("policy.category_block_on.style", "'HIGH'", json!("high")),
        ("agent", "'Codex'", json!("codex")),
        ("fix.effort", "'High'", json!("high")),
        ("review.agent", "['claude', 'codex']", json!(["claude", "codex"])),
        ("check", "false", json!(false)),
        ("check", "'false'", json!("false")),
        ("protect", "'*.{a,b}'", json!(["*.{a,b}"])),
        ("copy", "['./web/.env']", json!(["web/.env"])),
        ("agents.mine.command", "'python3 \"my agent.py\"'", json!(["python3", "my agent.py"])),
    ] {
        let resolved = load(format!("{key} = {written}")).unwrap();
        assert_eq!(value(&resolved, key), &expected, "{key} = {written}");
    }
}

#[test]
fn every_limit_rejects_invalid_numbers() {
    let defaults = load("").unwrap().values;
    let keys = defaults.iter().map(|value| value.key.as_str());
    for key in
        keys.filter(|key| key.starts_with("limits.")).chain(["policy.strict_after", "keep_for"])
    {
        for bad in
            ["0", "-1", "nan", "inf", "1e30", "'0s'", "'-5m'", "'99999d'", "true", "[]", "''"]
        {
            assert_refused(load(format!("{key} = {bad}")), &format!("config.toml:1: `{key} = "));
        }
    }
}

#[test]
fn a_bad_value_is_named_with_its_hint() {
    for (text, expected) in [
        ("limits.max_rounds = 2.5", "`limits.max_rounds = 2.5`: expected a whole number"),
        ("limits.max_window_percent = 101", "from 1 to 100"),
        ("limits.max_cost = 1e-9", "above zero"),
        ("limits.max_cost = '1,500'", "ambiguous"),
        ("limits.max_cost = '€5'", "US dollars"),
        ("limits.max_time = 30", r#"needs a unit | write "30s", "30m" or "30h""#),
        ("limits.max_time = '1,500s'", "ambiguous"),
        ("limits.max_time = '1 month'", "expected a duration"),
        ("policy.block_on = 'severe'", "one of info, low, medium, high, critical, never"),
        ("deliver = 'force'", "one of keep, apply, push"),
        ("forges.'git.test'.kind = 'gitea'", "github, gitlab"),
        ("forges.'git.test'.api_url = 'git.test/api'", "starts with https://"),
        ("check = '  '", "blank"),
        ("check = true", "`false` for none"),
        (r#"check = "a\u0000b""#, "NUL"),
        ("base = '--all'", "cannot start with `-`"),
        ("protect = ['a[']", r#"bad glob "a[""#),
        ("protect = ['!a']", "`!` is not supported"),
        (r"protect = ['src\gen']", "with `/`"),
        (r#"protect = ["src\tests"]"#, "with `/`"),
        ("protect = 'a, b'", r#"write ["a","b"]"#),
        ("copy = ['a/../../b']", "not a path inside"),
        ("copy = ['/etc/hosts']", "not a path inside"),
        ("copy = ['~/.npmrc']", "not a path inside"),
        ("copy = ['.']", "not a path inside"),
        ("copy = ['.git/config']", "git's own files"),
        ("fix.agent = ['claude', 'codex']", "only [review]"),
        ("agent = 'cladue'", r#"no agent is named "cladue" | use `claude`"#),
        ("\nreview.agent = ['claude', 'mine']", "config.toml:2: `review.agent`: no agent"),
        ("agents.mine.args = ['-v']", "`agents.mine`: it needs a `command`"),
        ("agents.mine.command = ['']", "needs a `command`"),
        ("agents.mine.acp = ['']", "needs a `command`"),
        ("agents.mine.cli = 'other'", "no built-in agent is named"),
        ("agents.mine = { command = ['a'], acp = ['b'] }", "more than one of"),
        ("agents.mine = { acp = ['b'], cli = 'claude' }", "more than one of"),
        ("agents.claude.env.'A=B' = 'c'", "cannot hold `=`"),
        ("prices.m.input = 1", "`output` is missing"),
        ("limits = 5", "must be a table"),
        ("[[limits]]", "must be a table"),
        ("[check]", "not a table"),
    ] {
        assert_refused(load(text), expected);
    }
}

#[test]
fn an_unknown_key_names_its_line_and_the_nearest() {
    for (text, line, nearest) in [
        ("chekc = 'x'", 1, "check"),
        ("Check = 'x'", 1, "check"),
        ("# caps\nmax_cost = 5", 2, "limits.max_cost"),
        ("[limits]\n\nmax-rounds = 5", 3, "limits.max_rounds"),
        ("[limits]\ncheck = 'x'", 2, "check"),
        ("\n[limit]", 2, "limits"),
        ("[reviewer]\nagent = 'codex'", 1, "review"),
        ("[fix]\nagents = 'codex'", 2, "fix.agent"),
        ("[agents.mine]\ncomand = ['x']", 2, "agents.mine.command"),
        ("policy.category_block_on = { securty = 'low' }", 1, "policy.category_block_on.security"),
        ("[projects.'/other']\nsetpu = 'x'", 2, "setup"),
    ] {
        assert_refused(load(text), &format!("config.toml:{line}: unknown key"));
        assert_refused(load(text), &format!("nearest valid key is `{nearest}`"));
    }
    assert_refused(load("[prices.gpt-5.1]\ninput = 1"), "quote a name that holds a dot");
    assert_refused(Layer::flags(&json!({"max_cost": 5})), "`limits.max_cost`");
}

#[test]
fn secrets_are_not_shown_stored_or_logged() {
    let text = "[agents.claude.env]\nKEY = 'hunter2'";
    let resolved = load(text).unwrap();
    assert_eq!(resolved.settings.agents["claude"].env["KEY"], "hunter2");
    for shown in [
        format!("{resolved:?} {:?}", crate::user(text)),
        serde_json::to_string(&resolved.settings).unwrap(),
        refusal(load("[agents.claude.env]\nKEY = hunter2")),
        refusal(load("[agents.claude.env]\nKEY = ['hunter2']")),
        refusal(load("[agents.claude]\nenv = 'KEY=hunter2'")),
    ] {
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn durations_round_trip() {
    for text in ["0.001s", "1.5s", "59s", "1m30s", "2h", "1d2h3m4s", "365d"] {
        assert_eq!(format_duration(parse_duration(text).unwrap()), text);
    }
    assert_eq!(format_duration(Duration::ZERO), "0s");
}

#[test]
fn dollars_may_have_a_dollar_sign() {
    assert_eq!(parse_dollars("$1.34"), Ok(Usd::from_cents(134)));
}

#[test]
fn a_duration_needs_a_unit() {
    assert!(parse_duration("30").unwrap_err().contains("\"30m\""));
}

#[test]
fn zero_dollars_are_refused() {
    assert!(parse_dollars("0").is_err());
}

#[test]
fn globs_match_like_gitignore() {
    for (pattern, path, expected) in [
        ("*.lock", "a/b/c.lock", true),
        ("golden", "tests/golden/a/b", true),
        ("golden", "tests/golden2/a", false),
        ("golden/", "tests/golden/a", true),
        ("golden/", "tests/golden", false),
        ("tests/golden", "tests/golden/a", true),
        ("tests/golden/**", "tests/golden/a/b", true),
        ("tests/golden", "web/tests/golden/a", false),
        ("src/*.rs", "src/a/b.rs", false),
        ("/README.md", "README.md", true),
        ("./README.md", "docs/README.md", false),
        ("**", "a/b", true),
    ] {
        assert_eq!(globs(&[pattern.into()]).unwrap().is_match(path), expected, "{pattern} {path}");
    }
}

#[test]
fn an_overlong_glob_is_refused() {
    assert_refused(globs(&["{".repeat(50_000) + &"}".repeat(50_000)]), "longer than");
}
