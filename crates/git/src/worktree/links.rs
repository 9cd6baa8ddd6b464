//! Finds symbolic links that point outside the repository.

use std::path::{Component, Path};

use rlctl_engine::Sha;

use crate::command::{path, text};
use crate::tree::Mode;
use crate::{Repo, Result};

const LINK: Mode = Mode(0o120_000);

impl Repo {
    /// The links that `to` adds or changes, and that lead out of the repository.
    pub fn new_links_to_outside(&self, from: &Sha, to: &Sha) -> Result<Vec<String>> {
        let mut links = Vec::new();
        for pair in self.pairs(from, to)? {
            if let Some((LINK, blob)) = &pair.new {
                let target = self.command("cat-file").args(["blob", blob.as_str()]).run()?;
                if leads_outside(path(&pair.path), path(&target)) {
                    links.push(text(&pair.path));
                }
            }
        }
        Ok(links)
    }
}

fn leads_outside(link: &Path, target: &Path) -> bool {
    let mut depth = link.components().count().saturating_sub(1);
    for part in target.components() {
        match part {
            Component::CurDir => {}
            Component::Normal(_) => depth += 1,
            Component::ParentDir if depth > 0 => depth -= 1,
            Component::ParentDir | Component::RootDir | Component::Prefix(_) => return true,
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_leads_outside_if_it_is_absolute_or_climbs_past_the_root() {
        let cases = [
            ("a", "b/c", false),
            ("src/a", "../b", false),
            ("a", "../b", true),
            ("src/a", "../../repo/b", true),
            ("src/a", "/tmp/b", true),
        ];
        for (link, target, expected) in cases {
            assert_eq!(leads_outside(link.as_ref(), target.as_ref()), expected, "{link} {target}");
        }
    }
}
