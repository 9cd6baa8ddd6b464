//! Guesses a project's commands, and the files that it needs from outside its commits.

mod dotnet;
mod jvm;
mod local;
mod native;
mod node;
mod python;
mod tree;

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

pub use self::tree::is_in_cache;
use self::tree::{Tree, file_name};
use crate::keys::{Key, path};
use crate::layer::{Entry, Source};
use crate::{Layer, Origin, PackageSettings};

/// How many folders deep a package is looked for, as in `services/billing/api`.
const DEEPEST_PACKAGE: usize = 3;
const MAX_PACKAGES: usize = 50;

/// How to recognise one toolchain.
struct Detector {
    /// The ends of the names of the files that mark a folder as a project.
    manifests: &'static [&'static str],
    /// A folder with one of these files is no part of the project around it.
    lockfiles: &'static [&'static str],
    /// `None` if there is nothing to run in the tree's folder.
    detect: fn(&Tree) -> Option<Toolchain>,
    /// The commands with which an agent can run one test.
    runners: &'static [&'static str],
}

#[rustfmt::skip]
const DETECTORS: &[Detector] = &[
    Detector {
        manifests: &["Cargo.toml"],
        lockfiles: &["Cargo.lock"],
        detect: native::cargo,
        runners: &["cargo test"],
    },
    Detector {
        manifests: &["package.json", "pnpm-workspace.yaml"],
        lockfiles: &["package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb"],
        detect: node::detect,
        runners: &["npm test", "node --test", "npx --no jest", "npx --no vitest", "npx --no mocha"],
    },
    Detector {
        manifests: &["pyproject.toml", "setup.py", "requirements.txt", "Pipfile"],
        lockfiles: &["uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock"],
        detect: python::detect,
        runners: &[".venv/bin/python -m pytest", "python3 -m pytest", "python3 -m unittest", "pytest"],
    },
    Detector {
        manifests: &["go.mod"],
        lockfiles: &["go.mod"],
        detect: native::go,
        runners: &["go test"],
    },
    Detector {
        manifests: &["pom.xml"],
        lockfiles: &[],
        detect: jvm::maven,
        runners: &["mvn test", "./mvnw test"],
    },
    Detector {
        manifests: &["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"],
        lockfiles: &[],
        detect: jvm::gradle,
        runners: &["gradle test", "./gradlew test"],
    },
    Detector {
        manifests: &["CMakeLists.txt"],
        lockfiles: &[],
        detect: native::cmake,
        runners: &["cmake --build", "ctest"],
    },
    Detector {
        manifests: &[".sln", ".slnx", ".csproj", ".fsproj"],
        lockfiles: &[],
        detect: dotnet::detect,
        runners: &["dotnet test"],
    },
];

