//! The daemon is killed in mid-write, and the user carries on before it is back.

use std::process::Stdio;

use serde_json::{Value, json};

use super::Scene;
use super::injector::Fault;
use crate::faults::scene::await_death;
use crate::world::rpc::{Rpc, request};
use crate::world::{RLCTL, Ran, World, exit};

/// Kills the daemon at the operation that `description` names, and starts no other.
fn crash(scene: &Scene, description: &str) {
    let repo = scene.world.repo.display().to_string();
    scene.injector.arm(Fault::Kill, 1, &description.replace("REPO", &repo));
    call_until_crash(scene, "loop.apply", json!({"id": 1, "env": scene.world.env}));
}

/// Uses a bare connection, since the command line would start a new daemon and ask again.
fn call_until_crash(scene: &Scene, method: &str, params: Value) {
    let mut rpc = Rpc::connect(&scene.world);
    let daemon = scene.world.daemon().unwrap();
    rpc.send(format!("{}\n", request(1, method, params)));
    await_death(&[daemon]);
    assert!(scene.injector.disarm().is_some());
}

/// By then `app.txt` is replaced, and `tool` is not.
const MIDWAY: &str = "rename REPO/new/deep/file";
/// By then all files and the index are replaced.
const BRANCH_MOVE: &str = "git update-ref --create-reflog";

#[test]
fn uncommitted_files_get_the_whole_fix_and_keep_the_later_edits() {
    let scene = Scene::new("working-tree");
    crash(&scene, MIDWAY);
    scene.sh("grep 'ok alpha' app.txt; echo mine >>app.txt; echo mine >>tool; git clean -qfdX");
    scene.recover();
    assert_eq!(scene.sh("grep -e alpha -e mine app.txt"), "ok alpha\nmine");
    assert_eq!(scene.sh("test -x tool; cat tool new/deep/file to-file"), "tool\nmine\nnew\nflat");
    assert_eq!(scene.temporary_files(), "");
}

#[test]
fn a_branch_gets_none_of_the_fix_once_the_user_has_edited_one_of_its_files() {
    for moment in [MIDWAY, BRANCH_MOVE] {
        let scene = Scene::new("branch");
        scene.sh("cp .git/index app.txt ..; echo mine >>app.txt; git add other");
        let expected = scene.state();
        scene.sh("cp ../index .git; cp ../app.txt .");

        crash(&scene, moment);
        scene.sh("rm .git/index.lock; echo mine >>app.txt; git add other");
        scene.recover();
        assert_eq!((scene.state(), scene.temporary_files()), (expected, String::new()), "{moment}");
        scene.world.rlctl(&["apply", "1"]).exits(exit::FAILED).says("overwritten in app.txt");
    }
}

#[test]
fn what_the_user_has_committed_since_is_left_alone() {
    let scene = Scene::new("branch");
    crash(&scene, MIDWAY);
    scene.sh("rm .git/index.lock; git commit -qm Mine app.txt; git switch -qc elsewhere");
    scene.recover();
    assert_eq!(scene.sh("git status -s; grep alpha app.txt"), "MM other\nok alpha");
}

#[test]
fn an_edit_to_the_fixed_line_itself_is_kept_and_named() {
    let scene = Scene::new("branch");
    crash(&scene, MIDWAY);
    scene.sh("sed -i 's/ok alpha/ok, mine/' app.txt");
    scene.recover();
    assert_eq!(scene.sh("git status -s; grep ok app.txt"), "M app.txt\nMM other\nok, mine");
    assert_eq!(scene.sh("grep alpha .git/rlctl-replaced/*/app.txt"), "BUG alpha");
    scene.world.rlctl(&["status", "1"]).says("not applied");
    scene.world.rlctl(&["result", "1"]).says("except in app.txt");
}

#[test]
fn an_apply_that_is_repeated_after_a_crash_waits_for_the_first() {
    let world = World::new();
    world.run(&[]);
    world.write(".git/info/attributes", "app.txt filter=slow\n");
    world.git(&["config", "filter.slow.smudge", &format!("{}; cat", world.hold("smudge"))]);
    let mut apply = world.command(RLCTL);
    apply.args(["apply", "1"]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let applying = apply.spawn().unwrap();
    world.held("smudge", 1);
    world.kill_daemon();

    // The command starts a new daemon and asks again, while that daemon takes up the first request.
    world.held("smudge", 2);
    world.release("smudge");
    Ran::from(applying.wait_with_output().unwrap()).exits(0).says("Applied 1 fix");
    assert_eq!(world.read("app.txt"), "start\nok alpha\n");
}

#[test]
fn a_revert_in_place_is_finished_after_a_crash() {
    let scene = Scene::new("working-tree");
    scene.world.script("work", "echo theirs >gone; echo theirs >tool");
    let start = ["queue", "Go", "--in-place", "--protect", "gone", "--protect", "tool", "--wait"];
    scene.world.rlctl(&start).exits(exit::PAUSED);
    scene.injector.arm(Fault::Kill, 1, &format!("rename {}/tool", scene.world.repo.display()));
    let params = json!({"id": 2, "env": scene.world.env, "revert": true});
    call_until_crash(&scene, "loop.resume", params);
    assert_eq!(scene.sh("cat gone tool"), "gone\ntheirs");
    scene.recover();
    assert_eq!(scene.sh("cat gone tool"), "gone\ntool");
}
