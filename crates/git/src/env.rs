//! Which of the caller's variables git gets to see.

use std::collections::BTreeMap;

pub type Env = BTreeMap<String, String>;

const CONFIG_COUNT: &str = "GIT_CONFIG_COUNT";

/// `git rev-parse --local-env-vars`, over the versions that rlctl supports.
const LOCAL: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    CONFIG_COUNT,
    "GIT_CONFIG_PARAMETERS",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_INTERNAL_SUPER_PREFIX",
    "GIT_NO_REPLACE_OBJECTS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// These change what a command means or prints. Git sets several of them for its hooks.
const OUTPUT_ALTERING: &[&str] = &[
    "GIT_ATTR_SOURCE",
    "GIT_AUTHOR_DATE",
    "GIT_COMMITTER_DATE",
    "GIT_DEFAULT_HASH",
    "GIT_DIFF_OPTS",
    "GIT_EXTERNAL_DIFF",
    "GIT_GLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_QUARANTINE_PATH",
    "GIT_REFLOG_ACTION",
];

/// Whether the variable ties git to one particular repository, as those that a hook inherits do.
pub fn is_local_env_var(name: &str) -> bool {
    LOCAL.contains(&name)
}

/// The part of `env` that is safe to hand to git.
pub(crate) fn for_git(env: &Env) -> Env {
    let keep = |name: &str| {
        let harmful = is_local_env_var(name)
            || OUTPUT_ALTERING.contains(&name)
            || name.starts_with("GIT_TRACE");
        // CI systems pass `safe.directory` this way.
        !harmful || name == CONFIG_COUNT
    };
    env.iter().filter(|(name, _)| keep(name)).map(|(k, v)| (k.clone(), v.clone())).collect()
}

/// Variables that pass on the `safe.directory` settings in `env`, and none of its other config.
pub(crate) fn safe_directories(env: &Env) -> Env {
    let count = env.get(CONFIG_COUNT).and_then(|count| count.parse().ok()).unwrap_or(0_usize);
    let values: Vec<_> = (0..count)
        .map_while(|n| {
            env.get(&format!("GIT_CONFIG_KEY_{n}")).zip(env.get(&format!("GIT_CONFIG_VALUE_{n}")))
        })
        .filter(|(key, _)| key.eq_ignore_ascii_case("safe.directory"))
        .collect();
    let mut passed = Env::new();
    for (n, (key, value)) in values.into_iter().enumerate() {
        passed.insert(format!("GIT_CONFIG_KEY_{n}"), key.clone());
        passed.insert(format!("GIT_CONFIG_VALUE_{n}"), value.clone());
        passed.insert(CONFIG_COUNT.into(), (n + 1).to_string());
    }
    passed
}
