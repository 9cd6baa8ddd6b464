//! The Stop gate, as an agent's hook calls it.

use std::fs::File;

use serde_json::{Value, json};

use crate::world::{RLCTL, Ran, World, exit};

/// What the hook prints for an event, or null for nothing.
fn hook(world: &World, event: Value) -> Value {
    world.write("../event.json", event.to_string());
    let stdin = File::open(world.root.join("event.json")).unwrap();
    let ran = Ran::of(world.command(RLCTL).arg("gate").current_dir("/").stdin(stdin)).exits(0);
    if ran.stdout.is_empty() { Value::Null } else { ran.json() }
}

fn stop(world: &World, conversation: &str) -> Value {
    hook(world, json!({"hook_event_name": "Stop", "session_id": conversation, "cwd": world.repo}))
}

fn begin(world: &World, conversation: &str) {
    let event =
        json!({"hook_event_name": "SessionStart", "session_id": conversation, "cwd": world.repo});
    assert_eq!(hook(world, event), Value::Null);
}

fn blocks(world: &World, conversation: &str) -> bool {
    stop(world, conversation)["decision"] == "block"
}

fn enabled(world: World, flags: &[&str]) -> World {
    world.rlctl(&[&["gate", "enable"], flags].concat()).exits(0).says("The gate is on");
    world
}

#[track_caller]
fn assert_says(text: &Value, parts: &[&str]) {
    let has = |part: &&str| text.as_str().is_some_and(|text| text.contains(part));
    assert!(parts.iter().all(has), "{text} lacks one of {parts:?}");
}

#[test]
fn it_is_off_until_enabled_and_then_blocks_until_the_review_approves() {
    let world = World::new();
    assert_eq!((stop(&world, "a"), world.daemon()), (Value::Null, None));
    assert_eq!(world.json(&["gate", "status"])["enabled"], false);

    let world = enabled(world, &[]);
    world.write("new.txt", "BUG beta\n");
    assert_says(&stop(&world, "a")["reason"], &["BUG alpha", "BUG beta", "new.txt"]);
    world.write("app.txt", "start\nok\n").write("new.txt", "ok\n");
    assert_eq!(stop(&world, "a"), Value::Null);

    // The same tree costs nothing: again, once committed, or in another conversation.
    assert_eq!(stop(&world, "a"), Value::Null);
    world.commit("Mend both");
    assert_eq!([stop(&world, "a"), stop(&world, "b")], [Value::Null, Value::Null]);
    assert_eq!(world.calls("review").len(), 2);

    world.write("new.txt", "BUG gamma\n").rlctl(&["gate", "disable"]).exits(0);
    assert_eq!(stop(&world, "a"), Value::Null);
}

#[test]
fn only_the_agents_own_work_is_reviewed_even_if_it_commits_on_the_default_branch() {
    let world = World::new();
    world.git(&["switch", "-q", "main"]);
    let world = enabled(world, &[]);
    world.write("mine.txt", "the user's draft\n");
    begin(&world, "a");
    assert_eq!(stop(&world, "a"), Value::Null);
    assert!(world.calls("review").is_empty());

    world.write("work.txt", "BUG beta\n").git(&["add", "work.txt"]);
    world.git(&["commit", "-q", "--amend", "--no-edit"]);
    begin(&world, "a");
    assert!(blocks(&world, "a"));
    assert!(!world.calls("review")[0].to_string().contains("user's draft"));
    assert!(blocks(&world, "one whose start was not seen"));
}

#[test]
fn it_lets_go_after_three_blocks_for_the_same_findings_in_each_conversation() {
    let world = enabled(World::new(), &[]);
    for _ in 0..3 {
        assert!(blocks(&world, "a"));
    }
    assert!(blocks(&world, "b"));
    let let_go = stop(&world, "a");
    assert_eq!(let_go["decision"], Value::Null);
    assert_says(&let_go["systemMessage"], &["not approved", "BUG alpha", "app.txt:2"]);
    assert_eq!((stop(&world, "a"), world.calls("review").len()), (Value::Null, 1));
}

#[test]
fn it_lets_go_after_five_blocks_in_a_row() {
    let world = enabled(World::with_change("fine\n"), &[]);
    let turn =
        |name: &str| blocks(world.write(format!("{name}.txt"), format!("BUG {name}\n")), "a");
    assert_eq!(["a", "b", "c", "d", "e", "f"].map(turn), [true, true, true, true, true, false]);
}

#[test]
fn a_non_approval_blocks_even_if_no_finding_could() {
    let world = enabled(World::new(), &[]);
    let block = r#"{"category_block_on": {"correctness": "never"}}"#;
    world.write(".review-loop/review-guidelines.md", format!("```json review-loop\n{block}\n```"));
    begin(&world, "a");
    world.write("new.txt", "fine\n");
    assert_says(&stop(&world, "a")["reason"], &["BUG alpha"]);
    assert_eq!(world.json(&["result"])["findings"][0]["status"], "suggestion");
}

