//! Turns a snapshot into a real commit, with the user's identity, hooks and signing.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use rlctl_engine::Sha;

use super::{Worktree, isolation, on_branch, restore};
use crate::command::COMMON_CONFIG;
use crate::commit_settings::CommitSettings;
use crate::error::WithPath;
use crate::index::PLAIN_INDEX;
use crate::layout::Workdir;
use crate::merge::Merged;
use crate::{Env, Result, commit_trace, files};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Staged {
    Ready,
    /// The change is empty, or already there.
    Empty,
    /// Nothing is staged.
    Conflict(Vec<String>),
}

/// A `git commit` for the caller to run, in any folder. It may block on hooks and signing.
#[derive(Clone)]
pub struct CommitCommand {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// The whole environment, not an addition to one.
    pub env: Env,
    pub warnings: Vec<String>,
}

/// Leaves out the environment, which holds secrets.
impl fmt::Debug for CommitCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommitCommand")
            .field("program", &self.program)
            .field("args", &self.args)
            .field("warnings", &self.warnings)
            .finish_non_exhaustive()
    }
}

enum Hooks {
    WithPath(PathBuf),
    Missing(PathBuf),
}

impl Worktree {
    /// Puts `commit`'s change against its parent in the index and the files, which have just been
    /// [`reset`](Self::reset) to `onto`.
    pub fn stage(&self, commit: &Sha, onto: &Sha) -> Result<Staged> {
        let merged = self.repo.merge_change(&self.repo.parent_of(commit)?, commit, onto)?;
        let tree = match merged {
            Merged::Conflict(paths) => return Ok(Staged::Conflict(paths)),
            Merged::Tree(tree) if tree == self.repo.tree_of(onto)? => return Ok(Staged::Empty),
            Merged::Tree(tree) => tree,
        };
        let workdir = self.workdir()?;
        let read_tree = workdir.command("read-tree").config(PLAIN_INDEX);
        read_tree.args(["--reset", "-u", tree.as_str()]).run()?;
        restore::save_baseline(&workdir)?;
        Ok(Staged::Ready)
    }

    /// The command that commits what is staged, with the user's identity, hooks and signing.
    ///
    /// Hooks get a fresh copy of the user's config, so that they cannot change the original. The
    /// locale stays the user's: hooks depend on it, and nothing parses the output.
    pub fn commit_command(&self, message_file: &Path, trace_file: &Path) -> Result<CommitCommand> {
        let workdir = self.workdir()?;
        self.link(&workdir)?;
        isolation::begin(&workdir)?;
        on_branch::begin(&workdir, self.repo.user_branch_name())?;

        let mut args = vec!["-C".to_owned(), argument(&workdir.root)?];
        for setting in COMMON_CONFIG.iter().chain(PLAIN_INDEX) {
            args.extend(["-c".into(), (*setting).to_owned()]);
        }
        let CommitSettings { mut settings, hooks } = self.repo.commit_settings()?;
        settings.extend(on_branch::settings_against_pushes(&workdir)?);
        let mut warnings = Vec::new();
        match hooks.map(|dir| self.provide_hooks(&workdir, dir)).transpose()? {
            None => {
                let dir = workdir.common_dir.join("hooks");
                settings.push(format!("core.hooksPath={}", argument(&dir)?));
            }
            Some(Hooks::WithPath(dir)) => {
                settings.push(format!("core.hooksPath={}", argument(&dir)?))
            }
            Some(Hooks::Missing(dir)) => warnings.push(format!(
                "no commit hooks ran: core.hooksPath names {}, which the worktree lacks",
                dir.display()
            )),
        }
        // Otherwise a hook's `git add --all` would commit the files that the check left behind.
        if workdir.own_excludes().exists() {
            settings.push(format!("core.excludesFile={}", argument(&workdir.own_excludes())?));
        }
        args.extend(settings.into_iter().flat_map(|setting| ["-c".into(), setting]));
        args.extend(["commit", "--quiet", "--cleanup=whitespace", "--file"].map(Into::into));
        args.push(argument(&std::path::absolute(message_file).at(message_file)?)?);

        let mut env = Env::clone(&workdir.git.env);
        env.remove("GPG_TTY");
        commit_trace::record(&mut env, trace_file);
        env.insert("GIT_EDITOR".into(), ":".into());
        env.insert("GIT_TERMINAL_PROMPT".into(), "0".into());
        Ok(CommitCommand { program: workdir.git.program.clone(), args, env, warnings })
    }

    /// Returns the commit that HEAD is at, once the [`commit_command`](Self::commit_command) has
    /// ended.
    pub fn head_after_commit(&self) -> Result<Sha> {
        on_branch::head(&self.workdir()?)?.map_or_else(|| self.head(), Ok)
    }

    /// Finds the hooks in `dir`, the value of `core.hooksPath`, and copies them here if needed. A
    /// relative path may be missing in this worktree, and an absolute one may lead into the user's
    /// checkout.
    fn provide_hooks(&self, workdir: &Workdir, dir: PathBuf) -> Result<Hooks> {
        if dir.is_relative() && workdir.root.join(&dir).exists() {
            return Ok(Hooks::WithPath(dir));
        }
        let found = self.user_checkouts().into_iter().filter_map(|checkout| {
            let root = checkout.root?.canonicalize().ok()?;
            Some((root.join(&dir).canonicalize().ok()?, root))
        });
        let Some((source, root)) = found.min_by_key(|(source, root)| !source.starts_with(root))
        else {
            return Ok(if workdir.root.join(&dir).exists() {
                Hooks::WithPath(dir)
            } else {
                Hooks::Missing(dir)
            });
        };
        let inside = source.strip_prefix(&root).ok();
        let Some(inside) = inside.filter(|_| !source.starts_with(&workdir.common_dir)) else {
            return Ok(Hooks::WithPath(source));
        };

        // Hooks find the project by their own location. Run where they are, they would act on the
        // user's files, so they are copied; but only if the copy cannot end up in a snapshot.
        if files::blocking_parent(&workdir.root, inside).is_some() {
            return Ok(Hooks::Missing(dir));
        }
        let copy = workdir.root.join(inside);
        if !files::exists(&copy) {
            files::copy_dir(&source, &copy).at(&source)?;
            let others = workdir.command("ls-files").args(["--others", "--exclude-standard", "--"]);
            if !others.arg(inside).run()?.is_empty() {
                files::remove(&copy)?;
            }
        }
        Ok(if copy.is_dir() { Hooks::WithPath(inside.to_owned()) } else { Hooks::Missing(dir) })
    }
}

fn argument(path: &Path) -> Result<String> {
    path.to_str().map(Into::into).ok_or_else(|| io::Error::other("the path is not UTF-8")).at(path)
}
