//! `kill -9` of the launcher and of the shim.

use std::io::Read;
use std::path::Path;
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use nix::sys::signal::{SIGKILL, kill};
use rlctl_process::{End, Error, State, StopReason};
use serde_json::Value;

use crate::fixture::{
    Run, UnrelatedProcess, environment, finish, finished, run_dir, shim, signal_shim, wait_until,
};

tests![
    a_run_outlives_its_launcher,
    an_adopted_run_can_be_stopped,
    the_deadline_outlives_the_launcher,
    a_launcher_killed_at_any_instant_neither_loses_nor_repeats_the_run,
    a_shim_killed_at_any_instant_never_hides_a_start,
    a_reused_pid_is_left_alone,
    a_run_from_another_boot_is_left_alone,
    a_living_run_has_no_leftovers;
    only on Linux:
    leftovers_of_a_killed_shim_are_ended,
    leftovers_are_found_without_the_program,
];

/// The main of a launcher process. It prints a line as it begins, and then waits to be killed.
pub fn launcher(root: &Path) -> ExitCode {
    let spec = serde_json::from_slice(&fs::read(root.join("spec")).unwrap()).unwrap();
    println!();
    run_dir(root).launch(&shim(), &spec, b"", &environment()).unwrap().wait().unwrap();
    ExitCode::SUCCESS
}

fn start_launcher(run: &Run) -> Child {
    fs::write(run.file("spec"), serde_json::to_vec(&run.spec).unwrap()).unwrap();
    let mut command = Command::new(env::current_exe().unwrap());
    command.arg("as-launcher").arg(run.root()).env_clear().stdout(Stdio::piped());
    let mut launcher = command.spawn().unwrap();
    launcher.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    launcher
}

fn kill_launcher(mut launcher: Child) {
    launcher.kill().unwrap();
    launcher.wait().unwrap();
}

fn launch_then_kill_launcher(run: &Run) {
    let launcher = start_launcher(run);
    run.pid("ready");
    kill_launcher(launcher);
}

/// Launches the run and kills its shim once the program is on record.
fn launch_then_kill_shim(run: &Run) {
    let launched = run.launch_until_ready();
    wait_until("the start record", || start_record(run)["program"].is_object());
    signal_shim(&launched, SIGKILL);
    assert_eq!(launched.wait().unwrap(), State::Lost);
}

fn start_record(run: &Run) -> Value {
    serde_json::from_slice(&fs::read(run.dir.path().join("shim.start.json")).unwrap()).unwrap()
}

fn set_start_record(run: &Run, record: &Value) {
    fs::write(run.dir.path().join("shim.start.json"), record.to_string()).unwrap();
}

fn a_run_outlives_its_launcher() {
    let run = Run::new("echo before; ready; await go; echo after; exit 7");
    launch_then_kill_launcher(&run);
    assert_eq!(run.dir.state().unwrap(), State::Running);
    run.go();
    assert_eq!(finished(run.dir.wait().unwrap()).code, Some(7));
    assert_eq!(run.stdout(), "before\nafter\n");
}

fn an_adopted_run_can_be_stopped() {
    let run = Run::new("ready; linger");
    launch_then_kill_launcher(&run);
    run.dir.stop(StopReason::Requested).unwrap();
    assert_eq!(finished(run.dir.wait().unwrap()).end, End::Stopped);
}

fn the_deadline_outlives_the_launcher() {
    let mut run = Run::new("ready; linger");
    run.spec.timeout = Duration::from_millis(500);
    launch_then_kill_launcher(&run);
    assert_eq!(finished(run.dir.wait().unwrap()).end, End::TimedOut);
}

fn a_launcher_killed_at_any_instant_neither_loses_nor_repeats_the_run() {
    for step in 0..40 {
        let run = Run::new("echo ran >> tally");
        let launcher = start_launcher(&run);
        thread::sleep(Duration::from_micros(50) * step);
        kill_launcher(launcher);
        let exit = match run.dir.wait().unwrap() {
            State::NotStarted => run.complete(),
            state => finished(state),
        };
        assert_eq!(exit.code, Some(0));
        assert_eq!(fs::read_to_string(run.file("tally")).unwrap(), "ran\n");
    }
}

fn a_shim_killed_at_any_instant_never_hides_a_start() {
    for step in 0..30 {
        let run = Run::new("witness; exec sleep 60");
        let launched = run.launch();
        thread::sleep(Duration::from_micros(200) * step);
        signal_shim(&launched, SIGKILL);
        match launched.wait() {
            Err(Error::ShimFailed { .. }) => assert!(!run.file("witness").exists()),
            state => assert_eq!(state.unwrap(), State::Lost),
        }
        run.dir.end_leftovers().unwrap();
        assert!(!run.file("witness").exists() || !run.has_survivors());
    }
}

fn leftovers_of_a_killed_shim_are_ended() {
    // Each of the three is tied to the run in one way only.
    let run = Run::new(
        r#"witness
        ("$TESTS" as-setsid sh -c "$STUBBORN" by-marker &)
        (env -i sh -c "$STUBBORN" by-session &)
        env -i "$TESTS" as-setsid sh -c "$STUBBORN" by-parent &
        await by-marker by-session by-parent
        exec env -i sh -c "$STAY" ready"#,
    );
    let mut unrelated = UnrelatedProcess::start();
    let other_run = Run::new("ready; await go");
    let other_launched = other_run.launch_until_ready();
    launch_then_kill_shim(&run);
    assert!(run.has_survivors());
    assert!(matches!(run.try_launch(), Err(Error::AlreadyLaunched { .. })));

    run.dir.end_leftovers().unwrap();
    assert!(!run.has_survivors());
    assert_eq!(run.dir.state().unwrap(), State::Lost);
    assert!(unrelated.is_alive());
    other_run.go();
    assert_eq!(finish(other_launched).code, Some(0));
}

fn leftovers_are_found_without_the_program() {
    let run =
        Run::new(r#"witness; "$TESTS" as-setsid sh -c "$STAY" child & await child; ready; wait"#);
    launch_then_kill_shim(&run);
    kill(run.pid("ready"), SIGKILL).unwrap();
    run.dir.end_leftovers().unwrap();
    assert!(!run.has_survivors());
}

fn a_reused_pid_is_left_alone() {
    let run = Run::new("ready; exec sleep 60");
    launch_then_kill_shim(&run);
    let mut unrelated = UnrelatedProcess::start();
    let mut record = start_record(&run);
    for process in ["shim", "program"] {
        record[process]["pid"] = unrelated.pid().into();
        // Start times have a resolution of 10 ms, so the real one might match the other process.
        record[process]["start"] = "1".into();
    }
    set_start_record(&run, &record);
    run.dir.end_leftovers().unwrap();
    assert!(unrelated.is_alive());
}

fn a_run_from_another_boot_is_left_alone() {
    let run = Run::new("witness; ready; exec sleep 60");
    launch_then_kill_shim(&run);
    let record = start_record(&run);
    let mut rebooted = record.clone();
    rebooted["boot"] = "another".into();
    set_start_record(&run, &rebooted);
    run.dir.end_leftovers().unwrap();
    set_start_record(&run, &record);
    assert!(run.has_survivors());
}

fn a_living_run_has_no_leftovers() {
    let run = Run::new("ready; await go");
    let launched = run.launch_until_ready();
    run.dir.end_leftovers().unwrap();
    run.go();
    let exit = finish(launched);
    assert_eq!((exit.end, exit.code), (End::Exited, Some(0)));
}
