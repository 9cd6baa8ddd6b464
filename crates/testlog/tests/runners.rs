//! Each runner's real output.

#![allow(clippy::unwrap_used)]

use proptest::prelude::*;
use rlctl_testlog::{TestRun, read};

fn recording(name: &str) -> String {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recordings");
    std::fs::read_to_string(format!("{folder}/{name}")).unwrap()
}

fn complete(passed: impl Into<Option<u32>>, failed: &[&str]) -> TestRun {
    let failed = failed.iter().map(|&name| name.into()).collect();
    TestRun { failed, passed: passed.into(), ..TestRun::default() }
}

fn stopped_early(passed: u32, failed: &[&str]) -> TestRun {
    TestRun { stopped_early: true, ..complete(passed, failed) }
}

const PYTEST: [&str; 3] =
    ["test_shop.py::test_old", "test_shop.py::test_param[a - b]", "test_shop.py::test_error"];

fn cases() -> Vec<(&'static str, TestRun)> {
    let go_pay = ["shop/pay: TestOld", "shop/pay: TestOld/zero"];
    let go_tax = ["shop/tax: TestOld", "shop/tax: TestOld/zero"];
    let unittest = ["test_error (test_unit.Shop.test_error)", "test_old (test_unit.Shop.test_old)"];
    let jest = ["./shop.test.js: shop › is old", "./bad.test.js: Test suite failed to run"];
    vec![
        ("cargo", complete(1, &["shop: old", "api: old", "shop: src/lib.rs - total"])),
        ("cargo-quiet", complete(1, &["old", "old", "src/lib.rs - total"])),
        ("cargo-fail-fast", stopped_early(1, &["shop: old"])),
        ("cargo-abort", TestRun { has_unnamed_failure: true, ..complete(1, &["shop: old"]) }),
        ("nextest", complete(1, &["shop old", "shop::api old"])),
        ("ctest", complete(1, &["old"])),
        ("go", complete(None, &[go_pay, go_tax].concat())),
        ("go-build", TestRun { has_unnamed_failure: true, ..complete(None, &go_pay) }),
        ("jest", complete(1, &jest)),
        ("mocha", complete(1, &["shop is old"])),
        ("node-spec", complete(1, &["is old"])),
        ("node-tap", complete(1, &["is old"])),
        ("vitest", complete(1, &["bad.test.js", "shop.test.js > shop > is old"])),
        ("pytest", complete(1, &PYTEST)),
        ("pytest-quiet", complete(1, &PYTEST)),
        ("pytest-exitfirst", stopped_early(1, &PYTEST[..1])),
        ("pytest-collection", stopped_early(0, &["test_bad.py"])),
        ("unittest", complete(1, &unittest)),
    ]
}

#[test]
fn each_runners_failures_are_read_by_name() {
    for (name, expected) in cases() {
        let output = recording(&format!("{name}.txt"));
        assert_eq!(read(&output, &[]).as_ref(), Some(&expected), "{name}");
        assert_eq!(read(&output.replace('\n', "\r\n"), &[]), Some(expected), "{name} with CRLF");
    }
}

/// This sample is written by hand, and is no recording.
#[test]
fn dotnet_lists_its_failures_before_its_summary() {
    let output = "  Failed Shop.Tests.Old [12 ms]\n  Error Message:\n   no\n\n\
        Failed!  - Failed:     1, Passed:     2, Skipped:     1, Total:     4, Duration: 20 ms\n";
    assert_eq!(read(output, &[]), Some(complete(2, &["Shop.Tests.Old"])));
}

#[test]
fn junit_xml_counts_unless_it_repeats_the_output() {
    let xml = [recording("pytest.xml"), "<project/>".into(), "<testsuite".into()];
    let from_xml = ["test_shop.test_old", "test_shop.test_param[a - b]", "test_shop.test_error"];
    assert_eq!(read("BUILD FAILURE", &xml), Some(complete(1, &from_xml)));
    assert_eq!(read(&recording("pytest.txt"), &xml), Some(complete(1, &PYTEST)));
    let with_ctest = complete(2, &[&["old"][..], &from_xml].concat());
    assert_eq!(read(&recording("ctest.txt"), &xml), Some(with_ctest));
}

#[test]
fn a_failure_that_has_no_name_is_never_hidden_by_one_that_has() {
    let pytest = recording("pytest-quiet.txt");
    let outputs = [
        pytest.replace("FAILED test_shop.py::test_old", ""),
        recording("go.txt").replacen("FAIL\nFAIL\t", "no database\nFAIL\t", 1),
        format!("{pytest}error: could not compile `shop`"),
        format!("{pytest}FAIL Required test coverage of 90% not reached"),
    ];
    for output in outputs {
        assert!(read(&output, &[]).unwrap().has_unnamed_failure, "{output}");
    }
    assert_eq!(read("make: *** [test] Error 1", &[]), None);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// As when a runner crashes, or its output is cut.
    #[test]
    fn output_that_ends_early_names_no_test_that_did_not_fail(case in 0..cases().len(), lines in 0..80_usize) {
        let (name, whole) = cases().swap_remove(case);
        let output = recording(&format!("{name}.txt"));
        let start: String = output.split_inclusive('\n').take(lines).collect();
        let failed = read(&start, &[]).unwrap_or_default().failed;
        prop_assert!(failed.iter().all(|test| whole.failed.contains(test)), "{name}: {failed:?}");
    }
}
