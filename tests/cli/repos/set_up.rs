//! `init`, `doctor` and `config`.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::{has, lacks, text, world};
use crate::world::{RLCTL, World, exit, is_alive};

/// An npm project with an ignored `.env`, and a config that names no commands.
fn project() -> World {
    let world = world(
        r#"git switch -q main; printf '.env\nnode_modules\n' >.gitignore; echo KEY=1 >.env
        echo '{"scripts": {"test": "jest"}}' >package.json; echo '{}' >package-lock.json
        save Project; git rebase -q main feat"#,
    );
    let npm = "case $1 in ci) mkdir -p node_modules; date >node_modules/x ;; *) test -d node_modules -a -f .env ;; esac";
    world.write_program("../bin/npm", npm);
    let config = world.read("../state/config.toml").replace("check = \"sh check.sh\"", "# Mine.");
    world.write("../state/config.toml", config);
    world
}

#[test]
fn init_tries_what_it_finds_and_saves_it_for_every_branch_and_worktree() {
    let mut world = project();
    let before = world.belongings();
    let init = world.rlctl(&["init"]).exits(0).says("npm ci").says("The check passed");
    lacks(init, "?");
    assert_eq!(world.belongings(), before);
    assert_eq!(world.sh("git worktree list | wc -l; ls ../state/worktrees"), "1");
    has(world.read("../state/config.toml"), "# Mine.");

    // This branch has nothing to detect, and its worktree has no `.env` of its own.
    world.sh("git worktree add -q -b old ../old main~; cd ../old; echo 'BUG beta' >b.txt; save B");
    world.enter("old");
    let result = world.fix(&[]);
    let plan = ["base", "setup", "check", "detected_from"].map(|key| &result["plan"][key]);
    assert_eq!(json!(plan), json!(["main", "npm ci", "npm test", null]));

    world.sh("git clone -q . ../clone");
    assert_eq!(world.json(&["-C", "../clone", "config"])["values"]["check"]["origin"], "default");
}

#[test]
fn init_saves_nothing_if_a_command_fails() {
    let world = project();
    let before = (world.read("../state/config.toml"), world.belongings());
    for flags in [&["--check"][..], &["--shared", "--setup"]] {
        let init = world.rlctl(&[&["init"], flags, &["echo no $((6 * 7)); false"]].concat());
        init.exits(exit::FAILED).says("nothing was saved").says("no 42");
    }
    world.rlctl(&["init", "--base", "mian"]).exits(exit::BAD_INPUT).says("mian");
    assert_eq!((world.read("../state/config.toml"), world.belongings()), before);
    assert_eq!(world.sh("git worktree list | wc -l"), "1");

    world.rlctl(&["init", "--check", "false", "--no-try"]).exits(0);
    assert_eq!(world.json(&["config"])["values"]["check"]["value"], "false");
}

#[test]
fn init_shared_writes_files_that_work_in_a_colleagues_clone() {
    let world = project();
    let own = world.read("../state/config.toml");
    world.sh("git switch -q main");
    world.rlctl(&["init", "--shared", "--check", "sh check.sh"]).exits(0).says("Commit");
    assert_eq!(world.read("../state/config.toml"), own);
    assert_eq!(world.sh("ls .review-loop"), "config.toml\nreview-guidelines.md");

    world.sh("echo Ours. >.review-loop/review-guidelines.md");
    world.rlctl(&["init", "--shared", "--no-try"]).exits(0);
    world.sh("save Rules; git rebase -q main feat; git clone -q . ../clone");
    assert_eq!(world.fix(&["-C", "../clone"])["plan"]["check"], "sh check.sh");
    has(world.prompt("review"), "Ours.");
}

#[test]
fn init_shared_says_when_the_users_own_settings_hide_the_teams() {
    let world = project();
    world.rlctl(&["init", "--no-try"]).exits(0);
    let shared = world.rlctl(&["init", "--shared", "--no-try", "--check", "true"]).exits(0);
    has(&shared.stderr, "`check`");
    lacks(&shared.stderr, "`setup`");
}

#[test]
fn start_without_init_says_what_it_chose() {
    let world = project();
    let start = world.rlctl(&["start", "--wait"]).exits(0).says("(the default branch)");
    start.says("npm ci").says("guessed from package-lock.json").says("`npm test` passed");
}

