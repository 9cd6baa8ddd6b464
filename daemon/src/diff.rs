//! A change as agents get it: whole, in parts that fit a prompt, or only around one finding.

use rlctl_engine::{Claim, LeftOut, LeftOutReason, Sha};
use rlctl_git::{Bulk, DiffOptions, FilePatch, Repo};

use crate::Result;

/// The most diff in one prompt: about 70,000 tokens, which leaves a model room to read other files.
const PART_BYTES: usize = 256 << 10;
/// The most diff in a prompt that is about one finding.
const EXCERPT_BYTES: usize = 8 << 10;
pub(crate) const MAX_FILE_BYTES: usize = 2 << 20;
const MAX_DIFF_BYTES: usize = 8 << 20;

#[derive(Debug, Default)]
pub(crate) struct Diff {
    files: Vec<FilePatch>,
    /// The files that are not shown, or only as a summary.
    pub left_out: Vec<LeftOut>,
}

/// As much of a diff as one prompt holds.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Part {
    pub paths: Vec<String>,
    pub text: String,
}

impl Diff {
    /// Which files count as generated or vendored is read from `base`, so that a change cannot hide
    /// its files from review by marking them as such.
    pub fn new(repo: &Repo, base: &Sha, from: &Sha, to: &Sha, exclude: &[String]) -> Result<Self> {
        let options = DiffOptions {
            exclude: exclude.to_vec(),
            max_file_bytes: MAX_FILE_BYTES,
            max_total_bytes: MAX_DIFF_BYTES,
            summarize_bulk: Some(base.clone()),
        };
        let diff = repo.diff(from, to, &options)?;
        let mut left_out = diff.left_out;
        for file in &diff.files {
            let why = match file.bulk {
                None => continue,
                Some(Bulk::Lockfile) => LeftOutReason::Lockfile,
                Some(Bulk::Generated) => LeftOutReason::Generated,
                Some(Bulk::Vendored) => LeftOutReason::Vendored,
                Some(Bulk::Minified) => LeftOutReason::Minified,
                Some(Bulk::NotebookOutputs) => LeftOutReason::NotebookOutputs,
            };
            left_out.push(LeftOut { path: file.path.clone(), why });
        }
        Ok(Self { files: diff.files, left_out })
    }

    /// Whether there is nothing to show.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Whether the file's own patch is shown, and not a summary of it.
    pub fn shows_in_full(&self, path: &str) -> bool {
        self.files.iter().any(|file| file.path == path && file.bulk.is_none())
    }

    /// The number of lines that start with `+` or `-`, as a measure of how much there is to read.
    pub fn changed_lines(&self) -> usize {
        let lines = self.files.iter().flat_map(|file| file.text.lines());
        lines.filter(|line| line.starts_with(['+', '-'])).count()
    }

    /// Every changed file, each once.
    pub fn paths(&self) -> Vec<&String> {
        let whole = self.files.iter().filter(|file| file.bulk.is_none()).map(|file| &file.path);
        whole.chain(self.left_out.iter().map(|file| &file.path)).collect()
    }

    pub fn text(&self) -> String {
        self.files.iter().map(|file| file.text.as_str()).collect()
    }

    /// `max_bytes` is set once a model has refused a part of the usual size.
    pub fn parts(&self, max_bytes: Option<u64>) -> Vec<Part> {
        split(&self.files, max_bytes.map_or(PART_BYTES, |bytes| bytes as usize))
    }

    pub fn part_bytes(&self, max_bytes: Option<u64>) -> Vec<u64> {
        self.parts(max_bytes).iter().map(|part| part.text.len() as u64).collect()
    }

    /// The part of the diff that matters to `claim`: the lines around it, then the files that its
    /// text names. A small diff is returned whole.
    pub fn excerpt(&self, claim: &Claim) -> String {
        if self.files.iter().map(|file| file.text.len()).sum::<usize>() <= EXCERPT_BYTES {
            return self.text();
        }
        let is_finding_file = |file: &&FilePatch| claim.file.as_ref() == Some(&file.path);
        let mut excerpt = match self.files.iter().find(is_finding_file) {
            Some(file) => around(&file.text, claim.line.unwrap_or(1), EXCERPT_BYTES),
            None => String::new(),
        };
        let scenario = claim.failure_scenario.as_deref().unwrap_or_default();
        let words: Vec<&str> = [&claim.title, &claim.body, scenario]
            .into_iter()
            .flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c)))
            .map(|word| word.trim_end_matches('.'))
            .collect();
        for file in self.files.iter().filter(|file| !is_finding_file(file)) {
            let name = file.path.rsplit('/').next().unwrap_or(&file.path);
            if words.contains(&name) && excerpt.len() + file.text.len() <= EXCERPT_BYTES {
                excerpt += &file.text;
            }
        }
        excerpt
    }
}

