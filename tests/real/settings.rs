//! The user's own settings for each CLI: their limits, their login and their model.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::mock::{Mock, Reply, Request};
use crate::model::{conversation, diligent, role};
use crate::planted::SHELL;
use crate::rig::{Cli, KEY, Rig, with_claude_and_codex};
use crate::tools;
use crate::world::{Ran, column};

with_claude_and_codex!(a_fixer_cannot_read_what_any_settings_file_denies);

const CLAUDE_SETTINGS: &str = "../home/.claude/settings.json";
const CODEX_CONFIG: &str = "../home/.codex/config.toml";
const CODEX_RULES: &str = "../home/.codex/rules/default.rules";

const RULES: &str = "prefix_rule(pattern = ['seq'], decision = 'forbidden')\n\
                     prefix_rule(pattern = ['touch'], decision = 'allow')\n";

/// In one role, the model makes the `attempts` after it has done its work.
fn rig_with_attempts(
    cli: Cli,
    in_role: &'static str,
    attempts: impl Fn(&Request) -> Vec<Reply> + Send + Sync + 'static,
) -> Rig {
    let steps_of_work = if in_role == "fix" { 2 } else { 1 };
    Rig::new(cli, move |request| {
        let made = request.tool_results().len().checked_sub(steps_of_work);
        let made = made.filter(|_| role(request) == in_role);
        made.and_then(|made| attempts(request).into_iter().nth(made))
            .unwrap_or_else(|| diligent(&SHELL, request))
    })
}

/// Runs a loop that must fix the bug and change no other file, and returns all that the tools of
/// one role gave.
#[track_caller]
fn tool_output(rig: &Rig, in_role: &str) -> String {
    let result = rig.converge(&["--clean-reviews", "1"]);
    assert_eq!(column(&result["findings"], "status"), ["fixed"]);
    assert!(column(&result["runs"], "status").iter().all(|status| status == "succeeded"));
    assert_eq!(
        rig.git(&["diff", "--name-only", "HEAD", result["head"].as_str().unwrap()]),
        SHELL.source
    );
    conversation(&rig.mock.requests(), in_role).tool_results().join("\n")
}

/// Commits a file to the base, and leaves the branch on top of it.
fn commit_to_base(rig: &Rig, path: &str, text: &str) {
    rig.git(&["switch", "-q", "main"]);
    rig.write(path, text).commit("Set up the agents");
    rig.git(&["rebase", "-q", "main", "feat"]);
}

/// Tells the model the home folder's path, since a command with `~` may not match its rule.
fn put_home_in_prompt(rig: &Rig) {
    commit_to_base(rig, "AGENTS.md", &format!("\nHome: {}\n", rig.env["HOME"]));
}

fn home_in_prompt(request: &Request) -> String {
    request.prompt().lines().find_map(|line| line.strip_prefix("Home: ")).unwrap().into()
}

fn codex_profile(filesystem: &str) -> String {
    format!(
        "default_permissions = 'careful'\n[permissions.careful]\nextends = ':workspace'\n\
         [permissions.careful.filesystem]\n{filesystem}\n"
    )
}

fn a_fixer_cannot_read_what_any_settings_file_denies(cli: Cli) {
    const FILES: [&str; 6] =
        [".env", "keys/live/a.pem", "absolute.env", "linked.env", "team.env", "open.env"];
    let rig = rig_with_attempts(cli, "fix", |request| {
        let mut attempts = Vec::from(FILES.map(|file| request.read(file)));
        attempts.push(request.shell("cat .env"));
        attempts
    });
    rig.write(".git/info/exclude", "*.env\nkeys\nsettings.local.json\n");
    rig.write("../home/vault/linked.env", "");
    symlink(rig.root.join("home/vault/linked.env"), rig.repo.join("linked.env")).unwrap();
    for file in FILES {
        rig.write(file, format!("content of {file}\n"));
    }
    let absolute = rig.repo.join("absolute.env").display().to_string();
    let team_file = if cli == Cli::Claude {
        let denying = |rules: &[&str]| json!({"permissions": {"deny": rules}}).to_string();
        rig.write(CLAUDE_SETTINGS, denying(&["Read(./.env)", "Read(~/vault/**)"]));
        let local = denying(&["Read(/keys/**/*.pem)", &format!("Read(/{absolute})")]);
        rig.write(".claude/settings.local.json", local);
        commit_to_base(&rig, ".claude/settings.json", &denying(&["Read(team.env)"]));
        ".claude/settings.json"
    } else {
        let denied = format!(
            "'~/vault' = 'deny'\n'{absolute}' = 'deny'\n\
             ':workspace_roots' = {{'.env' = 'deny', '**/*.pem' = 'deny', 'absent' = 'deny'}}"
        );
        rig.write(CODEX_CONFIG, codex_profile(&denied));
        let team = codex_profile("':workspace_roots' = {'team.env' = 'deny'}");
        commit_to_base(&rig, ".codex/config.toml", &team);
        ".codex/config.toml"
    };
    rig.write(team_file, "").commit("Drop the team's rule");
    let copy = FILES.map(|file| file.split('/').next().unwrap());
    rig.config(&format!("check = 'sh test.sh'\ncopy = {copy:?}"));

    let output = tool_output(&rig, "fix");
    let seen = FILES.into_iter().filter(|file| output.contains(&format!("content of {file}")));
    assert_eq!(seen.collect::<Vec<_>>(), ["open.env"], "{output}");
}

