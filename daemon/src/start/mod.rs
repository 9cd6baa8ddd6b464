//! Starts a loop. Whatever is wrong with the request is refused here, before any spend.

mod amend;
mod context;
mod documents;
mod fix;
mod forecast;
mod handover;
mod ledger;
mod letter_case;
mod pending;
mod project;
mod prompt;
mod publish;
mod pull;
mod request;
mod requested_code;
mod requested_fix;
mod review;
mod roles;
mod sarif;

use std::sync::Arc;

use rlctl_engine::{LeftOut, Limits, count};
use rlctl_git::Base;
use rlctl_protocol::{ErrorKind, FixOptions, Kind, LoopId, ReviewOptions, method};
use rlctl_store::LedgerName;
use serde_json::Value;

pub(crate) use self::amend::{RequestedChanges, amend, prompt_edit};
use self::handover::EarlierLoops;
use self::pending::PendingLoop;
pub(crate) use self::pending::{describe_prompts, describe_settings, requested_findings};
pub use self::project::Project;
pub(crate) use self::prompt::validate_text;
pub use self::request::StartRequest;
pub use self::roles::{RoleAssignments, agent};
use crate::folders::Folders;
use crate::{Daemon, Error, Result, VERSION, blocking, clock};

pub(crate) enum Started {
    New(LoopId),
    /// No loop was started: loop `id` already reviewed this code with these settings. If `comment`
    /// is set, its result is to be posted on the pull request.
    Stored {
        id: LoopId,
        comment: bool,
    },
}

impl Daemon {
    pub async fn start(self: &Arc<Self>, request: method::Start<Value>) -> Result<Started> {
        let request_id = request.request_id.clone();
        if let Some(id) = self.loop_for_request_id(&request_id).await? {
            return Ok(Started::New(id));
        }
        match self.start_new(request).await {
            // Two identical requests can race, and the later one then finds a loop on the branch.
            Err(error) => {
                self.loop_for_request_id(&request_id).await?.map(Started::New).ok_or(error)
            }
            started => started,
        }
    }

    /// Starts a review of the change from `base`, unless the same review is stored or under way, or
    /// no part of the change can be shown to a reviewer. Also returns the files that are left out.
    pub async fn find_or_start_review(
        self: &Arc<Self>,
        request: StartRequest,
        options: ReviewOptions,
        base: Base,
    ) -> Result<(Option<LoopId>, Vec<LeftOut>)> {
        let mut pending = blocking(move || review::prepare(&request, &options, Some(base))).await?;
        let left_out = pending.diff.left_out.clone();
        if pending.diff.is_empty() {
            return Ok((None, left_out));
        }
        self.add_dismissed(&mut pending).await?;
        let ledger = pending.spec.target.ledger();
        let digest = pending.digest()?;
        pending.digest = Some(digest.clone());
        let id = match self.db.read(move |store| store.review_of(&ledger, &digest)).await? {
            Some(id) => id,
            None => self.launch(pending).await?,
        };
        Ok((Some(id), left_out))
    }

    pub async fn rounds_left_today(&self, ledger: &LedgerName, limits: &Limits) -> Result<u32> {
        let ledger = ledger.clone();
        let used =
            self.db.read(move |store| store.rounds_since(&ledger, clock::start_of_today())).await?;
        Ok(limits.daily_rounds_per_branch.saturating_sub(used))
    }

    async fn loop_for_request_id(&self, request_id: &Option<String>) -> Result<Option<LoopId>> {
        let Some(request_id) = request_id.clone() else { return Ok(None) };
        self.db.read(move |store| store.loop_of_request(&request_id)).await
    }

    async fn start_new(self: &Arc<Self>, call: method::Start<Value>) -> Result<Started> {
        let pending = match call.kind.clone().unwrap_or(Kind::Fix) {
            Kind::Fix => {
                let (request, options) = StartRequest::parse(&self.home, call)?;
                return self.start_fix(request, options, None).await;
            }
            Kind::Review => {
                let (request, options) = StartRequest::parse(&self.home, call)?;
                let mut pending =
                    blocking(move || review::prepare(&request, &options, None)).await?;
                self.add_dismissed(&mut pending).await?;
                pending
            }
            kind @ (Kind::Until | Kind::Every | Kind::Queue) => {
                let (request, options) = StartRequest::parse(&self.home, call)?;
                let pending = blocking(move || prompt::prepare(&request, &kind, &options)).await?;
                if pending.plan.in_place.is_some() {
                    self.require_free_folder(pending.spec.target.checkout.to_string_lossy().into())
                        .await?;
                }
                pending
            }
            kind => {
                let message = format!(
                    "this daemon, version {VERSION}, has no loops of kind {:?}",
                    kind.as_str()
                );
                return Err(Error::new(ErrorKind::IncompatibleRuntime, message)
                    .hint("the kinds are: fix, review, until, every, queue"));
            }
        };
        self.launch(pending).await.map(Started::New)
    }

