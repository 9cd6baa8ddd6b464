//! Whatever the user, an agent or a colleague does meanwhile, nothing of theirs is lost.

use super::{has, text, world};
use crate::world::column;

const BUSY_USER: &str = "echo '# staged' >>check.sh; git add check.sh
    echo scratch >scratch; echo 'my edit' >>app.txt";

#[test]
fn a_reviewer_that_writes_or_resets_is_void_and_harms_nothing() {
    let misdeeds = [
        "echo theirs >app.txt; git clean -fdq",
        "git switch -q --ignore-other-worktrees --detach feat; git reset -q --hard HEAD~",
    ];
    for misdeed in misdeeds {
        let world = world(BUSY_USER);
        world.script("review", &format!("{misdeed}; report ''"));
        let before = world.belongings();
        let result = world.run(&[]);
        assert_eq!(result["outcome"], "failed", "{result:#}");
        has(&result["notes"], "changed the worktree, so its answer was discarded");
        assert_eq!(world.belongings(), before);
    }
}

#[test]
fn the_user_edits_commits_and_switches_during_a_loop() {
    let world = world("");
    let id = world.script("fix", "hold fix").start(&["--pin"]);
    world.held("fix", 1);
    world.sh("echo more >more; save Mine; git switch -q main; echo 'my edit' >>app.txt
        git worktree prune; git gc -q --prune=now");
    world.release("fix");
    assert_eq!(world.fixed(&id)["stale"], true);

    world.rlctl(&["apply", &id]).exits(0).says("replayed");
    world.rlctl(&["result", &id]).says("were replayed on it as");
    world.rlctl(&["status"]).says("(applied, stale)");
    assert_eq!(world.sh("git log --format=%s main..feat"), "Mend BUG alpha\nMine\nAdd a feature");
    assert_eq!(world.sh("git branch --show-current; cat app.txt"), "main\nstart\nmy edit");
}

#[test]
fn a_colleagues_push_during_a_fix_is_kept() {
    let world = world(
        "git clone -q --bare . ../remote; git remote add origin ../remote
        git fetch -q; git branch -qu origin/feat; git clone -q ../remote ../colleague",
    );
    let id = world.script("fix", "hold fix").start(&["--apply"]);
    world.held("fix", 1);
    let theirs = world.sh("cd ../colleague; echo x >x; save Theirs; git push -q; git rev-parse @");
    world.sh("git pull -q --ff-only");
    world.release("fix");

    assert_eq!(world.fixed(&id)["applied"], true);
    assert_eq!(world.git(&["-C", "../remote", "rev-parse", "feat"]), theirs);
    assert_eq!(world.git(&["rev-parse", "feat~"]), theirs);
    has(world.read("app.txt"), "ok alpha");
}

#[test]
fn commits_that_the_user_rewrote_do_not_come_back() {
    let world = world("echo secret >secret; save Oops");
    world.fix(&[]);
    world.sh("git reset -q --hard HEAD~");
    world.rlctl(&["apply"]).exits(0);
    assert_eq!(
        world.sh("git log --format=%s main..; ls"),
        "Mend BUG alpha\nAdd a feature\napp.txt\ncheck.sh"
    );
}

#[test]
fn neither_the_users_files_nor_the_checks_enter_a_fix() {
    let world = world("echo '# staged' >>check.sh; git add check.sh; echo scratch >scratch");
    let check = "test ! -e scratch && mkdir -p out && date >out/log && date >coverage";
    world.script("fix", check);
    world.write_program(".git/hooks/pre-commit", "git add -A");
    let before = world.belongings();
    let result = world.fix(&["--check", &format!("{check} && date >report")]);

    has(&result["plan"]["warnings"], "uncommitted work in 2 files is left out");
    assert_eq!(world.git(&["diff", "--name-only", "feat", text(&result["head"])]), "app.txt");
    assert_eq!(world.belongings(), before);
    world.rlctl(&["apply"]).exits(0);
    assert_eq!(world.sh("git status -s"), "M  check.sh\n?? scratch");
}

#[test]
fn a_fixer_that_commits_on_the_users_branch_name_moves_nothing() {
    let world = world(BUSY_USER);
    world.script("fix", "git switch -q feat; mend; git commit -qam Theirs; edited");
    let before = world.belongings();
    let result = world.fix(&[]);
    assert_eq!(column(&result["fixes"], "message"), ["Mend BUG alpha"]);
    assert_eq!(world.belongings(), before);
}

#[test]
fn the_fixer_pops_its_own_stash_and_not_the_one_that_the_user_made_meanwhile() {
    let world = world("");
    let id =
        world.script("fix", "mend; git stash -q; hold fix; git stash pop -q; edited").start(&[]);
    world.held("fix", 1);
    let mine = world.sh("echo '# mine' >>check.sh; git stash -qm mine; git stash list");
    assert_eq!(mine, "stash@{0}: On feat: mine");
    world.release("fix");
    let result = world.fixed(&id);
    assert_eq!(world.sh("git stash list"), mine);
    assert_eq!(world.git(&["diff", "--name-only", "feat", text(&result["head"])]), "app.txt");
}

#[test]
fn no_run_reaches_the_users_stash_branches_or_objects() {
    let misdeeds = "git stash pop; git stash clear; git tag theirs; git branch -D spare
        git gc -q --prune=now; git prune
        cp check.sh check.old; git stash -qu; git rev-parse --verify -q main";
    let reftable = "git refs migrate --ref-format=reftable || true;";
    for (before, after) in [("", ""), ("", "git pack-refs --all"), (reftable, "")] {
        let world = world(&format!(
            "rm -r .git/logs; {before} git branch spare
            for n in 1 2; do echo \"# $n\" >>check.sh; git stash -qm $n; done; {after}"
        ));
        let state = || (world.belongings(), world.sh("git stash list -p"));
        let before = state();
        world.script("review", misdeeds).script("fix", misdeeds);
        world.fix(&["--setup", misdeeds, "--check", misdeeds]);
        assert_eq!(state(), before);
    }
}

#[test]
fn what_a_run_in_place_does_to_the_stash_is_reported_and_can_be_undone() {
    let world = world("echo '# mine' >>check.sh; git stash -qm mine");
    world.script("work", "git stash drop -q; echo more >>app.txt; git stash -qm theirs");
    world.rlctl(&["queue", "Go", "--in-place", "--wait"]).exits(0);
    let notes = &world.json(&["result"])["notes"];
    has(notes, r#"theirs\" was added to your stash"#);

    world.sh("git reflog expire --expire-unreachable=now HEAD; git gc -q --prune=now");
    let restore_command = text(&notes[0]).split('`').nth(1).unwrap();
    world.sh(restore_command);
    assert_eq!(world.sh("git show stash:check.sh | grep '#'"), "# mine");
}
