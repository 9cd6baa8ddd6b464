//! Reads the SARIF files of `--findings`, and keeps the results that are on the change.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use rlctl_engine::{Anchor, ChangeKind, Claim, ExternalReport, FileChange, Source, clip, count};
use rlctl_forge::{Redactor, SarifResult, read_sarif};

use super::StartRequest;
use super::pending::PendingLoop;
use crate::diff::MAX_FILE_BYTES;
use crate::{Error, Result, secrets};

const MAX_SARIF_BYTES: u64 = 32 << 20;
/// Each result on the change costs a triage run.
const MAX_RESULTS: usize = 100;

pub(super) fn import(
    request: &StartRequest,
    files: &[PathBuf],
    pending: &mut PendingLoop,
) -> Result<()> {
    let PendingLoop { spec, repo, plan, handover, .. } = pending;
    let target = &spec.target;
    let mut changes = repo.changes(&target.base.commit, &target.start.commit, &[])?;
    changes.retain(|change| change.kind != ChangeKind::Deleted);
    let changed = ChangedFiles {
        by_path: changes.iter().map(|change| (Path::new(&change.path), change)).collect(),
        root: &target.checkout,
        cwd: &request.cwd,
    };
    let secrets = secrets::known(spec, [&request.env]);
    let redactor = secrets::redactor(&request.home, spec, &request.env, secrets);

    for file in files {
        let results = read(&request.cwd, file)?;
        let mut on_change: Vec<_> =
            results.iter().filter_map(|result| Some((result, changed.find(result)?))).collect();
        if let elsewhere @ 1.. = results.len() - on_change.len() {
            let results = count(elsewhere, "result");
            plan.warnings.push(format!(
                "left out {results} of {}: not on a line of the change",
                file.display()
            ));
        }
        on_change.dedup();
        if handover.reports.len() + on_change.len() > MAX_RESULTS {
            let message =
                format!("with {}, over {MAX_RESULTS} results are on the change", file.display());
            return Err(Error::invalid(message)
                .hint("let the tool fix what it can, or give it fewer rules"));
        }
        for (result, change) in on_change {
            let code = repo.read_file(&target.start.commit, &change.path, MAX_FILE_BYTES)?;
            let code = code.as_deref().map(String::from_utf8_lossy);
            let claim = claim(result, &change.path, &redactor);
            let anchor = Anchor::capture(&target.start.tree, code.as_deref(), claim.line);
            let source = Source::File { tool: clip(&redactor.redact(&result.tool), 100) };
            handover.reports.push(ExternalReport { claim, anchor, source });
        }
    }
    plan.imported_findings = u32::try_from(handover.reports.len()).ok();
    Ok(())
}

fn read(cwd: &Path, file: &Path) -> Result<Vec<SarifResult>> {
    let name = file.to_string_lossy();
    let refuse = |cause: &dyn std::fmt::Display, hint: &str| {
        Error::invalid(format!("cannot use the findings in {name}: {cause}")).hint(hint)
    };
    let unreadable = |error| refuse(&error, "give its path from the folder that you are in");
    let path = cwd.join(file);
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(refuse(&"it is not a plain file", "save the tool's output to a file first"));
    }
    if metadata.len() > MAX_SARIF_BYTES {
        let cause = format!("it is over {} MiB", MAX_SARIF_BYTES >> 20);
        return Err(refuse(&cause, "run the tool on the changed files only"));
    }
    let text = rlctl_config::decode(&name, &std::fs::read(&path).map_err(unreadable)?)?;
    read_sarif(&text).map_err(|error| {
        refuse(
            &clip(&error.to_string(), 500),
            "have the tool write SARIF 2.1.0, and nothing else, to the file",
        )
    })
}

fn claim(result: &SarifResult, path: &str, redactor: &Redactor) -> Claim {
    let message = redactor.redact(&result.message);
    let name = [Some(&result.tool), result.rule.as_ref()].into_iter().flatten().cloned();
    let name = clip(&redactor.redact(&name.collect::<Vec<_>>().join(" ")), 100);
    let explanation = result.explanation.as_ref().map(|text| clip(&redactor.redact(text), 1000));
    Claim {
        title: clip(&format!("{} ({name})", message.lines().next().unwrap_or_default()), 300),
        body: format!("{}\n\n{}", clip(&message, 3000), explanation.unwrap_or_default())
            .trim()
            .into(),
        file: Some(path.into()),
        line: result.lines.map(|(first, _)| first),
        severity: result.severity,
        category: result.category,
        failure_scenario: None,
        same_as: None,
    }
}

struct ChangedFiles<'a> {
    by_path: BTreeMap<&'a Path, &'a FileChange>,
    root: &'a Path,
    cwd: &'a Path,
}

impl ChangedFiles<'_> {
    /// The changed file that the result is in, unless its lines are all old.
    fn find(&self, result: &SarifResult) -> Option<&FileChange> {
        let change = self.file(Path::new(result.path.as_ref()?))?;
        let Some((first, last)) = result.lines else { return Some(change) };
        let mut added = change.hunks.iter().map(|hunk| hunk.new).filter(|lines| lines.count > 0);
        added
            .any(|lines| lines.contains(first) || (first..=last).contains(&lines.start))
            .then_some(change)
    }

    fn file(&self, path: &Path) -> Option<&FileChange> {
        // A tool names a file from the repository's root, or from the folder that it ran in.
        for folder in [self.cwd, self.root] {
            let real = folder.join(path).canonicalize();
            if let Some(inside) =
                real.ok().as_ref().and_then(|real| real.strip_prefix(self.root).ok())
            {
                return self.by_path.get(inside).copied();
            }
        }
        // The tool ran in another copy of the repository, so the start of the path is that copy's.
        let parts: Vec<_> = path.components().filter(|part| *part != Component::CurDir).collect();
        let ends = (0..parts.len()).map(|start| PathBuf::from_iter(&parts[start..]));
        let mut known = ends.filter(|end| end.is_relative()).filter(|end| {
            self.by_path.contains_key(end.as_path()) || self.root.join(end).is_file()
        });
        self.by_path.get(known.next()?.as_path()).copied()
    }
}
