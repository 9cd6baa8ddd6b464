//! Exactly one comment, whatever happens to the requests.

use rlctl_forge::{Error, MARKER, Posted, Result};

use crate::fixture::{KINDS, body, connect};
use crate::mock::{Fault, Mock, Pull, US};

struct Fixture {
    kind: &'static str,
    mock: Mock,
}

impl Fixture {
    fn post(&self, text: &str, known: Option<u64>) -> Result<Posted> {
        let forge = connect(self.kind, &self.mock);
        rlctl_forge::post(&*forge, &forge.pull("team/shop", 1)?, &body(text), known)
    }

    fn edit_method(&self) -> &'static str {
        if self.kind == "github" { "PATCH" } else { "PUT" }
    }

    #[track_caller]
    fn assert_our_comment(&self, text: &str) {
        let state = self.mock.state();
        let ours = state
            .comments
            .iter()
            .filter(|comment| comment.author == US && comment.body.starts_with(MARKER));
        let ours: Vec<_> = ours.map(|comment| comment.body.as_str()).collect();
        assert_eq!(ours, [body(text).as_str().trim()], "{}", self.kind);
    }
}

fn on_both_forges(test: impl Fn(&Fixture)) {
    for kind in KINDS {
        test(&Fixture { kind, mock: Mock::new([Pull::new("team/shop", "fix")]) });
    }
}

#[test]
fn our_comment_is_found_on_a_later_page() {
    on_both_forges(|fixture| {
        // With a personal token, the user's own comments have our author too.
        (0..132).for_each(|_| drop(fixture.mock.state().add(US, &format!("Quoting {MARKER}"))));
        let first = fixture.post("one", None).unwrap();
        assert_eq!(fixture.post("two", None).unwrap(), first);
        fixture.assert_our_comment("two");
        assert_eq!(fixture.mock.bodies().len(), 133);
        assert_eq!(fixture.mock.count(fixture.edit_method()), 1);
    });
}

#[test]
fn an_unchanged_body_is_not_written_again() {
    on_both_forges(|fixture| {
        let first = fixture.post("one", None).unwrap();
        assert_eq!(fixture.post("one", None).unwrap(), first);
        fixture.assert_our_comment("one");
        assert_eq!(fixture.mock.count(fixture.edit_method()), 0);
    });
}

#[test]
fn a_create_that_is_answered_502_leaves_one_comment_whether_stored_or_not() {
    for (is_carried_out, is_account_unknown) in [(true, false), (false, false), (true, true)] {
        on_both_forges(|fixture| {
            let on = if fixture.kind == "github" { "POST /api/v3/repos" } else { "POST" };
            let mut state = fixture.mock.state();
            state.faults.push(Fault { is_carried_out, ..Fault::new(on, 502, "") });
            state.hides_user = is_account_unknown;
            state.hides_viewer = is_account_unknown;
            drop(state);
            fixture.post("one", None).unwrap();
            fixture.assert_our_comment("one");
        });
    }
}

#[test]
fn ours_is_made_again_if_it_was_deleted_before_or_during_an_edit() {
    on_both_forges(|fixture| {
        let first = fixture.post("one", None).unwrap();
        fixture.mock.state().comments.clear();
        fixture.post("two", Some(first.id)).unwrap();
        fixture.assert_our_comment("two");

        let deleted =
            Fault { deletes_comments: true, ..Fault::new(fixture.edit_method(), 404, "") };
        fixture.mock.state().faults.push(deleted);
        fixture.post("three", None).unwrap();
        fixture.assert_our_comment("three");
    });
}

#[test]
fn a_strangers_comment_with_the_marker_is_never_edited() {
    for (hides_user, hides_viewer) in [(false, false), (true, false), (true, true)] {
        on_both_forges(|fixture| {
            let mut state = fixture.mock.state();
            let theirs = state.add(US + 1, body("one").as_str());
            state.hides_user = hides_user;
            state.hides_viewer = hides_viewer;
            drop(state);
            let first = fixture.post("one", None).unwrap();
            let is_account_unknown = hides_user && (hides_viewer || fixture.kind == "gitlab");
            fixture.post("two", is_account_unknown.then_some(first.id)).unwrap();
            fixture.assert_our_comment("two");
            assert_eq!(fixture.mock.bodies()[0], theirs.body);
        });
    }
}

#[test]
fn one_comment_is_left_when_neither_our_account_nor_an_earlier_post_is_known() {
    on_both_forges(|fixture| {
        let mut state = fixture.mock.state();
        let theirs = state.add(US + 1, body("theirs").as_str());
        state.hides_user = true;
        state.hides_viewer = true;
        drop(state);
        assert_eq!(fixture.post("one", None).unwrap(), fixture.post("two", None).unwrap());
        fixture.assert_our_comment("two");
        assert_eq!(fixture.mock.bodies()[0], theirs.body);
    });
}

#[test]
fn a_short_rate_limit_is_waited_out() {
    on_both_forges(|fixture| {
        let limits =
            [Fault::new("POST", 429, "retry-after: 0"), Fault::new("/user", 403, "retry-after: 0")];
        fixture.mock.state().faults.extend(limits);
        fixture.post("one", None).unwrap();
        fixture.assert_our_comment("one");
    });
}

#[test]
fn a_long_rate_limit_is_reported() {
    on_both_forges(|fixture| {
        fixture.post("one", None).unwrap();
        let used_up = "x-ratelimit-remaining: 0\nx-ratelimit-reset: 18446744073709551615";
        let secondary =
            Fault { message: "a secondary rate limit".into(), ..Fault::new("/user", 403, "") };
        for fault in [Fault::new("/user", 403, used_up), secondary, Fault::new("/user", 429, "")] {
            fixture.mock.state().faults.push(fault);
            let error = fixture.post("two", None).unwrap_err();
            assert!(matches!(error, Error::RateLimited { .. }), "{error}");
            assert!(error.hint().starts_with("try again in"));
        }
        fixture.assert_our_comment("one");
    });
}

#[test]
fn a_denied_request_is_not_retried() {
    on_both_forges(|fixture| {
        fixture.mock.state().faults.push(Fault::new("POST", 403, ""));
        assert!(matches!(fixture.post("one", None), Err(Error::Denied { .. })));
        assert_eq!(fixture.mock.count("POST"), 1);
    });
}

#[test]
fn a_server_error_is_returned_after_three_tries() {
    on_both_forges(|fixture| {
        fixture.mock.state().faults.extend((0..9).map(|_| Fault::new("POST", 500, "")));
        assert!(matches!(fixture.post("one", None), Err(Error::Status { status: 500, .. })));
        assert_eq!(fixture.mock.count("POST"), 3);
    });
}
