//! Drives `inject.c`, which is built with the C compiler that Rust links with.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use crate::world::{Ran, World};

/// The size of each text field of `struct plan`.
const TEXT_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// One operation fails.
    Error = 1,
    /// So does every later one that needs space.
    DiskFull = 2,
    /// `kill -9` of the process that writes, or of the one that starts git.
    Kill = 3,
}

pub struct Injector {
    plan: PathBuf,
}

impl Injector {
    /// Takes effect in the processes that `world` starts from now on.
    pub fn install(world: &mut World) -> Self {
        let (library, plan) = (world.root.join("inject.so"), world.root.join("fault-plan"));
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/faults/writes/inject.c");
        let mut compile = Command::new("cc");
        Ran::of(compile.args(["-shared", "-fPIC", source, "-ldl", "-o"]).arg(&library)).exits(0);
        fs::write(&plan, [0; 8 + 2 * TEXT_BYTES]).unwrap();
        world.set_env("LD_PRELOAD", library.display());
        world.set_env("FAULT_PLAN", plan.display());
        world.set_env("FAULT_ROOT", world.repo.clone().display());
        Self { plan }
    }

    /// Has the `nth` operation fail, counting from 1 those whose description holds `only`.
    pub fn arm(&self, fault: Fault, nth: u32, only: &str) {
        let mut plan = [(fault as u32).to_ne_bytes(), nth.to_ne_bytes()].concat();
        plan.extend(only.as_bytes());
        self.overwrite(plan);
    }

    /// Returns the description of the operation that failed, unless there were too few.
    pub fn disarm(&self) -> Option<String> {
        let plan = fs::read(&self.plan).unwrap();
        self.overwrite(Vec::new());
        let failed = String::from_utf8_lossy(&plan[8 + TEXT_BYTES..]);
        Some(failed.trim_end_matches('\0').to_owned()).filter(|failed| !failed.is_empty())
    }

    /// Without truncating the file, which running processes have mapped.
    fn overwrite(&self, mut plan: Vec<u8>) {
        plan.resize(8 + 2 * TEXT_BYTES, 0);
        File::options().write(true).open(&self.plan).unwrap().write_all(&plan).unwrap();
    }
}
