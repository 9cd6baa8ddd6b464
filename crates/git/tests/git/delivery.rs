use rlctl_engine::BranchMove;
use rlctl_git::{Error, Operation, Result};

use crate::sandbox::{SIGNING, Sandbox, assert_fails};

/// The tag `fixes` is two commits past the tag `start`: they edit `a` twice, and add `new/file`.
fn sandbox(before: &str, after: &str) -> Sandbox {
    Sandbox::new(&format!(
        "save b; {before}
         git tag start; git switch -q --detach
         (export GIT_AUTHOR_NAME=Fixer GIT_AUTHOR_DATE='@1000000000 +0200'
          save a one; mkdir new; echo new > new/file; git add -f new; save a two)
         git tag fixes; git switch -q main
         {after}"
    ))
}

fn plan(s: &Sandbox) -> Result<BranchMove> {
    s.repo().plan_apply("main", &s.sha("start"), &s.sha("fixes"))
}

fn apply(s: &Sandbox) -> Result<BranchMove> {
    let step = plan(s)?;
    s.repo().move_branch("main", &step).map(|()| step)
}

fn undo(s: &Sandbox, applied: &BranchMove) -> BranchMove {
    let step = s.repo().plan_undo("main", applied).unwrap();
    s.repo().move_branch("main", &step).unwrap();
    step
}

fn subjects(s: &Sandbox) -> String {
    s.sh("git log --reverse --format=%s main").replace('\n', ", ")
}

const UNRELATED_WORK: &str =
    "echo x >> b; git add b; echo y >> b; touch scratch; touch -t 202001010000 a";

#[test]
fn a_fast_forward_keeps_unrelated_work() {
    let s = sandbox("", UNRELATED_WORK);
    let step = apply(&s).unwrap();
    assert_eq!(step, BranchMove { from: s.sha("start"), to: s.sha("fixes"), replayed: false });
    s.repo().move_branch("main", &step).unwrap();
    assert_eq!(s.sh("git status -s; cat new/file"), "MM b\n?? scratch\nnew");
    assert!(s.sh("git reflog -1 main").contains("rlctl"));
}

#[test]
fn undoing_a_fast_forward_keeps_unrelated_work() {
    let s = sandbox("", UNRELATED_WORK);
    let step = apply(&s).unwrap();
    assert_eq!(undo(&s, &step).to, s.sha("start"));
    assert_eq!(s.sh("git status -s"), "MM b\n?? scratch");
}

#[test]
fn the_branch_may_be_checked_out_elsewhere_or_nowhere() {
    let elsewhere = "git switch -qc other; git worktree add -q ../linked main;";
    for after in [elsewhere, "git switch -qc other", &format!("{elsewhere} rm -r ../linked")] {
        let s = sandbox("", after);
        apply(&s).unwrap();
        assert_eq!((s.sha("main"), s.sh("git status -s; ls")), (s.sha("fixes"), "a\nb".into()));
        if after == elsewhere {
            assert_eq!(s.sh_in("linked", "git status -s; cat new/file"), "new");
        }
    }
}

#[test]
fn a_separate_git_folder_must_be_discovered_from_its_worktree() {
    let s = sandbox("", "git init -q --separate-git-dir ../apart");
    let repo = s.checkout().repo;
    let step = repo.plan_apply("main", &s.sha("start"), &s.sha("fixes")).unwrap();
    let reopened = s.git().open(repo.common_dir());
    assert_fails!(reopened.move_branch("main", &step), Error::WorktreeUnreachable { .. });
    repo.move_branch("main", &step).unwrap();
    assert_eq!(s.sh("git status -s"), "");
}

#[test]
fn fixes_are_replayed_on_a_branch_that_has_changed() {
    for (after, expected) in [
        ("save c", "first, b, c, one, two"),
        ("git commit -q --amend -m amended", "first, amended, one, two"),
        ("git reset -q --hard HEAD~", "first, one, two"),
        ("save c; git cherry-pick fixes~", "first, b, c, one, two"),
    ] {
        let s = sandbox("", after);
        assert!(apply(&s).unwrap().replayed);
        assert_eq!(subjects(&s), expected);
        let author = s.sh("git status -s; git log -1 --date=raw --format='%an %ad %cn'");
        assert_eq!(author, "Fixer 1000000000 +0200 Ada");
        s.sh("save a later");
        let again = plan(&s).unwrap();
        assert_eq!(again.from, again.to, "{after}");
    }
}

