//! `--scope working-tree`: a loop on uncommitted work.

use super::{has, lacks, world};
use crate::world::exit;

const SCOPE: [&str; 2] = ["--scope", "working-tree"];

#[test]
fn uncommitted_work_is_reviewed_and_its_fixes_stay_uncommitted() {
    let world = world(
        "echo start >app.txt; echo '*.log' >.gitignore; echo x >gone; save Clean
        echo staged >>app.txt; git add app.txt; echo unstaged >>app.txt; rm gone
        echo 'BUG beta' >new.txt; echo private >ignored.log; git init -q nested",
    );
    world.rlctl(&["start", "--base", "HEAD"]).exits(exit::BAD_INPUT).says("--scope working-tree");
    let before = world.belongings();
    let result = world.fix(&SCOPE);
    assert_eq!(world.belongings(), before);
    let prompt = world.prompt("review");
    ["+staged\n+unstaged\n", "+BUG beta", "deleted file"]
        .iter()
        .for_each(|part| has(&prompt, part));
    lacks(&prompt, "+private");
    has(&result["plan"]["warnings"], "nested");

    let mut expected = before.clone();
    expected.insert(world.repo.join("new.txt"), "ok beta\\n".into());
    world.rlctl(&["apply"]).exits(0).says("uncommitted");
    assert_eq!(world.belongings(), expected);
    world.rlctl(&["undo"]).exits(0);
    assert_eq!(world.belongings(), before);
}

#[test]
fn later_edits_are_merged_with_the_fixes_or_left_alone() {
    let world = world("echo start >app.txt; save Clean; (echo 'BUG beta'; seq 9) >new.txt");
    world.fix(&SCOPE);
    world.sh("(echo mine; seq 9) >new.txt");
    let before = world.belongings();
    world.rlctl(&["apply"]).exits(exit::FAILED).says("conflict in new.txt");
    assert_eq!(world.belongings(), before);

    world.sh("(echo 'BUG beta'; seq 10) >new.txt");
    world.rlctl(&["apply"]).exits(0);
    assert_eq!(world.sh("sed -n '1p;$p' new.txt"), "ok beta\n10");
}

#[test]
fn it_needs_no_identity_key_or_hook_since_nothing_is_committed() {
    let world = world(
        "echo more >more; rm ~/.gitconfig; git config user.useConfigOnly true
        git config commit.gpgSign true; git config gpg.program false",
    );
    world.write_program(".git/hooks/pre-commit", "exit 1");
    world.fix(&[&SCOPE[..], &["--apply"]].concat());
    assert_eq!(world.sh("tail -1 app.txt; git status -s"), "ok alpha\n M app.txt\n?? more");
}
