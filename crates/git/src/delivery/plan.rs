//! Plans the move of a branch for an apply or an undo, and creates the commits that it needs.

use std::collections::HashSet;

use bstr::{BString, ByteSlice};
use rlctl_engine::{BranchMove, Sha};

use crate::command::{Command, path, sha, text};
use crate::merge::Merged;
use crate::{Error, Repo, Result};

impl Repo {
    /// Plans to put the commits `start..fixes` on `branch`.
    pub fn plan_apply(&self, branch: &str, start: &Sha, fixes: &Sha) -> Result<BranchMove> {
        self.plan_apply_at(&self.require_branch(branch)?, start, fixes)
    }

    /// Plans to take back a move of `branch`.
    pub fn plan_undo(&self, branch: &str, applied: &BranchMove) -> Result<BranchMove> {
        self.plan_undo_at(&self.require_branch(branch)?, applied)
    }

    /// Plans a fast-forward if possible. Otherwise the fixes that `tip` lacks are replayed on it,
    /// with their authors, messages and signing.
    pub fn plan_apply_at(&self, tip: &Sha, start: &Sha, fixes: &Sha) -> Result<BranchMove> {
        // From before `start`, a fast-forward would bring back commits that the user has dropped.
        if tip == start || (self.is_ancestor(start, tip)? && self.is_ancestor(tip, fixes)?) {
            return Ok(BranchMove::plain(tip, fixes));
        }
        let mut replay = Replay::new(self, tip)?;
        if replay.already_has(start, fixes)? {
            return Ok(BranchMove::plain(tip, tip));
        }
        let history = History::read(self, tip, start, fixes)?;
        for commit in self.first_parent_commits(start, fixes)?.into_iter().rev() {
            let fix = RawCommit::read(self, commit)?;
            if history.lacks(&fix) || history.reverts(&fix) {
                replay.pick(&fix)?;
            }
        }
        Ok(BranchMove::replay(tip, replay.tip))
    }

    /// Replays the fixes that are in the history of `tip`, but that later commits have undone.
    pub fn plan_restore_at(&self, tip: &Sha, start: &Sha, fixes: &Sha) -> Result<BranchMove> {
        let mut replay = Replay::new(self, tip)?;
        for commit in self.first_parent_commits(start, fixes)?.into_iter().rev() {
            let fix = RawCommit::read(self, commit)?;
            if self.lacks_all_of(&fix.parent, &fix.sha, &replay.tip)? {
                replay.pick(&fix)?;
            }
        }
        // One fix may have undone another.
        if replay.tree == self.tree_of(tip)? {
            return Ok(BranchMove::plain(tip, tip));
        }
        Ok(BranchMove::replay(tip, replay.tip))
    }

    /// Plans a reset if the applied commits are still the tip and are unpushed. Otherwise it plans
    /// revert commits.
    pub fn plan_undo_at(&self, tip: &Sha, applied: &BranchMove) -> Result<BranchMove> {
        let commits = self.first_parent_commits(&applied.from, &applied.to)?;
        if *tip == applied.to {
            let range = format!("{}..{}", applied.from, applied.to);
            let unpushed = self.shas(&[&range, "--not", "--remotes"])?;
            if commits.iter().all(|commit| unpushed.contains(commit)) {
                return Ok(BranchMove::plain(tip, &applied.from));
            }
        }
        let mut replay = Replay::new(self, tip)?;
        if !replay.already_has(&applied.to, &applied.from)? {
            for commit in commits {
                replay.revert(&RawCommit::read(self, commit)?)?;
            }
        }
        Ok(BranchMove::replay(tip, replay.tip))
    }

    pub(super) fn require_branch(&self, name: &str) -> Result<Sha> {
        self.branch_tip(name)?.ok_or_else(|| Error::UnknownBranch { name: name.to_owned() })
    }

    /// The first-parent commits of `from..to`, newest first.
    pub(super) fn first_parent_commits(&self, from: &Sha, to: &Sha) -> Result<Vec<Sha>> {
        self.shas(&["--first-parent", &format!("{from}..{to}")])
    }
}

/// Which of the fixes `start..fixes` a branch lacks or has reverted.
pub(super) struct History {
    lacking: Vec<Sha>,
    revert_subjects: HashSet<String>,
}

impl History {
    pub fn read(repo: &Repo, tip: &Sha, start: &Sha, fixes: &Sha) -> Result<Self> {
        let sides = format!("{tip}...{fixes}");
        let old = format!("^{start}");
        let lacking = repo.shas(&["--cherry-pick", "--right-only", &sides, &old])?;
        let reverts = repo.commits(&["--fixed-strings", "--grep=Revert \"", tip.as_str(), &old])?;
        let revert_subjects = reverts.iter().map(|commit| commit.subject().to_owned()).collect();
        Ok(Self { lacking, revert_subjects })
    }

