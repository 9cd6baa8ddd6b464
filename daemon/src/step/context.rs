//! What the steps of one loop share.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Once, OnceLock};
use std::time::{Duration, Instant};

use rlctl_agents::Agent;
use rlctl_engine::Sha;
use rlctl_forge::{Redactor, ReplyCache, Secrets};
use rlctl_git::{Checkout, Git, Repo, Snapshot};
use rlctl_process::{RunDir, Ulimits, end_orphaned_helpers};
use rlctl_protocol::{Env, Home, LoopId};

use super::cache::CacheWriters;
use crate::admission::Admission;
use crate::conventions::{Conventions, Search};
use crate::db::Db;
use crate::diff::Diff;
use crate::environment::Environment;
use crate::folders::Folders;
use crate::shared_limits::SharedLimits;
use crate::spec::Spec;
use crate::workspace::{Workspace, WorktreeKind};
use crate::{Daemon, Result, lock, resources, secrets, threads};

const MAX_ORPHAN_WAIT: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(crate) struct Context {
    pub id: LoopId,
    pub spec: Spec,
    pub folders: Folders,
    pub(super) home: Home,
    pub git_lock: Option<Arc<File>>,
    pub(super) admission: Arc<Admission>,
    pub(super) limits: SharedLimits,
    pub(super) db: Arc<Db>,
    pub environment: Environment,
    /// An error if the loop's environment has no git. It is reported only when a step needs git.
    tools: Result<Tools>,
    diff: Mutex<Option<(Sha, Arc<Diff>)>>,
    conventions: Mutex<Option<(Sha, Arc<Conventions>)>>,
    pub(super) cache_writers: CacheWriters,
    pub(super) forge_replies: ReplyCache,
    secrets: OnceLock<Secrets>,
}

#[derive(Debug)]
struct Tools {
    git: Git,
    repo: Repo,
    workspace: Arc<Workspace>,
    /// Set if reviews have a worktree of their own.
    review_workspace: Option<Arc<Workspace>>,
}

impl Context {
    pub fn new(
        daemon: &Daemon,
        id: LoopId,
        spec: Spec,
        environment: Environment,
        git_lock: Option<Arc<File>>,
    ) -> Result<Self> {
        let folders = Folders::new(&daemon.home, &spec.uuid);
        let tools = Git::new(&environment.caller).map_err(Into::into).map(|git| {
            let git = git_lock.clone().into_iter().fold(git, Git::holding);
            let repo = git
                .open(&spec.target.git_dir)
                .with_commit_settings_of(&spec.target.checkout, spec.target.branch.as_deref());
            let workspace = |kind| {
                let checkout = spec.target.checkout.clone();
                Workspace::new(repo.clone(), folders.clone(), checkout, &spec.settings, kind)
            };
            let has_review_worktree =
                spec.fix_settings().is_some_and(|fix| fix.reviews_beside_check);
            Tools {
                workspace: workspace(spec.worktree_kind()),
                review_workspace: has_review_worktree.then(|| workspace(WorktreeKind::ForReviews)),
                git,
                repo,
            }
        });
        let admission = daemon.admission.clone();
        let db = daemon.db.clone();
        let limits = spec.settings.limits.clone();
        Ok(Self {
            id,
            limits: SharedLimits::new(daemon.home.config(), &spec.target.repo, limits),
            spec,
            home: daemon.home.clone(),
            folders,
            git_lock,
            admission,
            db,
            environment,
            tools,
            diff: None.into(),
            conventions: None.into(),
            cache_writers: CacheWriters::default(),
            forge_replies: ReplyCache::default(),
            secrets: OnceLock::new(),
        })
    }

    /// Keeps the old context's workspace, because runs in flight hold leases on it.
    pub fn sharing_worktree_with(mut self, old: &Self) -> Self {
        if let (Ok(new), Ok(old)) = (&mut self.tools, &old.tools) {
            new.workspace = old.workspace.clone();
            new.review_workspace.clone_from(&old.review_workspace);
        }
        self
    }

    pub fn repo(&self) -> Result<&Repo> {
        self.tools().map(|tools| &tools.repo)
    }

    pub(super) fn workspace(&self) -> Result<&Arc<Workspace>> {
        self.tools().map(|tools| &tools.workspace)
    }

    pub(super) fn review_workspace(&self) -> Option<&Arc<Workspace>> {
        self.tools().ok()?.review_workspace.as_ref()
    }

    /// The user's worktree as it is now.
    pub(super) fn checkout(&self) -> Result<Checkout> {
        Ok(self.tools()?.git.discover(&self.spec.target.checkout)?)
    }

