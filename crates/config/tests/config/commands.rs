//! Which commands run, and what rlctl reads from their text.

use rlctl_config::{Layer, ShellCommand, programs, resolve, stops_at_a_failure};

use super::{assert_refused, project, user};

const PACKAGES: &str = "
    packages.api = { setup = 'sync', check = 'pytest', paths = ['/proto'] }
    packages.'web app' = { check = 'jest' }";

fn checks(layers: &[&str], changed: &[&str]) -> Vec<String> {
    let settings = resolve(layers.iter().map(|text| project(text))).unwrap().settings;
    let changed: Vec<String> = changed.iter().map(|&path| path.into()).collect();
    lines(settings.checks(&settings.packages_for(&changed.iter().collect::<Vec<_>>())))
}

fn lines(commands: Vec<ShellCommand>) -> Vec<String> {
    commands.into_iter().map(|command| command.line).collect()
}

#[test]
fn a_change_calls_for_the_checks_of_the_packages_that_it_touches() {
    let api = "cd ./api && pytest";
    let web = "cd ./'web app' && jest";
    assert_eq!(checks(&[PACKAGES], &["api/a.py", "README.md"]), [api]);
    assert_eq!(checks(&[PACKAGES], &["web app/a.js", "api-docs/a.md"]), [web]);
    assert_eq!(checks(&[PACKAGES], &["proto/a.proto"]), [api]);
    assert_eq!(checks(&[PACKAGES], &["README.md"]), [api, web]);
    assert_eq!(checks(&["check = 'lint'", PACKAGES], &["api/a.py"]), ["lint", api]);
    assert_eq!(checks(&["check = 'lint'", PACKAGES], &["README.md"]), ["lint"]);
}

#[test]
fn a_later_check_replaces_those_of_the_packages_and_keeps_their_setup() {
    assert_eq!(checks(&[PACKAGES, "check = false"], &["api/a.py"]), [""; 0]);
    let settings = resolve([project(PACKAGES), project("check = 'all'")]).unwrap().settings;
    let due = settings.packages_for(&[]);
    assert_eq!(lines(settings.checks(&due)), ["all"]);
    assert_eq!(lines(settings.setups(&due)), ["cd ./api && sync"]);
}

#[test]
fn a_package_is_a_plain_folder_inside_the_repository() {
    let read = |text: &str| Layer::project("config.toml", text.as_bytes());
    assert_refused(read("packages.'../api'.check = 'x'"), "not a path inside the repository");
    assert_refused(read("packages.'./api/'.check = 'x'"), r#"write "api""#);
    assert_refused(read("siblings = ['common']"), "in your own config");
    assert_refused(user("siblings = ['../common/lib']"), r#"write "common""#);
}

#[test]
fn the_programs_of_a_command_are_its_first_words() {
    let cases: [(&str, &[&str]); 5] = [
        ("cd ./api && X=1 poetry run pytest | tee log 2>&1", &["poetry", "tee"]),
        ("(cmake -S . && ctest); ./gradlew test", &["cmake", "ctest"]),
        ("sh -c 'a; b'", &["sh"]),
        (r#"A="$B" pytest -k "a" && mypy"#, &["mypy", "pytest"]),
        ("test -e x || exit 1", &[]),
    ];
    for (command, expected) in cases {
        assert_eq!(Vec::from_iter(programs(command)), expected, "{command}");
    }
}

#[test]
fn a_script_stops_at_a_failure_by_a_flag_or_if_something_follows_its_tests() {
    let cases = [
        ("npm test && go test ./...", true),
        ("(cd a && .venv/bin/pytest) && mypy", true),
        ("mocha --bail", true),
        ("python -m unittest -f", true),
        ("test:\n\tpytest\n\truff .\n", true),
        ("set -e\npytest\nruff .\n", true),
        ("set -e\n# Runs the tests.\nruff .\npytest\n", false),
        ("cargo test --no-fail-fast", false),
        ("cd tests && pytest", false),
        ("cmake -DBUILD_TESTS=ON . && ctest", false),
        ("test -e .env && npm run lint && npm test", false),
    ];
    for (command, expected) in cases {
        assert_eq!(stops_at_a_failure(command), expected, "{command}");
    }
}
