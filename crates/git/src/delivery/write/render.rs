//! Has git write new files to the temporary folder, with the checkout's filters and line ends.

use std::ffi::OsString;

use rlctl_engine::Sha;

use super::Write;
use crate::Result;
use crate::command::path;
use crate::diff::FilePair;
use crate::index::ScratchIndex;
use crate::layout::Workdir;

/// What becomes of a file that lies outside the user's sparse checkout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::delivery) enum Sparse {
    /// It is left out, since the commit holds it.
    Respect,
    /// It is written, since nothing else would hold the change.
    Ignore,
}

pub(super) fn render(
    write: &Write<'_>,
    changes: &[&FilePair],
    to: &Sha,
    sparse: Sparse,
) -> Result<()> {
    let index = ScratchIndex::copy(write.workdir, "".as_ref())?;
    index.set(changes.iter().filter_map(|change| {
        let (mode, sha) = change.new.clone()?;
        Some((mode, sha, change.path.clone()))
    }))?;
    if sparse == Sparse::Respect && is_sparse(write.workdir)? {
        // This marks the entries to leave out. With an empty folder as its worktree, it deletes
        // nothing.
        let reapply = index.command("sparse-checkout").config(["core.sparseCheckout=true"]);
        reapply.env("GIT_WORK_TREE", write.incoming()).arg("reapply").run()?;
    }

    let mut prefix = OsString::from("--prefix=");
    prefix.push(write.incoming().join(""));
    let mut checkout = index.command("checkout-index").arg("--all").arg(prefix);
    // Otherwise git reads the attributes on disk, which are the old ones. Git 2.39 always does.
    if changes.iter().any(|change| path(&change.path).ends_with(".gitattributes")) {
        checkout = checkout.env("GIT_ATTR_SOURCE", to.as_str());
    }
    checkout.run().map(drop)
}

fn is_sparse(workdir: &Workdir) -> Result<bool> {
    let setting =
        workdir.command("config").args(["--type=bool", "core.sparseCheckout"]).run_optional()?;
    Ok(setting.is_some_and(|value| value.trim_ascii() == b"true"))
}
