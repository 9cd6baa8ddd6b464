//! What becomes of a branch: it is rewritten, renamed, merged, or its name is used again.

use rlctl_git::{Continuity, Span};

use crate::sandbox::Sandbox;

const TOPIC: &str = "git switch -qc topic; save one 'the first line'; save two 'the second line'";
const MAIN_MOVES: &str = "git switch -q main; save upstream; git switch -q topic";

fn span_of_topic(sandbox: &Sandbox) -> Span {
    Span { base: sandbox.sha("$(git merge-base main topic)"), tip: sandbox.sha("topic") }
}

#[test]
fn a_branch_holds_the_same_work_until_it_is_restarted_or_replaced() {
    let rebase = format!("{MAIN_MOVES}; git rebase -q main");
    let cases = [
        ("save three", Continuity::SameWork),
        ("git commit -q --amend -m reworded", Continuity::SameWork),
        (rebase.as_str(), Continuity::SameWork),
        ("git reset -q --soft main; git commit -qm squashed", Continuity::SameWork),
        ("git reset -q --hard main; save other 'something else'", Continuity::Restarted),
        (
            "git switch -q main; git branch -qD topic; git switch -qc topic; save other",
            Continuity::Replaced,
        ),
    ];
    for (script, expected) in cases {
        let sandbox = Sandbox::new(TOPIC);
        let old = span_of_topic(&sandbox);
        sandbox.sh(script);
        let found = sandbox.repo().continuity("topic", &old, &span_of_topic(&sandbox)).unwrap();
        assert_eq!(found, expected, "{script}");
    }
}

#[test]
fn renames_are_listed_in_their_order() {
    let sandbox = Sandbox::new(&format!("{TOPIC}; git branch -m second; git branch -m a/third"));
    let renames = sandbox.repo().renames().unwrap();
    let names: Vec<_> =
        renames.iter().map(|rename| (rename.from.as_str(), rename.to.as_str())).collect();
    assert_eq!(names, [("topic", "second"), ("second", "a/third")]);
}

#[test]
fn a_branch_is_merged_once_main_has_all_of_its_work() {
    let cases = [
        ("true", false),
        (MAIN_MOVES, false),
        ("git switch -q main; git merge -q topic", true),
        ("git switch -q main; save upstream; git merge -q --no-edit topic", true),
        ("git switch -q main; git merge -q --squash topic; git commit -qm squashed", true),
        ("git switch -q main; save upstream; git cherry-pick topic~", false),
        ("git switch -q main; save upstream; git switch -q topic; git reset -q --hard main", false),
    ];
    for (script, expected) in cases {
        let sandbox = Sandbox::new(TOPIC);
        let base = sandbox.sha("main");
        sandbox.sh(script);
        let repo = sandbox.repo();
        let is_merged = repo.is_merged(&repo.all_branches().unwrap(), "topic", "main", &base);
        assert_eq!(is_merged.unwrap(), expected, "{script}");
    }
}
