//! Both forges, as loopback mocks, and the text that is sent to them.

#![allow(clippy::unwrap_used, reason = "helpers fail the way that tests do")]

mod comment;
mod fixture;
mod lookup;
mod mock;
mod secrets;
mod text;
mod tokens;
