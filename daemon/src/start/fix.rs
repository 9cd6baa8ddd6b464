//! Prepares a fix loop.

use std::collections::BTreeMap;

use rlctl_config::Settings;
use rlctl_engine::{Ledger, LeftOutByCommit, Mode, Sha, State};
use rlctl_protocol::FixOptions;
use rlctl_store::{LedgerHistory, Summary};

use super::context::StartContext;
use super::pending::PendingLoop;
use super::{RoleAssignments, StartRequest, pull};
use crate::spec::KindSettings;
use crate::{Error, Result, caller, in_parallel};

pub(super) fn prepare(request: &StartRequest, options: &FixOptions) -> Result<PendingLoop> {
    let checkout = caller::git(&request.cwd, &request.env)?.discover(&request.cwd)?;
    let load = || -> Result<_> {
        let code = pull::find_code(request, &checkout, options.pr)?;
        let context = StartContext::in_repo(request, &checkout, &code)?;
        code.require_change(&checkout, &context.base, &context.diff)?;
        Ok(context)
    };
    let (context, can_commit) = in_parallel(load, || checkout.can_commit());
    let context = context?;
    let mode = mode(options, context.settings())?;
    if mode != Mode::NoFix && !context.target.uncommitted {
        can_commit?;
    }
    let roles = context.choose_agents(&RoleAssignments::fix_roles(context.settings(), mode))?;
    let kind_settings = KindSettings::Fix {
        mode,
        reviewed_before: Vec::new(),
        left_out_by_commit: LeftOutByCommit::new(),
    };
    context.into_pending(kind_settings, roles)?.check_publishing(request)
}

fn mode(options: &FixOptions, settings: &Settings) -> Result<Mode> {
    match (options.no_fix == Some(true), options.prove == Some(true)) {
        (true, true) => Err(Error::invalid("`prove` cannot be combined with `no_fix`")),
        (_, true) if settings.check.is_none() => {
            Err(Error::invalid("`prove` needs a check, and none is set")
                .hint("name one with `--check`"))
        }
        (_, true) => Ok(Mode::Prove),
        (true, _) => Ok(Mode::NoFix),
        _ => Ok(Mode::Fix),
    }
}

/// Fails if an `earlier` loop of the branch is paused, and warns if one has unapplied fixes.
pub(super) fn check_earlier_loops(pending: &mut PendingLoop, earlier: &[Summary]) -> Result<()> {
    if let Some(id) = earlier
        .iter()
        .find(|summary| summary.status.state == State::Paused)
        .map(|summary| summary.id)
    {
        let hint = format!(
            "it is paused: `rlctl resume {id}` continues it, and `rlctl cancel {id}` ends it"
        );
        return Err(Error::from(rlctl_store::Error::BranchBusy(id)).hint(hint));
    }
    let start = &pending.spec.target.start.tree;
    let is_unapplied =
        |summary: &&Summary| summary.start_tree == *start && summary.head_tree != *start;
    if let Some(id) = earlier.iter().find(is_unapplied).map(|summary| summary.id) {
        pending.plan.warnings.push(format!(
            "loop {id} has unapplied fixes for the same code, and this loop starts \
             without them; `rlctl apply {id}` applies them"
        ));
    }
    Ok(())
}

/// Takes over the findings of the branch's earlier loops, and the commits that they reviewed.
pub(super) fn inherit(pending: &mut PendingLoop, history: LedgerHistory) -> Ledger {
    let LedgerHistory { findings, unapplied, reviewed } = history;
    if let KindSettings::Fix { reviewed_before, left_out_by_commit, .. } =
        &mut pending.spec.kind_settings
    {
        // Count only the earlier rounds whose base is this loop's base or an ancestor of it. The
        // others reviewed only part of this change.
        let base = &pending.spec.target.base.commit;
        let mut is_base_covered = BTreeMap::new();
        let rounds_of_whole_change = reviewed.into_iter().rev().filter(|round| {
            let is_older = || pending.repo.is_ancestor(&round.base, base).unwrap_or(false);
            *is_base_covered.entry(round.base.clone()).or_insert_with(is_older)
        });
        for round in
            rounds_of_whole_change.take(pending.spec.settings.policy.strict_after.max(1) as usize)
        {
            reviewed_before.insert(0, round.commit.clone());
            left_out_by_commit.entry(round.commit).or_default().extend(round.left_out);
        }
    }
    let start = &pending.spec.target.start.commit;
    let is_ancestor = |commit: &Sha| pending.repo.is_ancestor(commit, start).unwrap_or(false);
    let is_reverted = |commit: &Sha| {
        let parent = pending.repo.parent_of(commit);
        parent.and_then(|parent| pending.repo.lacks_all_of(&parent, commit, start)).unwrap_or(false)
    };
    Ledger::inherit(findings, |finding| {
        let commit = finding.commit.as_ref();
        let was_applied = !unapplied.contains(&finding.id) || commit.is_some_and(is_ancestor);
        was_applied && !commit.is_some_and(is_reverted)
    })
}
