//! The settings with which the user would commit on a branch.
//!
//! They can depend on the worktree (`config.worktree`, `includeIf "gitdir:"`) and on the branch
//! (`includeIf "onbranch:"`). rlctl's detached worktree meets none of those conditions.

use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use tempfile::TempDir;

use crate::command::{Command, line, path, records, text};
use crate::error::WithPath;
use crate::refs::HEADS;
use crate::{Repo, Result, files, layout};

/// Matches the config keys for identity and signing, and the two keys below.
const KEYS: &str =
    r"^(user\.|author\.|committer\.|gpg\.|commit\.gpgsign$|core\.hookspath$|includeif\.onbranch:)";
const HOOKS: &str = "core.hookspath";
const ON_BRANCH: &str = "includeif.onbranch:";

/// The checkout and the branch on whose behalf commits are made.
#[derive(Debug)]
pub(crate) struct UserBranch {
    git_dir: PathBuf,
    branch: Option<String>,
}

pub(crate) struct CommitSettings {
    /// `key=value` pairs to pass to git with `-c`.
    pub settings: Vec<String>,
    /// `core.hooksPath`.
    pub hooks: Option<PathBuf>,
}

impl Repo {
    /// Makes later commits use the settings that `branch` has in the user's worktree at `root`.
    #[must_use]
    pub fn with_commit_settings_of(mut self, root: &Path, branch: Option<&str>) -> Self {
        let linked = layout::git_dir_of(root);
        if linked.as_deref() == Some(self.common_dir()) && !self.common_dir().starts_with(root) {
            self.main_worktree = Some(root.to_owned());
        }
        // The worktree may have been removed since.
        let git_dir = self.git_dirs().find(|known| Some(known) == linked.as_ref());
        let git_dir = git_dir.unwrap_or_else(|| self.common_dir().to_owned());
        self.user_branch = Some(UserBranch { git_dir, branch: branch.map(Into::into) }.into());
        self
    }

    /// If commits must be signed but cannot be, returns why. It signs nothing, since that may
    /// prompt.
    pub fn signing_fault(&self) -> Result<Option<String>> {
        let settings = self.commit_settings()?.settings;
        let get = |kind: &str, key: &str| -> Result<_> {
            let config = self.command("config").config(&settings);
            Ok(config.args([kind, "--get", key]).run_optional()?.map(|value| text(line(&value))))
        };
        if get("--type=bool", "commit.gpgSign")?.is_none_or(|sign| sign != "true") {
            return Ok(None);
        }
        let format = get("--no-type", "gpg.format")?.unwrap_or_else(|| "openpgp".into());
        let configured = get("--type=path", &format!("gpg.{format}.program"))?;
        let program = match (configured, format.as_str()) {
            (Some(configured), _) => configured,
            (None, "ssh") => "ssh-keygen".into(),
            (None, "x509") => "gpgsm".into(),
            (None, _) => get("--type=path", "gpg.program")?.unwrap_or_else(|| "gpg".into()),
        };
        let folders = std::env::split_paths(self.git.env.get("PATH").map_or("", |path| path));
        if !folders
            .chain([self.main_worktree().into()])
            .any(|folder| folder.join(&program).is_file())
        {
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

    /// The branch on whose behalf commits are made.
    pub(crate) fn user_branch_name(&self) -> Option<&str> {
        self.user_branch.as_ref()?.branch.as_deref()
    }

    pub(crate) fn commit_settings(&self) -> Result<CommitSettings> {
        let user_branch =
            self.user_branch.as_deref().filter(|user_branch| user_branch.git_dir.is_dir());
        let git_dir = user_branch.map_or(self.common_dir(), |user_branch| &user_branch.git_dir);
        let config = |git_dir: &Path| self.command_in(git_dir, "config").arg("-z");
        let read = |git_dir: &Path| -> Result<Vec<_>> {
            let found =
                config(git_dir).args(["--get-regexp", KEYS]).run_optional()?.unwrap_or_default();
            // A key with no value means `true`, here as after `-c`.
            Ok(records(&found).map(|record| text(&record.replacen("\n", "=", 1))).collect())
        };
        let mut settings = read(git_dir)?;
        let branch = self.user_branch_name();
        let branch =
            branch.filter(|_| settings.iter().any(|setting| setting.starts_with(ON_BRANCH)));
        let temp_git_dir =
            branch.map(|branch| self.on_branch(git_dir, branch)).transpose()?.flatten();
        let git_dir = temp_git_dir.as_ref().map_or(git_dir, TempDir::path);
        if temp_git_dir.is_some() {
            settings = read(git_dir)?;
        }

        // The last value is the `/dev/null` that rlctl passes to every command. The user's is
        // before it.
        let mut hooks = None;
        if settings.iter().filter(|setting| setting.starts_with(HOOKS)).count() > 1 {
            let all = config(git_dir).args(["--type=path", "--get-all", HOOKS]).run()?;
            hooks =
                records(&all).collect::<Vec<_>>().iter().rev().nth(1).map(|dir| path(dir).into());
        }
        settings.retain(|setting| !setting.starts_with(HOOKS) && !setting.starts_with(ON_BRANCH));
        Ok(CommitSettings { settings, hooks })
    }

    /// Creates a temporary git folder like `git_dir`, with HEAD on `branch`. `None` if `git_dir` is
    /// already on that branch.
    fn on_branch(&self, git_dir: &Path, branch: &str) -> Result<Option<TempDir>> {
        let name = format!("{HEADS}{branch}");
        let head = self.command_in(git_dir, "symbolic-ref").args(["-q", "HEAD"]).run_optional()?;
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
            // With reftable, the `HEAD` file is only a placeholder, so git has to write the real
            // one.
            fs::create_dir(file("reftable")).at(dir.path())?;
            self.command_in(dir.path(), "symbolic-ref").args(["HEAD", &name]).run()?;
        }
        Ok(Some(dir))
    }

    fn command_in(&self, git_dir: &Path, name: &'static str) -> Command<'_> {
        self.command(name).env("GIT_DIR", git_dir)
    }
}
