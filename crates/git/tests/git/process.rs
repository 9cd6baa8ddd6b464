use std::fs::File;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rlctl_git::{Env, Error, Git, MIN_VERSION, is_local_env_var};

use crate::sandbox::{Sandbox, assert_fails};

fn fake_git(body: &str) -> Sandbox {
    let mut sandbox = Sandbox::new("");
    sandbox.script("fake", body);
    // Copied by a child: a file that this process has open for writing may not be executable yet.
    sandbox.sh("mkdir ~/bin; cp ~/fake ~/bin/git");
    sandbox.set("PATH", &format!("{}:{}", sandbox.path("bin").display(), sandbox.env["PATH"]));
    sandbox
}

fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(10), "still not so");
        thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn only_the_callers_path_is_searched() {
    assert_fails!(Git::new(&Env::new()), Error::GitMissing);
    assert!(Sandbox::new("").git().version().unwrap() >= MIN_VERSION);
}

#[test]
fn an_old_git_is_refused_with_the_version_needed() {
    let s = fake_git("echo 'git version 2.30.1 (Apple Git-130)'");
    let error = s.git().discover(&s.path("repo")).unwrap_err();
    assert_eq!(error.to_string(), "git 2.30.1 is too old");
    assert_eq!(error.hint().unwrap(), "install git 2.39.0 or later");
}

#[test]
fn the_list_of_local_variables_covers_gits_own() {
    for name in Sandbox::new("").sh("git rev-parse --local-env-vars").lines() {
        assert!(is_local_env_var(name), "{name}");
    }
}

#[test]
fn a_hooks_environment_does_not_reach_the_users_index() {
    let mut s = Sandbox::new("git init -q ../other; echo staged >> a; git add a; touch new");
    let before = s.state();
    let head = s.sha("HEAD");
    let env = s.env.clone();
    s.set("GIT_INDEX_FILE", s.path("repo/.git/index").to_str().unwrap());
    s.set("GIT_DIR", s.path("other/.git").to_str().unwrap());
    let checkout = s.checkout();
    checkout.snapshot().unwrap();
    checkout.repo.worktree(&s.path("work")).reset(&head).unwrap();
    s.env = env;
    assert_eq!(checkout.head, Some(head));
    assert_eq!(s.state(), before);
}

#[test]
fn dubious_ownership_is_reported_with_a_hint() {
    let mut s = Sandbox::new("");
    s.set("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1");
    let error = s.git().discover(&s.path("repo")).unwrap_err();
    assert!(matches!(&error, Error::DubiousOwnership { path } if *path == s.path("repo")));
    assert!(error.hint().unwrap().contains("safe.directory"));
}

#[test]
fn only_safe_directory_is_passed_on_from_config_variables() {
    let mut s = Sandbox::new("");
    s.set("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1");
    s.set("GIT_CONFIG_COUNT", "2");
    s.set("GIT_CONFIG_KEY_0", "http.extraHeader");
    s.set("GIT_CONFIG_VALUE_0", "secret");
    s.set("GIT_CONFIG_KEY_1", "safe.directory");
    s.set("GIT_CONFIG_VALUE_1", "*");
    assert!(!format!("{:?}", s.checkout()).contains("secret"));
    let passed = s.worktree().0.isolating_env().unwrap();
    assert_eq!(passed.values().collect::<Vec<_>>(), ["1", "safe.directory", "*"]);
}

#[test]
fn the_deadline_ends_the_whole_process_group() {
    let s = fake_git("trap '' TERM; exec 3<&0; sleep 60 & wait");
    let lock = Arc::new(File::create(s.path("lock")).unwrap());
    lock.lock().unwrap();
    let git = s.git().holding(lock).with_timeout(Duration::from_millis(200));
    assert_fails!(git.version(), Error::TimedOut { .. });
    drop(git);
    eventually(|| File::open(s.path("lock")).unwrap().try_lock().is_ok());
}

#[test]
fn an_orphan_keeps_the_lock_but_does_not_hold_up_the_call() {
    let s = fake_git(
        "exec 3<&0; (until [ -e ~/go ] || [ ! -d ~ ]; do sleep 0.05; done) &
         echo git version 2.50.0",
    );
    let lock = Arc::new(File::create(s.path("lock")).unwrap());
    lock.lock().unwrap();
    s.git().holding(lock).version().unwrap();
    let successor = File::open(s.path("lock")).unwrap();
    assert!(successor.try_lock().is_err());
    s.sh("touch ~/go");
    eventually(|| successor.try_lock().is_ok());
}

#[test]
fn a_flood_on_stderr_is_cut_to_its_end() {
    let s = fake_git("seq 200000 >&2; echo the cause >&2; exit 3");
    let Err(Error::Failed { code: Some(3), stderr, .. }) = s.git().version() else { panic!() };
    assert!(stderr.ends_with("the cause") && stderr.len() < 20_000);
}

#[test]
fn a_deleted_repository_is_gone() {
    let s = Sandbox::new("");
    let (worktree, head) = s.worktree();
    s.sh("rm -rf .git/objects");
    assert_fails!(s.repo().branches(), Error::RepositoryGone { .. });
    s.sh("rm -rf .git");
    assert_fails!(s.repo().branches(), Error::RepositoryGone { .. });
    assert_fails!(worktree.reset(&head), Error::RepositoryGone { .. });
    worktree.remove().unwrap();
}

#[test]
fn handles_can_cross_threads() {
    fn check<T: Send + Sync + Clone>() {}
    check::<(Git, rlctl_git::Repo, rlctl_git::Checkout, rlctl_git::Worktree)>();
}
