//! Checks docs/agents.md against the code.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use rlctl_agents::{Agent, Env, Kind, schema};
use rlctl_engine::{Answer, Role};
use serde_json::Value;

const ROLES: [(&str, Role); 4] = [
    ("`review`", Role::Review),
    ("`triage`", Role::Triage),
    ("`fix` and `reproduce`", Role::Fix),
    ("`verify`", Role::Verify),
];

fn path() -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../../docs/agents.md"].iter().collect()
}

#[test]
fn the_answers_on_the_page_are_up_to_date() {
    assert_eq!(schema(Role::Reproduce), schema(Role::Fix));
    let section = |(title, role)| {
        format!(
            "### {title}\n\n| Key | Takes | Meaning |\n|---|---|---|\n{}\n",
            rows("", &schema(role))
        )
    };
    let page = fs::read_to_string(path()).unwrap();
    let start = page.find("<!-- Generated").unwrap();
    let start = start + page[start..].find('\n').unwrap();
    let end = page.find("<!-- End of the generated").unwrap();
    let fresh = format!("{}\n\n{}{}", &page[..start], ROLES.map(section).concat(), &page[end..]);
    if env::var_os("RLCTL_BLESS").is_some_and(|bless| bless == "1") {
        fs::write(path(), fresh).unwrap();
    } else {
        assert!(page == fresh, "docs/agents.md is stale: run this test with RLCTL_BLESS=1");
    }
}

fn rows(prefix: &str, object: &Value) -> String {
    let row = |(key, field): (&String, &Value)| {
        let meaning = field["description"].as_str().unwrap_or_default().replace('\n', " ");
        let nested = rows(&format!("{prefix}{key}[]."), &field["items"]);
        format!("| `{prefix}{key}` | {} | {meaning} |\n{nested}", takes(field))
    };
    object["properties"].as_object().into_iter().flatten().map(row).collect()
}

fn takes(field: &Value) -> String {
    let join = |words: &[Value], separator| {
        words.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(separator)
    };
    match (&field["enum"], &field["type"]) {
        (Value::Array(words), _) => format!("`{}`", join(words, "`, `")),
        (_, Value::Array(types)) => join(types, " or "),
        (_, kind) if kind == "array" => format!("list of {}s", takes(&field["items"])),
        (_, kind) => kind.as_str().unwrap().into(),
    }
}

#[test]
fn the_example_agent_works() {
    let page = fs::read_to_string(path()).unwrap();
    let example = page.split("```").find_map(|block| block.strip_prefix("sh\n")).unwrap();
    for (grep_status, findings) in [(1, 0), (0, 1)] {
        let script = format!("git() {{ return {grep_status}; }}\n{example}");
        let ran = Command::new("sh").args(["-c", &script]).stdin(Stdio::null()).output().unwrap();
        let mut reader = Agent::new("markers", Kind::Command, "sh").reader(&Env::new());
        reader.feed(&ran.stdout);
        let answer = reader.finish(Role::Review, ran.status.code(), "").answer;
        let Ok(Answer::Review(review)) = answer else { panic!("{answer:?}") };
        assert_eq!(review.findings.len(), findings);
    }
}
