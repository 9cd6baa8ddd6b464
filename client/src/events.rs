//! A stream of events that survives a lost connection.

use jsonrpsee::core::client::{Subscription, SubscriptionCloseReason};
use rlctl_protocol::{Error, ErrorKind, Event, LoopId, method};
use tokio::task::JoinSet;

use crate::Client;

/// Subscriptions in a row that may be lost at once before the daemon counts as broken.
const MAX_LOSSES: u32 = 20;

/// An event, or a change in the contact with the daemon.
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
    /// A task, so that a caller's `select!` cannot start a slow login over and over.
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
    /// It waits for as long as a remote host is out of reach. Dropping the future loses no event.
    pub async fn next(&mut self) -> Result<Option<Event>, Error> {
        while let Some(update) = self.next_update().await? {
            if let Update::Event(event) = update {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    /// Like [`Self::next`], and also tells when contact is lost and regained.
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
                match subscribed.unwrap_or_else(|| Err(self.client.lost())) {
                    Err(error) if error.kind == ErrorKind::Unverifiable && !self.is_lost => {
                        return Ok(Some(self.lose()));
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
                    let reason = self.subscription.take().and_then(|it| it.close_reason());
                    if !matches!(reason, Some(SubscriptionCloseReason::Lagged)) {
                        return Ok(Some(self.lose()));
                    }
                }
            }
        }
        Ok(None)
    }

    fn lose(&mut self) -> Update {
        self.is_lost = true;
        Update::Lost(self.client.lost())
    }
}

/// It is patient only once the caller has been told of the loss.
async fn subscribe(
    client: Client,
    params: method::Subscribe,
    is_patient: bool,
) -> Result<Subscription<Event>, Error> {
    let attempt = || async {
        for _ in 0..=MAX_LOSSES {
            if let Some(subscription) = client.subscribe(&params).await? {
                return Ok(subscription);
            }
        }
        Err(Error::new(client.lost().kind, "the daemon keeps dropping out"))
    };
    if is_patient { crate::client::patiently(attempt).await } else { attempt().await }
}
