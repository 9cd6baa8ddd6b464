//! Questions about a run's environment, which is never this process's own.

use std::collections::BTreeMap;
use std::path::PathBuf;

pub type Env = BTreeMap<String, String>;

/// What claude 2.1.358 and codex 0.177.3 tell their children about the session they run in.
/// Login and provider variables share these prefixes, so the list cannot be shorter.
const HOST_SESSION: &[&str] = &[
    "AI_AGENT",
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_EXECPATH",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_EFFORT",
    "CLAUDE_ENV_FILE",
    "CLAUDE_PID",
    "CLAUDE_PROJECT_DIR",
    "CODEX_CI",
    "CODEX_SESSION_ID",
    "CODEX_THREAD_ID",
    "CODEX_TOOL_CALL_ID",
    "CODEX_VERSION",
];
const HOST_SESSION_PREFIXES: &[&str] =
    &["CLAUDE_CODE_MESSAGING_", "CLAUDE_PLUGIN_", "CODEX_SANDBOX"];

/// Whether a variable ties a process to the agent session from which rlctl was called.
pub(crate) fn marks_host_session(name: &str) -> bool {
    HOST_SESSION.contains(&name) || HOST_SESSION_PREFIXES.iter().any(|p| name.starts_with(p))
}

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
