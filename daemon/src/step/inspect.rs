//! The steps that only read the repository.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use rlctl_config::{Settings, is_dependency_file};
use rlctl_engine::{
    ChangeKind, FileChange, Gap, Hunk, LeftOut, Lines, Output, Revision, Sha, Source, Survey,
};
use rlctl_git::{DiffOptions, FilePatch, Omission, Repo};
use sha2::{Digest, Sha256};

use super::Context;
use crate::Result;

/// The diff in one prompt: about 70,000 tokens, which leaves a model room to read around it.
const PART_BYTES: usize = 256 << 10;
const MAX_FILE_BYTES: usize = 2 << 20;
const MAX_DIFF_BYTES: usize = 8 << 20;
/// The text that one `Read` step holds.
const MAX_SOURCES_BYTES: usize = 32 << 20;

/// A change as reviewers get it.
#[derive(Debug, Default)]
pub(crate) struct Parts {
    pub parts: Vec<Part>,
    pub left_out: Vec<LeftOut>,
    /// What the loop itself has changed, once a prompt has needed it.
    pub own_diff: OnceLock<String>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Part {
    pub paths: Vec<String>,
    pub diff: String,
}

impl Parts {
    pub fn new(repo: &Repo, base: &Sha, head: &Sha, exclude: &[String]) -> Result<Self> {
        let options = DiffOptions {
            exclude: exclude.to_vec(),
            max_file_bytes: MAX_FILE_BYTES,
            max_total_bytes: MAX_DIFF_BYTES,
        };
        let diff = repo.diff(base, head, &options)?;
        let left_out = diff.left_out.into_iter().map(|file| {
            let why = match file.why {
                Omission::Excluded => Gap::Excluded,
                Omission::Binary => Gap::Binary,
                Omission::Submodule => Gap::Submodule,
                Omission::TooLarge => Gap::TooLarge,
            };
            LeftOut { path: file.path, why }
        });
        let parts = split(diff.files, PART_BYTES);
        Ok(Self { parts, left_out: left_out.collect(), own_diff: OnceLock::new() })
    }

    /// Every changed file, each once.
    pub fn paths(&self) -> Vec<&String> {
        let shown = self.parts.iter().flat_map(|part| &part.paths);
        let mut paths: Vec<_> = shown.chain(self.left_out.iter().map(|file| &file.path)).collect();
        paths.dedup();
        paths
    }
}

/// Packs whole files into parts. Only a file that fills more than a part is cut, between lines.
fn split(files: Vec<FilePatch>, size: usize) -> Vec<Part> {
    let mut parts: Vec<Part> = Vec::new();
    for FilePatch { path, text } in files {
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
            if parts.last().is_none_or(|part| part.diff.len() + end > size || !heading.is_empty()) {
                parts.push(Part::default());
            }
            if let Some(part) = parts.last_mut() {
                part.paths.push(path.clone());
                part.diff.extend([&heading, &rest[..end]]);
            }
            rest = &rest[end..];
        }
    }
    parts
}

pub(super) fn survey(context: &Context, at: &Sha) -> Result<Output> {
    let diff = context.parts(at)?;
    let parts = u32::try_from(diff.parts.len()).unwrap_or(u32::MAX);
    Ok(Output::Survey(Survey { parts, left_out: diff.left_out.clone() }))
}

pub(super) fn read(
    context: &Context,
    at: &Sha,
    paths: &[String],
    since: Option<&Sha>,
) -> Result<Output> {
    let repo = context.repo()?;
    let mut sources = BTreeMap::new();
    let mut room = MAX_SOURCES_BYTES;
    for path in paths {
        if let Some(text) = text(repo, at, path)?.filter(|text| text.len() <= room) {
            room -= text.len();
            sources.insert(path.clone(), Source { text, ..Source::default() });
        }
    }
    let paths: Vec<_> = sources.keys().map(String::as_str).collect();
    let changed_since = |commit: &Sha| -> Result<BTreeMap<String, FileChange>> {
        let changes = if commit == at || paths.is_empty() {
            Vec::new()
        } else {
            repo.changes(commit, at, &paths)?
        };
        Ok(changes.into_iter().map(|file| (file.path.clone(), file)).collect())
    };
    let own = changed_since(&context.spec.target.start.commit)?;
    // A commit that git has since discarded vouches for no line.
    let new = since.and_then(|commit| changed_since(commit).ok());
    for (path, source) in &mut sources {
        source.own = own.get(path).iter().flat_map(|it| &it.hunks).map(|hunk| hunk.new).collect();
        source.new = new.as_ref().and_then(|new| new.get(path).map_or(Some(Vec::new()), new_lines));
    }
    Ok(Output::Sources(sources))
}

/// `None` where any line may be new: git gives no hunks for a file with a NUL, and under its old
/// name a file may have been left out.
fn new_lines(change: &FileChange) -> Option<Vec<Lines>> {
    // A hunk that shrinks is a deletion too, so the lines beside it are new.
    let widened = |&Hunk { old, new }: &Hunk| match new.count {
        count if count > 0 && count < old.count => {
            Lines { start: new.start.saturating_sub(1), count: count.saturating_add(2) }
        }
        _ => new,
    };
    (change.kind == ChangeKind::Modified && !change.hunks.is_empty())
        .then(|| change.hunks.iter().map(widened).collect())
}

pub(super) fn text(repo: &Repo, at: &Sha, path: &str) -> Result<Option<String>> {
    let bytes = repo.read_file(at, path, MAX_FILE_BYTES)?;
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

pub(crate) fn revision(repo: &Repo, commit: Sha, settings: &Settings) -> Result<Revision> {
    let mut digest = Sha256::new();
    if settings.setup.is_some() {
        for file in
            repo.list_files(&commit, "")?.iter().filter(|file| is_dependency_file(&file.path))
        {
            digest.update(format!("{} {}\0", file.blob, file.path));
        }
    }
    let dependencies = digest.finalize().iter().take(8).map(|byte| format!("{byte:02x}")).collect();
    Ok(Revision { tree: repo.tree_of(&commit)?, commit, dependencies })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diffs(files: &[(&str, &str)]) -> Vec<String> {
        let files =
            files.iter().map(|&(path, text)| FilePatch { path: path.into(), text: text.into() });
        split(files.collect(), 10).into_iter().map(|part| part.diff).collect()
    }

    #[test]
    fn when_in_doubt_a_line_is_new() {
        let run = |start, count| Lines { start, count };
        let shrunk = vec![Hunk { old: run(5, 3), new: run(5, 1) }];
        let new = |kind, hunks| new_lines(&FileChange { path: "a".into(), kind, hunks });
        assert_eq!(new(ChangeKind::Modified, shrunk.clone()), Some(vec![run(4, 3)]));
        assert_eq!(new(ChangeKind::Modified, Vec::new()), None);
        assert_eq!(new(ChangeKind::Renamed { from: "b".into() }, shrunk), None);
    }

    #[test]
    fn files_stay_whole_unless_one_fills_a_part() {
        assert_eq!(
            diffs(&[("a", "aaa\n"), ("b", "bbb\n"), ("c", "ccc\n")]),
            ["aaa\nbbb\n", "ccc\n"]
        );
        assert_eq!(diffs(&[("a", "111\n222\n333\n")]), ["111\n222\n", "[a, continued]\n333\n"]);
        assert_eq!(diffs(&[("a", "🦀🦀🦀🦀")]), ["🦀🦀🦀", "[a, continued]\n🦀"]);
    }
}
