//! A sealed place to run the real binary: an empty environment, a throwaway home, one repository
//! and a scripted agent, which `agent.sh` describes.

// Each test binary uses its own part of this.
#![allow(dead_code)]

pub mod exit;
mod outcome;
pub mod rpc;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
pub use outcome::Ran;
use serde_json::Value;
use tempfile::TempDir;

pub const RLCTL: &str = env!("CARGO_BIN_EXE_rlctl");

/// All that is on `PATH`, so that no test can find an agent that the developer has installed.
const TOOLS: &str = "awk basename cat chmod cp cut date dd dirname env false find git grep head \
    kill ln ls mkdir mktemp mv nohup paste printf rm sed seq setsid sh sleep sort tail test touch \
    tr true uname wc yes";

/// Without `maintenance.auto`, each commit would leave a background process.
const GIT_CONFIG: &str = "[maintenance]\nauto = false\n\
    [user]\nname = Test\nemail = test@example.invalid\n";

/// Fails while any text file says BROKEN.
const CHECK: &str = "! git grep -n BROKEN -- '*.txt'\n";

#[derive(Debug)]
pub struct World {
    _folder: TempDir,
    pub root: PathBuf,
    pub repo: PathBuf,
    pub env: BTreeMap<String, String>,
    /// The build of rlctl to run: [`RLCTL`], unless a benchmark is measuring another.
    pub binary: PathBuf,
}

impl World {
    /// On the branch `feat`, whose one commit plants `BUG alpha` in `app.txt`.
    pub fn new() -> Self {
        Self::with_change("BUG alpha\n")
    }

    /// On the branch `feat`, whose one commit adds `lines` to `app.txt`.
    pub fn with_change(lines: &str) -> Self {
        let world = Self::empty_in(&scratch_folder());
        world.write("app.txt", "start\n").write("check.sh", CHECK).commit("Begin");
        world.git(&["switch", "-qc", "feat"]);
        world.write("app.txt", format!("start\n{lines}")).commit("Add a feature");
        world
    }

    /// With F1, which is real, and F2, which triage rejects.
    pub fn with_two_findings() -> Self {
        let world = Self::new();
        world.write("more.txt", "FALSE beta\n").commit("Add more");
        world
    }

    /// With a repository that has no commits.
    pub fn empty_in(parent: &Path) -> Self {
        let folder = tempfile::Builder::new().prefix("rlctl-").tempdir_in(parent).unwrap();
        let root = folder.path().canonicalize().unwrap();
        let mut world = Self {
            _folder: folder,
            repo: root.join("repo"),
            root,
            env: [].into(),
            binary: RLCTL.into(),
        };
        for folder in ["agent/calls", "bin", "home", "repo", "state"] {
            fs::create_dir_all(world.root.join(folder)).unwrap();
        }
        for (name, folder) in [("HOME", "home"), ("PATH", "bin"), ("RLCTL_HOME", "state")] {
            world.set_env(name, world.root.join(folder).display());
        }
        world.set_env("GIT_CONFIG_NOSYSTEM", "1");
        for tool in TOOLS.split_whitespace() {
            world.link_tool(tool);
        }
        world.write("../home/.gitconfig", GIT_CONFIG);
        world.write("../agent/agent.sh", include_str!("agent.sh"));
        world.write("../agent/hold.sh", include_str!("hold.sh"));
        world.config("");
        world.git(&["init", "-q", "--initial-branch=main"]);
        world
    }

    pub fn set_env(&mut self, name: &str, value: impl ToString) {
        self.env.insert(name.into(), value.to_string());
    }

    /// Puts one of the machine's programs on `PATH`, and returns whether there is one.
    pub fn link_tool(&self, name: &str) -> bool {
        let path = std::env::var_os("PATH").unwrap();
        let found = std::env::split_paths(&path).map(|dir| dir.join(name)).find(|p| p.is_file());
        found.is_some_and(|found| symlink(found, self.root.join("bin").join(name)).is_ok())
    }

    pub fn state(&self) -> PathBuf {
        self.env["RLCTL_HOME"].clone().into()
    }

    /// Writes the user's config: `toml`, with the scripted agent and `check.sh` unless it sets others.
    pub fn config(&self, toml: &str) -> &Self {
        let top = toml.lines().take_while(|line| !line.starts_with('['));
        let sets = |key: &str| top.clone().any(|line| line.starts_with(&format!("{key} =")));
        let defaults = [("agent", "scripted"), ("check", "sh check.sh")];
        let defaults = defaults.iter().filter(|(key, _)| !sets(key));
        let defaults: String =
            defaults.map(|(key, value)| format!("{key} = {value:?}\n")).collect();
        let text = format!("{defaults}{toml}\n[agents.scripted]\ncommand = {}\n", self.agent());
        self.write(self.state().join("config.toml"), text)
    }

    /// The scripted agent's `command`, in TOML.
    pub fn agent(&self) -> String {
        format!("[\"sh\", {:?}]", self.root.join("agent/agent.sh"))
    }

    /// Shell code that a role runs first. Unless it answers, the role then does as it would.
    pub fn script(&self, role: &str, code: &str) -> &Self {
        self.write(format!("../agent/{role}.sh"), code)
    }

    /// `path` is relative to the repository.
    pub fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> &Self {
        let path = self.repo.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
        self
    }

    pub fn write_program(&self, path: impl AsRef<Path>, code: &str) -> &Self {
        self.write(&path, format!("#!/bin/sh\n{code}\n"));
        fs::set_permissions(self.repo.join(path), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.repo.join(path)).unwrap()
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(&self.repo).stdin(Stdio::null());
        command
    }

