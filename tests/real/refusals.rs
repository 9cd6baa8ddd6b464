//! What claude's fixer may run, and how its refusals are reported.

use serde_json::json;

use crate::mock::{Reply, Request};
use crate::model::{conversation, diligent, role, task};
use crate::planted::SHELL;
use crate::rig::{Cli, Rig, runs};

/// A rig whose fixer takes these steps, and then says that it is done.
fn with_fixer(steps: &'static [fn(&Request) -> Reply]) -> Rig {
    Rig::new(Cli::Claude, move |request| match steps.get(task(request).tool_results.len()) {
        _ if role(request) != "fix" => diligent(&SHELL, request),
        Some(step) => step(request),
        None => request.answer(json!({"status": "done", "summary": "Mend it"})),
    })
}

#[test]
fn a_protected_file_is_named_and_no_second_fix_is_paid_for() {
    let rig = with_fixer(&[
        |request| request.create(".husky/pre-push", "true"),
        |request| request.create(".claude/settings.json", "{}"),
        |request| request.create(".cargo/config.toml", ""),
        |request| request.shell("echo fund=false >.npmrc"),
    ]);
    let result = rig.run(&["--clean-reviews", "1"]);

    let files = ".husky/pre-push, .claude/settings.json, .cargo/config.toml, .npmrc";
    let reason = result["findings"][0]["reason"].to_string();
    assert!(reason.contains(&format!("does not let it edit {files}")), "{result:#}");
    assert_eq!(runs(&result, "fix").as_array().unwrap().len(), 1);
    let shown = rig.rlctl(&["result"]).says("refuses to edit");
    assert!(!shown.stdout.contains("--allow"), "{shown}");
}

#[test]
fn the_fixer_may_run_one_test_and_every_other_command_is_reported() {
    let rig = with_fixer(&[
        |request| request.shell("cd web && node --test one.test.js"),
        |request| request.shell("node -e 1"),
        |request| request.shell("perl -e 1"),
        |request| request.read(SHELL.source),
        |request| request.edit(SHELL.source, SHELL.wrong, SHELL.right),
    ]);
    rig.write("web/package.json", "{}");
    rig.write("web/one.test.js", "require('node:test')('the_one_test', () => {});");
    rig.commit("Add a page");
    let notes = rig.converge(&["--clean-reviews", "1"])["notes"].to_string();

    let fixer_saw = &conversation(&rig.mock.requests(), "fix").tool_results()[0];
    assert!(fixer_saw.contains("the_one_test"), "{fixer_saw}");
    assert!(notes.contains("permission for `node -e 1`, `perl -e 1`."), "{notes}");
}
