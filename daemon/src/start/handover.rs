//! What a new fix loop takes over from the earlier loops and reviews of its branch, so that it
//! does not pay for the same work again.

use rlctl_agents::Document;
use rlctl_engine::{
    CatchUp, ExternalReport, FindingId, FindingStatus, FixRequest, History, Loop, Mode, MoveResult,
    Note, Outcome, OutsideFinding, Refusal, ReviewedCommit, Role, Sha,
};
use rlctl_protocol::{Kind, LoopId, Reuse, Seat};
use rlctl_store::{Filter, LedgerName, Store, Summary};

use super::pending::PendingLoop;
use crate::catch_up::{EarlierFix, EarlierWork, FixDelivery, NewTip};
use crate::diff::Diff;
use crate::error::refused;
use crate::spec::{KindSettings, Spec};
use crate::{Result, outside};

/// How many of the branch's latest fix loops are looked at.
const RECENT_FIX_LOOPS: u32 = 5;

#[derive(Debug, Default)]
pub(super) struct Handover {
    pub catch_up: Option<CatchUp>,
    /// The loop whose unapplied fixes have all been taken over.
    pub replaces: Option<LoopId>,
    /// For the forecast, in the order of [`CatchUp::reviewed`].
    pub unreviewed_parts: Vec<UnreviewedParts>,
    pub follows: bool,
    pub requests: Option<Requests>,
    /// From `--findings`.
    pub reports: Vec<ExternalReport>,
    findings: Vec<OutsideFinding>,
    /// Each with the user's reason.
    dismissals: Vec<(OutsideFinding, String)>,
    note: Option<Note>,
}

/// What `rlctl fix` asks of a new loop.
#[derive(Debug)]
pub(super) struct Requests {
    /// The loop that the user took the findings from.
    pub source: Option<LoopId>,
    pub findings: Vec<FixRequest>,
    /// That loop's copies of its `--context` files.
    pub requirements: Vec<Document>,
}

/// The sizes of the diff's parts that are new since a commit which has had `earlier_reviews`.
#[derive(Debug)]
pub(super) struct UnreviewedParts {
    pub earlier_reviews: u32,
    pub bytes: Vec<u64>,
}

pub(super) struct EarlierLoop {
    pub summary: Summary,
    pub spec: Spec,
    pub history: History,
}

/// What the store has of a branch's recent work.
pub(super) struct EarlierLoops {
    /// Newest first.
    fix_loops: Vec<EarlierLoop>,
    /// The latest one-shot review, unless a fix loop has started since.
    review: Option<EarlierLoop>,
    /// The findings of one-shot reviews that were dismissed since the last fix loop started, each
    /// with the commit that was reviewed.
    dismissed: Vec<(Sha, rlctl_engine::Finding)>,
}

impl EarlierLoop {
    pub fn read(store: &Store, summary: Summary) -> rlctl_store::Result<Self> {
        let spec = serde_json::from_str(&store.spec(summary.id)?)?;
        Ok(Self { history: store.history(summary.id)?, spec, summary })
    }

    fn is_review_only(&self) -> bool {
        self.spec.fix_settings().is_some_and(|fix| fix.mode == Mode::NoFix)
            && self.history.fixes.is_empty()
    }

    /// The commits that it has reviewed, or knows to be reviewed.
    fn reviewed(&self) -> Vec<(Sha, ReviewedCommit)> {
        let mut reviewed = EarlierWork::of(&self.history, &self.summary.base).reviewed;
        if let Some(fix) = self.spec.fix_settings().filter(|fix| fix.only_requested) {
            reviewed
                .iter_mut()
                .for_each(|(_, known)| known.reviews = known.reviews.min(fix.real_reviews));
        }
        reviewed.retain(|(_, known)| known.reviews > 0);
        reviewed
    }
}

impl EarlierLoops {
    pub fn latest_fix_loop(&self) -> Option<&Summary> {
        self.fix_loops.first().map(|earlier| &earlier.summary)
    }

