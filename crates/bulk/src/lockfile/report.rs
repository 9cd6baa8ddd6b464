//! Says how two lockfiles differ, starting with what a reviewer must check.

use std::collections::{BTreeMap, BTreeSet};

use super::fields::changed_fields;
use super::history::History;
use super::{Lockfile, Package, Source};
use crate::text::{clip, join_truncated};

/// The most lines in each list. Warnings have no limit, or harmless ones could crowd out another.
const MAX_LISTED: usize = 60;

/// The entries of a lockfile, by name and then by version.
type Index<'a> = BTreeMap<&'a str, Versions<'a>>;
type Versions<'a> = BTreeMap<&'a str, Vec<&'a Package>>;

pub(super) fn compare(old: &Lockfile, new: &Lockfile) -> String {
    // Taken from the old file, so a change cannot make its own host the usual one by using it a
    // lot.
    let usual = most_used_registry(old).or_else(|| most_used_registry(new));
    let old_index = index(old);
    let new_index = index(new);

    let mut warnings = Vec::new();
    let mut added = Vec::new();
    let mut changed = Vec::new();
    let mut edited = Vec::new();
    for (name, versions) in &new_index {
        let old_versions = old_index.get(name);
        let before =
            History::of(old_versions.into_iter().flat_map(BTreeMap::values).flatten().copied());
        for package in versions.values().flatten() {
            let label = label(package);
            let package_warnings = before.warnings(package, usual);
            warnings.extend(package_warnings.iter().map(|warning| format!("{label}: {warning}")));
            edited.extend(before.edits(package).map(|edits| format!("{label}: {edits}")));
        }
        match old_versions {
            None => added.push(format!("{} {}", clip(name), list_versions(versions))),
            Some(old_versions) if !old_versions.keys().eq(versions.keys()) => {
                let from = list_versions(old_versions);
                changed.push(format!("{} {from} -> {}", clip(name), list_versions(versions)));
            }
            Some(_) => {}
        }
    }
    let removed = old_index.iter().filter(|(name, _)| !new_index.contains_key(*name));
    let removed =
        removed.map(|(name, versions)| format!("{} {}", clip(name), list_versions(versions)));

    let mut report = list("Check these first", warnings, usize::MAX);
    if let Some(usual) = usual {
        report.push_str(&format!("Usual source: {}\n", clip(usual.location())));
    }
    let outside = changed_fields(&old.other_fields, &new.other_fields);
    report.push_str(&list("Added", added, MAX_LISTED));
    report.push_str(&list("Removed", removed.collect(), MAX_LISTED));
    report.push_str(&list("Changed version", changed, MAX_LISTED));
    report.push_str(&list("Same version with other fields changed", edited, MAX_LISTED));
    report.push_str(&list("Changed outside the packages", outside, MAX_LISTED));
    let count = |index: &Index| index.values().map(BTreeMap::len).sum::<usize>();
    report + &format!("Packages: {} before, {} after.\n", count(&old_index), count(&new_index))
}

fn index(lockfile: &Lockfile) -> Index<'_> {
    let mut index = Index::new();
    for package in &lockfile.packages {
        index.entry(&package.name).or_default().entry(&package.version).or_default().push(package);
    }
    index
}

fn most_used_registry(lockfile: &Lockfile) -> Option<&Source> {
    let mut counts: BTreeMap<&Source, usize> = BTreeMap::new();
    for package in &lockfile.packages {
        if matches!(package.source, Source::Registry(_)) {
            *counts.entry(&package.source).or_default() += 1;
        }
    }
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(source, _)| source)
}

fn label(package: &Package) -> String {
    format!("{} {}", clip(&package.name), show_version(&package.version))
}

fn show_version(version: &str) -> String {
    if version.is_empty() { "(no version)".into() } else { clip(version) }
}

fn list_versions(versions: &Versions) -> String {
    join_truncated(versions.keys().map(|version| show_version(version)).collect(), ", ")
}

/// A heading and its lines, sorted and each once. Empty if there are no lines.
fn list(heading: &str, lines: Vec<String>, limit: usize) -> String {
    let lines = BTreeSet::from_iter(lines);
    if lines.is_empty() {
        return String::new();
    }
    let mut text = format!("{heading} ({}):\n", lines.len());
    for line in lines.iter().take(limit) {
        text.push_str(&format!("  {line}\n"));
    }
    if lines.len() > limit {
        text.push_str(&format!("  and {} more\n", lines.len() - limit));
    }
    text
}
