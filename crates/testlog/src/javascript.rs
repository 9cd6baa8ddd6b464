//! Jest, Vitest, Mocha and Node's own runner.

use crate::{TestRun, captured, failed, names, passed, pattern, sum, summaries};

pub(crate) fn jest(output: &str) -> Option<TestRun> {
    const BROKEN_FILE: &str = "Test suite failed to run";

    let summaries = summaries(pattern!(r"^Tests: +(.*\d+ total)$"), output)?;
    let once = pattern!(r"(?s)^Summary of all failing tests$.*?^Tests:").replace_all(output, "");
    let mut names = Vec::new();
    let mut file = "";
    for line in once.lines() {
        if let Some(path) = captured(pattern!(r"^ ?FAIL +(.+?)(?: \([\d.]+ s.*\))?$"), line).pop() {
            file = path;
        } else if let Some(test) = line.strip_prefix("  ● ").filter(|test| *test != "Console") {
            names.push(format!("{file}: {test}"));
        }
    }
    // A test is listed once for each of its errors.
    names.dedup();
    let broken_files = names.iter().filter(|name| name.ends_with(BROKEN_FILE)).count();
    let failures = failed(&summaries).saturating_add(broken_files.try_into().ok()?);
    let mut run = TestRun::new(names, failures, passed(&summaries));
    run.stopped_early = pattern!(r"^Test Suites: .*failed.* \d+ of \d+ total").is_match(output);
    run.has_unnamed_failure |= pattern!(r"^Jest: .*threshold").is_match(output);
    Some(run)
}

pub(crate) fn vitest(output: &str) -> Option<TestRun> {
    let summaries = summaries(pattern!(r"^ +Test Files .*\n +Tests +(.*)"), output)?;
    let mut names = names(pattern!(r"^ FAIL +(.+?)(?: \[ .* \])?$"), output);
    names.dedup();
    let broken_files = sum(pattern!(r"⎯ Failed Suites (\d+) ⎯"), output);
    let failures = failed(&summaries).saturating_add(broken_files);
    let mut run = TestRun::new(names, failures, passed(&summaries));
    run.has_unnamed_failure |= pattern!(r"^ +Errors +\d+ error|^ERROR: Coverage").is_match(output);
    Some(run)
}

pub(crate) fn mocha(output: &str) -> Option<TestRun> {
    let summaries = summaries(pattern!(r"^(  \d+ passing \(.*(?:\n  \d+ \w+$)*)"), output)?;
    let lists = pattern!(r"^  \d+ failing$").split(output).skip(1);
    // A name takes one line for each `describe` that the test is in.
    let names = lists.flat_map(|list| captured(pattern!(r"(?s)^  \d+\) (.*?):$"), list));
    let names = names.map(|name| name.split_whitespace().collect::<Vec<_>>().join(" "));
    let failures = sum(pattern!(r"(\d+) failing"), &summaries);
    let passed = sum(pattern!(r"(\d+) passing"), &summaries);
    Some(TestRun::new(names.collect(), failures, passed))
}

/// Reads both the `tap` and the `spec` reporter.
pub(crate) fn node(output: &str) -> Option<TestRun> {
    let summaries = summaries(pattern!(r"^[#ℹ] ((?:pass|fail|cancelled) \d+)$"), output)?;
    let mut failed = Vec::new();
    for line in output.lines().map(str::trim) {
        if let Some(name) = captured(pattern!(r"^not ok \d+ - (.+)"), line).pop() {
            failed.extend((!name.contains(" # TODO")).then(|| name.to_owned()));
        } else if line == "failureType: 'subtestsFailed'" {
            // That was a group, whose failing tests are listed by themselves.
            failed.pop();
        }
    }
    for list in output.split("✖ failing tests:").skip(1) {
        failed.extend(names(pattern!(r"^✖ (.+) \([\d.]+ms\)$"), list));
    }
    // The summary also counts some groups, so it need not equal the number of names.
    let has_failures = sum(pattern!(r"(?:fail|cancelled) (\d+)"), &summaries) > 0;
    Some(TestRun {
        has_unnamed_failure: has_failures && failed.is_empty(),
        failed,
        passed: Some(sum(pattern!(r"pass (\d+)"), &summaries)),
        stopped_early: false,
    })
}
