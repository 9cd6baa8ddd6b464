//! A stream of events that survives a lost connection.

use jsonrpsee::core::client::{Subscription, SubscriptionCloseReason};
use rlctl_protocol::{Error, ErrorKind, Event, LoopId, method};
use tokio::task::JoinSet;

use crate::Client;

/// How many times in a row subscribing is retried after a lost connection.
const MAX_SUBSCRIBE_RETRIES: u32 = 20;

/// An event, or a change in the state of the connection.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Update {
    /// Something happened to a loop.
    Event(Event),
    /// The connection was lost. The next read waits until it is back.
    Lost(Error),
    /// The connection is back. The events that were missed come next.
    Regained,
}

/// A subscription to the daemon's events, from [`Client::events`]. It reconnects by itself.
#[derive(Debug)]
pub struct Events {
    client: Client,
    params: method::Subscribe,
    subscription: Option<Subscription<Event>>,
    /// Runs as a task, so that cancelling a read in a `select!` does not restart a slow ssh login.
    subscribing: JoinSet<Result<Subscription<Event>, Error>>,
    is_lost: bool,
    ended: bool,
}

impl Events {
    pub(crate) fn new(client: Client, id: Option<LoopId>, after_seq: u64) -> Self {
        let mut params = method::Subscribe::new();
        params.id = id;
        params.after_seq = Some(after_seq);
        let subscribing = JoinSet::new();
        Self { client, params, subscription: None, subscribing, is_lost: false, ended: false }
    }

    /// The next event, in order and with none missed. `None` after one loop's last event.
    ///
    /// Waits while a remote host is unreachable. Dropping the future loses no event.
    pub async fn next(&mut self) -> Result<Option<Event>, Error> {
        while let Some(update) = self.next_update().await? {
            if let Update::Event(event) = update {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    /// Like [`Self::next`], but also reports when the connection is lost and restored.
    pub async fn next_update(&mut self) -> Result<Option<Update>, Error> {
        while !self.ended {
            let Some(subscription) = &mut self.subscription else {
                if self.subscribing.is_empty() {
                    self.subscribing.spawn(subscribe(
                        self.client.clone(),
                        self.params.clone(),
                        self.is_lost,
                    ));
                }
                let subscribed = self.subscribing.join_next().await.and_then(Result::ok);
                match subscribed.unwrap_or_else(|| Err(self.client.connection_lost_error())) {
                    Err(error) if error.kind == ErrorKind::Unverifiable && !self.is_lost => {
                        return Ok(Some(self.mark_lost()));
                    }
                    subscribed => self.subscription = Some(subscribed?),
                }
                if std::mem::take(&mut self.is_lost) {
                    return Ok(Some(Update::Regained));
                }
                continue;
            };
            match subscription.next().await {
                Some(Ok(event)) => {
                    self.params.after_seq = Some(event.seq);
                    self.ended = self.params.id.is_some() && event.is_last();
                    return Ok(Some(Update::Event(event)));
                }
                Some(Err(error)) => {
                    return Err(Error::new(ErrorKind::Failed, format!("malformed event: {error}")));
                }
                None => {
                    // jsonrpsee also drops a subscription that falls 1,024 events behind.
                    let reason = self.subscription.take().and_then(|closed| closed.close_reason());
                    if !matches!(reason, Some(SubscriptionCloseReason::Lagged)) {
                        return Ok(Some(self.mark_lost()));
                    }
                }
            }
        }
        Ok(None)
    }

    fn mark_lost(&mut self) -> Update {
        self.is_lost = true;
        Update::Lost(self.client.connection_lost_error())
    }
}

/// Pass `waits_for_host` only after the caller has been told that the connection was lost.
async fn subscribe(
    client: Client,
    params: method::Subscribe,
    waits_for_host: bool,
) -> Result<Subscription<Event>, Error> {
    let attempt = || async {
        for _ in 0..=MAX_SUBSCRIBE_RETRIES {
            if let Some(subscription) = client.subscribe(&params).await? {
                return Ok(subscription);
            }
        }
        Err(Error::new(client.connection_lost_error().kind, "the daemon keeps dropping out"))
    };
    if waits_for_host {
        crate::client::retry_while_unreachable(attempt).await
    } else {
        attempt().await
    }
}
