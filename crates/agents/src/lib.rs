//! Prompts, answer schemas and agent adapters for rlctl.
//!
//! An [`Agent`] turns a [`Request`] into an [`Invocation`], which the caller runs in the worktree.
//! The caller feeds the run's stdout to a [`Reader`] and gets a [`Report`] at the end. This crate
//! starts an agent's program only to ask it about itself, and never reads its own process's
//! environment: it is always given the loop's.

mod acp;
mod adapter;
mod agent;
mod allowed_commands;
mod answer;
mod claude;
mod cli;
mod codex;
mod command;
mod env;
mod forecast;
mod gemini;
mod lines;
mod opencode;
mod price;
mod probe;
mod prober;
mod prompt;
mod reader;
mod schema;
mod settings;
mod text;

pub use acp::bridge as acp_bridge;
pub use adapter::{Kind, transcript};
pub use agent::{Agent, Invocation, Request};
pub use cli::{Cli, ConventionPlaces};
pub use env::Env;
pub use forecast::list_rate;
pub use price::{Price, PriceSource};
pub use probe::{Login, Probe, Problem, ProblemKind};
pub use prompt::{Assignment, Document, FailedTry, Fixes, Prompt, Sources};
pub use reader::{Progress, Reader, Report, Window};
pub use schema::schema;
pub use settings::{NotApplied, ProjectSettings, SettingsFile, Source};
