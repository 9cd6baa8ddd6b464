//! The settings that a loop runs with.
//!
//! Each loop stores its settings as JSON, so a field may be added but never renamed or retyped.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use rlctl_agents::Price;
use rlctl_engine::{Hook, Limits, Policy, Role};
use serde::{Deserialize, Serialize};

use crate::units::days;

/// Build caches whose tools detect stale entries. `node_modules` and virtualenvs are not included,
/// because a check could pass with a package that another branch installed.
const CACHES: [&str; 5] = [".cache", ".gradle", ".mypy_cache", ".turbo", "target"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub enabled: bool,
    /// For the roles that name no agent of their own.
    pub agent: Option<String>,
    pub base: Option<String>,
    pub check: Option<String>,
    pub setup: Option<String>,
    /// By folder.
    pub packages: BTreeMap<String, PackageSettings>,
    pub copy: Vec<String>,
    pub siblings: Vec<String>,
    pub caches: Vec<String>,
    pub allow: Vec<String>,
    pub protect: Vec<String>,
    pub exclude: Vec<String>,
    pub deliver: Deliver,
    pub comment: bool,
    pub bots: Vec<String>,
    pub review: RoleSettings,
    pub triage: RoleSettings,
    pub verify: RoleSettings,
    pub fix: RoleSettings,
    pub work: RoleSettings,
    pub policy: Policy,
    pub limits: Limits,
    pub gate: GateSettings,
    pub hooks: HookSettings,
    pub agents: BTreeMap<String, AgentSettings>,
    /// By host.
    pub forges: BTreeMap<String, ForgeSettings>,
    /// By the start of a model's name.
    pub prices: BTreeMap<String, Price>,
    /// How long transcripts are kept.
    pub keep_for: Duration,
}

impl Settings {
    pub fn role(&self, role: Role) -> &RoleSettings {
        match role {
            Role::Review | Role::Ask => &self.review,
            Role::Triage => &self.triage,
            Role::Verify => &self.verify,
            Role::Fix | Role::Reproduce => &self.fix,
            Role::Work => &self.work,
        }
    }

    /// The role's own agents, else the top-level one. Empty when the choice is left to rlctl.
    pub fn agents_for(&self, role: Role) -> &[String] {
        let own = &self.role(role).agents;
        if own.is_empty() { self.agent.as_slice() } else { own }
    }

    pub(crate) fn role_mut(&mut self, role: Role) -> &mut RoleSettings {
        match role {
            Role::Review | Role::Ask => &mut self.review,
            Role::Triage => &mut self.triage,
            Role::Verify => &mut self.verify,
            Role::Fix | Role::Reproduce => &mut self.fix,
            Role::Work => &mut self.work,
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            agent: None,
            base: None,
            check: None,
            setup: None,
            packages: BTreeMap::new(),
            copy: Vec::new(),
            siblings: Vec::new(),
            caches: CACHES.map(Into::into).into(),
            allow: Vec::new(),
            protect: Vec::new(),
            exclude: Vec::new(),
            deliver: Deliver::default(),
            comment: false,
            bots: Vec::new(),
            review: RoleSettings::default(),
            triage: RoleSettings::default(),
            verify: RoleSettings::default(),
            fix: RoleSettings::default(),
            work: RoleSettings::default(),
            policy: Policy::default(),
            limits: Limits::default(),
            gate: GateSettings::default(),
            hooks: HookSettings::default(),
            agents: BTreeMap::new(),
            forges: BTreeMap::new(),
            prices: BTreeMap::new(),
            keep_for: days(30),
        }
    }
}

/// A part of the repository that has commands of its own, which run in its folder.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PackageSettings {
    pub setup: Option<String>,
    pub check: Option<String>,
    /// The files outside its folder that it depends on.
    pub paths: Vec<String>,
}

/// Declares the words that a key takes.
macro_rules! choice {
    ($(#[$meta:meta])* $name:ident { $($body:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[derive(strum::Display, strum::IntoStaticStr, strum::VariantArray)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum $name { $($body)* }
    };
}

choice! {
    /// What happens to a loop's fixes when it ends.
    Deliver { #[default] Keep, Apply, Push }
}

choice! {
    /// Which API a host speaks. `Auto` knows the public hosts.
    ForgeKind { #[default] Auto, Github, Gitlab }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ForgeSettings {
    pub kind: ForgeKind,
    pub api_url: Option<String>,
}

choice! {
    /// What becomes of an agent's stop when no review can be had.
    OnFailure { #[default] Allow, Block }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GateSettings {
    pub enabled: bool,
    pub on_reviewer_failure: OnFailure,
    pub timeout: Duration,
}

impl Default for GateSettings {
    fn default() -> Self {
        // A minute less than a hook's default timeout.
        let timeout = Duration::from_secs(9 * 60);
        Self { enabled: false, on_reviewer_failure: OnFailure::default(), timeout }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HookSettings {
    pub on_done: Option<String>,
    pub on_pause: Option<String>,
    pub timeout: Duration,
}

impl HookSettings {
    pub fn command(&self, hook: Hook) -> Option<&str> {
        match hook {
            Hook::OnDone => self.on_done.as_deref(),
            Hook::OnPause => self.on_pause.as_deref(),
        }
    }
}

impl Default for HookSettings {
    fn default() -> Self {
        Self { on_done: None, on_pause: None, timeout: Duration::from_secs(30) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RoleSettings {
    /// Empty when unset. Only the review role can have several, which form a panel.
    pub agents: Vec<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    /// The agent that takes over on a usage limit or an outage.
    pub backup: Option<String>,
    /// Appended to the role's prompt.
    pub prompt: Option<String>,
}

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentSettings {
    pub program: Option<String>,
    pub command: Vec<String>,
    /// The program and its arguments, if it speaks the Agent Client Protocol.
    pub acp: Vec<String>,
    /// The built-in agent that this one is another name for.
    pub cli: Option<String>,
    pub args: Vec<String>,
    /// For the roles that give this agent no model.
    pub model: Option<String>,
    pub effort: Option<String>,
    /// May hold secrets, so its values are neither stored nor logged.
    #[serde(skip)]
    pub env: BTreeMap<String, String>,
    pub unset_env: Vec<String>,
}

impl AgentSettings {
    /// Whether the table defines an agent, and does not only adjust a built-in one.
    pub fn is_definition(&self) -> bool {
        !self.command.is_empty() || !self.acp.is_empty() || self.cli.is_some()
    }
}

impl fmt::Debug for AgentSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { program, command, acp, cli, args, model, effort, env, unset_env } = self;
        f.debug_struct("AgentSettings")
            .field("program", program)
            .field("command", command)
            .field("acp", acp)
            .field("cli", cli)
            .field("args", args)
            .field("model", model)
            .field("effort", effort)
            .field("env", &env.keys())
            .field("unset_env", unset_env)
            .finish()
    }
}
