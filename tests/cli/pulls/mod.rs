//! Pushes to a local bare remote, and pull requests on a loopback mock.

mod green;
#[path = "../../../crates/forge/tests/forge/mock/mod.rs"]
mod mock;
mod threads;

use std::fs::File;
use std::io::{BufRead, BufReader, Write};

use nix::pty::openpty;
use serde_json::json;

use self::mock::{Mock, Pull, TOKEN};
use crate::world::{RLCTL, World, column, exit, is_alive, until};

const REMOTE: &str = "https://forge.test/team/shop.git";

/// Gives `world` an `origin` on the mock, with every branch pushed.
fn publish(mut world: World, kind: &str, api_url: &str) -> World {
    world.git(&["clone", "-q", "--bare", ".", "../origin.git"]);
    world.git(&["config", &format!("url.{}/origin.git.insteadOf", world.root.display()), REMOTE]);
    world.git(&["remote", "add", "-f", "origin", REMOTE]);
    world.set_env(if kind == "github" { "GH_ENTERPRISE_TOKEN" } else { "GITLAB_TOKEN" }, TOKEN);
    if kind == "gitlab" {
        world.set_env("GITLAB_HOST", "forge.test");
    }
    let forge = format!("[forges.'forge.test']\nkind = '{kind}'\napi_url = '{api_url}'");
    world.config(&format!("[limits]\nclean_reviews = 1\n{forge}"));
    world
}

fn scene(kind: &str, change: &str) -> (World, Mock) {
    let mock = Mock::new([Pull::new("team/shop", "feat")]);
    (publish(World::with_change(change), kind, &mock.api_url(kind)), mock)
}

fn on_remote(world: &World, args: &[&str]) -> String {
    world.git(&[&["-C", "../origin.git"], args].concat())
}

#[test]
fn ten_loops_leave_one_comment_with_the_whole_ledger_and_no_token_anywhere() {
    let (world, mock) = scene("github", "BUG alpha\n\n\n\n\n\n\n\nFALSE beta\n");
    world.write_program(".git/hooks/pre-push", "echo pushed >>../pushes");
    world.script("fix", "env >\"$here/env\"");
    let first = world.run(&["--push", "--comment"]);
    assert_eq!(
        (&first["outcome"], &first["pushed_to"]),
        (&json!("converged"), &json!("origin/feat"))
    );
    let head = world.git(&["rev-parse", "HEAD"]);
    assert_eq!(
        (&first["head"], on_remote(&world, &["rev-parse", "feat"])),
        (&json!(head), head.clone())
    );

    world.script("review", "report");
    for _ in 2..=10 {
        world.run(&["--comment", "--push", "--no-check"]);
    }
    let [body] = &mock.bodies()[..] else { panic!("{:?}", mock.bodies()) };
    for part in [
        "rlctl: converged",
        "in 10 loops",
        &format!("{}: Mend BUG alpha", &head[..10]),
        "FALSE beta",
    ] {
        assert!(body.contains(part), "no {part:?} in {body}");
    }
    assert_eq!(world.rlctl(&["comment", "--dry-run"]).exits(0).stdout.trim(), body);
    assert_eq!(world.rlctl(&["result", "--format", "markdown"]).exits(0).stdout.trim(), body);
    assert_eq!(world.read("../pushes"), "pushed\n");
    world.rlctl(&["comment", "1"]).exits(exit::BAD_INPUT).says("loop 10 has taken over");

    world.rlctl(&["daemon", "stop"]).exits(0);
    let found =
        world.command("grep").args(["-rl", TOKEN, "../state", "../agent"]).output().unwrap();
    assert_eq!((found.status.code(), String::from_utf8_lossy(&found.stdout)), (Some(1), "".into()));
}

#[test]
fn a_forge_that_never_answers_stops_no_loop() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let api_url = format!("http://{}", silent.local_addr().unwrap());
    let world = publish(World::with_change("fine\n"), "github", &api_url);
    world.rlctl(&["start", "--wait"]).exits(0).says("goes on without its pull request");
}

