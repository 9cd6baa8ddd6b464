use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::editor::Editor;
use crate::world::{World, column};

/// Has the reviewer report these, over the fields of an ordinary finding.
fn report(world: &World, findings: &[Value]) {
    let complete = |fields: &Value| {
        let mut finding = json!({"title": "Wrong", "body": "It is.", "file": "app.txt", "line": 1,
            "severity": "high", "category": "correctness", "failure_scenario": "Run it, and it goes wrong.",
            "same_as": null});
        finding.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        format!("{finding}\n")
    };
    world.write("../agent/findings", findings.iter().map(complete).collect::<String>());
    world.script("review", "report \"$(cat \"$here/findings\")\"");
}

#[test]
fn findings_are_listed_by_weight_and_marked_in_files_opened_later() {
    let world = World::new();
    world.write("src/deep.txt", "one\ntwo\n").commit("Add another");
    report(
        &world,
        &[
            json!({"title": "Naming", "category": "style", "severity": "low"}),
            json!({"title": "FALSE alarm", "line": 2}),
            json!({"title": "Slow lookup", "file": "src/deep.txt", "line": 2, "severity": "medium"}),
            json!({"title": "Lost data", "file": null, "line": null}),
        ],
    );
    world.script("triage", "case $title in Slow*) decide fix medium ;; esac").run(&["--no-fix"]);
    let mut editor = Editor::open(&world);
    editor.run("cd src | call setqflist([{'text': 'mine'}]) | Rlctl findings");
    editor.awaits("vim.bo.buftype", "quickfix").run("cd ..");
    let expected = [
        ":0 E F4 Lost data (high, unresolved)",
        "src/deep.txt:2 W F3 Slow lookup (medium, unresolved)",
        "app.txt:1 N F1 Naming (low, suggestion)",
    ];
    assert_eq!(editor.lua("quickfix()"), json!(expected));
    editor.run("cc 2").awaits("#vim.diagnostic.get(0)", 1);
    assert_eq!(editor.lua("{ vim.fn.line('.'), vim.diagnostic.get(0)[1].code }"), json!([2, "F3"]));
    assert_eq!(editor.run("colder").lua("quickfix()"), json!([":0  mine"]));
}

#[test]
fn a_finding_is_dismissed_by_name_at_the_cursor_or_from_the_list() {
    let world = World::with_change("BUG alpha\nBUG beta\nBUG gamma\n");
    world.run(&["--no-fix"]);
    let mut editor = Editor::open(&world);
    editor.run("Rlctl findings").awaits("#quickfix() + #diagnostics()", 6);
    assert_eq!(
        editor.lua("vim.fn.getcompletion('Rlctl dismiss F', 'cmdline')"),
        json!(["F1", "F2", "F3"])
    );

    editor.lua("vim.ui.input = function(_, done) asked = true done(nil) end");
    editor.run("call cursor(3, 1) | Rlctl dismiss").awaits("asked", true);
    editor.lua("vim.ui.input = function(_, done) done('when asked') end");
    editor.run("call cursor(2, 1) | Rlctl dismiss").says("dismissed F2").awaits("#quickfix()", 2);
    editor.run("cclose | call cursor(2, 1) | Rlctl dismiss at the | cursor").says("dismissed F1");
    editor.run("Rlctl dismiss F3 by name").says("dismissed F3");
    editor.awaits("#quickfix() + #diagnostics()", 0);
    let reasons = column(&world.json(&["result"])["findings"], "reason");
    assert_eq!(reasons, ["at the | cursor", "when asked", "by name"]);
    editor.run("Rlctl findings").says("left no finding to show");
}

#[test]
fn lines_are_those_of_the_users_file_before_and_after_apply() {
    let world = World::with_change("BUG alpha\n1\n2\n3\n4\n5\n6\n7\n8\nugly\n9\n10\n11\n");
    let ugly = "$(finding Ugly app.txt \"$(grep -n ugly app.txt | cut -d: -f1)\" low style)";
    world.script("review", &format!("report \"$(markers; echo \"{ugly}\")\""));
    world.script("fix", "{ echo a; echo b; cat app.txt; } >new && mv new app.txt");
    assert_eq!(column(&world.run(&[])["findings"], "line"), ["4", "13"]);
    let lines = "vim.tbl_map(function(it) return it.lnum + 1 end, vim.diagnostic.get())";
    let mut editor = Editor::open(&world);
    editor.awaits(lines, [2, 11]);
    editor.run("Rlctl apply").awaits(lines, [13]);
}

