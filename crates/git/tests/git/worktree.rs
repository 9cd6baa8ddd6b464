use std::thread;

use rlctl_engine::Sha;
use rlctl_git::Error;

use crate::sandbox::{NONE, SUBMODULE, Sandbox, assert_fails};

const FILES: &str = "find . -path ./.git -prune -o ! -type d -print | sort | xargs";
const SPARSE: &str = "save in/f; save out/f; git sparse-checkout set --sparse-index in";

#[test]
fn a_reset_undoes_whatever_an_agent_did_and_moves_no_branch() {
    let s = Sandbox::new("save .gitignore kept; save d/f; git branch side HEAD~; echo mine >> a");
    let (worktree, head) = s.worktree();
    let before = s.state();
    s.sh_in(
        "work",
        "git switch -q side; git checkout -q main d; touch kept junk
         git update-index --skip-worktree a; echo x > a
         git init -q nested; git init -q d; mkdir hide; touch hide/f; echo f > hide/.gitignore
         cd $(git rev-parse --git-dir); mkdir rebase-merge; touch index.lock HEAD.lock",
    );
    worktree.reset(&head).unwrap();
    assert_eq!(s.sh_in("work", FILES), "./.gitignore ./a ./d/f ./kept");
    assert_eq!(s.sh_in("work", "git branch --show-current; git status -s; wc -l < a").trim(), "20");
    assert_eq!((worktree.head().unwrap(), s.checkout_in("work").in_progress), (head, None));
    assert_eq!(worktree.ignored().unwrap(), ["kept"]);
    assert_eq!(s.state(), before);
}

#[test]
fn leftovers_outlive_a_reset_and_enter_no_snapshot() {
    let s = Sandbox::new("mkdir -p ~/.config/git; echo '*.swp' > ~/.config/git/ignore");
    let (worktree, head) = s.worktree();
    s.sh_in("work", "mkdir out; touch out/1 '*'");
    worktree.ignore_untracked().unwrap();
    s.sh_in("work", "touch out/2 report x.swp");
    worktree.ignore_untracked().unwrap();
    assert!(worktree.is_clean_at(&head).unwrap());
    s.sh_in("work", "touch y.swp new");
    assert!(!worktree.is_clean_at(&head).unwrap());
    worktree.reset(&head).unwrap();
    assert_eq!(worktree.ignored().unwrap(), ["*", "out/", "report", "x.swp", "y.swp"]);
}

#[test]
fn a_broken_worktree_is_repaired() {
    let s = Sandbox::new("");
    let (worktree, head) = s.worktree();
    for damage in [
        "rm -rf work",
        "rm work/.git; git init -q work",
        "rm -rf work; ln -s repo work",
        "rm -rf repo/.git/worktrees",
        "echo junk > repo/.git/worktrees/work/HEAD",
        "echo junk > repo/.git/worktrees/work/rlctl-index",
        "rm work/a; cd repo/.git/worktrees/work; rm -r rlctl-* HEAD; touch locked; : > commondir",
    ] {
        s.sh_in(".", damage);
        worktree.reset(&head).unwrap();
        assert!(worktree.is_clean_at(&head).unwrap(), "{damage}");
        assert_eq!(
            s.sh_in("work", "git status -s; ls . ../repo/.git/worktrees | xargs"),
            ".: a ../repo/.git/worktrees: work"
        );
    }
}

#[test]
fn the_users_own_folders_are_never_reset_or_removed() {
    let s = Sandbox::new("git worktree add -q ../linked; save .gitignore kept");
    for dir in ["", "repo", "repo/.git", "linked"] {
        let worktree = s.repo().worktree(&s.path(dir));
        assert_fails!(worktree.reset(&s.sha("HEAD")), Error::NotOurWorktree { .. });
        assert_fails!(worktree.remove(), Error::NotOurWorktree { .. });
    }
}