    /// Whether the branch has neither the commit nor one with the same patch.
    pub fn lacks(&self, fix: &RawCommit) -> bool {
        self.lacking.contains(&fix.sha)
    }

    pub fn reverts(&self, fix: &RawCommit) -> bool {
        self.revert_subjects.contains(&fix.revert_subject())
    }
}

/// Creates a series of commits. Like `git rebase` and `git revert`, it signs but runs no commit
/// hooks.
struct Replay<'a> {
    repo: &'a Repo,
    tip: Sha,
    tree: Sha,
    settings: Vec<String>,
    always_sign: bool,
}

impl<'a> Replay<'a> {
    fn new(repo: &'a Repo, tip: &Sha) -> Result<Self> {
        let settings = repo.commit_settings()?.settings;
        // `commit-tree` does not read this setting.
        let config = repo.command("config").config(&settings);
        let sign = config.args(["--type=bool", "--get", "commit.gpgSign"]).run_optional()?;
        let always_sign = sign.is_some_and(|value| value.trim_ascii() == b"true");
        Ok(Self { repo, tip: tip.clone(), tree: repo.tree_of(tip)?, settings, always_sign })
    }

    /// Whether the tip has the whole change, even if squashed. Replaying its commits one by one
    /// might conflict in that case.
    fn already_has(&self, from: &Sha, to: &Sha) -> Result<bool> {
        let merged = self.repo.merge_change(from, to, &self.tip)?;
        Ok(matches!(merged, Merged::Tree(tree) if tree == self.tree))
    }

    fn pick(&mut self, fix: &RawCommit) -> Result<()> {
        let command = self
            .commit_tree(fix)
            .config(fix.encoding.iter().map(|name| format!("i18n.commitEncoding={name}")))
            .env("GIT_AUTHOR_NAME", path(&fix.name))
            .env("GIT_AUTHOR_EMAIL", path(&fix.email))
            .env("GIT_AUTHOR_DATE", format!("@{}", fix.date))
            .input(fix.message.clone());
        self.add(&fix.parent, &fix.sha, command)
    }

    fn revert(&mut self, fix: &RawCommit) -> Result<()> {
        let message = format!("{}\n\nThis reverts commit {}.\n", fix.revert_subject(), fix.sha);
        self.add(&fix.sha, &fix.parent, self.commit_tree(fix).input(message))
    }

    fn commit_tree(&self, fix: &RawCommit) -> Command<'a> {
        let sign = (self.always_sign || fix.signed).then_some("--gpg-sign");
        self.repo
            .command("commit-tree")
            .config(&self.settings)
            .args(sign)
            .args(["-p", self.tip.as_str()])
    }

    /// Commits the change `from..to`, unless it comes out empty.
    fn add(&mut self, from: &Sha, to: &Sha, commit_tree: Command<'_>) -> Result<()> {
        match self.repo.merge_change(from, to, &self.tip)? {
            Merged::Conflict(paths) => return Err(Error::Conflict { paths }),
            Merged::Tree(tree) if tree == self.tree => {}
            Merged::Tree(tree) => {
                self.tip = commit_tree.arg(tree.as_str()).sha()?;
                self.tree = tree;
            }
        }
        Ok(())
    }
}

/// A parsed commit object.
pub(super) struct RawCommit {
    pub sha: Sha,
    pub parent: Sha,
    name: BString,
    email: BString,
    date: String,
    encoding: Option<String>,
    signed: bool,
    message: BString,
}

impl RawCommit {
    pub fn read(repo: &Repo, commit: Sha) -> Result<Self> {
        let object = repo.command("cat-file").args(["commit", commit.as_str()]).run()?;
        Self::parse(commit, &object).ok_or(Error::Unexpected { expected: "a commit with a parent" })
    }

    fn parse(commit: Sha, object: &[u8]) -> Option<Self> {
        let (headers, message) = object.split_once_str("\n\n").unwrap_or((object, b""));
        let header = |key: &str| headers.lines().find_map(|l| l.strip_prefix(key.as_bytes()));
        let (name, rest) = header("author ")?.split_once_str(" <")?;
        let (email, date) = rest.split_once_str("> ")?;
        Some(Self {
            sha: commit,
            parent: sha(header("parent ")?).ok()?,
            name: name.into(),
            email: email.into(),
            date: text(date),
            encoding: header("encoding ").map(text),
            signed: header("gpgsig").is_some(),
            message: message.into(),
        })
    }

    pub fn has_message(&self, message: &str) -> bool {
        self.message.trim_ascii_end() == message.as_bytes()
    }

    /// The subject that `git revert` would give to a revert of this commit.
    fn revert_subject(&self) -> String {
        format!("Revert \"{}\"", text(self.message.lines().next().unwrap_or_default()))
    }
}
