//! `Gemfile.lock`: sections with a heading in capitals and indented lines.

use std::collections::{BTreeMap, BTreeSet};

use super::{Lockfile, MAX_SHARED_SOURCE_BYTES, Package, Source};

pub(super) fn read(text: &str) -> Option<Lockfile> {
    let mut sections: Vec<(&str, Vec<&str>)> = Vec::new();
    for line in text.lines().filter(|line| !line.is_empty()) {
        match line.strip_prefix("  ") {
            Some(content) => sections.last_mut()?.1.push(content),
            None => sections.push((line, Vec::new())),
        }
    }

    let mut lockfile = Lockfile::default();
    let mut checksums: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for (heading, lines) in sections {
        match heading {
            "GEM" | "GIT" | "PATH" | "PLUGIN SOURCE" => {
                lockfile.packages.extend(gems(heading, &lines)?);
            }
            "CHECKSUMS" => {
                for line in lines {
                    let (name, version, checksum) = split_gem(line)?;
                    let known = checksums.entry(format!("{name} {version}")).or_default();
                    known.extend(checksum.split_whitespace().map(str::to_owned));
                }
            }
            "PLATFORMS" | "DEPENDENCIES" | "RUBY VERSION" | "BUNDLED WITH" => {
                for line in lines {
                    lockfile.other_fields.insert(format!("{heading} {}", line.trim()), true.into());
                }
            }
            _ => return None,
        }
    }
    for package in &mut lockfile.packages {
        let found = checksums.remove(&format!("{} {}", package.name, package.version));
        package.checksums = found.unwrap_or_default();
    }
    (!lockfile.packages.is_empty()).then_some(lockfile)
}

/// The lines before `specs:` describe the source, and those after it list its gems.
fn gems(heading: &str, lines: &[&str]) -> Option<Vec<Package>> {
    let specs = lines.iter().position(|line| *line == "specs:")?;
    let settings = lines[..specs].join(", ");
    let source = match settings.strip_prefix("remote: ") {
        Some(url) if heading == "GEM" => Source::Registry(url.into()),
        _ => Source::Direct(format!("{heading} {settings}")),
    };
    if settings.len() > MAX_SHARED_SOURCE_BYTES
        || lines[..specs].iter().any(|line| line.starts_with(' '))
    {
        return None;
    }
    let mut gems: Vec<Package> = Vec::new();
    for line in &lines[specs + 1..] {
        if let Some(dependency) = line.strip_prefix("    ") {
            gems.last_mut()?.other_fields.insert(format!("needs {dependency}"), true.into());
            continue;
        }
        let (name, version, "") = split_gem(line.strip_prefix("  ")?)? else { return None };
        gems.push(Package {
            name: name.into(),
            version: version.into(),
            source: source.clone(),
            ..Package::default()
        });
    }
    Some(gems)
}

/// Splits `NAME (VERSION)REST`.
fn split_gem(line: &str) -> Option<(&str, &str, &str)> {
    let (name, rest) = line.split_once(" (")?;
    let (version, rest) = rest.split_once(')')?;
    Some((name, version, rest))
}
