//! Hands a paused loop's files and conversation to the user.

use std::fs::{File, TryLockError};
use std::sync::Arc;

use rlctl_engine::{History, Job};
use rlctl_protocol::{method, parts};

use super::Context;
use crate::environment::RunPermission;
use crate::workspace::Access;
use crate::{Result, blocking};

impl Context {
    /// Resets the worktree to the loop's head, which discards any other changes in it.
    pub async fn reset_worktree(&self, history: &History) -> Result<()> {
        self.workspace()?.lease(&history.head.commit, Access::Write).await.map(drop)
    }

    /// The command that reopens the agent's conversation, or a shell if the agent has none.
    pub async fn conversation(
        self: Arc<Self>,
        session: Option<String>,
    ) -> Result<method::Attachment> {
        blocking(move || {
            let (_, agent) = self.spec.seat(&Job::Work { resume: None }, false)?;
            let mut env =
                self.env(self.workspace()?, &self.cwd(), RunPermission::MayRunBranchCode)?;
            let command =
                self.with_private_settings(agent).interactive(session.as_deref(), &mut env);
            let shell = || vec![env.get("SHELL").cloned().unwrap_or("/bin/sh".into())];
            let command = command.unwrap_or_else(shell);
            let cwd = self.cwd();
            let lock = self.folders.attach_lock();
            Ok(parts::Attachment { command, cwd, env, lock }.into())
        })
        .await
    }

    /// Whether a user is attached, judged by the lock that their client holds.
    pub fn is_user_attached(&self) -> bool {
        let lock = File::open(self.folders.attach_lock());
        lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}
