//! Finds the code that a request refers to: its branch, commit and base.

use rlctl_engine::{Sha, count};
use rlctl_forge::Pull;
use rlctl_git::{Base, Checkout};
use rlctl_protocol::{ErrorKind, Scope};

use super::StartRequest;
use crate::diff::Diff;
use crate::{Error, Result};

pub(super) struct RequestedCode {
    pub branch: Option<String>,
    /// The last real commit.
    pub head: Sha,
    /// `head`, or a snapshot of the uncommitted work on top of it.
    pub start: Sha,
    pub uncommitted: bool,
    /// Whether it is what the caller has checked out.
    pub is_checked_out: bool,
    /// The base, if the caller has already chosen it.
    pub base: Option<Base>,
    pub pull: Option<FoundPull>,
    pub warnings: Vec<String>,
}

/// The pull request of a change.
pub(super) struct FoundPull {
    pub pull: Pull,
    pub fetched_from: Option<String>,
    /// Whether it was fetched from a fork that is not the user's.
    pub is_foreign: bool,
}

impl RequestedCode {
    /// A checked-out commit that is on no branch.
    pub fn at(head: Sha) -> Self {
        Self {
            branch: None,
            start: head.clone(),
            head,
            uncommitted: false,
            is_checked_out: true,
            base: None,
            pull: None,
            warnings: Vec::new(),
        }
    }

    pub fn find(
        request: &StartRequest,
        checkout: &Checkout,
        scope: Option<&Scope>,
    ) -> Result<Self> {
        let options = &request.options;
        let uncommitted = match scope {
            None | Some(Scope::Branch) => false,
            Some(Scope::WorkingTree) => true,
            Some(other) => {
                let hint = "use `branch` or `working-tree`";
                return Err(
                    Error::invalid(format!("there is no scope {:?}", other.as_str())).hint(hint)
                );
            }
        };
        let branch = options.branch.clone().or_else(|| checkout.branch.clone());
        if let Some(name) =
            branch.as_ref().filter(|name| name.contains(char::REPLACEMENT_CHARACTER))
        {
            let hint = "rename it with `git branch -m`";
            return Err(Error::invalid(format!("the branch name {name:?} is not UTF-8")).hint(hint));
        }
        let is_checked_out = branch == checkout.branch && !checkout.is_bare();
        let head = match &options.branch {
            Some(name) => named_tip(checkout, name)?,
            None => checkout.require_head()?.clone(),
        };
        // Refuse during a rebase or a bisection, when HEAD is not the branch's tip. Refuse during
        // any other operation, such as a merge, only if the loop is on uncommitted work.
        let operation = checkout.in_progress.clone().filter(|_| is_checked_out);
        if let Some(operation) =
            operation.filter(|operation| uncommitted || operation.branch().is_some())
        {
            return Err(rlctl_git::Error::Busy { operation, path: checkout.root.clone() }.into());
        }

        let mut code = Self { branch, uncommitted, is_checked_out, ..Self::at(head) };
        if uncommitted {
            if !is_checked_out && !checkout.is_bare() {
                let hint = "run it in the worktree that has that branch";
                return Err(Error::invalid(
                    "`--scope working-tree` needs the branch to be checked out in this folder",
                )
                .hint(hint));
            }
            let snapshot = checkout.snapshot()?;
            code.start =
                checkout.repo.commit_tree(&snapshot.tree, &code.head, "Uncommitted work")?;
            let left_out = snapshot.left_out.iter();
            code.warnings.extend(left_out.map(|path| {
                format!("the changes inside {path} are left out: it is a repository of its own")
            }));
        }
        Ok(code)
    }

    /// A warning, if the caller has uncommitted work that the loop will not see.
    pub fn uncommitted_warning(
        &self,
        request: &StartRequest,
        checkout: &Checkout,
    ) -> Result<Option<String>> {
        let files = if self.is_checked_out && !self.uncommitted {
            checkout.uncommitted()?.len()
        } else {
            0
        };
        let flag = if request.is_prompt_loop() { "--in-place" } else { "--scope working-tree" };
        Ok((files > 0).then(|| {
            let files = count(files, "file");
            format!("uncommitted work in {files} is left out; commit it, or use `{flag}`")
        }))
    }

    /// Finds the base. A `configured` base is a merge target, so it does not apply to uncommitted
    /// work.
    pub fn base(
        &self,
        checkout: &Checkout,
        asked: Option<&str>,
        configured: Option<&str>,
    ) -> Result<Base> {
        if let Some(base) = &self.base {
            return Ok(base.clone());
        }
        let branch = self.branch.as_deref();
        let head = &self.head;
        let base = match (asked, configured) {
            (None, _) if self.uncommitted => Ok(Base {
                name: "HEAD".into(),
                commit: head.clone(),
                why: "uncommitted work".into(),
            }),
            (None, Some(trunk)) => checkout.base_for_merge_target(trunk, branch, head),
            _ => checkout.base(branch, head, asked),
        };
        match base {
            Err(error @ rlctl_git::Error::NoBase { .. })
                if self.is_checked_out && !checkout.uncommitted()?.is_empty() =>
            {
                let hint = "use `--scope working-tree` for your uncommitted work, or name a base with `--base`";
                Err(Error::from(error).hint(hint))
            }
            base => Ok(base?),
        }
    }

    pub fn require_change(&self, checkout: &Checkout, base: &Base, diff: &Diff) -> Result<()> {
        if !diff.is_empty() {
            return Ok(());
        }
        let what = self.branch.as_deref().unwrap_or("HEAD");
        let (cause, hint) = if let Some(file) = diff.left_out.first() {
            let files = count(diff.left_out.len(), "changed file");
            let why = file.why.to_string().replace('_', " ");
            (
                format!(
                    "every changed file is left out of review ({files}), such as {} ({why})",
                    file.path
                ),
                "look at `exclude`, or split the change",
            )
        } else if self.uncommitted {
            ("there is no uncommitted work".into(), "use `--scope branch` for committed work")
        } else if self.is_checked_out && !checkout.uncommitted()?.is_empty() {
            (
                format!("{what} has no committed changes against {}", base.name),
                "commit your work, or use `--scope working-tree`",
            )
        } else {
            (
                format!("{what} has no changes against {}", base.name),
                "switch to a branch with work on it, or name another base with `--base`",
            )
        };
        Err(Error::new(ErrorKind::NothingToReview, format!("nothing to review: {cause}"))
            .hint(hint))
    }
}

/// The base of a loop that starts from the code as it is, with no diff.
pub(super) fn no_base(start: &Sha) -> Base {
    Base { name: String::new(), commit: start.clone(), why: String::new() }
}

fn named_tip(checkout: &Checkout, name: &str) -> Result<Sha> {
    if let Some(tip) = checkout.repo.branch_tip(name)? {
        return Ok(tip);
    }
    let branches = checkout.repo.branches()?;
    let scored = branches.keys().map(|branch| (strsim::jaro_winkler(branch, name), branch));
    let nearest = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
    let hint = nearest.map_or("`git branch` lists the local branches".into(), |(_, branch)| {
        format!("did you mean {branch:?}?")
    });
    Err(Error::invalid(format!("there is no local branch {name:?}")).hint(hint))
}
