//! Resolves the settings for one change. The project's layer is read from the base, so that a
//! change cannot edit the rules for its own review.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rlctl_config::{
    Detected, Guidelines, Layer, Origin, PROJECT_CONFIG, PROJECT_GUIDELINES, Resolved, decode,
    is_in_cache, resolve,
};
use rlctl_engine::Sha;
use rlctl_git::{Base, Checkout, Git};
use rlctl_protocol::{Env, Kind};

use super::StartRequest;
use super::requested_code::RequestedCode;
use crate::conventions::{Conventions, Search};
use crate::environment::Environment;
use crate::{Error, Result};

/// For the config and the guidelines.
const MAX_FILE_BYTES: usize = 128 << 10;
/// Names ignored files to copy into a new worktree, in the syntax of `.gitignore`.
const WORKTREE_INCLUDE: &str = ".worktreeinclude";
const MAX_MANIFEST_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub struct Project {
    pub resolved: Resolved,
    pub base: Result<Base>,
    pub guidelines: String,
    /// The file from which a command in use was guessed.
    pub detected_from: Option<String>,
    /// What `.worktreeinclude` has added to `copy`.
    pub included: Vec<String>,
    pub warnings: Vec<String>,
}

impl Project {
    /// What a loop that is started by `request` would work with.
    pub fn load(request: &StartRequest, checkout: &Checkout) -> Result<Self> {
        let code = RequestedCode::find(request, checkout, request.options.scope.as_ref())?;
        Self::for_code(request, checkout, &code)
    }

    /// The instructions for agents that such a loop would give them.
    pub fn conventions(&self, request: &StartRequest, checkout: &Checkout) -> Result<Conventions> {
        let settings = &self.resolved.settings;
        let head = checkout.require_head()?;
        let base = self.base.as_ref().map_or(head, |base| &base.commit);
        let changes = checkout.repo.changes(base, head, &[])?;
        let search = Search {
            repo: &checkout.repo,
            base,
            head,
            checkouts: vec![&checkout.root, checkout.repo.main_worktree()],
            start_folder: &request.cwd,
            changed: changes.iter().map(|change| &change.path).collect(),
            environment: &Environment::new(request.env.clone(), settings)?,
        };
        search.run(settings)
    }

    pub(super) fn for_code(
        request: &StartRequest,
        checkout: &Checkout,
        code: &RequestedCode,
    ) -> Result<Self> {
        let StartRequest { home, options, flags, .. } = request;
        let (user, for_repo) = Layer::user(home.config(), Some(checkout.repo.main_worktree()))?;
        let configured_base = |layers: &[&Layer]| -> Result<_> {
            Ok(resolve(layers.iter().copied().cloned())?.settings.base)
        };
        let base_without_project_config = configured_base(&[&user, &for_repo, flags])?;
        let mut base =
            code.base(checkout, options.base.as_deref(), base_without_project_config.as_deref());

        let mut files = Files {
            checkout,
            code,
            base: base.as_ref().ok().map(|base| base.commit.clone()),
            trusted: options.trust_config,
            warnings: Vec::new(),
        };
        let mut project = project_layer(files.read(PROJECT_CONFIG)?)?;
        let base_with_project_config = configured_base(&[&user, &project, &for_repo, flags])?;
        if base_with_project_config != base_without_project_config {
            base =
                code.base(checkout, options.base.as_deref(), base_with_project_config.as_deref());
            // If the config names another base, the rules are read again from that base.
            if let Ok(base) = &base {
                files.base = Some(base.commit.clone());
                files.warnings.clear();
                project = project_layer(files.read(PROJECT_CONFIG)?)?;
            }
        }
        let guidelines = guidelines(request, || files.read(PROJECT_GUIDELINES))?;

        let mut layers = vec![user, project, for_repo, flags.clone()];
        layers.extend(guidelines.as_ref().map(Guidelines::layer));
        let mut resolved = request.resolve(layers.clone())?;
        let mut detected_from = None;
        if !(resolved.has_command("check") && resolved.has_command("setup")) {
            let mut detected = Self::detect(checkout, &code.start)?;
            files.warnings.extend(detection_warnings(&detected, &resolved, checkout));
            let mut packages = std::mem::take(&mut detected.packages);
            if resolved.has_command("check") || request.is_prompt_loop() {
                packages.clear();
                // A guess must not decide when a prompt loop's work is done.
                detected.check = None;
            }
            packages.retain(|folder, _| !resolved.settings.packages.contains_key(folder));
            if resolved.is_set("setup") && resolved.settings.setup.is_none() {
                packages.values_mut().for_each(|package| package.setup = None);
            }
            // The packages come last, so that a `setup` for the root does not replace theirs.
            layers.insert(0, detected.layer());
            layers.push(Detected { packages, ..Detected::default() }.layer());
            resolved = request.resolve(layers)?;
            let is_guess = |value: &rlctl_config::Value| {
                value.origin == Origin::Detected && value.key != "copy"
            };
            detected_from = resolved.values.iter().any(is_guess).then_some(detected.why);
        }
        let mut included = Vec::new();
        if request.kind != Kind::Review
            && let Some(patterns) = files.read(WORKTREE_INCLUDE)?
        {
            included =
                included_files(checkout, &request.env, &decode(WORKTREE_INCLUDE, &patterns)?)?;
            included.retain(|path| !resolved.settings.copy.contains(path));
            resolved.settings.copy.extend_from_slice(&included);
        }
        let guidelines = guidelines.map(|guidelines| guidelines.text).unwrap_or_default();
        Ok(Self { resolved, base, guidelines, detected_from, included, warnings: files.warnings })
    }

