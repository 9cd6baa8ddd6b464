//! Applies fixes to the user's branch or files, and undoes them.
//!
//! Planning only writes objects. The move that follows can be repeated, so a caller that stores
//! the plan in between can finish it after a crash.

mod apply;
mod guard;
mod plan;
mod presence;
mod write;

pub use self::presence::Presence;
