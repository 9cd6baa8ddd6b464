//! Lets commit hooks find the user's branch checked out, since many read its name.
//!
//! The worktree's own HEAD stays detached, or git would refuse the user that branch in their other
//! worktrees. So a commit gets a second git folder, which git's list of worktrees lacks. The branch
//! there is one of the [isolated](super::isolation) refs.

use std::fs;
use std::path::PathBuf;

use bstr::ByteSlice;
use rlctl_engine::Sha;

use super::isolation;
use crate::command::{Command, records, text};
use crate::error::WithPath;
use crate::layout::Workdir;
use crate::refs::HEADS;
use crate::{Result, files};

/// Until the next reset, the worktree is on `branch` for whatever runs in it. It must have just been
/// isolated.
pub(super) fn begin(workdir: &Workdir, branch: Option<&str>) -> Result<()> {
    let Some(branch) = branch else { return Ok(()) };
    let head = workdir.command("rev-parse").args(["--verify", "HEAD"]).sha()?;
    let name = format!("{HEADS}{branch}");
    let dir = git_dir(workdir);
    fs::create_dir(&dir).at(&dir)?;
    files::replace(&dir.join("commondir"), b"..\n")?;
    files::replace(&dir.join("HEAD"), format!("ref: {name}\n").as_bytes())?;
    files::copy_index(&workdir.index(), &dir.join("index")).at(&dir)?;
    fs::copy(workdir.git_dir.join(isolation::OWN_CONFIG), dir.join(isolation::OWN_CONFIG))
        .at(&dir)?;
    if workdir.common_dir.join("reftable").is_dir() {
        // With reftable, the `HEAD` file is only a placeholder, so git has to write the real one.
        fs::create_dir(dir.join("reftable")).at(&dir)?;
        command(workdir, "symbolic-ref").args(["HEAD", &name]).run()?;
    }
    command(workdir, "update-ref").args([&name, head.as_str()]).run()?;
    super::write_git_file(&workdir.root, &dir)
}

/// Settings with which a push to any of the user's remotes fails. Otherwise a hook that pushes each
/// commit would publish a fix before the check has seen it.
pub(super) fn settings_against_pushes(workdir: &Workdir) -> Result<Vec<String>> {
    const NOWHERE: &str = "/dev/null/rlctl-does-not-let-a-hook-push";

    let list = workdir.command("config").args(["-z", "--get-regexp", r"^remote\..*\.(push)?url$"]);
    let list = list.run_optional()?.unwrap_or_default();
    let setting = |record: &[u8]| {
        let (key, url) = record.split_once_str("\n")?;
        Some(match key.strip_suffix(b".url") {
            Some(remote) => format!("{}.pushurl={NOWHERE}", text(remote)),
            // Git pushes to every `pushurl`, so one that the user has set must be rewritten.
            None => format!("url.{NOWHERE}.insteadOf={}", text(url)),
        })
    };
    Ok(records(&list).filter_map(setting).collect())
}

/// The commit that the branch is at. `None` if the worktree is on no branch.
pub(super) fn head(workdir: &Workdir) -> Result<Option<Sha>> {
    let read = || command(workdir, "rev-parse").args(["--verify", "HEAD^{commit}"]).sha();
    git_dir(workdir).exists().then(read).transpose()
}

fn git_dir(workdir: &Workdir) -> PathBuf {
    isolation::folder(workdir).join("on-branch")
}

fn command<'a>(workdir: &'a Workdir, name: &'static str) -> Command<'a> {
    let command = workdir.command(name).env("GIT_DIR", git_dir(workdir));
    command.env("GIT_COMMON_DIR", isolation::folder(workdir))
}
