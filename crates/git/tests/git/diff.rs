use rlctl_engine::LeftOutReason;
use rlctl_engine::{ChangeKind, Hunk, Lines};
use rlctl_git::{Diff, DiffOptions, Error};

use crate::sandbox::{SUBMODULE, Sandbox, assert_fails};

const COMMIT: &str = "git add -A; git commit -qm change";

fn options(exclude: &[&str]) -> DiffOptions {
    let exclude = exclude.iter().map(|&glob| glob.into()).collect();
    DiffOptions { exclude, max_file_bytes: 1000, max_total_bytes: 10_000, summarize_bulk: None }
}

fn last_diff(s: &Sandbox, options: &DiffOptions) -> Diff {
    s.repo().diff(&s.sha("HEAD~"), &s.sha("HEAD"), options).unwrap()
}

fn shown(diff: &Diff) -> Vec<&str> {
    diff.files.iter().map(|file| file.path.as_str()).collect()
}

fn left_out(diff: &Diff) -> Vec<(&str, LeftOutReason)> {
    diff.left_out.iter().map(|file| (file.path.as_str(), file.why)).collect()
}

#[test]
fn settings_attributes_and_variables_do_not_alter_a_diff() {
    let script = format!("save b; echo >> a; save a; echo x | tee -a a b; {COMMIT}");
    let mut s = Sandbox::new(&script);
    let plain = last_diff(&s, &options(&[]));
    assert!(plain.files[0].text.starts_with("diff --git a/a b/a\n"));
    s.sh("for scope in --local --global; do
            for setting in diff.external=false color.ui=always diff.noprefix=true diff.context=0 \
              diff.x.textconv=rev diff.default.binary=true core.bigFileThreshold=1 core.abbrev=5 \
              diff.suppressBlankEmpty=true diff.orderFile=/missing diff.mnemonicPrefix=true
            do git config $scope ${setting%=*} ${setting#*=}; done
          done
          echo 'a diff=x' > .gitattributes; echo 'b -diff' > .git/info/attributes
          mkdir -p ~/.config/git; echo '* binary' > ~/.config/git/attributes
          git replace $(git rev-parse HEAD:b HEAD~:b)");
    s.set("GIT_DIFF_OPTS", "-u9");
    s.set("GIT_EXTERNAL_DIFF", "false");
    assert_eq!(last_diff(&s, &options(&[])), plain);
}

#[test]
fn a_branch_cannot_hide_its_own_files() {
    let s = Sandbox::new(&format!("echo '* binary' > .gitattributes; echo evil >> a; {COMMIT}"));
    assert!(last_diff(&s, &options(&[])).files[1].text.ends_with("+evil\n"));
    let changes = s.repo().changes(&s.sha("HEAD~"), &s.sha("HEAD"), &["a"]).unwrap();
    assert_eq!(changes[0].hunks.len(), 1);
}

#[test]
fn whatever_is_left_out_is_named() {
    let s = Sandbox::new(&format!(
        r"mkdir -p x/vendor docs/deep; mv a x/vendor/a; ln -s nowhere dangling
          printf 'a\0\377' > binary; head -c 20000000 /dev/zero | tr '\0' x > huge
          for f in x/y.lock x/vendor/v docs/d.md docs/deep/d.md; do echo $f > $f; done
          git add -A; {SUBMODULE}"
    ));
    let diff = last_diff(&s, &options(&["*.lock", "vendor/", "/docs/*.md"]));
    assert_eq!(shown(&diff), [".gitmodules", "dangling", "docs/deep/d.md", "x/vendor/a"]);
    let expected = [
        ("binary", LeftOutReason::Binary),
        ("docs/d.md", LeftOutReason::Excluded),
        ("huge", LeftOutReason::TooLarge),
        ("sub", LeftOutReason::Submodule),
        ("x/vendor/v", LeftOutReason::Excluded),
        ("x/y.lock", LeftOutReason::Excluded),
    ];
    assert_eq!(left_out(&diff), expected);
}

#[test]
fn a_small_file_still_fits_after_a_larger_one_exceeded_the_total() {
    let s = Sandbox::new(&format!("seq 100 > b; seq 101 200 > c; echo d > d; {COMMIT}"));
    let diff = last_diff(&s, &DiffOptions { max_total_bytes: 800, ..options(&[]) });
    assert_eq!(
        (shown(&diff), left_out(&diff)),
        (vec!["b", "d"], vec![("c", LeftOutReason::TooLarge)])
    );
}

#[test]
#[cfg(target_os = "linux")]
fn odd_names_and_bytes_give_valid_text_and_an_exact_patch() {
    let s = Sandbox::new(&format!(
        r#"printf 'caf\351\r\n' > "$(printf 'l\351')"; echo 🦀 > 'new
line'; echo 'diff --git a/x b/x' > 'x b"'; printf '\0\377' > bin; rm a; ln -s bin a; {COMMIT}"#
    ));
    let diff = last_diff(&s, &options(&[]));
    assert_eq!(shown(&diff), ["a", "l\u{fffd}", "new\nline", "x b\""]);
    assert!(diff.files[1].text.ends_with("+caf\u{fffd}\r\n"));

    let from = s.sha("HEAD~");
    let to = s.sha("HEAD");
    let patch = s.repo().patch(&from, &to, usize::MAX).unwrap();
    assert_fails!(s.repo().patch(&from, &to, patch.len() - 1), Error::TooLarge { .. });
    std::fs::write(s.path("patch"), patch).unwrap();
    s.sh("git checkout -q HEAD~; git apply --index ~/patch; git diff --cached --exit-code main");
}

#[test]
fn changes_follow_a_rename_with_exact_hunks() {
    let s = Sandbox::new(&format!(
        "save gone; sed '3d;10s/.*/ten/' a > moved; rm a gone; echo 1 > '*'; {COMMIT}"
    ));
    let from = s.sha("HEAD~^{tree}");
    let to = s.sha("HEAD");
    let changes = |paths: &[&str]| s.repo().changes(&from, &to, paths).unwrap();
    let all = changes(&[]);
    let kinds: Vec<_> = all.iter().map(|change| change.kind.clone()).collect();
    let renamed = ChangeKind::Renamed { from: "a".into() };
    assert_eq!(kinds, [ChangeKind::Added, ChangeKind::Deleted, renamed]);
    let lines = |start, count| Lines { start, count };
    let hunks =
        [Hunk { old: lines(3, 1), new: lines(2, 0) }, Hunk { old: lines(10, 1), new: lines(9, 1) }];
    assert_eq!(all[2].hunks, hunks);
    assert_eq!(changes(&["a"]), all[2..]);
    assert_eq!(changes(&["*"]), all[..1]);
    assert_eq!(changes(&["../a"]), []);
}

#[test]
fn the_diff_of_a_commit_with_itself_is_empty() {
    let s = Sandbox::new("");
    let head = s.sha("HEAD");
    assert_eq!(s.repo().diff(&head, &head, &options(&[])).unwrap(), Diff::default());
}

#[test]
fn a_partial_clone_fetches_nothing_and_names_the_hint() {
    let s = Sandbox::new(
        "save a; git config uploadpack.allowFilter true
         git clone -q --filter=blob:none file://$PWD ../partial",
    );
    let repo = s.checkout_in("partial").repo;
    let from = s.sha("HEAD~");
    let to = s.sha("HEAD");
    assert_fails!(repo.read_file(&from, "a", 1000), Error::MissingObject { .. });
    let error = repo.diff(&from, &to, &options(&[])).unwrap_err();
    s.sh_in("partial", error.hint().unwrap().split('`').nth(1).unwrap());
    assert_eq!(shown(&repo.diff(&from, &to, &options(&[])).unwrap()), ["a"]);
}

#[test]
fn sha256_repositories_work() {
    let s = Sandbox::new("rm -rf .git; git init -q --object-format=sha256; save a; save b");
    assert_eq!(shown(&last_diff(&s, &options(&[]))), ["b"]);
    let (worktree, head) = s.worktree();
    assert!(worktree.is_clean_at(&head).unwrap());
}

#[test]
fn text_that_git_calls_binary_is_shown_or_too_large() {
    let s = Sandbox::new(&format!(
        r"printf '# \0\nrun(evil)\n' >> a; printf '\377\376o\0k\0\351\0\n\0' > wide
          printf '\211PNG\r\n\032\n\0\0\0\rIHDR\0\0\0\1' > image
          (printf '\0'; head -c 20000000 /dev/zero | tr '\0' x) > huge; {COMMIT}"
    ));
    let diff = last_diff(&s, &options(&[]));
    assert_eq!(shown(&diff), ["wide", "a"]);
    assert!(diff.files[0].text.ends_with("oké\n"), "{diff:?}");
    let patch = &diff.files[1].text;
    assert!(patch.starts_with("diff --git a/a b/a\n"), "{patch}");
    assert!(patch.ends_with("\n+# ␀\n+run(evil)\n"), "{patch}");
    assert_eq!(
        left_out(&diff),
        [("huge", LeftOutReason::TooLarge), ("image", LeftOutReason::Binary)]
    );
}

#[test]
fn a_script_with_a_nul_and_invalid_utf_8_is_reported_as_left_out() {
    let s = Sandbox::new(&format!(r"printf '# \0\377\nrun(evil)\n' > script; {COMMIT}"));
    let diff = last_diff(&s, &options(&[]));
    assert_eq!(left_out(&diff), [("script", LeftOutReason::Binary)]);
}
