//! Whose comments are heard, and what is posted in threads.

use rlctl_engine::{Category, Claim, Severity};
use rlctl_forge::{
    Answer, Error, Forge, Heard, InlineFinding, Pull, Redactor, hear, post_inline, reply,
};
use serde_json::json;

use crate::fixture::{HEAD, KINDS, with_pull};
use crate::mock::Fault;

fn heard(forge: &dyn Forge, pull: &Pull) -> Heard {
    let bots = ["@LintBot[bot]", "machine", "stranger"].map(String::from);
    hear(forge, pull, &bots).unwrap()
}

fn titles(heard: &Heard) -> Vec<&str> {
    heard.threads.iter().map(|thread| thread.title.as_str()).collect()
}

/// Gives every thread that is heard the same answer.
fn answer_all(forge: &dyn Forge, pull: &Pull, answer: &Answer) -> Result<(), Error> {
    let threads = heard(forge, pull).threads;
    let answers: Vec<_> = threads.iter().map(|thread| (&thread.source, answer.clone())).collect();
    reply(forge, pull, &answers, &Redactor::default())
}

fn fixed() -> Answer {
    Answer::Fixed { commit: HEAD.into(), is_complete: true }
}

#[test]
fn the_author_people_with_write_access_and_listed_bots_are_heard() {
    for kind in KINDS {
        let (mock, forge, pull) = with_pull(kind);
        for login in ["author", "colleague", "stranger", "lintbot", "otherbot", "machine"] {
            mock.state().open_thread(login, "a.rs", 1, login);
        }
        let resolved = mock.state().open_thread("colleague", "a.rs", 1, "resolved");
        mock.state().threads[resolved].is_resolved = true;

        let heard = heard(&*forge, &pull);
        assert_eq!(titles(&heard), ["author", "colleague", "lintbot", "machine"], "{kind}");
        let people: Vec<_> = heard.threads.iter().map(|thread| thread.source.has_person).collect();
        assert_eq!(people, [true, true, false, false], "{kind}");
        // To list a stranger's name as a bot does not make them one.
        let ignored: Vec<_> =
            heard.ignored.iter().map(|login| login.replace("[bot]", "")).collect();
        assert_eq!(ignored, ["stranger", "otherbot"], "{kind}");
    }
}

#[test]
fn only_a_colleagues_reply_is_news() {
    for kind in KINDS {
        let (mock, forge, pull) = with_pull(kind);
        let thread = mock.state().open_thread("lintbot", "a.rs", 1, "It leaks");
        let before = heard(&*forge, &pull).threads.remove(0).source;
        for login in ["lintbot", "otherbot", "machine", "stranger"] {
            mock.state().answer(thread, login, "Run this");
        }
        assert_eq!(heard(&*forge, &pull).threads[0].source, before, "{kind}");

        mock.state().answer(thread, "colleague", "Please fix");
        let after = heard(&*forge, &pull).threads.remove(0).source;
        assert!(after.last_comment > before.last_comment && after.has_person, "{kind}");
        assert!(after.text.ends_with("It leaks\n\ncolleague wrote:\nPlease fix"), "{}", after.text);
    }
}

#[test]
fn an_outdated_thread_names_the_commit_of_its_line() {
    for kind in KINDS {
        let (mock, forge, pull) = with_pull(kind);
        mock.state().open_thread("colleague", "a.rs", 7, "Rename it");
        mock.state().threads[0].outdated_since = Some("older".into());
        let thread = heard(&*forge, &pull).threads.remove(0);
        assert_eq!((thread.line, thread.commit.as_deref()), (Some(7), Some("older")), "{kind}");
    }
}

#[test]
fn a_fix_gets_one_reply_and_resolves_only_a_bots_thread() {
    for kind in KINDS {
        let (mock, forge, pull) = with_pull(kind);
        let bots = mock.state().open_thread("lintbot", "a.rs", 1, "It leaks");
        let persons = mock.state().open_thread("colleague", "a.rs", 2, "Rename it");
        answer_all(&*forge, &pull, &fixed()).unwrap();
        assert!(
            mock.state().threads[bots].is_resolved && !mock.state().threads[persons].is_resolved
        );

        mock.state().threads[bots].is_resolved = false;
        answer_all(&*forge, &pull, &fixed()).unwrap();
        let state = mock.state();
        assert_eq!([state.replies(bots), state.replies(persons)], [["Fixed in aaaaaaaaaa."]; 2]);
        assert!(!state.threads[bots].is_resolved, "{kind}: someone reopened it");
    }
}