#[test]
fn a_reset_to_a_missing_commit_keeps_ignored_files() {
    let s = Sandbox::new("save .gitignore kept");
    let (worktree, _) = s.worktree();
    s.sh_in("work", "touch kept");
    assert!(worktree.reset(&Sha::parse(&"1".repeat(40)).unwrap()).is_err());
    assert!(s.path("work/kept").exists());
}

#[test]
fn worktrees_of_one_name_are_made_at_once_in_any_ref_format() {
    // Before git 2.45 there is no reftable, and the variable means nothing.
    let s = Sandbox::new("rm -rf .git; GIT_DEFAULT_REF_FORMAT=reftable git init -q; save a");
    let head = s.sha("HEAD");
    thread::scope(|scope| {
        for n in 0..4 {
            let s = &s;
            let head = &head;
            scope.spawn(move || {
                let worktree = s.repo().worktree(&s.path(&format!("{n}/work")));
                worktree.reset(head).unwrap();
                s.sh_in(&format!("{n}/work"), "git log main; save b");
                worktree.reset(head).unwrap();
                assert!(worktree.is_clean_at(head).unwrap());
                worktree.remove().unwrap();
            });
        }
    });
}

#[test]
fn removal_forgets_only_this_worktree() {
    let s = Sandbox::new("git worktree add -q ../unmounted; rm -r ../unmounted");
    let (worktree, _) = s.worktree();
    worktree.remove().unwrap();
    worktree.remove().unwrap();
    assert!(!s.path("work").exists());
    assert_eq!(s.sh("git fsck; ls .git/worktrees"), "unmounted");
}

#[test]
fn a_worktree_of_a_sparse_checkout_has_all_files() {
    let s = Sandbox::new(SPARSE);
    s.worktree();
    assert!(!s.path("repo/out").exists());
    assert_eq!(s.sh_in("work", &format!("git reset -q --hard; {FILES}")), "./a ./in/f ./out/f");
}

#[test]
fn a_reset_runs_no_hook() {
    let s = Sandbox::new(SPARSE);
    for hook in ["post-checkout", "post-index-change", "reference-transaction", "fsmonitor"] {
        s.script(&format!("repo/.git/hooks/{hook}"), "touch ~/ran");
    }
    s.sh("git config core.fsmonitor $PWD/.git/hooks/fsmonitor");
    let (worktree, head) = s.worktree();
    assert!(worktree.is_clean_at(&head).unwrap());
    assert!(!s.path("ran").exists());
}

#[test]
fn a_snapshot_depends_only_on_the_files() {
    let s = Sandbox::new("save .gitignore '*.o'; save tracked.o");
    let (worktree, _) = s.worktree();
    s.sh_in(
        "work",
        "save committed; save forced.o; git rm -q --cached tracked.o
         git init -q nested; (cd nested; save n); git add nested; git commit -qm more
         git update-index --assume-unchanged a; chmod +x a; git config core.fileMode false",
    );
    let snapshot = worktree.snapshot().unwrap();
    assert_eq!(s.against_head(&snapshot.tree), "M a, A committed");
    assert_eq!(snapshot.left_out, ["nested"]);
}

#[test]
fn any_trace_of_a_read_only_role_is_seen() {
    let s = Sandbox::new("save b");
    let (worktree, head) = s.worktree();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert!(worktree.is_clean_at(&head).unwrap()));
        }
    });
    for trace in [
        "touch new",
        "git reset -q --hard HEAD~",
        "git commit -q --allow-empty -m same",
        "git update-index --assume-unchanged b; echo c > b",
        "git init -q nested",
    ] {
        s.sh_in("work", trace);
        assert!(!worktree.is_clean_at(&head).unwrap(), "{trace}");
        worktree.reset(&head).unwrap();
    }
}

#[test]
fn a_file_that_was_never_normalised_is_not_an_edit() {
    let s = Sandbox::new(r"save dos $(printf 'x\r'); save .gitattributes '* text eol=lf'");
    let (worktree, head) = s.worktree();
    assert_eq!(s.sh_in("work", "touch -t 202001010000 dos; git status -s"), " M dos");
    assert!(worktree.is_clean_at(&head).unwrap());
}

