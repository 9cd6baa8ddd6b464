//! `Cargo.lock`.

use super::{Fields, Lockfile, Package, Source, take_objects, take_string};

pub(super) fn read(mut file: Fields) -> Option<Lockfile> {
    // The first version of the format keeps checksums in `metadata`, apart from their packages.
    if !file.contains_key("package") || file.contains_key("metadata") {
        return None;
    }
    let entries = take_objects(&mut file, "package")?;
    let packages = entries.into_iter().map(package).collect::<Option<_>>()?;
    Some(Lockfile { packages, other_fields: file })
}

fn package(mut entry: Fields) -> Option<Package> {
    let source = match take_string(&mut entry, "source") {
        Some(url) if url.starts_with("registry+") || url.starts_with("sparse+") => {
            Source::Registry(url)
        }
        Some(url) => Source::Direct(url),
        None => Source::Direct("a local path".into()),
    };
    Some(Package {
        name: take_string(&mut entry, "name")?,
        version: take_string(&mut entry, "version")?,
        source,
        checksums: take_string(&mut entry, "checksum").into_iter().collect(),
        has_install_script: false,
        other_fields: entry,
    })
}
