//! The sandbox of a run: the access that its role needs, minus whatever the user's permission
//! profiles deny. `--sandbox` would disable those profiles, so the result is passed as a new
//! profile.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rlctl_engine::Role;
use serde_json::Value;
use toml::Table;

use super::config::Config;
use crate::env::{self, Env};
use crate::settings::{self, PathMap, PathPattern, entries, merge, resolve_links};
use crate::text::excerpt;
use crate::{Problem, Source};

const WORKSPACE: &str = ":workspace_roots";
const GLOB_DEPTH: &str = "glob_scan_max_depth";

/// The folders of a workspace that codex keeps read-only.
const PROTECTED: [&str; 4] = [".agents", ".aws", ".codex", ".git"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumString, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Access {
    #[strum(to_string = "deny", serialize = "none")]
    Deny,
    Read,
    Write,
}

/// Access by path. The longest path that contains a file decides, unless a glob denies the file.
#[derive(Debug, Default)]
struct Policy {
    paths: BTreeMap<PathBuf, Access>,
    denied_globs: BTreeSet<PathPattern>,
}

impl Policy {
    fn at(&self, path: &Path) -> Access {
        path.ancestors().find_map(|path| self.paths.get(path)).copied().unwrap_or(Access::Deny)
    }

    /// Allows only what both allow.
    fn intersect(&self, other: &Self) -> Self {
        let paths = self.paths.keys().chain(other.paths.keys());
        Self {
            paths: paths.map(|path| (path.clone(), self.at(path).min(other.at(path)))).collect(),
            denied_globs: &self.denied_globs | &other.denied_globs,
        }
    }

    fn set(&mut self, pattern: PathPattern, access: Access) {
        if pattern.glob.is_empty() {
            self.paths.insert(pattern.literal, access);
        } else if access == Access::Deny {
            self.denied_globs.insert(pattern);
        }
    }

    fn set_all(&mut self, paths: impl IntoIterator<Item = PathBuf>, access: Access) {
        self.paths.extend(paths.into_iter().map(|path| (path, access)));
    }

    /// Denies `paths`, except for a folder in which a denied glob could match. The sandbox fails to
    /// start if a denied file is inside a denied folder.
    fn hide(&mut self, paths: &BTreeSet<PathBuf>) {
        for path in paths {
            let overlaps = |glob: &PathPattern| {
                path.starts_with(&glob.literal) || glob.literal.starts_with(path)
            };
            if !path.is_dir() || !self.denied_globs.iter().any(overlaps) {
                self.paths.insert(path.clone(), Access::Deny);
            }
        }
    }

    /// A folder comes before the paths in it.
    fn entries(&self) -> impl Iterator<Item = (PathPattern, Access)> {
        let plain = self.paths.iter().map(|(path, access)| (PathPattern::new(path, ""), *access));
        plain.chain(self.denied_globs.iter().map(|glob| (glob.clone(), Access::Deny)))
    }
}

pub(super) struct Sandbox<'a> {
    paths: &'a PathMap,
    home: Option<&'a Path>,
    slash_tmp: PathBuf,
    tmpdir: Option<PathBuf>,
}

impl<'a> Sandbox<'a> {
    pub fn new(paths: &'a PathMap, env: &'a Env) -> Self {
        Self {
            paths,
            home: env::var(env, "HOME").map(Path::new),
            slash_tmp: resolve_links("/tmp".as_ref()),
            tmpdir: env::var(env, "TMPDIR").map(|folder| resolve_links(folder.as_ref())),
        }
    }

    /// `None` if codex's own sandbox for the role is all that a run needs.
    pub fn profile(&self, config: &Config, role: Role) -> Result<Option<Table>, Problem> {
        let of_role = self.role_policy(role);
        let mut policy = of_role.intersect(&self.users_policy(&config.own)?);
        // Each tracked file is applied separately, so that none can allow what another denies.
        for layer in config.layers.from(Source::Tracked) {
            let mut with_layer = config.own.clone();
            merge(&mut with_layer, &layer.values);
            policy = policy.intersect(&self.users_policy(&with_layer)?);
        }
        // An `allow` rule runs its command outside the sandbox, unless the sandbox hides a path.
        policy.set_all(config.forbidding_rules.clone(), Access::Deny);
        if !role.may_edit() {
            policy.hide(&self.paths.originals);
        }

        let limits = policy.paths.iter().filter(|(path, access)| **access < of_role.at(path));
        let limited: Vec<_> = limits.map(|(path, _)| path.clone()).collect();
        // A path below a limit is listed too, since it may be an exception to that limit.
        policy.paths.retain(|path, _| limited.iter().any(|limit| path.starts_with(limit)));
        if policy.entries().next().is_none() {
            return Ok(None);
        }
        let parent = if role.may_edit() { ":workspace" } else { ":read-only" };
        let mut filesystem = self.filesystem(&policy);
        if let Some(depth) = selected_profile(&config.own)?.1["filesystem"][GLOB_DEPTH].as_i64() {
            filesystem.insert(GLOB_DEPTH.into(), depth.into());
        }
        Ok(Some(toml::toml! { extends = parent filesystem = filesystem }))
    }

