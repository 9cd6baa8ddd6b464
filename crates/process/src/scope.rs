//! Cancellation and time limits for [`Helper`](crate::Helper) processes.
//!
//! Each thread has a current scope, and a helper belongs to the scope in which it was started. So
//! the code that calls git needs no parameter for this, and no call can be left out by mistake.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{iter, thread};

/// How often a sleeping thread checks whether its scope has been stopped.
const STOP_POLL: Duration = Duration::from_millis(50);

thread_local! {
    static CURRENT: RefCell<Scope> = RefCell::default();
}

/// A piece of work that can be stopped or given a time limit. Clones are the same scope.
///
/// The default scope has no limit, and nobody else can stop it.
#[derive(Clone, Debug, Default)]
pub struct Scope(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    parent: Option<Scope>,
    marker: Option<String>,
    /// The number of [`StopGuard`]s that exist.
    stops: AtomicUsize,
    usage: Mutex<Usage>,
}

#[derive(Debug, Default)]
struct Usage {
    limit: Option<Duration>,
    used: Duration,
    interruption: Option<Interruption>,
}

/// Work that was ended early because its scope was stopped or ran out of time.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Interruption {
    #[error("{what} was stopped before it had finished")]
    Stopped { what: String },
    #[error("{what} was still running when the time was up")]
    OutOfTime { what: String },
}

/// Its scope, and every scope below that, counts as stopped until this is dropped.
#[derive(Debug)]
#[must_use]
pub struct StopGuard(Scope);

impl Scope {
    /// A scope whose helpers carry `marker`, by which [`end_helpers`](crate::end_helpers) finds them.
    pub fn marked(marker: String) -> Self {
        Self(Arc::new(Shared { marker: Some(marker), ..Shared::default() }))
    }

    /// The current thread's scope.
    pub fn current() -> Self {
        CURRENT.with_borrow(Self::clone)
    }

    /// A scope that is stopped whenever this one is, and has its own time limit.
    pub fn child(&self) -> Self {
        let parent = Some(self.clone());
        let marker = self.0.marker.clone();
        Self(Arc::new(Shared { parent, marker, ..Shared::default() }))
    }

    /// Makes this the thread's current scope while `work` runs.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Scope);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.clone());
            }
        }
        let _restore = Restore(CURRENT.replace(self.clone()));
        work()
    }

    pub fn stop(&self) -> StopGuard {
        self.0.stops.fetch_add(1, Ordering::Relaxed);
        StopGuard(self.clone())
    }

    pub fn is_stopped(&self) -> bool {
        let mut scopes = iter::successors(Some(self), |scope| scope.0.parent.as_ref());
        scopes.any(|scope| scope.0.stops.load(Ordering::Relaxed) > 0)
    }

    /// Sets the total time for which this scope's helpers may run.
    pub fn set_time_limit(&self, limit: Duration) {
        self.usage().limit = Some(limit);
    }

    /// The total running time of the helpers that ran for longer than
    /// [`HELPER_GRACE`](crate::HELPER_GRACE).
    pub fn time_used(&self) -> Duration {
        self.usage().used
    }

    /// The first interruption in this scope. The interrupted code may have ignored the error, so
    /// its result is unreliable if this is set.
    pub fn interruption(&self) -> Option<Interruption> {
        self.usage().interruption.clone()
    }

    /// Sleeps for `time`, unless the scope is stopped first. `what` names the wait.
    pub fn sleep(&self, what: &str, time: Duration) -> Result<(), Interruption> {
        let began = Instant::now();
        while let Some(left) = time.checked_sub(began.elapsed()) {
            if self.is_stopped() {
                return Err(self.interrupt(Interruption::Stopped { what: what.into() }));
            }
            thread::sleep(left.min(STOP_POLL));
        }
        Ok(())
    }

    /// Fails if the helper `what`, which has been running for `time`, has to end.
    pub(crate) fn check(&self, what: &str, time: Duration) -> Result<(), Interruption> {
        let limit = self.usage().limit;
        if limit.is_some_and(|limit| self.time_used() + time >= limit) {
            Err(self.interrupt(Interruption::OutOfTime { what: what.into() }))
        } else if self.is_stopped() {
            Err(self.interrupt(Interruption::Stopped { what: what.into() }))
        } else {
            Ok(())
        }
    }

    pub(crate) fn add_time(&self, time: Duration) {
        self.usage().used += time;
    }

    pub(crate) fn marker(&self) -> Option<&str> {
        self.0.marker.as_deref()
    }

    fn interrupt(&self, interruption: Interruption) -> Interruption {
        self.usage().interruption.get_or_insert_with(|| interruption.clone());
        interruption
    }

    fn usage(&self) -> MutexGuard<'_, Usage> {
        self.0.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for StopGuard {
    fn drop(&mut self) {
        self.0.0.stops.fetch_sub(1, Ordering::Relaxed);
    }
}
