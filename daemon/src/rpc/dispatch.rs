//! Parses a message and calls jsonrpsee's callbacks directly. jsonrpsee's `raw_json_request`
//! supports no batches or notifications, and gives every connection the same id.

use jsonrpsee::Methods;
use jsonrpsee::core::id_providers::RandomIntegerIdProvider;
use jsonrpsee::core::server::{
    BoundedSubscriptions, ConnectionId, Extensions, MethodCallback, MethodSink, SubscriptionState,
};
use jsonrpsee::types::error::{INVALID_REQUEST_CODE, METHOD_NOT_FOUND_CODE, PARSE_ERROR_CODE};
use jsonrpsee::types::{Id, Params};
use rlctl_protocol::ErrorKind;
use rlctl_protocol::framing::MAX_REPLY;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::reply_error;
use crate::{Error, VERSION};

const MAX_BATCH: usize = 100;
const MAX_SUBSCRIPTIONS: u32 = 256;

type Reply = Box<RawValue>;

pub(super) struct Dispatcher {
    methods: Methods,
    connection: ConnectionId,
    replies: mpsc::Sender<Reply>,
    subscriptions: BoundedSubscriptions,
}

#[derive(Clone, Copy, PartialEq)]
enum Arrival {
    Alone,
    InBatch,
}

impl Dispatcher {
    pub fn new(methods: Methods, connection: usize, replies: mpsc::Sender<Reply>) -> Self {
        let subscriptions = BoundedSubscriptions::new(MAX_SUBSCRIPTIONS);
        Self { methods, connection: connection.into(), replies, subscriptions }
    }

    pub async fn answer(&self, message: &[u8]) {
        // serde_json refuses nesting beyond 128 levels.
        let reply = match serde_json::from_slice(message) {
            Err(error) => {
                Some(refusal(&Value::Null, PARSE_ERROR_CODE, format!("not JSON: {error}")))
            }
            Ok(Value::Array(calls)) if !(1..=MAX_BATCH).contains(&calls.len()) => Some(refusal(
                &Value::Null,
                INVALID_REQUEST_CODE,
                format!("a batch holds 1 to {MAX_BATCH} calls"),
            )),
            Ok(Value::Array(calls)) => {
                let mut replies = Vec::new();
                for call in &calls {
                    replies.extend(self.call(call, Arrival::InBatch).await);
                }
                (!replies.is_empty()).then(|| raw(&replies))
            }
            Ok(call) => self.call(&call, Arrival::Alone).await,
        };
        if let Some(reply) = reply {
            self.replies.send(reply).await.ok();
        }
    }

    async fn call(&self, call: &Value, arrival: Arrival) -> Option<Reply> {
        let request_id = call.get("id");
        let reply_id =
            request_id.filter(|id| id.is_number() || id.is_string()).unwrap_or(&Value::Null);
        let invalid = |message: &str| Some(refusal(reply_id, INVALID_REQUEST_CODE, message.into()));
        let id = match request_id {
            None | Some(Value::Null) => Id::Null,
            Some(Value::String(id)) => Id::Str(id.clone().into()),
            Some(id) => match id.as_u64() {
                Some(id) => Id::Number(id),
                None => return invalid("`id` must be a string, or a whole number from 0 up"),
            },
        };
        let (Some("2.0"), Some(name)) = (call["jsonrpc"].as_str(), call["method"].as_str()) else {
            return invalid("a request needs \"jsonrpc\": \"2.0\" and a `method`");
        };
        let params = match &call["params"] {
            Value::Null => None,
            params @ (Value::Object(_) | Value::Array(_)) => Some(params.to_string()),
            _ => return invalid("`params` must be an object"),
        };
        let params = Params::new(params.as_deref()).into_owned();
        let none = Extensions::new();

        let response = match self.methods.method(name) {
            None => {
                let message = format!(
                    "this daemon, version {VERSION}, has no method {:?}",
                    rlctl_engine::clip(name, 100)
                );
                return request_id.map(|_| refusal(reply_id, METHOD_NOT_FOUND_CODE, message));
            }
            Some(MethodCallback::Sync(callback)) => callback(id, params, MAX_REPLY, none),
            Some(MethodCallback::Async(callback)) => {
                callback(id, params, self.connection, MAX_REPLY, none).await
            }
            Some(MethodCallback::Unsubscription(callback)) => {
                callback(id, params, self.connection, MAX_REPLY, none)
            }
            // A subscription writes its own reply, so it cannot be part of a batch.
            Some(MethodCallback::Subscription(callback)) => {
                request_id?;
                if arrival == Arrival::InBatch {
                    return invalid("a batch cannot subscribe");
                }
                let Some(subscription_permit) = self.subscriptions.acquire() else {
                    return invalid("this connection has too many subscriptions");
                };
                let state = SubscriptionState {
                    conn_id: self.connection,
                    id_provider: &RandomIntegerIdProvider,
                    subscription_permit,
                };
                callback(id, params, MethodSink::new(self.replies.clone()), state, none).await;
                return None;
            }
        };
        request_id.map(|_| response.into_json())
    }
}

pub(super) fn refusal(id: &Value, code: i32, message: String) -> Reply {
    let kind = if code == METHOD_NOT_FOUND_CODE {
        ErrorKind::IncompatibleRuntime
    } else {
        ErrorKind::InvalidInput
    };
    let error = Error::new(kind, message).hint("`rpc.discover` describes each method");
    raw(&json!({"jsonrpc": "2.0", "id": id, "error": reply_error(code, error)}))
}

fn raw(value: &impl serde::Serialize) -> Reply {
    to_raw_value(value).unwrap_or_default()
}
