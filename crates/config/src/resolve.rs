//! Stacks layers into settings.

use std::collections::BTreeMap;

use rlctl_agents::Cli;
use serde_json::Value as Json;

use crate::keys::{KEYS, ROLES, dotted, path};
use crate::layer::Source;
use crate::{Error, Layer, Origin, Problem, Settings, suggest};

/// Applies `layers` over the defaults. A later layer wins.
pub fn resolve(layers: impl IntoIterator<Item = Layer>) -> Result<Resolved, Error> {
    resolve_over(Settings::default(), layers)
}

/// Like [`resolve`], for a kind of loop that has `defaults` of its own.
pub fn resolve_over(
    defaults: Settings,
    layers: impl IntoIterator<Item = Layer>,
) -> Result<Resolved, Error> {
    let mut stack = Stack { settings: defaults, origins: BTreeMap::new() };
    for layer in layers {
        stack.apply(&layer)?;
    }
    stack.check_agent_definitions()?;
    stack.check_agent_names()?;
    stack.complete_prices()?;
    stack.complete_policy();
    Ok(Resolved { values: stack.values(), settings: stack.settings })
}

#[derive(Clone, Debug)]
pub struct Resolved {
    pub settings: Settings,
    /// Every effective value, in the reference's order.
    pub values: Vec<Value>,
}

impl Resolved {
    pub fn is_detected(&self, key: &str) -> bool {
        self.values.iter().any(|value| value.key == key && value.origin == Origin::Detected)
    }

    /// Whether any layer gave the root or a package its `check` or its `setup`, even as `false`.
    pub fn has_command(&self, name: &str) -> bool {
        let is_of_package = |value: &Value| {
            value.key.starts_with("packages.") && value.key.rsplit('.').next() == Some(name)
        };
        self.is_set(name) || self.values.iter().any(is_of_package)
    }

    /// Whether any layer, detection included, gave the dotted `key` its value.
    pub fn is_set(&self, key: &str) -> bool {
        self.values.iter().any(|value| value.key == key && value.origin != Origin::Default)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    /// Dotted, as TOML spells it.
    pub key: String,
    /// As a user would write it, or null when unset. The values of an agent's `env` are hidden.
    pub value: Json,
    pub origin: Origin,
}

struct Stack {
    settings: Settings,
    origins: BTreeMap<Vec<String>, Origin>,
}

impl Stack {
    fn apply(&mut self, layer: &Layer) -> Result<(), Error> {
        let before = ROLES.map(|role| self.settings.agents_for(role).to_vec());
        layer.drop_replaced_commands(&mut self.settings);
        self.origins.retain(|path, _| match &path[..] {
            [table, _, key] if table == "packages" => !layer.sets(std::slice::from_ref(key)),
            _ => true,
        });
        for entry in &layer.entries {
            // A repository may switch rlctl off, but not back on.
            if entry.source == Source::Project
                && entry.path == ["enabled"]
                && !self.settings.enabled
            {
                continue;
            }
            entry.apply(&mut self.settings)?;
            self.origins.insert(entry.path.clone(), entry.origin.clone());
        }
        // If a layer changes a role's agent, the previous agent's model and effort are cleared.
        for (role, before) in ROLES.into_iter().zip(before) {
            if self.settings.agents_for(role) == before {
                continue;
            }
            let settings = self.settings.role_mut(role);
            for (name, field) in [("model", &mut settings.model), ("effort", &mut settings.effort)]
            {
                let path = path(&[role.into(), name]);
                if !layer.sets(&path) {
                    *field = None;
                    self.origins.remove(&path);
                }
            }
        }
        Ok(())
    }