#[test]
fn with_no_review_to_be_had_it_follows_its_own_setting() {
    let not_reviewed = |reply: &Value, cause| {
        assert_eq!(reply["decision"], Value::Null);
        assert_says(&reply["systemMessage"], &["not reviewed", cause, "rlctl gate disable"]);
    };
    let world = enabled(World::new(), &["--timeout", "2s"]);
    world.script("review", "hold review");
    not_reviewed(&stop(&world, "a"), "took too long");
    assert_eq!(world.json(&["status", "1"])["outcome"], "cancelled");

    let world = enabled(world, &["--timeout", "9m"]);
    world.script("review", "fail usage_limit 9999999999");
    not_reviewed(&stop(&world, "a"), "made-up usage_limit");

    world.rlctl(&["daemon", "stop"]).exits(0);
    std::fs::remove_file(world.state().join("daemon.lock")).unwrap();
    std::fs::create_dir(world.state().join("daemon.lock")).unwrap();
    not_reviewed(&stop(&world, "a"), "could not start");

    let world = enabled(world, &["--on-reviewer-failure", "block"]);
    assert_says(&stop(&world, "a")["reason"], &["not reviewed", "could not start"]);
    not_reviewed(&hook(&world, json!({"cwd": world.repo, "stop_hook_active": true})), "could not");
    std::fs::remove_dir(world.state().join("daemon.lock")).unwrap();
    world.write("new.txt", "more\n").script("review", "fail other").rlctl(&["daemon", "start"]);
    let before = world.calls("review").len();
    assert_eq!([(); 5].map(|()| blocks(&world, "a")), [true, true, true, false, false]);
    assert!(world.calls("review").len() - before <= 6);

    world.write(".git/config", "[broken");
    assert_says(&stop(&world, "a")["reason"], &["not reviewed"]);
}

#[test]
fn inside_one_of_rlctls_own_runs_it_allows_at_once() {
    let mut world = enabled(World::new(), &["--on-reviewer-failure", "block"]);
    world.set_env("RLCTL_NESTED", "1");
    assert_eq!(stop(&world, "a"), Value::Null);
    world.rlctl(&["review"]).exits(exit::BAD_INPUT).says("RLCTL_NESTED");
    assert!(world.calls("review").is_empty());
}

#[test]
fn the_agent_cannot_slip_past_by_rules_of_its_own_or_by_leaving_its_folder() {
    let mut world = enabled(World::with_change("fine\n"), &[]);
    begin(&world, "a");
    world.write("new.txt", "BUG beta\n").write(".review-loop/config.toml", "exclude = ['new.txt']");
    world.write(".git/info/exclude", ".review-loop\n");
    world.set_env("CLAUDE_PROJECT_DIR", world.repo.clone().display());
    let elsewhere = json!({"session_id": "a", "cwd": world.root.join("home")});
    world.config(&format!(
        "[review]\nagent = 'scripted'\n[projects.{:?}]\ngate.enabled = true",
        world.repo
    ));
    assert_eq!(hook(&world, elsewhere)["decision"], "block");
    assert!(world.calls("review")[0].to_string().contains("+BUG beta"));
}

#[test]
fn what_no_reviewer_sees_is_named_and_what_others_wrote_is_not_the_agents() {
    let world = World::with_change("fine\n");
    world.config("exclude = ['*.lock']");
    let world = enabled(world, &["--on-reviewer-failure", "block"]);
    begin(&world, "a");
    world.write("deps.lock", "1\n");
    assert_eq!(stop(&world, "a"), Value::Null);
    world.write("logo.png", b"\x89PNG\0\xff\xfe\0").commit("Add a logo");
    assert_says(&stop(&world, "a")["systemMessage"], &["logo.png", "not reviewed"]);
    assert!(world.calls("review").is_empty());

    world.git(&["switch", "-q", "main"]);
    world.write("theirs.txt", "a colleague's\n").git(&["add", "theirs.txt"]);
    world.git(&["-c", "user.email=other@example.invalid", "commit", "-qm", "Theirs"]);
    world.git(&["rebase", "-q", "main", "feat"]);
    assert!(!blocks(&world, "a"));
    assert!(!world.calls("review")[0].to_string().contains("colleague"));
}

#[test]
fn the_baseline_outlives_a_garbage_collection_and_its_loss_does_not_turn_the_gate_off() {
    let world = enabled(World::with_change("fine\n"), &[]);
    world.write("mine.txt", "the user's draft\n");
    begin(&world, "a");
    world.git(&["gc", "-q", "--prune=now"]);
    world.write("work.txt", "BUG beta\n");
    assert_says(&stop(&world, "a")["reason"], &["BUG beta"]);
    assert!(!world.calls("review")[0].to_string().contains("user's draft"));

    let refs = world.git(&["for-each-ref", "--format=%(refname)", "refs/rlctl"]);
    for name in refs.lines() {
        world.git(&["update-ref", "-d", name]);
    }
    world.git(&["gc", "-q", "--prune=now"]);
    world.write("work.txt", "BUG gamma\n");
    assert_says(&stop(&world, "a")["reason"], &["BUG gamma"]);
}

#[test]
fn a_forgotten_conversation_gives_up_its_baseline() {
    let world = enabled(World::new(), &[]);
    begin(&world, "a");
    let baselines = || world.git(&["for-each-ref", "refs/rlctl/gate"]).lines().count();
    assert_eq!(baselines(), 2);
    let db = rusqlite::Connection::open(world.state().join("rlctl.db")).unwrap();
    db.execute("UPDATE gates SET seen_at = 0", []).unwrap();
    begin(&world, "b");
    assert_eq!(baselines(), 1);
}

#[test]
fn unreadable_input_lets_no_unreviewed_work_pass_if_the_user_chose_to_block() {
    let mut world = enabled(World::new(), &[]);
    let unreadable = |world: &World| hook(world, json!({"session_id": ["not text"]}));
    world.set_env("CLAUDE_PROJECT_DIR", world.repo.clone().display());
    assert_says(&unreadable(&world)["systemMessage"], &["not reviewed", "input"]);

    let world = enabled(world, &["--on-reviewer-failure", "block"]);
    let blocked = [(); 4].map(|()| unreadable(&world)["decision"] == "block");
    assert_eq!(blocked, [true, true, true, false]);
}
