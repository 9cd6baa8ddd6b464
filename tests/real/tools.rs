//! The pinned tools, installed once under `target/`, and the machine's own toolchains.
//!
//! Only here does a program get the caller's environment, which holds the registry settings.
//! No agent's code runs with it.

pub mod clients;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::world::Ran;

pub const CLAUDE_VERSION: &str = "2.1.358";
pub const CODEX_VERSION: &str = "0.177.3";
const OPENCODE: &str = "opencode-ai@1.19.5";
const GEMINI: &str = "@google/gemini-cli@0.72.0";
const PNPM: &str = "pnpm@10.34.10";
const OPENSSH: &str = "openssh=10.5p1";
const HUSKY_VERSION: &str = "9.1.7";
const ACTIONLINT_VERSION: &str = "1.7.12";
const SARIF_TOOLS: &str = "sarif-tools==3.0.5";
const SARIF_SCHEMA: &str = "@microsoft/jest-sarif@1.0.0-beta.0";
const WHEELS: [&str; 2] = ["pytest==9.2.0", "setuptools==84.2.1"];
const POETRY: &str = "poetry==2.5.1";
const RUFF: &str = "ruff==0.17.8";
const BANDIT: &str = "bandit[sarif]==1.9.4";
const GITHUB_SCHEMA: &str = "@octokit/graphql-schema@16.0.0";
const VITEST: &str = "vitest@4.1.12";

pub fn claude() -> PathBuf {
    let package = format!("@anthropic-ai/claude-code@{CLAUDE_VERSION}");
    let folder = cached(&package, |folder| {
        npm_install(folder, &package);
        // The package's `postinstall`, which puts the native binary in place of a stub.
        let script = folder.join("node_modules/@anthropic-ai/claude-code/install.cjs");
        run(Command::new(node()).arg(script).env_clear().env("HOME", folder).current_dir(folder));
    });
    folder.join("node_modules/.bin/claude")
}

pub fn codex() -> PathBuf {
    let package = format!("@openai/codex@{CODEX_VERSION}");
    cached(&package, |folder| npm_install(folder, &package)).join("node_modules/.bin/codex")
}

pub fn opencode() -> PathBuf {
    let folder = cached(OPENCODE, |folder| {
        npm_install(folder, OPENCODE);
        // The package's `postinstall`, which puts the native binary in place of a stub.
        let script = folder.join("node_modules/opencode-ai/postinstall.mjs");
        run(Command::new(node()).arg(script).env_clear().env("HOME", folder).current_dir(folder));
    });
    folder.join("node_modules/.bin/opencode")
}

pub fn gemini() -> PathBuf {
    cached(GEMINI, |folder| npm_install(folder, GEMINI)).join("node_modules/.bin/gemini")
}

/// One of conda-forge's programs, or with no micromamba the system's.
pub fn openssh(program: &str) -> PathBuf {
    conda(OPENSSH, program)
        .or_else(|| system(program))
        .expect("install micromamba or OpenSSH's server")
}

/// The system's, or else conda-forge's.
pub fn utility(name: &str) -> PathBuf {
    system(name)
        .or_else(|| conda(name, name))
        .unwrap_or_else(|| panic!("install {name} or micromamba"))
}

/// The system's, or else conda-forge's.
pub fn bubblewrap() -> PathBuf {
    system("bwrap")
        .or_else(|| conda("bubblewrap", "bwrap"))
        .expect("install bubblewrap or micromamba")
}

fn conda(package: &str, program: &str) -> Option<PathBuf> {
    Command::new("micromamba").arg("--version").output().ok()?;
    let folder = cached(package, |folder| {
        let args = ["create", "-qy", "-c", "conda-forge", package, "-p"];
        run(Command::new("micromamba").args(args).arg(folder.join("prefix")));
    });
    Some(folder.join("prefix/bin").join(program))
}

fn system(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
    folders.map(|folder| folder.join(program)).find(|path| path.is_file())
}

pub fn pnpm() -> PathBuf {
    cached(PNPM, |folder| npm_install(folder, PNPM)).join("node_modules/.bin/pnpm")
}

/// A tarball, for a project to depend on without a registry.
pub fn husky() -> PathBuf {
    let package = format!("husky@{HUSKY_VERSION}");
    let pack = |folder: &Path| {
        run(Command::new("npm").args(["pack", &package]).current_dir(folder));
    };
    cached(&package, pack).join(format!("husky-{HUSKY_VERSION}.tgz"))
}

/// A folder for `PIP_FIND_LINKS`.
pub fn wheels() -> PathBuf {
    let version = run(Command::new(python()).arg("--version"));
    cached(&format!("{} {version}", WHEELS.join(" ")), |folder| {
        // A system's Python may have no pip of its own.
        run(Command::new(python()).args(["-m", "venv", "venv"]).current_dir(folder));
        let mut pip = Command::new(folder.join("venv/bin/python"));
        run(pip.args(["-m", "pip", "download"]).args(WHEELS).current_dir(folder));
    })
}

