//! How loops read to people.

mod account;
mod brief;
mod narrator;
mod plan;
mod review;
mod rounds;
mod words;

pub use account::{Length, account};
pub use brief::{brief, detached, next, table};
pub use narrator::{Narrator, progress};
pub use plan::{agents, plan};
pub use words::{cost, count, duration, place, work};
