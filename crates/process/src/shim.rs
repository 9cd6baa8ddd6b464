//! The shim's main: start the program, hand it to the watchdog, publish the exit record.

use std::fs::File;
use std::io::{self, Write};
use std::iter;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use nix::libc;
use nix::unistd::{Pid, setsid};

use crate::environment::{self, MARKER_VARIABLE};
use crate::error::{Error, IoContext, Result};
use crate::lock::Lock;
use crate::process_set::{ProcessSet, StartRecord};
use crate::resources::ChildLimits;
use crate::run_dir::RunDir;
use crate::spec::Spec;
use crate::state::{End, Exit};
use crate::stop::Inbox;
use crate::watchdog::{Output, Watchdog};
use crate::{os, record};

/// The highest signal number on any supported system.
const LAST_SIGNAL: libc::c_int = 64;

/// Supervises the run in `dir`, which [`RunDir::launch`] prepared.
///
/// This takes over the process: its session, its signals and all of its children. Call it first
/// thing in `main`, before any thread or runtime exists, and exit with the result. Success means
/// that the exit record was published, whatever it says.
pub fn run_shim(dir: &Path) -> ExitCode {
    match supervise(&RunDir::new(dir.to_owned())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // `eprintln!` would panic on a full disk.
            let _ = writeln!(io::stderr(), "{}", describe(&error));
            ExitCode::FAILURE
        }
    }
}

fn supervise(dir: &RunDir) -> Result<()> {
    let lock_path = dir.lock_path();
    let _lock = Lock::inherit(&lock_path).context("take over", &lock_path)?;
    let exit = match start(dir) {
        Ok(Start::Running(watchdog)) => {
            watchdog.run().map_err(|_| Error::Survivors { path: dir.path().to_owned() })?
        }
        Ok(Start::Cancelled(end)) => Exit::without_program(end),
        Err(error) => Exit::without_program(End::NotStarted { error: describe(&error) }),
    };
    record::publish(&dir.exit_path(), &exit)
}

enum Start {
    Running(Box<Watchdog>),
    Cancelled(End),
}

/// An error means that the program did not run, so nothing may fail after the spawn.
fn start(dir: &RunDir) -> Result<Start> {
    setsid().context("start a session for", dir.path())?;
    os::become_shim().context("become the reaper for", dir.path())?;
    let mut inbox = Inbox::open(dir)?;
    if let Some(reason) = inbox.stop_reason() {
        return Ok(Start::Cancelled(reason.end()));
    }

    let spec: Spec = record::read(&dir.spec_path())?;
    let mut output = Output::open(dir, &spec)?;
    let mut start_record =
        StartRecord::of_this_shim().context("identify the shim of", dir.path())?;
    let mut command = command(dir, &spec, &mut output, &start_record.marker)?;
    record::publish(&dir.start_path(), &start_record)?;

    let child = command.spawn().context("run", &spec.program)?;
    let program = Pid::from_raw(child.id().cast_signed());
    // Without this update, leftovers can still be found by the marker.
    start_record.program = os::identify(program).ok();
    let _ = record::publish(&dir.start_path(), &start_record);

    let process_set = ProcessSet::under_shim(&start_record);
    Ok(Start::Running(Box::new(Watchdog::new(spec, program, process_set, inbox, output))))
}

fn command(dir: &RunDir, spec: &Spec, output: &mut Output, marker: &str) -> Result<Command> {
    // The spawn would report a missing folder as a missing program.
    spec.cwd.metadata().context("enter", &spec.cwd)?;
    let stdin = dir.stdin_path();
    let (stdout, stderr) = output.for_program().context("share the output in", dir.path())?;

    let mut command = Command::new(&spec.program);
    command
        .args(&spec.args)
        .current_dir(&spec.cwd)
        .env_clear()
        .envs(environment::received())
        .env(MARKER_VARIABLE, marker)
        // Takes the place of the shim's stdin, which is the lock.
        .stdin(File::open(&stdin).context("open", &stdin)?)
        .stdout(stdout)
        .stderr(stderr)
        .process_group(0);
    set_signals_and_limits(&mut command, ChildLimits::of(&dir.ulimits()?));
    Ok(command)
}

/// An ignored signal stays ignored across exec, so a daemon started by `nohup` or `&` would pass
/// that on to every run. The limits are for the program alone, since the shim must outlast it.
#[expect(unsafe_code, reason = "std has no safe way to set up a child before its exec")]
fn set_signals_and_limits(command: &mut Command, limits: ChildLimits) {
    // SAFETY: the closure runs between fork and exec, and calls only `signal` and `setrlimit`,
    // which take no lock and allocate nothing. It installs no handler, and a number that cannot be
    // reset just fails.
    unsafe {
        command.pre_exec(move || {
            for signal in 1..=LAST_SIGNAL {
                libc::signal(signal, libc::SIG_DFL);
            }
            limits.apply()
        });
    }
}

/// The error and its causes on one line.
fn describe(error: &dyn std::error::Error) -> String {
    let chain = iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
