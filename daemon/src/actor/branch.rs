//! Keeps a loop in step with its branch: the branch's name, the commit that the loop has caught up
//! with, and for `--follow`, the start of each pass.

use std::sync::Arc;

use rlctl_config::Deliver;
use rlctl_engine::{FollowingEnd, SettingsChange, Sha};
use rlctl_protocol::Env;

use super::Actor;
use super::watcher::Watcher;
use crate::branch::{self, BranchState};
use crate::spec::Spec;
use crate::step::{BranchUpdate, Context};
use crate::{Result, blocking, start, view};

/// What the actor of a `--follow` loop knows of its branch.
#[derive(Default)]
pub(super) struct Following {
    watcher: Option<Watcher>,
    /// Branches have changed since the actor last looked at its own.
    pub has_news: bool,
    /// The tip for which the last pass was started. If that pass failed to catch up, a change to
    /// another branch must not start it again.
    last_tip: Option<Sha>,
}

impl Following {
    pub fn is_active(&self) -> bool {
        self.watcher.is_some()
    }
}

impl Actor {
    /// Starts or stops the watcher, and acts on its news once the current pass has ended. Returns
    /// whether the loop may have changed.
    pub(super) async fn follow_branch(&mut self) -> bool {
        if !self.engine.history().is_following || self.is_stopping {
            self.following = Following::default();
            return false;
        }
        if self.following.watcher.is_none() {
            match self.context.repo().and_then(|repo| Watcher::start(repo, self.events.clone())) {
                Ok(watcher) => self.following.watcher = Some(watcher),
                Err(error) => {
                    self.engine.stop_following(FollowingEnd::CannotWatch(error.into()));
                    return true;
                }
            }
            // The branch may have moved while nothing was watching it.
            self.following.has_news = true;
        }
        if !self.engine.is_between_passes() || !std::mem::take(&mut self.following.has_news) {
            return false;
        }
        if let Err(error) = self.look_at_branch().await {
            tracing::warn!(self.id, %error, "cannot look at the branch that a loop follows");
        }
        true
    }

    /// For a client that waits for a verdict on the branch as it is now.
    pub(super) async fn begin_pass_if_stale(&mut self) -> Result<()> {
        if !self.engine.is_between_passes() {
            return Ok(());
        }
        self.following.last_tip = None;
        self.look_at_branch().await?;
        // A daily cap may have been raised, or a new day begun. If not, the pass costs nothing.
        let hit_daily_cap =
            self.engine.status().reason.is_some_and(|reason| reason.is_daily_limit());
        if self.engine.history().has_dropped_fix || hit_daily_cap {
            self.begin_pass().await?;
        }
        Ok(())
    }

    async fn look_at_branch(&mut self) -> Result<()> {
        if !self.context.spec.target.git_dir.exists() {
            self.engine.stop_following(FollowingEnd::Deleted);
            return Ok(());
        }
        self.follow_rename(None).await?;
        let context = self.context.clone();
        let history = self.engine.history().clone();
        let (state, is_merged) = blocking(move || {
            let repo = context.repo()?;
            let target = &context.spec.target;
            let name = target.branch.as_deref().unwrap_or_default();
            let is_merged = repo.is_merged(
                &repo.all_branches()?,
                name,
                &target.base_name,
                &target.base.commit,
            )?;
            Ok((branch::state(repo, name, &context.spec, &history)?, is_merged))
        })
        .await?;
        match state {
            _ if is_merged => self.engine.stop_following(FollowingEnd::Merged),
            BranchState::Gone => self.engine.stop_following(FollowingEnd::Deleted),
            BranchState::Moved(new) if self.following.last_tip.as_ref() != Some(&new.tip) => {
                self.following.last_tip = Some(new.tip);
                self.begin_pass().await?;
            }
            BranchState::Moved(_) | BranchState::UpToDate => {}
        }
        Ok(())
    }

    async fn begin_pass(&mut self) -> Result<()> {
        let settings = self.pass_settings().await?;
        // This is refused only if a pass is already under way, or the loop has stopped following.
        self.engine.begin_pass(settings).ok();
        Ok(())
    }

    pub(super) async fn pass_settings(&self) -> Result<SettingsChange> {
        let spec = &self.context.spec;
        let limits = spec.settings.limits.clone();
        let rounds_left_today =
            self.daemon.rounds_left_today(&spec.target.ledger(), &limits).await?;
        Ok(SettingsChange { limits, rounds_left_today, commands: None })
    }

    /// Shows a `--follow` loop's caps as totals, like the rounds and the cost beside them.
    pub(super) fn sync_caps_in_plan(&mut self) {
        let limits = self.engine.limits();
        let caps = (limits.max_rounds, limits.max_cost.dollars());
        if self.engine.history().is_following && caps != (self.plan.max_rounds, self.plan.max_cost)
        {
            self.plan.max_rounds = limits.max_rounds;
            self.plan.max_cost = limits.max_cost.dollars();
            self.unsaved.has_new_settings = true;
        }
    }

    /// Records in the settings that an `undo` has turned off `--apply` and `--push`.
    pub(super) fn sync_delivery_setting(&mut self) -> Result<()> {
        if self.engine.delivers_at_end() || self.context.spec.settings.deliver == Deliver::Keep {
            return Ok(());
        }
        self.change_spec(|spec| spec.settings.deliver = Deliver::Keep)?;
        start::describe_settings(&mut self.plan, &self.context.spec);
        Ok(())
    }

    /// Takes the branch's new name, if it was renamed. Git runs with `env`, or else the loop's own.
    pub(super) async fn follow_rename(&mut self, env: Option<Env>) -> Result<()> {
        let spec = &self.context.spec;
        let repo =
            view::git(env.or_else(|| self.context.caller().cloned()))?.open(&spec.target.git_dir);
        let name = branch::current_name(&self.daemon.db, repo, self.id, spec).await?;
        self.set_branch_name(name)
    }

    /// Takes what a catch-up step has learnt of the branch.
    pub(super) fn record_branch_update(
        &mut self,
        BranchUpdate { name, moved }: BranchUpdate,
    ) -> Result<()> {
        self.set_branch_name(name)?;
        let Some(moved) = moved else { return Ok(()) };
        self.plan.commits = moved.commits;
        self.plan.files = moved.files;
        // The last pass has caught up, so the branch may come back to that tip later.
        self.following.last_tip = None;
        self.change_spec(|spec| {
            spec.target.base = moved.base;
            spec.target.start = moved.start;
            spec.commit_messages = moved.commit_messages;
        })
    }

    fn set_branch_name(&mut self, name: Option<String>) -> Result<()> {
        if name == self.context.spec.target.branch {
            return Ok(());
        }
        self.change_spec(|spec| spec.target.branch = name)
    }

    /// The new spec is saved in one transaction with the engine's state.
    fn change_spec(&mut self, change: impl FnOnce(&mut Spec)) -> Result<()> {
        let old = &self.context;
        let mut spec = old.spec.clone();
        change(&mut spec);
        let context = Context::new(
            &self.daemon,
            self.id,
            spec,
            old.environment.clone(),
            old.git_lock.clone(),
        )?;
        self.context = Arc::new(context.sharing_worktree_with(old));
        self.unsaved.has_new_settings = true;
        Ok(())
    }
}
