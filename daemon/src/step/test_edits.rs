//! Makes the commits that hold a loop's work without its edits to tests.

use rlctl_engine::{Content, EditedFile, FileChange, Revision, Rule, Sha, TamperGuard, TestEdits};

use super::{StepTask, inspect, snapshot};
use crate::{Result, spec};

/// Finds the edits to tests between `start` and `work`.
pub(super) fn find(task: &StepTask, start: &Sha, work: &Sha) -> Result<Option<TestEdits>> {
    let repo = task.context.repo()?;
    let target = &task.context.spec.target;
    let changes = repo.changes(start, work, &[])?;
    if changes.is_empty() {
        return Ok(None);
    }
    // What the branch changed before the loop started. Empty for a prompt loop, which starts with
    // no diff.
    let branch = match task.history.prompt_state {
        Some(_) => Vec::new(),
        None => repo.changes(&target.base.commit, start, &[])?,
    };
    let [before, after] =
        [start, work].map(|at| move |path: &str| inspect::text(repo, at, path).ok().flatten());
    let files =
        snapshot::with_guard(task, |guard| guard.edited_tests(&changes, &branch, &before, &after))?;
    let is_fix_loop_with_passing_baseline = task.history.prompt_state.is_none()
        && task.history.ledger.current().all(|finding| finding.rule != Some(Rule::CheckFails));
    let mut added = if is_fix_loop_with_passing_baseline {
        TamperGuard::added_tests(&changes)
    } else {
        Vec::new()
    };
    added.retain(|path| files.iter().all(|file| file.change.path != *path));
    if files.is_empty() && added.is_empty() {
        return Ok(None);
    }

    let commit = |name: &str, content: fn(&EditedFile) -> &Content| -> Result<Revision> {
        let mut restored = Vec::<FileChange>::new();
        let mut texts = Vec::new();
        for file in &files {
            match content(file) {
                Content::Before => restored.push(file.change.clone()),
                Content::Text(text) => texts.push((file.change.path.as_str(), text.as_str())),
                Content::After => {}
            }
        }
        let tree =
            repo.restore(work, start, &[snapshot::paths(&restored), added.clone()].concat())?;
        let tree = repo.replace_text(&tree, &texts)?;
        let commit = repo.commit_tree(&tree, work, "The work with tests as they were")?;
        let folder = task.context.folders.work_refs();
        repo.set_ref(&format!("{folder}/{}-{name}", task.step.key), &commit)?;
        spec::revision(repo, commit, &task.context.spec.settings)
    };
    let edited: Vec<_> = files.iter().map(|file| file.change.clone()).collect();
    Ok(Some(TestEdits {
        files: snapshot::paths(&edited),
        unedited: commit("unedited", |file| &file.unedited)?,
        with_allowed_edits: commit("corrected", |file| &file.with_allowed_edits)?,
        added,
    }))
}
