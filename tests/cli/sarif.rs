//! `start --findings`.

use serde_json::{Value, json};

use crate::world::{World, column, exit};

fn result(text: &str, uri: &str, line: u32) -> Value {
    let place = json!({"artifactLocation": {"uri": uri}, "region": {"startLine": line}});
    json!({"ruleId": "R1", "message": {"text": text}, "locations": [{"physicalLocation": place}]})
}

fn sarif(results: &[Value]) -> String {
    json!({"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "scan"}}, "results": results}]}).to_string()
}

#[test]
fn only_results_on_the_change_are_triaged_and_a_decision_is_not_paid_for_twice() {
    let world = World::with_change("LINT alpha\n\n\n\n\nfine\n");
    world.script("fix", "title='LINT alpha'");
    let results = [
        result("LINT alpha", "file:///another/machine/app.txt", 2),
        result("FALSE beta", &format!("file://{}/app.txt", world.repo.display()), 7),
        result("On an old line", "app.txt", 1),
        result("In an unchanged file", "check.sh", 1),
    ];
    world.write("../scan.sarif", format!("\u{feff}{}\r\n", sarif(&results)));
    let flags = ["--findings", "../scan.sarif"];
    world
        .rlctl(&[&["start", "--wait"], &flags[..]].concat())
        .exits(0)
        .says("2 SARIF results")
        .says("left out 2 results")
        .says("from scan");
    let findings = &world.json(&["result"])["findings"];
    assert_eq!(column(findings, "title"), ["LINT alpha (scan R1)", "FALSE beta (scan R1)"]);
    assert_eq!(column(findings, "status"), ["fixed", "rejected"]);

    let runs = world.call_counts();
    world.run(&flags);
    assert_eq!(world.call_counts(), runs);
}

#[test]
fn a_file_that_cannot_be_used_is_refused_before_any_spend() {
    let world = World::new();
    let many: Vec<_> = (0..101).map(|number| result(&number.to_string(), "app.txt", 2)).collect();
    world.write("../many.sarif", sarif(&many));
    world.write("../bad.sarif", sarif(&[json!({"message": 3})]));
    std::fs::File::create(world.root.join("huge.sarif")).unwrap().set_len(33 << 20).unwrap();
    let cases = [
        ("../many.sarif", "over 100 results"),
        ("../bad.sarif", "at runs[0].results[0].message"),
        ("../huge.sarif", "over 32 MiB"),
        ("../missing.sarif", "No such file"),
    ];
    for (file, why) in cases {
        world.rlctl(&["start", "--findings", file]).exits(exit::BAD_INPUT).says(why);
    }
    assert_eq!(world.json(&["status", "--all"])["loops"], json!([]));
}
