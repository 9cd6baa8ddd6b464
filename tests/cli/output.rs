//! What people read: in a pipe and on a terminal.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Stdio};

use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::world::{RLCTL, Ran, World, column, exit};

/// Runs rlctl on a terminal of this width, and returns all that it wrote there.
pub fn on_terminal(world: &World, columns: u16, args: &[&str]) -> String {
    let pty = openpty(&Winsize { ws_row: 24, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }, None);
    let pty = pty.unwrap();
    // A test on another thread could inherit the descriptors, so the end is marked in the text.
    let mut command = world.command("sh");
    command.args(["-c", "\"$0\" \"$@\"; printf '\\0'", RLCTL]).args(args);
    command.env("TERM", "xterm").stderr(pty.slave.try_clone().unwrap()).stdout(pty.slave);
    let mut child = command.spawn().unwrap();
    let mut bytes = Vec::new();
    BufReader::new(File::from(pty.master)).read_until(0, &mut bytes).unwrap();
    child.wait().unwrap();
    String::from_utf8(bytes).unwrap().replace('\0', "").replace("\r\n", "\n")
}

fn piped(world: &World, args: &[&str]) -> Child {
    let mut command = world.command(RLCTL);
    command.args(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Without what differs from run to run.
fn steady(text: &str) -> String {
    let varying = [(r"\b[0-9a-f]{7}\b", "<sha>"), (r"\b(\d+m)?[\d.]+s\b", "<time>")];
    varying.into_iter().fold(text.into(), |text, (pattern, name)| {
        regex::Regex::new(pattern).unwrap().replace_all(&text, name).into()
    })
}

#[test]
fn a_followed_loop_reads_as_a_plan_a_story_and_an_account() {
    let world = World::new();
    let ran = world.rlctl(&["start", "--wait", "--clean-reviews", "1"]).exits(0);
    assert_eq!(ran.stderr, "");
    insta::assert_snapshot!(steady(&ran.stdout));
    assert_eq!(steady(&world.rlctl(&["watch"]).exits(0).stdout), steady(&ran.stdout));
}

#[test]
fn the_account_says_what_was_left_and_why() {
    let world = World::with_change("BUG alpha\nFALSE beta\n");
    let nit = "finding 'A slow loop' check.sh 1 low performance";
    world.script("review", &format!("report \"$(markers; {nit})\""));
    world.script("fix", r#"answer '{"status":"cannot","summary":"It needs a new table."}'"#);
    world.run(&[]);
    insta::assert_snapshot!(steady(&world.rlctl(&["result"]).exits(exit::FINDINGS_REMAIN).stdout));
}

#[test]
fn status_puts_what_needs_the_user_first_and_marks_stale_verdicts() {
    let world = World::new();
    world.rlctl(&[]).exits(0).says("No current loops");
    for branch in ["ready", "moved", "busy"] {
        world.git(&["branch", branch]);
    }
    world.run(&["--setup", "false"]);
    world.run(&["ready"]);
    world.run(&["moved"]);
    world.git(&["switch", "-q", "moved"]);
    world.write("more.txt", "more\n").commit("Go on");
    world.script("review", "hold review").start(&["busy"]);
    world.held("review", 2);

    let loops = &world.json(&[])["loops"];
    assert_eq!(column(loops, "branch"), ["feat", "ready", "busy", "moved"]);
    assert_eq!(column(loops, "stale"), ["false", "false", "false", "true"]);
    let table = world.rlctl(&["status"]).says("paused (check_broken)").says("rlctl apply 2");
    table.says("running (review)").says("converged (stale)");
    world.rlctl(&["result"]).says("This verdict is stale");
    // A loop that has not ended is listed however old it is.
    assert_eq!(column(&world.json(&["status", "--limit", "1"])["loops"], "id"), ["1", "4"]);
    world.rlctl(&["-C", "../home"]).exits(0).says("REPOSITORY");
}

#[test]
fn ctrl_c_detaches_and_says_that_the_loop_goes_on() {
    let world = World::new();
    world.script("review", "hold review");
    let mut child = piped(&world, &["start", "--wait"]);
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    assert!(stdout.by_ref().lines().any(|line| line.unwrap() == "Round 1"));
    kill(Pid::from_raw(child.id().try_into().unwrap()), Signal::SIGINT).unwrap();
    assert!(stdout.lines().any(|line| line.unwrap().contains("Loop 1 goes on")));
    assert_eq!(child.wait().unwrap().code(), Some(exit::UNFINISHED));
    world.release("review");
    assert_eq!(world.finish("1")["outcome"], "converged");
}

#[test]
fn a_closed_pipe_is_quiet_and_keeps_the_exit_code() {
    let world = World::new();
    world.run(&["--no-fix"]);
    for (command, code) in [
        ("result", exit::FINDINGS_REMAIN),
        ("watch", exit::FINDINGS_REMAIN),
        ("logs", 0),
        ("config", 0),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = Ran::of(world.command(RLCTL).arg(command).stdout(writer));
        assert_eq!(ran.exits(code).stderr, "");
    }
}

#[test]
fn a_terminal_gets_live_progress_colour_and_lines_that_fit() {
    let mut world = World::new();
    let live = on_terminal(&world, 80, &["start", "--wait"]);
    assert!(live.contains(" of 5 · ") && live.contains("\x1b[32m"), "{live:?}");

    world.set_env("NO_COLOR", "1");
    for command in ["result", "status"] {
        let text = on_terminal(&world, 44, &[command]);
        assert!(text.contains("conv") && !text.contains('\x1b'), "{text:?}");
        assert!(text.lines().all(|line| line.chars().count() <= 44), "{text}");
    }
}

#[test]
fn an_agents_text_cannot_drive_the_terminal() {
    let world = World::with_change("BUG \x1b[2Jalpha\n");
    let title = r"a\u001b[2J\u001b]0;x\u0007\u009b\u202e\rb";
    let noise = r"printf '\033[2J\n'";
    world.script("review", &format!("{noise}; report \"$(finding '{title}' '{title}' 1)\""));
    world.script("fix", &format!("{noise} >>app.txt; edited"));
    world.run(&["--clean-reviews", "1"]);
    let is_unsafe = |c: char| c == '\u{202e}' || (c.is_control() && c != '\n');
    for args in [&["result", "--full"][..], &["watch"], &["logs"], &["result", "--json"]] {
        let text = world.rlctl(args).stdout;
        assert!(text.contains("F1") && !text.contains(is_unsafe), "{args:?}: {text:?}");
    }
    assert!(world.json(&["result"])["findings"][0]["title"].as_str().unwrap().contains("\x1b[2J"));
    let diff = on_terminal(&world, 80, &["diff"]);
    assert!(diff.contains("alpha") && !diff.contains("\x1b[2J"), "{diff:?}");
}

#[test]
fn watch_with_json_prints_each_event_on_a_line() {
    let world = World::new();
    world.start(&["--no-fix"]);
    let lines = world.rlctl(&["watch", "--json"]).exits(exit::FINDINGS_REMAIN).stdout;
    let events: Vec<Value> = lines.lines().map(|line| line.parse().unwrap()).collect();
    let numbers: Vec<_> = (1..=events.len()).map(|seq| seq.to_string()).collect();
    assert_eq!(column(&json!(events), "seq"), numbers);
    assert_eq!(events.last().unwrap()["type"], "ended");
}

#[test]
fn a_paused_loop_names_its_cure_and_resumes_without_retelling_the_past() {
    let world = World::new();
    world.run(&["--setup", &world.hold("slow"), "--run-timeout", "1s", "--clean-reviews", "1"]);
    assert_eq!(world.json(&["status", "1"])["next"], "rlctl resume 1 --run-timeout 1m");
    for command in ["apply", "start"] {
        world.rlctl(&[command]).exits(exit::BAD_INPUT).says("rlctl resume 1");
    }
    world.release("slow");
    let story = world.rlctl(&["resume", "--wait", "--run-timeout", "1m"]).exits(0).stdout;
    assert!(story.contains("Round 1") && !story.contains("timed"), "{story}");

    world.rlctl(&["diff", "F1"]).exits(0).says("+ok alpha");
    for command in ["diff", "result"] {
        world.rlctl(&[command, "one"]).exits(exit::BAD_INPUT).says("a loop's id is a number");
    }
    world
        .rlctl(&["start", "--reviewer", "nobody"])
        .exits(exit::BAD_INPUT)
        .says("error: --reviewer");
    world.git(&["switch", "-q", "main"]);
    world
        .write("app.txt", "mine\n")
        .rlctl(&["start"])
        .exits(exit::BAD_INPUT)
        .says("--scope working-tree");
}
