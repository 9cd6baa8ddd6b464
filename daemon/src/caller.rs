//! Checks on the client that asks for a loop or acts on one.

use std::path::Path;

use rlctl_git::Git;
use rlctl_protocol::{Env, ErrorKind, NESTED_VARIABLE};

use crate::{Error, Result};

pub(crate) fn refuse_nested(env: &Env) -> Result<()> {
    if env.get(NESTED_VARIABLE).is_none_or(String::is_empty) {
        return Ok(());
    }
    let message =
        format!("a loop cannot start from inside one of rlctl's runs ({NESTED_VARIABLE} is set)");
    Err(Error::new(ErrorKind::Disabled, message).hint("start it from your own shell"))
}

/// Returns the caller's git, or an error if this caller may not start a loop.
pub(crate) fn git(cwd: &Path, env: &Env) -> Result<Git> {
    refuse_nested(env)?;
    if !cwd.is_absolute() {
        let message = format!("`cwd` must be an absolute path, not {}", cwd.display());
        return Err(Error::invalid(message));
    }
    let git = Git::new(env)?;
    git.version()?;
    Ok(git)
}
