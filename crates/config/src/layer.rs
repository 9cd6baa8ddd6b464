//! One source of settings, validated.

use std::fmt;

use rlctl_engine::Role;
use serde_json::Value as Json;

use crate::keys::{Key, ROLES, Scope, dotted};
use crate::slot::Text;
use crate::tree::{self, Content, Node};
use crate::{Error, Problem, Settings, decode, suggest};

/// The keys that one source sets. Each is valid, and one that this source may set.
#[derive(Clone, Debug, Default)]
pub struct Layer {
    pub(crate) entries: Vec<Entry>,
}

impl Layer {
    /// Reads a project's `.review-loop/config.toml`. Errors call it `name`.
    pub fn project(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        Self::read(Source::Project, &[], &tree::from_toml(name, &decode(name, bytes)?)?)
    }

    /// Reads an object shaped like the config file. A null leaves its key unset.
    pub fn flags(options: &Json) -> Result<Self, Error> {
        match options {
            Json::Null => Ok(Self::default()),
            Json::Object(options) => Self::read(Source::Flags, &[], &tree::from_flags(options)),
            _ => Err(Problem::new("expected an object").at(Origin::Flag)),
        }
    }

    /// Like [`Self::flags`], but skips the members of `options` that are not settings.
    pub fn from_options(options: &Json) -> Result<Self, Error> {
        let mut nodes = options.as_object().map(tree::from_flags).unwrap_or_default();
        nodes.retain(|node| {
            let path = [node.name.clone()];
            Key::find(&path).is_some() || Key::is_table(&path)
        });
        Self::read(Source::Flags, &[], &nodes)
    }

    /// Keeps only the entries for the dotted `keys`.
    pub fn only(mut self, keys: &[&str]) -> Self {
        self.entries.retain(|entry| keys.contains(&entry.key.name));
        self
    }

    /// Changes settings that have been resolved already.
    pub fn apply(&self, settings: &mut Settings) -> Result<(), Error> {
        self.drop_replaced_commands(settings);
        self.entries.iter().try_for_each(|entry| entry.apply(settings))
    }

    /// A `check` or a `setup` replaces all earlier ones, those of packages included.
    pub(crate) fn drop_replaced_commands(&self, settings: &mut Settings) {
        for package in settings.packages.values_mut() {
            for (key, command) in [("check", &mut package.check), ("setup", &mut package.setup)] {
                if self.sets(&[key.into()]) {
                    *command = None;
                }
            }
        }
    }

    /// Reads `nodes` as the contents of `table`.
    pub(crate) fn read(source: Source, table: &[String], nodes: &[Node]) -> Result<Self, Error> {
        let mut layer = Self::default();
        nodes.iter().try_for_each(|node| layer.add(source, table, node))?;
        Ok(layer)
    }

    pub(crate) fn sets(&self, path: &[String]) -> bool {
        self.entries.iter().any(|entry| entry.path == path)
    }

    fn add(&mut self, source: Source, table: &[String], node: &Node) -> Result<(), Error> {
        let path = [table, std::slice::from_ref(&node.name)].concat();
        let origin = node.origin.clone();
        match (Key::find(&path), &node.content) {
            (Some(key), content) => {
                if let Some(home) = source.required_location(key.scope) {
                    return Err(Error::Misplaced { origin, key: dotted(&path), home });
                }
                let Content::Value(value) = content else {
                    let cause = format!("`{}` takes a value, not a table", dotted(&path));
                    return Err(Problem::new(cause).at(origin));
                };
                self.push(Entry { key, path, value: value.clone(), origin, source })
            }
            (None, Content::Table(nodes)) if Key::is_table(&path) => {
                nodes.iter().try_for_each(|node| self.add(source, &path, node))
            }
            (None, Content::Value(_)) if Key::is_table(&path) => {
                let table = dotted(&path);
                Err(Problem::new(format!("`{table}` must be a table"))
                    .hint(format!("put its keys under [{table}]"))
                    .at(origin))
            }
            (None, _) if path == ["projects"] => {
                let home = "at the top level of your own config";
                Err(Error::Misplaced { origin, key: dotted(&path), home })
            }
            (None, _) => Err(suggest::unknown_key(&path, node)),
        }
    }

