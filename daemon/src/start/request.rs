//! A request to start a loop, in the one form that all kinds of loop share.

use std::path::{Path, PathBuf};

use rlctl_agents::Cli;
use rlctl_config::{Layer, Resolved, Settings, resolve_over};
use rlctl_engine::Policy;
use rlctl_protocol::{Env, Home, Kind, Kinded, Scope, Ulimits, method};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Error, Result};

#[derive(Debug)]
pub struct StartRequest {
    /// The client's id for the call, by which a repeat of it is recognised.
    pub(super) id: Option<String>,
    pub(crate) ulimits: Option<Ulimits>,
    pub(super) home: Home,
    pub(super) cwd: PathBuf,
    pub(super) env: Env,
    pub(super) kind: Kind,
    pub(super) options: CommonOptions,
    /// The settings that the options give, and those that the kind of loop dictates.
    pub(super) flags: Layer,
    /// The options as the caller sent them. Null for a prompt loop, which stores its prompts itself.
    pub(super) given_options: Value,
}

/// The options that all kinds of loop share. A kind that lacks one gets its default.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct CommonOptions {
    pub branch: Option<String>,
    pub base: Option<String>,
    pub scope: Option<Scope>,
    pub in_place: bool,
    pub model: Option<String>,
    pub effort: Option<String>,
    /// The agent CLI that ran rlctl, such as `claude`. Not a remote host.
    pub host: Option<String>,
    pub focus: String,
    pub guidelines: Option<PathBuf>,
    pub trust_config: bool,
    pub deliver: Option<String>,
    pub comment: Option<bool>,
    pub inline: bool,
    pub threads: bool,
    pub until_green: bool,
    bots: Vec<String>,
    protect: Vec<String>,
    allow: Vec<String>,
}

impl CommonOptions {
    pub fn reads_threads(&self) -> bool {
        self.threads || self.until_green
    }
}

impl StartRequest {
    pub fn new(home: &Home, cwd: &Path, env: &Env, options: &impl Kinded) -> Result<Self> {
        let kind = options.kind();
        let mut keys = json!(options);
        let given_options =
            if matches!(kind, Kind::Fix | Kind::Review) { keys.clone() } else { Value::Null };
        let options = CommonOptions::deserialize(&keys)?;
        // These are validated as config keys, but do not replace the config's values.
        Layer::flags(&json!({
            "bots": keys["bots"].take(),
            "protect": keys["protect"].take(),
            "allow": keys["allow"].take(),
            "fix": {"model": options.model, "effort": options.effort},
        }))?;
        match kind {
            Kind::Fix => {}
            // A review runs none of the project's commands, so it needs no ignored files either.
            Kind::Review => {
                keys["check"] = json!(false);
                keys["setup"] = json!(false);
                keys["copy"] = json!([]);
            }
            _ => {
                use_prompt_round_cap(&mut keys);
                keys["comment"] = json!(false);
                // The user's own folder needs no `setup`.
                if options.in_place && keys["setup"].is_null() {
                    keys["setup"] = json!(false);
                }
            }
        }
        Ok(Self {
            id: None,
            ulimits: None,
            home: home.clone(),
            cwd: cwd.into(),
            env: env.clone(),
            flags: Layer::from_options(&keys)?,
            given_options,
            kind,
            options,
        })
    }

    /// Reads a call whose options are a `T`, and also returns those.
    pub(super) fn parse<T: Kinded + DeserializeOwned>(
        home: &Home,
        call: method::Start<Value>,
    ) -> Result<(Self, T)> {
        let options = serde_path_to_error::deserialize(call.options.unwrap_or(json!({})));
        let options = options.map_err(|error| {
            Error::invalid(format!("invalid options: {error}"))
                .hint(r#"options nest as in the config: {"limits": {"max_cost": 5}}"#)
        })?;
        let request = Self::new(home, &call.cwd, &call.env, &options)?;
        Ok((Self { id: call.request_id, ulimits: call.ulimits, ..request }, options))
    }

    pub(super) fn is_prompt_loop(&self) -> bool {
        !matches!(self.kind, Kind::Fix | Kind::Review)
    }

    /// For a one-shot review: the agent CLI that ran `rlctl review`, if any.
    pub(super) fn calling_agent(&self) -> Result<Option<&str>> {
        match self.options.host.as_deref() {
            None if self.kind == Kind::Review => Ok(Cli::host(&self.env).map(|cli| cli.name)),
            Some(host) if !Cli::names().contains(&host) => {
                let hint = format!("use `{}`", Cli::names().join("` or `"));
                Err(Error::invalid(format!("unknown host agent {host:?}")).hint(hint))
            }
            host => Ok(host),
        }
    }

    /// Merges `layers` over the defaults for this kind of loop.
    pub(super) fn resolve(&self, layers: impl IntoIterator<Item = Layer>) -> Result<Resolved> {
        let mut defaults = Settings::default();
        if self.kind == Kind::Review {
            defaults.policy = Policy::for_one_shot_review();
        }
        let mut resolved = resolve_over(defaults, layers)?;
        // Flags add to these lists: `--protect` must not lift what the config protects.
        resolved.settings.bots.extend_from_slice(&self.options.bots);
        resolved.settings.protect.extend_from_slice(&self.options.protect);
        resolved.settings.allow.extend_from_slice(&self.options.allow);
        Ok(resolved)
    }
}

/// For a prompt loop, the option `max_rounds` sets the key `max_prompt_rounds`.
pub(super) fn use_prompt_round_cap(keys: &mut Value) {
    keys["limits"]["max_prompt_rounds"] = keys["limits"]["max_rounds"].take();
}
