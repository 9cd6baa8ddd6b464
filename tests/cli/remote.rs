//! `--host`, through a fake `ssh`. The world is the remote machine.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::symlink;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::world::{RLCTL, Ran, World, exit, until};

/// Fails as the file `down` says, and otherwise logs in with a start-up file that prints.
const SSH: &str = r#"root=${0%/*/*}
echo "$*" >>"$root/ssh.log"
if [ -e "$root/down" ]; then read -r why <"$root/down"; echo "$why" >&2; exit 255; fi
while [ "$1" != -- ]; do shift; done
shift 2
echo $$ >"$root/ssh.pid"
printf 'Welcome\nto the box'
cd "$root/home" || exit
exec "$root/bin/env" -i HOME="$root/home" PATH="$root/bin" RLCTL_HOME="$root/state" \
    GIT_CONFIG_NOSYSTEM=1 WHOSE=remote sh -c "exec $*""#;

const NO_ROUTE: &str = "ssh: connect to host box port 22: No route to host";

/// With the repository at `~/shop`.
fn remote(change: &str) -> World {
    let world = World::with_change(change);
    world.write_program("../local/ssh", SSH);
    symlink(RLCTL, world.root.join("bin/rlctl")).unwrap();
    symlink(&world.repo, world.root.join("home/shop")).unwrap();
    world
}

/// On a machine that has ssh and nothing else, not even git.
fn local(world: &World, args: &[&str]) -> Command {
    let (mut command, home) = (Command::new(RLCTL), world.root.join("local"));
    command.args(args).env_clear().current_dir(&home).stdin(Stdio::null());
    command.env("HOME", &home).env("PATH", &home).env("RLCTL_HOST", "me@box");
    command.env("WHOSE", "local").env("SECRET", "local");
    command
}

fn run(world: &World, args: &[&str]) -> Ran {
    Ran::of(&mut local(world, args))
}

