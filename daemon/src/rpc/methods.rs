//! What each method does.

use std::sync::Arc;
use std::time::Duration;

use jsonrpsee::RpcModule;
use jsonrpsee::core::RegisterMethodError;
use jsonrpsee::types::ErrorObjectOwned;
use rlctl_engine::{Failure, FindingId, Operation, Resolution, Urgency, clip};
use rlctl_protocol::method::{self, DaemonInfo};
use rlctl_protocol::{CAPABILITIES, Env, Kind, Loop, LoopId, Method, PROTOCOL, Ulimits, parts};
use rlctl_store::Summary;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{parse, subscribe};
use crate::actor::Request;
use crate::start::{self, RequestedChanges, Started};
use crate::view::finding_id;
use crate::{Daemon, Error, Result, Shutdown, VERSION, blocking, caller, outside, view};

pub(super) fn module(daemon: Arc<Daemon>) -> Result<RpcModule<Daemon>, RegisterMethodError> {
    let mut module = Methods(RpcModule::from_arc(daemon));
    module.add(start)?;
    module.add(async |daemon: Arc<Daemon>, call: method::Status| daemon.status(call.id).await)?;
    module
        .add(async |daemon: Arc<Daemon>, call: method::GetResult| daemon.result(call.id).await)?;
    module.add(async |daemon: Arc<Daemon>, call: method::List| daemon.list(call).await)?;
    module.add(async |daemon: Arc<Daemon>, call: method::Diff| daemon.diff(call).await)?;
    module.add(async |daemon: Arc<Daemon>, call: method::Logs| daemon.logs(call).await)?;
    module.add(async |daemon: Arc<Daemon>, call: method::GetReport| daemon.stats(call).await)?;
    module.add(|daemon, call: method::Cancel| act(daemon, call.id, Request::Cancel))?;
    module.add(|daemon, call: method::PauseLoop| {
        let urgency = if call.now == Some(true) { Urgency::Now } else { Urgency::AfterRuns };
        act(daemon, call.id, Request::Pause(urgency))
    })?;
    module.add(resume)?;
    module.add(edit)?;
    module.add(async |daemon, call: method::Steer| {
        act(daemon, call.id, Request::Steer(start::validate_text("message", &call.text)?)).await
    })?;
    module.add(async |daemon: Arc<Daemon>, call: method::Attach| {
        let (reply, attachment) = tokio::sync::oneshot::channel();
        daemon.ask(call.id, Request::Attach(call.env, reply)).await?;
        attachment.await.map_err(|_| Error::stopped())
    })?;
    module.add(|daemon, call: method::Detach| {
        act(daemon, call.id, Request::Operation(Operation::Detach, call.env, None))
    })?;
    module.add(async |daemon: Arc<Daemon>, call: method::Apply| {
        if let Some(message) = &call.message {
            let message = start::validate_text("commit message", message)?;
            act(daemon.clone(), call.id, Request::CommitMessage(message)).await?;
        }
        deliver(daemon, call.id, Operation::Apply, call.env, call.ulimits).await
    })?;
    module.add(|daemon, call: method::Undo| {
        deliver(daemon, call.id, Operation::Undo, call.env, None)
    })?;
    module.add(push)?;
    module.add(comment)?;
    module.add(async |daemon, call: method::DropFix| {
        let operation = Operation::Drop(finding_id(&call.finding)?);
        act(daemon, call.id, Request::Operation(operation, call.env, call.ulimits)).await
    })?;
    module.add(dismiss)?;
    module.add(async |daemon: Arc<Daemon>, call: method::FixFindings| {
        let id = daemon.fix(call).await?;
        daemon.status(id).await
    })?;
    module.add(|daemon, call: method::CatchUp| act(daemon, call.id, Request::CatchUp))?;
    module.add(async |daemon: Arc<Daemon>, call: method::Discard| {
        daemon.ask(call.id, Request::Cancel).await?;
        act(daemon, call.id, Request::Discard).await
    })?;
    module
        .add(async |daemon: Arc<Daemon>, call: method::GateBegin| daemon.gate_begin(call).await)?;
    module.add(async |daemon: Arc<Daemon>, call: method::GateStop| daemon.gate_stop(call).await)?;

    module.add(async |_, _: method::Hello| {
        let capabilities = CAPABILITIES.iter().map(|&name| name.into()).collect();
        Ok(parts::Greeting { version: VERSION.into(), protocol: PROTOCOL, capabilities }.into())
    })?;
    module.add(async |daemon: Arc<Daemon>, _: method::DaemonStatus| Ok(info(&daemon)))?;
    module.add(async |daemon: Arc<Daemon>, call: method::Stop| {
        let how = if call.keep_runs == Some(true) { Shutdown::KeepRuns } else { Shutdown::EndRuns };
        let info = info(&daemon);
        if daemon.shutdown.borrow().is_none() {
            daemon.shutdown.send_replace(Some(how));
        }
        Ok(info)
    })?;
    module.add(async |daemon: Arc<Daemon>, call: method::Gc| {
        daemon.sweep(call.older_than, Duration::ZERO).await
    })?;
    module.add(async |_, _: method::Discover| Ok(rlctl_protocol::openrpc()))?;

    let subscribe = method::Subscribe::NAME;
    let unsubscribe = method::UNSUBSCRIBE;
    module.0.register_subscription(
        subscribe,
        method::EVENT,
        unsubscribe,
        |params, sink, daemon, _| subscribe::stream(daemon, parse(params.as_str()), sink),
    )?;
    Ok(module.0)
}