    fn push(&mut self, entry: Entry) -> Result<(), Error> {
        if self.sets(&entry.path) {
            return Err(entry.bad_value(Problem::new("it is set twice")));
        }
        entry.check_names().map_err(|problem| entry.bad_value(problem))?;
        let mut scratch_settings = Settings::default();
        entry.apply(&mut scratch_settings)?;
        if ROLES
            .iter()
            .any(|&role| role != Role::Review && scratch_settings.role(role).agents.len() > 1)
        {
            return Err(entry.bad_value(Problem::new("only [review] takes several agents")));
        }
        self.entries.push(entry);
        Ok(())
    }
}

/// Where a value came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Default,
    Detected,
    File { name: String, line: usize },
    Flag,
}

impl Origin {
    pub(crate) fn file(name: &str, line: usize) -> Self {
        Self::File { name: name.into(), line }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::Detected => f.write_str("detected"),
            Self::File { name, line } => write!(f, "{name}:{line}"),
            Self::Flag => f.write_str("flag"),
        }
    }
}

/// Who wrote a layer, which decides what it may set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    User,
    /// A `[projects."PATH"]` table of the user's file.
    UserProject,
    /// Anything that comes from the repository.
    Project,
    Flags,
}

impl Source {
    /// Where a key of `scope` must be set instead, or `None` if this source may set it.
    fn required_location(self, scope: Scope) -> Option<&'static str> {
        match (self, scope) {
            (Self::Project | Self::UserProject, Scope::Daemon) => {
                Some("in your own config, outside [projects], since it covers every project")
            }
            (Self::Project, Scope::User | Scope::UserFile) => {
                Some("in your own config, which a branch cannot change")
            }
            (Self::Flags, Scope::UserFile) => Some("in your own config"),
            _ => None,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Entry {
    /// Matches `path`.
    pub key: &'static Key,
    pub path: Vec<String>,
    /// As it was written.
    pub value: Json,
    pub origin: Origin,
    pub source: Source,
}

impl Entry {
    pub fn apply(&self, settings: &mut Settings) -> Result<(), Error> {
        self.key
            .slot(settings, &self.path)
            .set(&self.value)
            .map_err(|problem| self.bad_value(problem))
    }

    pub fn bad_value(&self, problem: Problem) -> Error {
        Error::BadValue { origin: self.origin.clone(), setting: self.setting(), problem }
    }

    /// Checks the parts of the path that the user chose.
    fn check_names(&self) -> Result<(), Problem> {
        self.key.parts().zip(&self.path).try_for_each(|(part, name)| match part {
            "NAME" | "MODEL" => Text::Name.parse(name).map(drop),
            "VARIABLE" => Text::Variable.parse(name).map(drop),
            "FOLDER" => match Text::Path.parse(name)? {
                plain if plain == *name => Ok(()),
                plain => Err(Problem::new("the folder's path is not in its plainest form")
                    .hint(format!("write {plain:?}"))),
            },
            _ => Ok(()),
        })
    }

    fn setting(&self) -> String {
        let key = dotted(&self.path);
        let value = self.value.to_string();
        match value.char_indices().nth(80) {
            _ if self.key.is_secret() => key,
            Some((end, _)) => format!("{key} = {}...", &value[..end]),
            None => format!("{key} = {value}"),
        }
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.setting(), self.origin)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_review_role_takes_several_agents() {
        for role in ROLES {
            let text = format!("{role}.agent = ['claude', 'codex']");
            let layer = Layer::project("config.toml", text.as_bytes());
            assert_eq!(layer.is_ok(), role == Role::Review, "{role}");
        }
    }
}
