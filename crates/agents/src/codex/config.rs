//! Codex's config files, and the overrides that fit them to a run.
//!
//! Codex loads the user's config by itself, since a provider's address, headers and tokens cannot
//! go in argv. So each of its keys applies unless it is overridden here. The worktree is marked as
//! untrusted, so codex loads no project's file.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use toml::Table;

use super::{home, set};
use crate::settings::{Layers, ONLY_LIMITS, entries, get, strings};
use crate::{Agent, Env, Invocation, NotApplied, Problem, SettingsFile, Source};

const SYSTEM_FOLDER: &str = "/etc/codex";

const UNBILLED: &str = "it calls a model whose tokens the run does not report";
const NO_EXTENSIONS: &str = "a run loads no hooks, MCP servers, apps or plugins";
const OWN_SANDBOX: &str = "rlctl chooses each role's sandbox, and keeps only your limits on it";

/// Each key, its TOML value in every run, and the reason.
const OVERRIDES: &[(&str, &str, &str)] = &[
    ("approval_policy", r#""never""#, "nobody is there to approve a command"),
    ("agents.enabled", "false", UNBILLED),
    ("features.image_generation", "false", UNBILLED),
    ("features.memories", "false", UNBILLED),
    ("web_search", r#""disabled""#, "a run has no network"),
    ("features.apps", "false", NO_EXTENSIONS),
    ("features.hooks", "false", NO_EXTENSIONS),
    ("features.plugins", "false", NO_EXTENSIONS),
    ("notify", "[]", NO_EXTENSIONS),
    ("features.unbounded_connection_retries", "false", "a run would wait for the network for ever"),
    // Debian's /etc/profile replaces PATH.
    ("allow_login_shell", "false", "a login shell may not find the check's tools"),
    (
        "shell_environment_policy.ignore_default_excludes",
        "false",
        "`*KEY*` and `*TOKEN*` variables are kept from the commands of a run",
    ),
    ("sandbox_workspace_write.writable_roots", "[]", OWN_SANDBOX),
    ("sandbox_workspace_write.network_access", "false", OWN_SANDBOX),
];

/// Like [`OVERRIDES`], but passed only if the user's config sets the key. Codex rejects an unknown
/// key, and later versions may remove these.
const OVERRIDES_IF_SET: &[(&str, &str, &str)] = &[
    ("features.chronicle", "false", UNBILLED),
    ("features.multi_agent_v2", "false", UNBILLED),
    ("service_tier", r#""default""#, "rlctl prices tokens at the standard tier"),
];

/// The keys that have no effect because of a run's other arguments, each with the reason.
const IGNORED_KEYS: &[(&str, &str)] = &[
    ("apps", NO_EXTENSIONS),
    ("hooks", NO_EXTENSIONS),
    ("mcp_servers", NO_EXTENSIONS),
    ("plugins", NO_EXTENSIONS),
    ("project_doc_max_bytes", "AGENTS.md comes from the base, in the prompt"),
    ("sandbox_mode", OWN_SANDBOX),
];

/// The keys that are read from any project file, tracked or not, because they can restrict a run.
const LIMIT_KEYS: &[&str] = &[
    "default_permissions",
    "permissions",
    "sandbox_workspace_write.exclude_slash_tmp",
    "sandbox_workspace_write.exclude_tmpdir_env_var",
    "shell_environment_policy.exclude",
    "shell_environment_policy.filters",
    INCLUDE_ONLY,
    INHERIT,
];
const INCLUDE_ONLY: &str = "shell_environment_policy.include_only";
const INHERIT: &str = "shell_environment_policy.inherit";

/// These and [`LOGIN_KEYS`] are also read from an untracked project file. They are passed in argv,
/// so they must not be secrets.
const MODEL_KEYS: &[&str] = &["model", "model_reasoning_effort"];
const LOGIN_KEYS: &[&str] = &["forced_chatgpt_workspace_id", "forced_login_method"];

pub(super) struct Config {
    pub layers: Layers,
    /// What codex loads by itself.
    pub loaded: Value,
    /// `loaded`, merged with the project's untracked files.
    pub own: Value,
    /// The folder of the user's `.rules` files, if one of them keeps a command from running.
    pub forbidding_rules: Option<PathBuf>,
}

impl Config {
    pub fn load(agent: &Agent, env: &Env) -> Result<Self, Problem> {
        let read =
            |folder: &Path, name: &str| SettingsFile::read(folder.join(name), folder, Source::User);
        let home = home(env);
        let mut files = Vec::from_iter(read(SYSTEM_FOLDER.as_ref(), "config.toml"));
        if let Some(home) = &home {
            files.extend(read(home, "config.toml"));
            files.extend(
                profile(&agent.args).and_then(|name| read(home, &format!("{name}.config.toml"))),
            );
        }
        let layers = Layers::parse(files.into_iter().chain(agent.project_files()), parse)?;
        let hint = "if you trust that value, copy it to codex's own config.toml";
        layers.require_own_login(|key, _| LOGIN_KEYS.contains(&key), hint)?;
        Ok(Self {
            loaded: layers.merged(&[Source::User]),
            own: layers.own(),
            forbidding_rules: home
                .map(|home| home.join("rules"))
                .filter(|dir| forbids_commands(dir)),
            layers,
        })
    }

    /// Adds the overrides, and what is taken from the project's files apart from permissions.
    pub fn apply(&self, run: &mut Invocation) {
        let if_set = OVERRIDES_IF_SET.iter().filter(|(key, ..)| !get(&self.loaded, key).is_null());
        for (key, value, _) in OVERRIDES.iter().chain(if_set) {
            run.push(["-c", &format!("{key}={value}")]);
        }
        for &key in MODEL_KEYS.iter().chain(LOGIN_KEYS) {
            if self.own[key] != self.loaded[key]
                && let Ok(value) = toml::Value::try_from(&self.own[key])
            {
                set(run, key, value);
            }
        }
        if let Some(servers) = self.loaded["mcp_servers"].as_object() {
            // An inline table, because `-c` splits its key at every dot, quoted or not.
            let off = |name: &String| (name.clone(), toml::toml! { enabled = false }.into());
            set(run, "mcp_servers", servers.keys().map(off).collect::<Table>());
        }
        self.hide_variables(run);
        // When unset, each of these passes every variable, so a project's value can only restrict.
        for key in
            [INCLUDE_ONLY, INHERIT].into_iter().filter(|key| get(&self.loaded, key).is_null())
        {
            let values = self.layers.all.iter().map(|layer| get(&layer.values, key));
            let mut limits = values.filter(|value| *value != "all" && **value != json!([]));
            if let Some(limit) = limits.find_map(|value| toml::Value::try_from(value).ok()) {
                set(run, key, limit);
            }
        }
    }

    /// Adds the variables that the project hides from commands to those that the user hides. Codex
    /// has two formats for this list. The override must use the user's format, or it would discard
    /// their list.
    fn hide_variables(&self, run: &mut Invocation) {
        let hidden: BTreeSet<_> =
            self.layers.all.iter().flat_map(|layer| hidden_variables(&layer.values)).collect();
        if hidden == hidden_variables(&self.loaded) {
            return;
        }
        if self.loaded["shell_environment_policy"]["filters"].is_null() {
            set(run, "shell_environment_policy.exclude", Vec::from_iter(hidden));
        } else {
            let filters = hidden.into_iter().map(|name| (name.to_owned(), "exclude".into()));
            set(run, "shell_environment_policy.filters", filters.collect::<Table>());
        }
    }

    /// Warnings to show the user before any run starts.
    pub fn warnings(&self, agent: &Agent) -> Vec<String> {
        let mut warnings = self.layers.warnings.clone();
        let folders = agent.project.folders.iter().map(|folder| folder.join(".codex/rules"));
        for rules in folders.filter(|rules| self.forbidding_rules.as_ref() != Some(rules)) {
            if forbids_commands(&rules) {
                warnings.push(format!(
                    "the rules in {} do not apply under rlctl; copy those that forbid a command \
                     to the `rules` folder beside codex's own config.toml",
                    rules.display()
                ));
            }
        }
        warnings
    }

    pub fn not_applied(&self) -> BTreeSet<NotApplied> {
        let mut list = BTreeSet::new();
        for layer in self.layers.from(Source::User) {
            for (key, ours, reason) in OVERRIDES.iter().chain(OVERRIDES_IF_SET) {
                let theirs = get(&layer.values, key);
                // Each of our values is written the same in JSON as in TOML.
                if !theirs.is_null()
                    && serde_json::from_str::<Value>(ours).ok().as_ref() != Some(theirs)
                {
                    list.insert(layer.not_applied(key, reason));
                }
            }
            let ignored = IGNORED_KEYS.iter().filter(|(key, _)| !layer.values[key].is_null());
            list.extend(ignored.map(|(key, reason)| layer.not_applied(key, reason)));
        }
        let only_own = "only limits, the model and the login are taken from a project's file";
        for (source, taken, reason) in [
            (Source::Tracked, LIMIT_KEYS.to_vec(), ONLY_LIMITS),
            (Source::Untracked, [LIMIT_KEYS, MODEL_KEYS, LOGIN_KEYS].concat(), only_own),
        ] {
            for layer in self.layers.from(source) {
                let keys = layer.keys(&["sandbox_workspace_write", "shell_environment_policy"]);
                let ignored = keys.iter().filter(|key| !taken.contains(&key.as_str()));
                list.extend(ignored.map(|key| layer.not_applied(key, reason)));
            }
        }
        list
    }
}

fn parse(text: &str) -> Result<Value, String> {
    // The error's own `Display` quotes the line, which may hold a secret.
    toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        format!("line {}: {}", before.matches('\n').count() + 1, error.message())
    })
}

/// The name that `--profile` gives, in any of its spellings.
fn profile(args: &[String]) -> Option<&str> {
    args.iter().enumerate().find_map(|(index, arg)| match arg.as_str() {
        "-p" | "--profile" => args.get(index + 1).map(String::as_str),
        arg => ["--profile=", "-p=", "-p"].into_iter().find_map(|flag| arg.strip_prefix(flag)),
    })
}

/// Whether a `.rules` file in `folder` forbids a command or requires approval for it. The files are
/// programs, so this only searches for keywords. A false positive just makes codex load them.
fn forbids_commands(folder: &Path) -> bool {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "rules"));
    let mut files = paths.filter_map(|path| SettingsFile::read(path, folder, Source::User));
    files.any(|file| match file.text {
        Ok(text) => text.contains("forbidden") || text.contains("prompt"),
        Err(_) => true,
    })
}

fn hidden_variables(config: &Value) -> BTreeSet<&str> {
    let policy = &config["shell_environment_policy"];
    let filtered = entries(&policy["filters"]).filter(|(_, action)| *action == "exclude");
    strings(&policy["exclude"]).chain(filtered.map(|(name, _)| name.as_str())).collect()
}
