//! The caller's environment leads no run back to the user's checkout.

use super::{has, text, world};
use crate::world::{RLCTL, World, column, exit};

fn put_first_on_path(world: &mut World, folder: &str) {
    let path = format!("{}:{}", world.root.join(folder).display(), world.env["PATH"]);
    world.set_env("PATH", path);
}

#[test]
fn an_active_virtualenv_is_neither_used_nor_repointed() {
    // As in an editable install, `pip` notes where the code is, and `python` reads it from there.
    let mut world = world("echo .venv >.gitignore");
    world.write_program("tools/pip", r#"pwd >"${0%/*}/editable""#);
    world.write_program("tools/python", r#"tail -1 "$(cat "${0%/*}/editable")/app.txt""#);
    world.sh("save Tools; mkdir ../venv; cp -R tools ../venv/bin; ../venv/bin/pip");
    put_first_on_path(&mut world, "venv/bin");
    world.set_env("VIRTUAL_ENV", world.root.join("venv").display());

    world
        .rlctl(&["init", "--check", "python-of-mine"])
        .exits(exit::FAILED)
        .says("virtualenv was removed from PATH");
    let setup = "mkdir -p .venv; cp -R tools .venv/bin; pip";
    world.fix(&["--setup", setup, "--check", "echo $(python) $VIRTUAL_ENV >>~/seen"]);
    assert_eq!(world.sh("cat ~/seen"), "BUG alpha\nok alpha");
    assert_eq!(world.sh("cat ../venv/bin/editable"), world.sh("pwd"));
}

#[test]
fn a_shared_cargo_target_folder_is_not_built_into() {
    let mut world = world("mkdir ../target; echo stale >../target/built");
    world.set_env("CARGO_TARGET_DIR", world.root.join("target").display());
    let build = r#"mkdir -p "$CARGO_TARGET_DIR"; tail -1 app.txt >"$CARGO_TARGET_DIR/built"
        cat "$CARGO_TARGET_DIR/built" >>~/seen"#;
    world.script("fix", build).fix(&["--apply", "--check", build]);
    assert_eq!(world.sh("tail -1 ~/seen; cat ../target/built"), "ok alpha\nstale");
    assert_eq!(world.sh("git show --format= --name-only"), "app.txt");
}

#[test]
fn paths_into_the_checkout_lead_to_the_worktree_even_through_a_link() {
    let mut world = world("ln -s repo ../link; mkdir deep");
    let link = world.root.join("link");
    world.set_env("REAL", world.root.join("repo").display());
    world.set_env("LINKED", link.join("app.txt").display());
    world.set_env("PWD", link.join("deep").display());
    world.enter("link/deep");
    world.fix(&["--check", r#"echo $(cat "$REAL/app.txt" "$LINKED") >~/seen"#]);
    assert_eq!(world.sh("cat ~/seen"), "start ok alpha start ok alpha");
}

#[test]
fn a_loop_started_from_a_git_hook_leaves_the_users_index_alone() {
    let world = world("echo staged >staged; git add staged; echo 'echo edited' >>check.sh");
    let hook = format!(
        "cp \"$GIT_INDEX_FILE\" ~/before; '{RLCTL}' start --wait --check 'git add -A'
         cp \"$GIT_INDEX_FILE\" ~/after; exit 1"
    );
    world.write_program(
        ".git/hooks/pre-commit",
        &format!("[ -z \"$RLCTL_NESTED\" ] || exit 0\n{hook}"),
    );
    world.script("fix", "echo new >new; git add -A");
    world.sh("! git commit -qa --date=2001-01-01T00:00:00Z -m Mine");

    let result = world.fixed("1");
    assert_eq!(world.sh("git hash-object ~/before"), world.sh("git hash-object ~/after"));
    assert_eq!(world.sh("git status -s | sort"), "M check.sh\nA  staged");
    let fix = world.git(&["show", "--format=%as", "--name-only", text(&result["head"])]);
    assert!(fix.ends_with("\n\napp.txt\nnew") && !fix.starts_with("2001"), "{fix}");
}

#[test]
fn ignored_files_are_copied_and_the_originals_stay_as_they_are() {
    let world = world("echo .env >.gitignore; save Ignore; echo KEY=mine >.env");
    world.configure("copy = ['.env', 'absent']");
    world.script("fix", "echo KEY=theirs >.env");
    let result = world.fix(&["--check", "grep -q mine .env"]);
    assert_eq!(world.read(".env"), "KEY=mine\n");
    assert_eq!(column(&world.calls("fix").into(), "round"), ["1"]);
    has(&result["notes"], "`copy` names absent");
}

#[test]
fn python_finds_the_worktrees_code_before_an_editable_install_whatever_the_setup() {
    let world =
        world("mkdir -p backend/src; touch backend/pyproject.toml backend/src/a.py; save Py");
    let check = r#"test "$PYTHONPATH $PIP_REQUIRE_VIRTUALENV" = "$PWD/backend/src 1""#;
    world.rlctl(&["init", "--setup", "true", "--check", check]).exits(0);
}
