//! What each run is sent, and what it is spared.

use serde_json::{Value, json};

use crate::world::{World, column, exit};

fn prompts(world: &World, role: &str) -> Vec<String> {
    column(&world.calls(role).into(), "prompt")
}

/// Two bugs, beside 100 KB of other changes.
fn large_branch() -> World {
    let world = World::with_change("BUG alpha\n");
    world.write("more.txt", "BUG gamma\n").write("large.dat", "unrelated line\n".repeat(7000));
    world.commit("Add more");
    world
}

#[test]
fn only_the_first_reviews_get_the_whole_diff() {
    let world = large_branch();
    assert_eq!(world.run(&[])["outcome"], "converged");

    let has_whole_diff = |role| -> Vec<bool> {
        prompts(&world, role).iter().map(|prompt| prompt.contains("+unrelated line")).collect()
    };
    assert_eq!(has_whole_diff("review"), [true, true, false, false]);
    assert_eq!([has_whole_diff("triage"), has_whole_diff("fix")], [[false, false]; 2]);

    let fix = &prompts(&world, "fix")[0];
    for part in ["+BUG alpha", "large.dat", "Traced it."] {
        assert!(fix.contains(part), "the fixer lacks {part:?}: {fix}");
    }
    let later_review = &prompts(&world, "review")[2];
    for part in ["-BUG alpha\n+ok alpha", "+ok gamma", "Run it, and it goes wrong."] {
        assert!(later_review.contains(part), "the review lacks {part:?}: {later_review}");
    }
}

#[test]
fn agents_can_read_the_whole_diff_and_neither_the_check_nor_a_commit_sees_it() {
    let world = large_branch();
    let read_named_file = r#"named=$(grep -o '\.rlctl-diff-[0-9a-f]*/change.diff' "$request")
        grep -q '^+unrelated line' "$named" || fail other"#;
    world.script("triage", read_named_file).script("fix", read_named_file);
    let result = world.run(&["--check", "! ls -A | grep rlctl-diff", "--apply"]);

    assert_eq!((&result["outcome"], &result["notes"]), (&json!("converged"), &json!([])));
    assert_eq!(world.git(&["diff", "--name-only", "HEAD~2"]), "app.txt\nmore.txt");
}

#[test]
fn a_rounds_fixes_continue_one_conversation_and_each_prompt_stands_alone() {
    let world = large_branch();
    world.script("fix", r#"echo "${request##*/}" >>"$here/sessions""#);
    let result = world.run(&[]);
    assert_eq!(column(&result["fixes"], "finding"), ["F1", "F2"]);

    let sessions = world.read("../agent/sessions");
    let first_session = sessions.lines().next().unwrap();
    assert_eq!(column(&world.calls("fix").into(), "session_id"), ["null", first_session]);
    assert!(prompts(&world, "fix").iter().all(|prompt| prompt.contains("Add a feature")));
}

fn lockfile(packages: usize) -> String {
    let package = |number| {
        format!(
            "[[package]]\nname = \"package-{number}\"\nversion = \"1.0.0\"\n\
             source = \"registry+https://github.com/rust-lang/crates.io-index\"\n\
             checksum = \"{number:064x}\"\n\n"
        )
    };
    format!("version = 4\n\n{}", (0..packages).map(package).collect::<String>())
}

#[test]
fn a_bug_beside_a_large_new_lockfile_is_fixed_and_the_lockfile_is_named() {
    let world = World::new();
    world.write("Cargo.lock", lockfile(4500)).commit("Lock the dependencies");
    let result = world.run(&["--no-setup"]);

    assert_eq!(result["outcome"], "converged", "{result:#}");
    assert_eq!(result["left_out"], json!([{"path": "Cargo.lock", "why": "lockfile"}]));
    assert_eq!(result["plan"]["files"], 2);
    let review = &prompts(&world, "review")[0];
    assert!(review.contains("package-0") && review.len() < 20_000, "{} bytes", review.len());
    world.rlctl(&["result"]).says("Cargo.lock (lockfile)");
}

#[test]
fn only_the_base_can_mark_a_file_as_generated() {
    let code = "some code\n".repeat(1000);
    let world = World::with_change("fine\n");
    world.git(&["switch", "-q", "main"]);
    world.write(".gitattributes", "old.js linguist-generated\n").commit("Mark a file");
    world.git(&["switch", "-qc", "hiding"]);
    world.write(".gitattributes", "*.js linguist-generated\n");
    world.write("old.js", format!("{code}from a tool\n"));
    world.write("new.js", format!("{code}hidden by its author\n"));
    world.write("yarn.lock", format!("{code}posing as a lockfile\n")).commit("Hide code");
    let result = world.run(&["--no-setup", "--clean-reviews", "1"]);

    assert_eq!(result["left_out"], json!([{"path": "old.js", "why": "generated"}]));
    let review = &prompts(&world, "review")[0];
    assert!(review.contains("+hidden by its author") && review.contains("+posing as a lockfile"));
    assert!(!review.contains("+from a tool"));
}

#[test]
fn a_prompt_that_is_too_long_is_split() {
    let refuse_long = r#"[ "$(wc -c <"$request")" -lt 40000 ] || fail prompt_too_long"#;
    let lines_read = |world: &World| -> usize {
        let fitted = |call: &&Value| call.to_string().len() < 40_000;
        let calls = world.calls("review");
        let prompts = calls.iter().filter(fitted).map(|call| call["prompt"].as_str().unwrap());
        prompts.map(|prompt| prompt.matches("+unrelated line\n").count()).sum()
    };

    let world = large_branch();
    world.script("review", refuse_long);
    let result = world.run(&["--clean-reviews", "1"]);
    assert_eq!((&result["outcome"], &result["round"]), (&json!("converged"), &json!(2)));
    assert_eq!(lines_read(&world), 7000);

    let world = large_branch();
    // Only the first part that fits reports the bugs, and a later split must not lose them.
    world.script("review", &format!("{refuse_long}; first answer || report"));
    world.rlctl(&["review"]).exits(exit::FINDINGS_REMAIN).says("reports 2 blocking findings");
    assert!(lines_read(&world) >= 7000);
}
