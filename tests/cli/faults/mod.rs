//! The promises under faults: crashes, budgets, limits and hangs.

mod budgets;
mod clients;
mod daemon;
mod fixtures;
mod hangs;
mod kills;
mod recovery;
#[cfg(target_os = "linux")]
mod resources;
mod retention;
mod scene;
mod secrets;
mod sizes;
mod stopping;
mod storage;
mod waits;
#[cfg(target_os = "linux")]
mod writes;
