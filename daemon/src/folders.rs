//! The layout of the state folder.

use std::path::{Path, PathBuf};

use rlctl_engine::StepKey;
use rlctl_process::RunDir;
use rlctl_protocol::Home;

pub(crate) const DATABASE: &str = "rlctl.db";
pub(crate) const LOCK: &str = "daemon.lock";
pub(crate) const LOGS: &str = "logs";
pub(crate) const ENVIRONMENTS: &str = "env";
pub(crate) const WORKTREES: &str = "worktrees";
pub(crate) const POOLS: &str = "pools";
pub(crate) const CHECKS: &str = "checks";
pub(crate) const RUNS: &str = "runs";

/// The paths and refs of one loop. They are named by its uuid, which exists before its id does.
#[derive(Clone, Debug)]
pub(crate) struct Folders {
    state: PathBuf,
    uuid: String,
}

impl Folders {
    pub fn new(home: &Home, uuid: &str) -> Self {
        Self { state: home.state().into(), uuid: uuid.into() }
    }

    pub fn uuid(&self) -> &str {
        &self.uuid
    }

    pub fn state(&self) -> &Path {
        &self.state
    }

    pub fn environment(&self) -> PathBuf {
        self.state.join(ENVIRONMENTS).join(&self.uuid)
    }

    /// The worktree of a loop that does not use the pool.
    pub fn worktree(&self) -> PathBuf {
        self.state.join(WORKTREES).join(&self.uuid)
    }

    /// The same, for a worktree that needs a folder to itself in which to have siblings.
    pub fn worktree_with_siblings(&self) -> PathBuf {
        self.runs().join("folders/worktree")
    }

    pub fn runs(&self) -> PathBuf {
        self.state.join(RUNS).join(&self.uuid)
    }

    pub fn run(&self, key: StepKey) -> RunDir {
        RunDir::new(self.runs().join(key.to_string()))
    }

    /// A lock that the loop's git commands hold, including any that a killed daemon left running.
    pub fn git_lock(&self) -> PathBuf {
        self.runs().join("git.lock")
    }

    /// A lock that `rlctl attach` holds while the user is attached.
    pub fn attach_lock(&self) -> PathBuf {
        self.runs().join("attach.lock")
    }

    /// The list of the files that `setup` and `copy` put in the worktree.
    pub fn inventory(&self) -> PathBuf {
        self.runs().join("inventory.json")
    }

    /// The list of the packages that `setup` has prepared in the worktree.
    pub fn prepared_packages(&self) -> PathBuf {
        self.runs().join("packages.json")
    }

    /// Where the files of `copy` are while read-only runs use the worktree.
    pub fn hidden_copies(&self) -> PathBuf {
        self.runs().join("copies")
    }

    /// The digests of the files that a prompt loop's commands have left behind.
    pub fn left_by_commands(&self) -> PathBuf {
        self.runs().join("leftovers.json")
    }

    /// rlctl's own repository, for a loop in a folder that has none.
    pub fn private_repo(&self) -> PathBuf {
        self.runs().join("private.git")
    }

    /// The prefix of all of the loop's refs.
    pub fn refs(&self) -> String {
        format!("refs/rlctl/{}", self.uuid)
    }

    /// The ref of the last accepted commit.
    pub fn head_ref(&self) -> String {
        format!("{}/head", self.refs())
    }

    /// The prefix of the refs that keep each step's commit, accepted or not.
    pub fn work_refs(&self) -> String {
        format!("{}/work", self.refs())
    }
}
