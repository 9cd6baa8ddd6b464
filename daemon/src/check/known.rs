//! Remembers that a repository's check works, so that reviews need not wait for it.
//!
//! This is a file and not a row in the database, because `rlctl init` writes it with no daemon. If
//! it is lost, reviews only wait once more.

use std::fs;
use std::path::{Path, PathBuf};

use rlctl_config::Settings;
use rlctl_engine::{Cause, CommandRun};
use rlctl_protocol::review::sha256;

use crate::folders::CHECKS;

pub(crate) struct WorkingCheck {
    /// One for each repository.
    file: PathBuf,
    /// A hash of the commands.
    commands: String,
}

impl WorkingCheck {
    pub fn new(state: &Path, git_dir: &Path, settings: &Settings) -> Self {
        let name = sha256(git_dir.as_os_str().as_encoded_bytes());
        let commands = (&settings.setup, &settings.check, &settings.packages);
        let commands = sha256(serde_json::to_vec(&commands).unwrap_or_default());
        Self { file: state.join(CHECKS).join(&name[..12]), commands }
    }

    pub fn is_known(&self) -> bool {
        fs::read_to_string(&self.file).is_ok_and(|known| known == self.commands)
    }

    /// A check works if it passes, or names the tests that fail.
    pub fn record(&self, run: &CommandRun) {
        let works = run.passed || matches!(run.cause, Cause::Tests(_));
        if let Some(folder) = self.file.parent().filter(|_| works && !self.is_known()) {
            fs::create_dir_all(folder).and_then(|()| fs::write(&self.file, &self.commands)).ok();
        }
    }

    pub fn forget(&self) {
        fs::remove_file(&self.file).ok();
    }
}
