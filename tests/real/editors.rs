//! `rlctl lsp` in Helix, and the VS Code extension in code-server.

use std::fs::File;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::tools::{self, clients};
use crate::world::{RLCTL, Ran, World, column, until};

/// A tmux server of the test's own.
struct Terminal<'a>(&'a World);

impl Terminal<'_> {
    fn tmux(&self, args: &[&str]) -> String {
        let mut tmux = self.0.command(tools::utility("tmux"));
        tmux.env("LANG", "C.UTF-8").arg("-S").arg(self.0.root.join("tmux.sock"));
        Ran::of(tmux.args(args)).stdout
    }

    fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    #[track_caller]
    fn shows(&self, text: &str) {
        until(text, || self.tmux(&["capture-pane", "-p"]).contains(text).then_some(()));
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.tmux(&["capture-pane", "-p"]));
        }
        self.tmux(&["kill-server"]);
    }
}

#[test]
fn helix_shows_a_finding_and_applies_its_fix_with_the_documented_config() {
    let world = World::with_change("fine\n");
    world.write("app.py", "# start\nBUG = 1\n").commit("Add a module");
    world.script("review", r#"grep -q BUG app.py || report; report "$(finding Wrong app.py 2)""#);
    world.script("fix", "echo 'GOOD = 1' >app.py; edited").run(&[]);
    let page = include_str!("../../docs/editors.md");
    let (config, _) = page.split_once("```toml\n").unwrap().1.split_once("```").unwrap();
    world.write("../home/.config/helix/languages.toml", config);
    symlink(RLCTL, world.root.join("bin/rlctl")).unwrap();

    let terminal = Terminal(&world);
    let prefix = clients::helix().display().to_string();
    let runtime = format!("HELIX_RUNTIME={prefix}/libexec/helix/runtime");
    let helix = format!("{prefix}/bin/hx");
    terminal.tmux(&[
        "new-session",
        "-d",
        "-x",
        "120",
        "-y",
        "30",
        "env",
        &runtime,
        &helix,
        "app.py",
    ]);
    terminal.shows("BUG = 1");
    terminal.press(&["j"]);
    terminal.shows("Wrong (high, fix not applied)");
    terminal.press(&["Space", "a"]);
    terminal.shows("rlctl: Apply 1 fix");
    terminal.press(&["Down", "Enter"]);
    terminal.shows("Applied 1 fix");
    assert_eq!(world.read("app.py"), "GOOD = 1\n");
}

/// It ends its own children when it is told to stop.
struct CodeServer(Child);

impl Drop for CodeServer {
    fn drop(&mut self) {
        kill(Pid::from_raw(self.0.id().cast_signed()), Signal::SIGTERM).ok();
        self.0.wait().ok();
    }
}

#[test]
#[ignore = "it needs both cores, so `.ci/run` runs it alone"]
fn the_packaged_extension_starts_a_loop_shows_a_fix_dismisses_and_applies() {
    let mut world = World::empty_in(Path::new("/var/tmp"));
    world.write("app.txt", "start\n").write("check.sh", "").commit("Begin");
    world.git(&["switch", "-qc", "feat"]);
    world.write("app.txt", "start\nBUG alpha\nBUG beta\n").commit("Add a feature");
    world.script("fix", "case $title in *beta) edited cannot ;; esac");
    symlink(RLCTL, world.root.join("bin/rlctl")).unwrap();
    world.link_tool("readlink");
    world.set_env("EXTENSIONS_GALLERY", "{}");
    // Otherwise it takes the environment of a login shell, with the machine's own PATH.
    world.set_env("VSCODE_CLI", "1");
    let settings = r#"{"workbench.startupEditor": "none", "chat.disableAIFeatures": true}"#;
    world.write("../home/.local/share/code-server/User/settings.json", settings);

    let extension = clients::vscode_extension();
    let prefix = clients::code_server();
    symlink(prefix.join("bin/node"), world.root.join("bin/node")).unwrap();
    world.link_tool("bash");
    let code_server = || world.command(prefix.join("bin/code-server"));
    Ran::of(code_server().arg("--install-extension").arg(extension.join("dist/rlctl.vsix")))
        .exits(0);
    let log = File::create(world.root.join("code-server.log")).unwrap();
    let mut command = code_server();
    command.args(["--auth", "none", "--bind-addr", "127.0.0.1:0", "--disable-workspace-trust"]);
    command.args(["--disable-telemetry", "--disable-update-check"]);
    let _server = CodeServer(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
    let address = until("code-server's address", || {
        let log = world.read("../code-server.log");
        Some(log.split_once("listening on ")?.1.split_once('\n')?.0.to_owned())
    });

    let mut user = Command::new(tools::node());
    user.env_clear().env("HOME", world.root.join("home")).env("PATH", "/usr/bin:/bin");
    user.arg(extension.join("test/user.mjs")).arg(tools::utility("chromium"));
    user.arg(format!("{address}?folder={}", world.repo.display()));
    Ran::of(user.arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("vscode.png"))).exits(0);

    assert_eq!(world.read("app.txt"), "start\nok alpha\nBUG beta\n");
    let findings = &world.json(&["result"])["findings"];
    assert_eq!(column(findings, "status"), ["fixed", "dismissed"]);
    assert_eq!(findings[1]["reason"], "on purpose");
}
