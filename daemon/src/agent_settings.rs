//! Reads the settings files that the agents' CLIs would find in the user's checkout.

use std::path::{Path, PathBuf};

use rlctl_agents::{Cli, ProjectSettings, SettingsFile, Source};
use rlctl_engine::Sha;
use rlctl_git::{Checkout, Git};
use rlctl_protocol::Env;

use crate::Result;
use crate::spec::Target;

/// Reads the settings for a user who runs rlctl in `cwd`. Each file is also read from the commit
/// `base`, so that a change cannot remove a restriction.
pub fn read(env: &Env, cwd: &Path, base: Option<&Sha>) -> Result<ProjectSettings> {
    let git = Git::new(env)?;
    let cwd = cwd.canonicalize().unwrap_or_else(|_| cwd.into());
    let mut project = ProjectSettings::default();
    let checkout = match git.discover(&cwd) {
        Err(rlctl_git::Error::NotARepository { .. }) => {
            let read = |name| SettingsFile::read(cwd.join(name), &cwd, Source::Untracked);
            project.files.extend(file_names().filter_map(read));
            project.checkouts.push(cwd.clone());
            project.folders.push(cwd);
            return Ok(project);
        }
        found => found?,
    };
    // An ignored file is often only in the main worktree, and claude looks there too.
    let main_root = checkout.repo.main_worktree();
    if main_root != checkout.root && main_root.join(".git").exists() {
        let main = git.discover(main_root)?;
        if !main.is_bare() {
            add_folder(&mut project, &main, Path::new(""), None)?;
            project.files.retain(|file| file.source == Source::Untracked);
            project.checkouts.push(main.root);
        }
    }
    let below_root = cwd.strip_prefix(&checkout.root).unwrap_or(Path::new(""));
    let folders: Vec<_> = below_root.ancestors().filter(|path| path.to_str().is_some()).collect();
    for folder in folders.into_iter().rev() {
        add_folder(&mut project, &checkout, folder, base)?;
    }
    project.checkouts.push(checkout.root);
    Ok(project)
}

/// Reads the settings for a loop, whose folder or checkout may be gone when it is resumed.
pub(crate) fn of_loop(env: &Env, target: &Target, copy: &[String]) -> Result<ProjectSettings> {
    let repo = PathBuf::from(&target.repo);
    let mut folders = target.start_folder.iter().chain([&target.checkout, &repo]);
    let Some(cwd) = folders.find(|folder| folder.exists()) else { return Ok(Default::default()) };
    let base = Some(&target.base.commit).filter(|_| !target.is_outside_repo);
    Ok(ProjectSettings { copy: copy.into(), ..read(env, cwd, base)? })
}

fn file_names() -> impl Iterator<Item = &'static str> {
    Cli::all().flat_map(|cli| cli.project_files).copied()
}

/// `relative` is the folder's path from the top of `checkout`.
fn add_folder(
    project: &mut ProjectSettings,
    checkout: &Checkout,
    relative: &Path,
    base: Option<&Sha>,
) -> Result<()> {
    let folder: PathBuf = checkout.root.components().chain(relative.components()).collect();
    for name in file_names() {
        let path = folder.join(name);
        let path_in_repo = relative.join(name).to_string_lossy().into_owned();
        if let Some(base) = base
            && let Some(bytes) =
                checkout.repo.read_file(base, &path_in_repo, SettingsFile::MAX_BYTES)?
        {
            project.files.push(SettingsFile {
                path: path.clone(),
                folder: folder.clone(),
                source: Source::Tracked,
                text: String::from_utf8(bytes).map_err(|error| error.to_string()),
            });
        }
        if !checkout.is_bare()
            && let Some(mut file) = SettingsFile::read(path, &folder, Source::Untracked)
        {
            if is_from_git(checkout, &path_in_repo)? {
                file.source = Source::Tracked;
            }
            project.files.push(file);
        }
    }
    project.folders.push(folder);
    Ok(())
}

/// Whether git tracks the file. If its parent folder is a symbolic link or a submodule, checks
/// whether git tracks that folder instead.
fn is_from_git(checkout: &Checkout, path: &str) -> Result<bool> {
    let folder = path.rsplit_once('/').map_or(path, |(folder, _)| folder);
    let on_disk = checkout.root.join(folder);
    let is_link_or_submodule = on_disk.is_symlink() || on_disk.join(".git").exists();
    Ok(checkout.tracks(if is_link_or_submodule { folder } else { path })?)
}
