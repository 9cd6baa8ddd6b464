//! Guesses a project's `check`, `setup` and `copy` from its files.

mod node;
mod python;

use serde_json::{Value as Json, json};

use crate::keys::{Key, path};
use crate::layer::{Entry, Source};
use crate::slot::Text;
use crate::{Layer, Origin, decode};

/// Reading a file costs a git call, so a search through contents stops after this many.
const MAX_READS: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Detected {
    pub check: Option<String>,
    pub setup: Option<String>,
    pub copy: Vec<String>,
    /// The files that gave the commands, such as `pnpm-lock.yaml`. Empty if there are none.
    pub why: String,
    /// Why no check was found, where that is known.
    pub gap: Option<String>,
}

impl Detected {
    /// The lowest layer.
    pub fn layer(&self) -> Layer {
        let entry = |(name, value): (&str, Json)| {
            let path = path(&[name]);
            let key = Key::find(&path).filter(|_| !value.is_null() && value != json!([]))?;
            Some(Entry { key, path, value, origin: Origin::Detected, source: Source::Project })
        };
        let values = [
            ("check", json!(self.check)),
            ("setup", json!(self.setup)),
            ("copy", json!(self.copy)),
        ];
        Layer { entries: values.into_iter().filter_map(entry).collect() }
    }
}

/// `read` gives a tracked file at the commit under review, and `files` lists them all. `ignored`
/// lists the ignored entries of the user's checkout, folders with a trailing slash.
///
/// A repository with several toolchains at its root gets the commands of each.
pub fn detect(
    read: &dyn Fn(&str) -> Option<Vec<u8>>,
    files: &[String],
    ignored: &[String],
) -> Detected {
    let tree = Tree { read, files };
    let mut found: Vec<_> = [cargo, node::detect, python::detect, go]
        .iter()
        .filter_map(|detect| detect(&tree))
        .collect();
    if found.iter().all(|toolchain| toolchain.check.is_none()) {
        found.extend(make(&tree));
    }
    let check = chain(found.iter().filter_map(|toolchain| toolchain.check.clone()));
    Detected {
        gap: check.is_none().then(|| why_no_check(&tree)).flatten(),
        check,
        setup: chain(found.iter().filter_map(|toolchain| toolchain.setup.clone())),
        copy: ignored.iter().filter(|path| is_worth_copying(path)).cloned().collect(),
        why: found.iter().map(|toolchain| toolchain.source_file).collect::<Vec<_>>().join(", "),
    }
}

/// Explains why no check was detected, if the reason is known.
fn why_no_check(tree: &Tree) -> Option<String> {
    const MANIFESTS: [&str; 5] =
        ["Cargo.toml", "go.mod", "package.json", "pyproject.toml", "setup.py"];
    let tools = [("poetry.lock", "Poetry"), ("pdm.lock", "PDM"), ("Pipfile.lock", "Pipenv")];
    if let Some((_, tool)) = tools.iter().find(|(lock, _)| tree.has(lock)) {
        return Some(format!("rlctl guesses no commands for {tool}, so name `--setup` too"));
    }
    let nested = tree.own_files().filter(|path| MANIFESTS.contains(&file_name(path)));
    let nearest = nested.min_by_key(|path| path.matches('/').count())?;
    nearest.contains('/').then(|| format!("only the root is searched, not {nearest}"))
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

struct Toolchain {
    source_file: &'static str,
    setup: Option<String>,
    check: Option<String>,
}

struct Tree<'a> {
    read: &'a dyn Fn(&str) -> Option<Vec<u8>>,
    files: &'a [String],
}