    fn check_agent_definitions(&self) -> Result<(), Error> {
        let is_built_in = |name: &str| Cli::names().contains(&name);
        let built_in = Cli::names().join(", ");
        for (name, agent) in &self.settings.agents {
            let problem = match (agent.command.first(), agent.acp.first(), &agent.cli) {
                (Some(program), None, None) | (None, Some(program), None)
                    if !program.trim().is_empty() => continue,
                (None, None, None) if is_built_in(name) => continue,
                (None, None, Some(cli)) if is_built_in(cli) => continue,
                (None, None, Some(cli)) => Problem::new(format!("no built-in agent is named {cli:?}"))
                    .hint(format!("set `cli` to one of {built_in}")),
                (_, None, None) | (None, _, None) => {
                    Problem::new("it needs a `command` that names a program").hint(format!(
                        r#"add command = ["program", "argument"], or `acp` for an ACP agent, or set `cli` to one of {built_in}"#
                    ))
                }
                _ => Problem::new("it has more than one of `command`, `acp` and `cli`").hint("keep one"),
            };
            return Err(self.bad_value(&["agents", name], problem));
        }
        Ok(())
    }

    fn check_agent_names(&self) -> Result<(), Error> {
        let defined = self.settings.agents.keys().map(String::as_str);
        let known = Cli::names().into_iter().chain(defined);
        let own = ROLES.map(|role| (vec![role.into(), "agent"], &*self.settings.role(role).agents));
        let backups = ROLES
            .map(|role| (vec![role.into(), "backup"], self.settings.role(role).backup.as_slice()));
        let default = (vec!["agent"], self.settings.agent.as_slice());
        for (key, names) in [default].into_iter().chain(own).chain(backups) {
            if let Some(name) = names.iter().find(|name| !known.clone().any(|known| known == *name))
            {
                let hint = format!(
                    "use `{}`, or give [{}] a `command` in your own config",
                    suggest::nearest(name, known),
                    dotted(&path(&["agents", name])),
                );
                let problem = Problem::new(format!("no agent is named {name:?}")).hint(hint);
                return Err(self.bad_value(&key, problem));
            }
        }
        Ok(())
    }

    fn complete_prices(&mut self) -> Result<(), Error> {
        // Left at zero, a missing price would understate the bill.
        for model in self.settings.prices.keys() {
            for name in ["input", "output"] {
                if !self.origins.contains_key(&path(&["prices", model, name])) {
                    let problem = Problem::new(format!("`{name}` is missing"))
                        .hint("give `input` and `output`, in dollars per million tokens");
                    return Err(self.bad_value(&["prices", model], problem));
                }
            }
        }
        for (model, price) in &mut self.settings.prices {
            let caches =
                [("cache_read", &mut price.cache_read), ("cache_write", &mut price.cache_write)];
            for (name, field) in caches {
                self.origins.entry(path(&["prices", model, name])).or_insert_with(|| {
                    *field = price.input;
                    Origin::Default
                });
            }
        }
        Ok(())
    }

    /// Setting a threshold turns `fix_minor` off, unless `fix_minor` is set explicitly.
    fn complete_policy(&mut self) {
        let is_set = |key: &[&str]| self.origins.contains_key(&path(key));
        let has_threshold = is_set(&["policy", "block_on"])
            || is_set(&["policy", "category_block_on", "correctness"])
            || is_set(&["policy", "category_block_on", "security"]);
        if has_threshold && !is_set(&["policy", "fix_minor"]) {
            self.settings.policy.fix_minor = false;
        }
    }

    fn values(&mut self) -> Vec<Value> {
        let mut values = Vec::new();
        for key in KEYS {
            let paths = match key.name {
                // It was read into `prompt`.
                "ROLE.prompt_file" => Vec::new(),
                _ if key.is_fixed() => key.paths(),
                _ => self.origins.keys().filter(|path| key.matches(path)).cloned().collect(),
            };
            for path in paths {
                let value = key.slot(&mut self.settings, &path).get();
                let origin = self.origins.get(&path).cloned().unwrap_or(Origin::Default);
                values.push(Value { key: dotted(&path), value, origin });
            }
        }
        values
    }

    /// An error about a key or a table. For a table, the origin is that of its first key.
    fn bad_value(&self, key: &[&str], problem: Problem) -> Error {
        let key = path(key);
        let origin = self.origins.iter().find(|(path, _)| path.starts_with(&key));
        let origin = origin.map_or(Origin::Default, |(_, origin)| origin.clone());
        Error::BadValue { origin, setting: dotted(&key), problem }
    }
}