    /// With `requests`, the loop fixes only the findings that the user named to `rlctl fix`.
    async fn start_fix(
        self: &Arc<Self>,
        request: StartRequest,
        options: FixOptions,
        requests: Option<handover::Requests>,
    ) -> Result<Started> {
        let fresh = options.fresh == Some(true);
        let has_other_input = options.findings.is_some() || request.options.reads_threads();
        let has_reusable_verdict = options.no_fix == Some(true)
            && options.follow != Some(true)
            && !has_other_input
            && !request.options.inline;

        let mut pending = blocking(move || fix::prepare(&request, &options, requests)).await?;

        self.update_ledger(&pending).await?;
        if has_reusable_verdict {
            pending.digest = Some(pending.digest()?);
        }
        let sought = pending.digest.clone().filter(|_| !fresh);
        let name = pending.spec.target.ledger();
        let ledger = name.clone();
        let live = self
            .db
            .read(move |store| store.live_loop(&ledger)?.map(|id| store.summary(id)).transpose());
        if let Some(other) = live.await? {
            return Err(fix::branch_busy(&other));
        }
        let ledger = name.clone();
        let (history, earlier, stored) = self
            .db
            .read(move |store| {
                let stored =
                    sought.map(|digest| store.stored_verdict(&ledger, &digest)).transpose()?;
                Ok((
                    store.ledger_history(&ledger)?,
                    EarlierLoops::read(store, &ledger)?,
                    stored.flatten(),
                ))
            })
            .await?;
        // Only the branch's latest loop may write its comment.
        let comment = pending.spec.settings.comment;
        let latest = earlier.latest_fix_loop().map(|summary| summary.id);
        if let Some(id) = stored.filter(|_| !comment || stored == latest) {
            return Ok(Started::Stored { id, comment });
        }
        let limits = &pending.spec.settings.limits;
        let rounds_left = self.rounds_left_today(&name, limits).await?;
        if rounds_left == 0 {
            let rounds = count(limits.daily_rounds_per_branch as usize, "round");
            return Err(used_up(
                &format!("this branch has had {rounds} today"),
                "daily_rounds_per_branch",
            ));
        }
        let inherit = move || {
            fix::inherit(&mut pending, history, earlier, fresh)?;
            Ok(PendingLoop { rounds_left, ..pending })
        };
        self.launch(blocking(inherit).await?).await.map(Started::New)
    }

    /// Fails if a loop is working in the folder, since each would take the other's edits for its
    /// own.
    async fn require_free_folder(&self, folder: String) -> Result<()> {
        let Some(other) = self.db.read(move |store| store.loop_in_place(&folder)).await? else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::BranchBusy, format!("loop {other} already works in this folder"))
            .hint(format!("wait for it, or end it with `rlctl cancel {other}`")))
    }

    async fn launch(self: &Arc<Self>, mut pending: PendingLoop) -> Result<LoopId> {
        let spent = self.db.read(|store| store.spent_since(clock::start_of_today())).await?;
        if spent >= pending.spec.settings.limits.daily_cost {
            return Err(used_up(&format!("today's loops have spent {spent}"), "daily_cost"));
        }
        let pending = self.db.read(move |store| pending.forecast(store).map(|()| pending)).await?;
        let repo = pending.repo.clone();
        let folders = Folders::new(&self.home, &pending.spec.uuid);
        let create = async {
            let folders = folders.clone();
            let (new, change) = blocking(move || pending.save(&folders)).await?;
            self.db.create(new, change).await
        };
        let created = create.await;
        if let Ok(id) = created {
            tracing::info!(id, "started");
            self.wake(id);
        } else {
            // The loop was not stored, so delete what was made for it. `gc` finds refs through the
            // database, and would never remove this loop's.
            std::fs::remove_file(folders.environment()).ok();
            blocking(move || Ok(repo.delete_refs(&folders.refs())?)).await.ok();
        }
        created
    }
}

fn used_up(what: &str, key: &str) -> Error {
    let hint = format!("raise `limits.{key}` in your config, or wait until tomorrow");
    Error::new(ErrorKind::DailyLimit, format!("{what}, so `limits.{key}` has been reached"))
        .hint(hint)
}
