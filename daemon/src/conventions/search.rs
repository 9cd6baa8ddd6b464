//! Finds the instructions that apply to the files at hand.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rlctl_agents::{Cli, ConventionPlaces};
use rlctl_config::Settings;
use rlctl_config::conventions::{applies_to, imports};
use rlctl_engine::Sha;
use rlctl_git::Repo;

use super::sources::{Sources, resolve};
use super::{Convention, Conventions, Readers};
use crate::Result;
use crate::diff::Diff;
use crate::environment::Environment;
use crate::spec::Spec;

/// In the repository's root: instructions for reviewers only.
const REVIEW_FILE: &str = "REVIEW.md";
/// How many imports in a row are followed, as in Claude Code.
const MAX_IMPORT_DEPTH: u32 = 5;
const MAX_FILES: usize = 200;

pub(crate) struct Search<'a> {
    pub repo: &'a Repo,
    pub base: &'a Sha,
    pub head: &'a Sha,
    /// The roots of the user's checkouts: the one in use, then the main worktree.
    pub checkouts: Vec<&'a Path>,
    /// The folder in which the user ran rlctl.
    pub start_folder: &'a Path,
    /// The files that `head` changes.
    pub changed: Vec<&'a String>,
    pub environment: &'a Environment,
}

impl<'a> Search<'a> {
    /// For a loop whose head is `head`.
    pub fn of_loop(
        spec: &'a Spec,
        environment: &'a Environment,
        repo: &'a Repo,
        head: &'a Sha,
        diff: &'a Diff,
    ) -> Self {
        let target = &spec.target;
        let checkouts = spec.user_checkouts().into_iter().filter(|_| !target.is_outside_repo);
        Self {
            repo,
            base: &target.base.commit,
            head,
            checkouts: checkouts.collect(),
            start_folder: target.start_folder.as_ref().unwrap_or(&target.checkout),
            changed: diff.paths(),
            environment,
        }
    }

    pub fn run(&self, settings: &Settings) -> Result<Conventions> {
        let sources = Sources::new(self)?;
        let agents = Cli::all().map(|cli| crate::agent(settings, cli.name));
        let agents = agents.map(|agent| self.environment.with_private_settings(&agent));
        let places: Vec<_> = agents
            .map(|agent| (agent.kind, agent.convention_places(&self.environment.caller)))
            .collect();
        let mut found =
            Collector { search: self, sources: &sources, conventions: Conventions::default() };

        for (kind, places) in &places {
            let readers = Readers::Agent(*kind);
            for path in &places.for_all_projects {
                found.add_first_of(std::slice::from_ref(path), Path::new(""), readers)?;
            }
            for folder in self.folders_above().iter().filter(|_| places.looks_above_repository) {
                found.add_folder(folder, Path::new(""), places, readers)?;
            }
        }
        let changed_folders = self.changed.iter().filter_map(|path| Path::new(path).parent());
        let at_hand = changed_folders.chain(sources.in_repository(self.start_folder));
        let folders: BTreeSet<_> = at_hand.flat_map(Path::ancestors).chain(["".as_ref()]).collect();
        for folder in folders {
            for (kind, places) in &places {
                found.add_folder(folder, folder, places, Readers::Everyone)?;
                for checkout in &self.checkouts {
                    let on_disk = checkout.join(folder);
                    found.add_folder(&on_disk, folder, places, Readers::Agent(*kind))?;
                }
            }
        }
        found.add_first_of(&[REVIEW_FILE.into()], Path::new(""), Readers::Reviewers)?;

        let mut conventions = found.conventions;
        let names = places.iter().flat_map(|(_, places)| places.in_each_folder.iter().flatten());
        conventions.elsewhere = unused_files(&sources, &names.collect::<Vec<_>>(), &conventions);
        conventions.fit();
        Ok(conventions)
    }

    /// From the outermost down.
    fn folders_above(&self) -> BTreeSet<&Path> {
        let root = self.checkouts.first().unwrap_or(&self.start_folder);
        root.ancestors().skip(1).collect()
    }
}

