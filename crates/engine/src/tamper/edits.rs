//! Finds the edits that work has made to existing tests and to the test runner's configuration,
//! and works out what those files would hold without them.

use std::ops::Range;

use super::Read;
use super::suite::{IMPORT, is_test_path};
use crate::text::pattern;
use crate::{ChangeKind, FileChange, Hunk, Lines};

pattern!(
    TEST_OR_ITS_DATA,
    r"(?x) (^|/) (__mocks__ | __snapshots__ | e2e | fixtures? | golden | snapshots | test_?data) /
         | \.(snap|feature|bats) $
         | (?i: (^|[-_./]) tests? ([-_./]|$) | [-_.]spec\. )"
);
// Files that a test runner loads without being told to.
pattern!(
    RUNNER_FILE,
    r"(?x) (^|/) ( conftest\.py | (site|user)customize\.py | [^/]+\.pth | noxfile\.py
        | \.?pytest\.(ini|toml) | tox\.ini | \.coveragerc
        | (ava|babel|cypress|jest|karma|playwright|vite|vitest)\.(conf|config|setup|workspace)\.[a-z]+
        | setupTests\.[a-z]+ | \.(babel|mocha|npm|nyc|yarn)rc[.a-z]* | bunfig\.toml | pnpm-workspace\.yaml
        | nextest\.toml | \.cargo/config(\.toml)? | \.rspec | phpunit\.xml(\.dist)?
        | junit-platform\.properties | [^/]+\.runsettings ) $
      | ^ (pytest|unittest) (\.py$|/)"
);
// Files of which only some lines are about the tests.
pattern!(
    MANIFEST,
    r"(?x) (^|/) ( Cargo\.toml | package\.json | deno\.jsonc? | composer\.json | pyproject\.toml
        | setup\.cfg | pom\.xml | build\.gradle(\.kts)? | CMakeLists\.txt | Rakefile | [^/]+\.csproj ) $"
);
pattern!(
    ABOUT_TESTS,
    r"(?ix) (\b|_|py|vi|doc|auto|skip|unit|nex)test | jest | mocha | \bava\b | surefire | coverage
          | \b(default-)?members\b"
);
pattern!(ABOUT_DEPENDENCIES, r"(?i)dependenc|require|PackageReference");
pattern!(RUST_TESTS, r"(?ms)^#\[cfg\(test\)\]\s*(#\[[^\n]*\s*)*(pub )?mod \w+(;| \{.*?^\})");

/// A file whose tests, or whose settings for the test runner, have been edited.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EditedFile {
    pub change: FileChange,
    /// With none of those edits. Any other edit to the file stays.
    pub unedited: Content,
    /// The file with its test edits reverted, except for edits to lines that the user's branch
    /// wrote.
    pub with_allowed_edits: Content,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    /// As before the work, which may mean absent.
    Before,
    After,
    Text(String),
}

/// `branch` is what the branch had done to the file before the work. `is_run_by_check` says that the check
/// runs the file itself.
pub(super) fn edited_file(
    change: &FileChange,
    branch: Option<&FileChange>,
    is_run_by_check: bool,
    before: Read,
    after: Read,
) -> Option<EditedFile> {
    let from = change.old_path();
    let path = change.path.as_str();
    let is_new = change.kind == ChangeKind::Added;
    let is_test =
        !is_new && (is_run_by_check || is_test_path(from) || TEST_OR_ITS_DATA.is_match(from));
    let every_edit_counts = is_test || RUNNER_FILE.is_match(from) || RUNNER_FILE.is_match(path);
    if !every_edit_counts && !MANIFEST.is_match(path) && !from.ends_with(".rs") {
        return None;
    }
    let edited = |unedited, with_allowed_edits| EditedFile {
        change: change.clone(),
        unedited,
        with_allowed_edits,
    };
    let old = before(from).unwrap_or_default();
    let new = after(path).unwrap_or_default();

    if change.kind != ChangeKind::Modified || change.hunks.is_empty() {
        // A new package has test settings of its own, which say nothing of the existing tests.
        let is_root_manifest = MANIFEST.is_match(path) && !path.contains('/');
        let has_test_settings = is_root_manifest && ABOUT_TESTS.is_match(&new);
        if !every_edit_counts && !has_test_settings {
            return None;
        }
        let is_from_branch =
            !is_new && branch.is_some_and(|change| change.kind == ChangeKind::Added);
        return Some(edited(
            Content::Before,
            if is_from_branch { Content::After } else { Content::Before },
        ));
    }

    let texts = Texts::new(&old, &new, &change.hunks);
    let inline_tests = if from.ends_with(".rs") { rust_tests(&old) } else { Vec::new() };
    let counts = |hunk: &&Hunk| {
        every_edit_counts
            || inline_tests.iter().any(|tests| hunk.old.touches(tests))
            || (MANIFEST.is_match(path) && texts.is_about_tests(hunk))
    };
    let hunks: Vec<&Hunk> = change.hunks.iter().filter(counts).collect();
    if hunks.is_empty() {
        return None;
    }
    let (allowed_edits, mut others): (Vec<&Hunk>, Vec<&Hunk>) =
        hunks.iter().partition(|hunk| branch.is_some_and(|branch| wrote(branch, hunk.old)));
    if !allowed_edits.is_empty() {
        // Keep the changes to imports, since the test edits that are kept may need them.
        others.retain(|hunk| !texts.only_imports(hunk));
    }
    Some(edited(texts.without(&hunks), texts.without(&others)))
}

