//! Checks a package of the new lockfile against the old lockfile's packages of the same name.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::fields::changed_fields;
use super::{Fields, Package, Source};
use crate::text::{clip, join_truncated};

/// What the old file says about all packages of one name.
#[derive(Default)]
pub(super) struct History<'a> {
    versions: BTreeMap<&'a str, Release<'a>>,
    direct_sources: BTreeSet<&'a Source>,
    registries: BTreeSet<&'a Source>,
    had_checksum: bool,
    had_install_script: bool,
}

/// What the old file says about one version, for which it may have several entries.
#[derive(Default)]
struct Release<'a> {
    sources: BTreeSet<&'a Source>,
    checksums: BTreeSet<&'a String>,
    had_install_script: bool,
    had_entry_without_checksum: bool,
    /// By their JSON text.
    other_fields: BTreeMap<String, &'a Fields>,
}

impl<'a> History<'a> {
    pub fn of(packages: impl Iterator<Item = &'a Package>) -> Self {
        let mut history = Self::default();
        for package in packages {
            match package.source {
                Source::Registry(_) => history.registries.insert(&package.source),
                Source::Direct(_) => history.direct_sources.insert(&package.source),
            };
            history.had_checksum |= !package.checksums.is_empty();
            history.had_install_script |= package.has_install_script;

            let release = history.versions.entry(&package.version).or_default();
            release.sources.insert(&package.source);
            release.checksums.extend(&package.checksums);
            release.had_install_script |= package.has_install_script;
            release.had_entry_without_checksum |= package.checksums.is_empty();
            release.other_fields.insert(json(&package.other_fields), &package.other_fields);
        }
        history
    }

    /// The warnings about one entry of the new file. `usual` is the most used registry.
    pub fn warnings(&self, package: &Package, usual: Option<&Source>) -> Vec<String> {
        let mut warnings = Vec::new();
        let source = &package.source;
        let location = clip(source.location());
        let has_checksum = !package.checksums.is_empty();
        let mut had_install_script = self.had_install_script;

        if let Some(release) = self.versions.get(package.version.as_str()) {
            had_install_script = release.had_install_script;
            if let Some(old) = release.sources.first().filter(|_| !release.sources.contains(source))
            {
                let old = clip(old.location());
                warnings.push(format!("same version, but from {location} instead of {old}"));
            }
            if package.checksums.iter().any(|checksum| !release.checksums.contains(checksum)) {
                warnings.push("same version, but a different checksum".into());
            } else if !has_checksum && !release.had_entry_without_checksum {
                warnings.push("no longer has a checksum".into());
            }
        } else {
            // A private package that now comes from the usual, public registry is suspect too.
            let left_its_registry =
                !self.registries.is_empty() && !self.registries.contains(source);
            // A workspace's own package gets new versions in the same folder.
            let is_unusual = Some(source) != usual && !self.direct_sources.contains(source);
            if is_unusual || left_its_registry {
                warnings.push(format!("comes from {location}"));
            }
            if !has_checksum && self.had_checksum {
                warnings.push("no longer has a checksum".into());
            }
        }
        if package.has_install_script && !had_install_script {
            warnings.push("runs code when it is installed".into());
        }
        warnings
    }

    /// The other fields that changed, if the version did not.
    pub fn edits(&self, package: &Package) -> Option<String> {
        let known = &self.versions.get(package.version.as_str())?.other_fields;
        if known.contains_key(&json(&package.other_fields)) {
            return None;
        }
        let fields = changed_fields(known.values().next()?, &package.other_fields);
        (!fields.is_empty()).then(|| join_truncated(fields, "; "))
    }
}

fn json(fields: &Fields) -> String {
    Value::Object(fields.clone()).to_string()
}