impl Tree<'_> {
    fn has(&self, path: &str) -> bool {
        self.files.iter().any(|file| file == path)
    }

    fn first_of(&self, paths: &[&'static str]) -> Option<&'static str> {
        paths.iter().copied().find(|path| self.has(path))
    }

    /// The project's own files, without those of dependencies that it has checked in.
    fn own_files(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(String::as_str).filter(|path| !is_in_cache(path))
    }

    /// Empty if the file is absent. Invalid UTF-8 is replaced, so the rest of the file is still
    /// read.
    fn text(&self, path: &str) -> String {
        let bytes = self.has(path).then(|| (self.read)(path)).flatten().unwrap_or_default();
        decode(path, &bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into())
    }
}

fn cargo(tree: &Tree) -> Option<Toolchain> {
    if !tree.has("Cargo.toml") || !has_rust_tests(tree) {
        return None;
    }
    Some(if tree.has("Cargo.lock") {
        Toolchain {
            source_file: "Cargo.lock",
            setup: Some("cargo fetch --locked".into()),
            check: Some("cargo test --workspace --locked".into()),
        }
    } else {
        Toolchain {
            source_file: "Cargo.toml",
            setup: None,
            check: Some("cargo test --workspace".into()),
        }
    })
}

fn has_rust_tests(tree: &Tree) -> bool {
    let sources: Vec<_> = tree.own_files().filter(|path| path.ends_with(".rs")).collect();
    let holds_test = |path: &&str| {
        let text = tree.text(path);
        ["#[test]", "::test", "cfg(test)", "/// ```", "//! ```"]
            .iter()
            .any(|mark| text.contains(mark))
    };
    sources.len() > MAX_READS
        || sources.iter().any(|path| path.split('/').any(|part| part == "tests"))
        || sources.iter().any(holds_test)
}

fn go(tree: &Tree) -> Option<Toolchain> {
    let has_tests = tree.own_files().any(|path| path.ends_with("_test.go"));
    (tree.has("go.mod") && has_tests).then(|| Toolchain {
        source_file: "go.mod",
        // This fetches what the tests import. `go mod download` may rewrite go.mod and go.sum.
        setup: Some("go list -e -deps -test ./... >/dev/null".into()),
        check: Some("go test ./...".into()),
    })
}

fn make(tree: &Tree) -> Option<Toolchain> {
    let source_file = tree.first_of(&["GNUmakefile", "makefile", "Makefile"])?;
    let text = tree.text(source_file);
    let targets: Vec<_> = text
        .lines()
        .filter(|line| !line.starts_with('\t'))
        .filter_map(|line| line.split_once(':'))
        .filter(|(left, right)| {
            !left.contains(['=', '#']) && !right.trim_start_matches(':').starts_with('=')
        })
        .flat_map(|(targets, _)| targets.split_whitespace())
        .collect();
    let target = ["test", "check"].into_iter().find(|target| targets.contains(target))?;
    Some(Toolchain { source_file, setup: None, check: Some(format!("make {target}")) })
}

fn is_worth_copying(path: &str) -> bool {
    // Tests should not see production secrets, and nothing reads backup files.
    const SKIPPED: [&str; 8] = ["prod", "production", "bak", "backup", "old", "orig", "swp", "swo"];
    let name = file_name(path);
    let is_env = name.starts_with(".env.") || name.ends_with(".env");
    (is_env || name == ".npmrc")
        && !name.ends_with('~')
        && !name.split('.').any(|part| SKIPPED.contains(&part))
        && !is_in_cache(path)
        && Text::Path.parse(path).is_ok()
}

fn is_in_cache(path: &str) -> bool {
    const FOLDERS: &str = "node_modules vendor target dist .venv venv .env .tox .cache .next \
        .turbo .yarn .pnpm-store site-packages __pycache__";
    path.rsplit('/').skip(1).any(|folder| FOLDERS.split(' ').any(|cache| cache == folder))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn chain(commands: impl IntoIterator<Item = String>) -> Option<String> {
    commands.into_iter().reduce(|all, next| format!("{all} && {next}"))
}

/// `None` for text with a NUL, which no shell can take.
fn quote(word: &str) -> Option<String> {
    shlex::try_quote(word).ok().map(Into::into)
}