/// Whether the change adds a test file or test data. A test runner may load such a file, which
/// could then make it exit before the other tests have run.
pub(super) fn adds_test(change: &FileChange) -> bool {
    change.kind == ChangeKind::Added
        && (is_test_path(&change.path) || TEST_OR_ITS_DATA.is_match(&change.path))
}

/// Whether the branch wrote all of `lines`. For an insertion, whether it wrote the line before or
/// after.
fn wrote(branch: &FileChange, lines: Lines) -> bool {
    let is_from_branch = |line| branch.hunks.iter().any(|hunk| hunk.new.contains(line));
    match lines.count {
        0 => is_from_branch(lines.start) || is_from_branch(lines.start.saturating_add(1)),
        _ => lines.range().all(is_from_branch),
    }
}

/// The lines of each `#[cfg(test)]` module.
fn rust_tests(text: &str) -> Vec<Range<u32>> {
    let line_at =
        |offset: usize| u32::try_from(text[..offset].matches('\n').count() + 1).unwrap_or(u32::MAX);
    let modules = RUST_TESTS.find_iter(text);
    modules.map(|found| line_at(found.start())..line_at(found.end()).saturating_add(1)).collect()
}

/// The two versions of a file, as lines with their ends, and the hunks between them.
struct Texts<'a> {
    old: Vec<&'a str>,
    new: Vec<&'a str>,
    hunks: &'a [Hunk],
}

impl<'a> Texts<'a> {
    fn new(old: &'a str, new: &'a str, hunks: &'a [Hunk]) -> Self {
        let lines = |text: &'a str| text.split_inclusive('\n').collect();
        Self { old: lines(old), new: lines(new), hunks }
    }

    /// The new version, with the hunks in `undone` taken back.
    fn without(&self, undone: &[&Hunk]) -> Content {
        if undone.is_empty() {
            return Content::After;
        }
        // A file that is too large to read has no lines here.
        if undone.len() == self.hunks.len() || self.old.is_empty() || self.new.is_empty() {
            return Content::Before;
        }
        let mut lines = self.new.clone();
        for hunk in undone.iter().rev() {
            let place = indexes(hunk.new, &lines);
            lines.splice(place, slice(&self.old, hunk.old).iter().copied());
        }
        Content::Text(lines.concat())
    }

    fn only_imports(&self, hunk: &Hunk) -> bool {
        let mut lines = slice(&self.old, hunk.old).iter().chain(slice(&self.new, hunk.new));
        lines.all(|line| line.trim().is_empty() || IMPORT.is_match(line.trim_start()))
    }

    /// Whether a hunk of a manifest has a line about the tests, other than one of their dependencies.
    fn is_about_tests(&self, hunk: &Hunk) -> bool {
        [(&self.old, hunk.old), (&self.new, hunk.new)].into_iter().any(|(lines, changed)| {
            indexes(changed, lines).any(|index| {
                let setting = with_enclosing_lines(lines, index);
                ABOUT_TESTS.is_match(&setting) && !ABOUT_DEPENDENCIES.is_match(&setting)
            })
        })
    }
}

/// A line, those above it that are indented less, and the `[section]` that it is in.
fn with_enclosing_lines(lines: &[&str], index: usize) -> String {
    let mut text = String::new();
    let mut depth = usize::MAX;
    for line in lines[..=index].iter().rev().filter(|line| !line.trim().is_empty()) {
        let indent = line.len() - line.trim_start().len();
        let is_section = line.starts_with('[');
        if indent < depth || is_section {
            text += line;
            depth = indent;
        }
        if is_section {
            break;
        }
    }
    text
}

fn slice<'a, 'b>(lines: &'a [&'b str], wanted: Lines) -> &'a [&'b str] {
    &lines[indexes(wanted, lines)]
}

/// Counted from 0, and never past the end of `lines`.
fn indexes(wanted: Lines, lines: &[&str]) -> Range<usize> {
    let index = |line: u32| (line.saturating_sub(1) as usize).min(lines.len());
    index(wanted.range().start)..index(wanted.range().end)
}