    /// For a folder with no repository, whose `.review-loop/` is taken as it is.
    pub(super) fn outside_repo(request: &StartRequest) -> Result<Self> {
        let StartRequest { home, cwd, flags, .. } = request;
        let (user, for_folder) = Layer::user(home.config(), Some(cwd))?;
        let project = project_layer(on_disk(cwd, PROJECT_CONFIG)?)?;
        let guidelines = guidelines(request, || on_disk(cwd, PROJECT_GUIDELINES))?;
        let mut layers = vec![user, project, for_folder, flags.clone()];
        layers.extend(guidelines.as_ref().map(Guidelines::layer));
        Ok(Self {
            resolved: request.resolve(layers)?,
            base: Err(Error::invalid("there is no repository")),
            guidelines: guidelines.map(|guidelines| guidelines.text).unwrap_or_default(),
            detected_from: None,
            included: Vec::new(),
            warnings: Vec::new(),
        })
    }

    /// Guesses the check, the setup and the files to copy.
    pub fn detect(checkout: &Checkout, at: &Sha) -> Result<Detected> {
        let repo = &checkout.repo;
        let files: Vec<_> = repo.list_files(at, "")?.into_iter().map(|file| file.path).collect();
        let ignored = if checkout.is_bare() { Vec::new() } else { checkout.ignored()? };
        let read = |path: &str| repo.read_file(at, path, MAX_MANIFEST_BYTES).ok().flatten();
        Ok(rlctl_config::detect(&read, &files, &ignored))
    }
}

/// What detection has seen, and leaves to the user.
fn detection_warnings(
    detected: &Detected,
    resolved: &Resolved,
    checkout: &Checkout,
) -> Vec<String> {
    let is_needed = |name: &&String| {
        let folder = checkout.root.with_file_name(name);
        folder.exists() && folder != checkout.root && !resolved.settings.siblings.contains(name)
    };
    let describe = |name| {
        format!(
            "a manifest names ../{name}, which rlctl's worktree lacks; if runs may read and write \
             it, add `siblings = [{name:?}]` to your config"
        )
    };
    let mut warnings: Vec<_> = detected.siblings.iter().filter(is_needed).map(describe).collect();
    if detected.has_too_many_packages && !resolved.has_command("check") {
        warnings.push(
            "there are too many packages to detect; set `check`, or `[packages]` in the config"
                .into(),
        );
    }
    warnings
}