    /// The user's files in which the loop works, with or without a repository of their own.
    pub(super) fn folder(&self) -> Result<Checkout> {
        if !self.spec.target.is_outside_repo {
            return self.checkout();
        }
        Ok(self.repo()?.folder(&self.spec.target.checkout, self.folders.state())?)
    }

    /// Where runs happen, apart from reviews that have a worktree of their own.
    pub(super) fn cwd(&self) -> PathBuf {
        self.spec.target.in_place.clone().unwrap_or_else(|| match self.workspace() {
            Ok(workspace) => workspace.worktree().path().into(),
            Err(_) => self.folders.worktree(),
        })
    }

    /// The loop's files as they are on disk.
    pub(super) fn snapshot_files(&self) -> Result<Snapshot> {
        Ok(match self.spec.target.in_place {
            Some(_) => self.folder()?.snapshot()?,
            None => self.workspace()?.worktree().snapshot()?,
        })
    }

    /// The environment variables of the client that started or resumed the loop. `None` once the
    /// loop has ended.
    pub fn caller(&self) -> Option<&Env> {
        Some(&self.environment.caller).filter(|env| !env.is_empty())
    }

    /// The resource limits of the loop's runs.
    pub fn ulimits(&self) -> Ulimits {
        self.environment.ulimits.as_ref().unwrap_or(resources::inherited_ulimits()).clone()
    }

    pub(super) fn secrets(&self) -> &Secrets {
        let Environment { caller, agents, .. } = &self.environment;
        self.secrets.get_or_init(|| secrets::known(&self.spec, agents.values().chain([caller])))
    }

    pub(super) fn redactor(&self) -> Redactor {
        secrets::redactor(&self.home, &self.spec, &self.environment.caller, self.secrets().clone())
    }

    pub(super) fn with_private_settings(&self, agent: &Agent) -> Agent {
        self.environment.with_private_settings(agent)
    }

    pub(super) fn reader(&self, agent: &Agent, dir: &RunDir) -> rlctl_agents::Reader {
        self.with_private_settings(agent).reader(&self.environment.caller).of_run(dir.path())
    }

    /// The whole change up to `commit`, which every run of a round needs.
    pub(super) fn diff(&self, commit: &Sha) -> Result<Arc<Diff>> {
        cached_for(commit, &self.diff, || {
            let base = &self.spec.target.base.commit;
            Diff::new(self.repo()?, base, base, commit, &self.spec.settings.exclude)
        })
    }

    /// The instructions for agents that apply to the change up to `commit`.
    pub(super) fn conventions(&self, commit: &Sha) -> Result<Arc<Conventions>> {
        cached_for(commit, &self.conventions, || {
            let diff = self.diff(commit)?;
            Search::of_loop(&self.spec, &self.environment, self.repo()?, commit, &diff)
                .run(&self.spec.settings)
        })
    }

    fn tools(&self) -> Result<&Tools> {
        self.tools.as_ref().map_err(Clone::clone)
    }
}

/// The value in `cache` if it was made for `commit`, and otherwise a new one that replaces it.
fn cached_for<T>(
    commit: &Sha,
    cache: &Mutex<Option<(Sha, Arc<T>)>>,
    make: impl FnOnce() -> Result<T>,
) -> Result<Arc<T>> {
    let mut cached = lock(cache);
    if let Some((_, value)) = cached.as_ref().filter(|(at, _)| at == commit) {
        return Ok(value.clone());
    }
    let value = Arc::new(make()?);
    *cached = Some((commit.clone(), value.clone()));
    Ok(value)
}

/// Waits for the git commands that a killed daemon left running, and ends any that hang. Returns
/// the lock file that this daemon's git commands will hold.
pub(crate) fn acquire_git_lock(home: &Home, folders: &Folders) -> Option<Arc<File>> {
    static ENDED: Once = Once::new();
    ENDED.call_once(|| {
        if let Err(error) = end_orphaned_helpers(&threads::process_marker(home)) {
            tracing::warn!(%error, "cannot look for the git commands of an earlier daemon");
        }
    });
    let path = folders.git_lock();
    let open = || File::options().read(true).append(true).create(true).open(&path).ok();
    fs::create_dir_all(folders.runs()).ok()?;
    let file = open()?;
    let began = Instant::now();
    while matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) {
        // A background process that a git filter starts inherits the lock, and may never exit.
        if began.elapsed() > MAX_ORPHAN_WAIT {
            fs::remove_file(&path).ok()?;
            return open().filter(|fresh| fresh.try_lock().is_ok()).map(Arc::new);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Some(Arc::new(file))
}
