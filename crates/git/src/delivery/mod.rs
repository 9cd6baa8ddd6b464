//! Brings fixes to the user's branch or files, and takes them back.
//!
//! Planning only writes objects. The move that follows can be repeated, so a caller that stores
//! the plan in between can finish it after a crash.

mod guard;
mod land;
mod plan;
mod presence;
mod write;

pub use self::presence::Presence;
