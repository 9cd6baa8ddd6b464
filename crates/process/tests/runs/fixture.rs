//! A shell script as a run in a temporary folder.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rlctl_process::{Exit, Launched, RunDir, Shim, Spec, State, StopReason};
use tempfile::TempDir;

/// Far longer than anything should take. Reaching it means that a test has failed.
pub const LONG: Duration = Duration::from_secs(60);

/// Shell helpers for every script. `sh -c "$STAY" NAME` writes its pid to the file `NAME` and
/// sleeps. `$STUBBORN` also ignores TERM. After `witness`, every descendant holds a lock on
/// descriptor 9. `$TESTS` is this binary.
const PRELUDE: &str = r#"
    await() { for name; do until [ -s "$name" ]; do sleep 0.01; done; done; }
    ready() { echo $$ > ready; }
    witness() { exec 9> witness; "$TESTS" as-flock <&9; }
    linger() { sleep 60 & wait; }
    STAY='echo $$ > $0; exec sleep 60'
    STUBBORN="trap '' TERM; $STAY"
"#;

pub struct Run {
    pub dir: RunDir,
    pub spec: Spec,
    pub stdin: Vec<u8>,
    pub env: BTreeMap<String, String>,
    root: TempDir,
}

impl Run {
    pub fn new(script: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        let spec = Spec {
            program: "sh".into(),
            args: vec![
                "-c".into(),
                format!("TESTS={:?}{PRELUDE}{script}", std::env::current_exe().unwrap()),
            ],
            cwd: root.path().into(),
            timeout: LONG,
            idle_timeout: None,
            output_limit: u64::MAX,
            stop: Vec::new(),
            merge_output: false,
        };
        Self { dir: run_dir(root.path()), spec, stdin: Vec::new(), env: environment(), root }
    }

    pub fn try_launch(&self) -> rlctl_process::Result<Launched> {
        self.dir.launch(&shim(), &self.spec, &self.stdin, &self.env)
    }

    pub fn launch(&self) -> Launched {
        self.try_launch().unwrap()
    }

    /// Launches the run and waits for the script to call `ready`.
    pub fn launch_until_ready(&self) -> Launched {
        let launched = self.launch();
        self.pid("ready");
        launched
    }

    pub fn complete(&self) -> Exit {
        finish(self.launch())
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(self.dir.stdout_path()).unwrap()
    }

    /// Unblocks a script that is waiting in `await go`.
    pub fn go(&self) {
        fs::write(self.file("go"), "go").unwrap();
    }

    /// The pid that a process of the run announced as `name`.
    pub fn pid(&self, name: &str) -> Pid {
        let read = || fs::read_to_string(self.file(name)).ok()?.trim().parse().ok();
        wait_until(name, || read().is_some());
        Pid::from_raw(read().unwrap())
    }

    /// Whether any process that the script started after `witness` is alive, whatever its pid.
    pub fn has_survivors(&self) -> bool {
        File::open(self.file("witness")).unwrap().try_lock().is_err()
    }
}

impl Drop for Run {
    /// Keeps a failed test from leaving processes behind.
    fn drop(&mut self) {
        let _ = self.dir.stop(StopReason::Requested);
        let _ = self.dir.wait();
        let _ = self.dir.end_leftovers();
    }
}

/// A process that has nothing to do with any run.
pub struct UnrelatedProcess(Child);

impl UnrelatedProcess {
    pub fn start() -> Self {
        Self(Command::new("/bin/sleep").arg("60").env_clear().spawn().unwrap())
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    pub fn is_alive(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }
}

impl Drop for UnrelatedProcess {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn run_dir(root: &Path) -> RunDir {
    RunDir::new(root.join("runs/1"))
}

pub fn shim() -> Shim {
    Shim::current_exe(&["as-shim"]).unwrap()
}

pub fn environment() -> BTreeMap<String, String> {
    [("PATH".into(), "/usr/bin:/bin".into())].into()
}

pub fn finish(launched: Launched) -> Exit {
    finished(launched.wait().unwrap())
}

pub fn finished(state: State) -> Exit {
    match state {
        State::Finished(exit) => exit,
        state => panic!("expected a finished run, found {state:?}"),
    }
}

pub fn signal_shim(launched: &Launched, signal: Signal) {
    kill(Pid::from_raw(launched.pid().cast_signed()), signal).unwrap();
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < LONG, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(2));
    }
}
