//! What a loop, one of its fixes or one of its rounds changed.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use rlctl_engine::{FileChange, FindingId, History, Sha};
use rlctl_git::Repo;
use rlctl_protocol::{ErrorKind, method, parts};

use super::{finding_id, git};
use crate::{Daemon, Error, Result, blocking};

const MAX_PATCH_BYTES: usize = 16 << 20;

impl Daemon {
    pub async fn diff(&self, params: method::Diff) -> Result<method::Patch> {
        let method::Diff { id, finding, round, stat, env, .. } = params;
        let read = self.db.read(move |store| Ok((store.summary(id)?, store.history(id)?)));
        let (summary, history) = read.await?;
        let finding = finding.as_deref().map(finding_id).transpose()?;
        blocking(move || {
            let repo = git(env)?.open(&summary.git_dir);
            let ranges = ranges(&repo, summary.start, history, finding, round)?;
            if ranges.is_empty() {
                let error =
                    Error::new(ErrorKind::NotFound, format!("loop {id} has no such change"));
                return Err(error.hint(format!("`rlctl result {id}` lists what it did")));
            }
            if stat == Some(true) {
                let files = file_stats(&repo, &ranges)?;
                return Ok(parts::Patch { diff: String::new(), base64: None, files }.into());
            }
            let mut bytes = Vec::new();
            for (from, to) in ranges {
                bytes.extend(repo.patch(&from, &to, MAX_PATCH_BYTES)?);
            }
            let base64 = str::from_utf8(&bytes).is_err().then(|| BASE64_STANDARD.encode(&bytes));
            let diff = String::from_utf8_lossy(&bytes).into();
            Ok(parts::Patch { diff, base64, files: Vec::new() }.into())
        })
        .await
    }
}

type Range = (Sha, Sha);

/// The pairs of commits between which the loop, a finding's fixes or a round made their changes.
fn ranges(
    repo: &Repo,
    start: Sha,
    history: History,
    id: Option<FindingId>,
    round: Option<u32>,
) -> Result<Vec<Range>> {
    if id.is_none() && round.is_none() {
        return Ok(vec![(start, history.head.commit)]);
    }
    let mut ranges = Vec::new();
    for fix in [history.fixes_on_branch, history.fixes].concat() {
        if id.is_none_or(|id| fix.finding == id) && round.is_none_or(|round| fix.round == round) {
            ranges.push((repo.parent_of(&fix.revision.commit)?, fix.revision.commit));
        }
    }
    if id.is_none() {
        let rounds = history.rounds.into_iter().filter(|other| Some(other.number) == round);
        ranges.extend(rounds.filter_map(|round| Some((round.commit, round.turn?.end?))));
    }
    Ok(ranges)
}

fn file_stats(repo: &Repo, ranges: &[Range]) -> Result<Vec<method::FileStat>> {
    let mut files = BTreeMap::new();
    for (from, to) in ranges {
        for FileChange { path, hunks, .. } in repo.changes(from, to, &[])? {
            let empty = parts::FileStat { path: path.clone(), added: 0, removed: 0 };
            let file = files.entry(path).or_insert(empty);
            file.added += hunks.iter().map(|hunk| hunk.new.count).sum::<u32>();
            file.removed += hunks.iter().map(|hunk| hunk.old.count).sum::<u32>();
        }
    }
    Ok(files.into_values().map(Into::into).collect())
}
