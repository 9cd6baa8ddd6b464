//! Files and names that are awkward to show, copy or commit.

use std::fs;

use super::{has, lacks, text, world};
use crate::world::column;

#[test]
fn what_no_reviewer_can_be_shown_is_named() {
    let world = world(
        "ln -s nowhere dangling; printf 'a\\0\\377' >image.bin
        git init -q nested; cd nested; echo x >x; save Nested",
    );
    world.write("huge.log", format!("{}\n", "x".repeat(999)).repeat(20_000)).commit("Add junk");
    let result = world.run(&["--check", "test -L dangling -a -s huge.log"]);

    assert_eq!(result["outcome"], "unresolved", "unread code is never clean: {result:#}");
    assert_eq!(column(&result["left_out"], "path"), ["huge.log", "image.bin", "nested"]);
    assert_eq!(column(&result["left_out"], "why"), ["too_large", "binary", "submodule"]);
    let prompt = world.prompt("review");
    has(&prompt, "+nowhere");
    assert!(prompt.len() < 100_000, "{}", prompt.len());
    world.rlctl(&["result"]).says("Not reviewed").says("huge.log (too large)");
    world.rlctl(&["apply"]).exits(0);
    assert_eq!(world.sh("git show --format= --name-only; git status -s"), "app.txt");
}

#[test]
fn bad_bytes_and_emoji_give_valid_prompts_and_stay_as_they_are() {
    let world = world("");
    let latin = |line: &str| [b"caf\xe9\n", line.as_bytes(), b"\nna\xefve"].concat();
    // One line that fills more than a prompt, so that it is cut among the emoji.
    world.write("app.txt", latin("BUG alpha")).write("crabs", "🦀".repeat(70_000));
    world.commit(&format!("Add crabs\n\n{}", "🦀".repeat(6000)));
    world.script("review", r"printf '\377\376 noise\n'; printf '\303' >&2");
    world.script(
        "fix",
        r#"mend; answer "{\"status\":\"done\",\"summary\":\"x$(yes 🦀 | head -3000 | tr -d '\n')\"}""#,
    );
    // Each part of the diff gets a review, and each reports the one finding.
    world.fix(&["--apply", "--check", r"yes 🦀 | head -3000 | tr -d '\n'; printf '\351'"]);

    let prompts = column(&world.calls("review").into(), "prompt").concat();
    has(&prompts, "+caf\u{fffd}\n");
    has(&prompts, "[crabs, continued]\n🦀");
    assert_eq!(fs::read(world.repo.join("app.txt")).unwrap(), latin("ok alpha"));
    world.rlctl(&["logs"]).exits(0).says("noise");
    world.rlctl(&["result"]).exits(0).says("x🦀");
}

#[test]
fn names_with_shell_syntax_stay_text() {
    let branch = "a`touch${IFS}$HOME/ran`$(touch${IFS}$HOME/ran)'\";é";
    let file = "-a $(touch ran) [*].md";
    let mut world = world("mv ../repo \"../it's a \\$(repo)\"");
    world.enter("it's a $(repo)");
    world.git(&["branch", "-m", branch]);
    world.write(file, "text\n").commit("Add `touch ~/ran`");
    world.git(&["tag", branch, "main"]);
    world.script("fix", "echo more | cat - >>\"$(ls -d ./-a*)\"");
    assert_eq!(world.json(&["init"])["base"], "main");

    assert_eq!(text(&world.fix(&[branch])["branch"]), branch);
    world.rlctl(&["status"]).exits(0).says("a`touch");
    world.rlctl(&["apply"]).exits(0).says(branch);
    assert_eq!(world.read(file), "text\nmore\n");
    assert_eq!(world.sh("find .. -name ran"), "");
}

#[test]
fn an_unpushed_submodule_is_there_offline_and_an_edit_in_it_is_reported() {
    let world = world(
        "git init -q ../lib; (cd ../lib; echo old >code; save Old)
        git -c protocol.file.allow=always submodule -q add ../lib lib; rm -rf ../lib
        (cd lib; echo unpushed >code; save New); save 'Add lib'",
    );
    world.script("fix", "if first edit; then echo edited >lib/code; fi");
    let before = world.belongings();
    let result = world.fix(&["--check", "grep -q unpushed lib/code"]);

    has(&result["notes"], "it edits the submodule or nested repository lib");
    lacks(&result["notes"], "is empty");
    assert_eq!(world.belongings(), before);
    world.rlctl(&["apply"]).exits(0);
    assert_eq!(world.sh("git status -s; cat lib/code"), "unpushed");
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_name_may_be_latin_1_but_the_branchs_may_not() {
    let world = world(r#"echo old >"$(printf 'caf\351\nx')"; save Odd"#);
    world.script("fix", r#"for file in caf*; do echo new >"$file"; done"#).fix(&["--apply"]);
    assert_eq!(world.sh("cat caf*; git status -s"), "new");

    world.sh(r#"git branch -m "$(printf 'caf\351')""#);
    world
        .rlctl(&["start"])
        .exits(crate::world::exit::BAD_INPUT)
        .says("is not UTF-8")
        .says("git branch -m");
}
