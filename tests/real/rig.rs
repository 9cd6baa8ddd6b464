//! A [`World`] with real CLIs in it, whose only model is a [`Mock`].

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};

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
    Opencode,
    Gemini,
}

impl Cli {
    /// OpenCode and Gemini each need seconds of a core to start, so only one test at a time runs
    /// each. More would starve the tests that have time limits.
    fn wait_for_turn(self) -> Option<MutexGuard<'static, ()>> {
        static OPENCODE: Mutex<()> = Mutex::new(());
        static GEMINI: Mutex<()> = Mutex::new(());
        let turn = match self {
            Self::Claude | Self::Codex => return None,
            Self::Opencode => &OPENCODE,
            Self::Gemini => &GEMINI,
        };
        Some(turn.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn reports_dollars(self) -> bool {
        matches!(self, Self::Claude | Self::Opencode)
    }
}

impl fmt::Display for Cli {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Makes a test for each of the named CLIs out of a function that takes one.
macro_rules! with_clis {
    ($test:ident, $($name:ident: $cli:ident),*) => {
        mod $test {$(
            #[test]
            fn $name() {
                super::$test($crate::rig::Cli::$cli);
            }
        )*}
    };
}

macro_rules! with_claude_and_codex {
    ($($test:ident),* $(,)?) => {$(
        $crate::rig::with_clis!($test, claude: Claude, codex: Codex);
    )*};
}

macro_rules! with_every_cli {
    ($($test:ident),* $(,)?) => {$(
        $crate::rig::with_clis!($test, claude: Claude, codex: Codex, opencode: Opencode, gemini: Gemini);
    )*};
}
pub(crate) use {with_claude_and_codex, with_clis, with_every_cli};

#[derive(Debug)]
pub struct Rig {
    world: World,
    pub mock: Mock,
    /// Held until the world has been cleaned up. See [`Cli::wait_for_turn`].
    turns: Vec<MutexGuard<'static, ()>>,
}

impl Rig {
    /// With the bug of [`SHELL`] planted, and `cli` logged in.
    pub fn new(cli: Cli, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let mut rig = Self::empty(script);
        rig.install(cli).log_in(cli).plant();
        rig
    }

    /// Claude knows usage limits only under a subscription's login.
    pub fn subscribed(
        cli: Cli,
        script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let mut rig = Self::new(cli, script);
        rig.env.remove("ANTHROPIC_API_KEY");
        rig.set_env("CLAUDE_CODE_OAUTH_TOKEN", "made-up-token");
        rig
    }

    /// With no commits, no CLI and no login.
    pub fn empty<R: Into<BilledReply>>(
        script: impl Fn(&Request) -> R + Send + Sync + 'static,
    ) -> Self {
        // Not in /tmp, where codex's sandbox lets an editing run write anywhere.
        let world = World::empty_in(Path::new("/var/tmp"));
        let mut rig = Self { world, mock: Mock::start(script), turns: Vec::new() };
        let (url, tmp) = (rig.mock.url(), rig.root.join("tmp"));
        std::fs::create_dir(&tmp).unwrap();
        for name in ["TMPDIR", "XDG_RUNTIME_DIR"] {
            rig.set_env(name, tmp.display());
        }
        // The mock refuses to be a proxy, so a request for any other host ends there.
        for name in ["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "HTTP_PROXY", "HTTPS_PROXY"] {
            rig.set_env(name, &url);
        }
        rig.set_env("NO_PROXY", "127.0.0.1");
        rig.set_env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        rig.set_env("OPENCODE_DISABLE_MODELS_FETCH", "1");
        rig.set_env("npm_config_offline", "true");
        rig.link_tools(&["bash"]).link("node", &tools::node()).config("");
        rig
    }

    pub fn install(&mut self, cli: Cli) -> &mut Self {
        self.turns.extend(cli.wait_for_turn());
        let program = match cli {
            Cli::Claude => tools::claude(),
            Cli::Codex => tools::codex(),
            Cli::Opencode => tools::opencode(),
            Cli::Gemini => tools::gemini(),
        };
        self.link(&cli.to_string(), &program);
        Ran::of(self.command(cli.to_string()).arg("--version")).exits(0);
        self
    }

    pub fn log_in(&mut self, cli: Cli) -> &mut Self {
        match cli {
            Cli::Claude => self.set_env("ANTHROPIC_API_KEY", KEY),
            Cli::Codex => self.set_env("CODEX_API_KEY", KEY),
            Cli::Opencode => self.opencode_config(json!({})),
            Cli::Gemini => {
                self.set_env("GEMINI_API_KEY", KEY);
                self.gemini_settings(json!({}));
            }
        }
        self
    }

    /// Writes the user's config: `config`, and the mock as a provider with two models.
    pub fn opencode_config(&self, mut config: Value) {
        config["model"] = "mock/priced".into();
        config["provider"] = json!({"mock": {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": format!("{}/v1", self.mock.url()), "apiKey": KEY},
            "models": {"priced": {"cost": {"input": 2, "output": 10}}, "unpriced": {}},
        }});
        self.write("../home/.config/opencode/opencode.json", config.to_string());
    }

    /// Writes the user's settings: `settings`, with the login and without telemetry.
    pub fn gemini_settings(&self, mut settings: Value) {
        settings["security"]["auth"]["selectedType"] = "gemini-api-key".into();
        settings["privacy"]["usageStatisticsEnabled"] = false.into();
        self.write("../home/.gemini/settings.json", settings.to_string());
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
