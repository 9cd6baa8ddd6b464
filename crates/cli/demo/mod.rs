//! The demo's repository: a shop whose new checkout has two bugs that its tests miss.

pub mod agent;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use rlctl_config::toml_edit::Array;
use rlctl_git::Git;
use rlctl_protocol::{Env, Home};
use tempfile::TempDir;

use crate::session::own_program;
use crate::{Result, failed, reported};

const CHECKOUT: &str = "src/checkout.sh";
const TESTS: &str = "test.sh";

#[derive(Debug)]
pub struct Shop {
    folder: TempDir,
    env: Env,
}

impl Shop {
    /// The agent waits for `pace` before each answer, so that a person can follow.
    pub fn build(outer: &Env, pace: Duration) -> Result<Self> {
        let git = Git::new(outer).map_err(reported)?;
        git.version().map_err(reported)?;
        let program = own_program()?;
        let build = || {
            let folder = tempfile::Builder::new().prefix("rlctl-demo-").tempdir()?;
            // Keep the user's git hooks, signing and keys out of the demo.
            let mut env: Env = outer.get_key_value("PATH").map(owned).into_iter().collect();
            env.insert("HOME".into(), folder.path().to_string_lossy().into());
            env.insert("GIT_CONFIG_NOSYSTEM".into(), "1".into());
            let shop = Self { folder, env };
            shop.commit_history(git.program())?;
            shop.configure(&program, pace)?;
            Ok(shop)
        };
        build().map_err(|error: io::Error| {
            failed(format!("cannot make the demo's repository: {error}"))
                .hint("set TMPDIR to a folder that you can write to")
        })
    }

    pub fn repo(&self) -> PathBuf {
        self.folder.path().join("shop")
    }

    pub fn home(&self) -> Home {
        Home::at(self.folder.path().join("home"))
    }

    pub fn env(&self) -> &Env {
        &self.env
    }

    pub fn keep(self) -> PathBuf {
        self.folder.keep()
    }

    fn commit_history(&self, program: &Path) -> io::Result<()> {
        let repo = self.repo();
        let git = |args: &[&str]| {
            let mut command = Command::new(program);
            command.args(args).current_dir(&repo).env_clear().envs(&self.env);
            let output = command.stdin(Stdio::null()).output()?;
            let failure = || io::Error::other(String::from_utf8_lossy(&output.stderr));
            output.status.success().then_some(()).ok_or_else(failure)
        };
        fs::create_dir_all(repo.join("src"))?;
        git(&["init", "--initial-branch=main"])?;
        git(&["config", "user.name", "rlctl demo"])?;
        git(&["config", "user.email", "demo@example.invalid"])?;

        let tests = include_str!("test.sh");
        fs::write(repo.join("src/cart.sh"), include_str!("cart.sh"))?;
        fs::write(repo.join(TESTS), tests)?;
        git(&["add", "."])?;
        git(&["commit", "-m", "Add the cart"])?;

        git(&["switch", "-c", "feat/checkout"])?;
        fs::write(repo.join(CHECKOUT), include_str!("checkout.sh"))?;
        fs::write(repo.join(TESTS), format!("{tests}expect \"total 0 100 250\" 849\n"))?;
        git(&["add", "."])?;
        git(&["commit", "-m", "Add discounts and free shipping"])
    }

    fn configure(&self, program: &Path, pace: Duration) -> io::Result<()> {
        let program = program.to_string_lossy();
        let pace = pace.as_millis().to_string();
        let command = Array::from_iter([&program, agent::ARGUMENT, &pace]);
        let config = format!(
            "agent = \"scripted\"\ncheck = \"sh {TESTS}\"\n\n[agents.scripted]\ncommand = {command}\n"
        );
        self.home().create()?;
        fs::write(self.home().config(), config)
    }
}

fn owned((name, value): (&String, &String)) -> (String, String) {
    (name.clone(), value.clone())
}
