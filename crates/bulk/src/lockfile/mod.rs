//! Reads each lockfile format into one model, which `report` compares.
//!
//! A reader returns `None` for anything that it does not understand. Fields that it has no use for
//! stay in the model, so that a change to them is still reported.

mod bundler;
mod cargo;
mod composer;
mod fields;
mod go;
mod history;
mod npm;
mod pnpm;
mod python;
mod report;
mod yarn;

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::text::decode;
use crate::{Change, Description, File};

/// Enough for a real file of 32 MiB. The parser's own limits suit configuration files.
const MAX_YAML_NODES: usize = 4_000_000;
/// Some formats name a source once for many packages. Each gets a copy, so this bounds the memory.
const MAX_SHARED_SOURCE_BYTES: usize = 2000;
/// The registry of a package for which the lockfile names none.
const DEFAULT_REGISTRY: &str = "the default registry";

type Fields = Map<String, Value>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Bundler,
    Cargo,
    Composer,
    Go,
    Npm,
    Pdm,
    Pipenv,
    Pnpm,
    Poetry,
    Uv,
    Yarn,
}

impl Format {
    pub fn named(file_name: &str) -> Option<Self> {
        Some(match file_name {
            "Gemfile.lock" | "gems.locked" => Self::Bundler,
            "Cargo.lock" => Self::Cargo,
            "composer.lock" => Self::Composer,
            "go.sum" | "go.work.sum" => Self::Go,
            "package-lock.json" | "npm-shrinkwrap.json" => Self::Npm,
            "pdm.lock" => Self::Pdm,
            "Pipfile.lock" => Self::Pipenv,
            "pnpm-lock.yaml" => Self::Pnpm,
            "poetry.lock" => Self::Poetry,
            "uv.lock" => Self::Uv,
            "yarn.lock" => Self::Yarn,
            _ => return None,
        })
    }

    /// An absent file is an empty lockfile.
    fn read(self, file: Option<File<'_>>) -> Option<Lockfile> {
        let Some(file) = file else { return Some(Lockfile::default()) };
        let text = decode(file.content)?;
        match self {
            Self::Bundler => bundler::read(text),
            Self::Cargo => cargo::read(toml::from_str(text).ok()?),
            Self::Composer => composer::read(serde_json::from_str(text).ok()?),
            Self::Go => go::read(text),
            Self::Npm => npm::read(serde_json::from_str(text).ok()?),
            Self::Pdm | Self::Poetry => python::read_poetry_or_pdm(toml::from_str(text).ok()?),
            Self::Pipenv => python::read_pipenv(serde_json::from_str(text).ok()?),
            Self::Pnpm => pnpm::read(parse_yaml(text)?),
            Self::Uv => python::read_uv(toml::from_str(text).ok()?),
            Self::Yarn => yarn::read(text),
        }
    }
}

/// `None` unless both sides parse.
pub(crate) fn describe(format: Format, change: &Change<'_>) -> Option<Description> {
    let old = format.read(change.old)?;
    let new = format.read(change.new)?;
    Some(Description {
        notice: "This lockfile's patch is not shown. Below is a summary of what changed.".into(),
        details: report::compare(&old, &new),
    })
}

#[derive(Default)]
struct Lockfile {
    packages: Vec<Package>,
    /// Everything in the file that belongs to no package.
    other_fields: Fields,
}

#[derive(Default)]
struct Package {
    name: String,
    /// Empty if the lockfile gives none, as for a link to a folder.
    version: String,
    source: Source,
    checksums: BTreeSet<String>,
    /// Whether the lockfile says that the package runs code without being called.
    has_install_script: bool,
    other_fields: Fields,
}

/// Where a package is fetched from.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    /// A registry, which is asked for the package by its own name and version.
    Registry(String),
    /// A git repository, a folder, an archive, or a registry's package with another name.
    Direct(String),
}

impl Default for Source {
    fn default() -> Self {
        Self::Registry(DEFAULT_REGISTRY.into())
    }
}

impl Source {
    /// A source that is described by some fields of a package, such as `git` and `revision`.
    fn from_fields(fields: Fields) -> Self {
        Self::Direct(Value::Object(fields).to_string())
    }

    fn location(&self) -> &str {
        match self {
            Self::Registry(location) | Self::Direct(location) => location,
        }
    }
}

fn parse_yaml(text: &str) -> Option<Fields> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_nodes: MAX_YAML_NODES, max_events: 2 * MAX_YAML_NODES },
        strict_booleans: true,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options).ok()
}

/// Removes a field if it is a string. A field of another type stays.
fn take_string(fields: &mut Fields, name: &str) -> Option<String> {
    let string = fields.get(name)?.as_str()?.to_owned();
    fields.remove(name);
    Some(string)
}

/// Removes a field that must be an object. An absent field is an empty one.
fn take_object(fields: &mut Fields, name: &str) -> Option<Fields> {
    fields.remove(name).map_or(Some(Fields::new()), into_object)
}

/// Removes a field that must be a list of objects. An absent field is an empty list.
fn take_objects(fields: &mut Fields, name: &str) -> Option<Vec<Fields>> {
    match fields.remove(name) {
        None => Some(Vec::new()),
        Some(Value::Array(items)) => items.into_iter().map(into_object).collect(),
        Some(_) => None,
    }
}

/// Removes those of the named fields that are there.
fn take_fields(fields: &mut Fields, names: &[&str]) -> Fields {
    names.iter().filter_map(|name| fields.remove_entry(*name)).collect()
}

fn into_object(value: Value) -> Option<Fields> {
    match value {
        Value::Object(fields) => Some(fields),
        _ => None,
    }
}
