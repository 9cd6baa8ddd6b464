//! What a loop, one of its fixes or one of its rounds changed.

use base64::prelude::{BASE64_STANDARD, Engine};
use rlctl_engine::Sha;
use rlctl_protocol::{ErrorKind, LoopResult, method, parts};

use super::{finding_id, git};
use crate::{Daemon, Error, Result, blocking};

const MAX_PATCH_BYTES: usize = 16 << 20;

impl Daemon {
    pub async fn diff(&self, params: method::Diff) -> Result<method::Patch> {
        let method::Diff { id, finding, round, env, .. } = params;
        let (summary, result) = self.db.read(move |store| store.result(id)).await?;
        let spans = spans(&result, finding, round)?;
        blocking(move || {
            let repo = git(env)?.open(&summary.git_dir);
            let mut bytes = Vec::new();
            for (from, to) in spans {
                bytes.extend(repo.patch(&from, &to, MAX_PATCH_BYTES)?);
            }
            let base64 = str::from_utf8(&bytes).is_err().then(|| BASE64_STANDARD.encode(&bytes));
            Ok(parts::Patch { diff: String::from_utf8_lossy(&bytes).into(), base64 }.into())
        })
        .await
    }
}

/// The pairs of commits between which the loop, a finding's fixes or a round made their changes.
fn spans(
    result: &LoopResult,
    finding: Option<String>,
    round: Option<u32>,
) -> Result<Vec<(Sha, Sha)>> {
    let summary = &result.summary;
    let finding = finding.as_deref().map(finding_id).transpose()?;
    let span = |from: Option<&String>, to: Option<&String>| Sha::parse(from?).zip(Sha::parse(to?));
    if finding.is_none() && round.is_none() {
        return Ok(span(summary.start.as_ref(), summary.head.as_ref()).into_iter().collect());
    }
    let parents = summary.start.iter().chain(result.fixes.iter().map(|fix| &fix.commit));
    let fixes = parents.zip(&result.fixes).filter(|(_, fix)| {
        finding.is_none_or(|id| fix.finding == id.to_string())
            && round.is_none_or(|number| fix.round == number)
    });
    let turns = result.rounds.iter().filter(|turn| Some(turn.number) == round && finding.is_none());
    let spans: Vec<_> = fixes
        .filter_map(|(parent, fix)| span(Some(parent), Some(&fix.commit)))
        .chain(
            turns.filter_map(|round| span(Some(&round.commit), round.turn.as_ref()?.end.as_ref())),
        )
        .collect();
    if spans.is_empty() {
        let hint = format!("`rlctl result {}` lists what it did", summary.id);
        let message = format!("loop {} has no such change", summary.id);
        return Err(Error::new(ErrorKind::NotFound, message).hint(hint));
    }
    Ok(spans)
}
