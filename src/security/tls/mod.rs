//! Keys, certificates and trust: what a TLS handshake starts from, and whom it has proved.
//!
//! The records of a connection are the business of `runtime::tls`.

mod context;
mod der;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod identity;
mod jks;
mod keyring;
mod pem;
mod sources;
mod store;
mod subject;
#[cfg(test)]
mod tests;
mod trust;

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, RwLock};

use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{CertificateError, InvalidMessage};

use self::context::{Context, Ends};
pub use self::keyring::{Keyring, KeyringError};
use self::sources::Sources;
pub(super) use self::sources::trusted_by_host;
use super::{FailureLog, Principal};
use crate::config::{PrincipalRules, Stores, TlsConfig};
use crate::metrics::{self, Counter};
use crate::runtime::net::Socket;
use crate::runtime::tls::Session;

const POISON: &str = "a panic ends the process";

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot use the {kind} store {place}: {cause}")]
    Store {
        kind: &'static str,
        place: String,
        cause: String,
    },
    #[error("{0}")]
    Settings(&'static str),
    #[error(
        "ssl.enabled.protocols and ssl.cipher.suites leave nothing that rustls has: TLSv1.2 and \
         TLSv1.3, with AES-GCM or ChaCha20 and an ephemeral key"
    )]
    NoCipherSuite,
}

/// The TLS of one listener, which is also how a node dials that listener of others; or of a command.
pub struct Tls {
    /// For the handshakes that it accepts.
    pub failures: FailureLog,
    given: TlsConfig,
    ends: Ends,
    principal_rules: PrincipalRules,
    current: RwLock<Arc<Context>>,
    /// What `current` was made from, or else why the stores were last refused, so that this is said
    /// once. Refreshes take turns on this lock.
    last_reading: Mutex<Result<Sources, String>>,
}

impl Tls {
    pub fn for_command(given: TlsConfig) -> Result<Self, TlsError> {
        let (accepts, dials) = (false, true);
        Self::load(given, Ends { accepts, dials })
    }

    fn load(given: TlsConfig, ends: Ends) -> Result<Self, TlsError> {
        let sources = Sources::read(given.given());
        Ok(Self {
            failures: FailureLog::default(),
            given,
            ends,
            principal_rules: sources.settings.principal_rules.clone(),
            current: RwLock::new(Arc::new(Context::new(&sources, ends)?)),
            last_reading: Mutex::new(Ok(sources)),
        })
    }

    /// Shakes hands with a client, for as long as the caller lets it. A refusal by either side is
    /// `InvalidData`.
    pub async fn accept(&self, socket: &Socket) -> io::Result<Principal> {
        let config = self.context().server.clone();
        let session = Session::server(config.expect("its listener is this node's"))?;
        let certificate = socket.secure(session).await.map_err(explain);
        let principal = certificate.and_then(|shown| self.principal_of(shown.as_ref()));
        if (principal.as_ref()).is_err_and(|error| error.kind() == ErrorKind::InvalidData) {
            metrics::add(Counter::TlsRefusals, 1);
        }
        principal
    }

    /// The start of a handshake with `host`, which its certificate has to name.
    pub fn greet(&self, host: &str) -> io::Result<Session> {
        let name = ServerName::try_from(host.to_owned());
        let name = name.map_err(|_| invalid(format!("no certificate can name {host:?}")))?;
        let config = self.context().client.clone();
        let untrusting = "this host trusts no authority, so ssl.truststore.location must be set";
        Session::client(config.ok_or_else(|| invalid(untrusting))?, name)
    }

    fn context(&self) -> Arc<Context> {
        self.current.read().expect(POISON).clone()
    }

    fn principal_of(&self, certificate: Option<&CertificateDer<'_>>) -> io::Result<Principal> {
        let Some(certificate) = certificate else {
            return Ok(Principal::anonymous());
        };
        let (_, parsed) = x509_parser::parse_x509_certificate(certificate)
            .map_err(|_| invalid("its certificate is malformed"))?;
        let subject = subject::format(parsed.subject());
        let name = self.principal_rules.apply(&subject);
        let unmapped = || {
            invalid(format!(
                "ssl.principal.mapping.rules has none for {subject:?}"
            ))
        };
        Ok(Principal::user(&name.ok_or_else(unmapped)?))
    }

    fn check(&self, dynamic: &Stores) -> Result<(), TlsError> {
        let sources = Sources::read(self.given.beneath(dynamic));
        self.successor(&sources).map(drop)
    }

    fn refresh(&self, dynamic: &impl Fn() -> Stores) {
        let mut last = self.last_reading.lock().expect(POISON);
        let sources = Sources::read(self.given.beneath(&dynamic()));
        if last.as_ref() == Ok(&sources) {
            return;
        }
        match self.successor(&sources).map_err(|error| error.to_string()) {
            Ok(context) => {
                *self.current.write().expect(POISON) = Arc::new(context);
                self.announce();
                *last = Ok(sources);
            }
            Err(cause) if last.as_ref().err() == Some(&cause) => {}
            Err(cause) => {
                let name = &self.given.listener;
                tracing::warn!("the listener {name} keeps its former certificates: {cause}");
                *last = Err(cause);
            }
        }
    }

    fn successor(&self, sources: &Sources) -> Result<Context, TlsError> {
        let (old, new) = (self.context(), Context::new(sources, self.ends)?);
        if let Some((old, new)) = old.identity.as_ref().zip(new.identity.as_ref()) {
            (new.check_can_replace(old, &sources.settings))
                .map_err(|cause| sources.key_store_fault(cause))?;
        }
        Ok(new)
    }

    fn announce(&self) {
        let name = &self.given.listener;
        match &self.context().identity {
            None => tracing::info!("the listener {name} has read its trust store"),
            Some(own) => match own.check_dates() {
                Ok(()) => tracing::info!(
                    "the listener {name} has read its stores, and is {:?} until {}",
                    own.subject,
                    own.expiry
                ),
                Err(cause) => tracing::warn!("clients will refuse the listener {name}: {cause}"),
            },
        }
    }
}

/// Adds the likely cause to a fault of TLS whose own words do not tell it.
pub fn explain(error: io::Error) -> io::Error {
    use CertificateError::{NotValidForName, NotValidForNameContext, Other, UnknownIssuer};
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage as Malformed};
    let hint = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(Malformed(InvalidMessage::InvalidContentType)) => "the other side does not speak TLS",
        Some(InvalidCertificate(UnknownIssuer)) => "the trust store lacks its issuer",
        Some(InvalidCertificate(NotValidForName | NotValidForNameContext { .. })) => {
            "the host must be among its subject alternative names"
        }
        Some(InvalidCertificate(Other(cause))) if cause.to_string().contains("CertVersion") => {
            "it is of X.509 version 1; sign it again with an extension, such as subjectAltName"
        }
        Some(AlertReceived(_)) => "the other side has refused; its log may say why",
        _ => return error,
    };
    invalid(format!("{error} ({hint})"))
}

fn invalid(cause: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause.into())
}
