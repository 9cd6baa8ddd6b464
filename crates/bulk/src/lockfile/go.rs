//! `go.sum`, whose lines are `MODULE VERSION h1:HASH`.

use std::collections::{BTreeMap, BTreeSet};

use super::{Lockfile, Package};

pub(super) fn read(text: &str) -> Option<Lockfile> {
    // Go accepts a module that matches any of its lines, so a repeated line adds a checksum.
    let mut modules: BTreeMap<_, BTreeSet<String>> = BTreeMap::new();
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let words: Vec<_> = line.split_whitespace().collect();
        let [name, version, checksum] = words[..] else { return None };
        if !version.starts_with('v') || !checksum.starts_with("h1:") {
            return None;
        }
        modules.entry((name, version)).or_default().insert(checksum.into());
    }
    let packages = modules.into_iter().map(|((name, version), checksums)| Package {
        name: name.into(),
        version: version.into(),
        checksums,
        ..Package::default()
    });
    Some(Lockfile { packages: packages.collect(), ..Lockfile::default() })
}
