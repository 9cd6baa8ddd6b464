//! Formats loops as text for the terminal.

mod brief;
mod events;
mod glance;
mod loop_result;
mod patch;
mod plan;
mod review;
mod rounds;
mod stats;
mod words;

pub use brief::{applied, brief, destination, detached, next, table, undone};
pub use events::{EventPrinter, progress};
pub use glance::{Group, activity, glance, glyph, label, next_command, with_caveats};
pub use loop_result::{Length, loop_result};
pub use patch::{patch, stat};
pub use plan::{agents, caps, plan, terms};
pub use rounds::history;
pub use stats::stats;
pub use words::leaves_branch_unreviewed;
pub use words::{
    bar, coloured, cost, count, decision, dollars, duration, folder, is_pass, job, name, place,
    run_name, short, subject, work,
};
