//! Claude's settings files, reduced to what applies in a run. `--restricted` keeps claude from
//! loading any of them but an administrator's.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{HOME_VARIABLE, deny, scrub};
use crate::env::{self, Env};
use crate::settings::{Layers, ONLY_LIMITS, entries, get, set, strings};
use crate::{Agent, NotApplied, Problem, SettingsFile, Source};

/// Checks the type of a setting's value. One value of the wrong type makes claude silently ignore
/// the whole settings file that rlctl writes.
type HasType = fn(&Value) -> bool;

/// The keys that are forwarded from the user's own files. Each row is a type check and the
/// space-separated keys of that type.
const FORWARDED: &[(HasType, &str)] = &[
    (Value::is_string, COMMAND_KEYS),
    (
        Value::is_string,
        "attributionProject effortLevel forceLoginMethod language maxEffortLevel model \
         promptCacheTtl",
    ),
    (
        Value::is_boolean,
        "alwaysThinkingEnabled autoCompactEnabled fileCheckpointingEnabled idleCompaction \
         includeCoAuthoredBy includeGitInstructions precomputeCompactionEnabled switchModelsOnFlag",
    ),
    (Value::is_u64, "autoCompactWindow bashOutputMaxChars cleanupPeriodDays"),
    (is_string_list, "availableModels fallbackModel"),
    (Value::is_object, "modelOverrides modelSettings"),
    (|value| value.is_object() || value.is_boolean(), "attribution"),
    (|value| value.is_string() || is_string_list(value), "forceLoginOrgUUID"),
];

/// The forwarded keys whose value is a shell command.
const COMMAND_KEYS: &str = "apiKeyHelper awsAuthRefresh awsCredentialExport gcpAuthRefresh \
                        otelHeadersHelper proxyAuthHelper";

/// The keys that are taken from any file, since they only limit a run.
const LIMITS: &[(HasType, &str)] = &[
    (is_string_list, "permissions.ask permissions.deny"),
    (Value::is_boolean, BLOCK_KEYS),
    (Value::is_object, "sandbox"),
];

/// The restrictions that apply if any file sets them to true.
const BLOCK_KEYS: &str = "permissions.blockReadsOutsideWorkingDirectories \
                      permissions.blockWritesOutsideWorkingDirectories";

/// With most `ANTHROPIC_*` variables, these decide whose account gets the code.
const LOGIN_KEYS: &str = "apiKeyHelper awsAuthRefresh awsCredentialExport forceLoginMethod \
    forceLoginOrgUUID gcpAuthRefresh proxyAuthHelper env.CLAUDE_CODE_OAUTH_TOKEN \
    env.CLAUDE_CODE_USE_ANTHROPIC_AWS env.CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD \
    env.CLAUDE_CODE_USE_BEDROCK env.CLAUDE_CODE_USE_FOUNDRY env.CLAUDE_CODE_USE_GATEWAY \
    env.CLAUDE_CODE_USE_MANTLE env.CLAUDE_CODE_USE_VERTEX env.HTTPS_PROXY env.https_proxy";

/// Variables that rlctl keeps from agents or sets itself, whatever the user's settings say.
const WITHHELD_PREFIXES: &[&str] = &["GH_", "GITHUB_", "GITLAB_", "GL_", "GIT_", "RLCTL_"];

/// Claude takes this key from the user's file for all projects, and from no project's.
const HEADERS_HELPER: &str = "customHeadersHelper";

pub(super) struct Settings<'a> {
    agent: &'a Agent,
    pub layers: Layers,
}

impl<'a> Settings<'a> {
    pub fn load(agent: &'a Agent, env: &Env) -> Result<Self, Problem> {
        let user = env::config_dir(env, HOME_VARIABLE, ".claude").and_then(|folder| {
            SettingsFile::read(folder.join("settings.json"), &folder, Source::User)
        });
        let layers = Layers::parse(user.into_iter().chain(agent.project_files()), parse)?;
        let needs_user_choice = |key: &str, value: &Value| {
            let is_set_by_user = key.strip_prefix("env.").is_some_and(|name| {
                env.get(name) == variable_text(value).as_ref()
                    || agent.env.contains_key(name)
                    || agent.unset_env.iter().any(|unset| unset == name)
            });
            is_login(key) && !is_set_by_user
        };
        let hint = "set that key in an untracked .claude/settings.local.json: to the same value if \
                    you trust it, or else to your own";
        layers.require_own_login(needs_user_choice, hint)?;
        Ok(Self { agent, layers })
    }

    /// The settings that are forwarded to claude in `--settings`.
    pub fn forwarded(&self) -> Value {
        let mut forwarded = json!({});
        for (key, value) in entries(&self.layers.own()) {
            match value.as_str() {
                Some(command) if list_contains(COMMAND_KEYS, key) => {
                    forwarded[key] = self.in_start_folder(command).into();
                }
                _ if is_in(FORWARDED, key) && !value.is_null() => forwarded[key] = value.clone(),
                _ => {}
            }
        }
        for key in BLOCK_KEYS.split(' ') {
            if self.layers.all.iter().any(|layer| get(&layer.values, key) == true) {
                set(&mut forwarded, key, true);
            }
        }
        forwarded
    }

