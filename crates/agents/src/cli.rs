//! The facts about a vendor's CLI. Code outside an adapter reads them here, and names no vendor.

use std::path::PathBuf;

use semver::Version;
use strum::VariantArray;

use crate::env::{self, Env};
use crate::{Kind, Price};

pub(crate) const USUAL_EFFORTS: &[&str] = &["low", "medium", "high", "xhigh", "max"];

#[derive(Debug)]
pub struct Cli {
    /// The name of the program, and of the agent in the config.
    pub name: &'static str,
    /// The name of the product.
    pub title: &'static str,
    /// The version that the adapter was tested with, and the oldest that it supports.
    pub(crate) tested: Version,
    /// The command that installs or updates it.
    pub(crate) install: &'static str,
    /// The command that logs in.
    pub(crate) login: &'static str,
    /// The argument before the id of a session to reopen.
    pub(crate) resume: &'static str,
    /// Text in its stderr that shows that it rejected a flag or a config key.
    pub(crate) usage_errors: &'static [&'static str],
    pub(crate) shares_prompt_cache: bool,
    /// Whether it is tried first when no agent is configured. Any other CLI is used only if no first
    /// choice is ready, so that installing it does not change where the user's code is sent.
    pub is_first_choice: bool,
    pub(crate) efforts: &'static [&'static str],
    /// List prices by model, with the versions of each family oldest first.
    pub(crate) prices: &'static [(&'static str, Price)],
    /// Model names that stand for a different model after each release.
    pub(crate) model_aliases: &'static [&'static str],
    /// A probe also tests that the CLI's sandbox starts.
    pub probes_sandbox: bool,
    /// The settings files that it reads in a project's folder, from lowest to highest precedence.
    pub project_files: &'static [&'static str],
    /// The variables that say where its config is.
    pub config_variables: &'static [&'static str],
    /// Any of these shows that a process was started from inside this CLI.
    pub(crate) host_variables: &'static [&'static str],
    /// These hold the id of the session from which a process was started.
    pub(crate) session_id_variables: &'static [&'static str],
    /// The other variables that it sets for its child processes to describe that session. A
    /// trailing `*` matches any suffix.
    pub(crate) session_variables: &'static [&'static str],
    /// The variable that tells its hooks the project's folder.
    pub project_dir_variable: Option<&'static str>,
    /// A field that only this CLI puts in the input of a Stop hook.
    pub stop_event_field: Option<&'static str>,
}

/// Where a CLI looks for the instructions that people write for it. A path may name a folder of
/// Markdown files.
#[derive(Clone, Debug, Default)]
pub struct ConventionPlaces {
    /// Paths from each folder of a project. Of each inner list, only the first that exists is read.
    pub in_each_folder: Vec<Vec<String>>,
    /// Whether it also looks in the folders above the repository.
    pub looks_above_repository: bool,
    /// The files for all projects that a run does not load by itself.
    pub for_all_projects: Vec<PathBuf>,
}

impl Cli {
    /// The built-in agents.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        Kind::VARIANTS.iter().filter_map(|kind| kind.cli())
    }

    pub fn names() -> Vec<&'static str> {
        Self::all().map(|cli| cli.name).collect()
    }

    /// The CLI from inside which a process with `env` was started. If several match, the last in
    /// [`Self::all`].
    pub fn host(env: &Env) -> Option<&'static Self> {
        let is_set = |name: &&str| env::var(env, name).is_some();
        Self::all().filter(|cli| cli.host_variables.iter().any(is_set)).last()
    }

    /// Whether a process with `env` was started from inside the agent session `id`.
    pub fn is_host_session(env: &Env, id: &str) -> bool {
        let mut names = Self::all().flat_map(|cli| cli.session_id_variables);
        names.any(|name| env::var(env, name) == Some(id))
    }

    /// Whether `model` stands for different models over time, at any vendor.
    pub fn is_model_alias(model: &str) -> bool {
        let name = model.split('[').next().unwrap_or(model).trim().to_lowercase();
        name == "latest"
            || name.ends_with("-latest")
            || Self::all().any(|cli| cli.model_aliases.contains(&name.as_str()))
    }

    /// Whether the variable ties a process to the session of this CLI that started it.
    pub(crate) fn is_session_variable(&self, name: &str) -> bool {
        let lists = [self.host_variables, self.session_id_variables, self.session_variables];
        lists.into_iter().flatten().any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => name == *pattern,
        })
    }

    pub(crate) fn update_hint(&self) -> String {
        format!("rlctl needs {} {} or later: run `{}`", self.name, self.tested, self.install)
    }

    pub(crate) fn login_hint(&self) -> String {
        format!("log in with `{}`", self.login)
    }
}

/// The first `1.2.3` in `text`, whatever surrounds it.
pub(crate) fn find_version(text: &str) -> Option<Version> {
    text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| {
        let mut parts = word.split('.').map(|part| part.parse().ok());
        Some(Version::new(parts.next()??, parts.next()??, parts.next()??))
    })
}