struct Methods(RpcModule<Daemon>);

impl Methods {
    fn add<M, F>(
        &mut self,
        handle: impl Fn(Arc<Daemon>, M) -> F + Clone + Send + Sync + 'static,
    ) -> Result<(), RegisterMethodError>
    where
        M: Method<Output: Clone + Send> + DeserializeOwned + Send + 'static,
        F: Future<Output = Result<M::Output>> + Send + 'static,
    {
        let callback = move |params: jsonrpsee::types::Params<'static>, daemon, _| {
            let handle = handle.clone();
            async move {
                // Each call has its own task, so it finishes even if its client leaves, and a panic
                // becomes an error reply.
                let task = tokio::spawn(handle(daemon, parse(params.as_str())?));
                Ok::<_, ErrorObjectOwned>(task.await.map_err(Error::from)??)
            }
        };
        self.0.register_async_method(M::NAME, callback).map(drop)
    }
}

async fn start(daemon: Arc<Daemon>, call: method::Start<Value>) -> Result<Loop> {
    let env = call.env.clone();
    match daemon.start(call).await? {
        Started::New(id) => daemon.status(id).await,
        Started::Stored { id, comment } => {
            let mut posted = Ok(());
            if comment {
                posted = daemon.ask(id, Request::Operation(Operation::Comment, env, None)).await;
            }
            let mut stored = daemon.status(id).await?;
            let note = format!(
                "this is the stored verdict of loop {id}, at no cost; `--fresh` reviews again"
            );
            stored.plan.warnings.push(note);
            stored.plan.warnings.extend(posted.err().map(|error| {
                format!("no comment was posted: {}", Failure::from(error).message_and_hint())
            }));
            Ok(stored)
        }
    }
}

async fn act(daemon: Arc<Daemon>, id: LoopId, request: Request) -> Result<Loop> {
    daemon.ask(id, request).await?;
    daemon.status(id).await
}

async fn resume(daemon: Arc<Daemon>, call: method::Resume) -> Result<Loop> {
    let method::Resume { id, env, check, setup, allow, limits, accept, revert, ulimits, .. } = call;
    let resolution = match (accept == Some(true), revert == Some(true)) {
        (true, true) => return Err(Error::invalid("`accept` cannot be combined with `revert`")),
        (true, _) => Some(Resolution::Accept),
        (_, reverts) => reverts.then_some(Resolution::Revert),
    };
    act(
        daemon,
        id,
        Request::Resume(
            Box::new(RequestedChanges { env, ulimits, check, setup, allow, limits }),
            resolution,
        ),
    )
    .await
}

