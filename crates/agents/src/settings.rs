//! The settings files of an agent's CLI.
//!
//! A run happens in rlctl's worktree, where the CLI would load the branch's settings and miss the
//! user's git-ignored ones. So the CLI is told to load none there, and its adapter forwards the
//! settings that should apply. Any file may restrict a run. All other settings are taken only from
//! the user's own files.

mod paths;

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::paths::{PathMap, PathPattern, resolve_links};
use crate::text::excerpt;
use crate::{Problem, ProblemKind};

/// What the user's checkout held for the agents' CLIs when a loop was started or resumed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProjectSettings {
    /// The root of the user's checkout. For a linked worktree, the main worktree's root comes
    /// first.
    pub checkouts: Vec<PathBuf>,
    /// The checkouts, then each folder down to the one in which the user ran rlctl.
    pub folders: Vec<PathBuf>,
    /// If two files set the same key, the later one wins.
    pub files: Vec<SettingsFile>,
    /// The paths that the `copy` setting brings from a checkout into the worktree.
    pub copy: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SettingsFile {
    pub path: PathBuf,
    /// The folder from which the relative paths in the file start.
    pub folder: PathBuf,
    pub source: Source,
    /// The text, which may hold secrets, or why it could not be read.
    pub text: Result<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The user's file for all projects.
    User,
    /// A project's file that git does not track, which is the user's own too.
    Untracked,
    /// A project's file that git tracks, and that a branch may therefore have written.
    Tracked,
}

/// A setting that the CLI follows when run directly, but not when rlctl runs it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct NotApplied {
    pub file: PathBuf,
    pub reason: &'static str,
    pub key: String,
}

pub(crate) const ONLY_LIMITS: &str = "only limits are taken from a tracked file";

impl SettingsFile {
    pub const MAX_BYTES: usize = 1 << 20;

    /// `None` if there is no file at `path`.
    pub fn read(path: PathBuf, folder: &Path, source: Source) -> Option<Self> {
        use io::ErrorKind::{NotADirectory, NotFound};

        let text = match fs::metadata(&path) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return None,
            Ok(found) if !found.is_file() || found.len() > Self::MAX_BYTES as u64 => {
                Err(format!("it is not a plain file of at most {} MiB", Self::MAX_BYTES >> 20))
            }
            _ => fs::read_to_string(&path).map_err(|error| error.to_string()),
        };
        Some(Self { path, folder: folder.into(), source, text })
    }
}

// Written by hand to keep the text out of logs.
impl fmt::Debug for SettingsFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SettingsFile").field("path", &self.path).finish_non_exhaustive()
    }
}

/// A file and the settings in it, as JSON whatever its format.
pub(crate) struct Layer {
    pub file: SettingsFile,
    pub values: Value,
}

impl Layer {
    /// The file's keys. Each of the `tables` is replaced by its own keys, as in `env.HOME`.
    pub fn keys(&self, tables: &[&str]) -> Vec<String> {
        let mut keys = Vec::new();
        for (key, value) in entries(&self.values) {
            if tables.contains(&key.as_str()) {
                keys.extend(entries(value).map(|(inner, _)| format!("{key}.{inner}")));
            } else {
                keys.push(key.clone());
            }
        }
        keys
    }

    pub fn not_applied(&self, key: &str, reason: &'static str) -> NotApplied {
        NotApplied { file: self.file.path.clone(), key: excerpt(key), reason }
    }
}

/// All the settings files of one CLI, from lowest to highest precedence.
#[derive(Default)]
pub(crate) struct Layers {
    pub all: Vec<Layer>,
    pub warnings: Vec<String>,
}

