//! Git operations for loops that work in place, or on top of their own snapshots.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use rlctl_engine::Sha;

use crate::command::text;
use crate::diff::FilePair;
use crate::error::WithPath;
use crate::index::ScratchIndex;
use crate::tree::Mode;
use crate::{Checkout, CommitCommand, Env, Repo, Result};

/// A folder without a repository seldom has a `.gitignore`, and these would bloat every snapshot.
const DEPENDENCIES: &str = ".venv/\n__pycache__/\nnode_modules/\ntarget/\n";

impl Repo {
    /// Treats the plain folder `root` as a worktree of this repository, which must be rlctl's own.
    /// Snapshots leave out `private` and the usual dependency folders.
    pub fn folder(&self, root: &Path, private: &Path) -> Result<Checkout> {
        let workdir = self.workdir(root.to_owned(), self.common_dir().to_owned());
        let private = crate::files::canonical(private);
        let inside = private.strip_prefix(root).map(|path| format!("/{}/\n", path.display()));
        let list = workdir.own_excludes();
        if !list.exists() {
            fs::write(&list, DEPENDENCIES.to_owned() + &inside.unwrap_or_default()).at(&list)?;
        }
        Ok(Checkout::from_workdir(self.clone(), workdir))
    }

    /// The tree of `onto`, with `paths` as they are in `from`.
    pub fn restore(&self, onto: &Sha, from: &Sha, paths: &[String]) -> Result<Sha> {
        let wanted = self.pairs(onto, from)?.into_iter();
        let paths: HashSet<_> = paths.iter().collect();
        let wanted = wanted.filter(|pair| paths.contains(&text(&pair.path)));
        // The mode zero removes an entry.
        let entry = |pair: FilePair| {
            let (mode, sha) = pair.new.or_else(|| Some((Mode::ABSENT, pair.old?.1)))?;
            Some((mode, sha, pair.path))
        };
        self.edit_tree(onto, |index| index.set(wanted.filter_map(entry)))
    }

    /// Returns `tree` with the content of these files replaced. Modes are kept, and no file is
    /// added.
    pub fn replace_text(&self, tree: &Sha, files: &[(&str, &str)]) -> Result<Sha> {
        self.edit_tree(tree, |index| {
            for entry in index.list_and_clear_flags()? {
                if let Some((_, text)) = files.iter().find(|(path, _)| entry.path == *path) {
                    let write = self.command("hash-object").args(["-w", "--no-filters", "--stdin"]);
                    let blob = write.input(text.as_bytes().to_vec()).sha()?;
                    index.set([(entry.mode, blob, entry.path)])?;
                }
            }
            Ok(())
        })
    }

    fn edit_tree(
        &self,
        tree: &Sha,
        edit: impl FnOnce(&ScratchIndex<'_>) -> Result<()>,
    ) -> Result<Sha> {
        let workdir = self.workdir(self.common_dir().to_owned(), self.common_dir().to_owned());
        let index = ScratchIndex::copy(&workdir, Path::new(""))?;
        index.command("read-tree").arg(tree.as_str()).run()?;
        edit(&index)?;
        index.write_tree()
    }
}

impl Checkout {
    /// Stages every change, and returns the `git commit` to run. `None` if nothing has changed.
    pub fn commit_all(
        &self,
        message_file: &Path,
        trace_file: &Path,
    ) -> Result<Option<CommitCommand>> {
        let workdir = self.workdir()?;
        if self.uncommitted()?.is_empty() {
            return Ok(None);
        }
        workdir.command("add").arg("--all").run()?;
        let root = self.root.to_string_lossy();
        let file = message_file.to_string_lossy();
        let args = ["-C", &root, "commit", "--quiet", "--cleanup=whitespace", "--file", &file];
        let mut env = Env::clone(&workdir.git.env);
        env.remove("GPG_TTY");
        crate::commit_trace::record(&mut env, trace_file);
        let program = workdir.git.program.clone();
        let args = args.map(Into::into).into();
        Ok(Some(CommitCommand { program, args, env, warnings: Vec::new() }))
    }
}
