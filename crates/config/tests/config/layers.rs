//! The precedence of layers, and which keys each may set.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{env, fs};

use rlctl_config::{Detected, Layer, Origin, Price, Settings, resolve};
use rlctl_engine::{Role, Usd};
use serde_json::json;

use crate::{SAMPLE, assert_refused, load, project, user, value};

#[test]
fn each_value_comes_from_the_last_layer_that_sets_it() {
    let detected = Detected {
        check: Some("make".into()),
        setup: Some("npm ci".into()),
        ..Detected::default()
    };
    let (top, mine) = user("base = 'a'\n[projects.'/src/shop/']\nbase = 'c'").unwrap();
    let shared = project("base = 'b'\n[limits]\nmax_cost = 1\nmax_rounds = 9");
    let flags =
        json!({"check": false, "base": null, "limits": {"max_cost": 2, "max_rounds": null}});
    let resolved =
        resolve([detected.layer(), top, shared, mine, Layer::flags(&flags).unwrap()]).unwrap();

    let origin = |key| &resolved.values.iter().find(|value| value.key == key).unwrap().origin;
    assert_eq!(resolved.settings.check, None);
    assert_eq!(resolved.settings.base.as_deref(), Some("c"));
    assert_eq!(resolved.settings.limits.max_cost, Usd::from_cents(200));
    assert_eq!(origin("setup"), &Origin::Detected);
    assert_eq!(origin("limits.max_cost"), &Origin::Flag);
    assert_eq!(origin("limits.max_rounds").to_string(), "project.toml:4");
    assert!(resolved.is_set("check") && !resolved.is_set("copy"));
}

#[test]
fn a_project_cannot_set_the_users_keys() {
    let daemon_wide = ["limits.daily_cost = 1", "limits.concurrent_runs = 1", "keep_for = '1d'"];
    let personal = [
        "agents.claude.program = 'x'",
        "agents.claude.args = ['x']",
        "agents.claude.env.A = 'x'",
        "agents.claude.unset_env = ['A']",
        "agents.mine.command = ['x']",
        "prices.m = { input = 0, output = 0 }",
        "deliver = 'apply'",
        "comment = false",
        "forges.'git.test'.api_url = 'https://elsewhere.test'",
        "agents.mine.acp = ['x']",
        "agents.mine.cli = 'claude'",
        "review.backup = 'gemini'",
        "bots = ['x']",
        "siblings = ['x']",
        "limits.max_pushes = 1",
        "fix.prompt_file = '/dev/null'",
        "limits.unknown_run_cost = 1",
        "limits.max_window_percent = 1",
    ];
    for line in daemon_wide.iter().chain(&personal) {
        load(line).unwrap();
        assert_refused(Layer::project("p", line.as_bytes()), "it belongs in your own config");
    }
    for line in daemon_wide {
        assert_refused(load(format!("[projects.'/other']\n{line}")), "outside [projects]");
    }
    for line in personal {
        load(format!("[projects.'/src/shop']\n{line}")).unwrap();
    }
    assert_refused(Layer::project("p", b"[projects.'/a']"), "your own config");
    assert_refused(Layer::flags(&json!({"fix": {"prompt_file": "a"}})), "your own config");
}

#[test]
fn a_project_cannot_enable_what_the_user_disabled() {
    let enabled = |own: &str, shared: &str| {
        let (top, mine) = user(own).unwrap();
        resolve([top, project(shared), mine]).unwrap().settings.enabled
    };
    assert!(!enabled("enabled = false", "enabled = true"));
    assert!(!enabled("enabled = true", "enabled = false"));
    assert!(enabled("enabled = false\n[projects.'/src/shop']\nenabled = true", ""));
}

