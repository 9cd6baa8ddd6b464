//! Makes a tree a prompt loop's new head, and holds it against what the user has trusted.

use std::path::Path;

use rlctl_engine::{
    FileChange, GuardedKind, InPlaceWatch, Revision, Script, Sha, TamperGuard, TestEdits,
    WorkSnapshot,
};

use super::work::prompt_state;
use super::{Task, ignored, inspect, test_edits};
use crate::{Result, spec};

/// A [`WorkSnapshot`] in the making.
pub(super) struct View<'a> {
    task: &'a Task,
    pub commit: Sha,
    pub origin: Revision,
    committed: Sha,
    pub trusted: Sha,
    pub in_place_watch: InPlaceWatch,
    /// Against the head before.
    changes: Vec<FileChange>,
}

/// What differs from the trusted commit, and may not without the user's word.
pub(super) struct Suspects {
    pub protected: Vec<String>,
    scripts: Vec<Script>,
    pub test_edits: Option<TestEdits>,
}

impl<'a> View<'a> {
    /// `tree` on the commits that the loop has, unless it `moved` to others.
    pub fn new(task: &'a Task, tree: &Sha, moved: Option<(Revision, Sha)>) -> Result<Self> {
        let (repo, prompt_state) = (task.context.repo()?, prompt_state(task)?);
        let (origin, committed) =
            moved.unwrap_or((prompt_state.origin.clone(), prompt_state.committed.clone()));
        let commit = if *tree == repo.tree_of(&committed)? {
            committed.clone()
        } else {
            repo.commit_tree(tree, &committed, "Work of a prompt loop")?
        };
        let changes = repo.changes(&task.history.head.commit, &commit, &[])?;
        let (trusted, in_place_watch) =
            (prompt_state.trusted.clone(), prompt_state.in_place_watch.clone());
        Ok(Self { task, commit, origin, committed, trusted, in_place_watch, changes })
    }

    pub fn changed_paths(&self) -> Vec<String> {
        paths(&self.changes)
    }

    /// Trusts `paths` as they are in the commit `from`.
    pub fn trust(&mut self, from: &Sha, paths: &[String]) -> Result<()> {
        if !paths.is_empty() {
            let repo = self.task.context.repo()?;
            let tree = repo.restore(&self.trusted, from, paths)?;
            self.trusted = repo.commit_tree(&tree, &self.trusted, "What the user trusts")?;
        }
        Ok(())
    }

    /// Also keeps its commits from git's garbage collection.
    pub fn into_sight(self) -> Result<WorkSnapshot> {
        let Self { task, commit, origin, committed, trusted, mut in_place_watch, changes } = self;
        let (context, repo) = (&task.context, task.context.repo()?);
        task.keep(&commit)?;
        repo.set_ref(&context.folders.head_ref(), &commit)?;
        if trusted != prompt_state(task)?.trusted {
            let name = format!("{}/{}-trusted", context.folders.work_refs(), task.step.key);
            repo.set_ref(&name, &trusted)?;
        }
        in_place_watch.ignored.retain(|path, before| ignored::digest(task, path) != *before);
        let Suspects { protected, scripts, test_edits } =
            Suspects::find(task, &trusted, &commit, &in_place_watch)?;
        Ok(WorkSnapshot {
            head: spec::revision(repo, commit, &context.spec.settings)?,
            files: changes.into_iter().map(|file| file.path).collect(),
            scripts: scripts.into_iter().map(|script| script.name).collect(),
            commit_blocker: None,
            test_edits,
            committed,
            origin,
            trusted,
            in_place_watch,
            protected,
        })
    }
}

impl Suspects {
    pub fn find(
        task: &Task,
        trusted: &Sha,
        commit: &Sha,
        in_place_watch: &InPlaceWatch,
    ) -> Result<Self> {
        let repo = task.context.repo()?;
        let changes = repo.changes(trusted, commit, &[])?;
        let test_edits = test_edits::find(task, trusted, commit)?;
        // A script that git ignores may call one that it tracks.
        let unseen = &ignored::Unseen::list(task)?;
        let [before, after] = [trusted, commit].map(|at| {
            move |path: &str| {
                inspect::text(repo, at, path).ok().flatten().or_else(|| unseen.text(path))
            }
        });
        // A check could pass on what such a link leads to, which is in no commit.
        let mut links = Vec::new();
        if task.context.spec.target.in_place.is_none() && !changes.is_empty() {
            links = repo.new_links_to_outside(trusted, commit)?;
        }
        with_guard(task, |guard| {
            let mut protected = guard.protected(&changes);
            protected.extend(links.into_iter().filter(|link| !guard.is_protected(link)));
            let mut scripts = guard.scripts(&changes, &before, &after);
            let rewritten = in_place_watch.ignored.iter();
            for (path, _) in rewritten.filter(|(path, was)| ignored::digest(task, path) != **was) {
                if !guard.is_protected(path) {
                    scripts.push(Script { name: path.clone(), path: path.clone() });
                } else if !protected.contains(path) {
                    protected.push(path.clone());
                }
            }
            Self { protected, scripts, test_edits }
        })
    }

    pub fn paths(&self, suspect: GuardedKind) -> Vec<String> {
        match suspect {
            GuardedKind::Protected => self.protected.clone(),
            GuardedKind::Scripts => self.scripts.iter().map(|script| script.path.clone()).collect(),
            GuardedKind::Tests => self.test_edits.iter().flat_map(|it| it.files.clone()).collect(),
        }
    }

    pub fn covers(&self, path: &String) -> bool {
        self.protected.contains(path)
            || self.scripts.iter().any(|script| script.path == *path)
            || self.test_edits.as_ref().is_some_and(|edits| edits.files.contains(path))
    }
}

pub(super) fn with_guard<T>(task: &Task, judge: impl FnOnce(TamperGuard<'_>) -> T) -> Result<T> {
    let spec = &task.context.spec;
    // The check runs where the loop was started, which in place may be below the root.
    let below =
        spec.target.in_place.as_ref().and_then(|it| it.strip_prefix(&spec.target.checkout).ok());
    let below = below.filter(|below| *below != Path::new("")).map(Path::to_string_lossy);
    let check = spec.settings.check.as_ref().map(|check| match &below {
        Some(folder) => format!("cd {} && {check}", rlctl_git::shell_word(folder)),
        None => check.clone(),
    });
    let protect = &rlctl_config::globs(&spec.settings.protect)?;
    Ok(judge(TamperGuard { protect, check: check.as_deref() }))
}

/// Both names of a file that was renamed.
pub(super) fn paths(changes: &[FileChange]) -> Vec<String> {
    let mut paths: Vec<String> =
        changes.iter().flat_map(|it| [it.old_path(), &it.path]).map(Into::into).collect();
    paths.dedup();
    paths
}