    pub fn read(store: &Store, ledger: &LedgerName) -> rlctl_store::Result<Self> {
        let latest = |kind, limit| {
            let ledger = Some(ledger.clone());
            store.list(&Filter { ledger, kinds: Some(vec![kind]), limit, ..Filter::default() })
        };
        let fix_loops = latest(Kind::Fix, RECENT_FIX_LOOPS)?;
        let last_fix_loop = fix_loops.first().map(|summary| summary.id);
        let review =
            latest(Kind::Review, 1)?.pop().filter(|review| Some(review.id) > last_fix_loop);
        let mut dismissed = Vec::new();
        for (review, finding) in store.dismissed_on_reviews(ledger, last_fix_loop)? {
            dismissed.push((store.summary(review)?.head, finding));
        }
        let read = |summary| EarlierLoop::read(store, summary);
        Ok(Self {
            fix_loops: fix_loops.into_iter().map(read).collect::<rlctl_store::Result<_>>()?,
            review: review.map(read).transpose()?,
            dismissed,
        })
    }
}

impl PendingLoop {
    /// Works out the [`Handover`]. With `fresh`, no earlier review counts.
    ///
    /// Returns the findings that were fixed only by fixes that the loop has taken over.
    pub(super) fn take_over(
        &mut self,
        earlier: EarlierLoops,
        fresh: bool,
    ) -> Result<Vec<FindingId>> {
        let EarlierLoops { fix_loops, review, dismissed } = earlier;
        let mut work = EarlierWork::default();
        let has_reusable_reviews =
            |earlier: &&EarlierLoop| !fresh && self.counts_reviews_of(earlier);
        let reusable: Vec<_> =
            fix_loops.iter().rev().chain(&review).filter(has_reusable_reviews).collect();
        work.reviewed = reusable.iter().flat_map(|earlier| earlier.reviewed()).collect();
        let source = fix_loops.iter().find(|earlier| !earlier.is_review_only());
        let source = source.filter(|source| !source.summary.is_discarded);
        let unapplied = source.map(unapplied_fixes).unwrap_or_default();
        let unapplied_count = unapplied.len();
        if let Some(source) = source {
            work.fixes = self.usable_fixes(source, unapplied)?;
        }

        let mut catch_up = None;
        if !work.fixes.is_empty() || !work.reviewed.is_empty() || self.handover.requests.is_some() {
            catch_up = Some(self.move_work(work)?);
        }
        let moved = catch_up.iter().flat_map(|catch_up| &catch_up.fixes);
        let moved: Vec<_> = moved
            .filter(|fix| fix.result != MoveResult::Conflict)
            .map(|fix| fix.fix.finding)
            .collect();
        let has_reused_reviews =
            catch_up.as_ref().is_some_and(|catch_up| !catch_up.reviewed.is_empty());

        // Reviews that are not repeated cannot report their findings again.
        if let Some(last) = reusable.last().filter(|_| has_reused_reviews) {
            self.handover.findings = self.findings_to_import(last);
        }
        for (commit, finding) in dismissed {
            let why = finding.reason.clone();
            self.handover
                .dismissals
                .push((outside::from_review(&self.repo, &commit, finding), why));
        }
        if let Some(catch_up) = &mut catch_up {
            self.describe_reuse(catch_up, source.map(|source| source.summary.id), &moved)?;
            self.assume_reviewed_if_only_requested(catch_up);
        }
        self.handover.catch_up = catch_up;

        let Some(source) = source else { return Ok(Vec::new()) };
        let id = source.summary.id;
        let is_same_code = source.summary.start_tree == self.spec.target.start.tree;
        if moved.is_empty() && is_same_code && source.summary.has_changes() {
            self.plan.warnings.push(format!(
                "loop {id} has unapplied fixes for the same code, and this loop starts without \
                 them; `rlctl apply {id}` applies them"
            ));
        }
        if unapplied_count == 0 || moved.len() < unapplied_count {
            return Ok(Vec::new());
        }
        self.handover.replaces = Some(id);
        let indirect = source
            .history
            .ledger
            .iter()
            .filter(|found| found.status == FindingStatus::FixedIndirectly);
        Ok(indirect.map(|finding| finding.id).collect())
    }