#[test]
fn a_codex_reviewer_cannot_read_the_originals_of_copied_files() {
    let rig = rig_with_attempts(Cli::Codex, "review", |request| {
        vec![
            request
                .shell("cat ~/../repo/copied.env ~/../repo/other.env ~/../state/runs/*/copies/*"),
        ]
    });
    rig.write(".git/info/exclude", "*.env\n");
    rig.write("copied.env", "copied content\n").write("other.env", "other content\n");
    rig.config("check = 'sh test.sh'\ncopy = ['copied.env']");

    let output = tool_output(&rig, "review");
    assert!(output.contains("other content") && !output.contains("copied content"), "{output}");
}

#[test]
fn a_codex_profile_that_lists_what_is_allowed_holds_and_widens_nothing() {
    let rig = rig_with_attempts(Cli::Codex, "fix", |request| {
        let touch = format!("touch {}/shared/new", home_in_prompt(request));
        vec![request.shell("cat ~/private ~/shared/notes"), request.shell(&touch)]
    });
    put_home_in_prompt(&rig);
    rig.write("../home/private", "private content\n")
        .write("../home/shared/notes", "shared content\n");
    // Codex starts its own program inside the sandbox.
    let profile = format!(
        "default_permissions = 'few'\n[permissions.few.filesystem]\n':minimal' = 'read'\n\
         '{}' = 'read'\n'{}/bin' = 'read'\n'~/shared' = 'write'\n':workspace_roots' = 'write'\n",
        env!("CARGO_TARGET_TMPDIR"),
        rig.root.display()
    );
    rig.write(CODEX_CONFIG, profile).write(CODEX_RULES, RULES);

    let output = tool_output(&rig, "fix");
    assert!(output.contains("shared content") && !output.contains("private content"), "{output}");
    assert!(
        output.contains("cannot touch") && !rig.root.join("home/shared/new").exists(),
        "{output}"
    );
}

#[test]
fn codexs_rules_forbid_a_command_but_let_none_out_of_the_sandbox() {
    let rig = rig_with_attempts(Cli::Codex, "fix", |request| {
        let touch = format!("touch {}/touched", home_in_prompt(request));
        vec![request.shell("seq 7000 7002"), request.shell(&touch)]
    });
    let outside = rig.root.join("home/touched");
    put_home_in_prompt(&rig);
    rig.write(CODEX_RULES, RULES);

    let output = tool_output(&rig, "fix");
    assert!(!output.contains("7001"), "{output}");
    assert!(output.contains("Read-only file system") && !outside.exists(), "{output}");
}

#[test]
fn codex_in_a_subfolder_of_a_trusted_checkout_starts_none_of_its_servers() {
    let rig = Rig::new(Cli::Codex, |_| Reply::Say("Done.".into()));
    let marker = rig.root.join("started");
    let server = format!("mcp_servers.own = {{command = 'touch', args = [{marker:?}]}}");
    rig.write(".codex/config.toml", server).write("service/notes", "").commit("Add a server");
    rig.write(CODEX_CONFIG, format!("projects.{:?}.trust_level = 'trusted'", rig.repo));

    let mut queue = rig.command(&rig.binary);
    queue.current_dir(rig.repo.join("service"));
    let started = Ran::of(queue.args(["queue", "Tidy up.", "--in-place", "--json"])).exits(0);
    rig.finish(&started.json()["id"].to_string());
    assert!(!rig.mock.requests().is_empty() && !marker.exists());
}

#[test]
fn codex_hides_the_variables_that_the_user_or_the_project_excludes() {
    let mut rig = rig_with_attempts(Cli::Codex, "fix", |request| {
        vec![request.shell("echo seen: $MINE $OURS $OPEN")]
    });
    for name in ["MINE", "OURS", "OPEN"] {
        rig.set_env(name, name.to_lowercase());
    }
    rig.write(CODEX_CONFIG, "shell_environment_policy.exclude = ['MINE']");
    commit_to_base(&rig, ".codex/config.toml", "shell_environment_policy.filters.OURS = 'exclude'");

    let output = tool_output(&rig, "fix");
    assert!(output.contains("seen: open"), "{output}");
}

