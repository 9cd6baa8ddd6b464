//! What can go wrong, and how to fix it. No variant holds a token.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("there is no token for {host}")]
    NoToken { host: String, hint: String },
    #[error("{host} refused the request ({status}): {message}")]
    Denied { host: String, status: u16, message: String, hint: String },
    #[error("{host} has no such project or pull request, or does not show it")]
    NotFound { host: String, hint: String },
    #[error("the rate limit of {host} is used up")]
    RateLimited { host: String, seconds: u64 },
    #[error("cannot reach {host}: {cause}")]
    Unreachable { host: String, cause: String },
    #[error("{host} answered {status}: {message}")]
    Status { host: String, status: u16, message: String },
    #[error("{host} redirects to {to}, which must not get its token")]
    Elsewhere { host: String, to: String },
    #[error("the answer of {host} is not what its API gives: {why}")]
    Unexpected { host: String, why: String },
    #[error("a reply went into your pending review, where nobody else sees it")]
    PendingReview,
    #[error("{what} is not usable: {why}")]
    Setting { what: String, why: String },
}

impl Error {
    /// What the user can do about it.
    pub fn hint(&self) -> String {
        match self {
            Self::NoToken { hint, .. }
            | Self::Denied { hint, .. }
            | Self::NotFound { hint, .. } => hint.clone(),
            Self::RateLimited { seconds, .. } => {
                format!("try again in {}", rlctl_engine::count(minutes(*seconds), "minute"))
            }
            Self::Unreachable { .. } => "check the network and HTTPS_PROXY, then try again".into(),
            Self::Status { .. } => "try again later".into(),
            Self::Elsewhere { host, .. } | Self::Unexpected { host, .. } => {
                format!("check `kind` and `api_url` under [forges.{host:?}] in your config")
            }
            Self::PendingReview => "submit that review".into(),
            Self::Setting { .. } => "correct it, then try again".into(),
        }
    }

    /// Whether a retry may succeed. The server may also have carried out the failed request.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Status { status: 500.., .. })
    }

    /// Whether the token lacks access. Forges also answer 404 for what a token may not see.
    pub(crate) fn is_inaccessible(&self) -> bool {
        matches!(self, Self::NotFound { .. } | Self::Denied { status: 403, .. })
    }
}

fn minutes(seconds: u64) -> usize {
    usize::try_from(seconds.div_ceil(60).max(1)).unwrap_or(usize::MAX)
}
