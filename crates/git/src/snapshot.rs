//! Working files as a tree.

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
    /// Records that: it is the user's doing.
    Follow,
    /// Leaves it out: an agent's commit in there exists in no repository that lasts.
    Pin,
}

impl Snapshot {
    /// Brings `index` in line with the files on disk.
    pub(crate) fn take(index: &ScratchIndex<'_>, submodules: Submodules) -> Result<Self> {
        let survey = Survey::take(index, submodules)?;
        index.remove(&survey.removed)?;
        index.add(&survey.changed)?;
        Ok(Self { tree: index.write_tree()?, left_out: names(survey.left_out) })
    }
}

/// How the files on disk differ from an index.
///
/// `git add --all` would not do: it fails on a nested repository without commits, turns any other
/// into a submodule, and says nothing of edits inside submodules.
#[derive(Default)]
pub(crate) struct Survey {
    /// What differs from HEAD, on disk or in the index.
    pub uncommitted: Vec<BString>,
    pub changed: Vec<BString>,
    pub removed: Vec<BString>,
    pub left_out: Vec<BString>,
    pub entries: Vec<IndexEntry>,
    /// Reported as modified, with the blob in the index; not yet believed.
    suspects: Vec<(BString, Sha)>,
}

impl Survey {
    pub fn take(index: &ScratchIndex<'_>, submodules: Submodules) -> Result<Self> {
        let mut survey = Self { entries: index.reveal()?, ..Self::default() };
        for record in records(&status(index, &["--ignore-submodules=none"])?) {
            survey.note(record, index, submodules)?;
        }
        survey.confirm_suspects(index)?;
        survey.note_unfilled_submodules(index);
        Ok(survey)
    }

    fn note(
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
                let present = files::exists(&index.site.root.join(path(name)));
                (name, if present { &mut self.changed } else { &mut self.removed })
            }
            [b'1', ..] => return self.note_tracked(record, submodules),
            [b'#', ..] => return Ok(()),
            _ => return Err(Error::Unexpected { expected: "a status" }),
        };
        list.push(name.into());
        self.uncommitted.push(name.into());
        Ok(())
    }

    fn note_tracked(&mut self, record: &[u8], submodules: Submodules) -> Result<()> {
        let [_, state, submodule, _, in_index, on_disk, _, blob, name] = fields(record)?;
        let in_index = Mode::parse(in_index)?;
        let on_disk = Mode::parse(on_disk)?;
        let name = BString::from(name);
        if state == b".M" && in_index == on_disk && on_disk.is_file() {
            self.suspects.push((name, sha(blob)?));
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

    /// A file committed before a `text` or `filter` attribute came to cover it shows as modified
    /// in a fresh checkout. If its bytes are the blob's, nobody has edited it.
    fn confirm_suspects(&mut self, index: &ScratchIndex<'_>) -> Result<()> {
        for suspects in std::mem::take(&mut self.suspects).chunks(PATHS_PER_COMMAND) {
            let hash = index.command("hash-object").args(["--no-filters", "--"]);
            let hashes = hash.args(suspects.iter().map(|(name, _)| path(name))).run()?;
            for ((name, blob), hash) in suspects.iter().zip(hashes.lines()) {
                if sha(hash)? != *blob {
                    self.changed.push(name.clone());
                    self.uncommitted.push(name.clone());
                }
            }
        }
        Ok(())
    }

    /// Git does not look into the folder of a submodule that is not checked out.
    fn note_unfilled_submodules(&mut self, index: &ScratchIndex<'_>) {
        for entry in self.entries.iter().filter(|entry| entry.mode == Mode::SUBMODULE) {
            let dir = index.site.root.join(path(&entry.path));
            if !files::exists(&dir.join(".git")) && files::children(&dir).next().is_some() {
                self.left_out.push(entry.path.clone());
            }
        }
    }
}

/// True only if HEAD is `commit`, and neither the index nor the files differ from it.
pub(crate) fn is_untouched(index: &ScratchIndex<'_>, commit: &Sha) -> bool {
    let head = format!("# branch.oid {commit}");
    status(index, &["--branch", "--no-ahead-behind"]).is_ok_and(|output| {
        records(&output).all(|record| record.starts_with(b"#"))
            && records(&output).any(|record| record == head.as_bytes())
    })
}

pub(crate) fn ignored(index: &ScratchIndex<'_>) -> Result<Vec<String>> {
    let args = ["--ignore-submodules=all", "--untracked-files=normal", "--ignored=traditional"];
    let output = status(index, &args)?;
    Ok(names(records(&output).filter_map(|r| r.strip_prefix(b"! ")).map(Into::into).collect()))
}

fn status(index: &ScratchIndex<'_>, args: &[&str]) -> Result<Vec<u8>> {
    // As a setting, unlike as an option, it also reaches the commands that git runs in submodules.
    let status = index.command("status").config(["status.showUntrackedFiles=all"]);
    status.args(["--porcelain=v2", "-z", "--no-renames"]).args(args).run()
}
