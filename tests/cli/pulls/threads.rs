//! `--threads` without `--until-green`, and `--inline`.

use super::green::run_ci;
use super::scene;
use crate::world::{column, exit};

#[test]
fn a_fix_gets_its_reply_only_once_it_is_pushed() {
    let (world, mock) = scene("github", "BUG alpha\n");
    run_ci(&world, &mock, 0);
    mock.state().open_thread("lintbot", "app.txt", 2, "BUG alpha");
    let result = world.run(&["--threads", "--comment", "--bot", "lintbot"]);
    assert_eq!(column(&result["findings"][0]["sources"], "kind"), ["reviewer", "thread"]);
    assert_eq!(column(&result["findings"], "status"), ["fixed"]);
    assert_eq!(mock.state().replies(0), [""; 0]);

    world.rlctl(&["push"]).exits(0);
    world.rlctl(&["comment"]).exits(0);
    let head = world.git(&["rev-parse", "HEAD"]);
    assert_eq!(mock.state().replies(0), [format!("Fixed in {}.", &head[..10])]);
}

#[test]
fn without_comment_nothing_is_posted_and_another_machine_judges_a_thread_again_but_does_not_reply()
{
    let (mut world, mock) = scene("gitlab", "fine\n");
    mock.state().open_thread("colleague", "app.txt", 2, "FALSE beta");
    world.run(&["--threads"]);
    assert_eq!(mock.count("POST"), 0);
    world.rlctl(&["comment"]).exits(0);

    let triages = world.calls("triage").len();
    world.rlctl(&["daemon", "stop"]).exits(0);
    world.write("../elsewhere/config.toml", world.read("../state/config.toml"));
    world.set_env("RLCTL_HOME", world.root.join("elsewhere").display());
    world.run(&["--threads", "--comment"]);
    assert_eq!((world.calls("triage").len(), mock.state().replies(0).len()), (2 * triages, 1));
}

#[test]
fn findings_on_added_lines_are_posted_inline_once() {
    for kind in ["github", "gitlab"] {
        let (world, mock) = scene(kind, "BUG alpha\nBUG beta\n");
        run_ci(&world, &mock, 0);
        world.script("review", r#"report "$(markers; finding 'In old code' check.sh 1)""#);
        world.rlctl(&["review", "--comment", "--inline"]).exits(exit::FINDINGS_REMAIN);
        world.run(&["--no-fix", "--comment", "--inline"]);

        let state = mock.state();
        let places: Vec<_> =
            state.threads.iter().map(|thread| (&*thread.path, thread.line)).collect();
        assert_eq!(places, [("app.txt", 2), ("app.txt", 3)], "{kind}");
        assert_eq!(state.reviews, usize::from(kind == "github"));
        // The review and the loop each have their own summary.
        assert_eq!(state.comments.len(), 2);
        assert!(state.comments.iter().all(|comment| comment.body.contains("In old code")));
    }
}

#[test]
fn inline_comments_wait_until_the_reviewed_code_is_pushed() {
    let (world, mock) = scene("github", "fine\n");
    run_ci(&world, &mock, 0);
    world.write("app.txt", "start\nBUG alpha\n").commit("Not pushed");
    world.rlctl(&["review", "--comment", "--inline"]).says("push the branch");
    assert_eq!((mock.bodies().len(), mock.count("/reviews")), (1, 0));

    world.git(&["push", "-q", "origin", "feat"]);
    world.rlctl(&["comment", "1"]).exits(0);
    assert_eq!((mock.bodies().len(), mock.count("/reviews")), (1, 1));
}

#[test]
fn the_configs_comment_does_not_make_a_review_post() {
    let (world, mock) = scene("github", "fine\n");
    world.write(
        "../state/config.toml",
        format!("comment = true\n{}", world.read("../state/config.toml")),
    );
    world.rlctl(&["review"]).exits(0);
    assert_eq!(mock.count("POST"), 0);
}
