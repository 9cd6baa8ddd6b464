//! One read-only review.

use rlctl_protocol::review::sha256;
use serde_json::{Value, json};

use crate::world::rpc::Rpc;
use crate::world::{World, column, exit};

fn prompt(world: &World) -> String {
    world.last_prompt("review")
}

/// With the agent `other`, which runs `script` and is then the scripted agent.
fn with_other(world: &World, script: &str) {
    world.config(&format!("[agents.other]\ncommand = {}\nenv.WHO = 'other'", world.agent()));
    world.script("review", &format!("if [ \"$WHO\" = other ]; then {script}; fi"));
}

#[test]
fn the_envelope_says_what_was_decided_by_whom_and_on_what() {
    let world = World::new();
    world.script("review", r#"report "$(markers; finding Nit check.sh 1 medium)""#);
    let ran = world.rlctl(&["review", "--json"]).exits(exit::FINDINGS_REMAIN);
    let envelope = ran.json();
    let (result, execution) = (&envelope["result"], &envelope["review_execution"]);
    assert_eq!((&envelope["ok"], &envelope["cost"]["usd"]), (&json!(false), &json!(0.01)));
    let fields =
        ["schema_version", "review_status", "decision", "read_only"].map(|key| &result[key]);
    assert_eq!(json!(fields), json!(["5", "performed", "changes_requested", true]));
    assert_eq!(column(&result["blocking_findings"], "title"), ["BUG alpha"]);
    assert_eq!(column(&result["advisory_findings"], "title"), ["Nit"]);
    assert_eq!(column(&result["reviewed_inputs"], "kind"), ["diff"]);
    assert_eq!(
        (&execution["outcome"], &execution["fallback_used"]),
        (&json!("decision"), &json!(false))
    );

    let session = world.read("../agent/calls.log").split(' ').nth(1).unwrap().to_owned();
    assert_eq!(execution["reviewer_identity"]["session_sha256"], sha256(&session));
    assert!(!ran.stdout.contains(&session));
    let schema = serde_json::from_str(include_str!("../../docs/review.schema.json")).unwrap();
    jsonschema::validate(&schema, &envelope).unwrap();

    assert_eq!(world.json(&["result"])["review"], envelope);
    world
        .rlctl(&["result"])
        .exits(exit::FINDINGS_REMAIN)
        .says("Review 1 on feat requests changes")
        .says("Advisory");
    world
        .rlctl(&["apply", "1"])
        .exits(exit::BAD_INPUT)
        .says("this kind of loop does not support that");
    // It leaves nothing in the ledger for a loop that does not reuse it.
    assert_eq!(world.run(&["--no-fix", "--fresh"])["findings"][0]["rule"], "needs_triage");
}

#[test]
fn the_scope_decides_what_the_reviewer_sees_and_it_sees_a_snapshot() {
    let world = World::with_change("committed\n");
    let sees = |flags: &[&str]| {
        world.rlctl(&[&["review"], flags].concat()).exits(0).says("approved");
        ["+committed", "+unsaved", "the plan"].map(|text| prompt(&world).contains(text))
    };
    assert_eq!(sees(&[]), [true, false, false]);
    world.write("new.txt", "unsaved\n").write("../plan.md", "the plan\n");
    assert_eq!(sees(&[]), [false, true, false]);
    assert_eq!(sees(&["--base", "main"]), [true, false, false]);
    assert_eq!(sees(&["--scope", "working-tree", "--base", "main"]), [true, true, false]);
    assert_eq!(sees(&["--artifact", "../plan.md"]), [false, false, true]);
    assert_eq!(sees(&["--scope", "branch", "--context", "../plan.md"]), [true, false, true]);

    world.script("review", "hold review");
    let started = world.rlctl(&["review", "--background", "--json"]).exits(0).json();
    assert_eq!((&started["kind"], &started["outcome"]), (&json!("review"), &Value::Null));
    world.held("review", 1);
    world.write("new.txt", "BUG later\n");
    world.kill_daemon();
    world.release("review");
    let result = world.finish(&started["id"].to_string());
    assert_eq!((&result["outcome"], &result["stale"]), (&json!("approved"), &json!(true)));
    assert_eq!(world.calls("review").len(), 7);
}

#[test]
fn a_document_needs_no_repository() {
    let mut world = World::new();
    world.repo = world.root.join("home");
    world.write("design.md", "Keep it all in memory.\n").write("rules.md", "Be brief.\n");
    let flags =
        ["--artifact", "design.md", "--guidelines", "rules.md", "--focus", "loss", "--counter"];
    let envelope = world.rlctl(&[&["review", "--json"], &flags[..]].concat()).exits(0).json();
    let inputs = &envelope["result"]["reviewed_inputs"];
    assert_eq!(column(inputs, "path"), ["design.md", "rules.md"]);
    assert_eq!(inputs[0]["sha256"], sha256("Keep it all in memory.\n"));
    for text in ["in memory", "Be brief.", "loss", "main assumption"] {
        assert!(prompt(&world).contains(text), "{text}");
    }
    let it = world.json(&["result"]);
    assert_eq!(
        json!(["repo", "branch", "base", "start", "head"].map(|key| &it[key])),
        json!([null, null, null, null, null])
    );
}

#[test]
fn bad_input_gives_an_envelope_that_approves_nothing() {
    let world = World::new();
    world.write("../bad.md", "```json review-loop\n{\"block_on\": \"hihg\"}\n```\n");
    world.write("../empty.md", "\n").write("../image", b"\x89\0\xff");
    let cases: [(&[&str], &str); 9] = [
        (&["--model", "opus"], "alias"),
        (&["--model", "gpt-5-Latest"], "alias"),
        (&["--reasoning-effort", "ultra"], "xhigh"),
        (&["--reviewer", "nobody"], "nobody"),
        (&["--guidelines", "../bad.md"], "hihg"),
        (&["--artifact", "missing.md"], "missing.md"),
        (&["--artifact", "../empty.md"], "is empty"),
        (&["--artifact", "../image"], "not text"),
        (&["--scope", "none"], "--artifact"),
    ];
    for (flags, cause) in cases {
        let args = [&["review", "--json", "--on-reviewer-failure", "allow"], flags].concat();
        let envelope = world.rlctl(&args).exits(exit::BAD_INPUT).says(cause).json();
        assert_eq!(
            (&envelope["ok"], &envelope["result"]["decision"]),
            (&json!(false), &json!("invalid_input"))
        );
    }
    assert!(world.calls("review").is_empty());
}

#[test]
fn a_usage_error_gets_an_envelope_after_any_global_options() {
    let args = ["-C", "folder", "--host", "host", "review", "--json", "--bad"];
    let envelope = World::new().rlctl(&args).exits(exit::BAD_INPUT).says("--bad").json();
    assert_eq!(envelope["result"]["decision"], "invalid_input");
}

#[test]
fn a_usage_error_of_another_command_gets_no_envelope_even_on_a_branch_named_review() {
    let reply =
        World::new().rlctl(&["start", "review", "--json", "--bad"]).exits(exit::BAD_INPUT).json();
    assert_eq!(reply["error"]["kind"], "invalid_input");
    assert_eq!(reply.get("result"), None);
}

#[test]
fn the_guidelines_block_sorts_findings_in_reviews_and_overrides_the_config_in_fix_loops() {
    let world = World::with_change("fine\n");
    let block = r#"{"block_on": "critical", "category_block_on": {"security": "low"}}"#;
    world.write("../rules.md", format!("```json review-loop\n{block}\n```\n"));
    world.config("policy.block_on = 'low'");
    let findings = "finding Crash app.txt 1 high; finding Leak check.sh 1 low security";
    world.script("review", &format!("report \"$({findings})\""));
    let envelope = world.json(&["review", "--guidelines", "../rules.md"]);
    assert_eq!(column(&envelope["result"]["blocking_findings"], "title"), ["Leak"]);
    let result = world.run(&["--no-fix", "--guidelines", "../rules.md"]);
    assert_eq!(column(&result["findings"], "status"), ["suggestion", "unresolved"]);
}

#[test]
fn a_reviewer_that_fails_has_one_stand_in_unless_it_reported_a_blocker() {
    let world = World::with_change("fine\n");
    let clean =
        r#"{"reviewed":true,"decision":"approved","summary":"","findings":[],"limitations":[]}"#;
    let raw =
        |fields: &str| format!("echo '{{\"output\":{clean},\"cost_usd\":0.01{fields}}}'; exit 0");
    let broken = |file| format!("answer \"{{\\\"findings\\\":[$(finding Crash {file} 1)]}}\"");
    let review = || world.json(&["review", "--reviewer", "other", "--model", "big-1"]);
    with_other(&world, &raw(",\"session_id\":\"same\""));
    assert_eq!(review()["review_execution"]["fallback_used"], false);

    let cases = [
        ("fail transient".into(), "transient"),
        (raw(""), "unidentified"),
        (raw(",\"session_id\":\"same\""), "unidentified"),
        (raw(",\"session_id\":\"new\",\"model\":\"small-1\""), "wrong_model"),
        ("echo x >scratch; report".into(), "wrote"),
        (broken("elsewhere.txt"), "bad_answer"),
    ];
    for (script, category) in cases {
        with_other(&world, &script);
        let envelope = review();
        let execution = &envelope["review_execution"];
        assert_eq!(
            (&envelope["ok"], &execution["fallback_reason"]),
            (&json!(true), &json!(category)),
            "{envelope:#}"
        );
        assert_eq!(
            execution["effective_route"],
            json!({"agent": "scripted", "model": null, "effort": null})
        );
        assert_eq!(envelope["cost"]["usd"], 0.02);
    }
    let observations = &world.json(&["result"])["review"]["result"]["observations"];
    assert_eq!(
        (column(observations, "text"), column(observations, "origin")),
        (vec!["Crash".into()], vec!["other".into()])
    );

    with_other(&world, &broken("app.txt"));
    let flags = ["review", "--reviewer", "other", "--json", "--on-reviewer-failure", "allow"];
    let envelope = world.rlctl(&flags).exits(exit::FAILED).json();
    assert_eq!(envelope["review_execution"]["outcome"], "invalid_review_evidence");
    assert_eq!(
        column(&envelope["review_execution"]["attempts"], "failure_category"),
        ["bad_answer"]
    );
    assert_eq!(column(&envelope["result"]["blocking_findings"], "title"), ["Crash"]);
}

#[test]
fn two_failures_are_unavailable_which_allow_lets_the_caller_read() {
    let world = World::new();
    world.script("review", "yes | head -c 100000 >&2; exit 1");
    world
        .rlctl(&["review", "--reviewer", "codex"])
        .exits(exit::FAILED)
        .says("not on PATH")
        .says("status 1");
    let ran = world.rlctl(&["review", "--on-reviewer-failure", "allow", "--json"]).exits(0);
    let envelope = ran.json();
    assert_eq!(
        (&envelope["ok"], &envelope["result"]["decision"]),
        (&json!(false), &json!("blocked"))
    );
    assert_eq!(envelope["review_execution"]["outcome"], "unavailable");
    assert_eq!(world.calls("review").len(), 3);
    assert!(ran.stdout.len() < 8000, "{}", ran.stdout.len());
}

#[test]
fn inside_one_agent_the_other_reviews_and_the_host_stands_in() {
    let routes = |variable: &str, installed: &[&str]| {
        let mut world = World::new();
        world.set_env(variable, "1");
        world.set_env("FAKE_LOGIN", "api_key");
        world.write("../state/config.toml", "");
        for name in installed {
            let fake = format!("{}/crates/agents/tests/fakes/{name}", env!("CARGO_MANIFEST_DIR"));
            std::os::unix::fs::symlink(fake, world.root.join("bin").join(name)).unwrap();
        }
        column(&world.json(&["review", "--background"])["plan"]["agents"]["review"], "agent")
    };
    assert_eq!(routes("CLAUDECODE", &["claude", "codex"]), ["codex", "claude"]);
    assert_eq!(routes("CODEX_THREAD_ID", &["claude", "codex"]), ["claude", "codex"]);
    assert_eq!(routes("CLAUDECODE", &["claude"]), ["claude", "claude"]);
}

#[test]
fn a_question_gets_an_answer_in_free_text() {
    let world = World::new();
    world.script("ask", r#"asked 'Is it safe?' && asked '+BUG alpha' && answer '"Not yet."'"#);
    let options = json!({"question": "Is it safe?"});
    let start = json!({"cwd": world.repo, "env": world.env, "kind": "review", "options": options});
    Rpc::connect(&world).call("loop.start", start);
    let result = world.finish("1");
    assert_eq!((&result["outcome"], &result["answer"]), (&json!("completed"), &json!("Not yet.")));
    assert_eq!(world.calls("ask")[0]["schema"], Value::Null);
}

#[test]
fn doctor_gives_the_contract_to_pin_and_init_writes_the_guidelines_alone() {
    let world = World::new();
    let doctor = world.rlctl(&["doctor", "--json"]).exits(0).json();
    assert_eq!(doctor["review_protocol_version"], "5");
    assert!(
        include_str!("../../docs/review.md")
            .contains(doctor["review_contract_digest"].as_str().unwrap()),
        "{doctor}"
    );
    assert_eq!(column(&doctor["providers"], "ready"), ["false", "false", "false", "false", "true"]);

    world.rlctl(&["init", "--guidelines"]).exits(0).says("Wrote");
    assert_eq!(
        world.git(&["status", "--porcelain", "-uall"]),
        "?? .review-loop/review-guidelines.md"
    );
    world.write(".review-loop/review-guidelines.md", "Mine.\n");
    world.rlctl(&["init", "--guidelines"]).exits(0).says("Kept");
    assert_eq!(world.read(".review-loop/review-guidelines.md"), "Mine.\n");
}
