//! The numbered SQLite migrations of rlctl.
//!
//! They live in a crate of their own so that `cargo package` ships them. A released file never
//! changes: add the next number.

/// In order. A database's `user_version` counts those that it has had.
pub const MIGRATIONS: &[&str] = &[
    include_str!("../0001_loops.sql"),
    include_str!("../0002_reviews.sql"),
    include_str!("../0003_prompts.sql"),
    include_str!("../0004_sharing.sql"),
    include_str!("../0005_reports.sql"),
    include_str!("../0006_superseded.sql"),
    include_str!("../0007_forecasts.sql"),
    include_str!("../0008_archive.sql"),
    include_str!("../0009_edited_tests.sql"),
    include_str!("../0010_typed_reasons.sql"),
    include_str!("../0011_catching_up.sql"),
    include_str!("../0012_sources.sql"),
];
