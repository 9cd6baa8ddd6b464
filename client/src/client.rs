//! Calls to the daemon.

use std::sync::Arc;

use jsonrpsee::core::client::{self as rpc, ClientT, Subscription, SubscriptionClientT};
use jsonrpsee::core::traits::ToRpcParams;
use jsonrpsee::types::error::METHOD_NOT_FOUND_CODE;
use rlctl_protocol::{Error, ErrorKind, Event, EventData, Loop, LoopId, Method, State, method};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::net::UnixStream;
use tokio::sync::Mutex;

use crate::{Connector, Events, transport};

/// A connection, which clones share. It is made again when a later call finds it lost.
#[derive(Clone, Debug)]
pub struct Client {
    connector: Connector,
    rpc: Arc<Mutex<Arc<rpc::Client>>>,
}

impl Client {
    pub(crate) fn new(connector: Connector, socket: UnixStream) -> Self {
        Self { connector, rpc: Arc::new(Mutex::new(Arc::new(transport::over(socket)))) }
    }

    /// If the daemon dies during the call, the error is [`ErrorKind::NoDaemon`], and the call may
    /// or may not have taken effect.
    pub async fn call<M: Method + Serialize + Sync>(&self, params: &M) -> Result<M::Output, Error> {
        self.connection().await?.request(M::NAME, ByName(params)).await.map_err(translate)
    }

    /// Like [`Self::call`], for a call that is safe to repeat: it outlasts a daemon's crash.
    pub async fn call_again_if_lost<M: Method + Serialize + Sync>(
        &self,
        params: &M,
    ) -> Result<M::Output, Error> {
        let mut tries_left = 5;
        loop {
            match self.connection().await?.request(M::NAME, ByName(params)).await.map_err(translate)
            {
                Err(error) if error.kind == ErrorKind::NoDaemon && tries_left > 0 => {
                    tries_left -= 1
                }
                result => return result,
            }
        }
    }

    /// Fails with [`ErrorKind::IncompatibleRuntime`] unless the daemon has this capability.
    pub async fn require(&self, capability: &str) -> Result<(), Error> {
        let greeting = self.call_again_if_lost(&method::Hello::new()).await?;
        if greeting.capabilities.iter().any(|has| has == capability) {
            return Ok(());
        }
        Err(incompatible(format!("the daemon, version {}, lacks {capability}", greeting.version)))
    }

    /// The events after `after_seq`, of one loop or of all.
    pub fn events(&self, id: Option<LoopId>, after_seq: u64) -> Events {
        Events::new(self.clone(), id, after_seq)
    }

    /// Waits until the loop is done or paused.
    pub async fn wait(&self, id: LoopId) -> Result<Loop, Error> {
        let at_rest = |state: &State| matches!(state, State::Done | State::Paused);
        loop {
            let current = self.call_again_if_lost(&method::Status::new(id)).await?;
            if at_rest(&current.state) {
                return Ok(current);
            }
            let mut events = self.events(Some(id), current.seq);
            while let Some(event) = events.next().await? {
                if matches!(event.parsed(), Some(EventData::Progress(now)) if at_rest(&now.state)) {
                    break;
                }
            }
        }
    }

    /// Resolves when the daemon closes this connection.
    pub async fn closed(&self) {
        let rpc = self.rpc.lock().await.clone();
        rpc.on_disconnect().await;
    }

    /// `None` if the connection was lost meanwhile.
    pub(crate) async fn subscribe(
        &self,
        params: &method::Subscribe,
    ) -> Result<Option<Subscription<Event>>, Error> {
        let rpc = self.connection().await?;
        let name = method::Subscribe::NAME;
        match rpc.subscribe(name, ByName(params), method::UNSUBSCRIBE).await.map_err(translate) {
            Err(error) if error.kind == ErrorKind::NoDaemon => Ok(None),
            result => result.map(Some),
        }
    }

    async fn connection(&self) -> Result<Arc<rpc::Client>, Error> {
        let mut rpc = self.rpc.lock().await;
        if !rpc.is_connected() {
            *rpc = Arc::new(transport::over(self.connector.redial().await?));
        }
        Ok(rpc.clone())
    }
}

struct ByName<'a, M>(&'a M);

impl<M: Serialize> ToRpcParams for ByName<'_, M> {
    fn to_rpc_params(self) -> Result<Option<Box<RawValue>>, serde_json::Error> {
        serde_json::value::to_raw_value(self.0).map(Some)
    }
}

fn translate(error: rpc::Error) -> Error {
    #[derive(Deserialize)]
    struct Data {
        kind: ErrorKind,
        hint: Option<String>,
    }

    match error {
        rpc::Error::Call(error) if error.code() == METHOD_NOT_FOUND_CODE => {
            incompatible(error.message().into())
        }
        rpc::Error::Call(error) => {
            let data = error.data().and_then(|data| serde_json::from_str(data.get()).ok());
            let Data { kind, hint } = data.unwrap_or(Data { kind: ErrorKind::Failed, hint: None });
            let mut translated = Error::new(kind, error.message());
            translated.hint = hint;
            translated
        }
        rpc::Error::ParseError(error) => {
            Error::new(ErrorKind::Failed, format!("the call or its reply is malformed: {error}"))
        }
        _ => Error::new(ErrorKind::NoDaemon, "the connection to the daemon was lost")
            .hint("`rlctl status` shows where things stand"),
    }
}

fn incompatible(message: String) -> Error {
    Error::new(ErrorKind::IncompatibleRuntime, message)
        .hint("install a newer rlctl, and run any command of it to replace the daemon")
}
