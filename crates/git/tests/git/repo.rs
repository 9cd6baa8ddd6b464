use rlctl_git::Error;

use crate::sandbox::{SIGNING, Sandbox, assert_fails};

#[test]
fn branch_names_are_never_read_as_options_or_expressions() {
    let s = Sandbox::new("save b; git tag twin HEAD~");
    let repo = s.repo();
    let head = s.sha("HEAD");
    for name in ["`id`", "$(id)", "it's\"so\"", "--all", "twin", "dir/é"] {
        repo.set_ref(&format!("refs/heads/{name}"), &head).unwrap();
        assert_eq!(repo.branch_tip(name).unwrap().as_ref(), Some(&head), "{name}");
        assert!(repo.branches().unwrap().contains_key(name));
    }
    for name in ["main~1", "ma*", "dir", "", "a\0b", "../tags/twin"] {
        assert_eq!(repo.branch_tip(name).unwrap(), None, "{name}");
    }
}

#[test]
fn refs_move_by_compare_and_swap() {
    let s = Sandbox::new("save b; save c");
    let repo = s.repo();
    let name = "refs/rlctl/1/head";
    let [a, b, c] = ["HEAD~2", "HEAD~", "HEAD"].map(|rev| s.sha(rev));
    repo.move_ref(name, None, &a).unwrap();
    assert_fails!(repo.move_ref(name, None, &b), Error::Moved { .. });
    repo.move_ref(name, Some(&a), &b).unwrap();
    repo.move_ref(name, Some(&a), &b).unwrap();
    assert_fails!(repo.move_ref(name, Some(&a), &c), Error::Moved { .. });
    assert_eq!(repo.read_ref(name).unwrap(), Some(b));
    assert_fails!(repo.set_ref("HEAD", &a), Error::InvalidRef { .. });
}

#[test]
fn only_private_refs_are_deleted() {
    let s = Sandbox::new("for r in 1/a 1/b/c 12/a; do git update-ref refs/rlctl/$r HEAD; done");
    s.repo().delete_refs("refs/rlctl/1").unwrap();
    s.repo().delete_refs("refs/rlctl/1/").unwrap();
    assert_fails!(s.repo().delete_refs("refs/heads/"), Error::InvalidRef { .. });
    assert_eq!(s.sh("git for-each-ref --format='%(refname)'"), "refs/heads/main\nrefs/rlctl/12/a");
}

#[test]
fn history_is_read_as_it_is_stored() {
    let s = Sandbox::new(
        "save b; git commit -q --allow-empty -m café -m body; git replace HEAD HEAD~2
         git config core.useReplaceRefs true; git config i18n.logOutputEncoding latin1",
    );
    let repo = s.repo();
    let head = s.sha("HEAD");
    let first = s.sha("$(git -c core.useReplaceRefs=false rev-parse HEAD~2)");
    let log = repo.log(&first, &head, usize::MAX).unwrap();
    assert_eq!(log.iter().map(|c| &c.message).collect::<Vec<_>>(), ["café\n\nbody", "b"]);
    assert_eq!(repo.log(&first, &head, 1).unwrap(), log[..1]);
    assert_eq!(repo.count(&first, &head).unwrap(), 2);
    assert_eq!(repo.recent_subjects(&head, 2).unwrap(), ["café", "b"]);
    assert!(repo.is_ancestor(&first, &head).unwrap() && !repo.is_ancestor(&head, &first).unwrap());
}

#[test]
fn only_regular_files_inside_the_tree_are_read() {
    let s = Sandbox::new(
        "save d/f; save ./-x x; save ./:y y; ln -s a link; ln -s d dirlink; git add .; save z",
    );
    let repo = s.repo();
    let head = s.sha("HEAD");
    let read = |path: &str| repo.read_file(&head, path, 4).unwrap();
    assert_eq!(read("./d/f").unwrap(), b"d/f\n");
    assert!(read("-x").is_some() && read(":y").is_some());
    let long = "x".repeat(1 << 20);
    for path in
        ["a", "no", "d", "d/", "link", "dirlink/f", "../repo/z", "/z", "*", "", "z\0", &long]
    {
        assert_eq!(read(path), None, "{path}");
    }
    let list = |under| repo.list_files(&head, under).unwrap();
    assert_eq!((list("d/")[0].path.as_str(), &list("d")[0].blob), ("d/f", &s.sha("HEAD:d/f")));
    assert_eq!((list("").len(), list("..").len()), (7, 0));
}

#[test]
fn private_commits_are_repeatable_and_need_no_identity_or_key() {
    let mut s = Sandbox::new(&format!("{SIGNING} rm ~/key ~/.gitconfig"));
    let head = s.sha("HEAD");
    let tree = s.sha("HEAD^{tree}");
    let commit = s.repo().commit_tree(&tree, &head, "-m").unwrap();
    s.set("TZ", "XXX-9");
    s.set("GIT_AUTHOR_NAME", "Other");
    assert_eq!(s.repo().commit_tree(&tree, &head, "-m").unwrap(), commit);
    assert_eq!(s.repo().tree_of(&commit).unwrap(), tree);
}
