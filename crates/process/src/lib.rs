//! The rlctl run shim: spawn, watchdog, re-adopt, reap.
