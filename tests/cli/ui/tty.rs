//! The dashboard on a real pseudo-terminal, whose screen an emulator keeps.

use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use nix::pty::{Winsize, openpty};
use nix::sys::termios::{LocalFlags, tcgetattr};
use nix::unistd::Pid;

use crate::world::{RLCTL, Ran, World, until};

pub const ENTER: &str = "\r";

pub struct Tty {
    child: Child,
    keyboard: File,
    slave: OwnedFd,
    screen: Arc<(Mutex<vt100::Parser>, Condvar)>,
}

fn size(length: u16) -> NonZeroU16 {
    length.try_into().unwrap()
}

impl Tty {
    pub fn open(world: &World, columns: u16, rows: u16) -> Self {
        let window = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        let pty = openpty(&window, None).unwrap();
        // Unlike the originals, copies are closed in the children of other tests.
        let (slave, keyboard) =
            (pty.slave.try_clone().unwrap(), File::from(pty.master.try_clone().unwrap()));
        drop(pty);
        let end = || slave.try_clone().unwrap();
        let mut command = world.command(RLCTL);
        command.arg("ui").env("TERM", "xterm-256color");
        let take_terminal = || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        };
        #[expect(unsafe_code, reason = "`Command` has no safe way to set a controlling terminal")]
        // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
        unsafe {
            command.pre_exec(take_terminal);
        }
        let child = command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();

        let parser = vt100::Parser::new(size(rows), size(columns), 0);
        let screen = Arc::new((Mutex::new(parser), Condvar::new()));
        let (shared, mut output) = (screen.clone(), keyboard.try_clone().unwrap());
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                shared.0.lock().unwrap().process(&buffer[..length]);
                shared.1.notify_all();
            }
        });
        Self { child, keyboard, slave, screen }
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Waits for the text. The deadline only turns a hang into a failure.
    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        let lacks = |parser: &mut vt100::Parser| !parser.screen().contents().contains(text);
        let (parser, changed) = &*self.screen;
        let deadline = Duration::from_secs(120);
        let waited = changed.wait_timeout_while(parser.lock().unwrap(), deadline, lacks).unwrap().1;
        assert!(!waited.timed_out(), "no {text:?} on this screen:\n{}", self.text());
        self
    }

    pub fn text(&self) -> String {
        let parser = self.screen.0.lock().unwrap();
        parser.screen().rows(0, u16::MAX).map(|row| format!("{}\n", row.trim_end())).collect()
    }

    pub fn has_colour(&self) -> bool {
        let parser = self.screen.0.lock().unwrap();
        let (screen, (rows, columns)) = (parser.screen(), parser.screen().size());
        let mut cells =
            (0..rows.get()).flat_map(|y| (0..columns.get()).filter_map(move |x| screen.cell(y, x)));
        cells.any(|cell| [cell.fgcolor(), cell.bgcolor()] != [vt100::Color::Default; 2])
    }

    pub fn resize(&mut self, world: &World, columns: u16, rows: u16) -> &mut Self {
        self.screen.0.lock().unwrap().set_size(size(rows), size(columns));
        world.link_tool("stty");
        let mut stty = world.command("stty");
        stty.args(["cols", &columns.to_string(), "rows", &rows.to_string()]);
        Ran::of(stty.stdin(self.slave.try_clone().unwrap())).exits(0);
        self
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().try_into().unwrap())
    }

    /// Waits for a clean exit with these last words, on a terminal that is as it was.
    #[track_caller]
    pub fn ends_saying(&mut self, text: &str) {
        let status = until("the dashboard's exit", || self.child.try_wait().unwrap());
        assert!(status.success(), "{status}\n{}", self.text());
        self.shows(text);
        let parser = self.screen.0.lock().unwrap();
        let screen = parser.screen();
        assert!(!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste());
        let modes = tcgetattr(&self.slave).unwrap().local_flags;
        assert!(modes.contains(LocalFlags::ICANON | LocalFlags::ECHO), "{modes:?}");
    }
}

impl Drop for Tty {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
