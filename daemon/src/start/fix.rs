//! Drafts a fix loop.

use std::collections::BTreeMap;
use std::path::Path;

use rlctl_config::Settings;
use rlctl_engine::{FindingStatus, Ledger, LeftOutByCommit, Mode, Sha};
use rlctl_protocol::{Env, FixOptions, Home, State};
use rlctl_store::{LedgerHistory, Summary};

use super::draft::{self, Draft, Ground};
use super::{Cast, pull};
use crate::spec::Purpose;
use crate::{Error, Result, in_parallel};

pub(super) fn draft(home: &Home, cwd: &Path, env: Env, options: &FixOptions) -> Result<Draft> {
    let checkout = draft::git(cwd, &env)?.discover(cwd)?;
    let survey = || -> Result<_> {
        let (subject, pull) = pull::subject(home, &checkout, &env, options)?;
        Ok((Ground::of_subject(home, cwd, &checkout, subject, options)?, pull))
    };
    let (found, can_commit) = in_parallel(survey, || checkout.can_commit());
    let (mut ground, pull) = found?;
    let pull = pull.map(|found| found.inform(&mut ground));
    ground.require_change(Some(&checkout))?;
    let mode = mode(options, &ground.settings)?;
    if mode != Mode::NoFix && !ground.target.uncommitted {
        can_commit?;
    }
    let cast = Cast::new(&ground.settings, options, mode, &env, ground.agent_settings(&env)?)?;
    let purpose =
        Purpose::Fix { mode, reviewed_before: Vec::new(), unseen: LeftOutByCommit::new() };
    let mut draft = ground.into_draft(env, purpose, cast, options.focus.clone())?;
    draft.spec.pull = pull;
    draft.settle_sharing(home, options.deliver.is_some(), options.comment.is_some())
}

fn mode(options: &FixOptions, settings: &Settings) -> Result<Mode> {
    match (options.no_fix == Some(true), options.prove == Some(true)) {
        (true, true) => Err(Error::invalid("`prove` is about fixes, and `no_fix` makes none")),
        (_, true) if settings.check.is_none() => {
            Err(Error::invalid("`prove` needs a check that can fail")
                .hint("name one with `--check`".to_owned()))
        }
        (_, true) => Ok(Mode::Prove),
        (true, _) => Ok(Mode::NoFix),
        _ => Ok(Mode::Fix),
    }
}

/// Points to what the branch's `earlier` loops still need from the user.
pub(super) fn heed(draft: &mut Draft, earlier: &[Summary]) -> Result<()> {
    if let Some(id) = earlier.iter().find(|it| it.wire.state == State::Paused).map(|it| it.wire.id)
    {
        let hint = format!(
            "it is paused: `rlctl resume {id}` continues it, and `rlctl cancel {id}` ends it"
        );
        return Err(Error::from(rlctl_store::Error::BranchBusy(id)).hint(hint));
    }
    let start = Some(&draft.spec.target.start.tree);
    let waits = |it: &&Summary| it.trees[0].as_ref() == start && it.trees[1].as_ref() != start;
    if let Some(id) = earlier.iter().find(waits).map(|it| it.wire.id) {
        draft.plan.warnings.push(format!(
            "loop {id} has fixes for this very code that are not applied, and this loop starts \
             without them; `rlctl apply {id}` takes them"
        ));
    }
    Ok(())
}

/// Takes over what the branch's earlier loops know. A finding whose fix never reached the branch,
/// or was taken off it again, is not fixed there.
pub(super) fn inherit(draft: &mut Draft, history: LedgerHistory) -> Ledger {
    let LedgerHistory { mut findings, unapplied, reviewed } = history;
    if let Purpose::Fix { reviewed_before, unseen, .. } = &mut draft.spec.purpose {
        // A round that began at a later base saw only a part of this change.
        let (base, mut covers) = (&draft.spec.target.base.commit, BTreeMap::new());
        let whole = reviewed.into_iter().rev().filter(|round| {
            let is_older = || draft.repo.is_ancestor(&round.base, base).unwrap_or(false);
            *covers.entry(round.base.clone()).or_insert_with(is_older)
        });
        for round in whole.take(draft.spec.settings.policy.strict_after.max(1) as usize) {
            reviewed_before.insert(0, round.commit.clone());
            unseen.entry(round.commit).or_default().extend(round.left_out);
        }
    }
    let start = &draft.spec.target.start.commit;
    let is_ancestor = |commit: &Sha| draft.repo.is_ancestor(commit, start).unwrap_or(false);
    let is_taken_back = |commit: &Sha| {
        let parent = draft.repo.parent_of(commit);
        parent.and_then(|parent| draft.repo.lacks_all_of(&parent, commit, start)).unwrap_or(false)
    };
    for finding in &mut findings {
        let commit = finding.commit.as_ref();
        let was_applied = !unapplied.contains(&finding.id) || commit.is_some_and(is_ancestor);
        if was_applied && !commit.is_some_and(is_taken_back) {
            continue;
        }
        finding.remainder = None;
        if matches!(finding.status, FindingStatus::Fixed | FindingStatus::FixedIndirectly) {
            finding.status = FindingStatus::Open;
            finding.commit = None;
            finding.reason = "an earlier loop's fix for it is not on the branch".into();
        }
    }
    Ledger::new(findings)
}
