//! `daemon install`, completions and man pages.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::world::{RLCTL, Ran, World, exit, is_alive, until};

const UNIT: &str = "../home/.config/systemd/user/rlctl.service";

#[test]
fn the_service_takes_over_and_restarts_without_ending_a_run() {
    let world = World::with_change("fine\n");
    world.script("review", "hold review");
    let id = world.start(&[]);
    let runs = world.held("review", 2);
    world.rlctl(&["daemon", "install", "--manager", "systemd"]).exits(0).says("systemctl --user");
    let unit = world.read(UNIT);
    assert!(unit.lines().any(|line| line == "KillMode=process"), "{unit}");

    let line = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
    let words = shlex::split(line).unwrap();
    let start = || {
        let service = world.command(&words[0]).args(&words[1..]).env_clear().spawn().unwrap();
        let pid = Pid::from_raw(service.id().try_into().unwrap());
        // The daemon that is leaving may drop the question.
        until("the service's turn", || (world.daemon() == Some(pid)).then_some(()));
        (service, pid)
    };
    let (mut service, pid) = start();
    kill(pid, Signal::SIGTERM).unwrap();
    assert!(service.wait().unwrap().success());
    let (mut service, _) = start();
    assert!(runs.into_iter().all(is_alive));

    world.release("review");
    assert_eq!(world.finish(&id)["outcome"], "converged");
    assert_eq!(world.calls("review").len(), 2);
    world.rlctl(&["daemon", "stop"]).exits(0);
    assert!(service.wait().unwrap().success(), "a manager would restart it");
}

#[test]
fn odd_paths_are_quoted_and_the_users_own_file_is_kept() {
    let mut world = World::new();
    let (odd, root) = (world.root.join(r#"a "b" %h $X \ <&>"#), world.root.display().to_string());
    fs::create_dir(&odd).unwrap();
    let program = odd.join("rlctl");
    fs::hard_link(RLCTL, &program).or_else(|_| fs::copy(RLCTL, &program).map(drop)).unwrap();
    world.set_env("RLCTL_HOME", odd.display());
    let install = |manager| {
        let mut command = world.command(&program);
        command.args(["daemon", "install", "--manager", manager]);
        // Another test's fork may still hold the copy open for writing.
        Ran::from(until("the copy", || command.output().ok()))
    };

    install("systemd").exits(0);
    let (unit, quoted) = (world.read(UNIT), format!(r#""{root}/a \"b\" %%h $$X \\ <&>"#));
    assert!(unit.contains(&format!("{quoted}/rlctl\" \"daemon\"")), "{unit}");
    assert!(unit.contains(&format!("\"--state\" {quoted}\" ")), "{unit}");
    if world.link_tool("systemd-analyze") {
        let mut verify = world.command("systemd-analyze");
        verify.args(["verify", "--user"]).arg(world.repo.join(UNIT));
        let ran = Ran::of(verify.env("XDG_RUNTIME_DIR", &world.root)).exits(0);
        assert!(!ran.stderr.contains("rlctl.service"), "{ran}");
    }
    install("launchd").exits(0).says("launchctl bootstrap");
    let plist = world.read("../home/Library/LaunchAgents/rlctl.plist");
    assert!(plist.contains("<key>AbandonProcessGroup</key><true/>"), "{plist}");
    assert!(plist.contains(r#"%h $X \ &lt;&amp;&gt;/rlctl</string>"#), "{plist}");
    assert!(!odd.join("rlctl.db").exists(), "it started a daemon");

    install("systemd").exits(0);
    world.write(UNIT, "[Service]\n");
    install("systemd").exits(exit::BAD_INPUT).says("rlctl did not write it");
    world.set_env("RLCTL_HOME", "/a\nExecStartPre=b");
    world.rlctl(&["daemon", "install"]).exits(exit::BAD_INPUT).says("control characters");
}

#[test]
fn the_service_names_the_link_on_the_path_if_it_leads_to_this_binary() {
    let world = World::new();
    let link = world.root.join("bin/rlctl");
    let names_link = || {
        world.rlctl(&["daemon", "install", "--manager", "systemd"]).exits(0);
        world.read(UNIT).contains(&format!("ExecStart={link:?}"))
    };
    world.write_program(&link, "echo another");
    assert!(!names_link());
    fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink(RLCTL, &link).unwrap();
    assert!(names_link());
}

#[test]
fn the_help_lists_the_commands_in_groups_with_the_everyday_ones_first() {
    let help = World::new().rlctl(&["--help"]).exits(0).says("--json").stdout;
    let groups: Vec<_> = help.split("\n\n").filter(|text| text.contains(" commands:\n")).collect();
    assert_eq!(groups.len(), 7, "{help}");
    assert!(groups[0].starts_with("Everyday commands:\n  start "), "{help}");
}

#[test]
fn completions_and_man_pages_know_the_commands() {
    let world = World::new();
    for shell in ["zsh", "fish"] {
        world.rlctl(&["completions", shell]).exits(0).says("max-cost");
    }
    world.write("../rlctl.bash", world.rlctl(&["completions", "bash"]).exits(0).stdout);
    let script = world.read("../rlctl.bash");
    assert!(script.contains("--no-start") && !script.contains("--again"));
    assert!(!script.contains("--take-over"));
    if world.link_tool("bash") {
        let tab = ". ../rlctl.bash; COMP_WORDS=(rlctl start --max-co); COMP_CWORD=2
            _rlctl rlctl --max-co start; echo \"${COMPREPLY[@]}\"";
        assert_eq!(Ran::of(world.command("bash").args(["-c", tab])).stdout, "--max-cost\n");
    }
    world.rlctl(&["man"]).exits(0).says(".TH rlctl 1").says(r"rlctl\-start(1)");
    world.rlctl(&["man"]).says("EXIT STATUS").says(r"[\-\-host <USER@HOST>]");
    world.rlctl(&["man", "../man1"]).exits(0);
    assert!(world.read("../man1/rlctl.1").contains(".SH FILES"));
    assert!(world.read("../man1/rlctl-daemon-install.1").contains("launchd"));
    world.rlctl(&["man", "app.txt"]).exits(exit::BAD_INPUT).says("cannot write to");
}
