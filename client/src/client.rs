//! Calls to the daemon.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use jsonrpsee::core::client::{self as rpc, ClientT, Subscription, SubscriptionClientT};
use jsonrpsee::core::traits::ToRpcParams;
use jsonrpsee::types::error::METHOD_NOT_FOUND_CODE;
use rlctl_protocol::{
    Error, ErrorKind, Event, EventData, Loop, LoopId, Method, State, Ulimits, method,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::Mutex;

use crate::ssh::Host;
use crate::{Connector, Events};

/// A connection to the daemon, shared by its clones. If it is lost, the next call reconnects.
#[derive(Clone, Debug)]
pub struct Client {
    connector: Connector,
    connection: Arc<Mutex<Connection>>,
}

#[derive(Debug)]
struct Connection {
    rpc: Arc<rpc::Client>,
    logins: Logins,
}

/// Whether a call may log in to the remote host again, once the connection is lost.
#[derive(Debug)]
enum Logins {
    Always,
    UntilRefused,
    Refused(Error),
}

impl Client {
    pub(crate) fn new(connector: Connector, rpc: rpc::Client) -> Self {
        let connection = Connection { rpc: Arc::new(rpc), logins: Logins::Always };
        Self { connector, connection: Arc::new(Mutex::new(connection)) }
    }

    /// Stops reconnecting once the remote host refuses a login, since a host may ban an address
    /// whose logins keep failing. Every call then fails with that refusal, until this is called
    /// again.
    pub async fn log_in_until_refused(&self) {
        self.connection.lock().await.logins = Logins::UntilRefused;
    }

    /// Calls a method once. If the connection is lost, the call may or may not have taken effect,
    /// and the error is [`ErrorKind::NoDaemon`], or [`ErrorKind::Unverifiable`] for a remote host.
    pub async fn call<M: Method + Serialize + Sync>(&self, params: &M) -> Result<M::Output, Error> {
        let reply = self.connection().await?.request(M::NAME, self.named_params(params)).await;
        reply.map_err(|error| self.convert_error(error))
    }

    /// Like [`Self::call`], but retries on a lost connection. The call must be safe to repeat.
    pub async fn call_again_if_lost<M: Method + Serialize + Sync>(
        &self,
        params: &M,
    ) -> Result<M::Output, Error> {
        let mut tries_left = 5;
        loop {
            let reply = self.connection().await?.request(M::NAME, self.named_params(params)).await;
            match reply.map_err(|error| self.convert_error(error)) {
                Err(error) if error.is_loss() && tries_left > 0 => tries_left -= 1,
                result => return result,
            }
        }
    }

    /// Like [`Self::call_again_if_lost`], but keeps retrying while a remote host is unreachable.
    pub async fn call_patiently<M: Method + Serialize + Sync>(
        &self,
        params: &M,
    ) -> Result<M::Output, Error> {
        retry_while_unreachable(|| self.call_again_if_lost(params)).await
    }

    /// Fails with [`ErrorKind::IncompatibleRuntime`] unless the daemon has this capability.
    pub async fn require(&self, capability: &str) -> Result<(), Error> {
        let greeting = self.call_again_if_lost(&method::Hello::new()).await?;
        if greeting.capabilities.iter().any(|offered| offered == capability) {
            return Ok(());
        }
        let version = greeting.version;
        Err(self.incompatible(format!("the daemon, version {version}, lacks {capability}")))
    }

    /// An [`ErrorKind::IncompatibleRuntime`] error, with a hint on how to upgrade this daemon.
    pub fn incompatible(&self, message: String) -> Error {
        let local_hint =
            || "install a newer rlctl, and run any command of it to replace the daemon".into();
        let hint = self.connector.host.as_ref().map_or_else(local_hint, Host::upgrade_hint);
        Error::new(ErrorKind::IncompatibleRuntime, message).hint(hint)
    }

    /// The events after `after_seq`, of one loop or of all.
    pub fn events(&self, id: Option<LoopId>, after_seq: u64) -> Events {
        Events::new(self.clone(), id, after_seq)
    }

    /// Waits until the loop is done or paused.
    pub async fn wait(&self, id: LoopId) -> Result<Loop, Error> {
        let is_stopped = |state: &State| matches!(state, State::Done | State::Paused);
        loop {
            let current = self.call_patiently(&method::Status::new(id)).await?;
            if is_stopped(&current.state) {
                return Ok(current);
            }
            let mut events = self.events(Some(id), current.seq);
            while let Some(event) = events.next().await? {
                if matches!(event.parsed(), Some(EventData::Progress(progress)) if is_stopped(&progress.state))
                {
                    break;
                }
            }
        }
    }

    /// Resolves when the daemon closes this connection.
    pub async fn closed(&self) {
        let rpc = self.connection.lock().await.rpc.clone();
        rpc.on_disconnect().await;
    }

    /// Returns `None` if the connection was lost during the call.
    pub(crate) async fn subscribe(
        &self,
        params: &method::Subscribe,
    ) -> Result<Option<Subscription<Event>>, Error> {
        let rpc = self.connection().await?;
        let reply =
            rpc.subscribe(method::Subscribe::NAME, self.named_params(params), method::UNSUBSCRIBE);
        match reply.await.map_err(|error| self.convert_error(error)) {
            Err(error) if error.is_loss() => Ok(None),
            result => result.map(Some),
        }
    }

    pub(crate) fn connection_lost_error(&self) -> Error {
        let local_error =
            || Error::new(ErrorKind::NoDaemon, "the connection to the daemon was lost");
        let error =
            self.connector.host.as_ref().map_or_else(local_error, Host::connection_lost_error);
        error.hint("`rlctl status` shows where things stand")
    }

    async fn connection(&self) -> Result<Arc<rpc::Client>, Error> {
        let mut connection = self.connection.lock().await;
        if let Logins::Refused(refusal) = &connection.logins {
            return Err(refusal.clone());
        }
        if !connection.rpc.is_connected() {
            let opened = self.connector.open(self.connector.relaunch).await;
            if let (Err(error), Logins::UntilRefused) = (&opened, &connection.logins)
                && self.connector.is_refusal(error)
            {
                connection.logins = Logins::Refused(error.clone());
            }
            connection.rpc = Arc::new(opened?);
        }
        Ok(connection.rpc.clone())
    }

    fn named_params<'a, M: Method>(&'a self, params: &'a M) -> NamedParams<'a, M> {
        let ulimits = self.connector.ulimits.as_ref().filter(|_| method::takes(M::NAME, "ulimits"));
        NamedParams { params, ulimits, is_remote: self.connector.host.is_some() }
    }

    fn convert_error(&self, error: rpc::Error) -> Error {
        #[derive(Deserialize)]
        struct Data {
            kind: ErrorKind,
            hint: Option<String>,
        }

        match error {
            rpc::Error::Call(error) if error.code() == METHOD_NOT_FOUND_CODE => {
                self.incompatible(error.message().into())
            }
            rpc::Error::Call(error) => {
                let data = error.data().and_then(|data| serde_json::from_str(data.get()).ok());
                let Data { kind, hint } =
                    data.unwrap_or(Data { kind: ErrorKind::Failed, hint: None });
                let mut translated = Error::new(kind, error.message());
                translated.hint = hint;
                translated
            }
            rpc::Error::ParseError(error) => Error::new(
                ErrorKind::Failed,
                format!("the call or its reply is malformed: {error}"),
            ),
            _ => self.connection_lost_error(),
        }
    }
}

struct NamedParams<'a, M> {
    params: &'a M,
    ulimits: Option<&'a Ulimits>,
    is_remote: bool,
}

impl<M: Serialize> ToRpcParams for NamedParams<'_, M> {
    fn to_rpc_params(self) -> Result<Option<Box<RawValue>>, serde_json::Error> {
        let mut params = serde_json::to_value(self.params)?;
        if let Some(params) = params.as_object_mut() {
            if self.is_remote {
                // Never send this machine's environment, which holds secrets, to another host.
                params.remove("env");
            } else if let Some(ulimits) = self.ulimits {
                params.entry("ulimits").or_insert(serde_json::to_value(ulimits)?);
            }
        }
        serde_json::value::to_raw_value(&params).map(Some)
    }
}

/// Retries `attempt`, with exponential backoff, while a remote host is unreachable.
pub(crate) async fn retry_while_unreachable<T, F: Future<Output = Result<T, Error>>>(
    attempt: impl Fn() -> F,
) -> Result<T, Error> {
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(250))
        .with_max_delay(Duration::from_secs(30))
        .without_max_times();
    attempt.retry(backoff).when(|error| error.kind == ErrorKind::Unverifiable).await
}
