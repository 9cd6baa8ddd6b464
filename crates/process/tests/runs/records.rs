//! Folders that another release wrote, or that were damaged. The JSON here is format 1, verbatim.

use std::fs;
use std::time::Duration;

use rlctl_process::{End, Error, Exit, State};

use crate::fixture::Run;

tests![
    an_exit_record_is_read_despite_unknown_fields,
    a_start_record_is_read_despite_unknown_fields,
    a_newer_format_is_refused_by_name,
    a_torn_exit_record_means_lost,
];

const START: &str = r#"{"version":1,"boot":"b","marker":"m","shim":{"pid":10,"start":"5"},
    "program":{"pid":11,"start":"5"},"added":true}"#;

fn abandoned_with(records: &[(&str, &str)]) -> Run {
    let run = Run::new("");
    run.dir.create().unwrap();
    for (name, content) in [("shim.lock", ""), ("shim.start.json", START)].iter().chain(records) {
        fs::write(run.dir.path().join(name), content).unwrap();
    }
    run
}

fn an_exit_record_is_read_despite_unknown_fields() {
    for (kind, end) in [
        ("exited", End::Exited),
        ("timed_out", End::TimedOut),
        ("idle", End::Idle),
        ("output_limit", End::OutputLimit),
        ("stopped", End::Stopped),
        ("answered", End::Answered),
        ("not_started", End::NotStarted { error: "why".into() }),
    ] {
        let record = r#"{"version":1,"end":{"kind":"KIND","error":"why"},"code":3,"signal":null,
            "took":{"secs":2,"nanos":5},"added":[1]}"#;
        let run = abandoned_with(&[("shim.exit.json", &record.replace("KIND", kind))]);
        let exit = Exit { end, code: Some(3), signal: None, took: Duration::new(2, 5) };
        assert_eq!(run.dir.state().unwrap(), State::Finished(exit));
    }
}

fn a_start_record_is_read_despite_unknown_fields() {
    let run = abandoned_with(&[]);
    assert_eq!(run.dir.state().unwrap(), State::Lost);
    run.dir.end_leftovers().unwrap();
}

fn a_newer_format_is_refused_by_name() {
    let run = abandoned_with(&[("shim.exit.json", r#"{"version":2,"end":7}"#)]);
    let error = run.dir.state().unwrap_err();
    assert!(matches!(error, Error::NewerFormat { version: 2, .. }));
    assert!(error.to_string().contains("shim.exit.json"));
}

fn a_torn_exit_record_means_lost() {
    for torn in ["", "    ", "\0\0\0\0", r#"{"version":1,"end":"#] {
        assert_eq!(abandoned_with(&[("shim.exit.json", torn)]).dir.state().unwrap(), State::Lost);
    }
}
