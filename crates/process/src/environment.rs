//! How a run's environment reaches its program.
//!
//! The variables are passed in the shim's own environment, which keeps them off the disk and
//! delivers them atomically with the spawn. Their names are prefixed, so that variables such as
//! `LD_PRELOAD` do not affect the shim, and nothing that the shim's runtime adds reaches the
//! program.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;

/// The one variable a run gets beyond those it was given. Its value is unique to the run, and
/// identifies the run's processes once their shim is gone.
pub const MARKER_VARIABLE: &str = "RLCTL_RUN_MARKER";

const PREFIX: &str = "RLCTL_PASS_";

/// The shim's environment for a run that should get `env`.
pub(crate) fn wrap(env: &BTreeMap<String, String>) -> impl Iterator<Item = (String, &String)> {
    env.iter().map(|(name, value)| (format!("{PREFIX}{name}"), value))
}

/// In the shim, the environment that was given to [`wrap`].
pub(crate) fn received() -> impl Iterator<Item = (String, OsString)> {
    env::vars_os()
        .filter_map(|(name, value)| Some((name.to_str()?.strip_prefix(PREFIX)?.to_owned(), value)))
}
