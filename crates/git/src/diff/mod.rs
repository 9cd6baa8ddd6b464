//! Diffs of two trees, unaffected by the user's config and attributes.

mod binary_text;
mod bulk;
mod parse;

use std::fs;
use std::io::BufReader;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use rlctl_bulk::Bulk;
use rlctl_engine::{ChangeKind, FileChange, LeftOut, LeftOutReason, Sha};
use tempfile::TempDir;

use self::bulk::{MAX_BULK_BYTES, Summarizer};
pub(crate) use self::parse::FilePair;
use self::parse::Section;
use crate::command::{Command, text};
use crate::error::WithPath;
use crate::tree::{Mode, inside_tree};
use crate::{Error, Repo, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DiffOptions {
    /// Globs. One with no slash matches at any depth, and one that matches a folder covers it all.
    pub exclude: Vec<String>,
    pub max_file_bytes: usize,
    pub max_total_bytes: usize,
    /// Shows a summary in place of machine-written files of up to 32 MiB. The `.gitattributes` files
    /// of this commit alone say what is generated or vendored. `None` shows every patch whole.
    pub summarize_bulk: Option<Sha>,
}

/// Every changed file is in exactly one of the two lists.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diff {
    pub files: Vec<FilePatch>,
    pub left_out: Vec<LeftOut>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FilePatch {
    pub path: String,
    /// A unified diff, headers included. Bad bytes are replaced.
    pub text: String,
    /// If set, `text` has a summary after its headers, in place of all or part of the diff.
    pub bulk: Option<Bulk>,
}

/// `from` and `to` may be trees or commits throughout.
impl Repo {
    /// The changed lines of each file at or below `paths`, or of all files if there are none.
    ///
    /// A renamed file is found by either of its names.
    pub fn changes(&self, from: &Sha, to: &Sha, paths: &[&str]) -> Result<Vec<FileChange>> {
        let wanted: Vec<_> = paths.iter().filter_map(|path| inside_tree(path)).collect();
        if paths.is_empty() || wanted.iter().any(String::is_empty) {
            return self.changes_where(from, to, &[], |_| true);
        }
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let narrow = self.changes_where(from, to, &wanted, |_| true)?;
        if !narrow.iter().any(|c| matches!(c.kind, ChangeKind::Added | ChangeKind::Deleted)) {
            return Ok(narrow);
        }
        // Git pairs up a rename only if it is shown both names.
        self.changes_where(from, to, &[], |pair| {
            pair.paths().any(|path| wanted.iter().any(|under| path.starts_with(under)))
        })
    }

    /// The change as a reviewer gets it. Memory stays within the limits, whatever its size, apart
    /// from the one file that is being summarised.
    pub fn diff(&self, from: &Sha, to: &Sha, options: &DiffOptions) -> Result<Diff> {
        let exclude = glob_set(&options.exclude)?;
        let mut diff = Diff::default();
        let mut bytes_left = options.max_total_bytes;
        let max_bytes = options.max_file_bytes.min(bytes_left);
        let mut binary_files = Vec::new();
        let mut summarizer =
            options.summarize_bulk.as_ref().map(|base| Summarizer::new(self, base, from, to));
        // A patch that is too large to show may still have a summary that fits.
        let max_read = if summarizer.is_some() { max_bytes.max(MAX_BULK_BYTES) } else { max_bytes };
        self.stream([from, to], "--unified=3", &[], max_read, |pair, section| {
            let path = text(&pair.path);
            // Moving a file into an excluded folder must not hide that it left its old place.
            let patch = if pair.paths().all(|path| exclude.is_match(path)) {
                Err(LeftOutReason::Excluded)
            } else if pair.is_submodule() {
                Err(LeftOutReason::Submodule)
            } else if section.binary {
                let header = section.text.filter(|header| header.len() <= max_bytes);
                binary_files.push((diff.left_out.len(), pair, header));
                Err(LeftOutReason::Binary)
            } else if let Some(whole) = section.text.as_deref().map(text) {
                let summary = match &mut summarizer {
                    Some(summarizer) => summarizer.summarize(&pair, &whole)?,
                    None => None,
                };
                let bulk = summary.as_ref().map(|summary| summary.bulk);
                let text = summary.map_or(whole, |summary| summary.text);
                let fits = text.len() <= max_bytes.min(bytes_left);
                if fits { Ok((text, bulk)) } else { Err(LeftOutReason::TooLarge) }
            } else {
                Err(LeftOutReason::TooLarge)
            };
            match patch {
                Ok((text, bulk)) => {
                    bytes_left -= text.len();
                    diff.files.push(FilePatch { path, text, bulk });
                }
                Err(why) => diff.left_out.push(LeftOut { path, why }),
            }
            Ok(())
        })?;

        if binary_files.is_empty() {
            return Ok(diff);
        }
        let isolated = IsolatedRepo::new(self, from)?;
        // Iterate in reverse, so that a removal does not shift the remaining positions.
        for (position, pair, header) in binary_files.into_iter().rev() {
            let header = header.as_deref().map(text).unwrap_or_default();
            match isolated.text_patch(&pair, &header, max_bytes, max_bytes.min(bytes_left))? {
                Ok(text) => {
                    bytes_left -= text.len();
                    let path = diff.left_out.remove(position).path;
                    diff.files.push(FilePatch { path, text, bulk: None });
                }
                Err(why) => diff.left_out[position].why = why,
            }
        }
        Ok(diff)
    }

    /// The exact change, binary files included, for `git apply`.
    pub fn patch(&self, from: &Sha, to: &Sha, max_bytes: usize) -> Result<Vec<u8>> {
        let isolated = IsolatedRepo::new(self, from)?;
        let mut child = isolated.diff_tree(from, to).args(["--binary", "--full-index"]).spawn()?;
        let patch = child.read_up_to((max_bytes as u64).saturating_add(1))?;
        if patch.len() > max_bytes {
            return Err(Error::TooLarge { limit: max_bytes });
        }
        child.finish()?.success().map_err(detect_missing_object)?;
        Ok(patch)
    }

    /// The paths that differ, with renames as a deletion and an addition.
    pub(crate) fn pairs(&self, from: &Sha, to: &Sha) -> Result<Vec<FilePair>> {
        let isolated = IsolatedRepo::new(self, from)?;
        let output = isolated.diff_tree(from, to).args(["--raw", "-z", "--no-renames"]).run()?;
        parse::pairs(&mut output.as_slice()).map_err(|_| NOT_A_DIFF)
    }

    fn changes_where(
        &self,
        from: &Sha,
        to: &Sha,
        pathspec: &[String],
        keep: impl Fn(&FilePair) -> bool,
    ) -> Result<Vec<FileChange>> {
        let mut changes = Vec::new();
        self.stream([from, to], "--unified=0", pathspec, 0, |pair, section| {
            if keep(&pair) {
                let textual = !pair.is_submodule() && !section.binary;
                let hunks = if textual { section.hunks } else { Vec::new() };
                changes.push(FileChange { path: text(&pair.path), kind: pair.kind(), hunks });
            }
            Ok(())
        })?;
        Ok(changes)
    }

    /// Visits each changed file, until a visit fails. The diff is never held in memory whole.
    fn stream(
        &self,
        [from, to]: [&Sha; 2],
        context: &str,
        pathspec: &[String],
        max_text_bytes: usize,
        mut visit: impl FnMut(FilePair, Section) -> Result<()>,
    ) -> Result<()> {
        let mut visited = Ok(());
        let visit = |pair, section| {
            if visited.is_ok() {
                visited = visit(pair, section);
            }
        };
        let isolated = IsolatedRepo::new(self, from)?;
        let command = isolated.diff_tree(from, to).config(["core.quotePath=false"]);
        let mut child =
            command.args([context, "--raw", "--patch", "-z", "--"]).args(pathspec).spawn()?;
        let parsed = parse::files(&mut BufReader::new(&mut child), max_text_bytes, visit);
        // If git failed, that is why its output was cut short.
        child.finish()?.success().map_err(detect_missing_object)?;
        parsed.map_err(|_| NOT_A_DIFF)?;
        visited
    }
}

const NOT_A_DIFF: Error = Error::Unexpected { expected: "a diff" };

/// An empty bare repository that shares the real one's object folder.
///
/// No option makes git disregard `info/attributes`, and each release brings new settings that
/// alter a diff. Here there are no settings, attributes, `.gitmodules` or replace refs to find.
pub(crate) struct IsolatedRepo<'a> {
    repo: &'a Repo,
    dir: TempDir,
}

