//! A pueue daemon in a scene's throwaway home.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::unistd::Pid;

use crate::scene::Scene;
use crate::world::{Ran, until};

const PACKAGE: &str = "pueue=4.0.3";

pub struct Pueue<'a> {
    scene: &'a Scene,
    programs: PathBuf,
    daemon: Child,
}

impl<'a> Pueue<'a> {
    pub fn start(scene: &'a Scene) -> Self {
        let programs = programs();
        let mut daemon = scene.command(programs.join("pueued"));
        let daemon = daemon.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let pueue = Self { scene, programs, daemon };
        until("pueue's daemon", || {
            (Ran::of(&mut pueue.command(&["status"])).code == 0).then_some(())
        });
        pueue
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.scene.command(self.programs.join("pueue"));
        command.args(args);
        command
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.daemon.id().cast_signed())
    }
}

impl Drop for Pueue<'_> {
    fn drop(&mut self) {
        self.daemon.kill().ok();
        self.daemon.wait().ok();
    }
}

/// The folder on `PATH` that has pueue, or else conda-forge's build, installed under `target/`.
fn programs() -> PathBuf {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join(PACKAGE.replace('=', "-"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders = std::env::split_paths(&path).chain([prefix.join("bin")]);
    folders.find(|folder| folder.join("pueued").is_file()).unwrap_or_else(|| {
        let mut install = Command::new("micromamba");
        install.args(["create", "-qy", "-c", "conda-forge", PACKAGE, "-p"]).arg(&prefix);
        Ran::from(install.output().expect("install pueue, or micromamba to fetch it")).exits(0);
        prefix.join("bin")
    })
}
