//! The runners of Rust, Go, CMake and .NET.

use crate::{TestRun, captured, failed, names, passed, pattern, sum, summaries};

pub(crate) fn cargo(output: &str) -> Option<TestRun> {
    // nextest also prints this line, indented, for each test that fails.
    let summaries = summaries(pattern!(r"^test result: (.*)"), output)?;
    let part = pattern!(
        r"^ +Running .*/([^/]+)-[0-9a-f]+\)$|^ +Doc-tests (\S+)$|^failures:\n((?:    .*\n)+)\ntest result"
    );
    let mut names = Vec::new();
    let mut prefix = String::new();
    for found in part.captures_iter(output) {
        if let Some(target) = found.get(1).or(found.get(2)) {
            prefix = format!("{}: ", target.as_str());
        }
        for test in found.get(3).into_iter().flat_map(|list| list.as_str().lines()) {
            // A doctest's name has its line number, which any edit above it changes.
            let test = pattern!(r" \(line \d+\)").replace(test.trim(), "");
            names.push(format!("{prefix}{test}"));
        }
    }
    let mut run = TestRun::new(names, failed(&summaries), passed(&summaries));
    let failed_targets = pattern!(r"^error: \w+ failed, to rerun pass").find_iter(output).count();
    // A target that crashes prints no result.
    run.has_unnamed_failure |= failed_targets > summaries.matches("FAILED").count();
    run.stopped_early =
        failed_targets > 0 && !pattern!(r"^error: \d+ targets? failed").is_match(output);
    Some(run)
}

pub(crate) fn nextest(output: &str) -> Option<TestRun> {
    let summary = pattern!(r"^ +Summary \[.*\] (\d+(?:/\d+)? tests? run: .*)");
    let summaries = summaries(summary, output)?;
    let failure = pattern!(r"^ *(?:TRY \d+ )?(?:FAIL|TIMEOUT|SIG\w+) \[.*?\] (?:\(.*?\) )?(.+)");
    let failed = names(failure, summary.split(output).last()?);
    let failures = sum(pattern!(r"(\d+) (?:failed|timed out)"), &summaries);
    let run = TestRun::new(failed, failures, passed(&summaries));
    Some(TestRun { stopped_early: summaries.contains('/'), ..run })
}

/// Go counts no tests, and names the ones that pass only with `-v`.
pub(crate) fn go(output: &str) -> Option<TestRun> {
    if !pattern!(r"^(?:ok  |FAIL)\t\S+").is_match(output) {
        return None;
    }
    let mut run = TestRun::default();
    let mut tests = Vec::new();
    // A package that fails to build, or whose tests crash, does not get as far as this line.
    let mut has_verdict = false;
    for line in output.lines() {
        has_verdict |= line == "FAIL";
        tests.extend(captured(pattern!(r"^ *--- FAIL: (\S+)"), line));
        if let Some(package) = captured(pattern!(r"^FAIL\t(\S+)"), line).pop() {
            run.has_unnamed_failure |= tests.is_empty() || !has_verdict;
            run.failed.extend(tests.drain(..).map(|test| format!("{package}: {test}")));
            has_verdict = false;
        }
    }
    Some(run)
}

pub(crate) fn ctest(output: &str) -> Option<TestRun> {
    let summaries = summaries(pattern!(r"^\d+% tests passed(.* out of \d+)$"), output)?;
    let lists = output.split("The following tests FAILED:").skip(1);
    let failed = lists.flat_map(|list| names(pattern!(r"^\t *\d+ - (.+?) \([^(]*\)"), list));
    let failures = sum(pattern!(r"(\d+) tests failed"), &summaries);
    let passed = sum(pattern!(r"out of (\d+)"), &summaries).saturating_sub(failures);
    Some(TestRun::new(failed.collect(), failures, passed))
}

pub(crate) fn dotnet(output: &str) -> Option<TestRun> {
    let summaries = summaries(pattern!(r"^(?:Passed|Failed)! +- (Failed: .*)"), output)?;
    let failed = names(pattern!(r"^  Failed (.+) \[[^\[]*s\]$"), output);
    let failures = sum(pattern!(r"Failed: +(\d+)"), &summaries);
    let mut run = TestRun::new(failed, failures, sum(pattern!(r"Passed: +(\d+)"), &summaries));
    run.has_unnamed_failure |= output.contains("Test Run Aborted");
    Some(run)
}
