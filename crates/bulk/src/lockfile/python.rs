//! `uv.lock`, `poetry.lock`, `pdm.lock` and `Pipfile.lock`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    DEFAULT_REGISTRY, Fields, Lockfile, MAX_SHARED_SOURCE_BYTES, Package, Source, into_object,
    take_fields, take_object, take_objects, take_string,
};

/// The fields with which PDM and Pipenv point at something other than a registry.
const DIRECT_FIELDS: [&str; 10] =
    ["git", "hg", "svn", "bzr", "ref", "revision", "path", "file", "url", "subdirectory"];

pub(super) fn read_uv(mut file: Fields) -> Option<Lockfile> {
    file.get("version")?.as_u64()?;
    let mut packages = Vec::new();
    for mut entry in take_objects(&mut file, "package")? {
        let source = into_object(entry.remove("source")?)?;
        let source = match source.get("registry").and_then(Value::as_str) {
            Some(url) if source.len() == 1 => Source::Registry(url.into()),
            _ => Source::from_fields(source),
        };
        let mut downloads = take_objects(&mut entry, "wheels")?;
        if let Some(sdist) = entry.remove("sdist") {
            downloads.push(into_object(sdist)?);
        }
        packages.push(package(entry, source, downloads)?);
    }
    Some(Lockfile { packages, other_fields: file })
}

pub(super) fn read_poetry_or_pdm(mut file: Fields) -> Option<Lockfile> {
    let entries = take_objects(&mut file, "package")?;
    // Older versions of both formats list the downloads here, by name or by name and version.
    let mut metadata_files = take_object(file.get_mut("metadata")?.as_object_mut()?, "files")?;
    let mut packages = Vec::new();
    for mut entry in entries {
        let name = entry.get("name")?.as_str()?.to_owned();
        let version = entry.get("version").and_then(Value::as_str).unwrap_or_default().to_owned();
        let mut downloads = take_objects(&mut entry, "files")?;
        downloads.extend(take_objects(&mut metadata_files, &name)?);
        downloads.extend(take_objects(&mut metadata_files, &format!("{name} {version}"))?);

        let mut source = take_object(&mut entry, "source")?;
        source.extend(take_fields(&mut entry, &DIRECT_FIELDS));
        let source = if source.is_empty() {
            Source::default()
        } else if source.get("type").is_some_and(|kind| kind == "legacy") {
            Source::Registry(take_string(&mut source, "url")?)
        } else {
            Source::from_fields(source)
        };
        packages.push(package(entry, source, downloads)?);
    }
    metadata_files.is_empty().then_some(Lockfile { packages, other_fields: file })
}

/// A registry's package also counts as coming from each host that one of its files is on.
fn package(mut entry: Fields, mut source: Source, downloads: Vec<Fields>) -> Option<Package> {
    let name = take_string(&mut entry, "name")?;
    let version = take_string(&mut entry, "version").unwrap_or_default();
    let mut checksums = BTreeSet::new();
    let mut hosts = BTreeSet::new();
    let mut other_urls = Vec::new();
    for mut download in downloads {
        checksums.extend(take_string(&mut download, "hash"));
        for url in take_fields(&mut download, &["url", "path"]).values() {
            let url = url.as_str()?;
            match host_of_release(url, &name, &version) {
                Some(host) => {
                    hosts.insert(host.to_owned());
                }
                None => other_urls.push(url.to_owned()),
            }
        }
    }
    if !other_urls.is_empty() {
        source = Source::Direct(format!("{} for {}", other_urls.join(", "), source.location()));
    } else if !hosts.is_empty() {
        let (Source::Registry(location) | Source::Direct(location)) = &mut source;
        location.push_str(&format!(" with files on {}", Vec::from_iter(hosts).join(", ")));
    }
    Some(Package {
        name,
        version,
        source,
        checksums,
        has_install_script: false,
        other_fields: entry,
    })
}

/// The scheme and host of `url`, if the file at it is named for this package and version.
fn host_of_release<'a>(url: &'a str, name: &str, version: &str) -> Option<&'a str> {
    let normalize = |text: &str| text.to_lowercase().replace(['-', '.'], "_");
    let (_, file_name) = url.rsplit_once('/')?;
    let (file_package, file_version) = package_and_version(file_name)?;
    let is_release =
        normalize(file_package) == normalize(name) && normalize(file_version) == normalize(version);
    let (host_end, _) = url.match_indices('/').nth(2)?;
    (is_release && !url.contains(['?', '#'])).then_some(&url[..host_end])
}

/// Reads the name of a wheel, `NAME-VERSION-TAGS.whl`, or of a source archive, whose `NAME` may
/// itself contain hyphens.
fn package_and_version(file_name: &str) -> Option<(&str, &str)> {
    if let Some(wheel) = file_name.strip_suffix(".whl") {
        let mut parts = wheel.split('-');
        return parts.next().zip(parts.next());
    }
    let extensions = [".tar.gz", ".tar.bz2", ".zip"];
    let stem = extensions.iter().find_map(|extension| file_name.strip_suffix(extension))?;
    stem.rsplit_once('-')
}

pub(super) fn read_pipenv(mut file: Fields) -> Option<Lockfile> {
    let meta = file.remove("_meta")?;
    let indexes = meta.get("sources")?.as_array()?;
    if meta["sources"].to_string().len() > MAX_SHARED_SOURCE_BYTES {
        return None;
    }
    let mut packages = Vec::new();
    // Every other field is a group of packages, such as `default` or `develop`.
    for (_, group) in file {
        for (name, entry) in into_object(group)? {
            packages.push(pipenv_package(name, into_object(entry)?, indexes)?);
        }
    }
    Some(Lockfile { packages, other_fields: Fields::from_iter([("_meta".into(), meta)]) })
}

fn pipenv_package(name: String, mut entry: Fields, indexes: &[Value]) -> Option<Package> {
    let direct = take_fields(&mut entry, &DIRECT_FIELDS);
    let source = if direct.is_empty() {
        let index = match entry.remove("index") {
            Some(wanted) => Some(indexes.iter().find(|index| index["name"] == wanted)?),
            None => indexes.first(),
        };
        let url = index.map_or(Some(DEFAULT_REGISTRY), |index| index["url"].as_str())?;
        Source::Registry(url.into())
    } else {
        Source::from_fields(direct)
    };
    let checksums = match entry.remove("hashes") {
        Some(hashes) => serde_json::from_value(hashes).ok()?,
        None => BTreeSet::new(),
    };
    let version = take_string(&mut entry, "version").unwrap_or_default();
    let version = version.trim_start_matches("==").to_owned();
    Some(Package {
        name,
        version,
        source,
        checksums,
        has_install_script: false,
        other_fields: entry,
    })
}