#[test]
fn a_failed_post_changes_no_verdict_and_is_made_good_with_no_review() {
    let (mut world, mock) = scene("gitlab", "BUG alpha\n");
    world.write(".env", "API_SECRET='from-the-dotenv'\n").write(".git/info/exclude", ".env");
    world.script(
        "review",
        "report \"$(finding \"from-the-dotenv at $PWD/app.txt\" app.txt 2 low)\"",
    );
    world.set_env("GITLAB_TOKEN", "expired-token");
    let failed = world.rlctl(&["start", "--wait", "--comment"]).exits(0);
    failed.says("No comment was posted").says("`rlctl comment 1`");

    world.set_env("GITLAB_TOKEN", TOKEN);
    mock.state().pulls[0].is_closed = true;
    world
        .rlctl(&["comment"])
        .exits(exit::FAILED)
        .says("no open pull request")
        .says("--format markdown");
    mock.state().pulls[0].is_closed = false;
    world.rlctl(&["comment"]).exits(0).says("#note_");
    let result = world.json(&["result"]);
    assert_eq!((&result["notes"], world.calls("review").len()), (&json!([]), 1));
    assert!(result["findings"][0]["title"].as_str().unwrap().starts_with("[redacted] at /"));
    let body = &mock.bodies()[0];
    assert!(body.contains("`[redacted]` at ./app.txt"), "{body}");
}

