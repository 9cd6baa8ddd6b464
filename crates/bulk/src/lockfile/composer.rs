//! `composer.lock`.

use serde_json::Value;

use super::{Fields, Lockfile, Package, Source, take_objects, take_string};

pub(super) fn read(mut file: Fields) -> Option<Lockfile> {
    file.get("content-hash")?.as_str()?;
    let mut entries = take_objects(&mut file, "packages")?;
    entries.extend(take_objects(&mut file, "packages-dev")?);
    let packages = entries.into_iter().map(package).collect::<Option<_>>()?;
    Some(Lockfile { packages, other_fields: file })
}

fn package(mut entry: Fields) -> Option<Package> {
    let mut package = Package {
        name: take_string(&mut entry, "name")?,
        version: take_string(&mut entry, "version")?,
        ..Package::default()
    };
    // Composer downloads packages from their repositories. If the URL's path is the package's own
    // name, its host is treated as a registry.
    let mut urls = Vec::new();
    let mut hosts = Vec::new();
    for field in ["dist", "source"] {
        let Some(Value::Object(mut download)) = entry.remove(field) else { continue };
        let url = take_string(&mut download, "url")?;
        let reference = take_string(&mut download, "reference").unwrap_or_default();
        let own_paths =
            [format!("/{}.git", package.name), format!("/{}/zipball/{reference}", package.name)];
        let is_commit = reference.chars().all(|digit| digit.is_ascii_hexdigit());
        let host = own_paths.iter().find_map(|path| url.strip_suffix(path));
        hosts.push(host.filter(|_| is_commit).map(str::to_owned));
        urls.push(url);
        if let Some(mirrors) = download.remove("mirrors") {
            hosts.push(None);
            urls.push(mirrors.to_string());
        }
        let checksums = [reference, take_string(&mut download, "shasum").unwrap_or_default()];
        package.checksums.extend(checksums.into_iter().filter(|checksum| !checksum.is_empty()));
        entry.insert(field.into(), Value::Object(download));
    }
    package.source = match hosts.into_iter().collect::<Option<Vec<_>>>() {
        Some(hosts) if !hosts.is_empty() => Source::Registry(hosts.join(" and ")),
        _ => Source::Direct(urls.join(" and ")),
    };
    package.has_install_script = entry.get("type").is_some_and(|kind| kind == "composer-plugin");
    package.other_fields = entry;
    Some(package)
}
