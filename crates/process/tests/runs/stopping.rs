//! Limits and stop requests.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

use nix::sys::signal::{SIGHUP, SIGINT, SIGSTOP, SIGTERM, kill};
use rlctl_process::{End, Signal, StopReason, StopSignal};

use crate::fixture::{Run, finish, signal_shim};

tests![
    a_silent_program_hits_the_idle_limit,
    a_program_that_keeps_printing_hits_the_timeout,
    endless_output_cuts_the_grace_period_short,
    the_output_limit_applies_to_a_program_that_exits_at_once,
    a_stopped_program_gets_to_report,
    stop_signals_escalate_in_order,
    a_suspended_program_is_woken_to_stop,
    the_first_reason_counts,
    a_stop_before_the_launch_keeps_the_program_from_starting,
    a_stop_right_after_the_launch_is_never_lost,
    a_stop_after_the_end_changes_nothing,
    a_stop_arrives_when_its_file_cannot_be_created,
    signals_to_the_shim_stop_the_run,
];

/// A stop signal with an unlimited grace period.
fn with_unlimited_grace(signal: Signal) -> StopSignal {
    StopSignal { signal, grace: Duration::MAX }
}

fn a_silent_program_hits_the_idle_limit() {
    let mut run = Run::new("echo hello; linger");
    run.spec.idle_timeout = Some(Duration::from_millis(50));
    assert_eq!(run.complete().end, End::Idle);
}

fn a_program_that_keeps_printing_hits_the_timeout() {
    let mut run = Run::new("while :; do echo chatter >&2; sleep 0.01; done");
    run.spec.idle_timeout = Some(Duration::from_millis(1000));
    run.spec.timeout = Duration::from_millis(1300);
    assert_eq!(run.complete().end, End::TimedOut);
}

fn endless_output_cuts_the_grace_period_short() {
    let mut run = Run::new(
        "trap '' INT; for _ in $(seq 300); do head -c 1000000 /dev/zero; sleep 0.005; done",
    );
    run.spec.output_limit = 1000;
    run.spec.stop = vec![with_unlimited_grace(Signal::Int)];
    let exit = run.complete();
    assert_eq!((exit.end, exit.signal), (End::OutputLimit, Some(SIGTERM as i32)));
}

fn the_output_limit_applies_to_a_program_that_exits_at_once() {
    for (limit, end) in [(3, End::OutputLimit), (4, End::Exited)] {
        let mut run = Run::new("echo a; echo b >&2");
        run.spec.output_limit = limit;
        assert_eq!(run.complete().end, end);
    }
}

fn a_stopped_program_gets_to_report() {
    for (reason, end) in
        [(StopReason::Requested, End::Stopped), (StopReason::Answered, End::Answered)]
    {
        let mut run = Run::new("trap 'echo cost; exit 0' INT; sleep 60 & ready; wait");
        run.spec.stop = vec![with_unlimited_grace(Signal::Int), with_unlimited_grace(Signal::Term)];
        let launched = run.launch_until_ready();
        run.dir.stop(reason).unwrap();
        let exit = finish(launched);
        assert_eq!((exit.end, exit.code), (end, Some(0)));
        assert_eq!(run.stdout(), "cost\n");
    }
}

fn stop_signals_escalate_in_order() {
    let mut run = Run::new(
        "trap 'echo int' INT; trap 'echo term; exit 5' TERM; sleep 60 & ready; wait; wait",
    );
    let with_short_grace = StopSignal { signal: Signal::Int, grace: Duration::from_millis(50) };
    run.spec.stop = vec![with_short_grace, with_unlimited_grace(Signal::Term)];
    let launched = run.launch_until_ready();
    run.dir.stop(StopReason::Requested).unwrap();
    assert_eq!(finish(launched).code, Some(5));
    assert_eq!(run.stdout(), "int\nterm\n");
}

fn a_suspended_program_is_woken_to_stop() {
    let mut run = Run::new("trap 'exit 5' INT; sleep 60 & ready; wait");
    run.spec.stop = vec![StopSignal { signal: Signal::Int, grace: Duration::from_secs(10) }];
    let launched = run.launch_until_ready();
    kill(run.pid("ready"), SIGSTOP).unwrap();
    run.dir.stop(StopReason::Requested).unwrap();
    let exit = finish(launched);
    assert_eq!(exit.code, Some(5));
}

fn the_first_reason_counts() {
    let mut run = Run::new("trap 'echo $$ > asked; await go; exit' INT; sleep 60 & ready; wait");
    run.spec.stop = vec![with_unlimited_grace(Signal::Int)];
    let launched = run.launch_until_ready();
    run.dir.stop(StopReason::Answered).unwrap();
    run.pid("asked");
    run.dir.stop(StopReason::Requested).unwrap();
    run.go();
    assert_eq!(finish(launched).end, End::Answered);
}

fn a_stop_before_the_launch_keeps_the_program_from_starting() {
    let run = Run::new("echo ran");
    run.dir.stop(StopReason::Requested).unwrap();
    let exit = run.complete();
    assert_eq!((exit.end, exit.code, exit.signal), (End::Stopped, None, None));
    assert_eq!(run.stdout(), "");
}

fn a_stop_right_after_the_launch_is_never_lost() {
    for step in 0..20 {
        let run = Run::new("exec sleep 60");
        let launched = run.launch();
        // Spreads the request over the shim's start-up.
        std::thread::sleep(Duration::from_micros(200) * step);
        run.dir.stop(StopReason::Requested).unwrap();
        assert_eq!(finish(launched).end, End::Stopped);
    }
}

fn a_stop_after_the_end_changes_nothing() {
    let run = Run::new("");
    run.complete();
    let before = run.dir.state().unwrap();
    run.dir.stop(StopReason::Requested).unwrap();
    run.dir.stop(StopReason::Requested).unwrap();
    assert_eq!(run.dir.state().unwrap(), before);
}

fn a_stop_arrives_when_its_file_cannot_be_created() {
    let run = Run::new("ready; linger");
    let launched = run.launch_until_ready();
    // Creating a file through a link into a missing folder fails, as it would on a full disk.
    let request = run.dir.path().join("shim.stop.requested");
    symlink(run.file("absent/file"), &request).unwrap();
    run.dir.stop(StopReason::Requested).unwrap();
    assert_eq!(finish(launched).end, End::Stopped);
    assert!(!fs::exists(request).unwrap());
}

fn signals_to_the_shim_stop_the_run() {
    for signal in [SIGTERM, SIGINT, SIGHUP] {
        let run = Run::new("witness; sleep 60 & ready; wait");
        let launched = run.launch_until_ready();
        signal_shim(&launched, signal);
        assert_eq!(finish(launched).end, End::Stopped);
        assert!(!run.has_survivors());
    }
}
