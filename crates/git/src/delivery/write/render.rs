//! Has git write new files to the temporary folder, with the checkout's filters and line ends.

use std::ffi::OsString;

use rlctl_engine::Sha;

use super::Write;
use crate::Result;
use crate::command::path;
use crate::diff::Pair;
use crate::index::ScratchIndex;
use crate::layout::Site;

/// What becomes of a file that lies outside the user's sparse checkout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::delivery) enum Sparse {
    /// It is left out, since the commit holds it.
    Respect,
    /// It is written, since nothing else would hold the change.
    Ignore,
}

pub(super) fn render(write: &Write<'_>, changes: &[&Pair], to: &Sha, sparse: Sparse) -> Result<()> {
    let index = ScratchIndex::copy(write.site, "".as_ref())?;
    index.set(changes.iter().filter_map(|change| {
        let (mode, sha) = change.new.clone()?;
        Some((mode, sha, change.path.clone()))
    }))?;
    if sparse == Sparse::Respect && is_sparse(write.site)? {
        // This marks the entries to leave out. It is given an empty folder, so it deletes no file.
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

fn is_sparse(site: &Site) -> Result<bool> {
    let setting = site.command("config").args(["--type=bool", "core.sparseCheckout"]).ask()?;
    Ok(setting.is_some_and(|value| value.trim_ascii() == b"true"))
}