    fn role_policy(&self, role: Role) -> Policy {
        let worktree = &self.paths.worktree;
        let mut policy = Policy::default();
        policy.set_all(["/".into(), worktree.clone()], Access::Read);
        if role.may_edit() {
            policy.set_all(self.temporary_folders().chain([worktree.clone()]), Access::Write);
            policy.set_all(PROTECTED.map(|name| worktree.join(name)), Access::Read);
        }
        policy
    }

    /// What codex could access under `config` when run without rlctl. Each file in the worktree
    /// gets the same access as the corresponding file in the checkout.
    fn users_policy(&self, config: &Value) -> Result<Policy, Problem> {
        let (built_in, profile) = selected_profile(config)?;
        let mut policy = Policy::default();
        if built_in.is_some() {
            policy.set_all(["/".into()], Access::Read);
        }
        // If the profile grants no writes, the user normally approves each one. Asking rlctl for
        // edits counts as that approval.
        let needs_approval_to_write = !grants_write(&profile["filesystem"]);
        if built_in.is_some_and(|name| name != ":read-only" || needs_approval_to_write) {
            let writable = self.temporary_folders().chain(self.paths.folders.clone());
            policy.set_all(writable, Access::Write);
        }
        let excluded = &config["sandbox_workspace_write"];
        if excluded["exclude_slash_tmp"] == true {
            policy.set_all([self.slash_tmp.clone()], policy.at("/".as_ref()));
        }
        if excluded["exclude_tmpdir_env_var"] == true {
            policy.set_all(self.tmpdir.clone(), policy.at("/".as_ref()));
        }
        let more_roots = entries(&profile["workspace_roots"]).filter(|(_, on)| *on == true);
        let mut workspaces: Vec<_> =
            more_roots.map(|(root, _)| self.absolute(root).literal).collect();
        workspaces.extend(self.paths.folders.clone());
        for (key, value) in entries(&profile["filesystem"]) {
            self.add_entry(&mut policy, key, value, &workspaces)?;
        }

        let mut in_run = Policy::default();
        for (pattern, access) in policy.entries() {
            for pattern in self.paths.with_worktree(&pattern) {
                in_run.set(pattern, access);
            }
        }
        Ok(in_run)
    }

    /// One entry of a profile's `filesystem`: a path with its access, or with a table of subpaths.
    fn add_entry(
        &self,
        policy: &mut Policy,
        key: &str,
        value: &Value,
        workspaces: &[PathBuf],
    ) -> Result<(), Problem> {
        let plain = |path: &PathBuf| PathPattern::new(path, "");
        let starts: Vec<_> = match key {
            // `filesystem` adds `:minimal` when it is needed, and the glob depth is not a path.
            ":minimal" | GLOB_DEPTH => return Ok(()),
            ":root" => vec![self.absolute("/")],
            ":slash_tmp" => vec![plain(&self.slash_tmp)],
            ":tmpdir" => self.tmpdir.iter().map(plain).collect(),
            WORKSPACE | ":project_roots" => workspaces.iter().map(plain).collect(),
            path if path.starts_with(['/', '~']) => vec![self.absolute(path)],
            _ => return Err(invalid_profile(format!("has the relative path `{}`", excerpt(key)))),
        };
        let subpaths = match value.as_object() {
            Some(table) => table.iter().map(|(path, access)| (path.as_str(), access)).collect(),
            None => vec![(".", value)],
        };
        for (subpath, access) in subpaths {
            let access =
                access.as_str().and_then(|access| access.parse().ok()).ok_or_else(|| {
                    invalid_profile(format!(
                        "gives `{}` an access other than read, write or deny",
                        excerpt(key)
                    ))
                })?;
            for start in &starts {
                let rest = format!("{}/{subpath}", start.glob.join("/"));
                policy.set(PathPattern::new(&start.literal, &rest), access);
            }
        }
        Ok(())
    }