#[test]
fn an_agents_text_stays_text() {
    let world = World::new();
    let title = "50%{execute('let g:ran=1')}\u{1b}[31m red\nnext\r\u{7}\u{9b}\u{202e} é";
    let body = "one\0\u{1b}]0;x\u{7}\ntwo\n vim: set shiftwidth=3:";
    report(&world, &[json!({"title": title, "body": body, "line": 4_000_000_000_u32})]);
    world.run(&["--no-fix"]);
    let mut editor = Editor::open(&world);
    editor.run("set modeline modelines=99 | Rlctl findings").awaits("vim.bo.buftype", "quickfix");
    let shown = "50%{execute('let g:ran=1')} red next é (high, unresolved)";
    let marked = format!("app.txt:2 ERROR F1 {shown}\none\ntwo\n vim: set shiftwidth=3:");
    editor.awaits("diagnostics()", json!([marked]));
    assert_eq!(editor.lua("vim.fn.getqflist()[1].text"), format!("F1 {shown}"));

    editor.run("Rlctl status").awaits("vim.bo.filetype", "rlctl").run("doautocmd BufEnter");
    let page = editor.lua("text('rlctl://status')");
    let page = page.as_str().unwrap();
    assert!(page.contains("red next é") && !page.chars().any(|c| c.is_control() && c != '\n'));
    assert_eq!(editor.lua("{ vim.bo.shiftwidth, vim.g.ran }"), json!([8]));
}

#[test]
fn only_a_file_inside_the_checkout_is_a_place_to_jump_to() {
    let world = World::new();
    let odd = ["a b|c%#.txt", "$HOME.txt", "`touch ran`.txt", "two\nlines.txt", "+q", "é*.txt"];
    for name in odd {
        world.write(name, "one\n");
    }
    world.write("../outside.txt", "one\n").write("folder/file", "");
    symlink("../outside.txt", world.repo.join("link.txt")).unwrap();
    world.commit("Add odd names");
    let outside = world.root.join("outside.txt").display().to_string();
    let escaping =
        ["../outside.txt", &outside, "link.txt", "term://touch ran", "folder", "app.txt\0x"];
    let names = odd.iter().chain(&escaping).enumerate();
    let findings: Vec<_> =
        names.map(|(index, name)| json!({"title": format!("n{index}"), "file": name})).collect();
    report(&world, &findings);
    world.run(&["--no-fix"]);

    let mut editor = Editor::open(&world);
    editor.run("Rlctl findings").awaits("#quickfix()", findings.len());
    for (index, name) in odd.iter().enumerate() {
        editor.run(&format!("cc {}", index + 1));
        let here = "{ vim.fn.expand('%:.'), vim.fn.getline(1), #vim.diagnostic.get(0) }";
        editor.awaits(here, json!([name, "one", 1]));
    }
    let buffers = column(&editor.lua("vim.fn.getqflist()"), "bufnr");
    assert_eq!(buffers[odd.len()..], ["0"; 6]);
    assert_eq!(editor.lua("quickfix()[7]"), ":0 E F7 n6 (high, unresolved) in ../outside.txt:1");
    assert!(!world.repo.join("ran").exists());
}

#[test]
fn a_mark_and_its_entry_in_the_list_follow_an_unsaved_edit() {
    let world = World::new();
    world.run(&["--no-fix"]);
    let mut editor = Editor::open(&world);
    editor.run("Rlctl findings").awaits("#quickfix() + #diagnostics()", 2);
    editor.run("cclose | call append(0, ['a', 'b'])");
    let lines = "{ vim.diagnostic.get(0)[1].lnum + 1, require('rlctl').loop().findings[1].line }";
    editor.awaits(lines, json!([4, 4])).awaits("vim.fn.getqflist()[1].lnum", 4);
}
