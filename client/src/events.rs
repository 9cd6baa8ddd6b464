//! A stream of events that survives a lost connection.

use jsonrpsee::core::client::Subscription;
use rlctl_protocol::{Error, ErrorKind, Event, LoopId, method};

use crate::Client;

/// Subscriptions in a row that may be lost at once before the daemon counts as broken.
const MAX_LOSSES: u32 = 20;

#[derive(Debug)]
pub struct Events {
    client: Client,
    params: method::Subscribe,
    subscription: Option<Subscription<Event>>,
    ended: bool,
}

impl Events {
    pub(crate) fn new(client: Client, id: Option<LoopId>, after_seq: u64) -> Self {
        let mut params = method::Subscribe::new();
        params.id = id;
        params.after_seq = Some(after_seq);
        Self { client, params, subscription: None, ended: false }
    }

    /// The next event, in order and with none missed. `None` after one loop's last event.
    ///
    /// Dropping the future loses no event.
    pub async fn next(&mut self) -> Result<Option<Event>, Error> {
        let mut losses = 0;
        while !self.ended {
            let Some(subscription) = &mut self.subscription else {
                self.subscription = self.client.subscribe(&self.params).await?;
                losses += u32::from(self.subscription.is_none());
                if losses > MAX_LOSSES {
                    return Err(Error::new(ErrorKind::NoDaemon, "the daemon keeps dropping out"));
                }
                continue;
            };
            match subscription.next().await {
                Some(Ok(event)) => {
                    self.params.after_seq = Some(event.seq);
                    self.ended = self.params.id.is_some() && event.is_last();
                    return Ok(Some(event));
                }
                Some(Err(error)) => {
                    return Err(Error::new(ErrorKind::Failed, format!("malformed event: {error}")));
                }
                // The daemon died, or jsonrpsee dropped a subscription that fell 1,024 behind.
                None => self.subscription = None,
            }
        }
        Ok(None)
    }
}
