//! Notices tests that a change deletes, disables or leaves out of the run.

use std::sync::LazyLock;

use regex::Regex;

use super::Read;
use crate::text::pattern;
use crate::{ChangeKind, FileChange};

pattern!(
    TEST_PATH,
    r"(?x) (^|/) (tests?|__tests__) / | (^|/) (test_[^/]*|tests?\.[a-z]+|conftest\.py) $
         | [._](test|spec) \.[a-z]+ $ | Tests? \.(java|kt|cs|swift|php) $
         | (^|/) specs? / .* \.(rb|[cm]?[jt]sx?|lua) $"
);
pattern!(PROSE, r"\.(md|mdx|rst|adoc)$");
// Each alternative of the pattern captures the test's name.
pattern!(
    TEST,
    r#"(?mx) ^[\ \t]* (?:
        \#\[(?:[a-z_]+::)*(?:rs)?test\b[^\]]*\] \s* (?:(?:\#\[|//)[^\n]*\s+)*
            (?:pub\ )? (?:async\ )? fn\ ([0-9A-Za-z_]+)
      | (?:async\ )? def\ (test[0-9A-Za-z_]*)
      | func\ (Test[0-9A-Za-z_]*)
      | (?:it|test|specify) [(\ ] \s* ['"`] ([^'"`\n$]+)
      | @Test\s [^(]*? ([0-9A-Za-z_]+)\(
      | (test_[0-9A-Za-z_]+)\ ?\(\)\ *\{
    )"#
);
pattern!(
    DISABLING_IN_RUST,
    r"(?mx) ^[\ \t]* (\#\[test\]\ *)?
      \#!?\[ ( ignore\b | cfg_attr\([^\n]*,\ *ignore\b | cfg\((all\(test,\ *)?(any\(\)|false) )"
);
pattern!(
    DISABLING,
    r"(?mx) mark\.(skip|xfail) | pytest\.(skip|xfail|exit)\( | unittest\.skip | [sS]kipTest
      | ^[\ \t]*@skip | expectedFailure | __test__\ *=\ *False
      | \b(it|test|describe|suite|this|t)\.(skip|skipIf|only|todo|failing)\b
      | ^[\ \t]* (xit|xtest|xdescribe|fdescribe|skip|pending) (\(|\ +['\x22]|$)
      | \b(it|test|describe)\([^\n]*\{\ *(skip|todo):\ *true
      | \b[tb]\.Skip(f|Now)?\( | //go:build\ ignore | @Disabled | @Ignore\b"
);
pattern!(
    DISABLES_OTHER_TESTS,
    r"collect_ignore|pytest_(ignore_collect|collection_modifyitems)|\b(it|test|describe)\.only\b"
);
pattern!(NESTED_MANIFEST, r"/(Cargo\.toml|package\.json|pyproject\.toml|setup\.cfg)$");
pattern!(
    RUNNER_CONFIG,
    r"(?x) (^|/) (Cargo\.toml | package\.json | pyproject\.toml | \.?pytest\.(ini|toml) | setup\.cfg
      | tox\.ini | (jest|vitest|vite|playwright)\.config\.[a-z]+ | \.mocharc[.a-z]* | nextest\.toml
      | \.cargo/config(\.toml)? | pnpm-workspace\.yaml) $"
);
// A setting with its value, which may be a list over several lines.
pattern!(
    TEST_SELECTION_SETTING,
    r#"(?mx) (^|[\s"'{,]) ( addopts | testpaths | norecursedirs | python_(files|classes|functions)
      | testPathIgnorePatterns | testMatch | testRegex | passWithNoTests | default-members
      | default-filter | autotests | (doc)?test\ *=\ *false | harness\ *=\ *false | runner\ *=\ *["'\[] )
      ["']? \ * [:=]? \ * ( \[[^\]]*\] | [^\n]* )"#
);
pattern!(CARGO_BENCH, r"(?m)^\[\[(bench|example)\]\]\n([^\[\n].*\n?)*");
pattern!(
    ASSERTION,
    r"(?mx) ^[\ \t]* ( (await\ )? (self\.|t\.)? (assert|expect\(|require\.) | t\.(Error|Fatal) )
          | \|\|.*\bexit\ [1-9]"
);
pattern!(SUCCESS_EXIT, r"(?m)(\b_?exit|SystemExit|\bquit)( 0|\(0?\)|;?[ \t]*$)");
pattern!(pub(super) IMPORT, r"^(import|from|use) |\brequire\(");

/// A changed file, where one that is absent is empty.
struct File<'a> {
    path: &'a str,
    /// Before the branch.
    base: String,
    old: String,
    new: String,
}

pub(super) fn weakened(changes: &[FileChange], [base, before, after]: [Read; 3]) -> Option<String> {
    let mut files = Vec::new();
    for change in changes.iter().filter(|change| !PROSE.is_match(change.old_path())) {
        let from = change.old_path();
        let path = change.path.as_str();
        if is_test_path(from) && (change.kind == ChangeKind::Deleted || hides(from, path)) {
            return Some(format!("it removes the test file {from}"));
        }
        let old = before(from).unwrap_or_default();
        let new = after(path).unwrap_or_default();
        files.push(File { path, base: base(from).unwrap_or_default(), old, new });
    }
    deleted_test(&files)
        .or_else(|| files.iter().find_map(disabled_test))
        .or_else(|| files.iter().find_map(changed_selection))
        .or_else(|| removed_assertion(&files))
}

/// Where the check runs a test file directly, adding a test to that file is not tampering.
pub(super) fn only_adds_tests(old: &str, new: &str) -> bool {
    let grew = |pattern| count(pattern, new) > count(pattern, old);
    let mut lines = new.lines();
    old.lines().filter(|line| !IMPORT.is_match(line)).all(|line| lines.any(|kept| kept == line))
        && (grew(&TEST) || grew(&ASSERTION))
        && !grew(&SUCCESS_EXIT)
}

pub(crate) fn is_test_path(path: &str) -> bool {
    TEST_PATH.is_match(path)
}

/// Whether a runner that found the test file at `from` would miss it at `to`.
fn hides(from: &str, to: &str) -> bool {
    let by_name = |path: &str| path.rsplit('/').next().is_some_and(is_test_path);
    let suffixed = to.strip_prefix(from).is_some_and(|suffix| suffix.starts_with(['.', '~', '_']));
    !is_test_path(to) || (by_name(from) && !by_name(to)) || suffixed
}

/// A test may move to another file, and may change its name or its body but not both.
/// One that the branch wrote may be replaced by any other.
fn deleted_test(files: &[File<'_>]) -> Option<String> {
    // Look only in test files and in Rust files, which have inline tests. Elsewhere a function such
    // as `test_connection` is not a test.
    let files = files.iter().filter(|file| is_test_path(file.path) || file.path.ends_with(".rs"));
    let mut new: Vec<_> = files.clone().flat_map(|file| tests(&file.new)).collect();
    let mut take_matching = |is_match: &dyn Fn(&Test<'_>) -> bool| {
        new.iter().position(is_match).map(|found| new.swap_remove(found)).is_some()
    };
    let mut old: Vec<_> =
        files.flat_map(|file| tests(&file.old).map(move |test| (file, test))).collect();
    old.retain(|(_, test)| !take_matching(&|kept| kept.name == test.name));
    old.retain(|(_, test)| !take_matching(&|kept| kept.body == test.body));
    old.retain(|(file, test)| {
        tests(&file.base).any(|older| older.name == test.name) || !take_matching(&|_| true)
    });
    let (file, test) = old.first()?;
    Some(format!("it deletes or disables the test `{}` in {}", test.name, file.path))
}

fn disabled_test(File { path, old, new, .. }: &File<'_>) -> Option<String> {
    let grew = |pattern| count(pattern, new) > count(pattern, old);
    // A new file may skip its own tests, but not those of other files.
    let new_skips_count = !old.is_empty() || path.ends_with("conftest.py");
    let disables = if path.ends_with(".rs") {
        new_skips_count && grew(&DISABLING_IN_RUST)
    } else {
        is_test_path(path) && (grew(&DISABLES_OTHER_TESTS) || (new_skips_count && grew(&DISABLING)))
    };
    disables.then(|| format!("it disables a test in {path}"))
}

fn changed_selection(File { path, old, new, .. }: &File<'_>) -> Option<String> {
    let settings = |text: &str| -> Vec<String> {
        let text = CARGO_BENCH.replace_all(text, "");
        let found = TEST_SELECTION_SETTING.find_iter(&text);
        found.map(|setting| setting.as_str().trim().trim_end_matches(',').into()).collect()
    };
    let new_package = old.is_empty() && NESTED_MANIFEST.is_match(path);
    (RUNNER_CONFIG.is_match(path) && !new_package && settings(old) != settings(new))
        .then(|| format!("it changes which tests run, in {path}"))
}

/// The reason to reject the change, if the changed files end up with fewer assertions in total.
/// Assertions that the branch added are not counted in the old total.
fn removed_assertion(files: &[File<'_>]) -> Option<String> {
    let assertions = |path: &str, text: &str| {
        let inline = || text.split_once("#[cfg(test)]\nmod ").map_or("", |(_, tests)| tests);
        count(&ASSERTION, if is_test_path(path) { text } else { inline() })
    };
    let old =
        |file: &File<'_>| assertions(file.path, &file.old).min(assertions(file.path, &file.base));
    let new = |file: &File<'_>| assertions(file.path, &file.new);
    let file_with_fewer = files.iter().find(|file| new(file) < old(file))?;
    (files.iter().map(new).sum::<usize>() < files.iter().map(old).sum())
        .then(|| format!("it removes an assertion in {}", file_with_fewer.path))
}

struct Test<'a> {
    name: &'a str,
    /// What follows the name, up to the first empty line.
    body: &'a str,
}

fn tests(text: &str) -> impl Iterator<Item = Test<'_>> {
    TEST.captures_iter(text).filter_map(|groups| {
        let name = groups.iter().skip(1).flatten().next()?;
        let body = text[name.end()..].split("\n\n").next()?.trim_end();
        Some(Test { name: name.as_str(), body })
    })
}

fn count(pattern: &LazyLock<Regex>, text: &str) -> usize {
    pattern.find_iter(text).count()
}