#[test]
fn squashed_fixes_are_already_there() {
    let s = sandbox("", "git merge -q --squash fixes; git commit -qm squashed");
    assert_eq!(plan(&s).unwrap().to, s.sha("main"));
}

#[test]
fn a_replay_signs_or_fails() {
    let s = sandbox(SIGNING, "git config commit.gpgSign false; save c");
    assert!(s.sh(&format!("git cat-file commit {}", plan(&s).unwrap().to)).contains("gpgsig"));
    s.sh("rm ~/key");
    assert_fails!(plan(&s), Error::Failed { .. });
}

#[test]
fn a_conflict_changes_nothing_and_names_the_files() {
    let s = sandbox("", "save a mine");
    let before = s.state();
    let Err(Error::Conflict { paths }) = apply(&s) else { panic!() };
    assert_eq!((paths, s.state()), (vec!["a".into()], before));
}

#[test]
fn nothing_of_the_users_is_overwritten() {
    let ignore = "echo new > .git/info/exclude;";
    for (after, path) in [
        ("echo x >> a", "a"),
        ("echo x >> a; git add a", "a"),
        ("rm a", "a"),
        ("git update-index --assume-unchanged a; echo x >> a", "a"),
        ("mkdir new; touch new/file", "new/file"),
        (&format!("{ignore} mkdir new; touch new/file"), "new/file"),
        (&format!("{ignore} touch new"), "new"),
        (&format!("{ignore} mkdir -p new/file; touch new/file/deep"), "new/file/deep"),
    ] {
        let s = sandbox("", &format!("git config merge.autoStash true; {after}"));
        let before = s.state();
        let Err(Error::WouldOverwrite { paths }) = apply(&s) else { panic!("{after}") };
        assert_eq!((paths, s.state()), (vec![path.into()], before));
    }
}

#[test]
fn a_busy_locked_or_moved_branch_is_refused() {
    let s = sandbox("", "git rebase -q --exec false HEAD~ || true");
    let step = plan(&s).unwrap();
    let attempt = || s.repo().move_branch("main", &step);
    assert_fails!(attempt(), Error::Busy { operation: Operation::Rebase { .. }, .. });
    s.sh("git rebase --abort; git merge -q --no-ff --no-commit -s ours fixes");
    assert_fails!(attempt(), Error::Busy { operation: Operation::Merge, .. });
    s.sh("git merge --abort");
    for lock in [".git/index.lock", ".git/refs/heads/main.lock"] {
        s.sh(&format!("touch {lock}"));
        assert_fails!(attempt(), Error::Locked { .. });
        assert_eq!(s.sh(&format!("rm {lock}; git status -s")), "");
    }
    s.sh("save c");
    assert_fails!(attempt(), Error::Moved { .. });
    assert_fails!(s.repo().move_branch("gone", &step), Error::UnknownBranch { .. });
}

#[test]
fn a_move_that_was_cut_short_is_finished() {
    let s = sandbox("", "git read-tree -m -u start fixes");
    apply(&s).unwrap();
    assert_eq!((s.sha("main"), s.sh("git status -s")), (s.sha("fixes"), String::new()));
}

#[test]
fn a_sparse_checkout_stays_sparse() {
    let s = sandbox("", "git sparse-checkout set --sparse-index other");
    apply(&s).unwrap();
    assert_eq!(s.sh("git status -s; ls; tail -1 a"), "a\nb\ntwo");
}

#[test]
fn what_was_pushed_or_built_on_is_reverted_and_can_be_applied_again() {
    for after in ["git update-ref refs/remotes/origin/main main~", "save c"] {
        let s = sandbox("", "");
        let applied = apply(&s).unwrap();
        s.sh(after);
        assert!(undo(&s, &applied).replayed);
        assert!(subjects(&s).ends_with("Revert \"two\", Revert \"one\""));
        s.sh("git diff --exit-code start -- a new");
        assert!(!undo(&s, &applied).replayed);
        apply(&s).unwrap();
        s.sh("git diff --exit-code fixes -- a new");
    }
}

