//! No descendant outlives its run.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

use nix::sys::signal::SIGKILL;
use rlctl_process::{End, State, StopReason};

use crate::fixture::{Run, UnrelatedProcess, finish, finished, wait_until};

tests![
    nothing_survives_a_normal_end,
    nothing_survives_a_cancel,
    nothing_survives_a_timeout;
    only on Linux:
    nothing_survives_a_fork_loop,
    nothing_survives_by_changing_its_pid,
    nothing_hides_behind_an_odd_name,
    descendants_get_term_before_kill,
    nothing_survives_a_full_disk,
];

/// Starts a plain child and three that a signal to the process group would miss. All of them
/// hold the run's stdout open.
#[cfg(target_os = "linux")]
const START_CHILDREN: &str = r#"
    witness
    sh -c "$STAY" plain &
    "$TESTS" as-setsid sh -c "$STAY" session &
    ("$TESTS" as-setsid sh -c "$STAY" orphan &)
    (env -i "$TESTS" as-setsid sh -c "$STUBBORN" stubborn &)
    await plain session orphan stubborn
    ready
"#;

/// An orphan that has left the run's session cannot be found here.
#[cfg(not(target_os = "linux"))]
const START_CHILDREN: &str = r#"
    witness
    sh -c "$STAY" plain &
    (env -i sh -c "$STUBBORN" stubborn &)
    await plain stubborn
    ready
"#;

fn nothing_survives_a_normal_end() {
    let mut unrelated = UnrelatedProcess::start();
    let run = Run::new(&format!("{START_CHILDREN} echo result; exit 3"));
    let launched = run.launch();
    // The record must not appear early, so it is watched rather than the shim.
    wait_until("the end", || run.dir.state().unwrap() != State::Running);
    assert!(!run.has_survivors());
    let exit = finish(launched);
    assert_eq!((exit.end, exit.code), (End::Exited, Some(3)));
    assert_eq!(run.stdout(), "result\n");
    assert!(unrelated.is_alive());
}

fn nothing_survives_a_cancel() {
    let mut unrelated = UnrelatedProcess::start();
    let run = Run::new(&format!("{START_CHILDREN} wait"));
    let other_run = Run::new("ready; await go");
    let launched = run.launch_until_ready();
    let other_launched = other_run.launch_until_ready();
    assert!(run.has_survivors());
    run.dir.stop(StopReason::Requested).unwrap();
    assert_eq!(finished(run.dir.wait().unwrap()).end, End::Stopped);
    assert!(!run.has_survivors());
    assert!(unrelated.is_alive());
    finish(launched);
    other_run.go();
    assert_eq!(finish(other_launched).code, Some(0));
}

fn nothing_survives_a_timeout() {
    let mut run = Run::new(&format!("{START_CHILDREN} wait"));
    run.spec.timeout = Duration::from_millis(300);
    assert_eq!(run.complete().end, End::TimedOut);
    assert!(!run.has_survivors());
}

fn nothing_survives_a_fork_loop() {
    let run = Run::new(
        r#"witness; trap '' TERM; ready
        for _ in $(seq 500); do "$TESTS" as-setsid sleep 60 & sleep 0.005; done"#,
    );
    let launched = run.launch_until_ready();
    run.dir.stop(StopReason::Requested).unwrap();
    assert_eq!(finish(launched).signal, Some(SIGKILL as i32));
    assert!(!run.has_survivors());
}

fn nothing_survives_by_changing_its_pid() {
    let run = Run::new(
        r#"witness; trap '' TERM
        export HOP='[ $0 -gt 0 ] || exec touch exhausted; sh -c "$HOP" $(($0 - 1)) &'
        "$TESTS" as-setsid sh -c "$HOP" 20000"#,
    );
    run.complete();
    assert!(!run.has_survivors());
    assert!(!run.file("exhausted").exists());
}

fn nothing_hides_behind_an_odd_name() {
    let run = Run::new(
        r#"witness
        "$TESTS" as-setsid sh -c 'printf ") Z 1 \377" > /proc/$$/comm; echo $$ > odd; sleep 60; touch slept' &
        await odd"#,
    );
    run.complete();
    assert!(!run.has_survivors());
}

fn descendants_get_term_before_kill() {
    let run = Run::new(
        r#""$TESTS" as-setsid sh -c 'trap "echo tidied; exit" TERM; sleep 60 & echo $$ > child; wait' &
        await child"#,
    );
    run.complete();
    assert_eq!(run.stdout(), "tidied\n");
}

fn nothing_survives_a_full_disk() {
    let run = Run::new(&format!("{START_CHILDREN} await go"));
    let launched = run.launch_until_ready();
    let reserved = run.dir.path().join("shim.exit.draft");
    fs::remove_file(&reserved).unwrap();
    symlink("/dev/full", &reserved).unwrap();
    run.go();
    assert_eq!(launched.wait().unwrap(), State::Lost);
    assert!(!run.has_survivors());
}