impl<'a> IsolatedRepo<'a> {
    pub fn new(repo: &'a Repo, any_object: &Sha) -> Result<Self> {
        let dir = repo.git.temp_dir()?;
        let config = format!(
            "[core]\nrepositoryformatversion = 1\nbare = true\n[extensions]\nobjectformat = {}\n",
            object_format(any_object)
        );
        fs::write(dir.path().join("config"), config)
            .and_then(|()| fs::write(dir.path().join("HEAD"), "ref: refs/heads/none\n"))
            .and_then(|()| fs::create_dir(dir.path().join("refs")))
            .at(dir.path())?;
        Ok(Self { repo, dir })
    }

    fn diff_tree(&self, from: &Sha, to: &Sha) -> Command<'a> {
        self.command("diff-tree").args(["-r", "--find-renames", from.as_str(), to.as_str()])
    }

    /// Reads up to `limit` bytes of one side of a change. Empty if it is absent or a submodule.
    fn blob(&self, side: Option<&(Mode, Sha)>, limit: usize) -> Result<Vec<u8>> {
        let Some((_, blob)) = side.filter(|(mode, _)| *mode != Mode::SUBMODULE) else {
            return Ok(Vec::new());
        };
        let mut child = self.command("cat-file").args(["blob", blob.as_str()]).spawn()?;
        let bytes = child.read_up_to(limit as u64)?;
        if bytes.len() < limit {
            child.finish()?.success()?;
        }
        Ok(bytes)
    }

    pub fn command(&self, name: &'static str) -> Command<'a> {
        self.repo
            .command(name)
            .env("GIT_DIR", self.dir.path())
            .env("GIT_OBJECT_DIRECTORY", self.repo.common_dir().join("objects"))
            .env("GIT_ATTR_NOSYSTEM", "1")
            .env("GIT_CONFIG_COUNT", "0")
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .config(["core.attributesFile=/dev/null", "core.abbrev=12"])
    }
}

pub(crate) fn object_format(any_object: &Sha) -> &'static str {
    if any_object.as_str().len() == 64 { "sha256" } else { "sha1" }
}

/// The isolated repository is not configured as a partial clone, so git reports a missing object
/// only as "unable to read".
fn detect_missing_object(error: Error) -> Error {
    match error {
        Error::Failed { stderr, .. } if stderr.contains("unable to read") => {
            Error::MissingObject { stderr }
        }
        other => other,
    }
}

fn glob_set(patterns: &[String]) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let pattern = pattern.trim_end_matches('/');
        let glob = if pattern.contains('/') {
            pattern.trim_start_matches("./").trim_start_matches('/').to_owned()
        } else if pattern.is_empty() {
            continue;
        } else {
            format!("**/{pattern}")
        };
        for glob in [format!("{glob}/**"), glob] {
            set.add(GlobBuilder::new(&glob).literal_separator(true).build()?);
        }
    }
    Ok(set.build()?)
}
