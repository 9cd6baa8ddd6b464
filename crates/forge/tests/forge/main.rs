//! Both forges, as loopback mocks, and the text that is sent to them.

#![allow(clippy::unwrap_used, reason = "helpers fail the way that tests do")]

mod comment;
mod fixture;
mod jobs;
mod lookup;
mod mock;
mod sarif;
mod secrets;
mod text;
mod threads;
mod tokens;
