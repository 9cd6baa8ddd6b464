use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::json;

use super::editor::Editor;
use crate::world::{World, column, is_alive};

#[test]
fn a_loop_is_started_followed_applied_and_undone() {
    let world = World::new();
    world.script("fix", "hold fix");
    let mut editor = Editor::open(&world);
    editor.run("set noautoread | Rlctl start").says("Loop 1 on feat: started.");
    editor.shows("rlctl: fix, round 1, 1 open, $0.03");
    editor.awaits("diagnostics()", ["app.txt:2 ERROR F1 BUG alpha (high, open)\nBUG alpha"]);

    editor.run("Rlctl status").awaits("vim.bo.filetype", "rlctl");
    world.release("fix");
    editor.says("Loop 1 on feat: converged, 1 fix to apply, $0.06. Next: :Rlctl apply 1");
    let page = editor.lua("text('rlctl://status')");
    assert!(page.as_str().unwrap().contains("F1 fixed: BUG alpha\n  high, app.txt:2"), "{page}");
    let pending = ["app.txt:2 INFO F1 BUG alpha (high, fix not applied)\nBUG alpha"];
    editor.awaits("diagnostics()", json!(pending));

    // The buffer is hidden by now.
    editor.run("only | Rlctl apply").says("applied 1 fix").shows("rlctl: converged, $0.06");
    assert_eq!(editor.lua("text('app.txt')"), "start\nok alpha");
    editor.awaits("{ #diagnostics(), #messages, vim.o.autoread }", json!([0, 1, false]));
    editor.run("Rlctl apply 1").says("nothing changed");

    editor.run("Rlctl undo").says("took back 1 fix").awaits("diagnostics()", pending);
    assert_eq!(editor.lua("text('app.txt')"), "start\nBUG alpha");
}

#[test]
fn apply_keeps_unsaved_changes() {
    let world = World::new();
    world.write("other.txt", "BUG beta\n").commit("Add another");
    world.run(&[]);
    let mut editor = Editor::open(&world);
    editor.run("call append(0, 'mine') | split other.txt | Rlctl apply");
    editor.says("error: rlctl: there are unsaved changes in app.txt\nhint: write or discard them");
    assert_eq!(world.read("app.txt"), "start\nBUG alpha\n");

    editor.run("Rlctl! apply").says("applied 2 fixes");
    editor.says("warning: rlctl: not reloaded, to keep their unsaved changes: app.txt");
    assert_eq!(editor.lua("text('app.txt')"), "mine\nstart\nBUG alpha");
    assert_eq!(editor.lua("text('other.txt')"), "ok beta");
}

#[test]
fn an_apply_from_a_shell_reloads_the_buffers_though_a_file_is_gone() {
    let world = World::new();
    world.write("old.txt", "unused\n").commit("Add another");
    world.script("fix", "rm old.txt").run(&[]);
    let mut editor = Editor::open(&world);
    editor.run("split old.txt").reaches("converged");
    world.rlctl(&["apply"]).exits(0);
    editor.awaits("text('app.txt')", "start\nok alpha");
}

#[test]
fn cancel_ends_the_loop_and_its_runs() {
    let world = World::new();
    world.script("review", "hold review");
    let mut editor = Editor::open(&world);
    editor.run("Rlctl start");
    let runs = world.held("review", 2);
    editor.run("Rlctl cancel").says("Loop 1 on feat: cancelled").reaches("cancelled");
    assert!(!runs.into_iter().any(is_alive));
}

#[test]
fn options_and_the_editors_environment_reach_the_loop() {
    let world = World::new();
    world.script("review", "echo \"$SET_LATER\" >\"$here/seen\"");
    let mut editor = Editor::open_with(&world, |command| {
        command.env("LATIN", OsStr::from_bytes(b"caf\xe9")).env("RLCTL_HOST", "-");
    });
    editor.run("let $SET_LATER = 'café' | call append(0, 'mine')");
    editor
        .run(r"Rlctl start no_fix=true limits.max_cost=2.5 limits.max_rounds=3 focus=the\ parser");
    editor.says("the agents do not see the unsaved changes in app.txt");
    editor.says("warning: rlctl: Loop 1 on feat: unresolved, 1 open");
    let plan = &world.json(&["status", "1"])["plan"];
    assert_eq!([&plan["max_cost"], &plan["max_rounds"]], [&json!(2.5), &json!(3)]);
    assert!(world.calls("review")[0]["prompt"].as_str().unwrap().contains("the parser"));
    assert_eq!(world.read("../agent/seen"), "café\n");
}

