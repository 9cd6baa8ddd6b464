//! Layered settings, review guidelines and project detection.
//!
//! Each source of settings becomes a validated [`Layer`], and [`resolve`] stacks layers into
//! [`Settings`]. One table, in `keys.rs`, drives validation, origins and the reference page, so a
//! new key is one entry there plus its field.

mod commands;
pub mod conventions;
mod detect;
mod error;
mod glob;
mod guidelines;
mod keys;
mod layer;
mod reference;
mod resolve;
mod save;
mod settings;
mod slot;
mod suggest;
mod text;
mod tree;
mod units;
mod user;

pub use commands::{Packages, ShellCommand, as_one_command, programs, stops_at_a_failure};
pub use detect::{Detected, detect, is_dependency_file, is_in_cache, test_runners};
pub use error::{Error, Problem};
pub use glob::globs;
pub use guidelines::Guidelines;
pub use layer::{Layer, Origin};
pub use reference::reference;
pub use resolve::{Resolved, Value, resolve, resolve_over};
pub use rlctl_agents::Price;
pub use save::{save_project, save_shared};
pub use settings::{
    AgentSettings, Deliver, ForgeKind, ForgeSettings, GateSettings, HookSettings, OnFailure,
    PackageSettings, RoleSettings, Settings,
};
pub use text::decode;
/// For the values that [`save_project`] and [`save_shared`] take.
pub use toml_edit;
pub use units::{format_duration, parse_dollars, parse_duration};
pub use user::user_settings;

/// The project's settings, from the repository's root.
pub const PROJECT_CONFIG: &str = ".review-loop/config.toml";
/// The project's review guidelines, from the repository's root.
pub const PROJECT_GUIDELINES: &str = ".review-loop/review-guidelines.md";
