//! The commands with which the user decides what a loop does.

use serde_json::json;

use super::editor::Editor;
use super::relay::Relay;
use crate::world::{World, column, exit};

#[test]
fn named_findings_are_fixed_and_applied_whatever_triage_said() {
    let world = World::with_two_findings();
    world.run(&["--no-fix"]);
    let mut editor = Editor::open(&world);

    editor.run("set noautoread | split more.txt | Rlctl fix F1 F2 apply=true limits.max_cost=3");

    editor.says("Loop 2 on feat: will fix F1, F2.").reaches("completed");
    editor.awaits("{ text('app.txt'), text('more.txt') }", ["start\nok alpha", "ok beta"]);
    assert_eq!(world.json(&["status", "2"])["plan"]["max_cost"], 3.0);
}

#[test]
fn a_reviews_finding_at_the_cursor_is_fixed_and_no_other() {
    let world = World::with_change("BUG alpha\nBUG beta\n");
    world.rlctl(&["review"]).exits(exit::FINDINGS_REMAIN);
    let mut editor = Editor::open(&world);
    editor.awaits("#diagnostics()", 2);

    editor.run("call cursor(3, 1) | Rlctl fix").says("will fix F2.").reaches("completed");

    assert_eq!(world.read("app.txt"), "start\nBUG alpha\nBUG beta\n");
    editor.run("Rlctl fix 1 F1").says("starts from the unapplied fixes of F2 in loop 2");
    editor.says("Loop 3 on feat: completed").run("Rlctl apply");
    editor.awaits("text('app.txt')", "start\nok alpha\nok beta");
}

#[test]
fn a_running_loop_takes_the_request_itself() {
    let world = World::with_two_findings();
    world.script("fix", "hold fix").start(&[]);
    world.held("fix", 1);
    let mut editor = Editor::open(&world);

    editor.run("Rlctl fix F2").says("Loop 1 on feat: will fix F2.");
    world.release("fix");

    editor.says("2 fixes to apply");
}

#[test]
fn the_users_own_finding_is_fixed_at_the_cursors_file_and_line() {
    let world = World::with_change("SLOW loop\n");
    world.write("sub/keep.txt", "kept\n").commit("Add a folder");
    let mut editor = Editor::open(&world);

    editor.run("set noautoread | cd sub | call cursor(2, 1) | Rlctl fix-here apply=true SLOW loop");

    editor.says("will fix F1.").awaits("vim.fn.getline(2)", "ok loop");
    let finding = &world.calls("fix")[0]["finding"];
    let described = [&finding["title"], &finding["file"], &finding["line"]];
    assert_eq!(described, [&json!("SLOW loop"), &json!("app.txt"), &json!(2)]);
}

#[test]
fn an_option_inside_the_users_text_stays_text() {
    let world = World::with_change("apply=true\n");
    let mut editor = Editor::open(&world);

    editor.run("Rlctl fix-here Remove apply=true here").says("will fix F1.");

    let result = world.finish("1");
    assert_eq!(column(&result["findings"], "title"), ["Remove apply=true here"]);
    assert_eq!(result["plan"]["apply"], false);
}

#[test]
fn fix_here_needs_a_saved_file_of_the_checkout_and_asks_for_missing_text() {
    let world = World::with_change("SLOW loop\n");
    let mut editor = Editor::open(&world);
    editor.run("new | Rlctl fix-here Wrong").says("the cursor is not in a file of the checkout");
    editor.run("quit | call append(2, 'mine') | Rlctl fix-here Wrong");
    editor.says("error: rlctl: this file has unsaved changes");

    editor.lua("vim.ui.input = function(_, done) done('SLOW loop') end");
    editor.run("Rlctl! fix-here").says("Loop 1 on feat: will fix F1.").reaches("completed");
    assert_eq!(column(&world.json(&["result"])["findings"], "title"), ["SLOW loop"]);
}

#[test]
fn discard_needs_a_bang_to_give_up_fixes() {
    let world = World::new();
    world.run(&[]);
    let mut editor = Editor::open(&world);
    editor.awaits("#diagnostics()", 1).run("Rlctl discard");
    editor.says("loop 1 has 1 fix to apply\nhint: discard it anyway with `:Rlctl! discard 1`");
    assert_eq!(world.json(&["status", "1"])["discarded"], false);

    editor.run("Rlctl! discard").says("Loop 1 on feat: discarded.");

    editor.shows("rlctl: converged, discarded, $0.06").awaits("#diagnostics()", 0);
}

