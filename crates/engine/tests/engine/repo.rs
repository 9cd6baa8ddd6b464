//! As much of git as the engine's steps need, in memory.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use rlctl_engine::{ChangeKind, FileChange, Hunk, Lines, Revision, Sha, SourceFile, TestEdits};

pub type Files = BTreeMap<String, Vec<String>>;

/// A file whose change makes `setup` run again.
pub const LOCKFILE: &str = "lock";

/// A test from before the branch, and one that the branch wrote.
pub const OLD_TEST: &str = "tests/old";
pub const BRANCH_TEST: &str = "tests/branch";

/// `a.rs` and `b.rs`, in which no two lines are alike.
pub fn files() -> Files {
    let file = |name: &str| (name.to_owned(), (1..=110).map(|n| format!("{name} {n}")).collect());
    [file("a.rs"), file("b.rs")].into()
}

/// Replaces a line, or adds one at the end.
pub fn put(files: &mut Files, path: &str, line: u32, text: &str) {
    let lines = files.entry(path.into()).or_default();
    match lines.get_mut(line.saturating_sub(1) as usize) {
        Some(old) => *old = text.into(),
        None => lines.push(text.into()),
    }
}

#[derive(Clone, Default, serde::Deserialize)]
pub struct Repo {
    commits: BTreeMap<Sha, (Files, Option<Sha>)>,
}

impl Repo {
    pub fn commit(&mut self, files: Files, parent: Option<&Sha>) -> Revision {
        let commit = digest(&self.commits.len());
        let dependencies = files.get(LOCKFILE).map(|lines| lines.concat()).unwrap_or_default();
        let revision = Revision { commit: commit.clone(), tree: digest(&files), dependencies };
        self.commits.insert(commit, (files, parent.cloned()));
        revision
    }

    pub fn files(&self, at: &Sha) -> &Files {
        &self.commits[at].0
    }

    /// The commit and all that came before it, newest first.
    pub fn history(&self, at: &Sha) -> Vec<Sha> {
        std::iter::successors(Some(at.clone()), |commit| self.commits[commit].1.clone()).collect()
    }

    /// A line `BROKEN` fails the check, and so does `needs X` unless some line is `X`.
    pub fn passes(&self, at: &Sha) -> bool {
        let lines = || self.files(at).values().flatten();
        let met = |need| lines().any(|line| line == need);
        lines().all(|line| line != "BROKEN" && line.strip_prefix("needs ").is_none_or(met))
    }

    /// The edits that `work` makes to [`OLD_TEST`] and [`BRANCH_TEST`], if any.
    pub fn test_edits(&mut self, start: &Sha, work: &Sha) -> Option<Box<TestEdits>> {
        let before = self.files(start).clone();
        let after = self.files(work).clone();
        let mut files = vec![OLD_TEST.to_owned(), BRANCH_TEST.to_owned()];
        files.retain(|path| before.get(path) != after.get(path));
        if files.is_empty() {
            return None;
        }
        let mut restored = |paths: &[&str]| {
            let mut files = after.clone();
            for path in paths {
                files.insert((*path).into(), before[*path].clone());
            }
            self.commit(files, Some(work))
        };
        let unedited = restored(&[OLD_TEST, BRANCH_TEST]);
        let with_allowed_edits = restored(&[OLD_TEST]);
        Some(Box::new(TestEdits { files, unedited, with_allowed_edits, added: Vec::new() }))
    }

    /// One hunk a file, from its first changed line to its last.
    pub fn changes(&self, from: &Sha, to: &Sha) -> Vec<FileChange> {
        let change = |(path, new): (&String, &Vec<String>)| {
            let old = self.files(from).get(path).map_or(&[][..], Vec::as_slice);
            let head = old.iter().zip(new).take_while(|(a, b)| a == b).count();
            let ends = old[head..].iter().rev().zip(new[head..].iter().rev());
            let tail = ends.take_while(|(a, b)| a == b).count();
            let run = |len: usize| {
                let count = (len - head - tail) as u32;
                Lines { start: head as u32 + count.min(1), count }
            };
            let hunks = vec![Hunk { old: run(old.len()), new: run(new.len()) }];
            let kind = if old.is_empty() { ChangeKind::Added } else { ChangeKind::Modified };
            (old != new).then(|| FileChange { path: path.clone(), kind, hunks })
        };
        self.files(to).iter().filter_map(change).collect()
    }

    /// Merges line by line. `None` on a conflict, or if nothing changes.
    pub fn cherry_pick(&mut self, candidate: &Sha, onto: &Sha) -> Option<Revision> {
        let (theirs, parent) = &self.commits[candidate];
        let before = self.files(parent.as_ref()?);
        let mut ours = self.files(onto).clone();
        let line = |files: &Files, path: &str, at: usize| files.get(path)?.get(at).cloned();
        for (path, lines) in theirs {
            for (at, new) in lines.iter().enumerate() {
                let old = before.get(path).and_then(|lines| lines.get(at));
                if old != Some(new) {
                    if line(&ours, path, at).as_ref() != old {
                        return None;
                    }
                    put(&mut ours, path, at as u32 + 1, new);
                }
            }
        }
        (ours != *self.files(onto)).then(|| self.commit(ours, Some(onto)))
    }

    pub fn read(
        &self,
        path: &str,
        at: &Sha,
        start: &Sha,
        since: Option<&Sha>,
    ) -> Option<SourceFile> {
        let lines = self.files(at).get(path)?;
        let differing = |other: &Sha| {
            let old = self.files(other).get(path);
            let numbered = lines.iter().enumerate();
            let new = numbered.filter(|(at, line)| old.and_then(|old| old.get(*at)) != Some(line));
            new.map(|(at, _)| Lines { start: at as u32 + 1, count: 1 }).collect()
        };
        Some(SourceFile {
            text: lines.join("\n"),
            written_by_fixes: differing(start),
            new_lines: since.map(differing),
        })
    }
}

fn digest(value: &impl Hash) -> Sha {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    Sha::parse(&format!("{:0<40x}", hasher.finish())).unwrap()
}
