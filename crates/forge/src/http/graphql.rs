//! GitHub's GraphQL API, which reports most errors in a reply with the status 200.

use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Http;
use crate::{Error, Result};

#[derive(Deserialize)]
struct Envelope {
    #[serde(default)]
    data: Value,
    errors: Option<Vec<Problem>>,
}

#[derive(Deserialize)]
struct Problem {
    #[serde(rename = "type")]
    kind: Option<String>,
    message: String,
}

impl Http {
    /// Returns the part of the reply's data at the JSON pointer `at`. Partial data is an error.
    pub fn graphql<T: DeserializeOwned>(
        &self,
        query: &str,
        variables: Value,
        at: &str,
    ) -> Result<T> {
        self.require_token()?;
        let mut url = self.url("/graphql", &[]);
        url.set_path(&url.path().replace("/api/v3/graphql", "/api/graphql"));
        let body = json!({"query": query, "variables": variables});
        let reply = self.call(&Method::POST, url, Some(&body))?;
        let Envelope { data, errors } = self.parse(&reply)?;
        let Some(Problem { kind, message }) = errors.into_iter().flatten().next() else {
            let part = data.pointer(at).unwrap_or(&Value::Null);
            return T::deserialize(part).map_err(|error| self.unexpected(error.to_string()));
        };
        let (host, hint, message) = (self.host.clone(), self.hint.clone(), self.quote(&message));
        Err(match kind.as_deref() {
            Some("RATE_LIMITED" | "RATE_LIMIT") => {
                Error::RateLimited { host, seconds: reply.wait_for_limit() }
            }
            Some("FORBIDDEN" | "INSUFFICIENT_SCOPES") => {
                Error::Denied { host, status: 403, message, hint }
            }
            Some("NOT_FOUND") => Error::NotFound { host, hint },
            _ => Error::Status { host, status: reply.status, message },
        })
    }
}
