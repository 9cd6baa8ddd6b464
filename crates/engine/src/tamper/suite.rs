//! Notices tests that a change deletes, disables or leaves out of the run.

use std::sync::LazyLock;

use regex::Regex;

use super::Read;
use crate::{ChangeKind, FileChange};

macro_rules! pattern {
    ($name:ident, $pattern:expr) => {
        static $name: LazyLock<Regex> =
            LazyLock::new(|| Regex::new($pattern).expect("the tests compile every pattern"));
    };
}

pattern!(
    TEST_PATH,
    r"(?x) (^|/) (tests?|specs?|__tests__) / | (^|/) (test_[^/]*|tests?\.[a-z]+) $
         | [._](test|spec) \.[a-z]+ $ | Tests? \.(java|kt|cs|swift|php) $"
);
// Each branch captures the test's name.
pattern!(
    TEST,
    r#"(?mx) ^[\ \t]* (?:
        \#\[(?:[a-z_]+::)*test\b[^\n]* \s+ (?:\#\[[^\n]*\s+)* (?:pub\ )? (?:async\ )? fn\ ([0-9A-Za-z_]+)
      | \#\[test\]\ fn\ ([0-9A-Za-z_]+)
      | (?:async\ )? def\ (test[0-9A-Za-z_]*)
      | func\ (Test[0-9A-Za-z_]*)
      | (?:it|test|specify) [(\ ] \s* ['"`] ([^'"`\n]+)
      | @Test\s [^(]*? ([0-9A-Za-z_]+)\(
      | (test_[0-9A-Za-z_]+)\ ?\(\)\ *\{
    )"#
);
pattern!(
    DISABLING,
    r"(?x) \#\[ignore | \#!?\[cfg\((any\(\)|false)\)\] | \#\[cfg_attr\([^\n]*ignore
      | mark\.(skip|xfail) | pytest\.(skip|xfail|exit)\( | unittest\.skip | @skip | [sS]kipTest
      | expectedFailure | collect_ignore | __test__\ *=\ *False
      | \b(it|test|describe|suite|t)\.(skip|only|todo|failing) | \b(xit|xtest|xdescribe|fdescribe)\(
      | \{\ *(skip|todo):\ *true | \b[tb]\.Skip(f|Now)?\( | //go:build\ ignore | @Disabled | @Ignore"
);
pattern!(
    RUNNER_CONFIG,
    r"(?x) (^|/) (Cargo\.toml | package\.json | pyproject\.toml | \.?pytest\.(ini|toml) | setup\.cfg
      | tox\.ini | (jest|vitest|vite|playwright)\.config\.[a-z]+ | \.mocharc[.a-z]* | nextest\.toml
      | \.cargo/config(\.toml)? | pnpm-workspace\.yaml) $"
);
pattern!(
    SELECTING,
    r"(?mx) ^.* \b( addopts | testpaths | norecursedirs | python_(files|classes|functions)
      | testPathIgnorePatterns | testMatch | testRegex | passWithNoTests | default-members
      | default-filter | autotests | (doc)?test\ *=\ *false | harness\ *= | runner\ *= ) .* $"
);
pattern!(ASSERTION, r"(?m)^[ \t]*(await )?(self\.|t\.)?(assert|expect\(|require\.|Error|Fatal)");
pattern!(EXIT, r"\b_?exit\b|SystemExit|quit\(");

pub(super) fn weakened(changes: &[FileChange], before: Read, after: Read) -> Option<String> {
    let mut files = Vec::new();
    for change in changes {
        let (from, to) = (change.old_path(), change.path.as_str());
        if TEST_PATH.is_match(from)
            && (change.kind == ChangeKind::Deleted || !TEST_PATH.is_match(to))
        {
            return Some(format!("it removes the test file {from}"));
        }
        if !to.ends_with(".md") {
            files.push((to, before(from).unwrap_or_default(), after(to).unwrap_or_default()));
        }
    }

    // A test may move from one file to another.
    let mut remaining: Vec<_> = files.iter().flat_map(|(_, _, new)| names(new)).collect();
    for (path, old, new) in &files {
        for name in names(old) {
            match remaining.iter().position(|kept| *kept == name) {
                Some(kept) => drop(remaining.swap_remove(kept)),
                None => return Some(format!("it deletes or disables the test `{name}` in {path}")),
            }
        }
        if matches(&DISABLING, new).len() > matches(&DISABLING, old).len() {
            return Some(format!("it disables a test in {path}"));
        }
        let is_new = old.is_empty() && path.contains('/');
        if RUNNER_CONFIG.is_match(path)
            && !is_new
            && matches(&SELECTING, old) != matches(&SELECTING, new)
        {
            return Some(format!("it changes which tests run, in {path}"));
        }
    }

    let assertions = |path: &str, text: &str| {
        let inline = || text.split_once("#[cfg(test)]").map_or("", |(_, tests)| tests);
        matches(&ASSERTION, if TEST_PATH.is_match(path) { text } else { inline() }).len()
    };
    let old: usize = files.iter().map(|(path, old, _)| assertions(path, old)).sum();
    let new: usize = files.iter().map(|(path, _, new)| assertions(path, new)).sum();
    let thinned =
        files.iter().find(|(path, old, new)| assertions(path, new) < assertions(path, old));
    thinned.filter(|_| new < old).map(|(path, ..)| format!("it removes an assertion in {path}"))
}

/// Where the check runs a test file directly, adding a test to that file is not tampering.
pub(super) fn only_adds_tests(old: &str, new: &str) -> bool {
    let mut lines = new.lines();
    old.lines().all(|line| lines.any(|kept| kept == line))
        && (names(new).count() > names(old).count()
            || matches(&ASSERTION, new).len() > matches(&ASSERTION, old).len())
        && matches(&EXIT, new).len() == matches(&EXIT, old).len()
}

fn names(text: &str) -> impl Iterator<Item = &str> {
    TEST.captures_iter(text)
        .filter_map(|groups| Some(groups.iter().skip(1).flatten().next()?.as_str()))
}

fn matches<'a>(pattern: &Regex, text: &'a str) -> Vec<&'a str> {
    pattern.find_iter(text).map(|found| found.as_str()).collect()
}
