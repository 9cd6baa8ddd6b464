//! The SQLite store of rlctl.
