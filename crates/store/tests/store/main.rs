//! Tests the store through its public API, on real SQLite files.

#![allow(clippy::unwrap_used)]

mod migration;
mod saving;