#[test]
fn a_secret_reaches_no_record_and_no_commit() {
    let (mut world, _mock) = scene("github", "BUG alpha\n");
    world.set_env("SHOP_TOKEN", "from-the-shell");
    world
        .script("review", r#"first a && report "$(markers; finding "$SHOP_TOKEN" app.txt 1 low)""#);
    world.script(
        "fix",
        r#"mend; title="$SHOP_TOKEN in $PWD/app.txt for @name. Closes #12"; edited"#,
    );
    world.rlctl(&["start", "--wait", "--push"]).exits(0).says("push to origin/feat");
    assert_eq!(
        on_remote(&world, &["log", "-1", "--format=%s", "feat"]),
        "Mend [redacted] in ./app.txt for @ name. Refs #12"
    );
    world.env.remove("SHOP_TOKEN");
    let body = world.rlctl(&["comment", "--dry-run"]).says("**F2** `[redacted]`").stdout;
    assert!(!body.contains("from-the-shell"), "{body}");
}

#[test]
fn the_comment_is_about_this_pull_request_and_says_when_its_verdict_is_not() {
    let (world, mock) = scene("gitlab", "FALSE beta\n");
    let last = || mock.bodies().pop().unwrap();
    world.run(&["--no-fix"]);
    assert_eq!(world.run(&["--no-fix", "--comment"])["id"], 1);
    assert!(last().contains("rlctl: converged\n") && last().contains("FALSE beta"), "{}", last());

    world.write("app.txt", "start\nfine\n").commit("Start over");
    world.rlctl(&["comment"]).exits(0);
    assert!(last().contains("rlctl: converged (stale)"), "{}", last());

    let theirs = "ab".repeat(20);
    mock.state().pulls[0].is_closed = true;
    mock.state().pulls.push(Pull { head: Some(theirs.clone()), ..Pull::new("team/shop", "feat") });
    world.rlctl(&["start", "--wait", "--push", "--comment"]).exits(0).says("`git push` sends");
    for part in ["(not on the pull request's head)", &theirs[..10], "in 1 loop,"] {
        assert!(last().contains(part), "no {part:?} in {}", last());
    }
    assert!(!last().contains("FALSE beta"), "{}", last());
}

#[test]
fn a_push_needs_a_check_and_a_plain_destination() {
    let (world, _mock) = scene("github", "BUG alpha\n");
    let config = world.state().join("config.toml");
    world.write(&config, world.read(&config).replace("check = ", "# "));
    let ran = world.rlctl(&["start", "--wait", "--push"]).exits(exit::FAILED);
    ran.says("`--no-check` to push it unchecked").says("no check has run");
    assert_eq!(world.run(&["--push", "--no-check"])["pushed_to"], "origin/feat");

    world.git(&["config", "remote.origin.push", "refs/heads/*:refs/for/*"]);
    world.rlctl(&["start", "--push"]).exits(exit::BAD_INPUT).says("refs/for/*");
}

#[test]
fn a_push_says_that_it_has_applied_the_fixes_too() {
    let (world, _mock) = scene("github", "BUG alpha\n");
    world.run(&[]);
    let said = world.rlctl(&["push"]).exits(0).stdout;
    assert_eq!(said, "Applied 1 fix to feat.\nPushed to origin/feat.\n");
    assert_eq!(world.rlctl(&["push"]).exits(0).stdout, "Pushed to origin/feat.\n");
}

#[test]
fn a_push_to_a_remote_that_has_moved_keeps_both_sides() {
    let (world, _mock) = scene("github", "BUG alpha\n");
    let theirs = on_remote(&world, &["commit-tree", "-p", "feat", "-m", "Theirs", "feat^{tree}"]);
    on_remote(&world, &["update-ref", "refs/heads/feat", &theirs]);
    world
        .rlctl(&["start", "--wait", "--push"])
        .exits(exit::FAILED)
        .says("git pull --rebase origin feat");
    world.rlctl(&["result"]).exits(0).says("converged");
    assert_eq!(world.json(&["status", "1"])["next"], json!(null));
    world
        .rlctl(&["push"])
        .exits(exit::FAILED)
        .says("neither the remote's commits nor the loop's were changed");
    assert_eq!(on_remote(&world, &["rev-parse", "feat"]), theirs);
    world.rlctl(&["comment", "--dry-run"]).says("(not pushed)");

    world.git(&["pull", "-q", "--rebase", "origin", "feat"]);
    world.rlctl(&["push"]).exits(exit::FAILED).says("rewritten");
    world.git(&["push", "-q", "origin", "feat"]);
    let rebased = world.git(&["rev-parse", "--short=10", "HEAD"]);
    world.rlctl(&["comment", "--dry-run"]).says(&format!("{rebased}: Mend BUG alpha"));
}

#[test]
fn a_push_can_be_cancelled_and_outlives_the_daemon() {
    let (world, _mock) = scene("github", "fine\n");
    world.write_program(".git/hooks/pre-push", &world.hold("push"));
    world.script("work", "echo done >new.txt");
    world.rlctl(&["until", "Work", "--check", "test -e new.txt", "--push"]).exits(0);
    let hook = world.held("push", 1)[0];
    world.rlctl(&["cancel", "1"]).exits(0);
    let result = world.finish("1");
    assert_eq!(
        (&result["outcome"], &result["next"]),
        (&json!("completed"), &json!("rlctl push 1"))
    );
    assert!(!is_alive(hook));

    let mut push = world.command(RLCTL);
    let mut push = push.args(["push", "1"]).stdout(std::process::Stdio::null()).spawn().unwrap();
    world.held("push", 2);
    push.kill().and_then(|()| push.wait()).unwrap();
    world.kill_daemon();
    world.release("push");
    until("the push", || world.json(&["status", "1"])["pushed_to"].as_str().map(drop));
    assert_eq!(on_remote(&world, &["show", "feat:new.txt"]), "done");
    assert_eq!(world.held("push", 2).len(), 2);
}

#[test]
fn the_pull_request_gives_the_base_the_context_and_the_maturity() {
    let world = World::with_change("fine\n");
    world.git(&["branch", "release"]);
    world.write("more.txt", "more\n").commit("Add more");
    let pull = Pull {
        base: "release",
        description: "Keeps carts.",
        labels: vec!["rfc"],
        ..Pull::new("team/shop", "feat")
    };
    let mock = Mock::new([pull]);
    let world = publish(world, "gitlab", &mock.api_url("gitlab"));
    let ran = world
        .rlctl(&["start", "--wait"])
        .exits(0)
        .says("origin/release")
        .says("the base of pull request 1");
    ran.says("1 commit, 1 file, a prototype by the pull request's label");
    let prompt = world.calls("review")[0]["prompt"].to_string();
    assert!(prompt.contains("Keeps carts.") && prompt.contains("This is a prototype"), "{prompt}");

    let plan = &world.run(&["--base", "main", "--maturity", "production"])["plan"];
    assert_eq!((&plan["commits"], &plan["maturity"]), (&json!(2), &json!("production")));
    assert_eq!(mock.bodies().len(), 0);
}

#[test]
fn pr_works_on_a_pull_request_that_is_not_checked_out() {
    let (world, mock) = scene("github", "BUG alpha\n");
    mock.state().pulls.push(Pull::new("one/shop", "feat"));
    for number in [1, 2] {
        on_remote(&world, &["update-ref", &format!("refs/pull/{number}/head"), "feat"]);
    }
    world.git(&["switch", "-q", "--detach", "main"]);
    world.git(&["branch", "-qD", "feat"]);

    let result = world.run(&["--pr", "1", "--push", "--comment"]);
    assert_eq!(
        (&result["branch"], &result["stale"], &result["next"]),
        (&json!("feat"), &json!(false), &json!(null))
    );
    assert_eq!(on_remote(&world, &["show", "feat:app.txt"]), "start\nok alpha");
    assert_eq!(
        (world.git(&["branch", "--list", "feat"]), world.read("app.txt")),
        ("".into(), "start\n".into())
    );
    assert!(!mock.bodies()[0].contains("not pushed"), "{:?}", mock.bodies());

    // The fork's `feat` is not ours.
    world
        .rlctl(&["start", "--pr", "2", "--push"])
        .exits(exit::BAD_INPUT)
        .says("one/shop, which is not a remote");
    let result = world.run(&["--pr", "2", "--no-fix"]);
    assert_eq!(
        (&result["branch"], column(&result["findings"], "id")),
        (&json!("pr/2"), vec!["F1".into()])
    );
    assert!(result["plan"]["warnings"].to_string().contains("the check runs it"), "{result:#}");
    let unrun = world.rlctl(&["start", "--wait", "--pr", "2", "--no-check", "--no-setup"]).exits(0);
    assert!(!unrun.says("1 commit, not pushed yet").stderr.contains("your rights"));
    world
        .rlctl(&["start", "--pr", "3"])
        .exits(exit::BAD_INPUT)
        .says("team/shop has no pull request 3");
}

#[test]
fn with_no_remote_a_flag_is_refused_and_a_setting_gives_way() {
    let world = World::new();
    world.rlctl(&["start", "--push"]).exits(exit::BAD_INPUT).says("no remote");
    world.rlctl(&["start", "--comment"]).exits(exit::BAD_INPUT).says("no known forge");
    world.config("deliver = 'push'\ncomment = true\n[limits]\nclean_reviews = 1");
    world
        .rlctl(&["start", "--wait"])
        .exits(0)
        .says("nothing will be pushed")
        .says("no comment will be posted");
    world.rlctl(&["push"]).exits(exit::BAD_INPUT).says("no remote");
    assert_eq!(world.read("app.txt"), "start\nBUG alpha\n");

    let sarif = world.rlctl(&["review", "--format", "sarif"]).exits(exit::FINDINGS_REMAIN).json();
    assert_eq!(column(&sarif["runs"][0]["results"], "level"), ["error"]);
    world
        .rlctl(&["result", "--format", "markdown"])
        .exits(exit::FINDINGS_REMAIN)
        .says("Still to fix (1)");
}

#[test]
fn init_offers_pushing_and_commenting_on_a_terminal_only() {
    let world = World::new();
    let saved = || world.read(world.state().join("config.toml"));
    assert!(!world.rlctl(&["init", "--no-try"]).exits(0).stdout.contains('?'));
    assert!(!saved().contains("deliver") && !saved().contains("comment"));

    let pty = openpty(None, None).unwrap();
    let mut terminal = File::from(pty.master);
    terminal.write_all(b"what\ny\nYes\n").unwrap();
    let mut init = world.command(RLCTL);
    init.args(["init", "--no-try"]).stdin(pty.slave.try_clone().unwrap()).stdout(pty.slave);
    assert!(init.status().unwrap().success());
    let asked =
        BufReader::new(terminal).lines().map_while(Result::ok).find(|line| line.contains("Saved"));
    assert!(
        asked.is_some_and(|line| line.contains("Push the fixes") && line.contains("pull request?"))
    );
    assert!(saved().contains("deliver = \"push\"\ncomment = true"), "{}", saved());
}
