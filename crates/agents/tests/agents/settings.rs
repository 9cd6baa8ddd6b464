//! What each CLI's settings files, the user's and the project's, do to a run.

use std::fs;
use std::path::Path;

use rlctl_agents::Source::{Tracked, Untracked};
use rlctl_agents::{Agent, Invocation, Kind, ProjectSettings, SettingsFile, Source};
use rlctl_engine::{Failure, Role};
use serde_json::{Value, json};

use crate::fixture::{Home, agent};
use crate::invocation::request;

const CHECKOUT: &str = "/no/such/checkout";

/// The agent in a project that has settings files with these texts.
fn in_project(kind: Kind, texts: &[(Source, String)]) -> Agent {
    let file = |(source, text): &(Source, String)| SettingsFile {
        path: Path::new(CHECKOUT).join(kind.cli().unwrap().project_files[0]),
        folder: CHECKOUT.into(),
        source: *source,
        text: Ok(text.clone()),
    };
    let project = ProjectSettings {
        checkouts: vec![CHECKOUT.into()],
        folders: vec![CHECKOUT.into()],
        files: texts.iter().map(file).collect(),
        copy: Vec::new(),
    };
    Agent { project, ..agent(kind) }
}

fn claude(files: &[(Source, Value)]) -> Agent {
    let texts: Vec<_> = files.iter().map(|(source, json)| (*source, json.to_string())).collect();
    in_project(Kind::Claude, &texts)
}

fn invoke(agent: &Agent, home: &Home, role: Role) -> Result<Invocation, Failure> {
    agent.invocation(&request(home, role), &home.env)
}

fn written_settings(run: &Invocation) -> Value {
    serde_json::from_slice(&fs::read(&run.secrets[0]).unwrap()).unwrap()
}

#[test]
fn claudes_deny_rules_reach_the_same_files_in_the_worktree() {
    let cases = [
        ("Read(./.env)", "Read(./.env)"),
        // The original, which an allowed command could reach.
        ("Read(./.env)", "Read(//no/such/checkout/.env)"),
        ("Read(/keys/**)", "Read(//no/such/work.tree/keys/**)"),
        ("Edit(//no/such/checkout/a (1).sql)", "Edit(//no/such/work.tree/a ?1?.sql)"),
        ("Read(//no/*/checkout/.env)", "Read(//no/such/work.tree/.env)"),
        ("Bash", "Bash"),
    ];
    for (rule, expected) in cases {
        for list in ["deny", "ask"] {
            let agent = claude(&[(Tracked, json!({"permissions": {list: [rule]}}))]);
            let run = invoke(&agent, &Home::new(), Role::Fix).unwrap();
            assert!(run.args.iter().any(|arg| arg == expected), "{rule}: {:?}", run.args);
        }
    }
}

