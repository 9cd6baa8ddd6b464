//! A loop's environment variables: how they are stored, and which of them a run gets.

mod toolchains;

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use rlctl_agents::{Agent, Cli, ProjectSettings};
use rlctl_config::Settings;
use rlctl_protocol::{Env, NESTED_VARIABLE, Ulimits};
use serde::{Deserialize, Serialize};

pub(crate) use self::toolchains::virtualenv_hint;
use self::toolchains::{python_roots, shares_cargo_output, tool_variables};
use crate::error::At;
use crate::{Error, Result};

const FORGE_TOKENS: [&str; 10] = [
    "CI_JOB_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GH_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GITHUB_TOKEN",
    "GITLAB_ACCESS_TOKEN",
    "GITLAB_PRIVATE_TOKEN",
    "GITLAB_TOKEN",
    "GLAB_TOKEN",
    "OAUTH_TOKEN",
];

/// Kept in a private file until the loop ends, and never in the database or a log.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Environment {
    pub caller: Env,
    /// Each agent's `env` from the config.
    pub agents: BTreeMap<String, Env>,
    /// The caller's resource limits, if it sent them.
    pub ulimits: Option<Ulimits>,
    /// The project's settings files for the agents' CLIs, which may hold secrets as well.
    #[serde(default)]
    pub project: ProjectSettings,
}

impl std::fmt::Debug for Environment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Environment").finish_non_exhaustive()
    }
}

impl Environment {
    /// Returns `agent` with the variables and settings that are kept out of the database.
    pub fn with_private_settings(&self, agent: &Agent) -> Agent {
        let env = self.agents.get(&agent.name).cloned().unwrap_or_default();
        Agent { env, project: self.project.clone(), ..agent.clone() }
    }

    pub fn new(caller: Env, settings: &Settings) -> Result<Self> {
        let unfit = |(name, value): &(&String, &String)| {
            name.is_empty() || name.contains(['=', '\0']) || value.contains('\0')
        };
        if let Some((name, _)) = caller.iter().find(unfit) {
            return Err(Error::invalid(format!(
                "invalid variable {name:?} in `env`: a name must not be empty or contain `=`, and neither name nor value may contain NUL"
            )));
        }
        let agents = settings.agents.iter().map(|(name, agent)| (name.clone(), agent.env.clone()));
        Ok(Self { caller, agents: agents.collect(), ..Self::default() })
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let draft = path.with_extension("new");
        let json = serde_json::to_vec(self)?;
        let write = || {
            if let Some(folder) = path.parent() {
                DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            }
            let mut options = File::options();
            let mut file =
                options.write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            file.write_all(&json)?;
            file.sync_data()?;
            fs::rename(&draft, path)
        };
        write().at(path)
    }

    /// Returns an empty environment for a loop that has ended.
    pub fn load(path: &Path) -> Result<Self> {
        match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            bytes => Ok(serde_json::from_slice(&bytes.at(path)?)?),
        }
    }
}

/// Where a run happens, and the checkout that it must not reach.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RunLocation<'a> {
    pub checkout: &'a Path,
    pub worktree: &'a Path,
    pub base: &'a str,
}

/// Whether a run may start the branch's own programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RunPermission {
    ReadOnly,
    MayRunBranchCode,
}

impl RunLocation<'_> {
    /// Returns the caller's environment, with paths into the user's checkout changed to the
    /// worktree.
    pub fn isolate(&self, caller: &Env, permission: RunPermission) -> Env {
        let worktree = self.worktree.to_string_lossy();
        // A shell that entered the checkout through a symbolic link has the link's path in its
        // variables.
        let linked = caller.get("PWD").and_then(|cwd| {
            let is_checkout =
                |dir: &&Path| dir.canonicalize().is_ok_and(|dir| dir == self.checkout);
            Path::new(cwd).ancestors().filter(|dir| dir.is_absolute()).find(is_checkout)
        });
        let checkout_paths = [Some(self.checkout), linked.filter(|dir| *dir != self.checkout)];
        // If the checkout contains the home folder, as with dotfiles, its paths are not the
        // project's.
        let holds_home =
            caller.get("HOME").is_some_and(|home| Path::new(home).starts_with(self.checkout));
        let mut env = base_run_env(caller, self.base, self.worktree);
        self.leave_virtualenv(&mut env);
        for (name, value) in &mut env {
            // The branch's copy of a config folder must not replace the user's own.
            let is_config = name == "RLCTL_HOME"
                || Cli::all().any(|cli| cli.config_variables.contains(&name.as_str()));
            if !holds_home && !is_config {
                for checkout in checkout_paths.iter().flatten() {
                    *value = replace_folder(value, &checkout.to_string_lossy(), &worktree);
                }
            }
        }
        if permission == RunPermission::ReadOnly
            && let Some(path) = env.get_mut("PATH")
        {
            let outside = path.split(':').filter(|dir| !Path::new(dir).starts_with(self.worktree));
            *path = outside.collect::<Vec<_>>().join(":");
        }

        let mut set = |name: &str, value: &str| env.insert(name.into(), value.into());
        set("PWD", &worktree);
        for (name, value) in tool_variables(caller, &worktree) {
            set(name, &value);
        }
        // mise refuses a config that the user has not trusted, since that can run commands.
        let mise_list = match permission {
            RunPermission::MayRunBranchCode => "MISE_TRUSTED_CONFIG_PATHS",
            RunPermission::ReadOnly => "MISE_IGNORED_CONFIG_PATHS",
        };
        let listed = caller.get(mise_list).map_or(String::new(), |paths| format!("{paths}:"));
        set(mise_list, &(listed + &worktree));
        if shares_cargo_output(caller, self.worktree) {
            // Cargo compares timestamps, so with a shared folder it could reuse another checkout's
            // build.
            for name in ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"] {
                set(name, &format!("{worktree}/target"));
            }
        }
        if permission == RunPermission::MayRunBranchCode
            && let roots @ [_, ..] = &python_roots(self.worktree)[..]
        {
            // Put the worktree's source folders first on PYTHONPATH, so that they override a `pip
            // install -e` that points at the user's checkout.
            let roots = roots.iter().map(|root| root.to_string_lossy().into_owned());
            let path: Vec<_> = roots.chain(env.remove("PYTHONPATH")).collect();
            env.insert("PYTHONPATH".into(), path.join(":"));
        }
        env
    }

    /// Puts the worktree's own `.venv` on PATH in place of an active virtualenv.
    fn leave_virtualenv(&self, env: &mut Env) {
        env.remove("UV_PROJECT_ENVIRONMENT");
        env.remove("VIRTUAL_ENV_PROMPT");
        let Some(active) = env.remove("VIRTUAL_ENV") else { return };
        let active = Path::new(&active);
        let own =
            self.worktree.join(active.strip_prefix(self.checkout).unwrap_or(".venv".as_ref()));
        if let Some(path) = env.get_mut("PATH") {
            let others = path.split(':').filter(|dir| !Path::new(dir).starts_with(active));
            *path = format!("{}/bin:{}", own.display(), others.collect::<Vec<_>>().join(":"));
        }
    }
}

