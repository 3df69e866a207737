//! Gets a token or a set of keys from a file or an issuer. Every call blocks, for a bounded time.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::http::Response;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body};

use crate::config::Account;
use crate::security::tls;
use crate::types::MIB;

const BYTES_MAX: u64 = MIB as u64;
const PATIENCE: Duration = Duration::from_secs(10);

pub fn read(path: &Path) -> Result<String, String> {
    text_of(File::open(path).map_err(|error| error.to_string())?)
}

pub fn get(url: &str) -> Result<String, String> {
    body_of(agent().get(url).call())
}

/// OAuth's grant of client credentials.
pub fn post_credentials(
    url: &str,
    client: &Account,
    scope: Option<&str>,
) -> Result<String, String> {
    let pair = BASE64_STANDARD.encode(format!("{}:{}", client.name, client.password.expose()));
    let form = [("grant_type", "client_credentials")].into_iter();
    let request = (agent().post(url))
        .header("Authorization", format!("Basic {pair}"))
        .header("Accept", "application/json");
    body_of(request.send_form(form.chain(scope.map(|scope| ("scope", scope)))))
}

/// It talks only to the address that the operator named: no redirect, and no proxy.
fn agent() -> Agent {
    #[allow(
        deprecated,
        reason = "the alternative needs more than a C compiler to build"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(provider))
        .root_certs(authorities());
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .timeout_global(Some(PATIENCE))
        .max_redirects(0)
        .proxy(None)
        .user_agent("corelane");
    config.build().into()
}

fn authorities() -> RootCerts {
    let trusted = tls::trusted_by_host().into_iter();
    RootCerts::from(trusted.map(|it| Certificate::from_der(&it).to_owned()))
}

fn body_of(response: Result<Response<Body>, ureq::Error>) -> Result<String, String> {
    match response.map_err(|error| error.to_string())? {
        response if response.status().is_success() => text_of(response.into_body().into_reader()),
        response => Err(format!("the answer has status {}", response.status())),
    }
}

fn text_of(source: impl Read) -> Result<String, String> {
    let mut text = String::new();
    match source.take(BYTES_MAX + 1).read_to_string(&mut text) {
        Ok(length) if length as u64 <= BYTES_MAX => Ok(text),
        Ok(_) => Err(format!("it has more than {BYTES_MAX} bytes")),
        Err(error) => Err(error.to_string()),
    }
}