#[test]
fn submodules_are_filled_offline_and_edits_in_them_are_reported() {
    let s = Sandbox::new(&format!(
        "{SUBMODULE} git init -q sub/inner; (cd sub/inner; save deep)
         (cd sub; git add inner; git commit -qm inner); git commit -qam inner"
    ));
    let before = s.state();
    let (worktree, head) = s.worktree();
    for edit in
        ["echo x >> sub/inner/deep", "cd sub; save code agent", "touch sub/new", "rm -rf sub"]
    {
        assert!(worktree.is_clean_at(&head).unwrap());
        assert_eq!(s.sh_in("work", "cat sub/code sub/inner/deep"), "code\nunpushed\ndeep");
        s.sh_in("work", edit);
        let snapshot = worktree.snapshot().unwrap();
        assert_eq!(
            (s.against_head(&snapshot.tree), snapshot.left_out),
            (String::new(), vec!["sub".into()])
        );
        assert_eq!(worktree.reset(&head).unwrap(), NONE);
    }
    worktree.reset(&s.sha("HEAD~2")).unwrap();
    assert!(!s.path("work/sub").exists());
    assert_eq!(s.state(), before);
}

#[test]
fn a_submodule_that_the_user_lacks_is_a_warning() {
    let s = Sandbox::new(&format!("{SUBMODULE} rm -rf .git/modules sub"));
    let worktree = s.repo().worktree(&s.path("work"));
    let warnings = worktree.reset(&s.sha("HEAD")).unwrap();
    assert!(warnings[0].starts_with("the submodule sub is empty"), "{warnings:?}");
    s.sh_in("work", "touch sub/edit");
    assert_eq!(worktree.snapshot().unwrap().left_out, ["sub"]);
}

#[test]
fn an_install_script_cannot_change_the_users_config_or_hooks() {
    let mut s = Sandbox::new("git config my.key mine; git tag v1; git pack-refs --all");
    let (worktree, head) = s.worktree();
    s.env.extend(worktree.isolating_env().unwrap());
    let before = s.state();
    let seen = s.sh_in(
        "work",
        "touch $(git rev-parse --git-path hooks)/pre-commit
         git config core.hooksPath .husky/_; git config --local x.y z; git remote add r ../r
         git config --get my.key; git config --local x.y; git config --global user.name
         git describe --tags
         git init -q ../own; cd ../own; git config user.name Own; save f; git log --format=%an",
    );
    assert_eq!(seen, "mine\nz\nAda\nv1\nOwn");
    assert_eq!((s.state(), s.sh("ls .git/hooks")), (before, String::new()));
    assert_eq!(s.checkout_in("work").repo.main_worktree(), s.path("repo"));

    s.sh("git branch loose; git gc -q --prune=now; git worktree prune; git fsck");
    s.sh_in("work", "git branch theirs; git gc -q --prune=now; ! git switch -q main");
    assert_eq!(s.repo().branches().unwrap().into_keys().collect::<Vec<_>>(), ["loose", "main"]);
    worktree.reset(&head).unwrap();
    s.sh_in("work", "! git config x.y");
    s.sh("git worktree remove ../work; git fsck");
}

#[test]
fn a_scrub_reaches_into_submodules_and_trusts_no_index() {
    let s = Sandbox::new(&format!("{SUBMODULE}\nsave .gitignore '*.log'"));
    let (worktree, _) = s.worktree();
    s.sh_in(
        "work",
        "mkdir target sub/target; touch target/kept target/copied sub/target/kept sub/x staged.log
        git add -f staged.log",
    );
    worktree.scrub(&["target".into()], &["target/copied".into()]).unwrap();
    let files = s.sh_in("work", "find * -name .git -prune -o -type f -print | sort");
    assert_eq!(files, "a\nsub/code\nsub/target/kept\ntarget/kept");
}
