//! Cargo, Go, CMake and make.

use super::{Toolchain, Tree};

/// Reading a file costs a git call, so a search through contents stops after this many.
const MAX_READS: usize = 200;
const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

pub(super) fn cargo(tree: &Tree) -> Option<Toolchain> {
    if !tree.has("Cargo.toml") || !has_rust_tests(tree) {
        return None;
    }
    Some(if tree.has("Cargo.lock") {
        Toolchain {
            source_file: "Cargo.lock".into(),
            setup: Some("cargo fetch --locked".into()),
            check: Some("cargo test --workspace --locked --no-fail-fast".into()),
        }
    } else {
        Toolchain {
            source_file: "Cargo.toml".into(),
            setup: None,
            check: Some("cargo test --workspace --no-fail-fast".into()),
        }
    })
}

fn has_rust_tests(tree: &Tree) -> bool {
    let sources: Vec<_> = tree.files().filter(|path| path.ends_with(".rs")).collect();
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

pub(super) fn go(tree: &Tree) -> Option<Toolchain> {
    let has_tests = tree.files().any(|path| path.ends_with("_test.go"));
    (tree.has("go.mod") && has_tests).then(|| Toolchain {
        source_file: "go.mod".into(),
        // This fetches what the tests import. `go mod download` may rewrite go.mod and go.sum.
        setup: Some("go list -e -deps -test ./... >/dev/null".into()),
        check: Some("go test ./...".into()),
    })
}

/// The check builds in a folder that `caches` keeps by default.
pub(super) fn cmake(tree: &Tree) -> Option<Toolchain> {
    const LIST: &str = "CMakeLists.txt";
    const BUILD: &str = ".cache/cmake";

    let text = tree.text(LIST).to_lowercase();
    if !text.contains("project")
        || !["enable_testing", "ctest"].iter().any(|call| text.contains(call))
    {
        return None;
    }
    let options: String =
        test_options(&tree.text(LIST)).map(|name| format!(" -D{name}=ON")).collect();
    let check = format!(
        "cmake -S . -B {BUILD}{options} && cmake --build {BUILD} --parallel 4 \
         && ctest --test-dir {BUILD} --output-on-failure --no-tests=error"
    );
    Some(Toolchain { source_file: LIST.into(), setup: None, check: Some(check) })
}

/// The options with which a project builds its tests, such as `SHOP_BUILD_TESTS`.
fn test_options(list: &str) -> impl Iterator<Item = &str> {
    const NAMES: [&str; 6] = [
        "BUILD_TEST",
        "BUILD_TESTS",
        "BUILD_TESTING",
        "ENABLE_TESTS",
        "ENABLE_TESTING",
        "WITH_TESTS",
    ];

    let calls = list.lines().filter_map(|line| line.trim().split_once('('));
    let options = calls.filter(|(command, _)| command.trim().eq_ignore_ascii_case("option"));
    options.filter_map(|(_, arguments)| arguments.split_whitespace().next()).filter(|name| {
        NAMES.iter().any(|end| name.ends_with(end))
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
    })
}

pub(super) fn make(tree: &Tree) -> Option<Toolchain> {
    let source_file = tree.first_of(&MAKEFILES)?;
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
    Some(Toolchain {
        source_file: source_file.into(),
        setup: None,
        check: Some(format!("make {target}")),
    })
}

/// Whether there are `packages`, and the Makefile runs a command in each.
pub(super) fn make_enters_all(tree: &Tree, packages: &[&str]) -> bool {
    let Some(makefile) = tree.first_of(&MAKEFILES).filter(|_| !packages.is_empty()) else {
        return false;
    };
    let text = tree.text(makefile).replace("./", "");
    let enters =
        |folder| ["cd", "-C"].iter().any(|word| text.contains(&format!("{word} {folder}")));
    packages.iter().all(enters)
}
