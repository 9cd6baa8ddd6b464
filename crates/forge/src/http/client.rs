//! Builds the HTTP client.

use reqwest::blocking::Client;
use reqwest::{Certificate, NoProxy, Proxy, Url, redirect};
use rlctl_protocol::Env;

use crate::{Error, Result};

/// The proxy and extra root certificates come from `env`, never from this process's environment.
pub(super) fn client(base: &Url, env: &Env) -> Result<Client> {
    // This fails only if a provider is already installed.
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, and aws-lc is a long C build"
    )]
    rustls::crypto::ring::default_provider().install_default().ok();
    let variable = |name: &str| {
        let value = |name: String| Some((env.get(&name).filter(|value| !value.is_empty())?, name));
        value(name.to_lowercase()).or_else(|| value(name.to_uppercase()))
    };
    let unusable = |what: &str, why: &str| Error::Setting { what: what.into(), why: why.into() };

    let mut builder = Client::builder()
        .user_agent(concat!("rlctl/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .no_proxy();
    if let Some((url, name)) =
        variable(&format!("{}_proxy", base.scheme())).or_else(|| variable("all_proxy"))
    {
        // The value may hold a password, so no message repeats it.
        let proxy = Proxy::all(url).map_err(|_| unusable(&name, "it is not a proxy's URL"))?;
        let direct = variable("no_proxy").and_then(|(list, _)| NoProxy::from_string(list));
        builder = builder.proxy(proxy.no_proxy(direct));
    }
    if base.scheme() == "http" {
        // Skip the system's root certificates: they are slow to load, and a minimal system has
        // none.
        builder = builder.tls_certs_only([]);
    } else if let Some((path, name)) = variable("SSL_CERT_FILE") {
        let roots =
            std::fs::read(path).ok().and_then(|pem| Certificate::from_pem_bundle(&pem).ok());
        builder =
            builder.tls_certs_merge(roots.ok_or_else(|| unusable(&name, "it is no PEM file"))?);
    }
    builder.build().map_err(|error| {
        let cause = std::error::Error::source(&error).map(ToString::to_string);
        unusable("the system's store of certificates", &cause.unwrap_or_else(|| error.to_string()))
    })
}