#[test]
fn changing_the_agent_clears_its_model() {
    let first = "agent = 'claude'\nfix = { model = 'a', effort = 'high' }\n\
                 review = { agent = 'claude', model = 'b' }";
    for (flags, fixer, fix_model, review_model) in [
        (json!({"agent": "claude"}), "claude", Some("a"), Some("b")),
        (json!({"fix": {"agent": "claude"}}), "claude", Some("a"), Some("b")),
        (json!({"agent": "codex"}), "codex", None, Some("b")),
        (json!({"fix": {"model": "c", "agent": "codex"}}), "codex", Some("c"), Some("b")),
        (json!({"review": {"agent": ["claude", "codex"]}}), "claude", Some("a"), None),
    ] {
        let resolved = resolve([project(first), Layer::flags(&flags).unwrap()]).unwrap();
        let settings = &resolved.settings;
        assert_eq!(settings.agents_for(Role::Reproduce), [fixer], "{flags}");
        assert_eq!(settings.agents_for(Role::Review)[0], "claude", "{flags}");
        assert_eq!(settings.fix.model.as_deref(), fix_model, "{flags}");
        assert_eq!(settings.review.model.as_deref(), review_model, "{flags}");
        assert_eq!(settings.fix.effort.is_some(), fixer == "claude", "{flags}");
        assert_eq!(resolved.is_set("fix.effort"), fixer == "claude", "{flags}");
    }
}

#[test]
fn cache_prices_default_to_the_input_price() {
    let resolved = load("[prices.'m-1.5']\ninput = '$3'\noutput = 15\ncache_read = 0").unwrap();
    let expected = Price { input: 3.0, output: 15.0, cache_read: 0.0, cache_write: 3.0 };
    assert_eq!(resolved.settings.prices["m-1.5"], expected);
    assert_eq!(value(&resolved, r#"prices."m-1.5".cache_write"#), 3.0);
}

#[test]
fn a_project_table_matches_any_spelling_of_the_path() {
    let folder = tempfile::tempdir().unwrap();
    let [config, repo, link] = ["config.toml", "repo", "link"].map(|name| folder.path().join(name));
    fs::create_dir(&repo).unwrap();
    symlink(&repo, &link).unwrap();
    let matches = |key: &Path, repo: &Path| {
        fs::write(&config, format!("[projects.{key:?}]\nbase = 'x'")).unwrap();
        resolve([Layer::user(&config, Some(repo)).unwrap().1]).unwrap().is_set("base")
    };
    assert!(matches(&link, &repo) && matches(&repo.join(""), &link));
    assert!(!matches(folder.path(), &repo));
    if let Some(home) = env::home_dir() {
        assert!(matches(Path::new("~/no/such/repo/"), &home.join("no/such/repo")));
    }
    assert_refused(load("[projects.shop]"), "full path");
}

#[test]
fn a_prompt_file_is_read_from_beside_the_config() {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("config.toml");
    let (absent, _) = Layer::user(&config, None).unwrap();
    assert_eq!(resolve([absent]).unwrap().settings, Settings::default());

    fs::write(folder.path().join("fix.md"), "\u{FEFF}Be brief.\r\n").unwrap();
    fs::write(&config, "fix.prompt_file = 'fix.md'\n[projects.'/a']\nfix.prompt_file = 'gone'")
        .unwrap();
    let resolved = resolve([Layer::user(&config, None).unwrap().0]).unwrap();
    assert_eq!(resolved.settings.fix.prompt.as_deref(), Some("Be brief.\n"));
    assert_refused(Layer::user(&config, Some(Path::new("/a"))), "config.toml:3");
    assert_refused(load("[fix]\nprompt = 'a'\nprompt_file = 'b'"), "keep one");
}

#[test]
fn stored_settings_open_in_other_releases() {
    let settings = load(SAMPLE).unwrap().settings;
    assert_eq!(serde_json::from_value::<Settings>(json!(settings)).unwrap(), settings);

    let stored = json!({
        "deliver": "apply", "fix": {"agents": ["mine"]}, "agents": {"mine": {"command": ["x"]}},
        "keep_for": {"secs": 60, "nanos": 0}, "from_a_later_release": 1,
    });
    let written =
        "deliver = 'apply'\nfix.agent = 'mine'\nagents.mine.command = 'x'\nkeep_for = '1m'";
    assert_eq!(
        serde_json::from_value::<Settings>(stored).unwrap(),
        load(written).unwrap().settings
    );
}
