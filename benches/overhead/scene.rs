//! A repository with a branch to review, the instant agent, and a warm daemon.

use std::ops::Deref;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::agent::{self, Announcement};
use crate::world::{RLCTL, World};

const SETTINGS: &str = r#"agent = "instant"
check = false
setup = false

[limits]
daily_rounds_per_branch = 1000
"#;

pub struct Scene {
    world: World,
    beacon: UnixDatagram,
}

/// The branch `feat` against `main`.
#[derive(Clone, Copy)]
pub struct Shape {
    pub files: usize,
    pub changed: usize,
    pub bugs: usize,
}

impl Shape {
    pub const SMALL: Self = Self { files: 20, changed: 3, bugs: 0 };
}

impl Scene {
    pub fn new(Shape { files, changed, bugs }: Shape) -> Self {
        let mut world = World::empty_in(&std::env::temp_dir());
        let beacon = world.root.join("beacon");
        world.set_env(agent::BEACON, beacon.display());
        let command = json!([program(), agent::ARGUMENT]);
        let config = format!("{SETTINGS}\n[agents.instant]\ncommand = {command}\n");
        world.write(world.state().join("config.toml"), config);
        world.git(&["config", "gc.auto", "0"]);

        let name = |number: usize| format!("src/{}/{number}.txt", number / 100);
        let text =
            |number: usize| format!("one of a hundred lines in file {number:>7}\n").repeat(100);
        for number in 0..files {
            world.write(name(number), text(number));
        }
        world.commit("Begin");
        world.git(&["switch", "-qc", "feat"]);
        for number in (0..changed).map(|index| index * files / changed) {
            world.write(name(number), text(number) + "and one more\n");
        }
        for number in 0..bugs {
            world.write(format!("bugs/{number}.txt"), format!("BUG {number}\n"));
        }
        world.commit("Add a feature");
        world.git(&["repack", "-adq"]);
        world.rlctl(&["daemon", "start"]).exits(0);
        Self { beacon: UnixDatagram::bind(beacon).unwrap(), world }
    }

    pub fn with_manner(mut self, manner: &str) -> Self {
        self.world.set_env(agent::MANNER, manner);
        self
    }

    pub fn rlctl_command(&self, args: &[&str]) -> Command {
        let mut command = self.command(RLCTL);
        command.args(args);
        command
    }

    /// The time from the start of `work` to that of the first agent.
    pub fn until_first_agent<T>(&self, work: impl FnOnce() -> T) -> Duration {
        self.announcements();
        let began = SystemTime::now();
        work();
        self.next_agent().at.duration_since(began).unwrap()
    }

    pub fn next_agent(&self) -> Announcement {
        self.beacon.set_nonblocking(false).unwrap();
        self.beacon.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        Announcement::receive(&self.beacon).unwrap()
    }

    /// Those that have come and were not yet read.
    pub fn announcements(&self) -> Vec<Announcement> {
        self.beacon.set_nonblocking(true).unwrap();
        std::iter::from_fn(|| Announcement::receive(&self.beacon).ok()).collect()
    }

    /// Edits each changed file again, so that the next loop needs other files than the last one.
    pub fn amend(&self) {
        for file in self.git(&["diff", "--name-only", "main"]).lines() {
            self.write(file, self.read(file) + "and another\n");
        }
        self.git(&["commit", "--quiet", "--all", "--amend", "--no-edit"]);
    }

    /// Amends the change and moves it to a new branch, so that the next loop takes over nothing.
    /// Renaming the branch would keep its findings and reviews.
    pub fn amend_on_new_branch(&self) {
        self.amend();
        let old_branch = self.git(&["branch", "--show-current"]);
        let new_branch = format!("feat-{}", self.git(&["rev-parse", "HEAD"]));
        self.git(&["switch", "--quiet", "--create", &new_branch]);
        self.git(&["branch", "--quiet", "-D", &old_branch]);
    }

    /// Runs a loop, which has to converge.
    pub fn converge(&self) {
        self.rlctl(&["start", "--wait", "--json"]).exits(0);
    }
}

impl Deref for Scene {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

pub fn program() -> PathBuf {
    std::env::current_exe().unwrap()
}
