//! Takes a snapshot of the working files as a git tree.

use bstr::{BString, ByteSlice};
use rlctl_engine::Sha;

use crate::command::{fields, names, path, records, sha};
use crate::index::{IndexEntry, ScratchIndex};
use crate::tree::Mode;
use crate::{Error, Result, files};

/// Few enough for any system's limit on arguments.
const PATHS_PER_COMMAND: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub tree: Sha,
    /// Nested repositories, and submodules with changes that `tree` does not hold.
    pub left_out: Vec<String>,
}

/// What a snapshot does with a submodule that is at another commit, or gone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Submodules {
    /// Records the change. Used in the user's checkout.
    Follow,
    /// Keeps the old commit. Used in rlctl's worktrees, whose submodules are temporary.
    Pin,
}

impl Snapshot {
    /// Brings `index` in line with the files on disk.
    pub(crate) fn take(index: &ScratchIndex<'_>, submodules: Submodules) -> Result<Self> {
        let status = WorkdirStatus::take(index, submodules)?;
        index.remove(&status.removed)?;
        index.add(&status.changed)?;
        Ok(Self { tree: index.write_tree()?, left_out: names(status.left_out) })
    }
}

/// How the files on disk differ from an index.
///
/// `git add --all` would not do: it fails on a nested repository without commits, turns any other
/// into a submodule, and says nothing of edits inside submodules.
#[derive(Default)]
pub(crate) struct WorkdirStatus {
    /// What differs from HEAD, on disk or in the index.
    pub uncommitted: Vec<BString>,
    pub changed: Vec<BString>,
    pub removed: Vec<BString>,
    pub left_out: Vec<BString>,
    pub entries: Vec<IndexEntry>,
    /// Files that git reports as modified, with their blobs in the index. Not yet verified.
    maybe_modified: Vec<(BString, Sha)>,
}

impl WorkdirStatus {
    pub fn take(index: &ScratchIndex<'_>, submodules: Submodules) -> Result<Self> {
        let mut status = Self { entries: index.list_and_clear_flags()?, ..Self::default() };
        for record in records(&run_status(index, &["--ignore-submodules=none"])?) {
            status.add_record(record, index, submodules)?;
        }
        status.confirm_modified(index)?;
        status.add_uninitialized_submodules(index);
        Ok(status)
    }

    fn add_record(
        &mut self,
        record: &[u8],
        index: &ScratchIndex<'_>,
        submodules: Submodules,
    ) -> Result<()> {
        let (name, list) = match record {
            [b'?', b' ', name @ .., b'/'] => (name, &mut self.left_out),
            [b'?', b' ', name @ ..] => (name, &mut self.changed),
            [b'u', ..] => {
                let [.., name] = fields::<11>(record)?;
                let present = files::exists(&index.workdir.root.join(path(name)));
                (name, if present { &mut self.changed } else { &mut self.removed })
            }
            [b'1', ..] => return self.add_tracked_record(record, submodules),
            [b'#', ..] => return Ok(()),
            _ => return Err(Error::Unexpected { expected: "a status" }),
        };
        list.push(name.into());
        self.uncommitted.push(name.into());
        Ok(())
    }

    fn add_tracked_record(&mut self, record: &[u8], submodules: Submodules) -> Result<()> {
        let [_, state, submodule, _, in_index, on_disk, _, blob, name] = fields(record)?;
        let in_index = Mode::parse(in_index)?;
        let on_disk = Mode::parse(on_disk)?;
        let name = BString::from(name);
        if state == b".M" && in_index == on_disk && on_disk.is_file() {
            self.maybe_modified.push((name, sha(blob)?));
            return Ok(());
        }
        self.uncommitted.push(name.clone());
        if state.ends_with(b".") {
            return Ok(());
        }
        match (in_index, on_disk) {
            (Mode::SUBMODULE, _) if submodules == Submodules::Pin => self.left_out.push(name),
            (_, Mode::ABSENT) => self.removed.push(name),
            (Mode::SUBMODULE, Mode::SUBMODULE) => {
                // `S<c><m><u>`: another commit, modified files, untracked files.
                if submodule.starts_with(b"SC") {
                    self.changed.push(name.clone());
                }
                if !submodule.ends_with(b"..") {
                    self.left_out.push(name);
                }
            }
            (_, Mode::SUBMODULE) => {
                self.removed.push(name.clone());
                self.left_out.push(name);
            }
            _ => self.changed.push(name),
        }
        Ok(())
    }

    /// A file that was committed before a `text` or `filter` attribute applied to it shows as
    /// modified in a fresh checkout. If its bytes equal the blob's, nobody has edited it.
    fn confirm_modified(&mut self, index: &ScratchIndex<'_>) -> Result<()> {
        for batch in std::mem::take(&mut self.maybe_modified).chunks(PATHS_PER_COMMAND) {
            let hash = index.command("hash-object").args(["--no-filters", "--"]);
            let hashes = hash.args(batch.iter().map(|(name, _)| path(name))).run()?;
            for ((name, blob), hash) in batch.iter().zip(hashes.lines()) {
                if sha(hash)? != *blob {
                    self.changed.push(name.clone());
                    self.uncommitted.push(name.clone());
                }
            }
        }
        Ok(())
    }

    /// Git does not look into the folder of a submodule that is not checked out.
    fn add_uninitialized_submodules(&mut self, index: &ScratchIndex<'_>) {
        for entry in self.entries.iter().filter(|entry| entry.mode == Mode::SUBMODULE) {
            let dir = index.workdir.root.join(path(&entry.path));
            if !files::exists(&dir.join(".git")) && files::children(&dir).next().is_some() {
                self.left_out.push(entry.path.clone());
            }
        }
    }
}

/// True only if HEAD is `commit`, and neither the index nor the files differ from it.
pub(crate) fn is_untouched(index: &ScratchIndex<'_>, commit: &Sha) -> bool {
    let head = format!("# branch.oid {commit}");
    run_status(index, &["--branch", "--no-ahead-behind"]).is_ok_and(|output| {
        records(&output).all(|record| record.starts_with(b"#"))
            && records(&output).any(|record| record == head.as_bytes())
    })
}

pub(crate) fn ignored(index: &ScratchIndex<'_>) -> Result<Vec<String>> {
    let args = ["--ignore-submodules=all", "--untracked-files=normal", "--ignored=traditional"];
    let output = run_status(index, &args)?;
    Ok(names(records(&output).filter_map(|r| r.strip_prefix(b"! ")).map(Into::into).collect()))
}

fn run_status(index: &ScratchIndex<'_>, args: &[&str]) -> Result<Vec<u8>> {
    // Unlike an option, a setting also reaches the commands that git runs in submodules.
    let command = index.command("status").config(["status.showUntrackedFiles=all"]);
    command.args(["--porcelain=v2", "-z", "--no-renames"]).args(args).run()
}
