//! The numbered SQLite migrations of rlctl.
