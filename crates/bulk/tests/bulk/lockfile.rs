use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use rlctl_bulk::Bulk;

use crate::samples::*;
use crate::{details, edit, summarize_edit};

#[track_caller]
fn report(path: &str, old: &str, new: &str) -> String {
    let summary = summarize_edit(path, old, new).unwrap_or_else(|| panic!("{path}:\n{new}"));
    assert_eq!(summary.bulk, Bulk::Lockfile);
    details(&summary).to_owned()
}

/// The lines under the heading that must come first.
fn warnings(report: &str) -> Vec<&str> {
    if !report.starts_with("Check these first") {
        return Vec::new();
    }
    report.lines().skip(1).map_while(|line| line.strip_prefix("  ")).collect()
}

/// An npm lockfile with `count` packages from one host.
fn many_packages(count: usize, host: &str) -> String {
    let entries = (0..count).map(|n| {
        let url = format!("https://{host}/p{n}/-/p{n}-1.0.0.tgz");
        format!(r#""node_modules/p{n}": {{"version": "1.0.0", "resolved": "{url}"}},"#)
    });
    edit(NPM, r#""": {"name": "app"},"#, &entries.collect::<String>())
}

#[test]
fn an_upgrade_is_listed_with_no_warning() {
    for (path, old) in ALL {
        let report = report(path, old, &edit(&edit(old, "1.0.0", "1.1.0"), "aaaa", "dddd"));
        let listed = report.replace(" v1.", " 1.");
        assert!(
            listed.contains("Changed version (1):\n  left 1.0.0 -> 1.1.0\n"),
            "{path}: {report}"
        );
        assert!(warnings(&report).is_empty(), "{path}: {report}");
    }
}

#[test]
fn added_and_removed_packages_are_listed() {
    for (path, old) in ALL {
        let report = report(path, old, &edit(old, "left", "other")).replace(" v1.", " 1.");
        let expected = "Added (1):\n  other 1.0.0\nRemoved (1):\n  left 1.0.0\n";
        assert!(report.contains(expected), "{path}: {report}");
    }
}

#[test]
fn an_added_lockfile_lists_its_packages_as_added() {
    let added = "Usual source: the default registry\nAdded (2):\n  left v1.0.0\n  right v2.0.0\n\
                 Packages: 0 before, 2 after.\n";
    assert_eq!(report("go.sum", "", GO), added);
}

#[test]
fn a_deleted_lockfile_lists_its_packages_as_removed() {
    let deleted = summarize_edit("go.sum", GO, "").unwrap().text;
    assert!(deleted.contains("not in the checkout.]\n") && deleted.contains("Removed (2)"));
}

#[test]
fn a_new_checksum_for_the_same_version_comes_first() {
    for (path, old) in ALL {
        let report = report(path, old, &edit(old, "aaaa", "dddd")).replace(" v1.", " 1.");
        let expected = ["left 1.0.0: same version, but a different checksum"];
        assert_eq!(warnings(&report), expected, "{path}");
    }
}

#[test]
fn an_unusual_source_comes_first_with_or_without_an_upgrade() {
    let npm_url = "https://usual.example/left/-/left-1.0.0.tgz";
    // The file's name and text, an edit to it, and a part of the source that must be shown.
    let table = [
        ("Cargo.lock", CARGO, "registry+https://usual", "git+https://usual", "git+https"),
        ("Cargo.lock", CARGO, "usual.example", "odd.example", "odd.example"),
        ("Cargo.lock", CARGO, "source = \"registry+https://usual.example\"", "", "a local path"),
        ("package-lock.json", NPM, "usual.example/left", "odd.example/left", "odd.example"),
        (
            "package-lock.json",
            NPM,
            "https://usual.example/left",
            "http://usual.example/left",
            "http:",
        ),
        ("package-lock.json", NPM, "left/-/left", "odd/-/odd", "/odd/-/odd"),
        ("package-lock.json", NPM, "example/left", "example/@odd/left", "@odd"),
        ("package-lock.json", NPM, "example/left", "example/odd.tgz?/left", "odd.tgz"),
        ("package-lock.json", NPM, npm_url, "file:../odd", "file:../odd"),
        ("package-lock.json", NPM_1, "\"1.0.0\"", "\"github:odd/left\"", "github:odd"),
        ("package-lock.json", NPM_1, "\"aaaa\"", "\"aaaa\", \"name\": \"odd\"", "npm:odd"),
        ("pnpm-lock.yaml", PNPM, "aaaa}", "aaaa, tarball: 'https://odd.example/x'}", "odd.example"),
        ("pnpm-lock.yaml", PNPM, "aaaa}", "aaaa, repo: odd, type: git}", "odd"),
        ("pnpm-lock.yaml", PNPM, "{peer: 3.0.0}", "{left: odd@3.0.0}", "odd@3.0.0"),
        ("pnpm-lock.yaml", PNPM_6, "aaaa}", "aaaa}\n    name: odd", "odd"),
        ("yarn.lock", YARN_1, "usual.example/left", "odd.example/left", "odd.example"),
        ("yarn.lock", YARN_1, "right@^2:", "right@^2, left@^2:", "right-2.0.0.tgz"),
        ("yarn.lock", YARN_BERRY, "\"left@npm:1.0.0", "\"odd@npm:1.0.0", "odd@npm"),
        ("poetry.lock", POETRY, "files =", "source = {type = 'git', url = 'odd'}\nfiles =", "odd"),
        (
            "poetry.lock",
            POETRY,
            "files =",
            "source = {type = 'legacy', url = 'odd'}\nfiles =",
            "odd",
        ),
        ("pdm.lock", POETRY, "files =", "path = '../odd'\nfiles =", "../odd"),
        ("uv.lock", UV, "files.example/ab", "odd.example/ab", "odd.example"),
        ("uv.lock", UV, "ab/left", "ab/odd", "ab/odd"),
        ("uv.lock", UV, "0-py3", "0.5-py3", "0.5-py3"),
        ("uv.lock", UV, "registry =", "git =", "git"),
        ("Pipfile.lock", PIPENV, "usual.example", "odd.example", "odd.example"),
        ("Pipfile.lock", PIPENV, "\"index\": \"main\"", "\"git\": \"odd\"", "odd"),
        ("composer.lock", COMPOSER, "example/left", "example/odd", "example/odd"),
        ("composer.lock", COMPOSER, "\"aaaa\"}", "\"aaaa\", \"mirrors\": [\"odd\"]}", "odd"),
        ("Gemfile.lock", BUNDLER, "usual.example", "odd.example", "odd.example"),
        ("Gemfile.lock", BUNDLER, "GEM\n", "GIT\n", "GIT remote:"),
    ];
    for (path, old, from, to, shown) in table {
        let same_version = edit(old, from, to);
        for new in [same_version.replace("1.0.0", "1.1.0"), same_version] {
            let report = report(path, old, &new);
            let is_expected = |line: &&str| line.starts_with("left ") && line.contains(shown);
            assert!(warnings(&report).iter().any(is_expected), "{path}, {to}: {report}");
        }
    }
}

#[test]
fn a_new_install_script_or_a_lost_checksum_comes_first() {
    let script = "left 1.0.0: runs code when it is installed";
    let lost = "left 1.0.0: no longer has a checksum";
    let table = [
        ("package-lock.json", NPM, "\"aaaa\"", "\"aaaa\", \"hasInstallScript\": true", script),
        ("package-lock.json", NPM, "\"aaaa\"", "\"aaaa\", \"hasInstallScript\": 1", script),
        ("pnpm-lock.yaml", PNPM_6, "aaaa}", "aaaa}\n    requiresBuild: true", script),
        ("composer.lock", COMPOSER, "library", "composer-plugin", script),
        ("package-lock.json", NPM, "\"integrity\": \"aaaa\",", "", lost),
        ("Cargo.lock", CARGO, "checksum = \"aaaa\"", "", lost),
    ];
    for (path, old, from, to, expected) in table {
        let new = edit(old, from, to);
        assert_eq!(warnings(&report(path, old, &new)), [expected], "{path}");
        assert!(warnings(&report(path, &new, &new)).is_empty(), "{path}");
    }
}

#[test]
fn a_private_package_that_moves_to_the_usual_registry_comes_first() {
    let public = many_packages(3, "usual.example");
    let old = edit(&public, "usual.example/left", "private.example/left");
    let new = edit(&public, "left-1.0.0", "left-9.0.0");
    let new = edit(&new, "\"1.0.0\", \"integrity", "\"9.0.0\", \"integrity");
    let report = report("package-lock.json", &old, &new);
    assert_eq!(warnings(&report), ["left 9.0.0: comes from https://usual.example"]);
}

#[test]
fn a_new_version_of_the_projects_own_package_is_no_warning() {
    let report = report("Cargo.lock", CARGO, &edit(CARGO, "0.1.0", "0.2.0"));
    assert!(warnings(&report).is_empty() && report.contains("app 0.1.0 -> 0.2.0"), "{report}");
}

#[test]
fn many_packages_neither_make_a_host_usual_nor_crowd_out_a_warning() {
    let report = report("package-lock.json", NPM, &many_packages(500, "odd.example"));
    assert_eq!(warnings(&report).len(), 500);
    assert!(report.contains("Usual source: https://usual.example\nAdded (500):\n"));
    assert!(report.contains("\n  and 440 more\n"));
}

#[test]
fn fields_with_no_known_meaning_are_reported() {
    let table = [
        (
            NPM,
            "\"aaaa\"",
            "\"aaaa\", \"bin\": {\"node\": \"x\"}",
            r#"left 1.0.0: bin = {"node":"x"}"#,
        ),
        (NPM, "3, ", "3, \"code\": \"run()\", ", r#"code = "run()""#),
        (NPM, "\"app\"", "\"other\"", r#"packages[""].name = "other""#),
    ];
    for (old, from, to, expected) in table {
        let report = report("package-lock.json", old, &edit(old, from, to));
        assert!(report.contains(&format!("\n  {expected}\n")), "{report}");
    }
    let report = report("Cargo.lock", CARGO, &edit(CARGO, "[\"left\"]", "[\"left\", \"right\"]"));
    assert!(report.contains("app 0.1.0: dependencies gained \"right\"\n"), "{report}");
}

#[test]
fn a_file_that_does_not_parse_on_either_side_is_shown_whole() {
    for (path, good) in ALL {
        let with_code = format!("{good}\nrun(the, code);\n");
        for bad in [with_code.as_str(), "run(the, code);\n", "{\"a\": 1}", "a = 1", "a: 1"] {
            assert_eq!(summarize_edit(path, good, bad), None, "{path}: {bad}");
            assert_eq!(summarize_edit(path, bad, good), None, "{path}: {bad}");
        }
    }
}

#[test]
fn yarn_syntax_that_could_be_read_in_two_ways_is_shown_whole() {
    for line in ["integrity a\n  integrity b", "x, resolved \"odd\"", "resolved: \"odd\""] {
        let new = edit(YARN_1, "integrity aaaa", line);
        assert_eq!(summarize_edit("yarn.lock", YARN_1, &new), None, "{line}");
    }
}

#[test]
fn a_file_that_would_multiply_in_memory_is_shown_whole() {
    let long_host = "x".repeat(3000);
    let many_names: Vec<_> = (0..9).map(|n| format!("name{n}@^2")).collect();
    let table = [
        ("Gemfile.lock", edit(BUNDLER, "usual", &long_host)),
        ("Pipfile.lock", edit(PIPENV, "usual", &long_host)),
        ("yarn.lock", edit(YARN_1, "right@^2", &many_names.join(", "))),
    ];
    for (path, new) in table {
        assert_eq!(summarize_edit(path, "", &new), None, "{path}");
    }
}

#[test]
fn a_lockfile_under_another_name_is_shown_whole() {
    for path in ["my-package-lock.json", "package-lock.json.js", "package-lock.json/index.js"] {
        assert_eq!(summarize_edit(path, "", NPM), None, "{path}");
    }
}

#[test]
fn crlf_and_a_byte_order_mark_change_nothing() {
    let as_saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for (path, old) in ALL {
        let new = edit(old, "1.0.0", "1.1.0");
        assert_eq!(report(path, &as_saved(old), &as_saved(&new)), report(path, old, &new));
    }
}

#[test]
fn text_from_the_file_is_clipped_and_stays_on_its_line() {
    let name = format!(r"node_modules/a\nb\rc\u2028d\u001b{}", "x".repeat(5000));
    let report =
        report("package-lock.json", NPM, &edit(NPM, "node_modules/left\"", &format!("{name}\"")));
    assert!(report.contains(r"  a\nb\rc\u{2028}d\u{1b}xxx"), "{report}");
    assert!(report.len() < 1000, "{report}");
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::with_cases(2000)
    })]

    #[test]
    fn damage_never_panics_or_puts_a_control_character_in_a_summary(
        (path, old) in select(&ALL[..]),
        place: Index,
        inserted in r#"(\\[nr]|[\r\n\x00\x1b\u{2028}é@/:#(), "{}\[\]a-c]){1,4}"#,
    ) {
        let mut new = old.to_owned();
        new.insert_str(place.index(old.len()), &inserted);
        if let Some(summary) = summarize_edit(path, old, &new) {
            prop_assert!(!summary.text.contains(['\r', '\0', '\x1b', '\u{2028}']), "{}", summary.text);
        }
    }
}
