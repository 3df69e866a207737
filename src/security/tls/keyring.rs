//! The TLS of all of a node's listeners.

use std::sync::Arc;

use super::context::{self, Ends};
use super::{Tls, TlsError};
use crate::config::{Config, HttpListener, Stores, TlsConfig};

#[derive(Debug, thiserror::Error)]
#[error("cannot set up TLS for the listener {listener}: {cause}")]
pub struct KeyringError {
    listener: String,
    cause: TlsError,
}

#[derive(Clone, Default)]
pub struct Keyring(Vec<Arc<Tls>>);

impl Keyring {
    /// Reads the stores that the properties file names.
    pub fn load(config: &Config) -> Result<Self, KeyringError> {
        let (role, transport) = (&config.role, &config.transport);
        let load = |given: &TlsConfig| {
            let name = &given.listener;
            let mut own = config.listeners.iter().chain(&role.controller_listener);
            let routes = [&transport.to_brokers, &transport.to_controllers];
            let ends = Ends {
                accepts: own.any(|listener| listener.name == *name) || name == HttpListener::NAME,
                dials: !role.is_alone() && routes.iter().any(|route| route.listener == *name),
            };
            let tls = Tls::load(given.clone(), ends).map_err(|cause| fault(name, cause))?;
            if let lacking @ [_, ..] = &context::left_out(&given.given())[..] {
                let lacking = lacking.join(", ");
                tracing::warn!("the listener {name} does without {lacking}, which rustls lacks");
            }
            tls.announce();
            Ok(Arc::new(tls))
        };
        Result::from_iter(transport.tls.iter().map(load)).map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `None` for a listener without TLS.
    pub fn get(&self, listener: &str) -> Option<&Arc<Tls>> {
        self.0.iter().find(|tls| tls.given.listener == listener)
    }

    /// Whether [`Self::refresh`] would take up all that `dynamic` leads to. This blocks.
    pub fn check(&self, dynamic: &Stores) -> Result<(), KeyringError> {
        self.0.iter().try_for_each(|tls| {
            (tls.check(dynamic)).map_err(|cause| fault(&tls.given.listener, cause))
        })
    }

    /// Takes up stores that have changed, for new connections. `dynamic` gives what the metadata
    /// holds for this node by then. This blocks.
    pub fn refresh(&self, dynamic: impl Fn() -> Stores) {
        self.0.iter().for_each(|tls| tls.refresh(&dynamic));
    }
}

fn fault(listener: &str, cause: TlsError) -> KeyringError {
    let listener = listener.into();
    KeyringError { listener, cause }
}