    /// Applies each file's `env` over the inherited variables, as claude would. It is not passed in
    /// `--settings`, where it would also override rlctl's variables and the agent's own `env`.
    pub fn forward_env(&self, env: &mut Env) {
        for layer in &self.layers.all {
            for (name, value) in entries(&layer.values["env"]) {
                if why_not_variable(layer.file.source, name, value).is_none() {
                    env.extend(variable_text(value).map(|text| (name.clone(), text)));
                }
            }
        }
    }

    pub fn headers_helper(&self) -> Option<String> {
        let command = self.layers.from(Source::User).next()?.values[HEADERS_HELPER].as_str()?;
        (!command.is_empty()).then(|| self.in_start_folder(command))
    }

    /// Warnings to show the user before any run starts.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.layers.warnings.clone();
        if self.layers.all.iter().any(|layer| !layer.values["hooks"]["PreToolUse"].is_null()) {
            let warning = "the PreToolUse hooks in claude's settings do not run under rlctl; if \
                           they block something, add a rule for it to `permissions.deny`";
            warnings.push(warning.into());
        }
        warnings
    }

    pub fn not_applied(&self) -> BTreeSet<NotApplied> {
        let mut list = BTreeSet::new();
        for layer in &self.layers.all {
            for key in layer.keys(&["env", "permissions"]) {
                let reason = match key.strip_prefix("env.") {
                    Some(name) => {
                        why_not_variable(layer.file.source, name, &layer.values["env"][name])
                    }
                    None => why_not_key(layer.file.source, &key),
                };
                list.extend(reason.map(|reason| layer.not_applied(&key, reason)));
            }
            for rule in deny::rules_in(layer).filter(|rule| deny::is_exception(rule)) {
                list.insert(layer.not_applied(rule, "it could undo the deny rule of another file"));
            }
        }
        list
    }

    /// Makes `command` run in the folder where the user ran rlctl. In the worktree, a command such
    /// as `./get-key.sh` would run the branch's version of the script.
    fn in_start_folder(&self, command: &str) -> String {
        let folder = self.agent.project.folders.last().and_then(|folder| folder.to_str());
        match folder.and_then(|folder| shlex::try_quote(folder).ok()) {
            Some(folder) if !command.is_empty() => format!("cd {folder} || cd /; {command}"),
            _ => command.to_owned(),
        }
    }
}

fn parse(text: &str) -> Result<Value, String> {
    let values: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if !values.is_object() {
        return Err("it is not a JSON object".into());
    }
    for (has_type, keys) in FORWARDED.iter().chain(LIMITS) {
        let is_wrong = |key: &&str| !get(&values, key).is_null() && !has_type(get(&values, key));
        if let Some(key) = keys.split(' ').find(is_wrong) {
            return Err(format!("the value of `{key}` has the wrong type"));
        }
    }
    Ok(values)
}

fn why_not_key(source: Source, key: &str) -> Option<&'static str> {
    if key == "$schema" || is_in(LIMITS, key) || (key == HEADERS_HELPER && source == Source::User) {
        None
    } else if source == Source::Tracked {
        Some(ONLY_LIMITS)
    } else if key.starts_with("permissions.") {
        Some("rlctl decides what each role may do, and its `allow` permits a command")
    } else {
        let reason = "a run takes only the login, the model's settings and the limits";
        (!is_in(FORWARDED, key)).then_some(reason)
    }
}

fn why_not_variable(source: Source, name: &str, value: &Value) -> Option<&'static str> {
    if source == Source::Tracked {
        let is_on = variable_text(value).is_some_and(|text| scrub::is_on(&text));
        (name != scrub::VARIABLE || !is_on).then_some(ONLY_LIMITS)
    } else if WITHHELD_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
        Some("rlctl keeps forge tokens from agents, and sets git's variables and its own")
    } else {
        super::is_set_for_each_run(name).then_some("rlctl sets this variable for each run")
    }
}

fn variable_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn is_login(key: &str) -> bool {
    let is_about_the_model = key.contains("MODEL") || key == "env.ANTHROPIC_BETAS";
    list_contains(LOGIN_KEYS, key) || (key.starts_with("env.ANTHROPIC_") && !is_about_the_model)
}

fn is_string_list(value: &Value) -> bool {
    value.as_array().is_some_and(|items| strings(value).count() == items.len())
}

fn is_in(table: &[(HasType, &str)], key: &str) -> bool {
    table.iter().any(|(_, keys)| list_contains(keys, key))
}

/// Whether `key` is in the space-separated list `keys`.
fn list_contains(keys: &str, key: &str) -> bool {
    keys.split(' ').any(|name| name == key)
}
