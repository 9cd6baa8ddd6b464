use rlctl_git::{Error, Operation};

use crate::sandbox::{NONE, SUBMODULE, Sandbox, assert_fails};

#[test]
fn a_linked_worktree_has_its_own_branch_and_the_same_home() {
    let s = Sandbox::new(
        "git worktree add -q '../li\nnked' -b topic; cd ../li*; save d/b; git tag topic main",
    );
    let linked = s.checkout_in("li\nnked/d");
    assert_eq!(
        (linked.root.clone(), linked.branch.as_deref()),
        (s.path("li\nnked"), Some("topic"))
    );
    assert_eq!(linked.repo.main_worktree(), s.path("repo"));
    assert_eq!(linked.resolve("HEAD").unwrap(), Some(s.sha("heads/topic")));
    assert_eq!(s.checkout_in("repo/.git/refs").root, s.path("repo"));
}

#[test]
fn a_bare_repository_is_the_home_of_its_worktrees() {
    let s =
        Sandbox::new("git clone -q --bare . ../b.git; git -C ../b.git worktree add -q ../w main");
    let bare = s.checkout_in("b.git");
    let sibling = s.checkout_in("w");
    assert!(bare.is_bare() && !sibling.is_bare());
    assert_eq!((&bare.root, sibling.repo.main_worktree()), (&s.path("b.git"), &*s.path("b.git")));
    assert_eq!(bare.uncommitted().unwrap(), NONE);
    assert_fails!(bare.snapshot(), Error::Bare { .. });

    let worktree = bare.repo.worktree(&s.path("work"));
    let head = bare.head.unwrap();
    worktree.reset(&head).unwrap();
    assert!(worktree.is_clean_at(&head).unwrap());
    assert_eq!(s.sh_in("work", "git status --short"), "");
}

#[test]
fn a_submodule_is_a_repository_at_home_in_its_folder() {
    let s = Sandbox::new(SUBMODULE);
    let common_dir = s.checkout_in("repo/sub").repo.common_dir().to_owned();
    assert_eq!(s.git().open(&common_dir).main_worktree(), s.path("repo/sub"));
}

#[test]
fn head_may_be_unborn_detached_or_in_a_rebase() {
    let s = Sandbox::new(
        "git init -q ../new; git branch topic; save a one; git switch -q topic; save a two",
    );
    assert_fails!(s.git().discover(&s.home), Error::NotARepository { .. });
    let new = s.checkout_in("new");
    assert_eq!((new.branch.as_deref(), new.uncommitted().unwrap().len()), (Some("main"), 0));
    assert_fails!(new.require_head(), Error::NoCommits);

    s.sh("git rebase main || true");
    let rebasing = s.checkout();
    assert_eq!(rebasing.in_progress, Some(Operation::Rebase { branch: Some("topic".into()) }));
    assert_eq!(rebasing.branch.as_deref(), Some("topic"));
    assert_eq!(s.against_head(&rebasing.snapshot().unwrap().tree), "M a");

    s.sh("git rebase --abort; git switch -q --detach");
    let detached = s.checkout();
    assert_eq!((detached.branch, detached.in_progress), (None, None));
}

#[test]
fn a_revision_is_one_commit_or_nothing() {
    let s = Sandbox::new("git tag -a v1 -m v1; save b");
    let checkout = s.checkout();
    for rev in ["v1", "HEAD~", ":/first"] {
        assert_eq!(checkout.resolve(rev).unwrap(), Some(s.sha("HEAD~")), "{rev}");
    }
    for rev in ["--all", "", "a", "HEAD:a", "^main", "v1..main", "@{u}", &"1".repeat(40), "\0"] {
        assert_eq!(checkout.resolve(rev).unwrap(), None, "{rev}");
    }
}

#[test]
fn a_snapshot_has_the_files_on_disk_and_changes_nothing() {
    let s = Sandbox::new(
        "for f in assumed skipped gone file dir/f; do save $f; done; save .gitignore '*.o'
         git config core.splitIndex true; git config status.showUntrackedFiles no
         git update-index --assume-unchanged assumed; git update-index --skip-worktree skipped
         echo x | tee -a a assumed skipped new x.o; git add a; echo y >> a
         rm -r gone file dir; mkdir file; touch file/f; ln -s file dir
         git init -q empty; git init -q nested; (cd nested; save n)",
    );
    let before = s.state();
    let checkout = s.checkout();
    let snapshot = checkout.snapshot().unwrap();
    assert_eq!(
        s.against_head(&snapshot.tree),
        "M a, M assumed, A dir, D dir/f, D file, A file/f, D gone, A new, M skipped"
    );
    assert_eq!(snapshot.left_out, ["empty", "nested"]);
    assert_eq!(
        checkout.uncommitted().unwrap().join(" "),
        "a assumed dir dir/f empty file file/f gone nested new skipped"
    );
    assert_eq!(s.state(), before);
}

#[test]
fn an_edit_as_old_as_the_index_is_seen() {
    // Git compares the time of the last change too, so this has to happen within one second.
    let s = Sandbox::new(
        "echo one > f; touch -t 202001010000 f; git add f; git commit -qm f
         echo two > f; touch -t 202001010000 f .git/index",
    );
    assert_eq!(s.against_head(&s.checkout().snapshot().unwrap().tree), "M f");
}

#[test]
fn what_a_sparse_checkout_omits_is_not_deleted() {
    let s = Sandbox::new(
        "save in/f; save out/f; git sparse-checkout set --sparse-index in; touch in/g",
    );
    assert_eq!(s.against_head(&s.checkout().snapshot().unwrap().tree), "A in/g");
}

#[test]
fn a_moved_submodule_is_recorded_and_edits_in_it_are_named() {
    let s = Sandbox::new(&format!(
        "{SUBMODULE} git config submodule.sub.ignore all; cd sub; save more; touch new"
    ));
    let snapshot = s.checkout().snapshot().unwrap();
    assert_eq!(
        s.sha(&format!("{}:sub", snapshot.tree)).as_str(),
        s.sh("git -C sub rev-parse HEAD")
    );
    assert_eq!(snapshot.left_out, ["sub"]);
}

#[test]
fn a_wholly_ignored_folder_is_one_entry() {
    let s = Sandbox::new(
        "save .gitignore '*.o\ntarget/'; save src/f; mkdir -p target/deep new
         touch target/deep/f src/f.o new/g new/g.o",
    );
    assert_eq!(s.checkout().ignored().unwrap(), ["new/g.o", "src/f.o", "target/"]);
}

#[test]
fn committing_needs_an_identity() {
    let s = Sandbox::new("git config user.useConfigOnly true");
    s.checkout().can_commit().unwrap();
    s.sh("git config --global --unset user.email");
    assert_fails!(s.checkout().can_commit(), Error::NoIdentity);
}
