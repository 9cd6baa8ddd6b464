//! Puts a folder and its submodules back to a commit.

use std::collections::HashMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use bstr::{BString, ByteSlice};
use rlctl_engine::Sha;

use super::scrub;
use crate::command::{Command, nul_terminated, path, records};
use crate::diff::object_format;
use crate::error::WithPath;
use crate::index::PLAIN_INDEX;
use crate::layout::Workdir;
use crate::tree::{self, Mode, TreeEntry};
use crate::{Error, Operation, Result, files};

/// The private copy of the index, in the git folder.
const BASELINE: &str = "rlctl-index";
/// A file in the git folder that records the attributes with which the files were checked out.
const ATTRIBUTES: &str = "rlctl-attributes";
const MAX_ATTRIBUTES_BYTES: u64 = 1 << 20;
const MAX_CLEANS: usize = 8;

/// One of the user's checkouts, as a place to find submodules and hooks in.
pub(super) struct UserCheckout {
    pub git_dir: PathBuf,
    pub root: Option<PathBuf>,
}

pub(super) fn baseline(workdir: &Workdir) -> PathBuf {
    workdir.git_dir.join(BASELINE)
}

pub(super) fn save_baseline(workdir: &Workdir) -> Result<()> {
    files::copy_index(&workdir.index(), &baseline(workdir)).at(&workdir.index())
}

/// The folders and submodules of a commit or a tree.
pub(super) fn folders(
    ls_tree: impl FnOnce(&[&str]) -> Result<Vec<TreeEntry>>,
    object: &Sha,
) -> Result<Vec<TreeEntry>> {
    ls_tree(&["-r", "-d", object.as_str()])
}

pub(super) fn has_submodules(folders: &[TreeEntry]) -> bool {
    folders.iter().any(|item| item.mode == Mode::SUBMODULE)
}

/// Returns a warning for each submodule that stays empty.
pub(super) fn restore(
    workdir: &Workdir,
    commit: &Sha,
    folders: &[TreeEntry],
    checkouts: &[UserCheckout],
) -> Result<Vec<String>> {
    let empty = restore_all(workdir, commit, folders, checkouts)?;
    let warn = |(dir, why): (PathBuf, String)| {
        let name = dir.strip_prefix(&workdir.root).unwrap_or(&dir);
        format!("the submodule {} is empty in the worktree: {why}", name.display())
    };
    Ok(empty.into_iter().map(warn).collect())
}

/// Returns the folders of the submodules that stay empty, each with the reason.
fn restore_all(
    workdir: &Workdir,
    commit: &Sha,
    folders: &[TreeEntry],
    checkouts: &[UserCheckout],
) -> Result<Vec<(PathBuf, String)>> {
    let (submodules, dirs): (Vec<_>, Vec<_>) =
        folders.iter().partition(|item| item.mode == Mode::SUBMODULE);
    let dirs: Vec<_> = dirs.iter().map(|dir| workdir.root.join(path(&dir.path))).collect();
    let is_new = !baseline(workdir).exists();
    forget_state(workdir)?;
    check_out(workdir, commit)?;
    // `git clean` does not see a repository that was made in a tracked folder.
    for dir in &dirs {
        files::remove(&dir.join(".git"))?;
    }
    scrub::drop_stray_caches(workdir, folders)?;
    clean(workdir)?;

    // Git does not rewrite an unchanged file when its attributes change, so rewrite all files.
    let attributes = attributes(workdir, &dirs);
    let record = workdir.git_dir.join(ATTRIBUTES);
    if attributes != fs::read(&record).unwrap_or_default() {
        if !is_new {
            let nothing = workdir.command("mktree").input(Vec::new()).sha()?;
            let read_tree = workdir.command("read-tree").config(PLAIN_INDEX);
            read_tree.args(["--reset", "-u", nothing.as_str()]).run()?;
            check_out(workdir, commit)?;
        }
        files::replace(&record, &attributes)?;
    }

    let mut empty = Vec::new();
    let names = if submodules.is_empty() { HashMap::new() } else { module_names(workdir, commit)? };
    for item in submodules {
        let dir = workdir.root.join(path(&item.path));
        let sources = sources(checkouts, &item.path, names.get(&item.path));
        let why = if sources.is_empty() {
            "run `git submodule update --init --recursive` in your checkout".to_owned()
        } else {
            match check_out_submodule(workdir, &dir, &item.sha, &sources) {
                Ok(nested) => {
                    empty.extend(nested);
                    continue;
                }
                Err(error @ Error::TimedOut { .. }) => return Err(error),
                Err(error) => {
                    format!("your copy of it cannot supply {}: {error}", item.sha.short())
                }
            }
        };
        files::remove(&dir)?;
        fs::create_dir(&dir).at(&dir)?;
        empty.push((dir, why));
    }
    Ok(empty)
}

fn check_out(workdir: &Workdir, commit: &Sha) -> Result<()> {
    // Use `checkout --detach`, since `reset` would move a branch that an agent has checked out.
    let checkout = workdir.command("checkout").config(PLAIN_INDEX);
    checkout
        .args(["--quiet", "--force", "--detach", &format!("{commit}^{{commit}}"), "--"])
        .run()?;
    save_baseline(workdir)
}

