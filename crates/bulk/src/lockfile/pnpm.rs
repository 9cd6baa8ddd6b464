//! `pnpm-lock.yaml`, from version 6 of the format.

use std::collections::BTreeMap;

use serde_json::Value;

use super::npm::{is_plain_version, split_name, take_flag, tarball_source};
use super::{Fields, Lockfile, Package, Source, into_object, take_object, take_string};

const DEPENDENCY_LISTS: [&str; 3] = ["dependencies", "devDependencies", "optionalDependencies"];

pub(super) fn read(mut file: Fields) -> Option<Lockfile> {
    // Earlier versions write this as a number, and name their packages in another way.
    file.get("lockfileVersion")?.as_str()?;
    let mut aliases = aliases_in(&file);
    for section in ["importers", "packages", "snapshots"] {
        let entries = file.get(section).and_then(Value::as_object).into_iter().flatten();
        aliases.extend(entries.filter_map(|(_, entry)| entry.as_object()).flat_map(aliases_in));
    }

    let mut packages = BTreeMap::new();
    for (key, entry) in take_object(&mut file, "packages")? {
        packages.insert(key.clone(), package(&key, into_object(entry)?)?);
    }
    // A snapshot lists the dependencies of a package, for one choice of its peers.
    for (key, snapshot) in take_object(&mut file, "snapshots")? {
        packages.get_mut(without_peers(&key))?.other_fields.insert(key, snapshot);
    }
    Some(Lockfile { packages: packages.into_values().chain(aliases).collect(), other_fields: file })
}

fn package(key: &str, mut entry: Fields) -> Option<Package> {
    let key = without_peers(key.trim_start_matches('/'));
    let (name, version) = split_name(key).unwrap_or((key, ""));
    let mut resolution = into_object(entry.remove("resolution")?)?;
    let checksums = take_string(&mut resolution, "integrity").into_iter().collect();
    // If present, these two fields override the name and version in the key.
    resolution.extend(entry.remove_entry("name"));
    resolution.extend(entry.remove_entry("version"));
    let source = match resolution.get("tarball").and_then(Value::as_str) {
        Some(url) if resolution.len() == 1 => tarball_source(url, name, version),
        None if resolution.is_empty() => Source::default(),
        _ => Source::from_fields(resolution),
    };
    Some(Package {
        name: name.into(),
        version: version.into(),
        source,
        checksums,
        has_install_script: take_flag(&mut entry, "requiresBuild"),
        other_fields: entry,
    })
}

/// The dependencies that lead to a folder, a URL or a package with another name.
fn aliases_in(entry: &Fields) -> Vec<Package> {
    let lists = DEPENDENCY_LISTS.iter().filter_map(|list| entry.get(*list)?.as_object());
    let mut aliases = Vec::new();
    for (name, target) in lists.flatten() {
        let target = target.get("version").unwrap_or(target).as_str().map(without_peers);
        if let Some(target) = target.filter(|target| !is_plain_version(target)) {
            let source = Source::Direct(target.into());
            aliases.push(Package { name: name.clone(), source, ..Package::default() });
        }
    }
    aliases
}

/// Removes a peer suffix such as `(react@18.0.0)`.
fn without_peers(key: &str) -> &str {
    key.split('(').next().unwrap_or(key)
}
