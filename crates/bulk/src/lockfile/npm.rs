//! `package-lock.json` and `npm-shrinkwrap.json`, and the names and URLs of npm's registry.

use serde_json::Value;

use super::{Fields, Lockfile, Package, Source, into_object, take_object, take_string};

pub(super) fn read(mut file: Fields) -> Option<Lockfile> {
    file.get("lockfileVersion")?.as_u64()?;
    let mut packages = Vec::new();
    for (folder, entry) in take_object(&mut file, "packages")? {
        match folder.rsplit_once("node_modules/") {
            Some((_, name)) => packages.push(package(name, into_object(entry)?)),
            // The project itself, or one of its workspaces.
            None => {
                file.insert(format!("packages[{folder:?}]"), entry);
            }
        }
    }
    // Version 2 of the format has both lists, and which one counts depends on the version of npm.
    add_nested(take_object(&mut file, "dependencies")?, &mut packages)?;
    Some(Lockfile { packages, other_fields: file })
}

fn add_nested(dependencies: Fields, packages: &mut Vec<Package>) -> Option<()> {
    for (name, entry) in dependencies {
        let mut entry = into_object(entry)?;
        add_nested(take_object(&mut entry, "dependencies")?, packages)?;
        packages.push(package(&name, entry));
    }
    Some(())
}

fn package(name: &str, mut entry: Fields) -> Package {
    let version = take_string(&mut entry, "version").unwrap_or_default();
    let real_name = take_string(&mut entry, "name").filter(|real_name| real_name != name);
    let source = match (take_string(&mut entry, "resolved"), real_name) {
        (Some(url), _) => tarball_source(&url, name, &version),
        (None, Some(real_name)) => Source::Direct(format!("npm:{real_name}@{version}")),
        (None, None) if is_plain_version(&version) => Source::default(),
        (None, None) => Source::Direct(version.clone()),
    };
    Package {
        name: name.into(),
        version,
        source,
        checksums: take_string(&mut entry, "integrity").into_iter().collect(),
        has_install_script: take_flag(&mut entry, "hasInstallScript"),
        other_fields: entry,
    }
}

/// Removes a field, and returns whether it was set. Any value but `false` counts, since most values
/// are truthy in JavaScript.
pub(super) fn take_flag(entry: &mut Fields, name: &str) -> bool {
    entry.remove(name).is_some_and(|flag| flag != Value::Bool(false))
}

/// Whether this is a version number, and not a URL, a path or an alias in the place of one.
pub(super) fn is_plain_version(version: &str) -> bool {
    version.starts_with(|first: char| first.is_ascii_digit()) && !version.contains(['@', ':', '/'])
}

/// Splits `NAME@REST`. The name may start with an `@` of its own.
pub(super) fn split_name(descriptor: &str) -> Option<(&str, &str)> {
    let (at, _) = descriptor.match_indices('@').find(|(at, _)| *at > 0)?;
    Some((&descriptor[..at], &descriptor[at + 1..]))
}

/// A URL counts as a registry's only if it is the one for this very name and version. Otherwise the
/// usual host could serve any other package in its place.
pub(super) fn tarball_source(url: &str, name: &str, version: &str) -> Source {
    let unscoped_name = name.rsplit('/').next().unwrap_or(name);
    match url.strip_suffix(&format!("/{name}/-/{unscoped_name}-{version}.tgz")) {
        Some(registry) if registry.starts_with("http") && is_plain_version(version) => {
            Source::Registry(registry.into())
        }
        _ => Source::Direct(url.into()),
    }
}
