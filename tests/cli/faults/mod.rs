//! The promises under faults: crashes, budgets, limits and hangs.

mod budgets;
mod clients;
mod daemon;
mod fixtures;
mod hangs;
mod kills;
mod recovery;
mod retention;
mod scene;
mod secrets;
mod sizes;
mod storage;
mod waits;