/// The ignored files that match `patterns`, in the user's checkout or in the main worktree.
fn included_files(checkout: &Checkout, env: &Env, patterns: &str) -> Result<Vec<String>> {
    let mut paths = BTreeSet::from_iter(checkout.ignored_matching(patterns)?);
    let main_root = checkout.repo.main_worktree();
    if main_root != checkout.root && main_root.join(".git").exists() {
        paths.extend(Git::new(env)?.discover(main_root)?.ignored_matching(patterns)?);
    }
    // A pattern such as `.env` also matches in the packages under `node_modules`.
    Ok(paths.into_iter().filter(|path| !is_in_cache(path)).collect())
}

/// The guidelines that the caller names, or else the project's `own`.
fn guidelines(
    request: &StartRequest,
    own: impl FnOnce() -> Result<Option<Vec<u8>>>,
) -> Result<Option<Guidelines>> {
    let Some(path) = &request.options.guidelines else {
        return Ok(own()?
            .map(|bytes| Guidelines::parse(PROJECT_GUIDELINES, &bytes))
            .transpose()?);
    };
    let bytes = read(&request.cwd.join(path)).map_err(|error| {
        Error::invalid(format!("cannot read the guidelines {}: {error}", path.display()))
    })?;
    Ok(Some(Guidelines::parse(&path.to_string_lossy(), &bytes)?))
}

/// Parses the project's config file, if it has one.
fn project_layer(file: Option<Vec<u8>>) -> Result<Layer> {
    Ok(Layer::project(PROJECT_CONFIG, &file.unwrap_or_default())?)
}

/// Reads the files by which a project configures rlctl.
struct Files<'a> {
    checkout: &'a Checkout,
    code: &'a RequestedCode,
    base: Option<Sha>,
    trusted: bool,
    warnings: Vec<String>,
}

impl Files<'_> {
    fn read(&mut self, path: &str) -> Result<Option<Vec<u8>>> {
        let Self { checkout, code, .. } = *self;
        let version_in_change = self.at(&code.start, path)?;
        let on_disk = || on_disk(&checkout.root, path);
        // An untracked file is the user's own, and no part of any change.
        let is_untracked = || -> Result<_> { Ok(!checkout.is_bare() && !checkout.tracks(path)?) };

        if let Some(base) = self.base.as_ref().filter(|_| !self.trusted) {
            let original = self.at(base, path)?;
            // If the base is the Stop gate's baseline or a pull request's base, use only the base's
            // version. An agent or another author may have written the file since.
            if code.base.as_ref().is_some_and(|base| base.commit != code.start) {
                return Ok(original);
            }
            let is_users = code.uncommitted && original.is_none() && is_untracked()?;
            if original != version_in_change && !is_users {
                let instead =
                    if original.is_some() { "the base's version applies" } else { "it is ignored" };
                self.warnings.push(format!(
                    "the change edits {path}, so {instead}; pass `--trust-config` to use the edited version"
                ));
                return Ok(original);
            }
        }
        match version_in_change {
            Some(bytes) if !code.is_checked_out => Ok(Some(bytes)),
            Some(bytes) => Ok(on_disk()?.or(Some(bytes))),
            None => match on_disk()? {
                Some(bytes) if self.trusted || code.is_checked_out || is_untracked()? => {
                    Ok(Some(bytes))
                }
                _ => Ok(None),
            },
        }
    }

    /// A file that exists but cannot be read is an error, since skipping it would weaken the
    /// policy.
    fn at(&self, commit: &Sha, path: &str) -> Result<Option<Vec<u8>>> {
        let repo = &self.checkout.repo;
        if repo.list_files(commit, path)?.is_empty() {
            return Ok(None);
        }
        let unreadable = || {
            Error::invalid(format!(
                "{path} must be a plain file of at most {} KiB",
                MAX_FILE_BYTES >> 10
            ))
        };
        repo.read_file(commit, path, MAX_FILE_BYTES)?.map(Some).ok_or_else(unreadable)
    }
}

fn on_disk(root: &Path, path: &str) -> Result<Option<Vec<u8>>> {
    use io::ErrorKind::{NotADirectory, NotFound};

    match read(&root.join(path)) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        Err(error) => Err(Error::invalid(format!("cannot read {path}: {error}"))),
        Ok(bytes) => Ok(Some(bytes)),
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(io::Error::other(format!(
            "it is over the limit of {} KiB",
            MAX_FILE_BYTES >> 10
        )));
    }
    Ok(bytes)
}
