//! Lets the runs of one loop read the start of their prompts from the provider's cache.

use std::collections::HashMap;
use std::fs;
use std::sync::Mutex;
use std::time::Duration;

use rlctl_engine::{Action, DiffRange, Failure, FailureKind, Job};
use tokio::sync::watch;

use super::{StepRunner, StepTask};
use crate::error::At;
use crate::{Result, lock};

/// How long a run waits for another to fill the cache.
const MAX_WAIT: Duration = Duration::from_secs(20);
/// A file in a run's folder, present if the run asks the provider to cache the start of its prompt.
const USES_PREFIX_CACHE: &str = "shared-prefix";
/// A file in a loop's folder, present once such a run has failed. No later run asks for that.
const PREFIX_CACHE_DISABLED: &str = "no-shared-prefix";

/// A cache entry can be read only once the response that wrote it has begun. So of the runs whose
/// prompts start alike, one goes first.
#[derive(Debug, Default)]
pub(super) struct CacheWriters(Mutex<HashMap<Prefix, watch::Receiver<()>>>);

/// The run that goes first holds this until its first response begins. The others wait for its drop.
pub(super) type CacheWriter = watch::Sender<()>;

/// Runs with equal values have prompts that start alike.
#[derive(Debug, PartialEq, Eq, Hash)]
enum Prefix {
    Review { reviewer: String, part: u32, diff: DiffRange },
    Triage,
}

impl CacheWriters {
    /// Makes the run the writer of its prefix, or else waits for the run that is.
    pub async fn write_or_wait(&self, task: &StepTask) -> Option<CacheWriter> {
        let prefix = prefix_of(task)?;
        let mut writer = {
            let mut writers = lock(&self.0);
            writers.retain(|_, writer| writer.has_changed().is_ok());
            let Some(writer) = writers.get(&prefix) else {
                let (sender, receiver) = watch::channel(());
                writers.insert(prefix, receiver);
                return Some(sender);
            };
            writer.clone()
        };
        tokio::time::timeout(MAX_WAIT, writer.changed()).await.ok();
        None
    }
}

fn prefix_of(task: &StepTask) -> Option<Prefix> {
    let Action::Agent { job, .. } = &task.step.action else { return None };
    let (_, agent) = task.agent().ok()??;
    match job.clone() {
        _ if !agent.kind.shares_prompt_cache() => None,
        Job::Review { reviewer, part, diff, .. } => Some(Prefix::Review { reviewer, part, diff }),
        Job::Triage { .. } => Some(Prefix::Triage),
        _ => None,
    }
}

/// Returns `prefix` if this run should ask the provider to cache it, and then creates the file
/// [`USES_PREFIX_CACHE`].
pub(super) fn prefix_to_cache(task: &StepTask, prefix: Option<String>) -> Result<Option<String>> {
    let has_failed = task.context.folders.runs().join(PREFIX_CACHE_DISABLED).exists();
    if prefix.is_none() || prefix_of(task).is_none() || has_failed {
        return Ok(None);
    }
    let file = task.dir().path().join(USES_PREFIX_CACHE);
    fs::write(&file, "").at(&file)?;
    Ok(prefix)
}

impl StepRunner {
    /// A later version of the agent's CLI may reject the request to cache a prefix. So if a run
    /// that made one fails for no known reason, it is tried again, and no later run makes one.
    pub(super) fn retry_without_prefix_cache(&mut self, failure: Failure) -> Failure {
        let asked_for_caching = self.task.dir().path().join(USES_PREFIX_CACHE).exists();
        let flag = self.task.context.folders.runs().join(PREFIX_CACHE_DISABLED);
        if failure.kind != FailureKind::Other || !asked_for_caching || fs::write(flag, "").is_err()
        {
            return failure;
        }
        let note = "A run with a cached prompt prefix failed, so later runs went without one.";
        self.notes.push(note.into());
        Failure { kind: FailureKind::Transient, ..failure }
    }
}
