//! A repository of rlctl's own, for a loop in a folder that has none.

use std::fs;
use std::path::Path;

use rlctl_engine::Sha;

use crate::command::Command;
use crate::error::WithPath;
use crate::{Git, Repo, Result};

impl Git {
    /// Makes a bare repository at `path`, and returns it with an empty commit.
    pub fn create(&self, path: &Path) -> Result<(Repo, Sha)> {
        fs::create_dir_all(path).at(path)?;
        Command::new(self, path, "init").args(["--quiet", "--bare", "--template=", "."]).run()?;
        let repo = self.open(path);
        let empty = repo.empty_commit()?;
        Ok((repo, empty))
    }
}

impl Repo {
    /// Creates a snapshot commit with no files and no parent.
    pub fn empty_commit(&self) -> Result<Sha> {
        let tree = self.command("mktree").input(String::new()).sha()?;
        self.snapshot_commit_command(&tree, None).input("Nothing".to_owned()).sha()
    }
}
