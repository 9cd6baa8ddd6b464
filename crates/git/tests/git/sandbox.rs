//! A throwaway home with a repository in it, set up through shell scripts.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use rlctl_engine::Sha;
use rlctl_git::{Checkout, Env, Git, Repo, Worktree};
use tempfile::TempDir;

/// `save FILE [LINE]` appends a line to a file and commits it.
const PRELUDE: &str = r#"
save() { mkdir -p "$(dirname "$1")"; echo "${2:-$1}" >> "$1"; git add -f "$1"; git commit -qm "${2:-$1}"; }
"#;

const CONFIG: &str = "\
[user]\nname = Ada\nemail = ada@example.com
[init]\ndefaultBranch = main\ntemplateDir =
[protocol \"file\"]\nallow = always
[core]\nfsync = none
";

pub struct Sandbox {
    pub home: PathBuf,
    pub env: Env,
    _dir: TempDir,
}

impl Sandbox {
    /// `repo` has one commit on `main`, with the lines 1 to 20 in the file `a`. Then `script` runs.
    pub fn new(script: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let home = dir.path().canonicalize().unwrap();
        fs::write(home.join(".gitconfig"), CONFIG).unwrap();
        let env = [
            ("HOME", home.to_str().unwrap()),
            ("PATH", &std::env::var("PATH").unwrap()),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_CEILING_DIRECTORIES", home.parent().unwrap().to_str().unwrap()),
        ];
        let env = env.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let sandbox = Self { home, env, _dir: dir };
        let init = "git init -q repo; cd repo; mkdir -p .git/hooks .git/info; seq 20 > a";
        sandbox.sh_in(".", &format!("{init}; git add a; git commit -qm first\n{script}"));
        sandbox
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.home.join(relative)
    }

    pub fn sh(&self, script: &str) -> String {
        self.sh_in("repo", script)
    }

    #[track_caller]
    pub fn sh_in(&self, dir: &str, script: &str) -> String {
        let args = ["-ec".to_owned(), format!("{PRELUDE}{script}")];
        let output = run(Path::new("sh"), &args, &self.env, &self.path(dir));
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
    }

    pub fn script(&self, relative: &str, body: &str) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn read(&self, relative: &str) -> Vec<u8> {
        fs::read(self.path(relative)).unwrap()
    }

    pub fn sha(&self, rev: &str) -> Sha {
        Sha::parse(&self.sh(&format!("git rev-parse {rev}"))).unwrap()
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.env.insert(name.into(), value.into());
    }

    pub fn git(&self) -> Git {
        Git::new(&self.env).unwrap()
    }

    pub fn checkout_in(&self, dir: &str) -> Checkout {
        self.git().discover(&self.path(dir)).unwrap()
    }

    pub fn checkout(&self) -> Checkout {
        self.checkout_in("repo")
    }

    pub fn repo(&self) -> Repo {
        self.git().open(&self.path("repo/.git"))
    }

    /// rlctl's worktree, `work`, at the user's HEAD.
    pub fn worktree(&self) -> (Worktree, Sha) {
        let worktree = self.repo().worktree(&self.path("work"));
        let head = self.sha("HEAD");
        assert_eq!(worktree.reset(&head).unwrap(), NONE);
        (worktree, head)
    }

    /// How `tree` differs from HEAD, as `M a, A b`.
    pub fn against_head(&self, tree: &Sha) -> String {
        let changes = self.sh(&format!("git diff-tree -r --name-status HEAD {tree}"));
        changes.replace('\t', " ").replace('\n', ", ")
    }

    /// The user's refs, index, config and files.
    pub fn state(&self) -> String {
        self.sh("git for-each-ref; cat .git/HEAD; cksum .git/index .git/config
             find . -name .git -prune -o -type f -exec cksum {} + | sort")
    }
}

pub const NONE: [&str; 0] = [];

/// Adds the submodule `sub`, at a commit that was never pushed.
pub const SUBMODULE: &str = "
    git init -q ../lib; (cd ../lib; save code)
    git submodule -q add ../lib sub; (cd sub; save code unpushed)
    git add sub; git commit -qm submodule; rm -rf ../lib
";

/// Has git sign each commit, with a new key.
pub const SIGNING: &str = "
    ssh-keygen -q -t ed25519 -N '' -f ~/key
    git config gpg.format ssh; git config user.signingKey ~/key; git config commit.gpgSign true
";

pub fn run(program: &Path, args: &[String], env: &Env, cwd: &Path) -> Output {
    let mut command = Command::new(program);
    command.args(args).env_clear().envs(env).current_dir(cwd).stdin(Stdio::null()).output().unwrap()
}

/// Asserts that a call fails with a matching error.
macro_rules! assert_fails {
    ($result:expr, $($pattern:tt)+) => {
        match $result {
            Err($($pattern)+) => {}
            other => panic!("expected {}, got {other:?}", stringify!($($pattern)+)),
        }
    };
}
pub(crate) use assert_fails;