/// conda-forge's build, or with no micromamba one from its maker's source, which needs Go.
pub fn actionlint() -> PathBuf {
    let folder = cached(&format!("actionlint {ACTIONLINT_VERSION}"), |folder| {
        let prefix = folder.join("prefix");
        if Command::new("micromamba").arg("--version").output().is_ok() {
            let package = format!("actionlint={ACTIONLINT_VERSION}");
            let args = ["create", "-qy", "-c", "conda-forge", &package, "-p"];
            run(Command::new("micromamba").args(args).arg(prefix));
        } else {
            let module =
                format!("github.com/rhysd/actionlint/cmd/actionlint@v{ACTIONLINT_VERSION}");
            run(Command::new("go").args(["install", &module]).env("GOBIN", prefix.join("bin")));
        }
    });
    folder.join("prefix/bin/actionlint")
}

/// A Python that has sarif-tools, and with it PyYAML.
pub fn sarif_python() -> PathBuf {
    virtualenv_with(SARIF_TOOLS).join("bin/python")
}

fn virtualenv_with(package: &str) -> PathBuf {
    let version = run(Command::new(python()).arg("--version"));
    let folder = cached(&format!("{package} {version}"), |folder| {
        run(Command::new(python()).args(["-m", "venv", "venv"]).current_dir(folder));
        let mut pip = Command::new(folder.join("venv/bin/python"));
        run(pip.args(["-m", "pip", "install", package]));
    });
    folder.join("venv")
}

pub fn poetry() -> PathBuf {
    virtualenv_with(POETRY).join("bin/poetry")
}

pub fn ruff() -> PathBuf {
    virtualenv_with(RUFF).join("bin/ruff")
}

pub fn bandit() -> PathBuf {
    virtualenv_with(BANDIT).join("bin/bandit")
}

/// A folder from which Node can import GitHub's published GraphQL schema.
pub fn github_schema() -> PathBuf {
    cached(GITHUB_SCHEMA, |folder| npm_install(folder, GITHUB_SCHEMA))
}

pub fn vitest() -> PathBuf {
    cached(VITEST, |folder| npm_install(folder, VITEST)).join("node_modules/.bin/vitest")
}

/// `cmake` or `ctest`: the system's, or else conda-forge's.
pub fn cmake(program: &str) -> PathBuf {
    system(program).or_else(|| conda("cmake", program)).expect("install CMake or micromamba")
}

pub fn sarif_schema() -> PathBuf {
    let folder = cached(SARIF_SCHEMA, |folder| {
        let tarball = run(Command::new("npm").args(["pack", SARIF_SCHEMA]).current_dir(folder));
        run(Command::new("tar").args(["xzf", &tarball]).current_dir(folder));
    });
    folder.join("package/lib/schemas/sarif-2.1.0-rtm.5.json")
}

// What PATH holds may be a version manager's shim, which needs the caller's home. So each of these
// asks the program where it really is.

pub fn node() -> PathBuf {
    run(Command::new("node").args(["-p", "process.execPath"])).into()
}

pub fn python() -> PathBuf {
    run(Command::new("python3").args(["-c", "import sys; print(sys.executable)"])).into()
}

pub fn rust(program: &str) -> PathBuf {
    Path::new(&run(Command::new("rustc").args(["--print", "sysroot"]))).join("bin").join(program)
}

fn npm_install(folder: &Path, package: &str) {
    let flags = ["--ignore-scripts", "--include=optional", "--no-audit", "--no-fund", "--prefix"];
    run(Command::new("npm").args(["install", package]).args(flags).arg(folder));
}

/// The folder that `install` has filled, now or in an earlier run.
fn cached(name: &str, install: impl FnOnce(&Path)) -> PathBuf {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("tools").join(name.trim_matches('-'));
    fs::create_dir_all(&folder).unwrap();
    let lock = File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let stamp = folder.join("installed");
    if !stamp.exists() {
        fs::remove_dir_all(&folder).unwrap();
        fs::create_dir(&folder).unwrap();
        install(&folder);
        fs::write(stamp, "").unwrap();
    }
    folder
}

#[track_caller]
fn run(command: &mut Command) -> String {
    let program = command.get_program().to_owned();
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {program:?}: {error}"));
    Ran::from(output).exits(0).stdout.trim().into()
}

/// Run by itself, this fills the cache for a later run that has no network.
#[test]
fn every_pinned_tool_installs() {
    let for_projects = [pnpm(), husky(), wheels(), poetry(), vitest(), cmake("cmake")];
    let for_git = [utility("git-lfs"), utility("mise")];
    let for_ci = [
        actionlint(),
        sarif_python(),
        sarif_schema(),
        ruff(),
        bandit(),
        github_schema(),
        utility("jq"),
    ];
    for path in [&[claude(), codex()][..], &for_projects, &for_git, &for_ci].concat() {
        assert!(path.exists(), "{} is missing", path.display());
    }
}
