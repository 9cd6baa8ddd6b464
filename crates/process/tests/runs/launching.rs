//! What a program is given, and what is recorded of it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use nix::sys::signal::kill;
use nix::unistd::Pid;
use rlctl_process::{End, Error, MARKER_VARIABLE, Shim, State};

use crate::fixture::{Run, finish, finished, shim};

tests![
    input_output_and_exit_code_are_kept,
    output_can_be_merged,
    any_fatal_signal_is_recorded,
    flooding_stderr_before_reading_a_large_input_finishes,
    the_program_gets_only_the_given_environment,
    the_environment_is_not_written_to_disk,
    a_program_that_cannot_start_says_why,
    a_broken_shim_leaves_the_folder_launchable,
    the_shim_refuses_to_run_by_hand,
    a_folder_runs_only_once,
    observers_disturb_neither_each_other_nor_a_launch,
    huge_limits_do_not_overflow,
    the_folder_is_private;
    only on Linux:
    signals_start_at_their_defaults,
    the_program_has_its_own_group_in_the_shims_session,
    the_program_does_not_inherit_the_lock,
];

fn input_output_and_exit_code_are_kept() {
    let mut run = Run::new("ready; await go; cat; echo warning >&2; exit 7");
    run.stdin = b"prompt".into();
    assert_eq!(run.dir.state().unwrap(), State::NotStarted);

    assert_eq!(run.dir.last_output(), None);

    let launched = run.launch_until_ready();
    let shim = launched.pid();
    assert_eq!(run.dir.state().unwrap(), State::Running);
    let silent_since = run.dir.last_output().unwrap();
    if cfg!(target_os = "linux") {
        assert!(
            fs::read(format!("/proc/{shim}/cmdline")).unwrap().starts_with(b"rlctl\0as-shim\0")
        );
    }

    run.go();
    let exit = finish(launched);
    assert_eq!((&exit.end, exit.code, exit.signal), (&End::Exited, Some(7), None));
    assert_eq!(run.dir.state().unwrap(), State::Finished(exit));
    assert_eq!(run.stdout(), "prompt");
    assert_eq!(fs::read_to_string(run.dir.stderr_path()).unwrap(), "warning\n");
    assert!(run.dir.last_output().unwrap() >= silent_since);
    assert!(kill(Pid::from_raw(shim.cast_signed()), None).is_err(), "the shim is a zombie");
}

fn output_can_be_merged() {
    let mut run = Run::new("echo 1; echo 2 >&2; echo 3");
    run.spec.merge_output = true;
    run.complete();
    assert_eq!(run.stdout(), "1\n2\n3\n");
    assert_eq!(fs::read(run.dir.stderr_path()).unwrap(), b"");
}

fn any_fatal_signal_is_recorded() {
    // 40 is a real-time signal.
    // macOS has no real-time signals, such as 40.
    let is_known = |number: &i32| *number < 32 || cfg!(target_os = "linux");
    for signal in [9, 40].into_iter().filter(is_known) {
        let exit = Run::new(&format!("kill -{signal} $$")).complete();
        assert_eq!((exit.end, exit.code, exit.signal), (End::Exited, None, Some(signal)));
    }
}

fn flooding_stderr_before_reading_a_large_input_finishes() {
    let mut run = Run::new("head -c 2000000 /dev/zero >&2; wc -c");
    run.stdin = vec![b'x'; 1_000_000];
    run.complete();
    assert_eq!(run.stdout().trim(), "1000000");
}

fn the_program_gets_only_the_given_environment() {
    let mut run = Run::new("");
    run.spec.program = "env".into();
    run.spec.args = Vec::new();
    run.env.insert("TOKEN".into(), "made=up".into());
    run.complete();

    let stdout = run.stdout();
    let (marker, given): (Vec<_>, Vec<_>) =
        stdout.lines().partition(|line| line.starts_with(MARKER_VARIABLE));
    assert_eq!(given, ["PATH=/usr/bin:/bin", "TOKEN=made=up"]);
    assert_eq!(marker.len(), 1);
}

fn the_environment_is_not_written_to_disk() {
    let mut run = Run::new("");
    run.env.insert("TOKEN".into(), "made=up".into());
    run.complete();
    for entry in fs::read_dir(run.dir.path()).unwrap() {
        let path = entry.unwrap().path();
        if path.is_file() {
            assert!(!fs::read_to_string(&path).unwrap().contains("made=up"), "{path:?}");
        }
    }
}

