//! A [`World`] with real CLIs in it, whose only model is a [`Mock`].

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::Value;

use crate::mock::{BilledReply, Mock, Reply, Request};
use crate::planted::SHELL;
use crate::tools;
use crate::world::{Ran, World};

pub const KEY: &str = "made-up-key";

/// What codex would otherwise send to its makers.
const QUIET_CODEX: [&str; 4] = [
    "check_for_update_on_startup=false",
    "analytics.enabled=false",
    "feedback.enabled=false",
    "otel.metrics_exporter=\"none\"",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cli {
    Claude,
    Codex,
}

impl fmt::Display for Cli {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Claude { "claude" } else { "codex" })
    }
}

/// Makes a test for each CLI out of a function that takes one.
macro_rules! with_each_cli {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn claude() {
                super::$test($crate::rig::Cli::Claude);
            }

            #[test]
            fn codex() {
                super::$test($crate::rig::Cli::Codex);
            }
        }
    )*};
}
pub(crate) use with_each_cli;

#[derive(Debug)]
pub struct Rig {
    world: World,
    pub mock: Mock,
}

impl Rig {
    /// With the bug of [`SHELL`] planted, and `cli` logged in.
    pub fn new(cli: Cli, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let mut rig = Self::empty(script);
        rig.install(cli).log_in(cli).plant();
        rig
    }

    /// With no commits, no CLI and no login.
    pub fn empty<R: Into<BilledReply>>(
        script: impl Fn(&Request) -> R + Send + Sync + 'static,
    ) -> Self {
        // Not in /tmp, where codex's sandbox lets an editing run write anywhere.
        let world = World::empty_in(Path::new("/var/tmp"));
        let mut rig = Self { world, mock: Mock::start(script) };
        let (url, tmp) = (rig.mock.url(), rig.root.join("tmp"));
        std::fs::create_dir(&tmp).unwrap();
        for name in ["TMPDIR", "XDG_RUNTIME_DIR"] {
            rig.set_env(name, tmp.display());
        }
        // The mock refuses to be a proxy, so a request for any other host ends there.
        for name in ["ANTHROPIC_BASE_URL", "HTTP_PROXY", "HTTPS_PROXY"] {
            rig.set_env(name, &url);
        }
        rig.set_env("NO_PROXY", "127.0.0.1");
        rig.set_env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        rig.link_tools(&["bash"]).link("node", &tools::node()).config("");
        rig
    }

    pub fn install(&mut self, cli: Cli) -> &mut Self {
        let program = if cli == Cli::Claude { tools::claude() } else { tools::codex() };
        self.link(&cli.to_string(), &program);
        Ran::of(self.command(cli.to_string()).arg("--version")).exits(0);
        self
    }

    pub fn log_in(&mut self, cli: Cli) -> &mut Self {
        self.set_env(if cli == Cli::Claude { "ANTHROPIC_API_KEY" } else { "CODEX_API_KEY" }, KEY);
        self
    }

    pub fn plant(&self) -> &Self {
        SHELL.write(self);
        SHELL.plant(self);
        self.config("check = 'sh test.sh'")
    }

    /// Writes the user's config: `toml`, and the arguments that lead codex to the mock.
    pub fn config(&self, toml: &str) -> &Self {
        let text = format!("{toml}\n[agents.codex]\nargs = {:?}\n", self.codex_args());
        self.write(self.state().join("config.toml"), text);
        self
    }

    /// Codex takes its server's address from no variable.
    pub fn codex_args(&self) -> Vec<String> {
        let url = self.mock.url();
        let urls = [format!("openai_base_url='{url}/v1'"), format!("chatgpt_base_url='{url}/'")];
        let settings = urls.into_iter().chain(QUIET_CODEX.map(String::from));
        settings.flat_map(|setting| ["-c".into(), setting]).collect()
    }

    /// A config for codex that names the mock as its provider, with the key in `ACME_KEY`.
    pub fn codex_provider(&self) -> String {
        format!(
            "model_provider = 'acme'\nmodel = 'acme-large'\n[model_providers.acme]\n\
             name = 'Acme'\nbase_url = '{}/v1'\nenv_key = 'ACME_KEY'\nwire_api = 'responses'\n",
            self.mock.url()
        )
    }

    /// Puts `program` on `PATH`.
    pub fn link(&self, name: &str, program: &Path) -> &Self {
        symlink(program, self.root.join("bin").join(name)).unwrap();
        self
    }

    pub fn link_tools(&self, names: &[&str]) -> &Self {
        names.iter().for_each(|name| assert!(self.link_tool(name), "{name} is not on PATH"));
        self
    }

    /// Runs a shell command in the repository, and returns its output.
    #[track_caller]
    pub fn sh(&self, command: &str) -> String {
        Ran::of(self.command("sh").args(["-c", command])).exits(0).stdout
    }

    /// Runs a loop that must converge, and returns its result.
    #[track_caller]
    pub fn converge(&self, flags: &[&str]) -> Value {
        let result = self.run(flags);
        assert_eq!(result["outcome"], "converged", "{result:#}\n{}", self.rlctl(&["logs"]));
        result
    }
}

impl Deref for Rig {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}

/// The runs of a result that had this role.
pub fn runs(result: &Value, role: &str) -> Value {
    result["runs"].as_array().unwrap().iter().filter(|run| run["role"] == role).cloned().collect()
}
