//! Builds one git command, with the settings that every command gets.

use std::ffi::{OsStr, OsString};
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};

use bstr::{BString, ByteSlice};
use rlctl_engine::Sha;

use crate::child::{Child, Exit};
use crate::error::WithPath;
use crate::{Error, Git, Result};

/// Settings for every command, including real commits. They stop git from starting background
/// processes, and from showing any history but the one that would be pushed.
pub(crate) const COMMON_CONFIG: &[&str] = &[
    "core.fsmonitor=false",
    "core.useReplaceRefs=false",
    // A missing order file fails even `git status`, and rlctl's worktree lacks an untracked one.
    "diff.orderFile=/dev/null",
    "gc.auto=0",
    "i18n.commitEncoding=UTF-8",
    // A split index finds its shared file by the index hash, and loses entries if that is skipped.
    "index.skipHash=false",
    "maintenance.auto=false",
];

const PLUMBING_CONFIG: &[&str] = &[
    "color.ui=false",
    "core.hooksPath=/dev/null",
    "core.warnAmbiguousRefs=false",
    "i18n.logOutputEncoding=UTF-8",
    // Git LFS finds no server, so a file that the user has not downloaded stays a pointer.
    "lfs.skipDownloadErrors=true",
    "lfs.url=file:///dev/null",
    "submodule.recurse=false",
    // Otherwise git may take an edited file for an unchanged one, or refuse to read it.
    "core.checkStat=default",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "core.trustctime=true",
];

const PLUMBING_ENV: &[(&str, &str)] = &[
    // An empty list of transports also stops a partial clone from fetching on demand.
    ("GIT_ALLOW_PROTOCOL", ""),
    ("GIT_GRAFT_FILE", ""),
    ("GIT_LITERAL_PATHSPECS", "1"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("LC_ALL", "C"),
];

#[must_use]
pub(crate) struct Command<'a> {
    git: &'a Git,
    name: &'static str,
    cwd: PathBuf,
    /// Holds the environment and the options that come before `name`.
    process: process::Command,
    args: Vec<OsString>,
    input: Option<Vec<u8>>,
}

impl<'a> Command<'a> {
    pub fn new(git: &'a Git, cwd: &Path, name: &'static str) -> Self {
        let mut process = process::Command::new(&git.program);
        process.current_dir(cwd).env_clear().envs(git.env.iter());
        process.envs(PLUMBING_ENV.iter().copied()).env_remove("GPG_TTY").arg("--no-pager");
        Self { git, name, cwd: cwd.to_owned(), process, args: Vec::new(), input: None }
            .config(COMMON_CONFIG)
            .config(PLUMBING_CONFIG)
    }

    /// Each setting is `key=value`. A later one wins.
    pub fn config(mut self, settings: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        for setting in settings {
            self.process.arg("-c").arg(setting);
        }
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.process.env(name, value);
        self
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn input(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { input: Some(bytes.into()), ..self }
    }

    /// Runs the command and returns its stdout. Any exit code but 0 is an error.
    pub fn run(self) -> Result<Vec<u8>> {
        let (stdout, exit) = self.output()?;
        exit.success().map(|()| stdout)
    }

    /// Like [`Self::run`], but returns `None` for exit code 1, which means "no" or "not found".
    pub fn run_optional(self) -> Result<Option<Vec<u8>>> {
        let (stdout, exit) = self.output()?;
        if exit.code == Some(1) { Ok(None) } else { exit.success().map(|()| Some(stdout)) }
    }

    /// The object name that the command prints.
    pub fn sha(self) -> Result<Sha> {
        sha(&self.run()?)
    }

    pub fn output(self) -> Result<(Vec<u8>, Exit)> {
        self.spawn()?.collect()
    }

    pub fn spawn(mut self) -> Result<Child> {
        let stdin = self.stdin().at(self.git.temp_root())?;
        self.process.arg(self.name).args(&self.args).stdin(stdin);
        Child::spawn(&mut self.process, self.name, self.git.timeout).map_err(|source| {
            if self.cwd.is_dir() {
                Error::Io { path: self.git.program.clone(), source }
            } else {
                Error::RepositoryGone { path: self.cwd }
            }
        })
    }

    fn stdin(&self) -> std::io::Result<Stdio> {
        match (&self.input, &self.git.lock) {
            // Use a file: writing to a pipe could deadlock while git waits for its output to be
            // read.
            (Some(input), _) => {
                let mut file = tempfile::tempfile_in(self.git.temp_root())?;
                file.write_all(input)?;
                file.rewind()?;
                Ok(file.into())
            }
            (None, Some(lock)) => Ok(lock.try_clone()?.into()),
            (None, None) => Ok(Stdio::null()),
        }
    }
}

pub(crate) fn sha(text: &[u8]) -> Result<Sha> {
    let hex = text.trim_ascii().to_str().ok();
    hex.and_then(Sha::parse).ok_or(Error::Unexpected { expected: "an object name" })
}

/// The records of `-z` output.
pub(crate) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

/// The input of a command that takes `-z --stdin`.
pub(crate) fn nul_terminated(records: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<u8> {
    let mut input = Vec::new();
    for record in records {
        input.extend_from_slice(record.as_ref());
        input.push(0);
    }
    input
}

/// Splits a record at its first spaces. The last field may hold more of them.
pub(crate) fn fields<const N: usize>(record: &[u8]) -> Result<[&[u8]; N]> {
    let fields: Vec<_> = record.splitn_str(N, " ").collect();
    fields.try_into().map_err(|_| Error::Unexpected { expected: "a full record" })
}

/// One line of output without its terminator. Any other white space may be part of a name.
pub(crate) fn line(output: &[u8]) -> &[u8] {
    output.strip_suffix(b"\n").unwrap_or(output)
}

pub(crate) fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(crate) fn text(bytes: &[u8]) -> String {
    bytes.to_str_lossy().into_owned()
}

/// Converts paths to sorted strings without duplicates.
pub(crate) fn names(mut paths: Vec<BString>) -> Vec<String> {
    paths.sort();
    paths.dedup();
    paths.iter().map(|path| text(path)).collect()
}