impl Layers {
    /// Skips blank files. An invalid file is an error, since a run without it could lose a
    /// restriction or send code to the wrong provider. An invalid tracked file only gives a
    /// warning, because the change under review may be what corrects it.
    pub fn parse(
        files: impl IntoIterator<Item = SettingsFile>,
        parse: impl Fn(&str) -> Result<Value, String>,
    ) -> Result<Self, Problem> {
        let mut layers = Self::default();
        for file in files {
            let text = file.text.as_deref().map(|text| text.trim_start_matches('\u{feff}'));
            let parsed = match text {
                Ok(text) if text.trim().is_empty() => continue,
                Ok(text) => parse(text),
                Err(cause) => Err(cause.clone()),
            };
            match parsed.map_err(|cause| format!("cannot read {}: {cause}", file.path.display())) {
                Ok(values) => layers.all.push(Layer { file, values }),
                Err(message) if file.source == Source::Tracked => layers.warnings.push(format!(
                    "{message}; the limits in that version of the file do not apply"
                )),
                Err(message) => {
                    return Err(invalid_settings(message, "correct or remove that file"));
                }
            }
        }
        Ok(layers)
    }

    pub fn from(&self, source: Source) -> impl Iterator<Item = &Layer> {
        self.all.iter().filter(move |layer| layer.file.source == source)
    }

    /// The settings of all files of these sources, as one.
    pub fn merged(&self, sources: &[Source]) -> Value {
        let mut merged = json!({});
        for layer in self.all.iter().filter(|layer| sources.contains(&layer.file.source)) {
            merge(&mut merged, &layer.values);
        }
        merged
    }

    /// The settings of the user's own files, as one.
    pub fn own(&self) -> Value {
        self.merged(&[Source::User, Source::Untracked])
    }

    /// Fails if a tracked file selects a login or provider that the user's own files do not. rlctl
    /// ignores that setting, so the code would go to the user's usual account instead.
    /// `needs_user_choice` tells whether a key selects a login that the user has not already set
    /// elsewhere, such as in the environment.
    pub fn require_own_login(
        &self,
        needs_user_choice: impl Fn(&str, &Value) -> bool,
        hint: &str,
    ) -> Result<(), Problem> {
        let users = self.merged(&[Source::User]);
        // When the CLI runs directly, untracked files override tracked ones, but the user's global
        // file does not.
        let untracked = self.merged(&[Source::Untracked]);
        for layer in self.from(Source::Tracked) {
            for key in layer.keys(&["env"]) {
                let value = get(&layer.values, &key);
                if needs_user_choice(&key, value)
                    && get(&untracked, &key).is_null()
                    && get(&users, &key) != value
                {
                    let message = format!(
                        "{} chooses a login or a provider with `{}`, which rlctl does not take \
                         from a tracked file",
                        layer.file.path.display(),
                        excerpt(&key)
                    );
                    return Err(invalid_settings(message, hint));
                }
            }
        }
        Ok(())
    }
}

pub(crate) fn invalid_settings(message: String, hint: &str) -> Problem {
    Problem { kind: ProblemKind::Broken, message, hint: hint.into() }
}

/// The value of a key that has dots between its parts. Null if there is none.
pub(crate) fn get<'a>(values: &'a Value, key: &str) -> &'a Value {
    key.split('.').fold(values, |value, part| &value[part])
}

/// Sets a key that has dots between its parts.
pub(crate) fn set(values: &mut Value, key: &str, value: impl Into<Value>) {
    merge(values, &key.rsplit('.').fold(value.into(), |inner, part| json!({part: inner})));
}

/// The entries of an object. Any other value has none.
pub(crate) fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// The strings in a list. Any other value has none.
pub(crate) fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// Combines objects key by key and joins lists. Otherwise the later value counts.
pub(crate) fn merge(earlier: &mut Value, later: &Value) {
    match (earlier, later) {
        (Value::Object(earlier), Value::Object(later)) => {
            for (key, value) in later {
                merge(earlier.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(earlier), Value::Array(later)) => {
            let new: Vec<_> = later.iter().filter(|item| !earlier.contains(item)).collect();
            earlier.extend(new.into_iter().cloned());
        }
        (earlier, later) => *earlier = later.clone(),
    }
}