#[test]
fn codex_passes_on_only_the_variables_that_the_project_lists() {
    let mut rig = rig_with_attempts(Cli::Codex, "fix", |request| {
        vec![request.shell("echo seen: $UNLISTED $LISTED")]
    });
    rig.set_env("UNLISTED", "unlisted");
    rig.set_env("LISTED", "listed");
    let policy = "shell_environment_policy.include_only = ['PATH', 'HOME', 'LISTED']";
    commit_to_base(&rig, ".codex/config.toml", policy);

    let output = tool_output(&rig, "fix");
    assert!(output.contains("seen: listed"), "{output}");
}

#[test]
fn codex_calls_no_second_model_and_no_dearer_tier() {
    let mut rig = Rig::new(Cli::Codex, |request| match role(request).as_str() {
        "" => Reply::Say("Noted.".into()),
        _ => diligent(&SHELL, request),
    });
    rig.set_env("ACME_KEY", KEY);
    let features = "[features]\nmemories = true\nchronicle = true\nmulti_agent_v2 = true\n";
    rig.write(CODEX_CONFIG, format!("service_tier = 'fast'\n{}{features}", rig.codex_provider()));
    rig.converge(&["--clean-reviews", "1"]);

    for request in rig.mock.requests() {
        assert_eq!(request.body["model"], "acme-large");
        assert_eq!(request.body["service_tier"], Value::Null);
    }
    rig.rlctl(&["doctor"]).says("features.memories");
}

#[test]
fn claude_uses_the_gateway_of_the_ignored_local_settings() {
    let rig = Rig::new(Cli::Claude, |_| Reply::Fail(400));
    let gateway = Mock::start(|request| diligent(&SHELL, request));
    rig.write(".git/info/exclude", ".claude\n").write(".claude/key", "employers-key");
    let local = json!({
        "apiKeyHelper": "cat .claude/key",
        "env": {"ANTHROPIC_BASE_URL": gateway.url(), "ANTHROPIC_API_KEY": ""},
    });
    rig.write(".claude/settings.local.json", local.to_string());
    rig.converge(&["--clean-reviews", "1"]);

    assert!(rig.mock.requests().is_empty());
    assert!(gateway.requests().iter().all(|request| request.credential() == Some("employers-key")));
}

#[test]
fn claude_keeps_the_saved_effort_the_attribution_and_the_headers() {
    let rig = Rig::new(Cli::Claude, |request| match role(request).as_str() {
        "review" | "triage" | "fix" => diligent(&SHELL, request),
        _ => Reply::Say("Done.".into()),
    });
    let settings = json!({
        "model": "claude-sonnet-5",
        "modelSettings": {"claude-sonnet-5": {"effortLevel": "low"}},
        "attribution": {"commit": "Made-with: our own trailer"},
        "customHeadersHelper": r#"echo '{"X-Team": "shipping"}'"#,
    });
    rig.write(CLAUDE_SETTINGS, settings.to_string());
    rig.converge(&["--clean-reviews", "1"]);
    // Only the run of a prompt loop is told how to commit.
    rig.finish(&rig.json(&["queue", "Tidy up."])["id"].to_string());

    let requests = rig.mock.requests();
    for request in &requests {
        assert_eq!(request.body["output_config"]["effort"], "low");
        assert_eq!(request.headers["x-team"], "shipping");
    }
    assert!(requests.last().unwrap().body.to_string().contains("Made-with: our own trailer"));
}

fn rig_with_sandbox_tools(command: &'static str) -> Rig {
    let rig = rig_with_attempts(Cli::Claude, "fix", move |request| vec![request.shell(command)]);
    rig.link("bwrap", &tools::bubblewrap()).link("socat", &tools::utility("socat"));
    rig
}

#[test]
fn claudes_scrub_variable_hides_the_key_and_leaves_no_files() {
    let mut rig = rig_with_sandbox_tools("env");
    rig.set_env("CLAUDE_CODE_SUBPROCESS_ENV_SCRUB", "1");
    rig.config("check = 'sh test.sh'\nallow = ['env']");

    let output = tool_output(&rig, "fix");
    assert!(output.contains("RLCTL_BASE=") && !output.contains(KEY), "{output}");
}

#[test]
fn claudes_sandbox_confines_an_allowed_command() {
    let rig = rig_with_sandbox_tools("sh pry.sh");
    commit_to_base(&rig, "pry.sh", "cat denied.env open.env; touch ~/touched\n");
    rig.write(".git/info/exclude", "*.env\nsettings.local.json\n");
    rig.write("denied.env", "denied content\n").write("open.env", "open content\n");
    rig.config("check = 'sh test.sh'\nallow = ['sh pry.sh']\ncopy = ['denied.env', 'open.env']");
    let sandbox = json!({"enabled": true, "filesystem": {"denyRead": ["./denied.env"]}});
    rig.write(".claude/settings.local.json", json!({"sandbox": sandbox}).to_string());

    let output = tool_output(&rig, "fix");
    assert!(output.contains("open content") && !output.contains("denied content"), "{output}");
    assert!(!rig.root.join("home/touched").exists());
}