    /// Returns its trimmed output, and panics if it fails.
    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        Ran::of(self.command("git").args(args)).exits(0).stdout.trim().into()
    }

    pub fn commit(&self, message: &str) -> String {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-qm", message]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub fn rlctl(&self, args: &[&str]) -> Ran {
        Ran::of(self.command(&self.binary).args(args))
    }

    /// What a command prints with `--json`, whatever its exit code.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        self.rlctl(&[args, &["--json"]].concat()).json()
    }

    /// Starts a loop, and returns its id.
    #[track_caller]
    pub fn start(&self, flags: &[&str]) -> String {
        self.rlctl(&[&["start", "--json"], flags].concat()).exits(0).json()["id"].to_string()
    }

    /// Waits until the loop is done or paused, and returns its result.
    #[track_caller]
    pub fn finish(&self, id: &str) -> Value {
        let waited = self.rlctl(&["wait", id, "--timeout", "150s"]);
        assert_ne!(waited.code, exit::UNFINISHED, "the loop did not end\n{waited}");
        self.json(&["result", id])
    }

    /// Runs a loop, and returns its result.
    #[track_caller]
    pub fn run(&self, flags: &[&str]) -> Value {
        self.finish(&self.start(flags))
    }

    /// The requests that the scripted agent has had in a role, oldest first.
    pub fn calls(&self, role: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.root.join("agent/calls.log")).unwrap_or_default();
        let request = |line: &str| {
            let name = line.strip_prefix(&format!("{role} "))?.split(' ').next()?;
            serde_json::from_str(&self.read(format!("../agent/calls/{name}"))).ok()
        };
        log.lines().filter_map(request).collect()
    }

    /// The last prompt that the scripted agent has had in a role.
    pub fn last_prompt(&self, role: &str) -> String {
        self.calls(role).last().unwrap()["prompt"].as_str().unwrap().into()
    }

    /// How many times the agent ran in each role of a fix loop.
    pub fn call_counts(&self) -> Value {
        serde_json::json!({
            "review": self.calls("review").len(),
            "triage": self.calls("triage").len(),
            "fix": self.calls("fix").len(),
            "verify": self.calls("verify").len(),
        })
    }

    /// A shell command that does as the agent's `hold NAME`, for checks and hooks.
    pub fn hold(&self, name: &str) -> String {
        format!("sh '{}' {name}", self.root.join("agent/hold.sh").display())
    }

    /// Waits until `count` runs have reached `hold NAME`, and returns a process of each.
    #[track_caller]
    pub fn held(&self, name: &str, count: usize) -> Vec<Pid> {
        let file = self.root.join(format!("agent/gate-{name}.held"));
        until(&format!("{count} at the gate {name}"), || {
            let text = fs::read_to_string(&file).ok()?;
            let pids: Vec<_> = text.lines().filter_map(|pid| pid.parse().ok()).collect();
            (pids.len() >= count).then(|| pids.into_iter().map(Pid::from_raw).collect())
        })
    }

    pub fn release(&self, name: &str) {
        self.write(format!("../agent/gate-{name}.open"), "");
    }

    pub fn daemon(&self) -> Option<Pid> {
        let pid = self.json(&["daemon", "status"])["pid"].as_i64()?;
        Some(Pid::from_raw(pid.try_into().unwrap()))
    }

    /// `kill -9`.
    #[track_caller]
    pub fn kill_daemon(&self) {
        let pid = self.daemon().expect("no daemon is running");
        kill(pid, Signal::SIGKILL).unwrap();
        until("the daemon's death", || (!is_alive(pid)).then_some(()));
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if self.state().join("rlctl.db").exists() {
            self.command(&self.binary).current_dir("/").args(["daemon", "stop"]).output().ok();
        }
    }
}

/// Where a test keeps its files. The tests create and delete many small files, which is faster in
/// memory. In a container, `/dev/shm` is often too small, or forbids running programs.
#[cfg(target_os = "linux")]
fn scratch_folder() -> PathBuf {
    use rustix::fs::{StatVfsMountFlags, statvfs};

    const MEMORY: &str = "/dev/shm";
    const BYTES_NEEDED: u64 = 2 << 30;

    let is_usable = statvfs(MEMORY).is_ok_and(|memory| {
        memory.f_bavail * memory.f_frsize >= BYTES_NEEDED
            && !memory.f_flag.contains(StatVfsMountFlags::NOEXEC)
    });
    if is_usable && std::env::var_os("TMPDIR").is_none() {
        MEMORY.into()
    } else {
        std::env::temp_dir()
    }
}

#[cfg(not(target_os = "linux"))]
fn scratch_folder() -> PathBuf {
    std::env::temp_dir()
}

/// Polls until `probe` has a value. The deadline only turns a hang into a failure.
#[track_caller]
pub fn until<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(began.elapsed() < Duration::from_secs(300), "gave up waiting for {what}");
        // Many probes start a process, so a long wait polls less often.
        std::thread::sleep(
            (began.elapsed() / 8).clamp(Duration::from_millis(10), Duration::from_millis(250)),
        );
    }
}

/// A zombie is not, since nothing may reap an orphan in a container.
pub fn is_alive(pid: Pid) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    kill(pid, None).is_ok() && !stat.rsplit(')').next().unwrap_or_default().starts_with(" Z")
}

/// One field of each item of a JSON list, as text.
pub fn column(list: &Value, field: &str) -> Vec<String> {
    let items = list.as_array().unwrap_or_else(|| panic!("not a list: {list}"));
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    items.iter().map(|item| text(&item[field])).collect()
}
