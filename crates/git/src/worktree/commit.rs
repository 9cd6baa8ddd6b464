//! Turns a private snapshot into a real commit, made as the user would make it.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use rlctl_engine::Sha;

use super::{Worktree, isolation, restore};
use crate::author::Author;
use crate::command::COMMON_CONFIG;
use crate::error::At;
use crate::index::PLAIN_INDEX;
use crate::layout::Site;
use crate::merge::Merged;
use crate::{Env, Result, files};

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
    At(PathBuf),
    Missing(PathBuf),
}

impl Worktree {
    /// Puts `commit`'s change against its parent in the index and the files, which have just been
    /// [`reset`](Self::reset) to `onto`.
    pub fn stage(&self, commit: &Sha, onto: &Sha) -> Result<Staged> {
        let merged = self.repo.transplant(&self.repo.parent_of(commit)?, commit, onto)?;
        let tree = match merged {
            Merged::Conflict(paths) => return Ok(Staged::Conflict(paths)),
            Merged::Tree(tree) if tree == self.repo.tree_of(onto)? => return Ok(Staged::Empty),
            Merged::Tree(tree) => tree,
        };
        let site = self.site()?;
        let read_tree = site.command("read-tree").config(PLAIN_INDEX);
        read_tree.args(["--reset", "-u", tree.as_str()]).run()?;
        restore::save_baseline(&site)?;
        Ok(Staged::Ready)
    }

    /// The command that commits what is staged, with the user's identity, hooks and signing.
    ///
    /// Hooks get a fresh copy of the user's config, so that they cannot change the original. The
    /// locale stays the user's: hooks depend on it, and nothing parses the output.
    pub fn commit_command(&self, message_file: &Path) -> Result<CommitCommand> {
        let site = self.site()?;
        self.link(&site)?;
        isolation::begin(&site)?;

        let mut args = vec!["-C".to_owned(), argument(&site.root)?];
        for setting in COMMON_CONFIG.iter().chain(PLAIN_INDEX) {
            args.extend(["-c".into(), (*setting).to_owned()]);
        }
        let Author { mut settings, hooks } = self.repo.author()?;
        let mut warnings = Vec::new();
        match hooks.map(|dir| self.provide_hooks(&site, dir)).transpose()? {
            None => {
                let dir = site.common_dir.join("hooks");
                settings.push(format!("core.hooksPath={}", argument(&dir)?));
            }
            Some(Hooks::At(dir)) => settings.push(format!("core.hooksPath={}", argument(&dir)?)),
            Some(Hooks::Missing(dir)) => warnings.push(format!(
                "no commit hooks ran: core.hooksPath names {}, which the worktree lacks",
                dir.display()
            )),
        }
        // Or a hook's `git add --all` would commit what the check left behind.
        if site.own_excludes().exists() {
            settings.push(format!("core.excludesFile={}", argument(&site.own_excludes())?));
        }
        args.extend(settings.into_iter().flat_map(|setting| ["-c".into(), setting]));
        args.extend(["commit", "--quiet", "--cleanup=whitespace", "--file"].map(Into::into));
        args.push(argument(&std::path::absolute(message_file).at(message_file)?)?);

        let mut env = Env::clone(&site.git.env);
        env.remove("GPG_TTY");
        env.insert("GIT_EDITOR".into(), ":".into());
        env.insert("GIT_TERMINAL_PROMPT".into(), "0".into());
        Ok(CommitCommand { program: site.git.program.clone(), args, env, warnings })
    }

    /// A relative `core.hooksPath` is looked up in each worktree, and this one may lack it.
    /// An absolute one may lead into the user's checkout.
    fn provide_hooks(&self, site: &Site, dir: PathBuf) -> Result<Hooks> {
        if dir.is_relative() && site.root.join(&dir).exists() {
            return Ok(Hooks::At(dir));
        }
        let found = self.user_checkouts().into_iter().filter_map(|checkout| {
            let root = checkout.root?.canonicalize().ok()?;
            Some((root.join(&dir).canonicalize().ok()?, root))
        });
        let Some((source, root)) = found.min_by_key(|(source, root)| !source.starts_with(root))
        else {
            return Ok(if site.root.join(&dir).exists() {
                Hooks::At(dir)
            } else {
                Hooks::Missing(dir)
            });
        };
        let inside = source.strip_prefix(&root).ok();
        let Some(inside) = inside.filter(|_| !source.starts_with(&site.common_dir)) else {
            return Ok(Hooks::At(source));
        };

        // Hooks find the project by their own location. Run where they are, they would act on the
        // user's files, so they are copied; but only if the copy cannot end up in a snapshot.
        if files::blocking_parent(&site.root, inside).is_some() {
            return Ok(Hooks::Missing(dir));
        }
        let copy = site.root.join(inside);
        if !files::exists(&copy) {
            files::copy_dir(&source, &copy).at(&source)?;
            let others = site.command("ls-files").args(["--others", "--exclude-standard", "--"]);
            if !others.arg(inside).run()?.is_empty() {
                files::remove(&copy)?;
            }
        }
        Ok(if copy.is_dir() { Hooks::At(inside.to_owned()) } else { Hooks::Missing(dir) })
    }
}

fn argument(path: &Path) -> Result<String> {
    path.to_str().map(Into::into).ok_or_else(|| io::Error::other("the path is not UTF-8")).at(path)
}
