//! The exit codes that rlctl documents. They are repeated here so that changing one fails a test.

pub const FINDINGS_REMAIN: i32 = 1;
pub const BAD_INPUT: i32 = 2;
pub const LIMIT_REACHED: i32 = 3;
pub const PAUSED: i32 = 4;
pub const FAILED: i32 = 5;
pub const CANCELLED: i32 = 6;
pub const UNFINISHED: i32 = 7;

/// Not one of rlctl's: what `Ran` records for a process that a signal ended.
pub const KILLED_BY_SIGNAL: i32 = -1;