/// What a detector found in one folder.
struct Toolchain {
    source_file: String,
    setup: Option<String>,
    check: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Detected {
    pub check: Option<String>,
    pub setup: Option<String>,
    /// By folder.
    pub packages: BTreeMap<String, PackageSettings>,
    pub copy: Vec<String>,
    /// No setting is taken from these, since only the user may let a run write to their folders.
    pub siblings: Vec<String>,
    /// The files that gave the commands, such as `pnpm-lock.yaml`. Empty if there are none.
    pub why: String,
    /// Other checks that the root offers, each with the file that gave it.
    pub candidates: Vec<(String, String)>,
    /// None are taken then, since a part of them could leave the changed one unchecked.
    pub has_too_many_packages: bool,
}

impl Detected {
    /// The lowest layer.
    pub fn layer(&self) -> Layer {
        let entry = |(path, value): (Vec<String>, Json)| {
            let key = Key::find(&path).filter(|_| !value.is_null() && value != json!([]))?;
            Some(Entry { key, path, value, origin: Origin::Detected, source: Source::Project })
        };
        let mut values = vec![
            (path(&["check"]), json!(self.check)),
            (path(&["setup"]), json!(self.setup)),
            (path(&["copy"]), json!(self.copy)),
        ];
        for (folder, package) in &self.packages {
            values.push((path(&["packages", folder, "check"]), json!(package.check)));
            values.push((path(&["packages", folder, "setup"]), json!(package.setup)));
        }
        Layer { entries: values.into_iter().filter_map(entry).collect() }
    }
}

/// `read` gives a tracked file at the commit under review, and `files` lists them all. `ignored`
/// lists the ignored entries of the user's checkout, folders with a trailing slash.
///
/// A folder with several toolchains gets the commands of each.
pub fn detect(
    read: &dyn Fn(&str) -> Option<Vec<u8>>,
    files: &[String],
    ignored: &[String],
) -> Detected {
    let root = Tree::new(read, files);
    let mut by_folder = BTreeMap::<_, Vec<_>>::new();
    for (folder, toolchain) in DETECTORS.iter().flat_map(|detector| detector.find_all(&root)) {
        by_folder.entry(folder).or_default().push(toolchain);
    }
    let has_too_many_packages =
        by_folder.keys().filter(|folder| !folder.is_empty()).count() > MAX_PACKAGES;
    by_folder.retain(|folder, _| folder.is_empty() || !has_too_many_packages);

    // Beside another check, a Makefile often only calls that one, or runs no tests at all.
    let mut passed_over = Vec::from_iter(native::make(&root));
    let has_root_check = by_folder.get("").into_iter().flatten().any(|found| found.check.is_some());
    let packages: Vec<_> = by_folder.keys().copied().filter(|folder| !folder.is_empty()).collect();
    if !has_root_check && !native::make_enters_all(&root, &packages) {
        by_folder.entry("").or_default().append(&mut passed_over);
    }
    if root.has("pom.xml") {
        passed_over.extend(jvm::gradle_regardless_of_maven(&root));
    }

    let mut detected = Detected {
        copy: local::files_to_copy(ignored),
        siblings: local::siblings(&root),
        has_too_many_packages,
        ..Detected::default()
    };
    let mut sources = Vec::new();
    for (folder, toolchains) in by_folder {
        let check = chain(toolchains.iter().filter_map(|toolchain| toolchain.check.clone()));
        let setup = chain(toolchains.iter().filter_map(|toolchain| toolchain.setup.clone()));
        sources.extend(toolchains.iter().map(|found| tree::join(folder, &found.source_file)));
        if folder.is_empty() {
            detected.check = check;
            detected.setup = setup;
        } else {
            let package = PackageSettings { setup, check, paths: Vec::new() };
            detected.packages.insert(folder.into(), package);
        }
    }
    detected.why = sources.join(", ");
    let candidate = |toolchain: Toolchain| Some((toolchain.check?, toolchain.source_file));
    detected.candidates = passed_over.into_iter().filter_map(candidate).collect();
    detected
}

/// The commands with which an agent can run one test, in a project that has these `files`.
pub fn test_runners(files: &[String]) -> Vec<String> {
    let root = Tree::new(&|_| None, files);
    let used = DETECTORS.iter().filter(|detector| !detector.folders(&root).is_empty());
    used.flat_map(|detector| detector.runners).map(|&runner| runner.into()).collect()
}

impl Detector {
    /// The toolchain in the root, and in each subfolder whose tests nothing above it runs.
    fn find_all<'a>(&self, root: &Tree<'a>) -> Vec<(&'a str, Toolchain)> {
        let folders = self.folders(root);
        let has_lockfile = |folder: &&str| {
            self.lockfiles.iter().any(|lockfile| root.has(&tree::join(folder, lockfile)))
        };
        let separate: Vec<_> = folders.iter().copied().filter(has_lockfile).collect();
        let mut found: Vec<(&str, Toolchain)> = Vec::new();
        for &folder in &folders {
            let is_tested_from_above = found.iter().any(|(outer, toolchain)| {
                toolchain.check.is_some() && tree::is_below(folder, outer)
            });
            if found.len() > MAX_PACKAGES + 1 || (is_tested_from_above && !has_lockfile(&folder)) {
                continue;
            }
            let toolchain = (self.detect)(&root.folder(folder, &separate));
            let is_useful = |found: &Toolchain| folder.is_empty() || found.check.is_some();
            found.extend(toolchain.filter(is_useful).map(|toolchain| (folder, toolchain)));
        }
        found
    }

    /// The root and the folders that have a manifest, each after those around it. Empty if there is
    /// no manifest.
    fn folders<'a>(&self, root: &Tree<'a>) -> Vec<&'a str> {
        let is_manifest = |path: &&str| self.manifests.iter().any(|name| path.ends_with(name));
        let mut folders: Vec<_> = root.files().filter(is_manifest).map(tree::parent).collect();
        if !folders.is_empty() {
            folders.retain(|folder| may_be_package(folder));
            folders.push("");
        }
        folders.sort_unstable();
        folders.dedup();
        folders
    }
}

fn may_be_package(folder: &str) -> bool {
    const NOT_PRODUCT: &str = "bench benches benchmarks demo demos deps doc docs e2e example \
        examples extern external fixtures fuzz samples template templates test testdata tests \
        third-party third_party thirdparty";
    let is_product =
        |name: &str| !name.starts_with('.') && NOT_PRODUCT.split(' ').all(|other| other != name);
    folder.split('/').count() <= DEEPEST_PACKAGE
        && folder.split('/').all(is_product)
        && crate::slot::Text::Path.parse(folder).is_ok_and(|valid| valid == folder)
}

/// Whether a change to `path` means that `setup` must run again.
pub fn is_dependency_file(path: &str) -> bool {
    const NAMES: &str = "Cargo.toml Cargo.lock package.json package-lock.json npm-shrinkwrap.json \
        pnpm-lock.yaml pnpm-workspace.yaml yarn.lock .yarnrc.yml .npmrc bun.lock bun.lockb \
        pyproject.toml setup.py setup.cfg uv.lock poetry.lock pdm.lock Pipfile Pipfile.lock \
        go.mod go.sum go.work go.work.sum Gemfile Gemfile.lock composer.json composer.lock \
        mix.exs mix.lock";
    let name = file_name(path);
    let lists_packages = name.contains("requirements")
        || name.starts_with("constraints")
        || path.rsplit('/').nth(1) == Some("requirements");
    NAMES.split(' ').any(|known| known == name) || (lists_packages && name.ends_with(".txt"))
}

fn chain(commands: impl IntoIterator<Item = String>) -> Option<String> {
    commands.into_iter().reduce(|all, next| format!("{all} && {next}"))
}

/// `None` for text with a NUL, which no shell can take.
fn quote(word: &str) -> Option<String> {
    shlex::try_quote(word).ok().map(Into::into)
}