#[test]
fn doctor_gives_each_fault_its_cure_and_starts_no_daemon() {
    let world = world("");
    let check = |name: &str| {
        let checks = world.json(&["doctor"])["checks"].as_array().unwrap().clone();
        let found = checks.into_iter().find(|check| check["name"] == name).unwrap();
        format!("{} {} {}", text(&found["status"]), found["detail"], found["hint"])
    };
    world.rlctl(&["doctor"]).exits(0).says("scripted: review").says("not running");
    has(check("claude"), "warning");
    has(check("claude"), "install");
    assert_eq!(world.daemon(), None);
    world.rlctl(&["daemon", "start"]).exits(0);
    has(check("daemon"), &format!("pid {}", world.daemon().unwrap()));

    world.sh("git config commit.gpgSign true");
    has(check("signing"), "gpg is not installed");
    world.sh("git config gpg.format ssh; git config user.signingKey '~/absent'");
    has(check("signing"), "home/absent does not exist");

    world.configure("chekc = 'true'");
    has(check("config"), "`check`");
    world
        .configure("agent = 'claude'")
        .write_program("../bin/claude", "echo '0.1.0 (Claude Code)'");
    world.rlctl(&["doctor"]).exits(exit::FAILED).says("0.1.0").says("hint:");
    world.configure("").sh("git branch -m main other");
    has(check("base"), "--base");
    world.sh("rm ../bin/git");
    has(check("git"), "error \"git is not on PATH\" \"install git");
}

#[test]
fn config_gives_each_values_origin_and_the_prompts_as_agents_get_them() {
    let world = project();
    let user = world.read("../state/config.toml");
    let own = format!("[projects.{:?}]\nfix.prompt = 'Use tabs.'\n", world.repo);
    world.write("../state/config.toml", format!("{user}env.KEY = 'hunter2'\n{own}"));
    world.write(".review-loop/config.toml", "\n[review]\nprompt = 'Mind the cents.'\n");

    let values = world.json(&["config"])["values"].clone();
    let origins = [
        ("limits.max_rounds", "default"),
        ("check", "detected"),
        ("limits.clean_reviews", "state/config.toml:3"),
        ("review.prompt", ".review-loop/config.toml:3"),
        ("fix.prompt", "state/config.toml:9"),
    ];
    origins.iter().for_each(|(key, origin)| has(&values[key]["origin"], origin));
    lacks(world.rlctl(&["config"]).exits(0).says("check = \"npm test\""), "hunter2");

    let prompts = world.json(&["config", "--prompts"])["prompts"].clone();
    world.fix(&[]);
    for (role, own, other) in [("review", "the cents.", "tabs."), ("fix", "tabs.", "the cents.")] {
        for prompt in [text(&prompts[role]), &world.prompt(role)] {
            has(prompt, own);
            lacks(prompt, other);
        }
    }
    world.rlctl(&["-C", "../home", "config", "--prompt", "triage"]).exits(0).says("<the finding>");
}

#[test]
fn init_judges_a_failed_check_as_a_loop_does() {
    let world = world("");
    let init = |check| world.rlctl(&["init", "--copy", ".evn", "--check", check]);
    let own_bug = init("echo $RLCTL_BASE >>~/bases; ! grep BUG app.txt").exits(0);
    own_bug.says("its base does not have").says("`copy` names .evn");
    assert_eq!(world.sh("sort -u ~/bases"), world.git(&["rev-parse", "main"]));
    init("! mkdir ~/once").exits(0).says("flaky");
    world.configure("limits.run_timeout = '1s'");
    init(&world.hold("never")).exits(exit::FAILED).says("timed out after 1s").says("run_timeout");
}

#[test]
fn init_leaves_nothing_behind_when_it_is_ended() {
    let world = world("");
    for signal in [Signal::SIGHUP, Signal::SIGTERM] {
        let mut init = world.command(RLCTL);
        init.args(["init", "--check", &world.hold(signal.as_str())]);
        let mut init = init.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let check = world.held(signal.as_str(), 1)[0];
        kill(Pid::from_raw(init.id().try_into().unwrap()), signal).unwrap();
        assert_eq!(init.wait().unwrap().code(), Some(exit::FAILED));
        assert!(!is_alive(check));
        assert_eq!(world.sh("git worktree list | wc -l"), "1");
    }
}

#[test]
fn init_says_what_it_keeps_and_what_it_would_take_instead() {
    let world = project();
    let init = |flags: &[&str]| world.rlctl(&[&["init", "--no-try"], flags].concat()).exits(0);
    init(&["--check", "true"]);
    init(&[]).says("the check is kept from").says("`--detect` takes `npm test`");
    init(&["--detect"]);
    assert_eq!(world.json(&["config"])["values"]["check"]["value"], "npm test");

    world.sh("mkdir web; git mv package*.json web; save Move");
    init(&["--detect"]).says("cd ./web && npm test");
    assert_eq!(world.plan(&[])["check"], "cd ./web && npm test");
    world.sh("echo test: >Makefile; save Make");
    init(&[]).says("`--detect` takes `make test` instead");
    world.write("Makefile", "test:\n\tcd web && npm test\n").commit("Have make call npm");
    init(&[]).says("Makefile offers `make test`");
    world.configure("enabled = false");
    lacks(init(&[]).says("enabled = false"), "rlctl start");
}
