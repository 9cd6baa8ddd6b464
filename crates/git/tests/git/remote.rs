use std::time::Duration;

use rlctl_git::{Destination, Error, PushCommand};

use crate::sandbox::{Sandbox, assert_fails, run};

const ORIGIN: &str = "git clone -q --bare . ../origin.git; git remote add origin ../origin.git";

/// Whether the push of HEAD to `origin`'s `main` passed, and what it printed.
fn push(sandbox: &Sandbox) -> (bool, String) {
    let to = Destination { remote: "origin".into(), branch: "main".into() };
    let command = sandbox.repo().push_command(&sandbox.sha("HEAD"), &to);
    let output = run(&command.program, &command.args, &command.env, &sandbox.path("repo"));
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn a_branch_goes_where_git_would_push_it() {
    let sandbox = Sandbox::new("");
    let steps = [
        ("", None),
        ("git remote add mine u", Some("mine feat")),
        ("git remote add other u", None),
        ("git remote add origin u", Some("origin feat")),
        // As after `git switch -c feat other/main`: the fixes must not land on main.
        (
            "git config branch.feat.remote other; git config branch.feat.merge refs/heads/main",
            Some("other feat"),
        ),
        ("git config push.default upstream", Some("other main")),
        ("git config remote.pushDefault mine", Some("mine feat")),
        ("git config branch.feat.pushRemote origin", Some("origin feat")),
    ];
    for (script, expected) in steps {
        sandbox.sh(script);
        let to = sandbox.repo().remotes().unwrap().destination("feat");
        assert_eq!(
            to.map(|to| format!("{} {}", to.remote, to.branch)).as_deref(),
            expected,
            "{script}"
        );
    }
}

#[test]
fn a_push_refspec_that_leads_elsewhere_is_found() {
    let sandbox = Sandbox::new("git remote add origin u");
    let to = Destination { remote: "origin".into(), branch: "feat".into() };
    // The refspec, and whether it sends the branch somewhere else.
    let cases = [
        ("refs/heads/*:refs/for/*", true),
        ("HEAD:refs/for/main", true),
        ("+feat:other", true),
        ("+refs/heads/*:refs/heads/*", false),
        ("HEAD", false),
        ("refs/heads/main:refs/for/main", false),
        (":", false),
    ];
    for (refspec, diverts) in cases {
        sandbox.sh(&format!("git config remote.origin.push '{refspec}'"));
        let remotes = sandbox.repo().remotes().unwrap();
        assert_eq!(remotes.conflicting_push_refspec("feat", &to), diverts.then_some(refspec));
    }
}

#[test]
fn a_url_is_given_as_written_and_as_rewritten() {
    let sandbox = Sandbox::new(
        "git remote add origin f:o/r; git config url.https://forge.test/.insteadOf f:",
    );
    assert_eq!(
        sandbox.repo().remotes().unwrap().urls("origin"),
        ["f:o/r", "https://forge.test/o/r"]
    );
}

#[test]
fn a_push_runs_the_pre_push_hook() {
    let sandbox = Sandbox::new(&format!("{ORIGIN}; save b"));
    sandbox.script("repo/.git/hooks/pre-push", "test -e ../allowed");
    assert!(matches!(push(&sandbox), (false, output) if !PushCommand::was_behind(&output)));

    sandbox.sh("touch ../allowed");
    assert!(push(&sandbox).0);
    assert!(push(&sandbox).0, "a repeated push succeeds");
}

#[test]
fn a_push_sends_no_tag() {
    let sandbox = Sandbox::new(&format!(
        "{ORIGIN}; save b; git tag -am v v; git config push.followTags true"
    ));
    assert!(push(&sandbox).0);
    let refs = sandbox.sh("git -C ../origin.git for-each-ref --format='%(refname) %(objectname)'");
    assert_eq!(refs, format!("refs/heads/main {}", sandbox.sha("HEAD")));
}

#[test]
fn no_setting_forces_a_push() {
    let sandbox = Sandbox::new(&format!(
        "save theirs; {ORIGIN}; git reset -q --hard HEAD^; save ours
         git config remote.origin.push '+refs/heads/*:refs/heads/*'"
    ));
    assert!(matches!(push(&sandbox), (false, output) if PushCommand::was_behind(&output)));
    assert_eq!(sandbox.sh("git -C ../origin.git log -1 --format=%s main"), "theirs");
}

#[test]
fn a_fetch_changes_only_refs_of_our_own() {
    let sandbox = Sandbox::new(&format!("{ORIGIN}; git -C ../origin.git tag v"));
    let fetch = |ours| {
        sandbox.repo().fetch("origin", &[("refs/heads/main", ours)], Duration::from_secs(60))
    };
    fetch("refs/rlctl/x").unwrap();
    assert_fails!(fetch("refs/heads/x"), Error::InvalidRef { .. });
    assert_eq!(
        sandbox.sh("git for-each-ref --format='%(refname)'"),
        "refs/heads/main\nrefs/rlctl/x"
    );
}
