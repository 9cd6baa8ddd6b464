//! What a loop, one of its fixes or one of its rounds changed.

use base64::prelude::{BASE64_STANDARD, Engine};
use rlctl_engine::{FindingId, History, Sha};
use rlctl_protocol::{ErrorKind, method, parts};

use super::{finding_id, git};
use crate::{Daemon, Error, Result, blocking};

const MAX_PATCH_BYTES: usize = 16 << 20;

impl Daemon {
    pub async fn diff(&self, params: method::Diff) -> Result<method::Patch> {
        let method::Diff { id, finding, round, env, .. } = params;
        let read = self.db.read(move |store| Ok((store.summary(id)?, store.history(id)?)));
        let (summary, history) = read.await?;
        let finding = finding.as_deref().map(finding_id).transpose()?;
        let ranges = ranges(summary.start, history, finding, round);
        if ranges.is_empty() {
            let error = Error::new(ErrorKind::NotFound, format!("loop {id} has no such change"));
            return Err(error.hint(format!("`rlctl result {id}` lists what it did")));
        }
        blocking(move || {
            let repo = git(env)?.open(&summary.git_dir);
            let mut bytes = Vec::new();
            for (from, to) in ranges {
                bytes.extend(repo.patch(&from, &to, MAX_PATCH_BYTES)?);
            }
            let base64 = str::from_utf8(&bytes).is_err().then(|| BASE64_STANDARD.encode(&bytes));
            Ok(parts::Patch { diff: String::from_utf8_lossy(&bytes).into(), base64 }.into())
        })
        .await
    }
}

type Range = (Sha, Sha);

/// The pairs of commits between which the loop, a finding's fixes or a round made their changes.
fn ranges(start: Sha, history: History, id: Option<FindingId>, round: Option<u32>) -> Vec<Range> {
    if id.is_none() && round.is_none() {
        return vec![(start, history.head.commit)];
    }
    let mut ranges = Vec::new();
    let mut parent = start;
    for fix in history.fixes {
        if id.is_none_or(|id| fix.finding == id) && round.is_none_or(|round| fix.round == round) {
            ranges.push((parent, fix.revision.commit.clone()));
        }
        parent = fix.revision.commit;
    }
    if id.is_none() {
        let rounds = history.rounds.into_iter().filter(|other| Some(other.number) == round);
        ranges.extend(rounds.filter_map(|round| Some((round.commit, round.turn?.end?))));
    }
    ranges
}
