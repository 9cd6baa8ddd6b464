//! Makes sure that a new loop or review gets the ledger of its own branch.

use rlctl_engine::{Finding, FindingStatus, State, clip};
use rlctl_git::{Continuity, Repo, Span};
use rlctl_protocol::Kind;
use rlctl_store::{Filter, Summary};
use serde_json::json;

use super::pending::PendingLoop;
use crate::spec::KindSettings;
use crate::{Daemon, Result, blocking, branch};

/// How many dismissed findings a one-shot reviewer is shown.
const MAX_DISMISSED: usize = 50;

impl Daemon {
    /// Follows renames of the branch, and retires the loops of an unrelated branch that had its name.
    pub(super) async fn update_ledger(&self, pending: &PendingLoop) -> Result<()> {
        let target = &pending.spec.target;
        let Some(name) = &target.branch else { return Ok(()) };
        branch::follow_renames(&self.db, pending.repo.clone(), &target.repo).await?;
        for kind in [Kind::Review, Kind::Fix] {
            let filter = Filter {
                ledger: Some(target.ledger()),
                kinds: Some(vec![kind]),
                limit: 1,
                ..Filter::default()
            };
            let last = self.db.read(move |store| store.list(&filter)).await?.pop();
            let Some(last) =
                last.filter(|last| last.status.state == State::Done && !last.is_following)
            else {
                continue;
            };
            let id = last.id;
            let new = NewWork {
                repo: pending.repo.clone(),
                branch: name.clone(),
                span: Span { base: target.base.commit.clone(), tip: target.start.commit.clone() },
                is_uncommitted: target.uncommitted,
                pull: pending.spec.pull.as_ref().map(|pull| pull.number),
            };
            // If git cannot tell, the ledger stays.
            if !blocking(move || Ok(new.continues(&last).unwrap_or(true))).await? {
                let ledger = target.ledger();
                self.db.write(move |store| store.retire_loops(&ledger, id)).await?;
            }
        }
        Ok(())
    }

    /// Gives a one-shot review the findings that the user has dismissed on its branch.
    pub(super) async fn add_dismissed(&self, pending: &mut PendingLoop) -> Result<()> {
        self.update_ledger(pending).await?;
        let ledger = pending.spec.target.ledger();
        let read = self.db.read(move |store| {
            let on_reviews = store.dismissed_on_reviews(&ledger, None)?.into_iter();
            let mut findings = store.ledger_history(&ledger)?.findings;
            // A fix loop has the last word on those that it has taken over.
            let is_new = |finding: &Finding| {
                findings.iter().all(|known| known.claim.title != finding.claim.title)
            };
            let others: Vec<_> = on_reviews.map(|(_, finding)| finding).filter(is_new).collect();
            findings.retain(|finding| finding.status == FindingStatus::Dismissed);
            Ok([findings, others].concat())
        });
        let findings = read.await?;
        let line = |Finding { claim, reason, .. }: &Finding| {
            json!({"file": claim.file, "line": claim.line, "title": claim.title, "reason": clip(reason, 1000)})
                .to_string()
        };
        let latest = &findings[findings.len().saturating_sub(MAX_DISMISSED)..];
        if let KindSettings::Review(request) = &mut pending.spec.kind_settings {
            request.dismissed = latest.iter().map(line).collect::<Vec<_>>().join("\n");
        }
        Ok(())
    }
}

/// The code that a new loop is about.
struct NewWork {
    repo: Repo,
    branch: String,
    span: Span,
    is_uncommitted: bool,
    pull: Option<u64>,
}

impl NewWork {
    /// Whether it continues the work that the `earlier` loop was about.
    fn continues(&self, earlier: &Summary) -> Result<bool> {
        let earlier_pull = earlier.plan.pull_request.as_ref().map(|pull| pull.number);
        if earlier.start == self.span.tip || (self.pull.is_some() && self.pull == earlier_pull) {
            return Ok(true);
        }
        let mut old = Span { base: earlier.base.clone(), tip: earlier.start.clone() };
        let mut new = self.span.clone();
        // A snapshot of uncommitted work is on no branch, but its parent is.
        if earlier.plan.scope != Some(rlctl_protocol::Scope::Branch) {
            old.tip = self.repo.parent_of(&old.tip)?;
        }
        if self.is_uncommitted {
            new = Span { base: old.base.clone(), tip: self.repo.parent_of(&new.tip)? };
        }
        if self.repo.continuity(&self.branch, &old, &new)? == Continuity::SameWork {
            return Ok(true);
        }
        // The default branch is one line of work for good.
        let base_name = earlier.plan.base.as_deref().unwrap_or_default();
        Ok(self.repo.all_branches()?.is_own_upstream(&self.branch, base_name))
    }
}
