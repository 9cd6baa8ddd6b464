//! Hands a paused loop's files and conversation to the user.

use std::fs::{File, TryLockError};
use std::sync::Arc;

use rlctl_engine::{History, Job};
use rlctl_protocol::{method, parts};

use super::Context;
use crate::environment::Trust;
use crate::workspace::Access;
use crate::{Result, blocking};

impl Context {
    /// Puts the worktree at the head, which discards whatever else is in it.
    pub async fn tidy(&self, history: &History) -> Result<()> {
        self.workspace()?.lease(&history.head.commit, Access::Write).await.map(drop)
    }

    /// The program that opens the agent's conversation, or a shell if it has no such thing.
    pub async fn conversation(
        self: Arc<Self>,
        session: Option<String>,
    ) -> Result<method::Attachment> {
        blocking(move || {
            let (_, agent) = self.spec.seat(&Job::Work { resume: None })?;
            let mut env = self.env(Trust::RunsBranch)?;
            let command = self.equip(agent).interactive(session.as_deref(), &mut env);
            let shell = || vec![env.get("SHELL").cloned().unwrap_or("/bin/sh".into())];
            let (command, cwd, lock) =
                (command.unwrap_or_else(shell), self.cwd(), self.folders.attach_lock());
            Ok(parts::Attachment { command, cwd, env, lock }.into())
        })
        .await
    }

    /// Whether a client holds the lock that says that the user is still there.
    pub fn has_visitor(&self) -> bool {
        let lock = File::open(self.folders.attach_lock());
        lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}
