//! Helpers for a run's environment variables. They never read this process's own environment.

use std::collections::BTreeMap;
use std::path::PathBuf;

pub type Env = BTreeMap<String, String>;

/// A variable's value. An empty one counts as unset.
pub(crate) fn var<'a>(env: &'a Env, name: &str) -> Option<&'a str> {
    env.get(name).map(String::as_str).filter(|value| !value.is_empty())
}

/// The folder that `variable` names, or else `default` in the home folder.
pub(crate) fn config_dir(env: &Env, variable: &str, default: &str) -> Option<PathBuf> {
    var(env, variable).map(PathBuf::from).or_else(|| in_home(env, default))
}

/// Resolves `program` without regard to any working directory.
pub(crate) fn find_program(program: &str, env: &Env) -> Option<PathBuf> {
    let candidates: Vec<PathBuf> = match program.strip_prefix("~/") {
        Some(rest) => in_home(env, rest).into_iter().collect(),
        None if program.contains('/') => vec![program.into()],
        None => absolute_path_entries(env).map(|dir| PathBuf::from(dir).join(program)).collect(),
    };
    candidates.into_iter().find(|path| path.is_absolute() && which::which(path).is_ok())
}

pub(crate) fn drop_relative_path_entries(env: &mut Env) {
    let path = absolute_path_entries(env).collect::<Vec<_>>().join(":");
    // An empty PATH means the working directory.
    if path.is_empty() {
        env.remove("PATH");
    } else {
        env.insert("PATH".into(), path);
    }
}

fn absolute_path_entries(env: &Env) -> impl Iterator<Item = &str> {
    var(env, "PATH").unwrap_or_default().split(':').filter(|dir| dir.starts_with('/'))
}

fn in_home(env: &Env, path: &str) -> Option<PathBuf> {
    var(env, "HOME").map(|home| PathBuf::from(home).join(path))
}