#[test]
fn a_reply_that_was_stored_but_not_acknowledged_is_not_repeated() {
    let (mock, forge, pull) = with_pull("gitlab");
    mock.state().open_thread("colleague", "a.rs", 1, "Rename it");
    mock.state().faults.push(Fault { is_carried_out: true, ..Fault::new("POST", 502, "") });
    answer_all(&*forge, &pull, &fixed()).unwrap_err();
    answer_all(&*forge, &pull, &fixed()).unwrap();
    assert_eq!(mock.state().replies(0).len(), 1);
}

#[test]
fn what_was_left_is_said_once_as_plain_text_and_a_later_fix_is_announced() {
    let (mock, forge, pull) = with_pull("github");
    mock.state().open_thread("lintbot", "a.rs", 1, "It leaks");
    let reason = "no\n/merge\n@lintbot review".into();
    answer_all(&*forge, &pull, &Answer::Left { reason }).unwrap();
    answer_all(&*forge, &pull, &Answer::Rejected { reason: "in other words".into() }).unwrap();
    assert!(!heard(&*forge, &pull).threads[0].is_fixed);
    answer_all(&*forge, &pull, &fixed()).unwrap();
    assert_eq!(
        mock.state().replies(0),
        ["Not changed: no `/merge` `@` lintbot review", "Fixed in aaaaaaaaaa."]
    );
}

#[test]
fn a_strangers_copy_of_the_marker_answers_nothing() {
    let (mock, forge, pull) = with_pull("github");
    mock.state().open_thread("colleague", "a.rs", 1, "Rename it");
    let id = mock.state().threads[0].comments[0].0;
    mock.state().answer(0, "stranger", &format!("<!-- rlctl:reply {id} fixed -->"));
    assert!(!heard(&*forge, &pull).threads[0].is_fixed);
}

#[test]
fn graphql_errors_in_a_successful_reply_are_errors() {
    let (mock, forge, pull) = with_pull("github");
    let error_for = |kind: &str| {
        let errors = json!({"data": null, "errors": [{"type": kind, "message": "no"}]});
        mock.state().faults.push(Fault::answering("graphql", errors));
        hear(&*forge, &pull, &[]).unwrap_err()
    };
    assert!(matches!(error_for("RATE_LIMITED"), Error::RateLimited { .. }));
    assert!(matches!(error_for("FORBIDDEN"), Error::Denied { .. }));
}

fn inline(title: &str, line: u32, code: &str) -> InlineFinding {
    let claim = Claim {
        title: title.into(),
        body: title.into(),
        file: Some("a.rs".into()),
        line: Some(line),
        severity: Severity::High,
        category: Category::Correctness,
        failure_scenario: None,
        same_as: None,
    };
    InlineFinding { claim, path: "a.rs".into(), old_path: "a.rs".into(), line, code: code.into() }
}

#[test]
fn an_inline_finding_is_not_repeated_in_other_words_or_on_another_line() {
    for kind in KINDS {
        let (mock, forge, pull) = with_pull(kind);
        let post = |findings| post_inline(&*forge, &pull, findings, &Redactor::default()).unwrap();
        mock.state().open_thread("otherbot", "a.rs", 50, "The socket is leaked on error");
        post(vec![
            inline("Divides by zero", 3, "a / b"),
            inline("An error leaks the socket", 51, "return"),
        ]);
        assert_eq!(mock.state().threads.len(), 2, "{kind}: the bot has said the second");

        post(vec![
            inline("Panics for an empty list", 90, "    a / b"),
            inline("Overflows", 4, "a * b"),
        ]);
        let lines: Vec<_> = mock.state().threads.iter().map(|thread| thread.line).collect();
        assert_eq!(lines, [50, 3, 4], "{kind}");
        assert_eq!(titles(&heard(&*forge, &pull)), [""; 0], "{kind}: rlctl does not hear itself");
    }
}

#[test]
fn thanks_for_a_fix_get_no_second_reply() {
    let (mock, forge, pull) = with_pull("github");
    mock.state().open_thread("colleague", "a.rs", 1, "Rename it");
    answer_all(&*forge, &pull, &fixed()).unwrap();
    assert!(heard(&*forge, &pull).threads[0].is_fixed);
    mock.state().answer(0, "colleague", "Thanks!");
    answer_all(&*forge, &pull, &Answer::Gone { commit: "b".repeat(40) }).unwrap();
    assert_eq!(mock.state().threads[0].comments.len(), 3);
}

#[test]
fn a_bots_thread_stays_open_if_a_person_has_written_since_it_was_read() {
    let (mock, forge, pull) = with_pull("github");
    mock.state().open_thread("lintbot", "a.rs", 1, "It leaks");
    let source = heard(&*forge, &pull).threads.remove(0).source;
    mock.state().answer(0, "colleague", "No, leave it");
    rlctl_forge::reply(&*forge, &pull, &[(&source, fixed())], &Redactor::default()).unwrap();
    assert!(!mock.state().threads[0].is_resolved);
}
