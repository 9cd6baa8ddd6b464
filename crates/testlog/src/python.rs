//! pytest, and unittest, which Django uses too.

use crate::{TestRun, names, passed, pattern, sum, summaries};

pub(crate) fn pytest(output: &str) -> Option<TestRun> {
    let summary = pattern!(r"^(?:=+ )?((?:\d+ [a-z ]+, )*\d+ [a-z ]+|no tests ran) in [\d.]+s");
    let summaries = summaries(summary, output)?;
    // Before this heading, a test's own log may have lines that start with ERROR.
    let lists = output.split(" short test summary info ").skip(1);
    let lists = lists.filter_map(|rest| summary.split(rest).next());
    let failure = pattern!(r"^(?:FAILED|ERROR|SUBFAILED\S*) (\S+?(?:\[.*?\])?)(?: - .*)?$");
    let failed = lists.flat_map(|list| names(failure, list)).collect();
    let failures = sum(pattern!(r"(\d+) (?:failed|error)"), &summaries);
    let mut run = TestRun::new(failed, failures, passed(&summaries));
    run.stopped_early = pattern!(r"^!+ .*(?:Interrupted|stopping after|Exit)").is_match(output);
    run.has_unnamed_failure |= pattern!(r"^FAIL Required test coverage").is_match(output);
    Some(run)
}

pub(crate) fn unittest(output: &str) -> Option<TestRun> {
    let summaries = summaries(pattern!(r"^(Ran \d+ tests? in .*\n\n(?:OK|FAILED).*)"), output)?;
    let failed = names(pattern!(r"^=+\n(?:FAIL|ERROR|UNEXPECTED SUCCESS): (.+)"), output);
    let failures =
        sum(pattern!(r"(?:\(|, )(?:failures|errors|unexpected successes)=(\d+)"), &summaries);
    let not_passed = sum(pattern!(r"=(\d+)"), &summaries);
    let passed = sum(pattern!(r"^Ran (\d+)"), &summaries).saturating_sub(not_passed);
    Some(TestRun::new(failed, failures, passed))
}
