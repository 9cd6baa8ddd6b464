//! The types of keys: how each reads a value, writes it back and describes itself.

use std::path::{Component, Path};
use std::time::Duration;

use rlctl_agents::Cli;
use rlctl_engine::Usd;
use serde_json::{Value as Json, json};
use strum::VariantArray;

use crate::{Problem, format_duration, glob, units};

/// A field of the settings, with the rules for what it takes.
pub(crate) enum Slot<'a> {
    Switch(&'a mut bool),
    /// From one up to the given number.
    Count(&'a mut u32, u32),
    Dollars(&'a mut Usd),
    /// A price, which unlike a cap may be zero.
    Rate(&'a mut f64),
    /// Up to the given duration.
    Time(&'a mut Duration, Duration),
    Word(&'a mut dyn Word),
    Optional(&'a mut Option<String>, Text),
    /// A shell command, or `false` for none.
    Command(&'a mut Option<String>),
    List(&'a mut Vec<String>, Text),
    /// Arguments. A single string is split as a shell would.
    Argv(&'a mut Vec<String>),
    Secret(&'a mut String),
}

impl Slot<'_> {
    pub fn set(self, value: &Json) -> Result<(), Problem> {
        match self {
            Self::Switch(field) => *field = switch(value)?,
            Self::Count(field, max) => *field = count(value, max)?,
            Self::Dollars(field) => *field = units::cap(&scalar(value)?)?,
            Self::Rate(field) => *field = units::dollars(&scalar(value)?)?,
            Self::Time(field, max) => *field = units::duration(&scalar(value)?, max)?,
            Self::Word(field) => choose(field, value)?,
            Self::Optional(field, text) => *field = Some(text.read(value)?),
            Self::Command(field) if *value == false => *field = None,
            Self::Command(field) => {
                let hint = |problem: Problem| problem.hint("retype it, or write `false` for none");
                *field = Some(Text::Command.read(value).map_err(hint)?);
            }
            Self::List(field, text) => *field = list(value, text)?,
            Self::Argv(field) => *field = argv(value)?,
            Self::Secret(field) if value.is_i64() || value.is_boolean() => {
                *field = value.to_string();
            }
            Self::Secret(field) => *field = Text::Free.read(value)?,
        }
        Ok(())
    }

    /// The value as a user would write it, or null when it is unset.
    pub fn get(&self) -> Json {
        match self {
            Self::Switch(field) => json!(field),
            Self::Command(None) => json!(false),
            Self::Count(field, _) => json!(field),
            Self::Dollars(field) => json!(field.dollars()),
            Self::Rate(field) => json!(field),
            Self::Time(field, _) => json!(format_duration(**field)),
            Self::Word(field) => json!(field.word()),
            Self::Optional(field, _) | Self::Command(field) => json!(field),
            Self::List(agents, Text::Agent) if agents.len() < 2 => json!(agents.first()),
            Self::List(field, _) | Self::Argv(field) => json!(field),
            Self::Secret(_) => json!("(hidden)"),
        }
    }

    /// The type, for the reference.
    pub fn describe(&self) -> String {
        match self {
            Self::Switch(_) => "boolean".into(),
            Self::Count(_, max) => format!("1 to {max}"),
            Self::Dollars(_) => "dollars".into(),
            Self::Rate(_) => "dollars per million".into(),
            Self::Time(_, max) => format!("duration, up to {}", format_duration(*max)),
            Self::Word(field) => field.words().join(", "),
            Self::Optional(_, text) => text.noun().into(),
            Self::Command(_) => "command or `false`".into(),
            Self::List(_, Text::Agent) => "name or list".into(),
            Self::List(_, text) => format!("list of {}s", text.noun()),
            Self::Argv(_) => "list of arguments".into(),
            Self::Secret(_) => "text".into(),
        }
    }
}

/// An enum of plain words.
pub(crate) trait Word {
    fn word(&self) -> &'static str;
    fn words(&self) -> Vec<&'static str>;
    /// Sets the value to the word at `index` in [`Word::words`].
    fn choose(&mut self, index: usize);
}

impl<T: VariantArray + Copy + Into<&'static str>> Word for T {
    fn word(&self) -> &'static str {
        (*self).into()
    }

    fn words(&self) -> Vec<&'static str> {
        T::VARIANTS.iter().map(Word::word).collect()
    }

    fn choose(&mut self, index: usize) {
        *self = T::VARIANTS[index];
    }
}

/// The kinds of string.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Text {
    Free,
    /// Handed to another program as one argument.
    Name,
    /// A name that is spelled in lower case.
    Level,
    Agent,
    Variable,
    Command,
    Glob,
    /// A path inside the repository.
    Path,
    /// The name of a folder beside the repository.
    Folder,
    /// A path anywhere on the machine.
    File,
    Url,
}

impl Text {
    pub fn read(self, value: &Json) -> Result<String, Problem> {
        value
            .as_str()
            .map_or_else(|| Err(Problem::new("expected text in quotes")), |s| self.parse(s))
    }

    pub fn parse(self, raw: &str) -> Result<String, Problem> {
        let text = raw.trim();
        let refuse = |cause: &str| Err(Problem::new(cause));
        match self {
            _ if raw.contains('\0') => refuse("it holds a NUL character"),
            Self::Free => Ok(raw.into()),
            _ if text.is_empty() => refuse("it is blank"),
            // It looks like a space, but a shell does not split on it.
            Self::Command if text.contains('\u{A0}') => refuse("it holds a no-break space, U+00A0"),
            Self::Command => Ok(text.into()),
            // In double quotes TOML reads `src\tests` as holding a tab.
            _ if text.contains(char::is_control) => {
                Err(Problem::new("it holds a control character")
                    .hint("separate folders with `/`, since a backslash starts an escape"))
            }
            Self::Name | Self::Level | Self::Agent if text.starts_with('-') => {
                refuse("a name cannot start with `-`")
            }
            Self::Variable if text.contains(['=', ' ']) => {
                refuse("a variable's name cannot hold `=` or a space")
            }
            Self::Url if !text.starts_with("https://") && !text.starts_with("http://") => {
                refuse("expected a URL that starts with https://")
            }
            // The settings are stored with each loop.
            Self::Url if text.contains('@') => refuse("a token does not belong in a URL"),
            Self::Level => Ok(text.to_lowercase()),
            Self::Agent => {
                let built_in =
                    Cli::names().into_iter().find(|name| name.eq_ignore_ascii_case(text));
                Ok(built_in.unwrap_or(text).into())
            }
            Self::Glob => glob::compile(&[text.into()]).map(|_| text.into()),
            Self::Path => repository_path(text),
            Self::Folder => match text.strip_prefix("../").unwrap_or(text).trim_end_matches('/') {
                name if name.contains('/') || matches!(name, "" | "." | "..") => {
                    Err(Problem::new("it is not the name of one folder")
                        .hint(r#"for `../common/lib`, write "common""#))
                }
                name => Ok(name.into()),
            },
            Self::Name | Self::Variable | Self::File | Self::Url => Ok(text.into()),
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Free => "text",
            Self::Name | Self::Level | Self::Agent | Self::Variable | Self::Folder => "name",
            Self::Command => "command",
            Self::Glob => "glob",
            Self::Url => "URL",
            Self::Path | Self::File => "path",
        }
    }
}

fn scalar(value: &Json) -> Result<String, Problem> {
    match value {
        Json::String(text) => Ok(text.trim().into()),
        Json::Bool(_) | Json::Number(_) => Ok(value.to_string()),
        Json::Null | Json::Array(_) | Json::Object(_) => Err(Problem::new("expected one value")),
    }
}

fn switch(value: &Json) -> Result<bool, Problem> {
    match scalar(value)?.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(Problem::new("expected true or false")),
    }
}

fn count(value: &Json, max: u32) -> Result<u32, Problem> {
    match scalar(value)?.trim_end_matches(['%', ' ']).parse::<f64>() {
        Ok(n) if n.fract() == 0.0 && (1.0..=f64::from(max)).contains(&n) => Ok(n as u32),
        _ => Err(Problem::new(format!("expected a whole number from 1 to {max}"))),
    }
}

fn choose(field: &mut dyn Word, value: &Json) -> Result<(), Problem> {
    let words = field.words();
    let given = scalar(value).unwrap_or_default().to_lowercase();
    match words.iter().position(|word| *word == given) {
        Some(index) => {
            field.choose(index);
            Ok(())
        }
        None => Err(Problem::new(format!("expected one of {}", words.join(", ")))),
    }
}

fn list(value: &Json, text: Text) -> Result<Vec<String>, Problem> {
    match value {
        Json::Array(items) => items.iter().map(|item| text.read(item)).collect(),
        // Read as one item, it would silently match nothing.
        Json::String(one) if text != Text::Command && has_separating_comma(one) => {
            let items: Vec<_> = one.split(',').map(str::trim).collect();
            Err(Problem::new("it is several items in one string")
                .hint(format!("write {}", json!(items))))
        }
        Json::String(_) => Ok(vec![text.read(value)?]),
        _ => {
            Err(Problem::new("expected a list").hint(r#"write it like ["a", "b"], or [] for none"#))
        }
    }
}

/// Whether `text` has a comma outside a glob's `{a,b}`.
fn has_separating_comma(text: &str) -> bool {
    text.split('{')
        .map(|part| part.split_once('}').map_or(part, |(_, after)| after))
        .any(|part| part.contains(','))
}

fn argv(value: &Json) -> Result<Vec<String>, Problem> {
    if !value.is_string() {
        return list(value, Text::Free);
    }
    shlex::split(&Text::Command.read(value)?).ok_or_else(|| {
        Problem::new("a quote is never closed")
            .hint(r#"write a list, like ["program", "argument"]"#)
    })
}

fn repository_path(text: &str) -> Result<String, Problem> {
    let outside = || {
        Problem::new(format!("{text:?} is not a path inside the repository"))
            .hint("give a path from the repository's root, without `..`")
    };
    let mut parts = Vec::new();
    for component in Path::new(text).components() {
        match component {
            Component::CurDir => {}
            Component::Normal(part) if part.eq_ignore_ascii_case(".git") => {
                return Err(Problem::new("git's own files cannot be copied"));
            }
            Component::Normal(part) => parts.push(part.to_string_lossy()),
            _ => return Err(outside()),
        }
    }
    if parts.first().is_none_or(|first| first == "~") {
        return Err(outside());
    }
    Ok(parts.join("/"))
}