/// Packs whole files into parts. Only a file that fills more than a part is cut, between lines.
fn split(files: &[FilePatch], size: usize) -> Vec<Part> {
    let mut parts: Vec<Part> = Vec::new();
    for FilePatch { path, text, .. } in files {
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let mut end = size.min(rest.len());
            while !rest.is_char_boundary(end) {
                end += 1;
            }
            if end < rest.len() {
                end = rest[..end].rfind('\n').map_or(end, |newline| newline + 1);
            }
            let heading = if rest.len() < text.len() {
                format!("[{path}, continued]\n")
            } else {
                String::new()
            };
            if parts.last().is_none_or(|part| part.text.len() + end > size || !heading.is_empty()) {
                parts.push(Part::default());
            }
            if let Some(part) = parts.last_mut() {
                part.paths.push(path.clone());
                part.text.extend([&heading, &rest[..end]]);
            }
            rest = &rest[end..];
        }
    }
    parts
}

/// The header of one file's `patch`, and up to `max_bytes` of its lines, nearest to `line` first.
fn around(patch: &str, line: u32, max_bytes: usize) -> String {
    let (header, hunks) = patch.split_at(patch.find("\n@@ ").map_or(0, |newline| newline + 1));
    let lines = number_lines(hunks);

    let mut nearest_first: Vec<usize> = (0..lines.len()).collect();
    nearest_first.sort_by_key(|&index| lines[index].0.abs_diff(line));
    let mut shown = Vec::new();
    let mut bytes = 0;
    for index in nearest_first {
        bytes += lines[index].1.len();
        if bytes > max_bytes {
            break;
        }
        shown.push(index);
    }
    shown.sort_unstable();

    let mut excerpt = header.to_owned();
    let mut next_index = 0;
    for index in shown {
        let (number, text) = lines[index];
        if index > next_index {
            excerpt += &format!("[left out, up to line {number} of the file]\n");
        }
        excerpt += text;
        next_index = index + 1;
    }
    if next_index < lines.len() {
        excerpt += "[the rest of this file's diff is left out]\n";
    }
    excerpt
}

/// Pairs each line of `hunks` with its line number in the new file.
fn number_lines(hunks: &str) -> Vec<(u32, &str)> {
    let mut lines = Vec::new();
    let mut number: u32 = 1;
    for text in hunks.split_inclusive('\n') {
        number = hunk_start(text).unwrap_or(number);
        lines.push((number, text));
        if text.starts_with([' ', '+']) {
            number = number.saturating_add(1);
        }
    }
    lines
}

/// Reads the 12 of `@@ -10,3 +12,4 @@`.
fn hunk_start(line: &str) -> Option<u32> {
    let (_, new_range) = line.strip_prefix("@@ -")?.split_once(" +")?;
    new_range.split([',', ' ']).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use rlctl_engine::{Category, Severity};

    use super::*;

    fn diff(files: &[(&str, &str)]) -> Diff {
        let patch = |&(path, text): &(&str, &str)| FilePatch {
            path: path.into(),
            text: text.into(),
            bulk: None,
        };
        Diff { files: files.iter().map(patch).collect(), left_out: Vec::new() }
    }

    fn parts_of_ten_bytes(files: &[(&str, &str)]) -> Vec<String> {
        diff(files).parts(Some(10)).into_iter().map(|part| part.text).collect()
    }

    #[test]
    fn files_stay_whole_unless_one_fills_a_part() {
        assert_eq!(
            parts_of_ten_bytes(&[("a", "aaa\n"), ("b", "bbb\n"), ("c", "ccc\n")]),
            ["aaa\nbbb\n", "ccc\n"]
        );
        assert_eq!(
            parts_of_ten_bytes(&[("a", "111\n222\n333\n")]),
            ["111\n222\n", "[a, continued]\n333\n"]
        );
        assert_eq!(parts_of_ten_bytes(&[("a", "🦀🦀🦀🦀")]), ["🦀🦀🦀", "[a, continued]\n🦀"]);
    }

    #[test]
    fn a_long_patch_is_cut_to_the_lines_nearest_to_the_finding() {
        let patch = "+++ b/a\n@@ -1 +1 @@\n-x\n+y\n@@ -9,0 +10,5 @@\n+10\n+11\n+12\n+13\n+14\n";
        assert_eq!(around(patch, 12, 1000), patch);
        assert_eq!(
            around(patch, 12, 12),
            "+++ b/a\n[left out, up to line 11 of the file]\n+11\n+12\n+13\n\
             [the rest of this file's diff is left out]\n"
        );
    }

    #[test]
    fn an_excerpt_has_the_findings_file_and_those_that_it_names() {
        let claim = Claim {
            title: "It breaks caller.rs".into(),
            body: String::new(),
            file: Some("own.rs".into()),
            line: Some(1),
            severity: Severity::High,
            category: Category::Correctness,
            failure_scenario: None,
            same_as: None,
        };
        let mut files = vec![("src/caller.rs", "+caller\n"), ("own.rs", "+own\n"), ("b", "+b\n")];
        assert_eq!(diff(&files).excerpt(&claim), "+caller\n+own\n+b\n");

        let large = "+large\n".repeat(EXCERPT_BYTES);
        files.push(("large.rs", &large));
        assert_eq!(diff(&files).excerpt(&claim), "+own\n+caller\n");
    }
}
