use crate::sandbox::Sandbox;

#[test]
fn the_files_say_what_git_says() {
    let mut s = Sandbox::new(
        "mkdir deep; git worktree add -qb linked ../linked; git worktree add -qd ../detached
        git init -q --bare inner.git; git init -q --separate-git-dir ../apart.git ../apart",
    );
    s.env.remove("GIT_CEILING_DIRECTORIES");
    let folders = "repo repo/deep repo/.git/refs repo/inner.git/refs linked detached apart";
    for folder in folders.split(' ') {
        let (seen, asked) = (s.git().whereabouts(&s.path(folder)).unwrap(), s.checkout_in(folder));
        let seen = (&*seen.home, seen.root, seen.branch);
        assert_eq!(seen, (asked.repo.home(), asked.root.clone(), asked.branch.clone()), "{folder}");
    }
}

#[test]
fn a_tip_is_found_loose_packed_or_behind_a_symbolic_ref() {
    let s = Sandbox::new(
        "git branch old; git branch a/packed; git pack-refs --all; save b; git branch -f old
        git branch a/loose; git symbolic-ref refs/heads/alias refs/heads/main",
    );
    for branch in ["main", "old", "a/packed", "a/loose", "alias", "a", "packed", "main/gone"] {
        let (seen, asked) = (s.repo().glance_at(branch), s.repo().branch_tip(branch));
        assert_eq!(seen.unwrap(), asked.unwrap(), "{branch}");
    }
}
