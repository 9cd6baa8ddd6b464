use rlctl_git::{Base, Error, Result};

use crate::sandbox::{Sandbox, assert_fails};

/// Turns `repo` into a clone of what it was.
const CLONE: &str = "cd ..; mv repo origin; git clone -q origin repo; cd repo;";
const STACK: &str = "git switch -qc parent; save p1; save p2; git switch -qc topic; save t1;";

fn base(s: &Sandbox, explicit: Option<&str>) -> Result<Base> {
    let checkout = s.checkout();
    checkout.base(checkout.branch.as_deref(), checkout.require_head()?, explicit)
}

/// After `script`, the base is `name`, and the commits since then have these subjects.
#[track_caller]
fn check(script: &str, name: &str, subjects: &str) {
    let s = Sandbox::new(script);
    let base = base(&s, None).unwrap();
    let own = s.sh(&format!("git log --reverse --no-merges --format=%s {}..HEAD", base.commit));
    assert_eq!((base.name.as_str(), own.replace('\n', " ").as_str()), (name, subjects));
}

#[test]
fn any_usual_default_branch_is_a_base_without_a_remote() {
    for trunk in ["main", "master", "trunk", "develop"] {
        let script =
            format!("git branch -M {trunk}; git branch topic; save m; git switch -q topic");
        check(&format!("{script}; save t"), trunk, "t");
    }
    check("git switch -q --detach; save t", "main", "t");
    check("git switch -qc topic", "main", "");
}

#[test]
fn local_main_may_be_behind_or_ahead() {
    let topic = "git switch -qc topic; save t";
    check(&format!("save m; {CLONE} {topic}; git branch -f main main~"), "origin/main", "t");
    check(&format!("{CLONE} save m; {topic}"), "main", "t");
}

#[test]
fn a_fork_starts_from_upstream() {
    let fork = "git clone -q ../origin ../up; (cd ../up; save u); git remote add -f upstream ../up";
    check(&format!("{CLONE} {fork}; git switch -qc t upstream/main; save t"), "upstream/main", "t");
}

#[test]
fn the_remotes_head_names_the_trunk() {
    check(&format!("git branch -m next; {CLONE} git switch -qc topic; save t"), "next", "t");
}

#[test]
fn the_default_branch_is_compared_with_its_upstream() {
    check(&format!("{CLONE} save m"), "origin/main", "m");
    assert_fails!(base(&Sandbox::new("git branch master; save m"), None), Error::NoBase { .. });
}

#[test]
fn a_stacked_branch_starts_at_its_nearest_parent() {
    check(STACK, "parent", "t1");
    check(&format!("{STACK} git switch -qc top; save u"), "topic", "u");
    let moved_on = format!("{STACK} git switch -q parent; save p3; git switch -q topic;");
    check(&moved_on, "parent", "t1");
    check(&format!("{moved_on} git rebase -q parent; save t2"), "parent", "t1 t2");
    check(&format!("{moved_on} git merge -q --no-edit parent"), "parent", "t1");
}

#[test]
fn a_child_or_a_backup_is_no_parent() {
    let topic = "git switch -qc topic; save t1;";
    let child = "git switch -qc child; save c; git switch -q topic;";
    check(&format!("{topic} {child}"), "main", "t1");
    check(&format!("{topic} {child} save t2"), "main", "t1 t2");
    check(&format!("{topic} git branch safety; save t2"), "main", "t1 t2");
    check(
        &format!("{topic} save t2; git branch safety; git commit -q --amend -m t3"),
        "main",
        "t1 t3",
    );
    check(&format!("{STACK} {child} git branch safety; save t2"), "parent", "t1 t2");
}

#[test]
fn its_own_remote_branch_is_no_parent() {
    let topic = "git switch -qc topic; save t1;";
    check(
        &format!("{CLONE} {topic} git push -q origin topic topic:other; save t2"),
        "main",
        "t1 t2",
    );
    check(
        &format!("{topic} git switch -q main; {CLONE} git switch -q topic; save t2"),
        "main",
        "t1 t2",
    );
}

#[test]
fn a_fresh_clone_trusts_only_a_parent_that_is_wholly_behind() {
    let fetch = format!("git switch -q main; {CLONE} git switch -q topic");
    check(&format!("{STACK} git branch backup/topic; save t2; {fetch}"), "origin/parent", "t1 t2");
    let child = "git switch -qc child; save c; git switch -q topic; save t2";
    check(&format!("git switch -qc topic; save t1; {child}; {fetch}"), "main", "t1 t2");
}

#[test]
fn an_explicit_base_is_used_as_given() {
    let s = Sandbox::new(&format!("{STACK} {CLONE} git branch twin HEAD~; git tag twin HEAD~2"));
    for name in ["parent", "HEAD~", "twin"] {
        assert_eq!(base(&s, Some(name)).unwrap().commit, s.sha("HEAD~"), "{name}");
    }
    assert_fails!(base(&s, Some("--all")), Error::UnknownBase { .. });
    s.sh("git switch -q --orphan apart; save x");
    assert_fails!(base(&s, Some("twin")), Error::NoBase { .. });
}

#[test]
fn a_shallow_clone_is_refused_with_a_fetch_command_that_fixes_it() {
    for branches in ["--single-branch", "--no-single-branch"] {
        let s = Sandbox::new(&format!(
            "git switch -qc topic; save t1; save t2; git switch -q main; save m; cd ..
             mv repo origin; git clone -q --depth 1 {branches} -b topic file://$PWD/origin repo"
        ));
        let Err(Error::Shallow { fetch }) = base(&s, None) else { panic!("{branches}") };
        s.sh(&fetch);
        assert_eq!(base(&s, None).unwrap().commit, s.sha("HEAD~2"));
    }
}
