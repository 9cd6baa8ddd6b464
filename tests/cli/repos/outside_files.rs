//! What a check needs from outside the commit: ignored files, and folders beside the checkout.

use super::{has, text, world};
use crate::world::exit;

#[test]
fn worktreeinclude_brings_the_ignored_files_that_it_names() {
    let world = world(
        r"git switch -q main; printf 'local/\ncerts/\n*.key\nnode_modules/\n' >.gitignore
          printf '*.key\r\nlocal/db.json\r\ncerts/\r\n*.md\r\n' >.worktreeinclude
          save Include; git rebase -q main feat; echo local/ >>.worktreeinclude; save Widen
          mkdir -p local certs node_modules/a
          touch a.key local/db.json local/big certs/ca.pem node_modules/a/b.key node_modules/a/a.js draft.md",
    );
    let check = "git ls-files --others >~/found";
    world.rlctl(&["init", "--check", check]).exits(0);
    assert_eq!(world.json(&["config"])["values"]["copy"]["origin"], "default");
    world.fix(&[]);
    assert_eq!(world.sh("cat ~/found"), "a.key\ncerts/ca.pem\nlocal/db.json");
}

#[test]
fn a_check_that_misses_an_ignored_file_says_so_and_names_the_setting() {
    let world = world("echo secrets.json >>.git/info/exclude; touch secrets.json");
    world.configure("check = 'cat secrets.json'");
    world.rlctl(&["init"]).exits(exit::FAILED).says("git ignores secrets.json");
    has(&world.fix(&[])["notes"], "add it to `copy`");
}

#[test]
fn a_sibling_folder_is_named_as_the_cause_and_can_be_linked() {
    let world = world("mkdir ../common; echo mine >../common/lib");
    world.configure("check = 'cat ../common/lib'");
    world.rlctl(&["init"]).exits(exit::FAILED).says(r#"siblings = ["common"]"#);

    world.configure("check = 'cat ../common/lib'\nsiblings = ['../common']");
    world.rlctl(&["init"]).exits(0);
    assert_eq!(text(&world.fix(&[])["check"]), "passed");
    world.rlctl(&["queue", "Go", "--wait"]).exits(0);
    world.rlctl(&["gc", "--older-than", "0"]).exits(0);
    assert_eq!(world.read("../common/lib"), "mine\n");
    assert_eq!(world.sh("git worktree list | wc -l"), "1");
}

#[test]
fn a_sibling_that_a_manifest_names_is_not_linked_until_the_user_says_so() {
    let world = world(r#"mkdir ../common; echo 'path = "../common"' >Cargo.toml; save Manifest"#);
    let result = world.fix(&["--check", "test ! -e ../common"]);
    assert_eq!(text(&result["check"]), "passed");
    has(&result["plan"]["warnings"], "a manifest names ../common");
}
