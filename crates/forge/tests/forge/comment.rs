//! Exactly one comment, whatever happens to the requests.

use rlctl_forge::{Error, MARKER, Posted, Result};

use crate::fixture::{KINDS, body, connect};
use crate::mock::{Fault, Mock, Pull, US};

struct Scene {
    kind: &'static str,
    mock: Mock,
}

impl Scene {
    fn post(&self, text: &str, known: Option<u64>) -> Result<Posted> {
        let forge = connect(self.kind, &self.mock);
        rlctl_forge::post(&*forge, &forge.pull("team/shop", 1)?, &body(text), known)
    }

    fn edit(&self) -> &'static str {
        if self.kind == "github" { "PATCH" } else { "PUT" }
    }

    #[track_caller]
    fn ours_says(&self, text: &str) {
        let state = self.mock.state();
        let ours =
            state.comments.iter().filter(|it| it.author == US && it.body.starts_with(MARKER));
        let ours: Vec<_> = ours.map(|it| it.body.as_str()).collect();
        assert_eq!(ours, [body(text).as_str().trim()], "{}", self.kind);
    }
}

fn on_both(test: impl Fn(&Scene)) {
    for kind in KINDS {
        test(&Scene { kind, mock: Mock::new([Pull::new("team/shop", "fix")]) });
    }
}

#[test]
fn ours_is_found_as_comment_133_and_an_unchanged_body_is_not_written() {
    on_both(|scene| {
        // With a personal token, the user's own comments have our author too.
        (0..132).for_each(|_| drop(scene.mock.state().add(US, &format!("Quoting {MARKER}"))));
        let posts = ["one", "two", "two"].map(|text| scene.post(text, None).unwrap());
        assert_eq!(posts[0], posts[2]);
        scene.ours_says("two");
        assert_eq!((scene.mock.bodies().len(), scene.mock.count(scene.edit())), (133, 1));
    });
}

#[test]
fn a_create_that_is_answered_502_leaves_one_comment_whether_stored_or_not() {
    for (is_carried_out, is_nameless) in [(true, false), (false, false), (true, true)] {
        on_both(|scene| {
            let on = if scene.kind == "github" { "POST /api/v3/repos" } else { "POST" };
            let mut state = scene.mock.state();
            state.faults.push(Fault { is_carried_out, ..Fault::new(on, 502, "") });
            (state.hides_user, state.hides_viewer) = (is_nameless, is_nameless);
            drop(state);
            scene.post("one", None).unwrap();
            scene.ours_says("one");
        });
    }
}

#[test]
fn ours_is_made_again_if_it_was_deleted_before_or_during_an_edit() {
    on_both(|scene| {
        let first = scene.post("one", None).unwrap();
        scene.mock.state().comments.clear();
        scene.post("two", Some(first.id)).unwrap();
        scene.ours_says("two");

        let deleted = Fault { deletes_comments: true, ..Fault::new(scene.edit(), 404, "") };
        scene.mock.state().faults.push(deleted);
        scene.post("three", None).unwrap();
        scene.ours_says("three");
    });
}

#[test]
fn a_strangers_comment_with_the_marker_is_never_edited() {
    for (hides_user, hides_viewer) in [(false, false), (true, false), (true, true)] {
        on_both(|scene| {
            let mut state = scene.mock.state();
            let theirs = state.add(US + 1, body("one").as_str());
            (state.hides_user, state.hides_viewer) = (hides_user, hides_viewer);
            drop(state);
            let first = scene.post("one", None).unwrap();
            let is_nameless = hides_user && (hides_viewer || scene.kind == "gitlab");
            scene.post("two", is_nameless.then_some(first.id)).unwrap();
            scene.ours_says("two");
            assert_eq!(scene.mock.bodies()[0], theirs.body);
        });
    }
}

#[test]
fn one_comment_is_left_when_neither_our_account_nor_an_earlier_post_is_known() {
    on_both(|scene| {
        let mut state = scene.mock.state();
        let theirs = state.add(US + 1, body("theirs").as_str());
        (state.hides_user, state.hides_viewer) = (true, true);
        drop(state);
        assert_eq!(scene.post("one", None).unwrap(), scene.post("two", None).unwrap());
        scene.ours_says("two");
        assert_eq!(scene.mock.bodies()[0], theirs.body);
    });
}

#[test]
fn a_short_rate_limit_is_waited_out_and_a_long_one_is_reported() {
    on_both(|scene| {
        let limits =
            [Fault::new("POST", 429, "retry-after: 0"), Fault::new("/user", 403, "retry-after: 0")];
        scene.mock.state().faults.extend(limits);
        scene.post("one", None).unwrap();
        scene.ours_says("one");

        let used_up = "x-ratelimit-remaining: 0\nx-ratelimit-reset: 18446744073709551615";
        let secondary =
            Fault { message: "a secondary rate limit".into(), ..Fault::new("/user", 403, "") };
        for fault in [Fault::new("/user", 403, used_up), secondary, Fault::new("/user", 429, "")] {
            scene.mock.state().faults.push(fault);
            let error = scene.post("two", None).unwrap_err();
            assert!(matches!(error, Error::RateLimited { .. }), "{error}");
            assert!(error.hint().starts_with("try again in"));
        }
        scene.ours_says("one");
    });
}

#[test]
fn a_forge_that_keeps_failing_is_given_up_and_a_refusal_is_not_repeated() {
    on_both(|scene| {
        scene.mock.state().faults.push(Fault::new("POST", 403, ""));
        assert!(matches!(scene.post("one", None), Err(Error::Denied { .. })));
        scene.mock.state().faults.extend((0..9).map(|_| Fault::new("POST", 500, "")));
        assert!(matches!(scene.post("one", None), Err(Error::Status { status: 500, .. })));
        assert_eq!(scene.mock.count("POST"), 1 + 3);
    });
}