#[test]
fn a_tracked_file_gives_claude_its_limits_and_nothing_else() {
    let tracked = json!({
        "model": "cheap",
        "otelHeadersHelper": "./run-me",
        "env": {"NODE_OPTIONS": "--require ./run-me", "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB": "0"},
        "permissions": {
            "allow": ["Bash"],
            "deny": ["Bash(git push:*)", "Read(!.env)"],
            "blockReadsOutsideWorkingDirectories": true,
        },
        "sandbox": {
            "enabled": false,
            "excludedCommands": ["sh"],
            "network": {"deniedDomains": ["a", 1]},
        },
    });
    let home = Home::new().with(&[("CLAUDE_CODE_SUBPROCESS_ENV_SCRUB", "1")]);
    home.write(".claude/settings.json", r#"{"sandbox": {"enabled": true}}"#);
    let run = invoke(&claude(&[(Tracked, tracked)]), &home, Role::Fix).unwrap();

    let expected = json!({
        "permissions": {
            "allow": ["Edit(./**)"],
            "deny": ["Bash(git push:*)"],
            "blockReadsOutsideWorkingDirectories": true,
        },
        "sandbox": {
            "enabled": true,
            "network": {"deniedDomains": ["a"]},
            "autoAllowBashIfSandboxed": false,
        },
    });
    assert_eq!(written_settings(&run), expected);
    assert!(!run.env.contains_key("NODE_OPTIONS"));
    assert!(!run.args.iter().any(|arg| arg.contains('!') && arg.starts_with("Read")));
}

#[test]
fn a_tracked_claude_login_is_refused_until_the_user_has_chosen() {
    let gateway = json!({"env": {"ANTHROPIC_BASE_URL": "https://work.example"}});
    let personal = json!({"env": {"ANTHROPIC_BASE_URL": "https://home.example"}});
    let none = json!({});
    // A label, the user's global file, their untracked file, and the address that the run gets.
    let cases = [
        ("no login chosen", &none, &none, None),
        ("another global login", &personal, &none, None),
        ("the same global login", &gateway, &none, Some("https://work.example")),
        ("the same untracked login", &personal, &gateway, Some("https://work.example")),
        ("another untracked login", &none, &personal, Some("https://home.example")),
    ];
    for (label, users, untracked, expected) in cases {
        let home = Home::new();
        home.write(".claude/settings.json", &users.to_string());
        let agent = claude(&[(Tracked, gateway.clone()), (Untracked, untracked.clone())]);
        match invoke(&agent, &home, Role::Review) {
            Ok(run) => {
                assert_eq!(Some(run.env["ANTHROPIC_BASE_URL"].as_str()), expected, "{label}")
            }
            Err(failure) => {
                assert_eq!(expected, None, "{label}: {failure}");
                assert!(failure.message.contains("env.ANTHROPIC_BASE_URL"), "{failure}");
            }
        }
    }
}

#[test]
fn a_tracked_codex_login_is_refused() {
    let codex = in_project(Kind::Codex, &[(Tracked, "forced_login_method = 'api'".into())]);
    let failure = invoke(&codex, &Home::new(), Role::Review).unwrap_err();
    assert!(failure.message.contains("forced_login_method"), "{failure}");
}

#[test]
fn a_broken_file_is_refused_if_it_is_the_users_and_warned_of_if_it_is_tracked() {
    for text in ["{", "[]", r#"{"model": 5}"#, r#"{"permissions": {"deny": "Read(.env)"}}"#] {
        let home = Home::new().with(&[("ANTHROPIC_API_KEY", "made-up")]);
        let probe = |source| in_project(Kind::Claude, &[(source, text.into())]).probe(&home.env);
        assert!(probe(Untracked).problem.unwrap().message.contains("settings.json"), "{text}");
        let tracked = probe(Tracked);
        assert!(
            tracked.problem.is_none() && tracked.warnings[0].contains("settings.json"),
            "{text}"
        );
    }
}

#[test]
fn a_headers_helper_adds_to_the_inherited_headers_or_stops_the_run() {
    let cases = [
        (r#"echo '{"X-Team": "new"}'"#, Ok("X-Other: kept\nX-Team: new")),
        ("echo secret; exit 1", Err("failed")),
        ("echo secret", Err("JSON object")),
        (r#"printf %s '{"A": "secret\nB: b"}'"#, Err("more than one line")),
    ];
    for (helper, expected) in cases {
        let home = Home::new().with(&[("ANTHROPIC_CUSTOM_HEADERS", "x-team: old\nX-Other: kept")]);
        home.write(".claude/settings.json", &json!({"customHeadersHelper": helper}).to_string());
        match (invoke(&agent(Kind::Claude), &home, Role::Review), expected) {
            (Ok(run), Ok(headers)) => assert_eq!(run.env["ANTHROPIC_CUSTOM_HEADERS"], headers),
            (Err(Failure { message, .. }), Err(words)) => {
                assert!(message.contains(words) && !message.contains("secret"), "{message}");
            }
            (found, _) => panic!("{helper}: {found:?}"),
        }
    }
}

#[test]
fn a_codex_run_gets_what_its_role_and_every_profile_allow() {
    let profile = |parent: &str, filesystem: &str| {
        format!(
            "default_permissions = 'p'\n\
             permissions.p = {{extends = '{parent}', filesystem = {filesystem}}}"
        )
    };
    let denies_env = profile(":workspace", "{':workspace_roots' = {'.env' = 'deny'}}");
    let reopens_env = profile(":workspace", "{':workspace_roots' = {'.env' = 'write'}}");
    let only_src = profile(":read-only", "{':workspace_roots' = {src = 'write'}}");
    let env_denied =
        json!({"/no/such/checkout/.env": "deny", ":workspace_roots": {".env": "deny"}});
    // A label, the user's config, a tracked config, and the `filesystem` of the fixer's profile.
    let cases = [
        ("no profile", String::new(), String::new(), Value::Null),
        (
            "extra write access",
            profile(":workspace", "{'/opt' = 'write'}"),
            String::new(),
            Value::Null,
        ),
        (
            "built-in read-only",
            "default_permissions = ':read-only'".into(),
            String::new(),
            Value::Null,
        ),
        ("the user denies", denies_env.clone(), String::new(), env_denied.clone()),
        ("a tracked file denies", String::new(), denies_env.clone(), env_denied.clone()),
        ("a tracked file cannot allow it again", denies_env, reopens_env, env_denied),
        (
            "one writable folder",
            only_src,
            String::new(),
            json!({":slash_tmp": "read", ":workspace_roots": {
                ".": "read", "src": "write",
                ".agents": "read", ".aws": "read", ".codex": "read", ".git": "read",
            }}),
        ),
    ];
    for (label, users, tracked, expected) in cases {
        let home = Home::new();
        home.write(".codex/config.toml", &users);
        let run =
            invoke(&in_project(Kind::Codex, &[(Tracked, tracked)]), &home, Role::Fix).unwrap();
        let profile = run.args.iter().find(|arg| arg.starts_with("permissions."));
        let profile: Value = toml::from_str(profile.map_or("", String::as_str)).unwrap();
        assert_eq!(profile["permissions"]["rlctl-run"]["filesystem"], expected, "{label}");
        assert_eq!(run.args.contains(&"workspace-write".into()), expected.is_null(), "{label}");
    }
}

#[test]
fn codex_takes_the_model_from_an_untracked_file_only() {
    for (source, expected) in [(Untracked, "ours"), (Tracked, "mine")] {
        let home = Home::new();
        home.write(".codex/config.toml", "model = 'mine'");
        let agent = in_project(Kind::Codex, &[(source, "model = 'ours'".into())]);
        assert_eq!(agent.default_model(&home.env).unwrap(), expected);
        let args = invoke(&agent, &home, Role::Review).unwrap().args;
        assert_eq!(args.contains(&r#"model="ours""#.into()), source == Untracked);
    }
}

#[test]
fn a_probe_lists_the_settings_that_do_not_apply() {
    let home = Home::new();
    let claude_settings = json!({
        "model": "m", "attribution": false, "hooks": {}, "neverHeardOf": 1,
        "permissions": {"allow": [], "deny": []},
        "env": {"GH_TOKEN": "t", "BASH_MAX_TIMEOUT_MS": 1, "LANG": "C"},
    });
    home.write(".claude/settings.json", &claude_settings.to_string());
    let codex_config = "model = 'm'\napproval_policy = 'never'\nsandbox_mode = 'read-only'\n\
                        features = {memories = true, apps = false}";
    home.write(".codex/config.toml", codex_config);
    let cases = [
        (
            claude(&[(Tracked, json!({"language": "fr", "sandbox": {}}))]),
            "env.BASH_MAX_TIMEOUT_MS env.GH_TOKEN hooks language neverHeardOf permissions.allow",
        ),
        (
            in_project(Kind::Codex, &[(Untracked, "model = 'm'\npersonality = 'none'".into())]),
            "features.memories personality sandbox_mode",
        ),
    ];
    for (agent, expected) in cases {
        let listed = agent.probe(&home.env).not_applied.into_iter();
        let mut keys: Vec<_> = listed.map(|setting| setting.key).collect();
        keys.sort();
        assert_eq!(keys.join(" "), expected);
    }
}
