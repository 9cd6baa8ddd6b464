//! Where a step's run happens, and with which environment variables.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rlctl_engine::Role;
use rlctl_protocol::Env;

use super::{Context, StepTask};
use crate::Result;
use crate::environment::{RunLocation, RunPermission, base_run_env, set_ci};
use crate::workspace::Workspace;

impl StepTask {
    pub(super) fn workspace(&self) -> Result<&Arc<Workspace>> {
        self.review_workspace().map_or_else(|| self.context.workspace(), Ok)
    }

    pub(super) fn worktree_path(&self) -> PathBuf {
        match self.review_workspace() {
            Some(workspace) => workspace.worktree().path().into(),
            None => self.context.cwd(),
        }
    }

    /// The folders outside this run's worktree that may hold copies of the user's ignored files.
    pub(super) fn places_of_copies(&self) -> Result<Vec<PathBuf>> {
        let mut places = vec![self.context.folders.hidden_copies()];
        if self.review_workspace().is_some() && !self.context.spec.settings.copy.is_empty() {
            places.extend(self.context.workspace()?.pool().map(|pool| pool.folder));
        }
        Ok(places)
    }

    /// The environment of an agent, of `setup` or of the check.
    pub(super) fn run_env(&self, permission: RunPermission) -> Result<Env> {
        let mut env = self.context.env(self.workspace()?, &self.worktree_path(), permission)?;
        if permission == RunPermission::MayRunBranchCode {
            set_ci(&mut env);
        }
        Ok(env)
    }

    pub(super) fn isolate(&self, env: &Env, permission: RunPermission) -> Env {
        self.context.isolate(env, &self.worktree_path(), permission)
    }

    fn review_workspace(&self) -> Option<&Arc<Workspace>> {
        self.context.review_workspace().filter(|_| self.step.action.role() == Some(Role::Review))
    }
}

impl Context {
    /// The caller's environment, for a process in the folder `cwd` of `workspace`.
    pub(super) fn env(
        &self,
        workspace: &Workspace,
        cwd: &Path,
        permission: RunPermission,
    ) -> Result<Env> {
        let mut env = self.isolate(&self.environment.caller, cwd, permission);
        if self.spec.target.in_place.is_none() {
            env.extend(workspace.worktree().isolating_env()?);
        }
        Ok(env)
    }

    fn isolate(&self, env: &Env, cwd: &Path, permission: RunPermission) -> Env {
        let target = &self.spec.target;
        let base = target.base.commit.as_str();
        match target.in_place {
            Some(_) => base_run_env(env, base, cwd),
            None => RunLocation { checkout: &target.checkout, worktree: cwd, base }
                .isolate(env, permission),
        }
    }
}