fn spawn(world: &World, args: &[&str]) -> Child {
    local(world, args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn cut(world: &World) {
    world.write("../down", NO_ROUTE);
    kill(Pid::from_raw(world.read("../ssh.pid").trim().parse().unwrap()), Signal::SIGKILL).unwrap();
}

fn read_until(stream: impl Read, text: &str) -> String {
    let (mut stream, mut read) = (BufReader::with_capacity(1, stream), String::new());
    while !read.contains(text) {
        assert_ne!(stream.read_line(&mut read).unwrap(), 0, "no {text:?} in {read}");
    }
    read
}

#[test]
fn a_loop_runs_with_the_hosts_folders_files_and_environment() {
    let world = remote("BUG alpha\n");
    assert_eq!(run(&world, &["daemon", "status", "--json"]).exits(0).json()["running"], false);
    run(&world, &["start"]).exits(exit::BAD_INPUT).says("on me@box with `-C DIR`");
    run(&world, &["-C", "shed", "status"]).exits(exit::BAD_INPUT).says("home/shed");

    world.write("../rules.md", "Mind the gap.");
    let check = format!("echo \"$WHOSE $SECRET.\" > '{}/seen'", world.root.display());
    let flags = ["-C", "shop", "start", "--wait", "--guidelines", "../rules.md", "--check", &check];
    run(&world, &flags).exits(0).says("converged").says("rlctl apply 1");
    assert_eq!(world.read("../seen"), "remote .\n");
    assert!(world.calls("review")[0].to_string().contains("Mind the gap."));

    // Typed without the host, these would act on a loop of this machine.
    run(&world, &["--host", "box", "status"]).exits(0).says("rlctl --host box apply 1");
    run(&world, &["--host", "box", "-C", "~/shop", "apply"]).exits(0).says("--host box undo 1");
    assert_eq!(world.read("app.txt"), "start\nok alpha\n");

    let status = run(&world, &["daemon", "status", "--json"]).json();
    assert_eq!((&status["host"], &status["socket"]), (&json!("me@box"), &Value::Null));
    run(&world, &["daemon", "stop"]).exits(0);
    assert_eq!(world.daemon(), None);
    assert!(!world.root.join("local/.local/state/rlctl/rlctl.db").exists(), "a local daemon ran");
}

#[test]
fn an_accounts_advice_names_the_host() {
    let world = remote("BUG alpha\n");
    world.script("fix", r#"answer '{"status":"cannot","summary":"No."}'"#).run(&[]);
    run(&world, &["--host", "box", "result", "1"])
        .exits(exit::FINDINGS_REMAIN)
        .says("rlctl --host box dismiss 1 F1");
}

#[test]
fn a_watch_outlasts_lost_contact_and_misses_no_event() {
    let world = remote("BUG alpha\n");
    world.script("triage", "hold triage");
    let id = world.start(&[]);
    let mut watch = spawn(&world, &["watch", &id, "--json"]);
    let mut lines = read_until(watch.stdout.as_mut().unwrap(), r#""phase":"triage""#);
    cut(&world);
    lines += &read_until(watch.stdout.as_mut().unwrap(), "unverifiable");
    assert_eq!(run(&world, &["status", &id, "--json"]).exits(0).json()["state"], "unverifiable");
    let table = run(&world, &["status"]).exits(0).says("No route to host").stdout;
    assert!(table.contains("feat    unverifiable"), "{table}");

    world.release("triage");
    world.finish(&id);
    until("two tries", || (world.read("../ssh.log").matches("--again").count() > 1).then_some(()));
    std::fs::remove_file(world.root.join("down")).unwrap();
    let ran = Ran::from(watch.wait_with_output().unwrap()).exits(0).says("back in contact");
    lines += &ran.stdout;

    let parse = |line: &str| serde_json::from_str::<Value>(line).unwrap();
    let (contact, events): (Vec<_>, Vec<_>) =
        lines.lines().map(parse).partition(|event| event["type"] == "contact");
    let states: Vec<_> = contact.iter().map(|event| event["data"]["state"].clone()).collect();
    assert_eq!(states, ["unverifiable", "running"]);
    let direct: Vec<_> = world.rlctl(&["watch", &id, "--json"]).stdout.lines().map(parse).collect();
    assert_eq!(events, direct);

    // No verdict comes from memory.
    world.write("../down", NO_ROUTE);
    assert_eq!(
        run(&world, &["status", "--json"]).exits(exit::FAILED).json()["error"]["kind"],
        "unverifiable"
    );
}

#[test]
fn a_wait_that_ends_out_of_contact_is_unverifiable_and_no_failure() {
    let world = remote("fine\n");
    world.script("review", "hold review");
    let id = world.start(&[]);
    let following = || {
        let mut watch = spawn(&world, &["watch", &id]);
        read_until(watch.stdout.as_mut().unwrap(), "Round 1");
        watch
    };
    let mut watch = following();
    cut(&world);
    read_until(watch.stderr.as_mut().unwrap(), "unverifiable");
    kill(Pid::from_raw(watch.id().try_into().unwrap()), Signal::SIGINT).unwrap();
    Ran::from(watch.wait_with_output().unwrap())
        .exits(exit::UNFINISHED)
        .says("Loop 1 on feat is unverifiable");

    // A daemon that crashed is replaced, and one that was stopped stays so.
    std::fs::remove_file(world.root.join("down")).unwrap();
    let mut watch = following();
    world.kill_daemon();
    read_until(watch.stderr.as_mut().unwrap(), "back in contact");
    world.rlctl(&["daemon", "stop"]).exits(0);
    Ran::from(watch.wait_with_output().unwrap())
        .exits(exit::FAILED)
        .says("on me@box, the daemon was stopped");
    assert_eq!(world.daemon(), None);
}

#[test]
fn a_followed_transcript_goes_on_from_where_the_link_was_cut() {
    let world = remote("fine\n");
    world.script("review", "echo before; hold one; echo after");
    let id = world.start(&["--clean-reviews", "1"]);
    let mut logs = spawn(&world, &["logs", &id, "--follow", "--role", "review"]);
    read_until(logs.stdout.as_mut().unwrap(), "before");
    cut(&world);
    read_until(logs.stderr.as_mut().unwrap(), "unverifiable");
    world.release("one");
    std::fs::remove_file(world.root.join("down")).unwrap();
    let ran = Ran::from(logs.wait_with_output().unwrap()).exits(0).says("back in contact");
    assert!(ran.stdout.starts_with("after\n"), "{ran}");
}

#[test]
fn a_short_status_asks_a_host_only_about_a_named_folder_and_never_prompts() {
    let world = remote("BUG alpha\n");
    assert_eq!(run(&world, &["status", "--short"]).exits(0).stdout, "");
    assert!(!world.root.join("ssh.log").exists());

    world.write("../down", NO_ROUTE);
    let short = run(&world, &["status", "--short", "-C", "shop"]).exits(0);
    assert_eq!((&*short.stdout, &*short.stderr), ("? unverifiable\n", ""));
    assert!(world.read("../ssh.log").contains("BatchMode=yes"));
}

#[test]
fn a_failure_to_connect_names_its_hint() {
    let world = remote("fine\n");
    let refused = |kind: &str, hint: &str| {
        let ran = run(&world, &["status", "--json"]).exits(exit::FAILED).says(hint);
        assert_eq!(ran.json()["error"]["kind"], kind, "{ran}");
    };
    world.write("../down", "me@box: Permission denied (publickey).");
    refused("no_daemon", "make `ssh me@box true` work");
    world.write("../down", NO_ROUTE);
    refused("unverifiable", "No route to host");

    for file in ["down", "bin/rlctl"] {
        std::fs::remove_file(world.root.join(file)).unwrap();
    }
    refused("no_daemon", "`ssh me@box printenv PATH`");
    world
        .write_program("../bin/rlctl", "echo \"error: unrecognized subcommand 'rpc'\" >&2; exit 2");
    refused("incompatible_runtime", "install a newer rlctl");
    let older = r#"while read -r call; do
        echo "$call" >>calls
        id=${call#*\"id\":}
        echo '{"jsonrpc":"2.0","id":'"${id%%,*}"',"result":{"version":"0.0.1","protocol":1,"capabilities":[]}}'
    done"#;
    world.write_program("../bin/rlctl", older);
    refused("incompatible_runtime", "version 0.0.1");
    assert!(world.read("../home/calls").lines().all(|call| call.contains("daemon.hello")));

    std::fs::remove_file(world.root.join("local/ssh")).unwrap();
    refused("no_daemon", "install OpenSSH");
}

#[test]
fn what_cannot_be_done_from_afar_never_reaches_ssh() {
    let world = remote("fine\n");
    for host in ["-oProxyCommand=true", "me@-x", "ssh://-x", "a b", "$(true)", "me@"] {
        run(&world, &[&format!("--host={host}"), "status"])
            .exits(exit::BAD_INPUT)
            .says("is no host");
    }
    for command in [
        "init",
        "doctor",
        "config",
        "attach",
        "gate enable",
        "daemon install",
        "result --format sarif",
    ] {
        let args: Vec<_> = command.split(' ').collect();
        run(&world, &args).exits(exit::BAD_INPUT).says("log in with `ssh me@box`");
    }
    for command in ["demo", "mcp", "rpc", "daemon run", "man"] {
        let args: Vec<_> = ["--host", "box"].into_iter().chain(command.split(' ')).collect();
        run(&world, &args).exits(exit::BAD_INPUT).says("log in with `ssh box`");
    }
    run(&world, &["--host", "box", "gate"]).exits(exit::FAILED);
    run(&world, &["until", "--file", "plan.md"]).exits(exit::BAD_INPUT).says("--file - < PATH");
    Ran::of(local(&world, &["start"]).env("RLCTL_NESTED", "1"))
        .exits(exit::BAD_INPUT)
        .says("a run of a loop");

    run(&world, &["gate"]).exits(0);
    run(&world, &["rpc", "--no-start"])
        .exits(exit::FAILED)
        .says("error: the daemon is not running");
    run(&world, &["--host", "", "daemon", "status"]).exits(0).says("not running");
    assert!(!world.root.join("ssh.log").exists());
}
