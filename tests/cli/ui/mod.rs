//! The dashboard, and the other ways to see loops at a glance.

mod capture;
mod glance;
mod report;
mod tty;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use self::tty::{ENTER, Tty};
use crate::world::{RLCTL, World, column, exit};

#[test]
fn a_whole_loop_is_driven_from_the_keyboard() {
    let mut world = World::with_change("BUG alpha\n1\n2\n3\n4\n5\n6\n7\nBUG beta\nFALSE gamma\n");
    world.set_env("EDITOR", "edit --wait");
    world.write_program("../bin/edit", "echo \"editing $1 $2 ${3##*/}\"; read -r _");
    let noisy =
        r"printf 'reading \033]0;title\007\033[2J漢字\n'; hold one; echo 'still at it'; hold two";
    world.script("review", noisy);

    let mut tty = Tty::open(&world, 80, 24);
    tty.shows("No current loops").press("s").shows("Start a fix loop").press("--max-cost x\r");
    tty.shows("error: invalid value 'x'").press("\x7f3\r").shows("Loop 1 on feat has started");
    tty.press("5").shows("review by scripted, round 1 (live)").shows("漢字").shows("● running");
    assert!(tty.has_colour());
    world.release("one");
    tty.shows("still at it");

    tty.press("t").press("Mind the gap\r").shows("will get your message in round 2");
    tty.press("e").press("\x7f4\r").shows("/$4.00");
    tty.press("p").shows("will pause");
    world.release("two");
    tty.shows("1 needs you").shows("! paused").press("r").shows("1 ready").shows("✓ converged");
    let result = world.json(&["result", "1"]);
    assert_eq!(column(&result["steering"], "text"), ["Mind the gap"]);
    tty.shows(&format!("today ${:.2}", result["cost"]["usd"].as_f64().unwrap()));

    tty.press("2").press(ENTER).shows("F3 rejected FALSE gamma").press("j").shows("› F2");
    world.git(&["switch", "-q", "main"]);
    tty.press("o").shows("feat is not checked out");
    world.git(&["switch", "-q", "feat"]);
    tty.press("o").shows("editing --wait +10 app.txt").press(ENTER).shows("› F2");
    tty.press(ENTER).shows("F2: Mend BUG beta").shows("+ok beta");
    tty.press("d").shows("Drop the fix of F2?").press("y").shows("Dropped the fix of F2");
    tty.press("2").shows("F2 unresolved").press("x").press("On purpose\r").shows("F2 dismissed");

    tty.press("a").shows("Apply 1 fix to feat?").press("n?").shows("dismiss the chosen finding");
    assert!(world.read("app.txt").contains("BUG alpha"));
    tty.press(" ay").shows("Applied 1 fix to feat");
    let applied = world.read("app.txt");
    assert!(applied.contains("ok alpha") && applied.contains("BUG beta"), "{applied}");
    tty.press("q").ends_saying("No loop is running.");

    let total = &world.json(&["report"])["total"];
    assert_eq!([&total["fixed"], &total["rejected"], &total["dropped"]], [1, 1, 1]);
}

#[test]
fn it_outlasts_a_resize_a_crash_and_a_stop_of_the_daemon() {
    let mut world = World::with_change("fine\n");
    world.set_env("NO_COLOR", "1");
    world.script("review", "hold one; echo 'after the crash'; hold two");
    world.start(&["--clean-reviews", "1"]);
    let mut tty = Tty::open(&world, 80, 24);
    tty.press("5").shows("review of round 1");
    assert!(!tty.has_colour());
    tty.resize(&world, 30, 8).shows("needs 40x10").resize(&world, 160, 45).shows("[Log]");

    world.kill_daemon();
    world.release("one");
    tty.shows("after the crash");

    world.rlctl(&["daemon", "stop"]).exits(0);
    tty.shows("? unverifiable").press("p").shows("nothing was sent");
    assert_eq!(world.daemon(), None);
    world.rlctl(&["daemon", "start"]).exits(0);
    tty.shows("● running").press("c").shows("Cancel loop 1 on feat?").press("y");
    tty.shows("- cancelled");

    world.start(&[]);
    tty.shows("1 running");
    kill(tty.pid(), Signal::SIGTERM).unwrap();
    tty.ends_saying("Loop 2 on feat goes on");
}

#[test]
fn a_steer_names_the_round_that_will_hear_it() {
    let world = World::new();
    world.script("work", "hold work").rlctl(&["until", "Go", "--check", "false"]).exits(0);
    world.held("work", 1);
    world.rlctl(&["pause", "--now"]).exits(0);
    let mut tty = Tty::open(&world, 80, 24);
    tty.shows("1 needs you").press("tMind\r").shows("will get your message in round 1");
}

#[test]
fn quitting_at_once_loses_no_action() {
    let world = World::new();
    world.script("review", "hold review");
    let mut tty = Tty::open(&world, 80, 24);
    tty.shows("No current loops").press("s").shows("Start a fix loop on feat in ");
    tty.press("\rq").ends_saying("Loop 1 on feat goes on");

    let mut tty = Tty::open(&world, 80, 24);
    tty.shows("1 running").press("cyq").ends_saying("Loop 1 on feat has ended.\nNo loop is");
    assert_eq!(world.json(&["status", "1"])["outcome"], "cancelled");
}

#[test]
fn a_finding_is_opened_at_its_line_in_the_users_file() {
    let mut world = World::with_change("1\n2\n3\n4\n5\n6\nBUG alpha\n8\n9\n");
    world.set_env("EDITOR", "edit");
    world.write_program("../bin/edit", "echo \"editing $1.\"; read -r _");
    world.script("fix", r#"text=$(cat app.txt); printf 'a\nb\n%s\n' "$text" >app.txt"#);
    assert_eq!(world.run(&[])["findings"][0]["line"], 10);
    let mut tty = Tty::open(&world, 80, 24);
    tty.shows("1 ready").press("2").shows("› F1").press("o").shows("editing +8.");
}

#[test]
fn a_refused_login_is_shown_and_tried_again_only_on_a_key() {
    let mut world = World::new();
    world.set_env("RLCTL_HOST", "me@box");
    let ssh = format!(
        r#"root=${{0%/*/*}}
        if [ -e "$root/down" ]; then
            echo refused >>"$root/down"; echo 'Permission denied (publickey).' >&2; exit 255
        fi
        echo $$ >"$root/ssh.pid"; exec '{RLCTL}' rpc"#
    );
    world.write_program("../bin/ssh", &ssh);
    let mut tty = Tty::open(&world, 120, 24);
    tty.shows("rlctl on me@box").shows("today $");
    world.write("../down", "");
    kill(Pid::from_raw(world.read("../ssh.pid").trim().parse().unwrap()), Signal::SIGKILL).unwrap();
    tty.shows("Permission denied").shows("then ctrl-l tries again");

    assert_eq!(world.read("../down"), "refused\n");
    std::fs::remove_file(world.root.join("down")).unwrap();
    world.script("review", "hold review").rlctl(&["--host", "", "start"]).exits(0);
    assert!(tty.text().contains("Permission denied"));
    tty.press("\x0c").shows("1 running");
}

#[test]
fn it_needs_a_terminal_and_has_no_json() {
    let world = World::empty_in(&std::env::temp_dir());
    world.rlctl(&["ui"]).exits(exit::BAD_INPUT).says("needs a terminal").says("rlctl status");
    assert_eq!(
        world.rlctl(&["ui", "--json"]).exits(exit::BAD_INPUT).json()["error"]["kind"],
        "invalid_input"
    );
    assert_eq!(world.daemon(), None);
}
