//! Prompt loops, with each CLI.

use serde_json::{Value, json};

use crate::mock::{INPUT_TOKENS, OUTPUT_TOKENS, Reply};
use crate::planted::SHELL;
use crate::rig::{Cli, Rig, runs, with_claude_and_codex};
use crate::world::column;

with_claude_and_codex!(
    an_until_loop_learns_from_the_check_and_completes_in_its_second_round,
    a_continued_conversation_is_not_billed_twice,
    a_loop_works_in_a_folder_with_no_repository
);

fn finish(rig: &Rig, args: &[&str]) -> Value {
    rig.finish(&rig.rlctl(&[args, &["--json"]].concat()).exits(0).json()["id"].to_string())
}

fn an_until_loop_learns_from_the_check_and_completes_in_its_second_round(cli: Cli) {
    let rig = Rig::new(cli, |request| {
        let has_evidence = request.prompt().contains("still 42 short");
        match (has_evidence, request.tool_results().len()) {
            (false, 0) => request.shell("echo tried once >>.rlctl-notes/notes.md"),
            (false, 1) => request.shell("uname -a >/dev/null && perl -e 1"),
            (false, _) => Reply::Say("All done.\nLOOP_DONE".into()),
            (true, 0) => request.read(SHELL.source),
            (true, 1) => request.edit(SHELL.source, SHELL.wrong, SHELL.right),
            (true, _) => Reply::Say("Mended.".into()),
        }
    });
    let check = format!(
        "grep -qF -- '{}' {} || ! echo still $((6*7)) short",
        SHELL.right.trim(),
        SHELL.source
    );
    let result = finish(&rig, &["until", "Mend the shipping rule", "--check", &check, "--apply"]);

    assert_eq!(
        (&result["outcome"], &result["round"]),
        (&json!("completed"), &json!(2)),
        "{result:#}"
    );
    assert!(rig.mock.requests().last().unwrap().prompt().contains("tried once"));
    assert!(SHELL.works(&rig));
    assert_eq!(rig.git(&["show", "--name-only", "--format="]), SHELL.source);
    if cli == Cli::Claude {
        rig.rlctl(&["result"]).says("refused").says("perl -e 1");
    }
}

fn a_continued_conversation_is_not_billed_twice(cli: Cli) {
    let rig = Rig::new(cli, |_| Reply::Say("Noted.".into()));
    let result =
        finish(&rig, &["queue", "Remember plum", "Remember pear", "Remember fig", "--no-check"]);
    assert_eq!(result["outcome"], "completed", "{result:#}");

    let requests = rig.mock.requests();
    assert_eq!(requests.len(), 3);
    assert!(requests[2].body.to_string().contains("Remember plum"));
    let work = runs(&result, "work");
    for run in work.as_array().unwrap() {
        let tokens = [&run["tokens"]["input"], &run["tokens"]["output"]];
        assert_eq!(json!(tokens), json!([INPUT_TOKENS, OUTPUT_TOKENS]));
    }
    let costs = column(&work, "cost");
    assert!(
        work[0]["cost"]["usd"].as_f64() > Some(0.0) && costs.iter().all(|cost| *cost == costs[0]),
        "{costs:?}"
    );
}

fn a_loop_works_in_a_folder_with_no_repository(cli: Cli) {
    let mut rig = Rig::new(cli, |request| match request.tool_results().len() {
        0 => request.create("hello.txt", "hello"),
        _ => Reply::Say("Written.".into()),
    });
    rig.repo = rig.root.join("plain");
    rig.write("readme.txt", "A plain folder.\n");
    let result = finish(&rig, &["until", "Greet", "--in-place", "--check", "test -e hello.txt"]);
    assert_eq!(result["outcome"], "completed", "{result:#}");
    assert_eq!(rig.read("hello.txt").trim(), "hello");
}
