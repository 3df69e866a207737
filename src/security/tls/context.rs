//! What rustls needs for new connections, made from one reading of the stores.

use std::sync::Arc;

use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, ring};
use rustls::server::NoServerSessionStorage;
use rustls::sign::SingleCertAndKey;
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, ServerConfig, SupportedCipherSuite, SupportedProtocolVersion};

use super::TlsError;
use super::identity::Identity;
use super::sources::{self, Sources};
use super::trust::Trust;
use crate::config::{ClientAuth, TlsSettings};

const VERSIONS: [(&str, &SupportedProtocolVersion); 2] = [("TLSv1.3", &TLS13), ("TLSv1.2", &TLS12)];

/// Which ends of connections a set of settings is for.
#[derive(Clone, Copy)]
pub struct Ends {
    pub accepts: bool,
    pub dials: bool,
}

/// Sessions are never resumed: each connection proves itself against the stores of its own time.
pub struct Context {
    pub server: Option<Arc<ServerConfig>>,
    /// `None` also if nobody is trusted, which matters only once there is somebody to dial.
    pub client: Option<Arc<ClientConfig>>,
    pub identity: Option<Identity>,
}

impl Context {
    pub fn new(sources: &Sources, ends: Ends) -> Result<Self, TlsError> {
        let settings = &sources.settings;
        #[allow(
            deprecated,
            reason = "the alternative needs more than a C compiler to build"
        )]
        let provider = Arc::new(CryptoProvider {
            cipher_suites: suites(settings),
            ..ring::default_provider()
        });
        let identity = sources.identity()?;
        let trust = sources.trusted()?.map(|certificates| {
            let trust = Trust::new(certificates, settings, &provider).map(Arc::new);
            trust.ok_or_else(|| sources.trust_store_fault("its certificates are malformed"))
        });
        let parts = Parts {
            settings,
            identity: identity.as_ref(),
            trust: trust.transpose()?,
            provider,
        };
        Ok(Self {
            server: ends.accepts.then(|| parts.server()).transpose()?,
            client: (ends.dials.then(|| parts.trust_in_servers()).flatten())
                .map(|trust| parts.client(trust))
                .transpose()?,
            identity,
        })
    }
}

struct Parts<'a> {
    settings: &'a TlsSettings,
    identity: Option<&'a Identity>,
    trust: Option<Arc<Trust>>,
    provider: Arc<CryptoProvider>,
}

impl Parts<'_> {
    fn server(&self) -> Result<Arc<ServerConfig>, TlsError> {
        let needs_key = "it needs ssl.keystore.location, or ssl.keystore.key";
        let key = self.own_key().ok_or(TlsError::Settings(needs_key))?;
        let builder = ServerConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&self.versions(true))
            .or(Err(TlsError::NoCipherSuite))?;
        let builder = match (self.settings.client_auth, &self.trust) {
            (ClientAuth::None, _) => builder.with_no_client_auth(),
            (_, Some(trust)) => builder.with_client_cert_verifier(trust.clone()),
            // The host's authorities would let in anyone who owns a domain.
            (_, None) => {
                return Err(TlsError::Settings(
                    "ssl.client.auth needs ssl.truststore.location, or ssl.truststore.certificates",
                ));
            }
        };
        let mut config = builder.with_cert_resolver(key);
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        config.ignore_client_order = !self.settings.cipher_suites.is_empty();
        Ok(Arc::new(config))
    }

    fn trust_in_servers(&self) -> Option<Arc<Trust>> {
        let of_host = || Trust::new(sources::trusted_by_host(), self.settings, &self.provider);
        self.trust.clone().or_else(|| of_host().map(Arc::new))
    }

    fn client(&self, trust: Arc<Trust>) -> Result<Arc<ClientConfig>, TlsError> {
        let builder = ClientConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&self.versions(self.settings.offers_newest))
            .or(Err(TlsError::NoCipherSuite))?
            .dangerous()
            .with_custom_certificate_verifier(trust);
        let mut config = match self.own_key() {
            Some(key) => builder.with_client_cert_resolver(key),
            None => builder.with_no_client_auth(),
        };
        config.resumption = Resumption::disabled();
        Ok(Arc::new(config))
    }

    fn own_key(&self) -> Option<Arc<SingleCertAndKey>> {
        Some(Arc::new(self.identity?.key.clone().into()))
    }

    /// Those that are enabled and have a cipher suite.
    fn versions(&self, includes_newest: bool) -> Vec<&'static SupportedProtocolVersion> {
        let (enabled, suites) = (&self.settings.versions, &self.provider.cipher_suites);
        let versions = VERSIONS.into_iter().skip(usize::from(!includes_newest));
        let versions = versions.filter(|(name, version)| {
            (enabled.is_empty() || enabled.iter().any(|it| it == name))
                && suites.iter().any(|suite| suite.version() == *version)
        });
        versions.map(|(_, version)| version).collect()
    }
}

/// The versions and cipher suites that the settings ask for and rustls lacks.
pub fn left_out(settings: &TlsSettings) -> Vec<&str> {
    let is_known = |name: &&String| VERSIONS.iter().any(|(known, _)| known == name);
    let versions = settings.versions.iter().filter(|name| !is_known(name));
    let suites = (settings.cipher_suites.iter()).filter(|name| suite_named(name).is_none());
    versions.chain(suites).map(String::as_str).collect()
}

fn suites(settings: &TlsSettings) -> Vec<SupportedCipherSuite> {
    match &settings.cipher_suites[..] {
        [] => ring::DEFAULT_CIPHER_SUITES.to_vec(),
        names => names.iter().filter_map(|name| suite_named(name)).collect(),
    }
}

fn suite_named(name: &str) -> Option<SupportedCipherSuite> {
    ring::ALL_CIPHER_SUITES.iter().copied().find(|suite| {
        let own_name = suite.suite().as_str().unwrap_or_default();
        own_name.replace("TLS13_", "TLS_") == name
    })
}