#[test]
fn discard_needs_a_bang_to_end_a_running_loop() {
    let world = World::new();
    world.script("review", "hold review").start(&[]);
    world.held("review", 2);
    let mut editor = Editor::open(&world);
    editor.run("Rlctl discard").says("error: rlctl: loop 1 is still active");

    editor.run("Rlctl! discard").says("discarded.").reaches("cancelled");
}

#[test]
fn discarding_an_old_loop_leaves_the_later_one_shown() {
    let world = World::new();
    world.run(&["--no-fix"]);
    world.run(&[]);
    let mut editor = Editor::open(&world);

    editor.run("Rlctl discard 1").says("Loop 1 on feat: discarded.");

    editor.run("Rlctl status").awaits("vim.bo.filetype", "rlctl");
    assert_eq!(editor.lua("require('rlctl').loop().id"), 2);
}

#[test]
fn a_following_loop_reviews_a_new_commit_and_is_cancelled_behind_a_later_review() {
    let world = World::with_change("fine\n");
    let mut editor = Editor::open(&world);
    editor.run("Rlctl start follow=true").says("Loop 1 on feat: converged, following");

    world.write("new.txt", "BUG beta\n").commit("Add a bug");
    editor.says("Loop 1 on feat: converged, 1 fix to apply, following");

    editor.run("Rlctl review").says("Review 2 on feat: changes requested");
    editor.run("Rlctl cancel").says("Loop 1 on feat: ");
    assert_eq!(world.json(&["status", "1"])["following"], false);
}

#[test]
fn the_statusline_drops_following_after_a_cancel_from_a_shell() {
    let world = World::with_change("fine\n");
    world.run(&["--follow"]);
    let is_following = "statusline():find('following') ~= nil";
    let mut editor = Editor::open(&world);
    editor.awaits(is_following, true);

    world.rlctl(&["cancel"]).exits(0);

    editor.awaits(is_following, false);
}

#[test]
fn pin_fresh_and_context_reach_the_loop() {
    let world = World::with_change("fine\n");
    world.write("../home/the ticket.md", "Orders over 50 ship free.\n");
    world.write("../spec.md", "Prices are in cents.\n");
    let mut editor = Editor::open(&world);
    let start = r"Rlctl start pin=true context=~/the\ ticket.md context=../spec.md";

    editor.run(start).says("Loop 1 on feat: converged");

    assert_eq!(world.json(&["status", "1"])["plan"]["pinned"], true);
    let prompt = world.last_prompt("review");
    assert!(
        prompt.contains("Orders over 50 ship free.") && prompt.contains("Prices are in cents.")
    );

    let reviews = world.calls("review").len();
    editor.run(start).says("Loop 2 on feat: converged");
    assert_eq!(world.calls("review").len(), reviews);
    editor.run(&format!("{start} fresh=true")).says("Loop 3 on feat: converged");
    assert_eq!(world.calls("review").len(), 2 * reviews);
}

#[test]
fn diff_shows_the_patch_one_fix_or_the_changed_files() {
    let world = World::new();
    world.write("other.txt", "BUG beta\n").commit("Add another");
    world.run(&["--no-fix"]);
    let mut editor = Editor::open(&world);
    editor.run("Rlctl diff").says("Loop 1 on feat has changed nothing.");
    world.run(&[]);

    editor.run("Rlctl diff").awaits("vim.bo.filetype", "diff");
    let patch = world.rlctl(&["diff"]).exits(0).stdout;
    assert_eq!(editor.lua("text('rlctl://diff')"), patch.trim_end());

    editor.run("Rlctl diff stat=true");
    editor.awaits("text('rlctl://diff')", "app.txt | +1 -1\nother.txt | +1 -1");
    editor.run("Rlctl diff 2 F2 stat=true").awaits("text('rlctl://diff')", "other.txt | +1 -1");
}

#[test]
fn a_reviews_finding_is_dismissed_and_its_decision_stands() {
    let world = World::new();
    world.rlctl(&["review"]).exits(exit::FINDINGS_REMAIN);
    let mut editor = Editor::open(&world);
    editor.awaits("#diagnostics()", 1);

    editor.run("call cursor(2, 1) | Rlctl dismiss on purpose").says("The review's decision stands");

    editor.awaits("#diagnostics()", 0).reaches("changes_requested");
    assert_eq!(column(&world.run(&[])["findings"], "status"), ["dismissed"]);
}

