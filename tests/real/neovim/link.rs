use serde_json::{Value, json};

use super::editor::Editor;
use super::relay::Relay;
use crate::world::{World, exit};

const CONNECTED: &str = "require('rlctl.daemon').is_connected()";

#[test]
fn the_statusline_starts_no_daemon_and_finds_one_that_comes_later() {
    let mut world = World::new();
    let state = world.root.join("not/there/yet");
    world.env.remove("RLCTL_HOME");
    world.set_env("XDG_STATE_HOME", state.display());
    world.set_env("XDG_CONFIG_HOME", world.root.clone().display());
    world.write("../rlctl/config.toml", world.read("../state/config.toml"));
    let mut editor = Editor::open(&world);
    // For the clean-up, and the same folder.
    world.set_env("RLCTL_HOME", state.join("rlctl").display());
    // One watches for the socket, and one git's folder.
    editor.awaits("handles('fs_event')", 2).shows("");
    assert_eq!(world.daemon(), None);

    world.config("").run(&[]);
    editor.shows("rlctl: converged, 1 fix to apply, $0.06");
}

#[test]
fn with_follow_off_nothing_runs_before_the_first_command() {
    let world = World::new();
    world.run(&[]);
    let mut editor = Editor::open_with(&world, |command| {
        command.args(["--cmd", "let g:rlctl = {'follow': 0}"]);
    });
    editor.awaits("package.loaded['rlctl.config'] ~= nil", true).shows("");
    assert_eq!(editor.lua("package.loaded['rlctl.daemon']"), Value::Null);
    editor.run("Rlctl").reaches("converged");
}

#[test]
fn nothing_is_asked_while_idle_or_for_another_branchs_events() {
    let world = World::new();
    world.run(&["--no-fix"]);
    let relay = Relay::start(&world, |message| vec![message]);
    let mut editor = Editor::open(&world);
    editor.reaches("unresolved");
    editor.run("Rlctl status").awaits("vim.bo.filetype", "rlctl");
    let before = relay.methods().len();
    editor.lua("for _ = 1, 1000 do statusline() end");
    assert_eq!(editor.lua("handles('timer') + handles('fs_poll') + handles('process')"), 0);
    assert_eq!(relay.methods().len(), before);

    world.git(&["branch", "other"]);
    world.script("fix", "hold fix").start(&["other"]);
    world.held("fix", 1);
    editor.awaits("seqs[#seqs]", world.json(&["status", "2"])["seq"].take());
    editor.run("quit | Rlctl status").awaits("vim.bo.filetype", "rlctl");
    let before = relay.methods().len();
    world.release("fix");
    editor.awaits("seqs[#seqs]", world.finish("2")["seq"].take()).reaches("unresolved");
    assert_eq!(relay.methods().len(), before);
    assert_eq!(editor.lua("#messages"), 0);
}

#[test]
fn no_event_is_missed_or_repeated_when_the_daemon_is_killed() {
    let world = World::new();
    world.script("fix", "hold fix");
    let mut editor = Editor::open(&world);
    editor.run("Rlctl start");
    world.held("fix", 1);
    editor.shows("rlctl: fix, round 1, 1 open, $0.03");
    world.kill_daemon();
    editor.shows("rlctl: no daemon");
    assert_eq!(world.daemon(), None);

    // The loop ends under the next daemon while the editor is not listening.
    world.release("fix");
    editor.lua("os.execute('rlctl wait 1 >/dev/null 2>&1')");
    let last = world.json(&["status", "1"])["seq"].as_u64().unwrap();
    editor.says("Loop 1 on feat: converged").awaits("seqs", Vec::from_iter(1..=last));
    assert_eq!(editor.lua("#messages"), 2);
}

#[test]
fn events_are_not_missed_when_the_link_breaks_before_the_first() {
    let world = World::new();
    let first = world.run(&["--no-fix"])["seq"].as_u64().unwrap();
    let mut editor = Editor::open(&world);
    editor.reaches("unresolved");
    world.rlctl(&["daemon", "stop"]).exits(0);
    editor.awaits(CONNECTED, false);
    editor.lua("os.execute('rlctl start --wait >/dev/null 2>&1')");
    let last = world.json(&["status", "2"])["seq"].as_u64().unwrap();
    editor.reaches("converged").awaits("seqs", Vec::from_iter(first + 1..=last));
}

#[test]
fn a_state_folder_that_was_deleted_is_followed_from_its_new_start() {
    let world = World::new();
    let mut editor = Editor::open(&world);
    editor.run("Rlctl start").reaches("converged");
    world.rlctl(&["daemon", "stop"]).exits(0);
    std::fs::remove_dir_all(world.state()).unwrap();
    world.config("").rlctl(&["daemon", "start"]).exits(0);
    editor.shows("");
    world.rlctl(&["review"]).exits(exit::FINDINGS_REMAIN);
    editor.says("Review 1 on feat: changes requested");
}

#[test]
fn the_loop_shown_follows_the_branch_and_the_directory() {
    let world = World::new();
    world.run(&["--no-fix"]);
    world.git(&["worktree", "add", "-q", "../linked", "main"]);
    let unresolved = "rlctl: unresolved, 1 open, $0.03";
    let mut editor = Editor::open(&world);
    editor.shows(unresolved).awaits("#diagnostics()", 1);
    world.git(&["switch", "-qc", "other"]);
    editor.shows("").awaits("#diagnostics()", 0);

    editor.run("cd ../linked").awaits("vim.fs.basename(require('rlctl.branch').root)", "linked");
    world.git(&["-C", "../linked", "switch", "-q", "feat"]);
    editor.shows(unresolved);
    world.write("../linked/app.txt", "new\n").git(&["-C", "../linked", "commit", "-qam", "Go on"]);
    editor.shows("rlctl: unresolved, 1 open, stale, $0.03");
    editor.run("cd ../home").shows("");
}

#[test]
fn a_later_daemons_fields_words_and_events_do_no_harm() {
    fn extend(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(extend),
            Value::Object(fields) => {
                fields.values_mut().for_each(extend);
                fields.insert("later".into(), json!([null, {"a": null}]));
            }
            _ if value == "converged" => *value = json!("%{execute('let g:ran=1')}\n"),
            _ => {}
        }
    }
    let world = World::new();
    Relay::start(&world, |mut message| {
        let mut event = message.clone();
        extend(&mut message);
        if event["method"] != "loop.event" {
            return vec![json!({"jsonrpc": "2.0", "method": "later.news"}), message];
        }
        event["params"]["result"]["type"] = json!("later");
        event["params"]["result"]["data"] = Value::Null;
        vec![event, message]
    });
    let mut editor = Editor::open(&world);
    editor.run("Rlctl start").shows("rlctl:  execute let g ran 1 , 1 fix to apply, $0.06");
    editor.run("Rlctl apply").says("applied 1 fix");
    assert_eq!(editor.lua("vim.g.ran"), Value::Null);
}

#[test]
fn a_daemon_of_another_protocol_or_another_user_gets_no_environment() {
    let world = World::new();
    let relay = Relay::start(&world, |mut message| {
        message["result"]["protocol"] = json!(2);
        vec![message]
    });
    let mut editor = Editor::open(&world);
    editor.run("Rlctl start").says("speaks protocol 2, and the plugin 1\nhint: install both");
    assert!(relay.methods().iter().all(|method| method == "daemon.hello"));

    editor.lua("local uid = vim.uv.getuid() vim.uv.getuid = function() return uid + 1 end");
    editor.run("Rlctl start").says("relay.sock belongs to another user");
}