    /// Whether the earlier loop's reviewers were the same, and were asked the same.
    fn counts_reviews_of(&self, earlier: &EarlierLoop) -> bool {
        let new = &self.spec;
        let old = &earlier.spec;
        let is_same_task = new.guidelines == old.guidelines
            && new.conventions == old.conventions
            && new.focus == old.focus
            && new.requirements == old.requirements
            && new.settings.exclude == old.settings.exclude
            && new.settings.review.prompt == old.settings.review.prompt;
        let reviewers = new.seats(Role::Review);
        let is_same_agent = |seat: &Seat| {
            let command = |spec: &Spec| {
                spec.agents.get(&seat.agent).map(|agent| (agent.kind, agent.args.clone()))
            };
            command(new) == command(old)
        };
        let is_same_review = match &old.kind_settings {
            KindSettings::Fix(_) => {
                reviewers == old.seats(Role::Review)
                    && new.backups.get(&Role::Review) == old.backups.get(&Role::Review)
                    && new.settings.policy == old.settings.policy
            }
            // A one-shot review has another default threshold, so its findings are judged anew.
            KindSettings::Review(request) => {
                let attempts = earlier
                    .history
                    .review_record
                    .as_ref()
                    .map_or(0, |record| record.attempts.len());
                let answered_by = old.seats(Role::Review).get(attempts.saturating_sub(1));
                matches!(
                    earlier.summary.status.outcome,
                    Some(Outcome::Approved | Outcome::ChangesRequested)
                ) && !request.counter
                    && request.artifacts.is_empty()
                    && new.settings.policy.maturity == old.settings.policy.maturity
                    && new.settings.policy.category_block_on
                        == old.settings.policy.category_block_on
                    && answered_by.is_some_and(|seat| reviewers == std::slice::from_ref(seat))
            }
            KindSettings::Prompt(_) => false,
        };
        is_same_task && is_same_review && reviewers.iter().all(is_same_agent)
    }

    /// Those of the `source` loop's fixes that this loop could have made itself.
    fn usable_fixes(
        &self,
        source: &EarlierLoop,
        fixes: Vec<EarlierFix>,
    ) -> Result<Vec<EarlierFix>> {
        let new = &self.spec;
        let old = &source.spec;
        let mode = new.fix_settings().map_or(Mode::NoFix, |fix| fix.mode);
        let protects_more =
            new.settings.protect.iter().any(|glob| !old.settings.protect.contains(glob));
        // The fixes of uncommitted work lack the user's identity, and have passed no commit hook.
        if mode == Mode::NoFix
            || protects_more
            || (old.target.uncommitted && !new.target.uncommitted)
        {
            return Ok(Vec::new());
        }
        let mut usable = Vec::new();
        for mut earlier in fixes {
            let finding = self.ledger.get(earlier.fix.finding);
            let is_wanted = finding.is_some_and(|found| found.status != FindingStatus::Dismissed);
            let is_proven_enough = earlier.fix.proven || mode != Mode::Prove;
            if is_wanted
                && is_proven_enough
                && self.repo.has_commit(&earlier.fix.revision.commit)?
            {
                earlier.fix.round = 0;
                usable.push(earlier);
            }
        }
        Ok(usable)
    }

    fn move_work(&self, work: EarlierWork) -> Result<CatchUp> {
        let target = &self.spec.target;
        let repo =
            self.repo.clone().with_commit_settings_of(&target.checkout, target.branch.as_deref());
        let tip = NewTip {
            repo: &repo,
            settings: &self.spec.settings,
            base: &target.base,
            start: &target.start,
            commits: &self.commits,
        };
        let mut catch_up = tip.receive(work)?;
        // The ledger already accounts for the fixes that have reached the branch.
        catch_up
            .fixes
            .retain(|fix| matches!(fix.result, MoveResult::Moved(_) | MoveResult::Conflict));
        Ok(catch_up)
    }

