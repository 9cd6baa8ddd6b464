//! Kills the daemon at random moments, and compares every loop with one that was left in peace.
//!
//! `RLCTL_KILLS` is how often (20 by default), and `RLCTL_SEED` picks the moments.

use std::process::Stdio;
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::{Value, json};

use crate::world::{RLCTL, World, column, until};

/// The first is checked out, so that its delivery also changes the user's files.
const BRANCHES: [(&str, &str); 4] = [
    ("feat", "BUG alpha\n"),
    ("mixed", "BUG beta\n\n\n\n\nFALSE gamma\n\n\n\n\nBUG delta\n"),
    ("hard", "BUG hard\n"),
    ("clean", "fine\n"),
];

#[test]
fn a_daemon_killed_at_random_changes_no_result() {
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
    let (kills, seed): (u64, u64) = (setting("RLCTL_KILLS", 20), setting("RLCTL_SEED", 1));
    let expected = account(&begin());
    assert_eq!(
        column(&expected["loops"], "outcome"),
        ["converged", "converged", "unresolved", "converged"]
    );

    let (mut random, mut killed, mut loops) = (fastrand::Rng::with_seed(seed), 0, 0);
    while killed < kills {
        let world = begin();
        world.kill_daemon();
        world.release("setup");
        while let Some(seq) = progress(&world).filter(|_| killed < kills) {
            let mut daemon = world.command(RLCTL);
            let mut daemon = daemon.args(["daemon", "run"]).stderr(Stdio::null()).spawn().unwrap();
            // Counted in events, so that the moments are as spread on a slow machine as on a fast
            // one. With none to wait for, the kill falls into the daemon's recovery.
            let moment = seq + random.u64(..12).saturating_sub(3);
            until("the moment", || {
                // A child that the last daemon had only just forked can still hold its lock.
                let was_refused = daemon.try_wait().unwrap().is_some();
                (was_refused || progress(&world).is_none_or(|seq| seq >= moment)).then_some(())
            });
            thread::sleep(Duration::from_micros(random.u64(..60_000)));
            daemon.kill().unwrap();
            let code = daemon.wait().unwrap().code();
            assert!(matches!(code, None | Some(2)), "the daemon exited with {code:?}");
            killed += u64::from(code.is_none());
        }
        let found = account(&world);
        assert!(found == expected, "seed {seed}, kill {killed}: {found:#}\nnot {expected:#}");
        loops += BRANCHES.len();
    }
    println!("{killed} kills across {loops} loops");
}

/// Starts a loop on each branch, and holds them all at their first run.
fn begin() -> World {
    let world = World::with_change(BRANCHES[0].1);
    for (name, lines) in &BRANCHES[1..] {
        world.branch(name, lines);
    }
    let note = |what: &str| format!("echo {what} >>{:?}", world.root.join("agent/commands"));
    let setup = format!("{}; {}", note("setup"), world.hold("setup"));
    let check = format!("{}; sh check.sh", note("check"));
    world.config(&format!("setup = {setup:?}\ncheck = {check:?}"));
    world.write_program(".git/hooks/post-commit", &note("commit"));
    world.script("fix", r#"[ "$title" != "BUG hard" ] || echo BROKEN >>app.txt"#);
    for (name, _) in BRANCHES {
        world.start(&[name, "--apply"]);
    }
    world
}

/// The number of the last event, or `None` once all loops have ended.
fn progress(world: &World) -> Option<u64> {
    let sql = "SELECT max(seq) FROM events WHERE EXISTS (SELECT 1 FROM loops WHERE busy)";
    let flags = rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY;
    // Read-only, which leaves the log of a killed daemon for the next one to recover.
    let database = rusqlite::Connection::open_with_flags(world.state().join("rlctl.db"), flags);
    database.unwrap().query_row(sql, [], |row| row.get(0)).unwrap()
}

/// Lets the loops end, and tells all that the kills must not change.
fn account(world: &World) -> Value {
    world.release("setup");
    let of_loop = |(id, (branch, _)): (u32, (&str, &str))| {
        let result = world.finish(&id.to_string());
        json!({
            "outcome": result["outcome"],
            "cost": result["cost"],
            "notes": result["notes"],
            "findings": column(&result["findings"], "status"),
            "roles": column(&result["runs"], "role").join(" "),
            "runs": column(&result["runs"], "status").join(" "),
            "history": world.git(&["log", "--format=%T %s", branch]),
        })
    };
    let loops: Vec<_> = (1..).zip(BRANCHES).map(of_loop).collect();
    let calls = world.call_counts();
    let mut commands = world.noted("commands");
    commands.sort();

    world.rlctl(&["gc"]).exits(0);
    assert!(world.taken_worktrees().is_empty());
    assert_eq!(world.git(&["worktree", "list"]).lines().count(), 1);
    assert_eq!(world.git(&["status", "--porcelain"]), "");
    world.git(&["fsck", "--no-dangling"]);
    world.assert_database_is_sound();
    // Killed, since a stop would end whatever had been left.
    world.kill_daemon();
    until("every process to end", || (!has_processes(world)).then_some(()));
    json!({"loops": loops, "calls": calls, "commands": commands.join(" ")})
}

/// Whether any process works in the world or names it. Only Linux can tell.
fn has_processes(world: &World) -> bool {
    fs::read_dir("/proc").into_iter().flatten().flatten().any(|process| {
        let arguments = fs::read(process.path().join("cmdline")).unwrap_or_default();
        String::from_utf8_lossy(&arguments).contains(world.root.to_str().unwrap())
            || fs::read_link(process.path().join("cwd")).is_ok_and(|at| at.starts_with(&world.root))
    })
}
