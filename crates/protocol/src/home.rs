//! Where rlctl keeps its files. Clients and the daemon must agree on this.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::unistd::Uid;

use crate::{Env, Error, ErrorKind};

/// A socket's path must fit in 104 bytes on macOS, and in 108 on Linux.
const MAX_SOCKET_PATH: usize = 100;

/// The locations of the daemon's state and of the user's config.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home {
    state: PathBuf,
    config: PathBuf,
}

impl Home {
    /// `RLCTL_HOME` if it is set, and otherwise XDG's config and state folders.
    pub fn from_env(env: &Env) -> Result<Self, Error> {
        let variable = |name| env.get(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let invalid = |message: &str| {
            Error::new(ErrorKind::InvalidInput, message).hint("set RLCTL_HOME to an absolute path")
        };
        if let Some(folder) = variable("RLCTL_HOME") {
            let folder = std::path::absolute(folder)
                .map_err(|_| invalid("RLCTL_HOME is not a valid path"))?;
            return Ok(Self::at(folder));
        }
        let xdg = |name, default| {
            let base = variable(name).filter(|path| path.is_absolute());
            let base = base.or_else(|| Some(variable("HOME")?.join(default)));
            base.map(|base| base.join("rlctl")).ok_or_else(|| invalid("HOME is not set"))
        };
        let config = xdg("XDG_CONFIG_HOME", ".config")?.join("config.toml");
        Ok(Self::new(xdg("XDG_STATE_HOME", ".local/state")?, config))
    }

    /// Everything under one absolute folder, as with `RLCTL_HOME`.
    pub fn at(folder: PathBuf) -> Self {
        let config = folder.join("config.toml");
        Self::new(folder, config)
    }

    /// Uses this state folder and this config file.
    pub fn new(state: PathBuf, config: PathBuf) -> Self {
        Self { state, config }
    }

    /// The folder of the database, the logs, the runs and the worktrees.
    pub fn state(&self) -> &Path {
        &self.state
    }

    /// The user's config file.
    pub fn config(&self) -> &Path {
        &self.config
    }

    /// The path of the daemon's Unix socket.
    pub fn socket(&self) -> PathBuf {
        // Two spellings of one folder must lead to one socket.
        let state = resolved(&self.state);
        let socket = state.join("rlctl.sock");
        if socket.as_os_str().len() <= MAX_SOCKET_PATH {
            return socket;
        }
        let name = &crate::review::sha256(state.as_os_str().as_bytes())[..24];
        // Not TMPDIR or XDG_RUNTIME_DIR, which differ between a login shell, an editor and cron.
        PathBuf::from(format!("/tmp/rlctl-{}/{name}.sock", Uid::effective()))
    }

    /// Makes the state folder and the socket's folder, for this user alone.
    pub fn create(&self) -> io::Result<()> {
        make_private(&self.state)?;
        self.socket().parent().map_or(Ok(()), make_private)
    }

    /// Whether the process at the other end of `socket` belongs to this user.
    pub fn trusts(socket: &tokio::net::UnixStream) -> bool {
        // On macOS, `peer_cred` also asks for the peer's process id, which can fail.
        #[cfg(target_os = "macos")]
        let peer = nix::unistd::getpeereid(socket).map(|(user, _)| user);
        #[cfg(not(target_os = "macos"))]
        let peer = socket.peer_cred().map(|peer| Uid::from_raw(peer.uid()));
        peer.is_ok_and(|user| user == Uid::effective())
    }
}

/// `path` with its symlinks resolved as far as it exists.
fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolved(parent).join(name),
        _ => path.to_owned(),
    })
}

fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let me = Uid::effective().as_raw();
    let metadata = fs::metadata(folder)?;
    if metadata.uid() != me || fs::symlink_metadata(folder)?.uid() != me {
        let message = format!("{} belongs to another user", folder.display());
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
    }
    // A sticky folder such as /tmp is shared on purpose, and closing it would break others.
    if metadata.mode() & 0o1000 != 0 {
        let message = format!("{} is a shared folder; use one inside it", folder.display());
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
    }
    if metadata.mode() & 0o077 != 0 {
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn home(variables: &[(&str, &str)]) -> Result<Home, Error> {
        Home::from_env(
            &variables.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
        )
    }

    #[test]
    fn folders_follow_rlctl_home_then_xdg() {
        let paths = |state: &str, config: &str| Ok(Home::new(state.into(), config.into()));
        assert_eq!(home(&[("HOME", "/h"), ("RLCTL_HOME", "/r")]), paths("/r", "/r/config.toml"));
        assert_eq!(
            home(&[("HOME", "/h"), ("XDG_STATE_HOME", "/s"), ("XDG_CONFIG_HOME", "relative")]),
            paths("/s/rlctl", "/h/.config/rlctl/config.toml"),
        );
        assert_eq!(home(&[("RLCTL_HOME", "")]).unwrap_err().message, "HOME is not set");
    }

    #[test]
    fn long_state_folders_get_short_distinct_sockets() {
        let [a, b] =
            ["a", "b"].map(|name| Home::at(Path::new("/").join(name.repeat(150))).socket());
        assert!(a.as_os_str().len() <= MAX_SOCKET_PATH);
        assert_ne!(a, b);
    }
}
