use std::fs;

use rlctl_engine::Sha;
use rlctl_git::{Staged, Worktree};

use crate::sandbox::{NONE, SIGNING, Sandbox, run};

/// What `script` makes of `start`, as a private commit.
fn edit(s: &Sandbox, worktree: &Worktree, start: &Sha, script: &str) -> Sha {
    worktree.reset(start).unwrap();
    s.sh_in("work", script);
    s.repo().commit_tree(&worktree.snapshot().unwrap().tree, start, "snapshot").unwrap()
}

/// Whether the commit succeeded, and the warnings.
fn commit(s: &Sandbox, worktree: &Worktree) -> (bool, Vec<String>) {
    fs::write(s.path("message"), "Fix it\n\n# kept\n").unwrap();
    let command = worktree.commit_command(&s.path("message"), &s.path("trace")).unwrap();
    (run(&command.program, &command.args, &command.env, &s.home).status.success(), command.warnings)
}

fn stage_a_fix(s: &Sandbox) -> Worktree {
    let (worktree, head) = s.worktree();
    let fix = edit(s, &worktree, &head, "echo fix >> a");
    assert_eq!(stage(&worktree, &fix, &head), Staged::Ready);
    worktree
}

fn stage(worktree: &Worktree, commit: &Sha, onto: &Sha) -> Staged {
    worktree.reset(onto).unwrap();
    worktree.stage(commit, onto).unwrap()
}

#[test]
fn a_commit_is_the_users_own_and_holds_only_the_fix() {
    let s = Sandbox::new(&format!(
        "{SIGNING} git config commit.cleanup strip; git config core.editor false
         touch scratch staged; git add staged"
    ));
    s.script("repo/.git/hooks/commit-msg", "echo Hooked >> \"$1\"");
    let before = s.state();
    let worktree = stage_a_fix(&s);
    s.sh_in("work", "touch left-by-the-check; git config user.name Agent");
    assert_eq!(commit(&s, &worktree), (true, vec![]));
    let head = worktree.head().unwrap();
    assert_eq!(s.against_head(&head), "M a");
    assert_eq!(s.sh(&format!("git log -1 --format=%an:%B {head}")), "Ada:Fix it\n\n# kept\nHooked");
    assert!(s.sh(&format!("git cat-file commit {head}")).contains("gpgsig"));

    worktree.isolating_env().unwrap();
    s.sh_in("work", "git config x.y z");
    assert_eq!(s.state(), before);
}

#[test]
fn a_hook_that_reformats_and_fails_leaves_its_work_to_be_seen() {
    let s = Sandbox::new("");
    s.script("repo/.git/hooks/pre-commit", "grep -q tidy a || { echo tidy >> a; exit 1; }");
    let worktree = stage_a_fix(&s);
    let head = s.sha("HEAD");
    assert!(!commit(&s, &worktree).0);
    let tidied = s.repo().commit_tree(&worktree.snapshot().unwrap().tree, &head, "again").unwrap();
    stage(&worktree, &tidied, &head);
    assert!(commit(&s, &worktree).0);
    assert!(worktree.is_clean_at(&worktree.head().unwrap()).unwrap());
    assert_eq!(s.sh_in("work", "git show HEAD:a | tail -2"), "fix\ntidy");
}

#[test]
fn a_fix_is_staged_on_another_commit_or_found_empty_or_in_conflict() {
    let s = Sandbox::new("");
    let (worktree, head) = s.worktree();
    let [top, bottom, rival] = ["(echo 0; seq 20) > a", "seq 21 > a", "echo x >> a"]
        .map(|script| edit(&s, &worktree, &head, script));
    assert_eq!(stage(&worktree, &bottom, &top), Staged::Ready);
    assert_eq!(s.sh_in("work", "seq 0 21 | cmp - a; git status -s"), "M  a");
    assert_eq!(stage(&worktree, &bottom, &bottom), Staged::Empty);
    assert_eq!(stage(&worktree, &bottom, &rival), Staged::Conflict(vec!["a".into()]));
    assert!(worktree.is_clean_at(&rival).unwrap());
}

#[test]
fn huskys_ignored_hooks_run_on_the_worktree() {
    let s = Sandbox::new(
        "mkdir -p .husky/_; echo '*' > .husky/_/.gitignore; git config core.hooksPath .husky/_",
    );
    s.script("repo/.husky/_/pre-commit", "cd \"$(dirname \"$0\")/../..\"; pwd -P > ~/ran");
    let worktree = stage_a_fix(&s);
    assert_eq!(commit(&s, &worktree), (true, vec![]));
    assert_eq!(s.sh("cat ~/ran"), s.path("work").to_str().unwrap());
    assert!(worktree.is_clean_at(&worktree.head().unwrap()).unwrap());
}

#[test]
fn hooks_elsewhere_run_or_their_absence_is_reported() {
    let s = Sandbox::new("git config core.hooksPath .git/hooks");
    s.script("repo/.git/hooks/pre-commit", "exit 1");
    let (committed, warnings) = commit(&s, &stage_a_fix(&s));
    assert!(!committed);
    assert_eq!(warnings, NONE);

    s.script("repo/not-ignored/pre-commit", "exit 1");
    for dir in ["absent", "not-ignored"] {
        s.sh(&format!("git config core.hooksPath {dir}"));
        let (committed, warnings) = commit(&s, &stage_a_fix(&s));
        assert!(committed && warnings[0].contains(dir), "{warnings:?}");
        assert!(!s.path("work").join(dir).exists());
    }
}
