//! Loops take a repository's worktrees in turn.

use super::*;

/// The check writes down where it is, and the ignored files that it finds there.
const CHECK: &str = r#"check = '''pwd >>~/places; git status --porcelain --ignored -uall >~/found
cat .env >~/secret; mkdir -p target deep/target deep/node_modules dist/target; ln -sfn ~ .cache
touch target/a deep/target/b deep/node_modules/c dist/target/d leftover'''
copy = ['.env']"#;

fn pooled() -> World {
    let world = world(
        "git switch -q main; printf '%s\n' target node_modules dist .env .cache >.gitignore
        mkdir deep; touch deep/tracked; save Ignore; git switch -qc calm; echo calm >calm.txt; save Calm; echo first >.env",
    );
    world.configure(CHECK);
    world
}

#[test]
fn the_next_loop_finds_the_caches_and_nothing_else() {
    let world = pooled();
    assert_eq!(world.run(&[])["outcome"], "converged");
    let place = world.sh("cat ~/places");
    assert_eq!(world.sh(&format!("cd '{place}'; find . -name .env -o -name dist")), "");

    world.sh("git switch -qc other main; echo other >other.txt; save Other; echo second >.env");
    assert_eq!(world.run(&[])["outcome"], "converged");
    assert_eq!(world.sh("sort -u ~/places"), place);
    assert_eq!(world.sh("cat ~/found"), "!! .env\n!! deep/target/b\n!! target/a");
    assert_eq!(world.sh(&format!("cat ~/secret '{place}'/*.txt")), "second\nstart\nother");

    assert_eq!(world.json(&["gc"])["worktrees"], 2, "the second loop's reviews had their own");
    let left = world.sh("git worktree list | wc -l; cd ../state/pools; ls -d */* | cut -d/ -f2");
    assert_eq!(left, "1\nrepository\nrepository");
}

#[test]
fn a_change_of_the_caches_holds_for_the_very_next_loop() {
    let world = pooled();
    world.run(&[]);
    world.configure(&format!("caches = ['dist/target']\n{CHECK}"));
    for found in ["!! .env", "!! .env\n!! dist/target/d"] {
        world.run(&[]);
        assert_eq!(world.sh("cat ~/found"), found);
    }
}

#[test]
fn a_cache_stays_for_as_long_as_its_folder_is_tracked() {
    let world = pooled();
    world.configure(&format!("caches = ['deep/node_modules', 'target']\n{CHECK}"));
    world.run(&[]);
    world.run(&[]);
    let all = "!! .env\n!! deep/node_modules/c\n!! deep/target/b\n!! target/a";
    assert_eq!(world.sh("cat ~/found"), all);

    let world = pooled();
    world.run(&[]);
    world.sh("git rm -qr deep; save Shallow");
    world.run(&[]);
    assert_eq!(world.sh("cat ~/found"), "!! .env\n!! target/a");
}

#[test]
fn each_branch_gets_its_files_as_its_own_attributes_have_them() {
    let world = pooled();
    world.configure("check = 'tr -dc \"\\r\" <.gitignore | wc -c >>~/returns'");
    world.sh("git switch -qc dos; echo '.gitignore eol=crlf' >.gitattributes; save Dos");
    for branch in ["calm", "dos", "calm"] {
        assert_eq!(world.run(&[branch])["outcome"], "converged");
    }
    assert_eq!(world.sh("tr -d ' ' <~/returns"), "0\n5\n0");
}

#[test]
fn loops_at_once_share_none_and_leave_four() {
    let world = pooled();
    world.configure("check = false").script("review", "pwd >>~/places; hold review");
    world.sh("for n in 1 2 3 4 5; do git branch calm$n; done");
    let ids = [1, 2, 3, 4, 5].map(|n| world.start(&[&format!("calm{n}")]));
    world.held("review", 5);
    assert_eq!(world.sh("sort -u ~/places | wc -l"), "5");
    assert_eq!(world.json(&["gc"])["worktrees"], 0);

    world.release("review");
    ids.iter().for_each(|id| assert_eq!(world.finish(id)["outcome"], "converged"));
    assert_eq!(world.sh("git worktree list | grep -c /pools/"), "4");
}

#[test]
fn the_daemon_removes_a_worktree_that_has_been_idle_for_a_week() {
    let world = pooled();
    world.run(&[]);
    world.rlctl(&["daemon", "stop"]).exits(0);
    let place = PathBuf::from(world.sh("cat ~/places"));
    let young = place.with_file_name("rlctl-2");
    fs::create_dir(&young).unwrap();
    fs::File::open(&place).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();

    world.rlctl(&["daemon", "start"]).exits(0);
    crate::world::until("the sweep", || (!place.exists()).then_some(()));
    // Sweeps take turns, so the first is over once this one has found something left.
    assert_eq!(world.json(&["gc"])["worktrees"], 1);
}