    /// `policy` as the `filesystem` table of a profile.
    fn filesystem(&self, policy: &Policy) -> Table {
        let mut outside = Table::new();
        let mut workspace = Table::new();
        for (mut pattern, access) in policy.entries() {
            if access == Access::Deny {
                // The sandbox fails to start if a denied path is a symlink to another denied path.
                pattern.literal = resolve_links(&pattern.literal);
                // It also fails if a denied path is inside a denied folder.
                let mut above = pattern.literal.ancestors().skip(1);
                let nearest = above.find_map(|folder| policy.paths.get(folder));
                if pattern.glob.is_empty() && nearest == Some(&Access::Deny) {
                    continue;
                }
            }
            let mut table = &mut outside;
            if let Ok(inside) = pattern.literal.strip_prefix(&self.paths.worktree) {
                pattern.literal = inside.to_owned();
                table = &mut workspace;
            }
            for key in self.keys(&pattern, access) {
                let earlier = table.get(&key).and_then(|earlier| earlier.as_str()?.parse().ok());
                let access = earlier.map_or(access, |earlier| access.min(earlier));
                table.insert(key, access.to_string().into());
            }
        }
        if !workspace.is_empty() {
            outside.insert(WORKSPACE.into(), workspace.into());
        }
        if outside.contains_key(":root") {
            outside.insert(":minimal".into(), "read".into());
        }
        outside
    }

    /// The profile keys for `pattern`. An entry of a built-in profile can be overridden only by the
    /// same key, so a built-in key such as `:root` is used if it names the same path.
    fn keys(&self, pattern: &PathPattern, access: Access) -> Vec<String> {
        let text = pattern.to_text(globset::escape);
        if !pattern.glob.is_empty() {
            return vec![text];
        }
        let built_in = [
            (".", Some(Path::new(""))),
            (":root", Some(Path::new("/"))),
            (":slash_tmp", Some(self.slash_tmp.as_path())),
            (":tmpdir", self.tmpdir.as_deref()),
        ];
        let fitting = built_in.iter().filter(|(_, path)| *path == Some(&pattern.literal));
        let keys: Vec<_> = fitting.map(|(key, _)| key.to_string()).collect();
        if !keys.is_empty() {
            keys
        } else if Path::new(&text) == pattern.literal {
            vec![text]
        } else if access == Access::Deny {
            // The escapes make it a glob, which matches files but no folder, and can only deny.
            vec![format!("{text}/**"), text]
        } else {
            Vec::new()
        }
    }

    fn absolute(&self, path: &str) -> PathPattern {
        PathPattern::from_shell_path(path, Path::new("/"), self.home)
    }

    fn temporary_folders(&self) -> impl Iterator<Item = PathBuf> {
        [self.slash_tmp.clone()].into_iter().chain(self.tmpdir.clone())
    }
}

/// Follows `extends` from the config's `default_permissions`. Returns the built-in profile at the
/// end of that chain, if any, and the user-defined profiles in it merged into one.
fn selected_profile(config: &Value) -> Result<(Option<&str>, Value), Problem> {
    let mut next = Some(config["default_permissions"].as_str().unwrap_or(":workspace"));
    let mut seen = BTreeSet::new();
    let mut selected = serde_json::json!({});
    while let Some(name) = next.filter(|name| !name.starts_with(':')) {
        let profile = &config["permissions"][name];
        if profile.is_null() || !seen.insert(name) {
            return Err(invalid_profile(format!(
                "`{}` is not defined, or extends itself",
                excerpt(name)
            )));
        }
        let descendant = std::mem::replace(&mut selected, profile.clone());
        merge(&mut selected, &descendant);
        next = profile["extends"].as_str();
    }
    Ok((next, selected))
}

fn grants_write(filesystem: &Value) -> bool {
    *filesystem == "write" || entries(filesystem).any(|(_, value)| grants_write(value))
}

fn invalid_profile(fault: String) -> Problem {
    let hint = "correct it in codex's config.toml, or in the project's .codex/config.toml";
    settings::invalid_settings(format!("codex's permission profile {fault}"), hint)
}
