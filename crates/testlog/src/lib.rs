//! Reads which tests ran and which failed, from a test runner's output or from JUnit XML.
//!
//! A caller may accept a failed run whose failures it knows by name. So whenever the names may not
//! be the whole reason for a failure, [`TestRun::has_unnamed_failure`] says so.

mod compiled;
mod javascript;
mod junit;
mod python;

/// Each returns `None` unless it finds its runner's summary.
const RUNNERS: [fn(&str) -> Option<TestRun>; 11] = [
    compiled::cargo,
    compiled::ctest,
    compiled::dotnet,
    compiled::go,
    compiled::nextest,
    javascript::jest,
    javascript::mocha,
    javascript::node,
    javascript::vitest,
    python::pytest,
    python::unittest,
];

/// A regular expression that is compiled on first use. `^` and `$` match at each line.
macro_rules! pattern {
    ($pattern:literal) => {{
        static REGEX: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new(concat!("(?m)", $pattern)).expect("the tests compile every pattern")
        });
        &*REGEX
    }};
}
pub(crate) use pattern;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TestRun {
    /// The names of the tests that failed. Two tests may have the same name.
    pub failed: Vec<String>,
    /// `None` if the runner does not say.
    pub passed: Option<u32>,
    /// The runner left out the tests that come after a failure.
    pub stopped_early: bool,
    /// Something else went wrong too, such as a build or a crash.
    pub has_unnamed_failure: bool,
}

/// Reads a command's output, and the XML files that it wrote. `None` if no runner is recognised.
pub fn read(output: &str, xml_files: &[String]) -> Option<TestRun> {
    let output = console::strip_ansi_codes(output).replace("\r\n", "\n");
    // In a workspace, pnpm starts each line with the package's folder.
    let output = pattern!(r"^\S+ test: ?").replace_all(&output, "");
    let printed = RUNNERS.iter().filter_map(|runner| runner(&output)).reduce(TestRun::and);
    let reported = xml_files.iter().filter_map(|xml| junit::read(xml)).reduce(TestRun::and);
    let mut run = match (printed, reported) {
        (Some(printed), Some(reported)) if printed.has_same_totals_as(&reported) => printed,
        (printed, reported) => printed.into_iter().chain(reported).reduce(TestRun::and)?,
    };
    // Build tools go on to test one module after another has failed to build.
    let build_error = pattern!(
        r"^error: could not compile|^\[ERROR\] COMPILATION ERROR|Compilation failed|: error CS\d+"
    );
    run.has_unnamed_failure |= build_error.is_match(&output);
    let skipped_module = pattern!(r"^\[INFO\] .* SKIPPED$|ERR_PNPM_RECURSIVE_RUN_FIRST_FAIL");
    run.stopped_early |= skipped_module.is_match(&output);
    Some(run)
}

impl TestRun {
    /// Two runs as one.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self {
            failed: [self.failed, other.failed].concat(),
            passed: self.passed.into_iter().chain(other.passed).reduce(u32::saturating_add),
            stopped_early: self.stopped_early || other.stopped_early,
            has_unnamed_failure: self.has_unnamed_failure || other.has_unnamed_failure,
        }
    }

    /// How many tests passed or failed, if that is known.
    pub fn ran(&self) -> Option<usize> {
        Some(self.passed? as usize + self.failed.len())
    }

    /// `failures` is the number that the runner's summary gives.
    fn new(failed: Vec<String>, failures: u32, passed: u32) -> Self {
        let has_unnamed_failure = failed.len() != failures as usize;
        Self { failed, passed: Some(passed), stopped_early: false, has_unnamed_failure }
    }

    /// Whether the two are likely to describe the same run.
    fn has_same_totals_as(&self, other: &Self) -> bool {
        self.passed == other.passed && self.failed.len() == other.failed.len()
    }
}

/// The text of the first group in each match.
fn captured<'a>(pattern: &regex::Regex, text: &'a str) -> Vec<&'a str> {
    pattern.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str())).collect()
}

/// Like [`captured`], as owned text.
fn names(pattern: &regex::Regex, text: &str) -> Vec<String> {
    captured(pattern, text).into_iter().map(String::from).collect()
}

/// The sum of the numbers in the first group of each match.
fn sum(pattern: &regex::Regex, text: &str) -> u32 {
    let numbers = captured(pattern, text).into_iter().filter_map(|number| number.parse().ok());
    numbers.fold(0, u32::saturating_add)
}

/// The matches of the first group, one to a line, or `None` if there are none.
fn summaries(pattern: &regex::Regex, text: &str) -> Option<String> {
    let lines = captured(pattern, text);
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// The sum of the passes in text such as `2 failed, 7 passed`.
fn passed(summaries: &str) -> u32 {
    sum(pattern!(r"(\d+) passed"), summaries)
}

fn failed(summaries: &str) -> u32 {
    sum(pattern!(r"(\d+) failed"), summaries)
}
