//! Starts a loop. Whatever is wrong with the request is refused here, before any spend.

mod amend;
mod cast;
mod draft;
mod fix;
mod forecast;
mod project;
mod prompt;
mod pull;
mod review;
mod route;
mod target;

use std::path::PathBuf;
use std::sync::Arc;

use rlctl_engine::{Ledger, LeftOut, Limits, count};
use rlctl_git::Base;
use rlctl_protocol::{Env, ErrorKind, FixOptions, Kind, LoopId, ReviewOptions, Ulimits, method};
use rlctl_store::{Filter, LedgerName, NewLoop};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) use self::amend::{Changes, amend, rewrite};
pub use self::cast::{Cast, agent};
use self::draft::Draft;
pub(crate) use self::draft::{describe_agenda, git, refuse_nested};
pub use self::project::Project;
pub(crate) use self::prompt::vet;
use crate::folders::Folders;
use crate::{Daemon, Error, Result, VERSION, blocking, clock};

/// How far back a new loop looks for fixes that wait to be applied.
const RECENT_LOOPS: u32 = 20;

pub(crate) enum Started {
    New(LoopId),
    /// The same commit was reviewed with the same settings. `comment` says that it is to be posted.
    Stored {
        id: LoopId,
        comment: bool,
    },
}

/// What is stored with a draft.
#[derive(Default)]
struct Extras {
    request_id: Option<String>,
    ulimits: Option<Ulimits>,
    digest: Option<String>,
    ledger: Ledger,
    rounds_left: u32,
}

impl Daemon {
    pub async fn start(self: &Arc<Self>, request: method::Start<Value>) -> Result<Started> {
        let request_id = request.request_id.clone();
        if let Some(id) = self.repeated(&request_id).await? {
            return Ok(Started::New(id));
        }
        match self.start_new(request).await {
            // Twin requests can race, and the loser then finds the branch taken.
            Err(error) => self.repeated(&request_id).await?.map(Started::New).ok_or(error),
            started => started,
        }
    }

    /// Starts a review of the change from `base`, unless the same one has been had or is under way,
    /// or no reviewer could be shown any of it. Also returns the files that are left out.
    pub async fn review_once(
        self: &Arc<Self>,
        cwd: PathBuf,
        env: Env,
        ulimits: Option<Ulimits>,
        options: ReviewOptions,
        base: Base,
    ) -> Result<(Option<LoopId>, Vec<LeftOut>)> {
        let home = self.home.clone();
        let draft = blocking(move || review::draft(&home, &cwd, env, &options, Some(base))).await?;
        let left_out = draft.diff.left_out.clone();
        if draft.diff.is_empty() {
            return Ok((None, left_out));
        }
        let (ledger, digest) = (draft.spec.target.ledger(), draft.digest()?);
        let extras = Extras { digest: Some(digest.clone()), ulimits, ..Extras::default() };
        let id = match self.db.read(move |store| store.review_of(&ledger, &digest)).await? {
            Some(id) => id,
            None => self.launch(draft, extras).await?,
        };
        Ok((Some(id), left_out))
    }

    pub async fn rounds_left_today(&self, ledger: &LedgerName, limits: &Limits) -> Result<u32> {
        let ledger = ledger.clone();
        let used =
            self.db.read(move |store| store.rounds_since(&ledger, clock::start_of_today())).await?;
        Ok(limits.daily_rounds_per_branch.saturating_sub(used))
    }

    async fn repeated(&self, request_id: &Option<String>) -> Result<Option<LoopId>> {
        let Some(request_id) = request_id.clone() else { return Ok(None) };
        self.db.read(move |store| store.loop_of_request(&request_id)).await
    }

    async fn start_new(self: &Arc<Self>, request: method::Start<Value>) -> Result<Started> {
        let method::Start { cwd, env, kind, options, request_id, ulimits, .. } = request;
        let (home, extras) =
            (self.home.clone(), Extras { request_id, ulimits, ..Extras::default() });
        let draft = match kind.unwrap_or(Kind::Fix) {
            Kind::Fix => return self.start_fix(cwd, env, typed(options)?, extras).await,
            Kind::Review => {
                blocking(move || review::draft(&home, &cwd, env, &typed(options)?, None)).await?
            }
            kind @ (Kind::Until | Kind::Every | Kind::Queue) => {
                let draft = move || prompt::draft(&home, &cwd, env, kind, &typed(options)?);
                self.require_free_folder(blocking(draft).await?).await?
            }
            kind => {
                let message = format!(
                    "this daemon, version {VERSION}, has no loops of kind {:?}",
                    kind.as_str()
                );
                return Err(Error::new(ErrorKind::IncompatibleRuntime, message)
                    .hint("the kinds are: fix, review, until, every, queue".to_owned()));
            }
        };
        self.launch(draft, extras).await.map(Started::New)
    }