    /// The findings of the last reused review that are not in the ledger, or that the ledger has
    /// only as suggestions because their loop could fix nothing.
    fn findings_to_import(&self, last: &EarlierLoop) -> Vec<OutsideFinding> {
        let is_to_import = |status: FindingStatus| match last.summary.kind {
            Kind::Review => true,
            _ => last.is_review_only() && status == FindingStatus::Suggestion,
        };
        let findings = last.history.ledger.iter().filter(|finding| is_to_import(finding.status));
        findings
            .map(|finding| outside::from_review(&self.repo, &last.summary.head, finding.clone()))
            .collect()
    }

    fn describe_reuse(
        &mut self,
        catch_up: &CatchUp,
        source: Option<LoopId>,
        moved: &[FindingId],
    ) -> Result<()> {
        let head = &catch_up.head().commit;
        let mut reuse = Reuse::default();
        for ReviewedCommit { commit, reviews } in &catch_up.reviewed {
            let new_part = Diff::new(
                &self.repo,
                &catch_up.base.commit,
                commit,
                head,
                &self.spec.settings.exclude,
            )?;
            let parts =
                UnreviewedParts { earlier_reviews: *reviews, bytes: new_part.part_bytes(None) };
            self.handover.unreviewed_parts.push(parts);
            if commit == head {
                reuse.reviews = *reviews;
            } else {
                reuse.is_partly_reviewed = true;
            }
        }
        let mut findings = moved.to_vec();
        findings.sort();
        findings.dedup();
        if let Some(from_loop) = source.filter(|_| !findings.is_empty()) {
            reuse.fixes_from = Some(from_loop);
            reuse.fixes = findings.iter().map(ToString::to_string).collect();
            self.handover.note = Some(Note::FixesTakenOver { from_loop, findings });
        }
        self.plan.reuse = (reuse != Reuse::default()).then_some(reuse);
        Ok(())
    }

    /// `rlctl fix` reviews its own fixes and not the branch, so it takes the branch as reviewed.
    fn assume_reviewed_if_only_requested(&mut self, catch_up: &mut CatchUp) {
        let KindSettings::Fix(fix) = &mut self.spec.kind_settings else { return };
        if !fix.only_requested {
            return;
        }
        let reviewed_fixes = catch_up.fixes.iter().filter(|fix| fix.was_reviewed);
        let mut last_reviewed = reviewed_fixes.filter_map(|fix| match &fix.result {
            MoveResult::Moved(revision) => Some(revision),
            _ => None,
        });
        let commit = last_reviewed.next_back().unwrap_or(&catch_up.start).commit.clone();
        let real = catch_up.reviewed.iter().find(|known| known.commit == commit);
        fix.real_reviews = real.map_or(0, |known| known.reviews);
        let reviews = self.spec.settings.limits.reviews_needed();
        catch_up.reviewed = vec![ReviewedCommit { commit, reviews }];
        self.handover.unreviewed_parts =
            vec![UnreviewedParts { earlier_reviews: reviews, bytes: Vec::new() }];
    }
}

fn unapplied_fixes(earlier: &EarlierLoop) -> Vec<EarlierFix> {
    let mut fixes = EarlierWork::of(&earlier.history, &earlier.summary.base).fixes;
    fixes.retain(|fix| fix.delivery == FixDelivery::NotApplied);
    fixes
}

impl Handover {
    pub fn give_to(self, engine: &mut Loop) -> Result<()> {
        let source =
            self.requests.as_ref().and_then(|requests| requests.source).unwrap_or_default();
        self.try_giving_to(engine).map_err(|refusal| refused("fix a finding of", source, refusal))
    }

    fn try_giving_to(self, engine: &mut Loop) -> Result<(), Refusal> {
        if let Some(catch_up) = self.catch_up {
            engine.take_over(catch_up)?;
        }
        if !self.findings.is_empty() {
            engine.import_findings(self.findings)?;
        }
        for (finding, why) in self.dismissals {
            // This is refused if the loop has taken over a fix for it, which `drop` removes.
            engine.dismiss_outside(finding, &why).ok();
        }
        if !self.reports.is_empty() {
            engine.import_reports(self.reports)?;
        }
        self.note.into_iter().for_each(|note| engine.note(note));
        self.requests.map_or(Ok(()), |requests| engine.request_fixes(requests.findings, false))
    }
}
