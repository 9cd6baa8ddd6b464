//! Reading other tools' SARIF.

use proptest::prelude::*;
use rlctl_engine::{Category, Severity};
use rlctl_forge::{SarifResult, read_sarif};
use serde_json::{Value, json};

fn log(results: Value) -> String {
    let rule = json!({
        "id": "R1", "defaultConfiguration": {"level": "note"}, "properties": {"tags": ["security"]},
        "messageStrings": {"default": {"text": "{0} reaches {{{1}}}"}},
    });
    let run = json!({
        "tool": {"driver": {"name": "scan", "rules": [rule]}},
        "artifacts": [{"location": {"uri": "listed.py"}}],
        "originalUriBaseIds": {
            "ROOT": {"uri": "file:///work/"},
            "SRC": {"uri": "src/", "uriBaseId": "ROOT"},
            "CIRCLE": {"uriBaseId": "CIRCLE"},
        },
        "results": results,
    });
    serde_json::to_string_pretty(&json!({"version": "2.1.0", "runs": [run]})).unwrap()
}

fn read_one(result: Value) -> Option<SarifResult> {
    read_sarif(&log(json!([result]))).unwrap().pop()
}

#[test]
fn a_path_is_found_however_it_is_written() {
    let cases = [
        (json!({"uri": "file:///work/a%20b.py"}), "/work/a b.py"),
        (json!({"uri": "a.py", "uriBaseId": "%SRCROOT%"}), "a.py"),
        (json!({"uri": "a.py", "uriBaseId": "SRC"}), "/work/src/a.py"),
        (json!({"uri": "a.py", "uriBaseId": "CIRCLE"}), "a.py"),
        (json!({"uri": "src\\a.py"}), "src/a.py"),
        (json!({"index": 0}), "listed.py"),
    ];
    for (location, path) in cases {
        let locations = json!([{"physicalLocation": {"artifactLocation": location}}]);
        let result = read_one(json!({"message": {"text": "x"}, "locations": locations})).unwrap();
        assert_eq!(result.path.as_deref(), Some(path));
    }
}

#[test]
fn a_result_takes_from_its_rule_what_it_lacks() {
    let message = json!({"id": "default", "arguments": ["input", "query"]});
    let result = read_one(json!({"ruleIndex": 0, "message": message})).unwrap();
    assert_eq!(
        (result.rule.as_deref(), &*result.message, result.severity, result.category),
        (Some("R1"), "input reaches {query}", Severity::Low, Category::Security)
    );
}

#[test]
fn only_problems_that_stand_are_read() {
    let cases = [
        ("kind", json!("pass"), false),
        ("baselineState", json!("absent"), false),
        ("suppressions", json!([{"kind": "inSource"}]), false),
        ("suppressions", json!([{"kind": "external", "status": "rejected"}]), true),
        ("suppressions", json!([]), true),
    ];
    for (key, value, is_read) in cases {
        let result = read_one(json!({"message": {"text": "x"}, key: value}));
        assert_eq!(result.is_some(), is_read, "{key}: {value}");
    }
}

#[test]
fn a_fault_is_named_with_its_place() {
    let region = json!([{"physicalLocation": {"region": {"startLine": "3"}}}]);
    let bad_line = log(json!([{"message": {"text": "x"}, "locations": region}]));
    let cases = [
        (
            &*bad_line,
            "at runs[0].results[0].locations[0].physicalLocation.region.startLine: invalid type",
        ),
        (&bad_line, " at line "),
        (r#"{"version": "2.1.0", "runs": ["#, "EOF while parsing a list at line 1 column 30"),
        (r#"{"version": "2.1.0", "runs": []} done"#, "at the top level: trailing characters"),
        (r#"{"version": "1.0.0", "runs": []}"#, "only 2.1.0"),
        (&log(Value::Null), "runs[0] has no results"),
    ];
    for (text, expected) in cases {
        let error = read_sarif(text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

proptest! {
    #[test]
    fn any_message_and_uri_can_be_read(text in r"[{}0-9a%é]{0,12}", uri in r"(file:)?[/%0-9a.\\é]{0,12}") {
        let locations = json!([{"physicalLocation": {"artifactLocation": {"uri": uri, "uriBaseId": "SRC"}}}]);
        let result = json!({"message": {"text": text, "arguments": ["x"]}, "locations": locations});
        prop_assert!(read_one(result).unwrap().path.is_some());
    }
}
