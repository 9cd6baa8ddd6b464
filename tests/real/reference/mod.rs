//! The reference job, by which the cost of a loop is measured: a branch of ordinary size with four
//! bugs, a scripted model that reviews and fixes it, and a meter that bills each request.
//!
//! The CLIs and their requests are real. The model's habits and the billing are simulated.
//! `cargo bench --bench cost` shares this module with the tests.

mod branch;
pub mod measure;
mod meter;
mod model;