#[test]
fn a_detached_head_moves_alone() {
    let s = sandbox("", "git switch -q --detach");
    let checkout = s.checkout();
    let start = s.sha("start");
    let step = checkout.repo.plan_apply_at(&start, &start, &s.sha("fixes")).unwrap();
    checkout.move_detached(&step).unwrap();
    checkout.move_detached(&step).unwrap();
    assert_eq!((s.sha("HEAD"), s.sha("main")), (s.sha("fixes"), start));
    s.sh("git switch -q main");
    assert_fails!(checkout.move_detached(&step), Error::Moved { .. });
}

#[test]
fn uncommitted_work_is_patched_in_the_files_only_and_back() {
    let s =
        sandbox("", "(echo 0; seq 20) > a; echo x >> b; git add b; echo new > .git/info/exclude");
    let checkout = s.checkout();
    let start = s.sha("start^{tree}");
    let fixes = s.sha("fixes");
    let before = s.state();
    let index = s.read("repo/.git/index");
    for _ in 0..2 {
        checkout.patch_files(&start, &fixes).unwrap();
        assert_eq!(s.sh("head -1 a; tail -3 a; cat new/file"), "0\n20\none\ntwo\nnew");
        assert_eq!(s.read("repo/.git/index"), index);
    }
    checkout.patch_files(&fixes, &start).unwrap();
    assert_eq!(s.state(), before);
}

#[test]
fn patching_files_is_all_or_nothing() {
    let ignore = "echo new > .git/info/exclude;";
    for (after, message) in [
        ("echo mine >> a", "the changes conflict in a"),
        (&format!("{ignore} mkdir new; touch new/file"), "overwritten in new/file"),
        (&format!("{ignore} touch new"), "overwritten in new"),
        ("mkdir new; echo mine > new/file", "overwritten in new/file"),
    ] {
        let s = sandbox("", after);
        let before = s.state();
        let error = s.checkout().patch_files(&s.sha("start"), &s.sha("fixes")).unwrap_err();
        assert!(error.to_string().ends_with(message), "{error}");
        assert_eq!(s.state(), before);
    }
}

#[test]
fn a_patch_outside_a_sparse_checkout_is_not_lost() {
    let s = Sandbox::new(
        "save d/f; save d/f fix; git tag fix; git reset -q --hard HEAD~; git sparse-checkout set x",
    );
    s.checkout().patch_files(&s.sha("HEAD"), &s.sha("fix")).unwrap();
    assert_eq!(s.read("repo/d/f"), b"d/f\nfix\n");
}

#[test]
fn files_are_written_with_the_new_attributes_and_a_filter_given_by_a_relative_path() {
    let s = sandbox(
        "echo 'exec tr a-z A-Z' > upper.sh; git add upper.sh; git commit -qm filter",
        "git switch -q --detach fixes; save .gitattributes 'new/file filter=upper'
         git tag -f fixes; git switch -q main
         git config filter.upper.smudge 'sh upper.sh'; git config filter.upper.clean 'tr A-Z a-z'",
    );
    apply(&s).unwrap();
    let reads_new_attributes = s.git().version().unwrap().minor >= 40;
    assert_eq!(s.sh("cat new/file"), if reads_new_attributes { "NEW" } else { "new" });
    s.sh("git diff-files --exit-code");
}

#[test]
fn a_submodule_comes_and_goes_as_an_empty_folder() {
    let s = sandbox(
        "",
        "git switch -q --detach fixes; mkdir sub
         git update-index --add --cacheinfo 160000,$(git rev-parse start),sub; git commit -qm sub
         git tag -f fixes; git switch -q main",
    );
    let step = apply(&s).unwrap();
    assert_eq!(s.sh("git status -s; ls"), "a\nb\nnew\nsub");
    undo(&s, &step);
    assert_eq!(s.sh("git status -s; ls"), "a\nb");
}

#[test]
fn only_the_latest_copies_of_replaced_files_are_kept() {
    let s = sandbox("", "for n in $(seq 10 30); do mkdir -p .git/rlctl-replaced/10$n; done");
    apply(&s).unwrap();
    let kept = s.sh("cd .git/rlctl-replaced; ls | wc -l; ls | head -1; tail -1 */a");
    assert_eq!(kept.split_whitespace().collect::<Vec<_>>(), ["20", "1012", "20"]);
}