/// The base's files that have one of these `names` in any folder, and are not among the `used`.
fn unused_files(sources: &Sources, names: &[&String], used: &Conventions) -> Vec<String> {
    let is_convention = |path: &&Path| {
        let is_markdown = path.extension().is_some_and(|end| end == "md");
        is_markdown && path.ancestors().any(|part| names.iter().any(|name| part.ends_with(name)))
    };
    let paths = sources.base_paths().filter(is_convention).map(|path| path.display().to_string());
    paths.filter(|path| used.files.iter().all(|file| file.path != *path)).take(MAX_FILES).collect()
}

struct Collector<'a> {
    search: &'a Search<'a>,
    sources: &'a Sources<'a>,
    conventions: Conventions,
}

impl Collector<'_> {
    /// `scope` is the folder of the project from which a rule's `paths` start.
    fn add_folder(
        &mut self,
        folder: &Path,
        scope: &Path,
        places: &ConventionPlaces,
        readers: Readers,
    ) -> Result<()> {
        for names in &places.in_each_folder {
            let paths: Vec<_> = names.iter().map(|name| folder.join(name)).collect();
            self.add_first_of(&paths, scope, readers)?;
        }
        Ok(())
    }

    /// Adds the files at the first of `paths` that has any text.
    fn add_first_of(&mut self, paths: &[PathBuf], scope: &Path, readers: Readers) -> Result<()> {
        for path in paths {
            let count_before = self.conventions.files.len();
            let files = self.sources.files_at(path)?;
            let is_known = files.iter().any(|file| self.has(file, readers));
            for file in files {
                self.add(&file, scope, readers, 0)?;
            }
            if is_known || self.conventions.files.len() > count_before {
                break;
            }
        }
        Ok(())
    }

    /// Adds a file, and then what it imports.
    fn add(&mut self, path: &Path, scope: &Path, readers: Readers, depth: u32) -> Result<()> {
        if self.has(path, readers) {
            return Ok(());
        }
        let text = if self.conventions.files.len() < MAX_FILES {
            self.sources.read(path)?
        } else {
            Err(format!("there are over {MAX_FILES} such files"))
        };
        let text = match text {
            Ok(text) => text,
            Err(why) => {
                self.leave_out(path.display().to_string(), why);
                return Ok(());
            }
        };
        let changed = self.search.changed.iter().map(Path::new);
        let changed: Vec<_> =
            changed.filter_map(|path| path.strip_prefix(scope).ok()?.to_str()).collect();
        if text.trim().is_empty() || !applies_to(&text, &changed) {
            return Ok(());
        }
        let targets = if depth < MAX_IMPORT_DEPTH { imports(&text) } else { Vec::new() };
        let name = path.display().to_string();
        self.conventions.files.push(Convention { path: name, readers, is_cut: false, text });
        for target in targets {
            if let Some(imported) = self.find_import(path, &target)? {
                self.add(&imported, scope, readers, depth + 1)?;
            }
        }
        Ok(())
    }

    /// `None` if `target` names no file, as in `@scope/package`.
    fn find_import(&mut self, from: &Path, target: &str) -> Result<Option<PathBuf>> {
        let path = match (target.strip_prefix("~/"), self.search.environment.caller.get("HOME")) {
            (Some(rest), Some(home)) => Path::new(home).join(rest),
            _ => resolve(from, target),
        };
        // Otherwise whoever can commit to the base could have any of the user's files sent out.
        if from.is_relative() && path.is_absolute() {
            if path.is_file() {
                let why = format!("{} imports it from outside the repository", from.display());
                self.leave_out(target.into(), why);
            }
            return Ok(None);
        }
        for path in [self.sources.in_repository(&path), Some(&path)].into_iter().flatten() {
            if self.sources.has(path)? {
                return Ok(Some(path.to_owned()));
            }
        }
        Ok(None)
    }

    /// Whether these readers get the file already.
    fn has(&self, path: &Path, readers: Readers) -> bool {
        let mut files = self.conventions.files.iter().filter(|file| Path::new(&file.path) == path);
        files.any(|file| file.readers == readers || file.readers == Readers::Everyone)
    }

    fn leave_out(&mut self, path: String, why: String) {
        if self.conventions.left_out.iter().all(|(known, _)| *known != path) {
            self.conventions.left_out.push((path, why));
        }
    }
}
