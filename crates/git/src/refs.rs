//! Refs, always by their full and exact name.

use std::collections::BTreeMap;
use std::path::PathBuf;

use bstr::ByteSlice;
use rlctl_engine::Sha;

use crate::command::{Command, fields, sha, text};
use crate::{Error, Repo, Result};

pub(crate) const HEADS: &str = "refs/heads/";
pub(crate) const REMOTES: &str = "refs/remotes/";
const PRIVATE: &str = "refs/rlctl/";

#[derive(Clone, Debug)]
pub(crate) struct Ref {
    pub name: String,
    pub sha: Sha,
    /// The full name of the ref that this symbolic ref stands for.
    pub target: Option<String>,
    /// The full name of this branch's upstream.
    pub upstream: Option<String>,
}

impl Repo {
    pub fn branch_tip(&self, name: &str) -> Result<Option<Sha>> {
        self.read_ref(&format!("{HEADS}{name}"))
    }

    /// The tip of each local branch, by name.
    pub fn branches(&self) -> Result<BTreeMap<String, Sha>> {
        let branch = |found: Ref| Some((found.name.strip_prefix(HEADS)?.into(), found.sha));
        Ok(self.refs(&[HEADS])?.into_iter().filter_map(branch).collect())
    }

    /// The files and folders in which git stores its branches, whatever its ref format. Some may
    /// not exist.
    pub fn branch_storage(&self) -> [PathBuf; 4] {
        [HEADS, REMOTES, "packed-refs", "reftable"].map(|name| self.common_dir().join(name))
    }

    /// `name` is a full name such as `refs/heads/main`, and is never read as an expression.
    pub fn read_ref(&self, name: &str) -> Result<Option<Sha>> {
        if !is_full_name(name) {
            return Ok(None);
        }
        Ok(self.refs(&[name])?.into_iter().find(|r| r.name == name).map(|r| r.sha))
    }

    pub fn set_ref(&self, name: &str, to: &Sha) -> Result<()> {
        self.update_ref(name)?.arg(to.as_str()).run().map(drop)
    }

    /// Moves the ref only if it is at `from`, where `None` means absent. Succeeds if already at
    /// `to`.
    pub fn move_ref(&self, name: &str, from: Option<&Sha>, to: &Sha) -> Result<()> {
        let swap = self.update_ref(name)?.args([to.as_str(), from.map_or("", Sha::as_str)]);
        let Err(error) = swap.run() else { return Ok(()) };
        match self.read_ref(name)? {
            Some(found) if found == *to => Ok(()),
            found if found.as_ref() == from => Err(error),
            found => Err(Error::Moved { name: name.to_owned(), found }),
        }
    }

    /// Deletes the ref `prefix` and all below it. Refused outside `refs/rlctl/`.
    pub fn delete_refs(&self, prefix: &str) -> Result<()> {
        if !prefix.starts_with(PRIVATE) || !is_full_name(prefix) {
            return Err(Error::InvalidRef { name: prefix.to_owned() });
        }
        let script: String =
            self.refs(&[prefix])?.iter().map(|r| format!("delete {}\0\0", r.name)).collect();
        if !script.is_empty() {
            self.command("update-ref").args(["--no-deref", "-z", "--stdin"]).input(script).run()?;
        }
        Ok(())
    }

    /// The refs at or below each of `prefixes`, by name.
    pub(crate) fn refs(&self, prefixes: &[&str]) -> Result<Vec<Ref>> {
        let format = "--format=%(objectname) %(refname) %(symref) %(upstream)";
        let output = self.command("for-each-ref").arg(format).args(prefixes).run()?;
        let optional = |field: &[u8]| (!field.is_empty()).then(|| text(field));
        output
            .lines()
            .map(|record| {
                let [object, name, target, upstream] = fields(record)?;
                let target = optional(target);
                let upstream = optional(upstream);
                Ok(Ref { name: text(name), sha: sha(object)?, target, upstream })
            })
            .collect()
    }

    fn update_ref(&self, name: &str) -> Result<Command<'_>> {
        if !is_full_name(name) {
            return Err(Error::InvalidRef { name: name.to_owned() });
        }
        Ok(self.command("update-ref").args(["--no-deref", name]))
    }
}

/// Rules out options, patterns and `HEAD`. Git checks the finer rules itself.
fn is_full_name(name: &str) -> bool {
    name.starts_with("refs/") && !name.contains(['\0', '*', '?', '[', '\\'])
}