async fn edit(daemon: Arc<Daemon>, call: method::Edit) -> Result<Loop> {
    let prompts = start::prompt_edit(&call)?;
    let method::Edit { id, env, check, setup, allow, limits, .. } = call;
    act(
        daemon,
        id,
        Request::Edit(
            Box::new(RequestedChanges { env, ulimits: None, check, setup, allow, limits }),
            prompts,
        ),
    )
    .await
}

async fn deliver(
    daemon: Arc<Daemon>,
    id: LoopId,
    operation: Operation,
    env: Env,
    ulimits: Option<Ulimits>,
) -> Result<method::Delivered> {
    let before = daemon.users_tree(id, env.clone()).await?;
    let summary =
        act(daemon.clone(), id, Request::Operation(operation, env.clone(), ulimits)).await?;
    let moved = before.is_none() || before != daemon.users_tree(id, env).await?;
    let history = daemon.db.read(move |store| store.load(id)).await?.record.history;
    let replayed = operation == Operation::Apply
        && history.deliveries.last().is_some_and(|delivery| delivery.moved.replayed);
    Ok(parts::Delivered { summary, replayed, moved }.into())
}

async fn push(
    daemon: Arc<Daemon>,
    method::Push { id, env, ulimits, .. }: method::Push,
) -> Result<Loop> {
    // Checked before the apply, so that a push with no remote leaves the branch unchanged.
    daemon.require_destination(id, env.clone()).await?;
    act(daemon, id, Request::Operation(Operation::Push, env, ulimits)).await
}

async fn comment(daemon: Arc<Daemon>, call: method::Comment) -> Result<method::Commented> {
    let method::Comment { id, env, dry_run, .. } = call;
    let mut url = None;
    if dry_run != Some(true) {
        caller::refuse_nested(&env)?;
        let request = Request::Operation(Operation::Comment, env.clone(), None);
        url = act(daemon.clone(), id, request).await?.comment_url;
    }
    Ok(parts::Commented { body: daemon.markdown(id, env).await?, url }.into())
}

async fn dismiss(
    daemon: Arc<Daemon>,
    method::Dismiss { id, finding, why, .. }: method::Dismiss,
) -> Result<Loop> {
    let finding = finding_id(&finding)?;
    let why = clip(why.trim(), 4000);
    if why.is_empty() {
        return Err(Error::invalid("a dismissal needs a reason").hint("say why with `--why`"));
    }
    daemon.ask(id, Request::Dismiss(finding, why.clone())).await?;
    // The branch's latest fix loop has its own copy of the ledger, so it is told too. It refuses if
    // it has fixed the finding.
    let summary = daemon.db.read(move |store| store.summary(id)).await?;
    if summary.kind == Kind::Review {
        dismiss_in_live_loop(&daemon, summary, finding, why).await?;
    } else if summary.latest != id {
        daemon.ask(summary.latest, Request::Dismiss(finding, why)).await.ok();
    }
    daemon.status(id).await
}

/// Passes a dismissal on a review to the branch's fix loop, if that may run again. A loop that starts
/// later reads it from the store.
async fn dismiss_in_live_loop(
    daemon: &Arc<Daemon>,
    review: Summary,
    finding: FindingId,
    why: String,
) -> Result<()> {
    let id = review.id;
    let read = daemon
        .db
        .read(move |store| Ok((store.live_loop(&store.ledger_of(id)?)?, store.history(id)?)));
    let (live, history) = read.await?;
    let (Some(live), Some(finding)) = (live, history.ledger.get(finding).cloned()) else {
        return Ok(());
    };
    let finding = blocking(move || {
        Ok(outside::from_review(&view::git(None)?.open(&review.git_dir), &review.head, finding))
    });
    daemon.ask(live, Request::DismissOutside(finding.await?, why)).await.ok();
    Ok(())
}

fn info(daemon: &Daemon) -> DaemonInfo {
    let loops = u32::try_from(daemon.supervisor.count()).unwrap_or(u32::MAX);
    parts::DaemonInfo { pid: std::process::id(), version: VERSION.into(), loops }.into()
}
