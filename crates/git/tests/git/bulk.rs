//! Summaries in place of machine-written files.

use rlctl_engine::{LeftOut, LeftOutReason};
use rlctl_git::{Bulk, Diff, DiffOptions, Error};

use crate::sandbox::{Sandbox, assert_fails};

/// `commit` commits everything, `big FILE` writes a file whose patch is large enough to summarise,
/// and `go_sum COUNT` writes a lockfile.
const HELPERS: &str = r#"
commit() { git add -A; git commit -qm change; }
big() { mkdir -p "$(dirname "$1")"; seq -f "%g $(echo "$1" | cksum)" 300 > "$1"; }
go_sum() { seq -f 'example.com/module%g v1.0.0 h1:0123456789012345678901234567890123456789012=' "$1" > go.sum; }
"#;

fn sandbox(script: &str) -> Sandbox {
    Sandbox::new(&format!("{HELPERS}{script}"))
}

fn options(sandbox: &Sandbox, base: &str) -> DiffOptions {
    DiffOptions {
        exclude: Vec::new(),
        max_file_bytes: 20_000,
        max_total_bytes: 200_000,
        summarize_bulk: Some(sandbox.sha(base)),
    }
}

fn last_diff(sandbox: &Sandbox, options: &DiffOptions) -> Diff {
    sandbox.repo().diff(&sandbox.sha("HEAD~"), &sandbox.sha("HEAD"), options).unwrap()
}

fn last_commit(sandbox: &Sandbox) -> Diff {
    last_diff(sandbox, &options(sandbox, "HEAD~"))
}

fn kinds(diff: &Diff) -> Vec<(&str, Option<Bulk>)> {
    diff.files.iter().map(|file| (file.path.as_str(), file.bulk)).collect()
}

fn left_out(path: &str, why: LeftOutReason) -> LeftOut {
    LeftOut { path: path.into(), why }
}

#[test]
fn a_large_lockfile_uses_only_the_room_of_its_summary() {
    let sandbox = sandbox("go_sum 10000; echo bug > main.go; commit");
    let options = DiffOptions { max_total_bytes: 4000, ..options(&sandbox, "HEAD~") };
    let diff = last_diff(&sandbox, &options);
    assert_eq!(kinds(&diff), [("go.sum", Some(Bulk::Lockfile)), ("main.go", None)]);
    assert_eq!(diff.left_out, []);
    let text = &diff.files[0].text;
    assert!(text.starts_with("diff --git a/go.sum b/go.sum\nnew file mode 100644\n"), "{text}");
    assert!(text.contains("+++ b/go.sum\n[") && text.contains("Added (10000):"), "{text}");

    let table = [
        (DiffOptions { summarize_bulk: None, ..options.clone() }, LeftOutReason::TooLarge),
        (DiffOptions { max_total_bytes: 500, ..options.clone() }, LeftOutReason::TooLarge),
        (DiffOptions { exclude: vec!["go.sum".into()], ..options }, LeftOutReason::Excluded),
    ];
    for (options, why) in table {
        assert_eq!(last_diff(&sandbox, &options).left_out, [left_out("go.sum", why)]);
    }
}

#[test]
fn files_that_are_not_bulk_come_out_as_without_the_option() {
    let sandbox = sandbox(
        r"echo 'marked/* linguist-generated' > .gitattributes; commit
          big code; big Cargo.lock; big a.min.js; big a.ipynb; seq 9000 > too-large
          mkdir marked; echo small > marked/small; printf '\0\377' > marked/binary; commit",
    );
    let options = options(&sandbox, "HEAD~");
    let diff = last_diff(&sandbox, &options);
    assert_eq!(diff.files.len(), 5);
    assert_eq!(diff, last_diff(&sandbox, &DiffOptions { summarize_bulk: None, ..options }));
}

#[test]
fn the_bases_attributes_are_read_as_git_reads_them() {
    let sandbox = sandbox(
        r"printf '%s\r\n' 'gen/** linguist-generated' 'gen/empty linguist-generated=' \
            'gen/false linguist-generated=false' 'lab gitlab-generated' \
            'vendor/** linguist-vendored=true' > .gitattributes
          mkdir vendor; echo 'ours -linguist-vendored' > vendor/.gitattributes; commit
          big gen/empty; big gen/false; big 'gen/é *'; big lab; big vendor/ours; big vendor/theirs
          commit",
    );
    let expected = [
        ("gen/empty", None),
        ("gen/false", None),
        ("gen/é *", Some(Bulk::Generated)),
        ("lab", Some(Bulk::Generated)),
        ("vendor/ours", None),
        ("vendor/theirs", Some(Bulk::Vendored)),
    ];
    let diff = last_commit(&sandbox);
    assert_eq!(kinds(&diff), expected);
    assert!(diff.files[3].text.ends_with("]\nLines added: 300. Lines removed: 0.\n"));
}

