//! The instructions that people write for coding agents: CLAUDE.md, AGENTS.md and the like.
//!
//! A run is kept from loading the branch's versions, with which a change could instruct its own
//! reviewer. So rlctl finds the files that the CLIs would have loaded, and puts them in the prompt.

mod search;
mod sources;

use std::collections::HashSet;

use rlctl_agents::{Document, Kind};
use rlctl_engine::Role;
use rlctl_protocol::review::sha256;

pub(crate) use self::search::Search;

/// For all files together: about 24,000 tokens.
const MAX_BYTES: usize = 96 << 10;
const CUT_MARK: &str = "[The rest of this file is cut for its length.]\n";

/// The files that apply to one change.
#[derive(Clone, Debug, Default)]
pub struct Conventions {
    /// The more general ones first.
    pub files: Vec<Convention>,
    /// Each file that applies and is not used, with the reason.
    pub left_out: Vec<(String, String)>,
    /// The base's files that are about other parts of the project.
    pub elsewhere: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Convention {
    /// From the repository's root if the file is in the base, and absolute otherwise.
    pub path: String,
    pub readers: Readers,
    pub is_cut: bool,
    text: String,
}

/// Who is given a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readers {
    Everyone,
    /// The roles that may not edit.
    Reviewers,
    /// The file is the user's own, so it goes to no other vendor than the one it was written for.
    Agent(Kind),
}

impl Conventions {
    /// What a run is given. A text that is in two files, as with a link, is given once.
    pub fn for_run(&self, role: Role, agent: Kind) -> Vec<Document> {
        let is_given = |file: &&Convention| match file.readers {
            Readers::Everyone => true,
            Readers::Reviewers => !role.may_edit(),
            Readers::Agent(kind) => kind == agent,
        };
        let mut seen = HashSet::new();
        let files = self.files.iter().filter(is_given).filter(|file| seen.insert(&file.text));
        files.map(|file| Document { path: file.path.clone(), text: file.text.clone() }).collect()
    }

    /// Changes whenever a text does. Empty if there are no files.
    pub(crate) fn digest(&self) -> String {
        let texts: Vec<_> = self.files.iter().map(|file| file.text.as_str()).collect();
        if texts.is_empty() { String::new() } else { sha256(texts.join("\0")) }
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let cut = self.files.iter().filter(|file| file.is_cut).map(|file| {
            format!(
                "agents get only the start of {}, since all their instructions together are \
                 limited to {} KiB",
                file.path,
                MAX_BYTES >> 10
            )
        });
        let left_out =
            self.left_out.iter().map(|(path, why)| format!("agents do not get {path}: {why}"));
        cut.chain(left_out).collect()
    }

    /// Cuts the longest files until all fit, so that one long file cannot push out the others.
    fn fit(&mut self) {
        let distinct: HashSet<_> = self.files.iter().map(|file| &file.text).collect();
        let limit = limit_per_file(distinct.iter().map(|text| text.len()).collect());
        for file in self.files.iter_mut().filter(|file| file.text.len() > limit) {
            let end = (0..=limit).rfind(|&end| file.text.is_char_boundary(end));
            file.text.truncate(end.unwrap_or_default());
            file.text += "\n";
            file.text += CUT_MARK;
            file.is_cut = true;
        }
    }
}

/// The highest limit on each file's size with which their total is at most [`MAX_BYTES`].
fn limit_per_file(mut sizes: Vec<usize>) -> usize {
    sizes.sort_unstable();
    let mut room = MAX_BYTES;
    for (index, &size) in sizes.iter().enumerate() {
        let share = room / (sizes.len() - index);
        if size > share {
            return share;
        }
        room -= size;
    }
    MAX_BYTES
}
