//! How loops read to people.

mod account;
mod brief;
mod glance;
mod narrator;
mod patch;
mod plan;
mod review;
mod rounds;
mod stats;
mod words;

pub use account::{Length, account};
pub use brief::{applied, brief, destination, detached, next, table, undone};
pub use glance::{Group, activity, glance, glyph, label, next_command};
pub use narrator::{Narrator, progress};
pub use patch::patch;
pub use plan::{agents, caps, plan, terms};
pub use rounds::history;
pub use stats::stats;
pub use words::{
    bar, cost, count, decision, dollars, duration, folder, job, name, place, run_name, short,
    standing, subject, work,
};