#[test]
fn a_fix_is_dropped_by_name_or_at_the_cursor() {
    let world = World::new();
    world.write("more.txt", "BUG beta\n").write("other.txt", "BUG gamma\n").commit("Add more");
    world.run(&[]);
    let mut editor = Editor::open(&world);
    editor.awaits("#diagnostics()", 3);

    editor.run("call cursor(2, 1) | Rlctl drop").says("Loop 1 on feat: dropped the fix of F1.");
    world.finish("1");
    editor.run("Rlctl drop F3").says("dropped the fix of F3.");
    world.finish("1");

    assert_eq!(column(&world.json(&["diff", "--stat"])["files"], "path"), ["more.txt"]);
}

#[test]
fn steer_and_undo_take_the_branchs_loop() {
    let world = World::new();
    world.script("fix", "hold fix").start(&["--apply"]);
    world.held("fix", 1);
    let mut editor = Editor::open(&world);

    editor.run("Rlctl steer 2 docs need care.").says("its agents will get the message");
    world.release("fix");
    world.finish("1");
    assert!(world.last_prompt("review").contains("2 docs need care."));

    // A later loop that applied nothing is not the one to undo.
    world.run(&[]);
    editor.run("Rlctl undo").says("Loop 1 on feat: took back 1 fix");
}

#[test]
fn unchecked_and_stale_show_beside_the_verdict() {
    let world = World::with_change("fine\n");
    let mut editor = Editor::open(&world);

    editor.run("Rlctl start check=false").says("Loop 1 on feat: converged, unchecked, $");
    world.write("new.txt", "new\n").commit("Go on");

    editor.awaits("statusline():match('converged, [^$]*')", "converged, stale, unchecked, ");
    editor.run("Rlctl status").awaits("vim.bo.filetype", "rlctl");
    let page = editor.lua("text('rlctl://status')");
    assert!(page.as_str().unwrap().contains("converged, stale, unchecked"), "{page}");
}

#[test]
fn a_daemon_without_the_capability_is_called_too_old() {
    let world = World::new();
    world.run(&[]);
    world.rlctl(&["review"]).exits(exit::FINDINGS_REMAIN);
    let relay = Relay::start(&world, |mut message| {
        if let Some(capabilities) = message.pointer_mut("/result/capabilities") {
            capabilities.as_array_mut().unwrap().retain(|name| name != "requests.v1");
        }
        vec![message]
    });
    let mut editor = Editor::open(&world);

    for (command, feature) in [
        ("fix F1", "fixing a finding on request"),
        ("fix-here Wrong", "fixing a finding on request"),
        ("discard", "`:Rlctl discard`"),
        ("dismiss 2 F1 on purpose", "dismissing a review's finding"),
        ("diff stat=true", "the option `stat`"),
        ("start follow=true", "the option `follow`"),
        ("start pin=true", "the option `pin`"),
        ("start context=app.txt", "the option `context`"),
    ] {
        editor.run(&format!("Rlctl! {command}"));
        editor.says(&format!("is too old for {feature}\nhint: update rlctl"));
    }

    let refused = ["loop.fix", "loop.discard", "loop.dismiss", "loop.start"];
    assert!(!relay.methods().iter().any(|method| refused.contains(&method.as_str())));
    editor.run("Rlctl apply").says("applied 1 fix");
}

#[test]
fn findings_options_and_context_files_complete() {
    let world = World::new();
    world.write("the ticket.md", "Ship it.\n").commit("Add a ticket");
    world.run(&["--no-fix"]);
    let mut editor = Editor::open(&world);
    editor.reaches("unresolved");

    for (typed, choices) in [
        ("Rlctl fi", json!(["findings", "fix", "fix-here"])),
        ("Rlctl fix ", json!(["F1", "apply=true"])),
        ("Rlctl! drop 1 ", json!(["F1"])),
        ("Rlctl diff s", json!(["stat=true"])),
        ("Rlctl start pin=true f", json!(["follow=true", "fresh=true"])),
        ("Rlctl start context=th", json!([r"context=the\ ticket.md"])),
        (r"Rlctl start context=the\ t", json!([r"context=the\ ticket.md"])),
        ("Rlctl cancel ", json!([])),
    ] {
        let completed = editor.lua(&format!("vim.fn.getcompletion([[{typed}]], 'cmdline')"));
        assert_eq!(completed, choices, "{typed}");
    }
}
