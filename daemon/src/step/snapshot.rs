//! Makes a tree a prompt loop's new head, and finds its edits to protected files, check scripts and
//! tests.

use rlctl_engine::{
    FileChange, GuardedKind, InPlaceChanges, Revision, Script, Sha, TamperGuard, TestEdits,
    WorkSnapshot,
};

use super::in_place::InPlace;
use super::work::prompt_state;
use super::{StepTask, inspect, test_edits};
use crate::{Result, spec};

/// Builds a [`WorkSnapshot`].
pub(super) struct SnapshotBuilder<'a> {
    task: &'a StepTask,
    pub commit: Sha,
    pub branch_point: Revision,
    /// The loop's last real commit, which is the parent of `commit` or the same.
    committed: Sha,
    pub trusted: Sha,
    pub in_place_changes: InPlaceChanges,
    /// The changes since the previous head.
    changes: Vec<FileChange>,
}

/// The edits since the trusted commit that need the user's approval.
pub(super) struct GuardedEdits {
    pub protected: Vec<String>,
    scripts: Vec<Script>,
    pub test_edits: Option<TestEdits>,
}

impl<'a> SnapshotBuilder<'a> {
    /// Makes a snapshot commit of `tree` on top of the loop's last non-snapshot commit. If the work
    /// was rebased or discarded, `moved` is the new branch point and the commit to use as parent.
    pub fn new(task: &'a StepTask, tree: &Sha, moved: Option<(Revision, Sha)>) -> Result<Self> {
        let repo = task.context.repo()?;
        let prompt_state = prompt_state(task)?;
        let (branch_point, committed) =
            moved.unwrap_or((prompt_state.branch_point.clone(), prompt_state.committed.clone()));
        let commit = if *tree == repo.tree_of(&committed)? {
            committed.clone()
        } else {
            repo.commit_tree(tree, &committed, "Work of a prompt loop")?
        };
        let changes = repo.changes(&task.history.head.commit, &commit, &[])?;
        let trusted = prompt_state.trusted.clone();
        let in_place_changes = prompt_state.in_place_changes.clone();
        Ok(Self { task, commit, branch_point, committed, trusted, in_place_changes, changes })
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

    /// Builds the snapshot, and adds refs that keep its commits from git's garbage collection.
    pub fn build(self) -> Result<WorkSnapshot> {
        let Self { task, commit, branch_point, committed, trusted, mut in_place_changes, changes } =
            self;
        let context = &task.context;
        let repo = context.repo()?;
        task.protect_from_gc(&commit)?;
        repo.set_ref(&context.folders.head_ref(), &commit)?;
        if trusted != prompt_state(task)?.trusted {
            let name = format!("{}/{}-trusted", context.folders.work_refs(), task.step.key);
            repo.set_ref(&name, &trusted)?;
        }
        if let Some(in_place) = task.in_place() {
            in_place_changes.ignored.retain(|path, before| in_place.digest(path) != *before);
        }
        let GuardedEdits { protected, scripts, test_edits } =
            GuardedEdits::find(task, &trusted, &commit, &in_place_changes)?;
        Ok(WorkSnapshot {
            head: spec::revision(repo, commit, &context.spec.settings)?,
            files: changes.into_iter().map(|file| file.path).collect(),
            scripts: scripts.into_iter().map(|script| script.name).collect(),
            commit_blocker: None,
            test_edits,
            committed,
            branch_point,
            trusted,
            in_place_changes,
            protected,
        })
    }
}

impl GuardedEdits {
    pub fn find(
        task: &StepTask,
        trusted: &Sha,
        commit: &Sha,
        in_place_changes: &InPlaceChanges,
    ) -> Result<Self> {
        let repo = task.context.repo()?;
        let changes = repo.changes(trusted, commit, &[])?;
        let test_edits = test_edits::find(task, trusted, commit)?;
        // A script that git ignores may call one that it tracks.
        let ignored = &task.in_place().map(InPlace::ignored_paths).transpose()?;
        let [before, after] = [trusted, commit].map(|at| {
            move |path: &str| {
                inspect::text(repo, at, path)
                    .ok()
                    .flatten()
                    .or_else(|| ignored.as_ref()?.text(path))
            }
        });
        // A link that leads outside the worktree could make the check pass on files that no commit
        // holds.
        let mut links = Vec::new();
        if task.in_place().is_none() && !changes.is_empty() {
            links = repo.new_links_to_outside(trusted, commit)?;
        }
        with_guard(task, |guard| {
            let mut protected = guard.protected(&changes);
            protected.extend(links.into_iter().filter(|link| !guard.is_protected(link)));
            let mut scripts = guard.scripts(&changes, &before, &after);
            for (path, before) in &in_place_changes.ignored {
                if task.in_place().is_none_or(|in_place| in_place.digest(path) == *before) {
                    continue;
                }
                if !guard.is_protected(path) {
                    scripts.push(Script { name: path.clone(), path: path.clone() });
                } else if !protected.contains(path) {
                    protected.push(path.clone());
                }
            }
            Self { protected, scripts, test_edits }
        })
    }

    pub fn paths(&self, kind: GuardedKind) -> Vec<String> {
        match kind {
            GuardedKind::Protected => self.protected.clone(),
            GuardedKind::Scripts => self.scripts.iter().map(|script| script.path.clone()).collect(),
            GuardedKind::Tests => {
                self.test_edits.iter().flat_map(|edits| edits.files.clone()).collect()
            }
        }
    }

    pub fn covers(&self, path: &String) -> bool {
        self.protected.contains(path)
            || self.scripts.iter().any(|script| script.path == *path)
            || self.test_edits.as_ref().is_some_and(|edits| edits.files.contains(path))
    }
}

pub(super) fn with_guard<T>(
    task: &StepTask,
    use_guard: impl FnOnce(TamperGuard<'_>) -> T,
) -> Result<T> {
    let spec = &task.context.spec;
    // With `--in-place`, the check runs in the start folder, which may be below the repository's
    // root.
    let subfolder = task.in_place().and_then(InPlace::subfolder);
    let check = rlctl_config::as_one_command(&spec.settings.checks(&spec.settings.all_packages()))
        .map(|check| match subfolder {
            Some(folder) => {
                format!("cd {} && {check}", rlctl_git::shell_word(&folder.to_string_lossy()))
            }
            None => check,
        });
    let protect = &rlctl_config::globs(&spec.settings.protect)?;
    Ok(use_guard(TamperGuard { protect, check: check.as_deref() }))
}

/// The changed paths, with both names of a renamed file.
pub(super) fn paths(changes: &[FileChange]) -> Vec<String> {
    let mut paths: Vec<String> = changes
        .iter()
        .flat_map(|change| [change.old_path(), &change.path])
        .map(Into::into)
        .collect();
    paths.dedup();
    paths
}