fn signals_start_at_their_defaults() {
    let mut run = Run::new("");
    run.spec.program = "grep".into();
    run.spec.args = ["-E", "^Sig(Blk|Ign)", "/proc/self/status"].map(String::from).into();
    let this = std::env::current_exe().unwrap().to_str().unwrap().to_owned();
    let shim = Shim {
        program: "/usr/bin/env".into(),
        args: ["--ignore-signal", "--block-signal", &this, "as-shim"].map(String::from).into(),
    };
    finish(run.dir.launch(&shim, &run.spec, b"", &run.env).unwrap());

    // glibc keeps signals 32 and 33 for itself, and lets nobody reset them.
    let reserved = 0b11 << 31;
    let sets: Vec<u64> = run
        .stdout()
        .lines()
        .map(|line| u64::from_str_radix(line.split_once('\t').unwrap().1, 16).unwrap() & !reserved)
        .collect();
    assert_eq!(sets, [0, 0]);
}

fn the_program_has_its_own_group_in_the_shims_session() {
    let run = Run::new("ready; cut -d ' ' -f 5,6 /proc/$$/stat");
    let launched = run.launch();
    let shim = launched.pid();
    finish(launched);
    assert_eq!(run.stdout(), format!("{} {shim}\n", run.pid("ready")));
}

fn the_program_does_not_inherit_the_lock() {
    let run = Run::new("ls -l /proc/$$/fd");
    run.complete();
    assert!(run.stdout().contains("stdin") && !run.stdout().contains("shim."), "{}", run.stdout());
}

fn a_program_that_cannot_start_says_why() {
    let mut no_program = Run::new("");
    let mut no_cwd = Run::new("");
    no_program.spec.program = "absent-program".into();
    no_cwd.spec.cwd = no_cwd.file("absent-folder");
    for (run, missing) in [(no_program, "absent-program"), (no_cwd, "absent-folder")] {
        let End::NotStarted { error } = run.complete().end else { panic!("{missing} started") };
        assert!(error.contains(missing) && error.contains("No such file"), "{error}");
    }
}

fn a_broken_shim_leaves_the_folder_launchable() {
    let run = Run::new("");
    let launch = |program: &str| {
        let shim = Shim { program: program.into(), args: Vec::new() };
        run.dir.launch(&shim, &run.spec, b"", &run.env)
    };
    assert!(matches!(launch("/absent"), Err(Error::Io { .. })));
    assert_eq!(run.dir.state().unwrap(), State::NotStarted);
    assert!(matches!(launch("/usr/bin/false").unwrap().wait(), Err(Error::ShimFailed { .. })));
    assert_eq!(run.complete().code, Some(0));
}

fn the_shim_refuses_to_run_by_hand() {
    let run = Run::new("echo ran");
    run.complete();
    let shim = shim();
    let mut by_hand = Command::new(shim.program);
    by_hand.args(shim.args).arg(run.dir.path()).stdin(Stdio::null());
    assert!(!by_hand.output().unwrap().status.success());
    assert_eq!(run.stdout(), "ran\n");
}

fn a_folder_runs_only_once() {
    let run = Run::new("echo ran; await go");
    let attempts: Vec<_> = thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(|| run.try_launch()));
        threads.map(|thread| thread.join().unwrap()).into()
    });
    run.go();
    for attempt in attempts {
        match attempt {
            Ok(launched) => assert_eq!(finish(launched).code, Some(0)),
            Err(error) => assert!(matches!(error, Error::AlreadyLaunched { .. }), "{error}"),
        }
    }
    assert!(matches!(run.try_launch(), Err(Error::AlreadyLaunched { .. })));
    assert_eq!(run.stdout(), "ran\n");
}

fn observers_disturb_neither_each_other_nor_a_launch() {
    let run = Run::new("");
    run.dir.create().unwrap();
    fs::write(run.dir.path().join("shim.lock"), "").unwrap();
    let done = AtomicBool::new(false);
    let (undisturbed, launched) = thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                run.dir.wait().unwrap();
            }
        });
        let undisturbed = (0..5000).all(|_| matches!(run.dir.state(), Ok(State::NotStarted)));
        let launched = run.try_launch();
        done.store(true, Ordering::Relaxed);
        (undisturbed, launched)
    });
    assert!(undisturbed);
    assert_eq!(finished(run.dir.wait().unwrap()), finish(launched.unwrap()));
}

fn huge_limits_do_not_overflow() {
    let mut run = Run::new("echo done");
    run.spec.timeout = Duration::MAX;
    run.spec.idle_timeout = Some(Duration::MAX);
    assert_eq!(run.complete().end, End::Exited);
}

fn the_folder_is_private() {
    let run = Run::new("");
    fs::create_dir_all(run.dir.path()).unwrap();
    run.dir.create().unwrap();
    assert_eq!(fs::metadata(run.dir.path()).unwrap().permissions().mode() & 0o777, 0o700);
}
