//! A Neovim with the plugin, which runs Lua through `driver.lua`.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::tools;
use crate::world::{RLCTL, World};

const PLUGIN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/client/plugins/nvim");
const DRIVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/real/neovim/driver.lua");

/// It only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Editor {
    child: Child,
    replies: Receiver<String>,
}

impl Editor {
    /// On `app.txt`, with `rlctl` on `PATH`.
    pub fn open(world: &World) -> Self {
        Self::open_with(world, |_| {})
    }

    pub fn open_with(world: &World, adjust: impl FnOnce(&mut Command)) -> Self {
        symlink(RLCTL, world.root.join("bin/rlctl")).ok();
        let mut command = world.command(tools::clients::neovim());
        command.args(["--headless", "--clean", "-n", "app.txt"]);
        command.args(["--cmd", &format!("lua vim.opt.runtimepath:prepend([[{PLUGIN}]])")]);
        command.args(["--cmd", &format!("lua dofile([[{DRIVER}]])")]);
        adjust(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()));
        let mut child = command.spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let (sender, replies) = channel();
        std::thread::spawn(move || {
            lines.map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let mut editor = Self { child, replies };
        editor.awaits("vim.v.vim_did_enter", 1);
        editor
    }

    /// Runs an expression or statements. Panics if they fail, or if anything else has.
    #[track_caller]
    pub fn lua(&mut self, code: &str) -> Value {
        writeln!(self.child.stdin.as_ref().unwrap(), "{}", json!(code)).unwrap();
        let reply = self.replies.recv_timeout(PATIENCE).expect("Neovim does not answer");
        let mut reply: Value = serde_json::from_str(&reply).unwrap();
        assert_eq!(reply["error"], "", "at {code}");
        reply["value"].take()
    }

    /// An Ex command. The messages before it are forgotten.
    #[track_caller]
    pub fn run(&mut self, command: &str) -> &mut Self {
        self.lua(&format!("while table.remove(messages) do end vim.cmd([==[{command}]==])"));
        self
    }

    #[track_caller]
    pub fn awaits(&mut self, code: &str, expected: impl Into<Value>) -> &mut Self {
        let (expected, began) = (expected.into(), Instant::now());
        loop {
            let value = self.lua(code);
            if value == expected {
                return self;
            }
            if began.elapsed() > PATIENCE {
                panic!("{code} is {value:#}, not {expected:#}, after {:#}", self.lua("messages"));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Waits for a message that holds `text`.
    #[track_caller]
    pub fn says(&mut self, text: &str) -> &mut Self {
        self.awaits(
            &format!("table.concat(messages, '\\n'):find([==[{text}]==], 1, true) ~= nil"),
            true,
        )
    }

    #[track_caller]
    pub fn shows(&mut self, statusline: &str) -> &mut Self {
        self.awaits("statusline()", statusline)
    }

    /// Waits until the plugin has the loop in this state or with this outcome.
    #[track_caller]
    pub fn reaches(&mut self, word: &str) -> &mut Self {
        self.awaits(
            "local it = require('rlctl').loop() return it and (it.outcome or it.state)",
            word,
        )
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