#[test]
fn a_review_does_not_hide_a_fix_loop_from_the_statusline_or_from_apply() {
    let world = World::new();
    world.script("fix", "hold fix").start(&[]);
    world.held("fix", 1);
    let mut editor = Editor::open(&world);
    editor.run("Rlctl review").says("Review 2 on feat: changes requested");
    editor.shows("rlctl: fix, round 1, 1 open, $0.03");
    world.release("fix");
    editor.reaches("converged");
    editor.run("Rlctl review").says("Review 3 on feat: changes requested");
    editor.run("Rlctl apply").says("Loop 1 on feat: applied 1 fix");
}

#[test]
fn a_pause_says_why_and_what_to_type() {
    let world = World::new();
    world.script("review", "fail auth");
    let mut editor = Editor::open(&world);
    editor.run("Rlctl start").says("warning: rlctl: Loop 1 on feat: paused, needs login");
    editor.says("made-up auth").says("Next: rlctl resume 1");

    // Where that would not fit on a line, and raise a prompt.
    editor.run("set columns=80");
    world.rlctl(&["resume"]).exits(0);
    editor.says("warning: rlctl: Loop 1: paused, needs login");
}

#[test]
fn errors_come_with_their_hints() {
    let world = World::new();
    world.git(&["switch", "-q", "main"]);
    let refusal = world.json(&["start"])["error"].take();
    let [message, hint] = ["message", "hint"].map(|key| refusal[key].as_str().unwrap());
    let mut editor = Editor::open(&world);
    for (command, said) in [
        ("start", format!("error: rlctl: {message}\nhint: {hint}").as_str()),
        ("start max_cots=1", "max_cots"),
        ("start --wait", "`--wait` is no option\nhint: options read"),
        ("apply", "this branch has no loop that could have changed it\nhint: `:Rlctl start`"),
        ("cancel 9", "loop 9"),
        ("cancel all", "unexpected argument `all`"),
        ("dismiss", "there is no finding on this line"),
        ("begin", "`begin` is no command\nhint: there are apply, cancel"),
    ] {
        editor.run(&format!("Rlctl {command}")).says(said).says("error: ");
    }
    editor.run(r#"execute "Rlctl start focus=caf\xe9""#).says("is not UTF-8");
    assert!(column(&world.json(&["status"])["loops"], "id").is_empty());
}

#[test]
fn a_daemon_that_cannot_be_had_is_an_error_only_for_a_command() {
    let world = World::new();
    let mut editor = Editor::open_with(&world, |command| {
        command.args(["--cmd", "let g:rlctl = {'program': 'absent'}"]);
    });
    editor.awaits("package.loaded['rlctl.editor'] ~= nil", true);
    assert_eq!(editor.lua("#messages"), 0);
    editor.run("Rlctl").says("cannot run absent\nhint: install rlctl");
    editor.run("let g:rlctl = {'program': 'false'} | Rlctl").says("`false daemon start` failed");
    editor.run("unlet g:rlctl | let $RLCTL_HOME = getcwd() .. '/app.txt/state' | Rlctl");
    editor.says("hint: set RLCTL_HOME to a folder of your own");
}

#[test]
fn the_help_covers_every_command_that_completes() {
    let world = World::new();
    let mut editor = Editor::open(&world);
    editor.lua("vim.fn.mkdir('../doc') vim.uv.fs_copyfile(vim.api.nvim_get_runtime_file('doc/rlctl.txt', false)[1], '../doc/rlctl.txt')");
    editor.run("helptags ../doc");
    let commands = editor.lua("vim.fn.getcompletion('Rlctl ', 'cmdline')");
    assert!(commands.as_array().unwrap().contains(&json!("dismiss")));
    for command in commands.as_array().unwrap() {
        let tag = format!(":Rlctl-{}\t", command.as_str().unwrap());
        assert!(world.read("../doc/tags").contains(&tag), "{tag}");
    }
}
