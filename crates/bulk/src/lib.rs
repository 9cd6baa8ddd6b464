//! Decides whether a changed file is machine-written bulk, and writes a summary to show in place of
//! its patch.
//!
//! The author of a change chooses its file names and contents, so a name alone never makes a file
//! bulk. Whenever a file is not what its name says, there is no summary and the patch is shown.

mod lockfile;
mod minified;
mod notebook;
mod text;

/// A smaller patch is always shown whole.
pub const MIN_PATCH_BYTES: usize = 2 << 10;

/// Why all or part of a patch is not shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bulk {
    Lockfile,
    Generated,
    Vendored,
    Minified,
    NotebookOutputs,
}

/// What the `.gitattributes` files of the base commit say about a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Generated,
    Vendored,
}

/// A regular file, before or after a change.
#[derive(Clone, Copy, Debug)]
pub struct File<'a> {
    pub path: &'a str,
    pub mark: Option<Mark>,
    /// May be left empty unless [`needs_content`] is true of the path.
    pub content: &'a [u8],
}

/// The change to one file.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    /// `None` if the file was added.
    pub old: Option<File<'a>>,
    /// `None` if the file was deleted.
    pub new: Option<File<'a>>,
    /// The unified diff, headers included.
    pub patch: &'a str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    pub bulk: Bulk,
    /// The patch's headers, a notice in square brackets of what is not shown, and then the details.
    pub text: String,
}

/// Whether [`summarize`] may look at the content of a file with this path.
pub fn needs_content(path: &str) -> bool {
    Kind::of(path, None).is_some()
}

/// `None` if the patch must be shown whole.
pub fn summarize(change: &Change<'_>) -> Option<Summary> {
    if change.patch.len() < MIN_PATCH_BYTES {
        return None;
    }
    let file = change.new.or(change.old)?;
    let kind = Kind::of(file.path, file.mark)?;
    let renamed_from = change.old.filter(|old| old.path != file.path);
    if renamed_from.is_some_and(|old| !kind.describes(old)) {
        return None;
    }

    let (headers, hunks) = change.patch.split_at(change.patch.find("\n@@ ")? + 1);
    let Description { notice, details } = match kind {
        Kind::Lockfile(format) => lockfile::describe(format, change)?,
        Kind::Notebook => notebook::describe(change)?,
        Kind::Marked(mark) => describe_marked(mark, hunks),
        Kind::Minified => minified::describe(hunks)?,
    };
    let where_to_read = match change.new {
        Some(_) => "The file can be read in the checkout.",
        None => "The file was deleted, so it is not in the checkout.",
    };
    let text = format!("{headers}[{notice} {where_to_read}]\n{details}");
    (text.len() < change.patch.len()).then_some(Summary { bulk: kind.bulk(), text })
}

/// The part of a summary that depends on the kind of file.
struct Description {
    /// Sentences that say what is not shown.
    notice: String,
    /// Whole lines.
    details: String,
}

/// The kind of bulk that a file may be, based only on its path and mark.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Lockfile(lockfile::Format),
    Notebook,
    Marked(Mark),
    Minified,
}

impl Kind {
    fn of(path: &str, mark: Option<Mark>) -> Option<Self> {
        let name = path.rsplit('/').next()?;
        // `.gitattributes` controls what later diffs omit, so it is shown even in a marked folder.
        if name == ".gitattributes" {
            return None;
        }
        // Projects often mark lockfiles and notebooks. That must not hide their sources and code.
        if let Some(format) = lockfile::Format::named(name) {
            Some(Self::Lockfile(format))
        } else if name.ends_with(".ipynb") {
            Some(Self::Notebook)
        } else if let Some(mark) = mark {
            Some(Self::Marked(mark))
        } else {
            minified::has_minified_name(name).then_some(Self::Minified)
        }
    }

    /// Whether `file` is this kind of bulk too.
    fn describes(self, file: File<'_>) -> bool {
        match (self, Self::of(file.path, file.mark)) {
            (Self::Marked(_), Some(Self::Marked(_))) => true,
            (Self::Minified, Some(Self::Minified)) => minified::has_long_line(file.content),
            (_, other) => other == Some(self),
        }
    }

    fn bulk(self) -> Bulk {
        match self {
            Self::Lockfile(_) => Bulk::Lockfile,
            Self::Notebook => Bulk::NotebookOutputs,
            Self::Marked(Mark::Generated) => Bulk::Generated,
            Self::Marked(Mark::Vendored) => Bulk::Vendored,
            Self::Minified => Bulk::Minified,
        }
    }
}

fn describe_marked(mark: Mark, hunks: &str) -> Description {
    let word = match mark {
        Mark::Generated => "generated",
        Mark::Vendored => "vendored",
    };
    let count = |sign: char| hunks.lines().filter(|line| line.starts_with(sign)).count();
    Description {
        notice: format!("The patch is not shown, because the base marks this file as {word}."),
        details: format!("Lines added: {}. Lines removed: {}.\n", count('+'), count('-')),
    }
}
