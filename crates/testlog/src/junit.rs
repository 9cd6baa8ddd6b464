//! JUnit XML, which Maven and Gradle always write, and most other runners can.

use roxmltree::{Document, Node};

use crate::TestRun;

/// `None` if `xml` is not such a report.
pub(crate) fn read(xml: &str) -> Option<TestRun> {
    let document = Document::parse(xml).ok()?;
    if !matches!(document.root_element().tag_name().name(), "testsuite" | "testsuites") {
        return None;
    }
    let mut run = TestRun::default();
    let mut passed = 0_u32;
    for test in document.descendants().filter(|node| node.has_tag_name("testcase")) {
        let has = |tag| test.children().any(|child| child.has_tag_name(tag));
        if has("failure") || has("error") {
            run.failed.push(name(test));
        } else if !has("skipped") {
            passed = passed.saturating_add(1);
        }
    }
    Some(TestRun { passed: Some(passed), ..run })
}

fn name(test: Node) -> String {
    let name = test.attribute("name").unwrap_or_default();
    match test.attribute("classname").filter(|class| !class.is_empty() && *class != name) {
        Some(class) => format!("{class}.{name}"),
        None => name.into(),
    }
}