/// The path and content of every attributes file, concatenated.
fn attributes(workdir: &Workdir, dirs: &[PathBuf]) -> Vec<u8> {
    let tracked = dirs.iter().chain([&workdir.root]).map(|dir| dir.join(".gitattributes"));
    let read = |file: PathBuf| {
        // Skip symbolic links, as git does. A branch could point one at any file.
        file.symlink_metadata()
            .ok()
            .filter(|metadata| metadata.is_file() && metadata.len() <= MAX_ATTRIBUTES_BYTES)?;
        Some(nul_terminated([file.as_os_str().as_bytes(), &fs::read(&file).ok()?]))
    };
    tracked.chain([workdir.common_dir.join("info/attributes")]).filter_map(read).flatten().collect()
}

/// Drops stale locks, unfinished operations, sparse patterns and whatever was done to the index.
pub(super) fn forget_state(workdir: &Workdir) -> Result<()> {
    let dirs =
        [workdir.git_dir.clone(), workdir.git_dir.join("logs"), workdir.git_dir.join("reftable")];
    for file in dirs.iter().flat_map(|dir| files::children(dir)) {
        if file.extension().is_some_and(|extension| extension == "lock") {
            files::remove(&file)?;
        }
    }
    for name in Operation::MARKERS.iter().chain(&["index", "info/sparse-checkout"]) {
        files::remove(&workdir.git_dir.join(name))?;
    }
    let baseline = baseline(workdir);
    if baseline.exists() {
        files::copy_index(&baseline, &workdir.index()).at(&baseline)?;
    }
    Ok(())
}

fn clean(workdir: &Workdir) -> Result<()> {
    // Removing an untracked `.gitignore` uncovers the files that it hid.
    for _ in 0..MAX_CLEANS {
        let removed = workdir.command("clean").config(PLAIN_INDEX).arg("-ffd").run()?;
        if removed.is_empty() {
            break;
        }
    }
    Ok(())
}

/// The name of each submodule, by its path.
fn module_names(workdir: &Workdir, commit: &Sha) -> Result<HashMap<BString, BString>> {
    let (output, _) = workdir
        .command("config")
        .args(["-z", "--blob", &format!("{commit}:.gitmodules")])
        .args(["--get-regexp", r"^submodule\..*\.path$"])
        // A missing or broken file names no submodules, and each of those gets its own warning.
        .output()?;
    let parse = |record: &[u8]| {
        let (key, path) = record.split_once_str("\n")?;
        Some((path.into(), key.strip_prefix(b"submodule.")?.strip_suffix(b".path")?.into()))
    };
    Ok(records(&output).filter_map(parse).collect())
}

/// The user's copies of one submodule.
fn sources(
    checkouts: &[UserCheckout],
    submodule_path: &BString,
    name: Option<&BString>,
) -> Vec<UserCheckout> {
    // The name comes from the branch under review, so it must not lead out of the folder.
    let is_plain = |name: &&Path| name.components().all(|c| matches!(c, Component::Normal(_)));
    let name = name.map(|name| path(name)).filter(is_plain);
    let copies = checkouts.iter().flat_map(|checkout| {
        let root = checkout.root.as_ref().map(|root| root.join(path(submodule_path)));
        let absorbed = name.map(|name| checkout.git_dir.join("modules").join(name));
        let embedded = root.as_ref().map(|root| root.join(".git"));
        let git_dirs = absorbed.into_iter().chain(embedded);
        git_dirs.map(move |git_dir| UserCheckout { git_dir, root: root.clone() })
    });
    copies.filter(|copy| copy.git_dir.join("objects").is_dir()).collect()
}

pub(super) fn submodule(parent: &Workdir, dir: &Path) -> Workdir {
    let git_dir = dir.join(".git");
    Workdir { git: parent.git.clone(), root: dir.into(), common_dir: git_dir.clone(), git_dir }
}

pub(super) fn is_checked_out(submodule: &Workdir) -> bool {
    files::is_dir(&submodule.root)
        && files::is_dir(&submodule.git_dir)
        && baseline(submodule).is_file()
}

/// Checks out a submodule as a repository of its own that borrows the user's objects.
///
/// `git submodule update` would write to the user's config, and could not fetch unpushed commits.
fn check_out_submodule(
    parent: &Workdir,
    dir: &Path,
    commit: &Sha,
    sources: &[UserCheckout],
) -> Result<Vec<(PathBuf, String)>> {
    let workdir = submodule(parent, dir);
    if !is_checked_out(&workdir) {
        files::remove(dir)?;
        Command::new(&workdir.git, &parent.root, "init")
            .args(["--quiet", "--template=", "--object-format", object_format(commit)])
            .arg(dir)
            .run()?;
    }

    let mut alternates = Vec::new();
    let mut shallow = Vec::new();
    for source in sources {
        alternates.extend([source.git_dir.as_os_str().as_bytes(), b"/objects\n"].concat());
        shallow.extend(fs::read(source.git_dir.join("shallow")).unwrap_or_default());
    }
    files::replace(&workdir.git_dir.join("objects/info/alternates"), &alternates)?;
    if !shallow.is_empty() {
        files::replace(&workdir.git_dir.join("shallow"), &shallow)?;
    }
    restore_all(
        &workdir,
        commit,
        &folders(|args| tree::list(workdir.command("ls-tree"), args), commit)?,
        sources,
    )
}
