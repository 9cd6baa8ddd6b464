//! The settings with which the user would commit on a branch.
//!
//! They can depend on the worktree (`config.worktree`, `includeIf "gitdir:"`) and on the branch
//! (`includeIf "onbranch:"`). rlctl's detached worktree meets none of those conditions.

use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use tempfile::TempDir;

use crate::command::{Command, line, path, records, text};
use crate::error::At;
use crate::refs::HEADS;
use crate::{Repo, Result, files, layout};

/// Who commits and how a commit is signed, and the two keys below.
const KEYS: &str =
    r"^(user\.|author\.|committer\.|gpg\.|commit\.gpgsign$|core\.hookspath$|includeif\.onbranch:)";
const HOOKS: &str = "core.hookspath";
const ON_BRANCH: &str = "includeif.onbranch:";

/// The checkout and the branch on whose behalf commits are made.
#[derive(Debug)]
pub(crate) struct Origin {
    git_dir: PathBuf,
    branch: Option<String>,
}

pub(crate) struct Author {
    /// Each for a `-c`.
    pub settings: Vec<String>,
    /// `core.hooksPath`.
    pub hooks: Option<PathBuf>,
}

impl Repo {
    /// Has commits made with the settings that `branch` has in the user's worktree at `root`.
    #[must_use]
    pub fn acting_for(mut self, root: &Path, branch: Option<&str>) -> Self {
        let linked = layout::git_dir_of(root);
        if linked.as_deref() == Some(self.common_dir()) && !self.common_dir().starts_with(root) {
            self.seen_from = Some(root.to_owned());
        }
        // The worktree may have been removed since.
        let git_dir = self.git_dirs().find(|known| Some(known) == linked.as_ref());
        let git_dir = git_dir.unwrap_or_else(|| self.common_dir().to_owned());
        self.origin = Some(Origin { git_dir, branch: branch.map(Into::into) }.into());
        self
    }

    /// Why commits, which are to be signed, cannot be. Nothing is signed, since that may prompt.
    pub fn signing_fault(&self) -> Result<Option<String>> {
        let settings = self.author()?.settings;
        let get = |kind: &str, key: &str| -> Result<_> {
            let config = self.command("config").config(&settings);
            Ok(config.args([kind, "--get", key]).ask()?.map(|value| text(line(&value))))
        };
        if get("--type=bool", "commit.gpgSign")?.is_none_or(|sign| sign != "true") {
            return Ok(None);
        }
        let format = get("--no-type", "gpg.format")?.unwrap_or_else(|| "openpgp".into());
        let own = get("--type=path", &format!("gpg.{format}.program"))?;
        let program = match (own, format.as_str()) {
            (Some(own), _) => own,
            (None, "ssh") => "ssh-keygen".into(),
            (None, "x509") => "gpgsm".into(),
            (None, _) => get("--type=path", "gpg.program")?.unwrap_or_else(|| "gpg".into()),
        };
        let folders = std::env::split_paths(self.git.env.get("PATH").map_or("", |path| path));
        if !folders.chain([self.home().into()]).any(|folder| folder.join(&program).is_file()) {
            return Ok(Some(format!("{program} is not installed")));
        }
        if format != "ssh" || get("--no-type", "gpg.ssh.defaultKeyCommand")?.is_some() {
            return Ok(None);
        }
        Ok(match get("--type=path", "user.signingKey")? {
            None => Some("user.signingKey is not set".into()),
            Some(key) => (key.starts_with('/') && !Path::new(&key).exists())
                .then(|| format!("the key {key} does not exist")),
        })
    }

    pub(crate) fn author(&self) -> Result<Author> {
        let origin = self.origin.as_deref().filter(|origin| origin.git_dir.is_dir());
        let git_dir = origin.map_or(self.common_dir(), |origin| &origin.git_dir);
        let config = |git_dir: &Path| self.command_in(git_dir, "config").arg("-z");
        let read = |git_dir: &Path| -> Result<Vec<_>> {
            let found = config(git_dir).args(["--get-regexp", KEYS]).ask()?.unwrap_or_default();
            // A key with no value means `true`, here as after `-c`.
            Ok(records(&found).map(|record| text(&record.replacen("\n", "=", 1))).collect())
        };
        let mut settings = read(git_dir)?;
        let branch = self.origin.as_ref().and_then(|origin| origin.branch.as_deref());
        let branch = branch.filter(|_| settings.iter().any(|it| it.starts_with(ON_BRANCH)));
        let stand_in = branch.map(|branch| self.on_branch(git_dir, branch)).transpose()?.flatten();
        let git_dir = stand_in.as_ref().map_or(git_dir, TempDir::path);
        if stand_in.is_some() {
            settings = read(git_dir)?;
        }

        // The last value is the one with which every command of ours overrides the user's.
        let mut hooks = None;
        if settings.iter().filter(|it| it.starts_with(HOOKS)).count() > 1 {
            let all = config(git_dir).args(["--type=path", "--get-all", HOOKS]).run()?;
            hooks =
                records(&all).collect::<Vec<_>>().iter().rev().nth(1).map(|dir| path(dir).into());
        }
        settings.retain(|it| !it.starts_with(HOOKS) && !it.starts_with(ON_BRANCH));
        Ok(Author { settings, hooks })
    }

    /// A git folder like `git_dir` with `branch` checked out, unless it has that already.
    fn on_branch(&self, git_dir: &Path, branch: &str) -> Result<Option<TempDir>> {
        let name = format!("{HEADS}{branch}");
        let head = self.command_in(git_dir, "symbolic-ref").args(["-q", "HEAD"]).ask()?;
        if head.is_some_and(|on| line(&on) == name.as_bytes()) {
            return Ok(None);
        }
        // Inside the real one, so that a `gitdir:` condition on a folder still holds.
        let dir = TempDir::with_prefix_in("rlctl-", git_dir).at(git_dir)?;
        let file = |name| dir.path().join(name);
        files::replace(&file("commondir"), self.common_dir().as_os_str().as_encoded_bytes())?;
        files::replace(&file("HEAD"), format!("ref: {name}\n").as_bytes())?;
        if let Ok(own) = fs::read(git_dir.join("config.worktree")) {
            files::replace(&file("config.worktree"), &own)?;
        }
        if self.common_dir().join("reftable").is_dir() {
            // There the file `HEAD` is only a marker.
            fs::create_dir(file("reftable")).at(dir.path())?;
            self.command_in(dir.path(), "symbolic-ref").args(["HEAD", &name]).run()?;
        }
        Ok(Some(dir))
    }

    fn command_in(&self, git_dir: &Path, name: &'static str) -> Command<'_> {
        self.command(name).env("GIT_DIR", git_dir)
    }
}
