//! Streams events from the table, so a slow subscriber costs no memory and misses nothing.

use std::sync::Arc;

use jsonrpsee::types::ErrorObjectOwned;
use jsonrpsee::{PendingSubscriptionSink, SubscriptionSink};
use rlctl_protocol::method;

use crate::{Daemon, Result};

pub(super) async fn stream(
    daemon: Arc<Daemon>,
    params: Result<method::Subscribe, ErrorObjectOwned>,
    pending: PendingSubscriptionSink,
) {
    let start = async { Ok((params.clone()?.id, starting_point(&daemon, params?).await?)) };
    let start: Result<_, ErrorObjectOwned> = start.await;
    match start {
        Err(error) => pending.reject(error).await,
        Ok((id, after)) => {
            if let Ok(sink) = pending.accept().await
                && let Err(error) = send(&daemon, &sink, id, after).await
            {
                tracing::warn!(%error, "a subscription broke off");
            }
        }
    }
}

async fn starting_point(daemon: &Daemon, params: method::Subscribe) -> Result<u64> {
    let method::Subscribe { id, after_seq, .. } = params;
    let last = daemon.db.read(move |store| {
        id.map(|id| store.summary(id)).transpose()?;
        store.last_event(id)
    });
    Ok(match (id, last.await?) {
        (None, last) => after_seq.unwrap_or(last.map_or(0, |last| last.seq)),
        // A client that subscribes after the loop has ended still gets its last event.
        (Some(_), Some(last)) if last.is_last() => after_seq.unwrap_or(0).min(last.seq - 1),
        (Some(_), _) => after_seq.unwrap_or(0),
    })
}

async fn send(
    daemon: &Daemon,
    sink: &SubscriptionSink,
    id: Option<u64>,
    mut after: u64,
) -> Result<()> {
    let mut saves = daemon.db.saves(id);
    loop {
        saves.mark_unchanged();
        let events = daemon.db.events_after(id, after).await?;
        for event in &events {
            after = event.seq;
            let gone = sink.send(serde_json::value::to_raw_value(event)?).await.is_err();
            if gone || (id.is_some() && event.is_last()) {
                return Ok(());
            }
        }
        if events.len() < rlctl_store::EVENTS_PER_PAGE {
            tokio::select! {
                _ = saves.changed() => {}
                () = sink.closed() => return Ok(()),
            }
        }
    }
}
