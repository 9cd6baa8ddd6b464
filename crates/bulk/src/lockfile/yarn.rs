//! `yarn.lock`: Yarn 1's own syntax, and the YAML of later versions.

use std::collections::BTreeSet;

use serde_json::Value;

use super::npm::{is_plain_version, split_name, tarball_source};
use super::{Fields, Lockfile, Package, Source, into_object, parse_yaml, take_string};

/// Each name gets a copy of the entry, so this bounds the memory.
const MAX_NAMES_PER_ENTRY: usize = 8;

pub(super) fn read(text: &str) -> Option<Lockfile> {
    let is_yaml = text.lines().any(|line| line == "__metadata:");
    let mut entries = if is_yaml { parse_yaml(text)? } else { parse_version_1(text)? };
    let other_fields = entries.remove_entry("__metadata").into_iter().collect();
    let mut packages = Vec::new();
    for (descriptors, entry) in entries {
        let mut entry = into_object(entry)?;
        entry.insert("requested as".into(), descriptors.as_str().into());
        // One entry can resolve several names. Each is checked as a separate package.
        let names: Option<BTreeSet<_>> = descriptors
            .split(',')
            .map(|descriptor| Some(split_name(descriptor.trim())?.0))
            .collect();
        for name in names.filter(|names| names.len() <= MAX_NAMES_PER_ENTRY)? {
            packages.push(package(name, entry.clone(), is_yaml)?);
        }
    }
    Some(Lockfile { packages, other_fields })
}

fn package(name: &str, mut entry: Fields, is_yaml: bool) -> Option<Package> {
    let version = take_string(&mut entry, "version")?;
    let mut checksums = BTreeSet::new();
    let source = if is_yaml {
        checksums.extend(take_string(&mut entry, "checksum"));
        let resolution = take_string(&mut entry, "resolution")?;
        if is_plain_version(&version) && resolution == format!("{name}@npm:{version}") {
            Source::default()
        } else {
            Source::Direct(resolution)
        }
    } else {
        checksums.extend(take_string(&mut entry, "integrity"));
        match take_string(&mut entry, "resolved") {
            None => Source::Direct("a local path".into()),
            // After the `#` comes a checksum for an archive, or a commit for a git repository.
            Some(resolved) => match resolved.split_once('#') {
                Some((url, checksum)) if url.ends_with(".tgz") => {
                    checksums.insert(checksum.into());
                    tarball_source(url, name, &version)
                }
                _ => tarball_source(&resolved, name, &version),
            },
        }
    };
    Some(Package {
        name: name.into(),
        version,
        source,
        checksums,
        has_install_script: false,
        other_fields: entry,
    })
}

/// Accepts only the layout that Yarn writes, since Yarn might read any other in a different way.
fn parse_version_1(text: &str) -> Option<Fields> {
    let mut entries = Fields::new();
    // The keys of the objects that the current line is inside.
    let mut parents: Vec<String> = Vec::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let content = line.trim_start_matches("  ");
        let depth = (line.len() - content.len()) / 2;
        if depth > parents.len() || depth > 2 {
            return None;
        }
        parents.truncate(depth);
        let mut object = &mut entries;
        for key in &parents {
            object = object.get_mut(key)?.as_object_mut()?;
        }
        let replaced = if let Some(keys) = content.strip_suffix(':') {
            let keys: Vec<_> = keys.split(", ").map(unquote).collect::<Option<_>>()?;
            if depth > 0 && keys.len() > 1 {
                return None;
            }
            let key = keys.join(", ");
            parents.push(key.clone());
            object.insert(key, Value::Object(Fields::new()))
        } else {
            let (key, value) = content.split_once(' ')?;
            object.insert(unquote(key)?, unquote(value)?.into())
        };
        if replaced.is_some() {
            return None;
        }
    }
    (!entries.is_empty()).then_some(entries)
}

/// Reads a JSON string or a bare word.
fn unquote(token: &str) -> Option<String> {
    if token.starts_with('"') {
        return serde_json::from_str(token).ok();
    }
    let is_word = !token.is_empty() && !token.contains([' ', ',', ':', '"', '\r']);
    is_word.then(|| token.into())
}