#[test]
fn no_other_attributes_count() {
    let sandbox = sandbox(
        "echo 'by-base linguist-generated' > .gitattributes; commit; git tag base
         echo 'by-from linguist-generated' > .gitattributes; commit
         echo 'by-change linguist-generated' > .gitattributes
         for name in base change config from home index info worktree; do big by-$name; done; commit
         echo 'by-index linguist-generated' > .gitattributes; git add .gitattributes
         echo 'by-worktree linguist-generated' > .gitattributes
         echo 'by-info linguist-generated' > .git/info/attributes
         mkdir -p ~/.config/git; echo 'by-home linguist-generated' > ~/.config/git/attributes
         echo 'by-config linguist-generated' > ~/attributes
         git config core.attributesFile ~/attributes; git config attr.tree HEAD",
    );
    let before = sandbox.state();
    let diff = last_diff(&sandbox, &options(&sandbox, "base"));
    let mut summarised = kinds(&diff);
    assert_eq!(summarised.len(), 9);
    summarised.retain(|(_, bulk)| bulk.is_some());
    assert_eq!(summarised, [("by-base", Some(Bulk::Generated))]);
    assert_eq!(sandbox.state(), before);
}

#[test]
fn code_that_is_moved_into_a_marked_folder_is_shown() {
    let sandbox = sandbox(
        "echo 'vendor/** linguist-vendored' > .gitattributes
         big ours; mkdir vendor; seq 5000 6000 > vendor/old; commit
         mv ours vendor/ours; seq 700 >> vendor/ours; mv vendor/old vendor/new; seq 700 >> vendor/new
         commit",
    );
    let diff = last_commit(&sandbox);
    assert_eq!(kinds(&diff), [("vendor/new", Some(Bulk::Vendored)), ("vendor/ours", None)]);
    assert!(diff.files.iter().all(|file| file.text.contains("\nrename from ")));
    assert!(diff.files[1].text.ends_with("+700\n"));
}

#[test]
fn a_link_in_place_of_a_marked_file_is_shown() {
    let sandbox = sandbox(
        "echo 'out linguist-generated' > .gitattributes; big out; commit
         rm out; ln -s elsewhere out; commit",
    );
    let diff = last_commit(&sandbox);
    assert_eq!(kinds(&diff), [("out", None)]);
    assert!(diff.files[0].text.contains("+elsewhere\n"));
}

#[test]
fn notebooks_and_minified_files_keep_their_code() {
    let sandbox = sandbox(
        r#"long=$(seq -s, 9000)
           printf '%s\nsend();\n' "$long" > a.min.js
           printf '{"nbformat": 4, "cells": [{"cell_type": "code", "source": "send()",
             "outputs": [{"output_type": "stream", "text": "%s"}]}]}' "$long" > b.ipynb; commit"#,
    );
    let diff = last_commit(&sandbox);
    let expected = [("a.min.js", Some(Bulk::Minified)), ("b.ipynb", Some(Bulk::NotebookOutputs))];
    assert_eq!(kinds(&diff), expected);
    for file in diff.files {
        assert!(file.text.contains("send()") && !file.text.contains("8999"), "{}", file.text);
    }
}

#[test]
fn a_file_past_the_limit_is_too_large() {
    // The patch of the first is past the limit. Only the content of the second is.
    let sandbox = sandbox(
        r"long() { head -c 34000000 /dev/zero | tr '\0' x; }
          { long; echo; seq 5; } > b.min.js; commit
          long > a.min.js; seq -s, 9000 >> b.min.js; commit",
    );
    let expected = ["a.min.js", "b.min.js"].map(|path| left_out(path, LeftOutReason::TooLarge));
    assert_eq!(last_commit(&sandbox).left_out, expected);
}

/// Puts a script in front of git, which runs `body` and then the real git.
fn wrap_git(sandbox: &mut Sandbox, body: &str) {
    let real = sandbox.git().program().display().to_string();
    sandbox.script("bin/git", &format!("{body}\nexec '{real}' \"$@\""));
    sandbox.set("PATH", &format!("{}:{}", sandbox.path("bin").display(), sandbox.env["PATH"]));
}

#[test]
fn attributes_are_asked_for_once_and_not_at_all_for_a_small_change() {
    for (script, processes) in [("go_sum 3; commit", 1), ("big x; big y; big z; commit", 4)] {
        let mut sandbox = sandbox(script);
        let options = options(&sandbox, "HEAD~");
        let [from, to] = ["HEAD~", "HEAD"].map(|revision| sandbox.sha(revision));
        wrap_git(&mut sandbox, "echo >> ~/calls");
        sandbox.repo().diff(&from, &to, &options).unwrap();
        assert_eq!(sandbox.read("calls").len(), processes, "{script}");
    }
}

#[test]
fn a_failure_to_read_attributes_fails_the_diff() {
    let mut sandbox = sandbox("big x; commit");
    wrap_git(&mut sandbox, r#"case "$*" in *check-attr*) exit 3;; esac"#);
    let options = options(&sandbox, "HEAD~");
    let diff = sandbox.repo().diff(&sandbox.sha("HEAD~"), &sandbox.sha("HEAD"), &options);
    assert_fails!(diff, Error::Failed { command: "check-attr", .. });
}