    async fn start_fix(
        self: &Arc<Self>,
        cwd: PathBuf,
        env: Env,
        options: FixOptions,
        extras: Extras,
    ) -> Result<Started> {
        let (home, no_fix, fresh) = (self.home.clone(), options.no_fix, options.fresh);
        let mut draft = blocking(move || fix::draft(&home, &cwd, env, &options)).await?;

        let name = draft.spec.target.ledger();
        let digest = (no_fix == Some(true)).then(|| draft.digest()).transpose()?;
        let (ledger, sought) = (name.clone(), digest.clone().filter(|_| fresh != Some(true)));
        let recent = Filter {
            ledger: Some(name.clone()),
            kinds: Some(vec![Kind::Fix]),
            limit: RECENT_LOOPS,
            ..Filter::default()
        };
        let recent = self.db.read(move |store| store.list(&recent)).await?;
        fix::heed(&mut draft, &recent)?;
        let (history, stored) = self
            .db
            .read(move |store| {
                if let Some(other) = store.live_loop(&ledger)? {
                    return Err(rlctl_store::Error::BranchBusy(other));
                }
                let stored =
                    sought.map(|digest| store.stored_verdict(&ledger, &digest)).transpose()?;
                Ok((store.ledger_history(&ledger)?, stored.flatten()))
            })
            .await?;
        // Only the branch's latest loop may write its comment.
        let (comment, latest) = (draft.spec.settings.comment, recent.first().map(|it| it.wire.id));
        if let Some(id) = stored.filter(|_| !comment || stored == latest) {
            return Ok(Started::Stored { id, comment });
        }
        let limits = &draft.spec.settings.limits;
        let rounds_left = self.rounds_left_today(&name, limits).await?;
        if rounds_left == 0 {
            let rounds = count(limits.daily_rounds_per_branch as usize, "round");
            return Err(used_up(
                &format!("this branch has had {rounds} today"),
                "daily_rounds_per_branch",
            ));
        }
        let (ledger, draft) =
            blocking(move || Ok((fix::inherit(&mut draft, history), draft))).await?;
        self.launch(draft, Extras { digest, ledger, rounds_left, ..extras }).await.map(Started::New)
    }

    /// Two loops in one folder would each take the other's edits for their own.
    async fn require_free_folder(&self, draft: Draft) -> Result<Draft> {
        let target = &draft.spec.target;
        let (checkout, is_in_place) =
            (target.checkout.to_string_lossy().into_owned(), target.in_place.is_some());
        match self.db.read(move |store| store.loop_in_place(&checkout)).await? {
            Some(other) if is_in_place => {
                let hint = format!("wait for it, or end it with `rlctl cancel {other}`");
                Err(Error::new(
                    ErrorKind::BranchBusy,
                    format!("loop {other} already works in this folder"),
                )
                .hint(hint))
            }
            _ => Ok(draft),
        }
    }

    async fn launch(self: &Arc<Self>, mut draft: Draft, extras: Extras) -> Result<LoopId> {
        let Extras { request_id, ulimits, digest, ledger, rounds_left } = extras;
        draft.environment.ulimits = ulimits;
        let spent = self.db.read(|store| store.spent_since(clock::start_of_today())).await?;
        if spent >= draft.spec.settings.limits.daily_cost {
            return Err(used_up(&format!("today's loops have spent {spent}"), "daily_cost"));
        }
        let draft = self.db.read(move |store| draft.forecast(store).map(|()| draft)).await?;
        let environment_file = Folders::new(&self.home, &draft.spec.uuid).environment();
        let home = self.home.clone();
        let (new, change) = blocking(move || draft.commit(&home, ledger, rounds_left)).await?;
        let new = NewLoop { request_id, digest, ..new };
        let created = self.db.create(new, change).await;
        let id = created.inspect_err(|_| drop(std::fs::remove_file(environment_file)))?;
        tracing::info!(id, "started");
        self.wake(id);
        Ok(id)
    }
}

fn typed<T: DeserializeOwned>(options: Option<Value>) -> Result<T> {
    serde_path_to_error::deserialize(options.unwrap_or(json!({}))).map_err(|error| {
        let hint = "options nest as in the config: {\"limits\": {\"max_cost\": 5}}".to_owned();
        Error::invalid(format!("invalid options: {error}")).hint(hint)
    })
}

fn used_up(what: &str, key: &str) -> Error {
    let hint = format!("raise `limits.{key}` in your config, or wait until tomorrow");
    Error::new(ErrorKind::DailyLimit, format!("{what}, which uses up {key}")).hint(hint)
}
