//! Prepares a fix loop.

use std::collections::BTreeMap;

use rlctl_config::Settings;
use rlctl_engine::{FixPlace, Ledger, LeftOutByCommit, Mode, Sha, State};
use rlctl_protocol::FixOptions;
use rlctl_store::{LedgerHistory, Summary};

use super::context::StartContext;
use super::documents::Documents;
use super::handover::{EarlierLoops, Requests};
use super::pending::PendingLoop;
use super::{RoleAssignments, StartRequest, pull, sarif};
use crate::check::WorkingCheck;
use crate::forge::Forges;
use crate::spec::{FixSettings, KindSettings};
use crate::{Error, Result, caller, in_parallel};

pub(super) fn prepare(
    request: &StartRequest,
    options: &FixOptions,
    requests: Option<Requests>,
) -> Result<PendingLoop> {
    let checkout = caller::git(&request.cwd, &request.env)?.discover(&request.cwd)?;
    let only_requested = requests.is_some();
    let requirements = match &requests {
        Some(requests) if options.context.is_none() => requests.requirements.clone(),
        _ => Documents::new(&request.cwd).read("context", &options.context)?,
    };
    let load = || -> Result<_> {
        let code = pull::find_code(request, &checkout, options.pr)?;
        let context = StartContext::in_repo(request, &checkout, &code)?;
        code.require_change(&checkout, &context.base, &context.diff)?;
        Ok(context)
    };
    let (context, can_commit) = in_parallel(load, || checkout.can_commit());
    let mut context = context?;
    let mode = mode(options, context.settings())?;
    let target = &context.target;
    if mode != Mode::NoFix && !target.uncommitted {
        can_commit?;
    }

    let is_pinned = options.pin == Some(true);
    let follows = options.follow == Some(true);
    let is_on_local_branch = target.branch.is_some() && !target.uncommitted && options.pr.is_none();
    if follows && is_pinned {
        return Err(Error::invalid("`follow` cannot be combined with `pin`"));
    }
    if follows && !is_on_local_branch {
        return Err(Error::invalid("`--follow` works only on the commits of a local branch")
            .hint("switch to a branch, and leave out `--pr` and `--scope working-tree`"));
    }
    let until_green = request.options.until_green;
    if until_green && (follows || mode == Mode::NoFix) {
        return Err(Error::invalid("`until_green` cannot be combined with `follow` or `no_fix`"));
    }
    if request.options.inline && mode != Mode::NoFix {
        return Err(Error::invalid("`--inline` needs `--no-fix`"));
    }
    context.plan.pinned = is_pinned;
    context.plan.only_requested = only_requested;
    context.plan.context = requirements.iter().map(|document| document.path.clone()).collect();

    // A loop that follows its branch has a fixer even with `--no-fix`, for `rlctl fix`.
    let roles_mode = if follows && mode == Mode::NoFix { Mode::Fix } else { mode };
    let roles =
        context.choose_agents(&RoleAssignments::fix_roles(context.settings(), roles_mode))?;
    let kind_settings = KindSettings::Fix(FixSettings {
        mode,
        reviewed_before: Vec::new(),
        left_out_by_commit: LeftOutByCommit::new(),
        catches_up: is_on_local_branch && !is_pinned,
        only_requested,
        real_reviews: 0,
        reads_threads: request.options.reads_threads(),
        until_green,
        reviews_beside_check: WorkingCheck::new(
            request.home.state(),
            &context.target.git_dir,
            context.settings(),
        )
        .is_known(),
    });
    let mut pending = context.into_pending(kind_settings, roles)?;
    pending.spec.requirements = requirements;
    pending.handover.follows = follows;
    pending.handover.requests = requests;
    if request.options.reads_threads() && pending.spec.pull.is_none() {
        let forges = Forges::load(&request.home, &pending.repo, &request.env)?;
        let (_, branch) = forges.pull_request_lookup(&pending.spec)?;
        return Err(Error::invalid(format!("{branch} has no open pull request"))
            .hint("open one first, or name one with `--pr N`"));
    }
    if let Some(files) = &options.findings {
        sarif::import(request, files, &mut pending)?;
    }
    pending.check_publishing(request)
}

fn mode(options: &FixOptions, settings: &Settings) -> Result<Mode> {
    match (options.no_fix == Some(true), options.prove == Some(true)) {
        (true, true) => Err(Error::invalid("`prove` cannot be combined with `no_fix`")),
        (_, true) if !settings.has_check() => {
            Err(Error::invalid("`prove` needs a check, and none is set")
                .hint("name one with `--check`"))
        }
        (_, true) => Ok(Mode::Prove),
        (true, _) => Ok(Mode::NoFix),
        _ => Ok(Mode::Fix),
    }
}

/// The error for a branch that already has the fix loop `other`.
pub(super) fn branch_busy(other: &Summary) -> Error {
    let id = other.id;
    let error = Error::from(rlctl_store::Error::BranchBusy(id));
    match other.status.state {
        State::Paused => error.hint(format!(
            "it is paused: `rlctl resume {id}` continues it, and `rlctl cancel {id}` ends it"
        )),
        State::Done => error.hint(format!(
            "it follows the branch: `rlctl wait {id}` gives its verdict, and `rlctl cancel {id}` ends it"
        )),
        _ => error,
    }
}

/// Takes over the findings, the reviews and the unapplied fixes of the branch's earlier loops.
pub(super) fn inherit(
    pending: &mut PendingLoop,
    history: LedgerHistory,
    earlier: EarlierLoops,
    fresh: bool,
) -> Result<()> {
    let LedgerHistory { mut findings, unapplied, reviewed } = history;
    if let KindSettings::Fix(FixSettings { reviewed_before, left_out_by_commit, .. }) =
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
    let last_head = earlier.latest_fix_loop().map(|summary| summary.head.clone());
    pending.ledger = Ledger::new(findings.clone());
    let fixed_indirectly = pending.take_over(earlier, fresh)?;
    // They are saved with this loop, since they stay fixed only if its fixes are applied.
    for finding in findings.iter_mut().filter(|finding| fixed_indirectly.contains(&finding.id)) {
        finding.round = Some(1);
    }
    let start = &pending.spec.target.start.commit;
    let is_ancestor = |commit: &Sha| pending.repo.is_ancestor(commit, start).unwrap_or(false);
    let is_reverted = |commit: &Sha| {
        let parent = pending.repo.parent_of(commit);
        parent.and_then(|parent| pending.repo.lacks_all_of(&parent, commit, start)).unwrap_or(false)
    };
    pending.ledger = Ledger::inherit(findings, |finding| {
        let commit = finding.commit.as_ref();
        let was_applied = !unapplied.contains(&finding.id) || commit.is_some_and(is_ancestor);
        if fixed_indirectly.contains(&finding.id) {
            FixPlace::OnBranch
        } else if !was_applied {
            FixPlace::NeverApplied
        } else if commit.is_some_and(is_reverted) {
            FixPlace::TakenOff
        } else {
            FixPlace::OnBranch
        }
    });
    let files = pending.ledger.iter().filter_map(|finding| finding.claim.file.as_deref());
    let files: Vec<_> = files.collect();
    if let Some(last_head) = last_head.filter(|_| !files.is_empty()) {
        // If git has discarded that commit, the findings keep their paths.
        let changes = pending.repo.changes(&last_head, start, &files).unwrap_or_default();
        pending.ledger.follow_renamed_files(&changes);
    }
    Ok(())
}
