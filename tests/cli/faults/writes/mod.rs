//! `apply`, `undo` and `--revert` change the user's checkout completely or not at all.

mod crashes;
mod injector;
mod sweep;

use std::cell::RefCell;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Stdio};

use self::injector::Injector;
use crate::world::{RLCTL, Ran, World, exit, until};

/// Besides mending `app.txt`, the fix makes each kind of change that git knows.
const FIX: &str = "mkdir -p new/deep; echo new >new/deep/file; rm gone; chmod +x tool
    rm to-folder; mkdir to-folder; echo inside >to-folder/file
    rm -r to-file; echo flat >to-file; ln -sf tool link";

/// A loop with a fix that is not applied yet, in a checkout with staged and unstaged work.
struct Scene {
    world: World,
    injector: Injector,
    /// A daemon that a client starts has a clean environment, and so no injector.
    daemon: RefCell<Child>,
}

impl Scene {
    fn new(scope: &str) -> Self {
        let mut world = World::with_change("BUG alpha\n1\n2\n3\n4\n5\n");
        let injector = Injector::install(&mut world);
        world.config("limits.clean_reviews = 1").script("fix", FIX);
        let scene = Self { daemon: start_daemon(&world).into(), world, injector };
        scene.sh("mkdir to-file; ln -s gone link
            for name in gone tool to-folder to-file/file other; do echo $name >$name; done
            git add -A; git commit -qm More
            echo staged >>other; git add other; echo unstaged >>other");
        if scope == "working-tree" {
            scene.sh("echo uncommitted >>app.txt");
        }
        let result = scene.world.run(&["--scope", scope]);
        assert_eq!(result["outcome"], "converged", "{result:#}");
        scene
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        Ran::of(self.world.command("sh").args(["-ec", script])).exits(0).stdout.trim().into()
    }

    /// Waits until the daemon has nothing left to do, and replaces it if it was killed.
    fn recover(&self) {
        let await_idle = || {
            until("an idle daemon", || {
                (self.world.json(&["daemon", "start"])["loops"] == 0).then_some(())
            });
        };
        await_idle();
        if self.daemon.borrow_mut().try_wait().unwrap().is_some() {
            self.world.rlctl(&["daemon", "stop"]).exits(0);
            self.daemon.replace(start_daemon(&self.world)).wait().unwrap();
            await_idle();
        }
    }

    /// The branch, the index, what git makes of the files, and the files themselves.
    fn state(&self) -> String {
        let mut state =
            self.sh("git rev-parse HEAD; git ls-files --stage; git --no-optional-locks status -s");
        describe(&self.world.repo, &mut state);
        state
    }

    /// What a write leaves only while it is under way.
    fn temporary_files(&self) -> String {
        self.sh("find . -name '.rlctl-*' -o -name rlctl-writing -o -name index.lock")
    }
}

fn start_daemon(world: &World) -> Child {
    let mut command = world.command(RLCTL);
    command.args(["daemon", "run"]).stdout(Stdio::null()).stderr(Stdio::null());
    let daemon = command.spawn().unwrap();
    until("the daemon", || world.daemon());
    daemon
}

fn describe(path: &Path, text: &mut String) {
    let name = path.file_name().unwrap().to_string_lossy();
    if let Ok(target) = fs::read_link(path) {
        *text += &format!("\n{path:?} -> {target:?}");
    } else if path.is_file() {
        let mode = path.metadata().unwrap().permissions().mode();
        *text += &format!("\n{path:?} {mode:o} {:?}", fs::read_to_string(path).unwrap());
    } else if name != ".git" && !name.starts_with(".rlctl-") {
        let mut children: Vec<_> =
            path.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        children.sort();
        children.iter().for_each(|child| describe(child, text));
    }
}

#[test]
fn a_failing_filter_changes_nothing_and_what_is_replaced_is_saved() {
    let scene = Scene::new("working-tree");
    scene.sh("echo 'my edit' >>app.txt; chmod 600 app.txt
        echo 'app.txt filter=broken' >.git/info/attributes; git config filter.broken.required true
        git config filter.broken.clean cat; git config filter.broken.smudge false");
    let (before, edited) = (scene.state(), scene.sh("cat app.txt"));
    scene.world.rlctl(&["apply"]).exits(exit::FAILED).says("smudge filter broken failed");
    assert_eq!((scene.state(), scene.temporary_files()), (before.clone(), String::new()));

    scene.sh("git config filter.broken.smudge cat");
    scene.world.rlctl(&["apply"]).exits(0).says("rlctl-replaced");
    assert_eq!(scene.sh("cat app.txt"), edited.replace("BUG", "ok"));
    assert_eq!(scene.sh("cat .git/rlctl-replaced/*/app.txt"), edited);
    assert_eq!(scene.sh("find app.txt -perm 600"), "app.txt");
    scene.world.rlctl(&["undo"]).exits(0);
    assert_eq!(scene.state(), before);
}

#[test]
fn an_edit_made_while_a_filter_runs_is_kept() {
    for scope in ["branch", "working-tree"] {
        let scene = Scene::new(scope);
        scene.sh("echo 'new/deep/file filter=slow' >.git/info/attributes
            git config filter.slow.smudge 'echo my edit >>app.txt; cat'");
        scene.world.rlctl(&["apply"]).exits(exit::FAILED).says("overwritten in app.txt");
        assert_eq!(scene.sh("grep -e BUG -e edit app.txt; cat gone"), "BUG alpha\nmy edit\ngone");
    }
}
