//! The steps that only read the repository.

use std::collections::BTreeMap;

use rlctl_engine::{
    ChangeKind, DiffRange, DiffSizes, FileChange, Fix, Hunk, Lines, Output, Sha, SourceFile,
};
use rlctl_git::Repo;

use super::{Context, StepTask};
use crate::Result;
use crate::diff::{Diff, MAX_FILE_BYTES, Part};

/// The most file content that one `Read` step returns.
const MAX_SOURCES_BYTES: usize = 32 << 20;

impl StepTask {
    /// The diff of `range` up to `commit`, split into parts that each fit a prompt. Returns no
    /// parts if the diff from the base to `commit` is empty.
    pub(super) fn parts(&self, commit: &Sha, range: &DiffRange) -> Result<Vec<Part>> {
        let spec = &self.context.spec;
        let whole = self.context.diff(commit)?;
        let Some(since) = range.since.as_ref().filter(|_| !whole.is_empty()) else {
            return Ok(whole.parts(range.max_part_bytes));
        };
        // The loop's own fixes are reviewed even in excluded files.
        let exclude =
            if self.fixes_after(since).is_some() { &[][..] } else { &spec.settings.exclude };
        let new_part =
            Diff::new(self.context.repo()?, &spec.target.base.commit, since, commit, exclude)?;
        if new_part.is_empty() {
            // The fixes have no text diff, as with a binary file. The reviewer can still check the
            // finding.
            return Ok(vec![Part::default()]);
        }
        Ok(new_part.parts(range.max_part_bytes))
    }

    /// The fixes that lead from `commit` to the head. `None` if more than fixes has changed since.
    pub(super) fn fixes_after(&self, commit: &Sha) -> Option<&[Fix]> {
        let fixes = &self.history.fixes;
        match fixes.iter().position(|fix| fix.revision.commit == *commit) {
            Some(index) => Some(&fixes[index + 1..]),
            None => (*commit == self.context.spec.target.start.commit).then_some(fixes),
        }
    }
}

pub(super) fn measure_diffs(task: &StepTask, at: &Sha, ranges: &[DiffRange]) -> Result<Output> {
    let sizes = |range: &DiffRange| -> Result<Vec<u64>> {
        let parts = task.parts(at, range)?;
        Ok(parts.iter().map(|part| part.text.len() as u64).collect())
    };
    let part_bytes = ranges.iter().map(sizes).collect::<Result<_>>()?;
    Ok(Output::DiffSizes(DiffSizes {
        part_bytes,
        left_out: task.context.diff(at)?.left_out.clone(),
    }))
}

pub(super) fn read(
    context: &Context,
    at: &Sha,
    paths: &[String],
    since: Option<&Sha>,
) -> Result<Output> {
    let repo = context.repo()?;
    let mut sources = BTreeMap::new();
    let mut bytes_left = MAX_SOURCES_BYTES;
    for path in paths {
        if let Some(text) = text(repo, at, path)?.filter(|text| text.len() <= bytes_left) {
            bytes_left -= text.len();
            sources.insert(path.clone(), SourceFile { text, ..SourceFile::default() });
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
    // If git has discarded that commit, every line counts as new.
    let new = since.and_then(|commit| changed_since(commit).ok());
    for (path, source) in &mut sources {
        source.written_by_fixes =
            own.get(path).iter().flat_map(|change| &change.hunks).map(|hunk| hunk.new).collect();
        source.new_lines =
            new.as_ref().and_then(|new| new.get(path).map_or(Some(Vec::new()), new_lines));
    }
    Ok(Output::Sources(sources))
}

/// Returns `None` if any line may be new: git gives no hunks for a file with a NUL, and a renamed
/// file may have been excluded from review under its old name.
fn new_lines(change: &FileChange) -> Option<Vec<Lines>> {
    // A hunk that replaces lines with fewer lines also deletes code, so count one line on each side
    // of it as changed.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn when_in_doubt_a_line_is_new() {
        let run = |start, count| Lines { start, count };
        let shrunk = vec![Hunk { old: run(5, 3), new: run(5, 1) }];
        let new = |kind, hunks| new_lines(&FileChange { path: "a".into(), kind, hunks });
        assert_eq!(new(ChangeKind::Modified, shrunk.clone()), Some(vec![run(4, 3)]));
        assert_eq!(new(ChangeKind::Modified, Vec::new()), None);
        assert_eq!(new(ChangeKind::Renamed { from: "b".into() }, shrunk), None);
    }
}
