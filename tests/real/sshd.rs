//! A real sshd on loopback, behind a link that a test can break. Its keys are thrown away, and
//! neither it nor its ssh reads any file of the machine's own.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use crate::tools;
use crate::world::{RLCTL, Ran, World};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Link {
    #[default]
    Up,
    /// Connections are closed.
    Cut,
    /// Connections stay open, and whatever is sent is lost.
    Silent,
}

#[derive(Debug, Default)]
struct Wire {
    link: Link,
    connections: Vec<TcpStream>,
}

/// The world is the remote machine, with its repository at `~/shop`.
#[derive(Debug)]
pub struct Sshd {
    /// The local machine's home and `PATH`.
    pub local: PathBuf,
    wire: Arc<Mutex<Wire>>,
}

impl Sshd {
    pub fn start(world: &World) -> Self {
        let (root, local) = (world.root.display(), world.root.join("local"));
        symlink(RLCTL, world.root.join("bin/rlctl")).unwrap();
        symlink(&world.repo, world.root.join("home/shop")).unwrap();
        let ssh =
            format!("exec '{}' -F '{root}/local/config' \"$@\"", tools::openssh("ssh").display());
        world.write_program("../local/ssh", &ssh);
        for key in ["../host_key", "../local/key", "../local/other_key"] {
            let mut keygen = world.command(tools::openssh("ssh-keygen"));
            Ran::of(keygen.args(["-q", "-t", "ed25519", "-N", "", "-f", key])).exits(0);
        }
        world.write("../unprivileged.c", include_str!("unprivileged.c"));
        let flags = ["-shared", "-fPIC", "-o", "unprivileged.so", "unprivileged.c"];
        Ran::of(Command::new("cc").args(flags).current_dir(&world.root)).exits(0);

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        fs::copy(local.join("key.pub"), world.root.join("authorized_keys")).unwrap();
        world.write("../local/known_hosts", format!("box {}", world.read("../host_key.pub")));
        let client = format!(
            "Host box\nHostName 127.0.0.1\nPort {port}\nHostKeyAlias box\nBatchMode yes
            IdentityFile {root}/local/key\nIdentitiesOnly yes\nIdentityAgent none
            UserKnownHostsFile {root}/local/known_hosts\nGlobalKnownHostsFile /dev/null
            StrictHostKeyChecking yes\nRequestTTY force\nRemoteCommand false\n"
        );
        let server = format!(
            "HostKey {root}/host_key\nAuthorizedKeysFile {root}/authorized_keys\nStrictModes no
            AuthenticationMethods publickey\nPermitUserRC no\nDisableForwarding yes
            SetEnv PATH={root}/bin RLCTL_HOME={root}/state GIT_CONFIG_NOSYSTEM=1\n"
        );
        world.write("../local/config", client).write("../sshd_config", server);

        let mut sshd = world.command(tools::openssh("sshd"));
        sshd.args(["-i", "-f"]).arg(world.root.join("sshd_config"));
        sshd.arg("-E").arg(world.root.join("sshd.log")).stderr(Stdio::null());
        sshd.env("LD_PRELOAD", world.root.join("unprivileged.so"));
        let wire = Arc::<Mutex<Wire>>::default();
        let shared = wire.clone();
        thread::spawn(move || {
            listener.incoming().flatten().for_each(|client| serve(client, &mut sshd, &shared));
        });
        Self { local, wire }
    }

    pub fn set(&self, link: Link) {
        let mut wire = self.wire.lock().unwrap();
        wire.link = link;
        if link == Link::Cut {
            wire.connections
                .drain(..)
                .for_each(|connection| drop(connection.shutdown(Shutdown::Both)));
        }
    }

    pub fn rlctl(&self, args: &[&str]) -> Command {
        let mut command = Command::new(RLCTL);
        command.args(["--host", "tester@box", "-C", "shop"]).args(args).env_clear();
        command.env("HOME", &self.local).env("PATH", &self.local).env("SECRET", "local");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        self.set(Link::Cut);
    }
}

/// One sshd to a connection, as under inetd. It ends when the connection does.
fn serve(client: TcpStream, sshd: &mut Command, wire: &Arc<Mutex<Wire>>) {
    let mut held = wire.lock().unwrap();
    if held.link != Link::Up {
        return;
    }
    held.connections.push(client.try_clone().unwrap());
    let (ours, theirs) = UnixStream::pair().unwrap();
    sshd.stdin(OwnedFd::from(theirs.try_clone().unwrap())).stdout(OwnedFd::from(theirs));
    let mut child = sshd.spawn().unwrap();
    sshd.stdin(Stdio::null()).stdout(Stdio::null());

    let (from, to, up) = (client.try_clone().unwrap(), ours.try_clone().unwrap(), wire.clone());
    thread::spawn(move || {
        relay(&from, &to, &up);
        to.shutdown(Shutdown::Both).ok();
        child.wait().unwrap();
    });
    let down = wire.clone();
    thread::spawn(move || {
        relay(&ours, &client, &down);
        client.shutdown(Shutdown::Both).ok();
    });
}

fn relay(mut from: impl Read, mut to: impl Write, wire: &Mutex<Wire>) {
    let mut piece = [0; 8192];
    while let Ok(length @ 1..) = from.read(&mut piece) {
        let link = wire.lock().unwrap().link;
        if link == Link::Up && to.write_all(&piece[..length]).is_err() {
            return;
        }
    }
}