/// The changes to the environment that every run gets, even one in the user's own folder.
pub(crate) fn base_run_env(caller: &Env, base: &str, cwd: &Path) -> Env {
    let mut env = caller.clone();
    env.retain(|name, _| !rlctl_git::is_local_env_var(name) && !FORGE_TOKENS.contains(&&**name));
    let own = [
        (NESTED_VARIABLE, "1"),
        ("RLCTL_BASE", base),
        ("PWD", &cwd.to_string_lossy()),
        // In the user's folder, a run's `git status` would lock the index against their own git.
        ("GIT_OPTIONAL_LOCKS", "0"),
    ];
    env.extend(own.map(|(name, value)| (name.into(), value.into())));
    env
}

/// Without this, many test scripts watch for changes and never end. Commits do not get it, since
/// some hooks skip themselves in CI.
pub(crate) fn set_ci(env: &mut Env) {
    env.entry("CI".into()).or_insert_with(|| "1".into());
}

/// Replaces `from` wherever it stands as a whole path or as the start of one.
fn replace_folder(value: &str, from: &str, to: &str) -> String {
    let in_name = |c: char| c.is_alphanumeric() || "._-".contains(c);
    let mut replaced = String::new();
    let mut copied = 0;
    for (at, _) in value.match_indices(from) {
        let before = &value[..at];
        let after = &value[at + from.len()..];
        let is_flag = before.ends_with("-I") || before.ends_with("-L");
        if (is_flag || !before.ends_with(in_name))
            && !after.starts_with(in_name)
            && !value[at..].starts_with(to)
        {
            replaced.extend([&value[copied..at], to]);
            copied = at + from.len();
        }
    }
    replaced + &value[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn isolated(variables: &[(&str, &str)], permission: RunPermission) -> Env {
        let checkout = Path::new("/u/shop");
        let worktree = Path::new("/state/w");
        let caller = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        RunLocation { checkout, worktree, base: "b" }.isolate(&caller, permission)
    }

    #[test]
    fn nothing_leads_back_to_the_checkout() {
        let cases = [
            ("PYTHONPATH", "/u/shop/src:/u/shop:/u/shop2", Some("/state/w/src:/state/w:/u/shop2")),
            ("NODE_OPTIONS", "--require /u/shop/.pnp.cjs", Some("--require /state/w/.pnp.cjs")),
            ("CFLAGS", "-I/u/shop/include", Some("-I/state/w/include")),
            ("BACKUP", "/mnt/u/shop", Some("/mnt/u/shop")),
            ("CODEX_HOME", "/u/shop/.codex", Some("/u/shop/.codex")),
            ("CARGO_TARGET_DIR", "/shared", Some("/state/w/target")),
            ("GIT_INDEX_FILE", ".git/index", None),
            ("GH_TOKEN", "secret", None),
            ("ANTHROPIC_API_KEY", "made-up", Some("made-up")),
        ];
        for (name, value, expected) in cases {
            let env = isolated(&[(name, value)], RunPermission::MayRunBranchCode);
            assert_eq!(env.get(name).map(String::as_str), expected, "{name}");
        }
    }

    #[test]
    fn a_virtualenv_gives_way_to_the_worktrees_own() {
        let active = [("VIRTUAL_ENV", "/venvs/a"), ("PATH", "/venvs/a/bin:/u/shop/bin:/bin")];
        let env = isolated(&active, RunPermission::MayRunBranchCode);
        assert_eq!(env["PATH"], "/state/w/.venv/bin:/state/w/bin:/bin");
        assert!(!env.contains_key("VIRTUAL_ENV"));
        assert_eq!(isolated(&active, RunPermission::ReadOnly)["PATH"], "/bin");
    }

    #[test]
    fn a_home_that_is_the_checkout_keeps_its_tools() {
        let env = isolated(
            &[("HOME", "/u/shop"), ("PATH", "/u/shop/bin")],
            RunPermission::MayRunBranchCode,
        );
        assert_eq!((&*env["HOME"], &*env["PATH"]), ("/u/shop", "/u/shop/bin"));
    }
}
