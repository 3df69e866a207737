//! The settings of TLS, for a listener or for a command. No file is opened here.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::given::Given;
use super::principal_rules::{PrincipalRules, RULES};
use super::secret::{SECRET, Secret};
use super::syntax::{Flag, List, Optional, PATH, Parsed, TEXT};
use super::table::{Setting, settings};
use super::{ConfigError, ListenerSettings, Overrides, SecurityProtocol, Warning, per_listener};

const CLIENT_AUTH: &str = "ssl.client.auth";

const STORE_TYPE: Parsed<()> = Parsed(
    |text| matches!(&*text.to_ascii_uppercase(), "JKS" | "PKCS12" | "PEM").then_some(()),
    "JKS, PKCS12 or PEM",
);
const CLIENT_AUTHS: Parsed<ClientAuth> = Parsed(
    |text| match &*text.to_ascii_lowercase() {
        "none" | "" => Some(ClientAuth::None),
        "requested" => Some(ClientAuth::Requested),
        "required" => Some(ClientAuth::Required),
        _ => None,
    },
    "none, requested or required",
);
const NEWEST_VERSION: Parsed<bool> = Parsed(
    |text| match text {
        "TLSv1.3" | "TLS" => Some(true),
        "TLSv1.2" => Some(false),
        _ => None,
    },
    "TLSv1.3, TLSv1.2 or TLS",
);
const IDENTIFICATION: Parsed<bool> = Parsed(
    |text| (text.is_empty() || text.eq_ignore_ascii_case("https")).then_some(!text.is_empty()),
    "https, or empty",
);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientAuth {
    None,
    Requested,
    Required,
}

settings! {
    #[derive(Clone, Debug, PartialEq)]
    pub struct TlsSettings from SETTINGS {
        /// The file with the private key and its chain of certificates.
        key_store: Option<PathBuf> = "ssl.keystore.location", default "", Optional(PATH);

        /// Has no effect: the file's content tells its type.
        key_store_type: () = "ssl.keystore.type", default "JKS", STORE_TYPE;

        /// The password of a JKS or PKCS#12 key store.
        key_store_password: Option<Secret> = "ssl.keystore.password", default "", Optional(SECRET);

        /// The password of an encrypted PEM key, or of a key in a JKS file if that has its own.
        key_password: Option<Secret> = "ssl.key.password", default "", Optional(SECRET);

        /// The private key as PEM text, in place of a file.
        key: Option<Secret> = "ssl.keystore.key", default "", Optional(SECRET);

        /// That key's certificates as PEM text, its own first.
        chain: Option<Secret> = "ssl.keystore.certificate.chain", default "", Optional(SECRET);

        /// The file with the certificates that are trusted. If none are given, whoever dials
        /// trusts the host's authorities.
        trust_store: Option<PathBuf> = "ssl.truststore.location", default "", Optional(PATH);

        /// Has no effect: the file's content tells its type.
        trust_store_type: () = "ssl.truststore.type", default "JKS", STORE_TYPE;

        /// The password of the trust store. Without it a JKS file is read unchecked.
        trust_store_password: Option<Secret> = "ssl.truststore.password",
            default "", Optional(SECRET);

        /// The trusted certificates as PEM text, in place of a file.
        trusted: Option<Secret> = "ssl.truststore.certificates", default "", Optional(SECRET);

        /// Whether clients must show a certificate, or may. As in Kafka, a `SASL_SSL` listener
        /// heeds this only under its own prefix.
        client_auth: ClientAuth = "ssl.client.auth", default "none", CLIENT_AUTHS;

        /// Turns the subject of a client's certificate into a user's name. The first rule that
        /// matches applies; with none, the connection is closed.
        principal_rules: PrincipalRules = "ssl.principal.mapping.rules", default "DEFAULT", RULES;

        /// The versions of TLS. Any but these two is left out, with a warning.
        versions: Vec<String> = "ssl.enabled.protocols", default "TLSv1.2,TLSv1.3", List(TEXT);

        /// The newest version to offer when dialling.
        offers_newest: bool = "ssl.protocol", default "TLSv1.3", NEWEST_VERSION;

        /// The cipher suites by their standard names, the preferred first. If it is not set, all
        /// that rustls has; one that it lacks is left out, with a warning.
        cipher_suites: Vec<String> = "ssl.cipher.suites", default "", List(TEXT);

        /// Whoever dials checks that the certificate names the host, unless this is empty.
        checks_host: bool = "ssl.endpoint.identification.algorithm",
            default "https", IDENTIFICATION;

        /// Whether a running node takes a new certificate that has another subject.
        allows_other_subject: bool = "ssl.allow.dn.changes", default "false", Flag;

        /// Whether a running node takes a new certificate that lacks a name of the old one.
        allows_fewer_names: bool = "ssl.allow.san.changes", default "false", Flag;
    }
}

/// What was given for one listener, or for a command.
#[derive(Clone, Debug, PartialEq)]
pub struct TlsConfig {
    /// In upper case; empty for a command.
    pub listener: String,
    texts: BTreeMap<&'static str, Secret>,
}

/// Changes to the listeners' stores, by their full names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stores(BTreeMap<String, Secret>);

impl TlsConfig {
    pub(super) fn read(
        given: &Given,
        listener: &str,
        protocol: SecurityProtocol,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self, ConfigError> {
        let own = ListenerSettings::new(given, listener);
        own.check(SETTINGS)?;
        let text_of = |it: &Setting| Some((it.name, Secret::new(own.text_of(it)?)));
        let mut this = Self {
            listener: listener.into(),
            texts: SETTINGS.iter().filter_map(text_of).collect(),
        };
        let is_inherited = own.key_of(CLIENT_AUTH) == CLIENT_AUTH;
        if protocol.has_sasl() && is_inherited && this.given().client_auth != ClientAuth::None {
            this.texts.remove(CLIENT_AUTH);
            let key = per_listener::key(listener, CLIENT_AUTH);
            let text = format!("does not apply to the {protocol} listener {listener}; {key} would");
            warnings.push(given.note(CLIENT_AUTH, text));
        }
        Ok(this)
    }

    pub fn given(&self) -> TlsSettings {
        self.beneath(&Stores::default())
    }

    pub fn beneath(&self, changed: &Stores) -> TlsSettings {
        TlsSettings::read(|setting| {
            let key = per_listener::key(&self.listener, setting.name);
            let text = changed.0.get(&key).or(self.texts.get(setting.name));
            text.map(Secret::expose)
        })
    }
}

impl Stores {
    /// `settings` are what the metadata holds for one broker.
    pub fn among(settings: &Overrides) -> Self {
        let is_valid = |key, text| changeable(key).is_some_and(|it| (it.accepts)(text));
        let valid = settings.iter().filter(|(key, text)| is_valid(key, text));
        Self(BTreeMap::from_iter(
            valid.map(|(key, text)| (key.clone(), Secret::new(text))),
        ))
    }
}

/// Those that say where a listener's keys and certificates are.
pub(super) fn can_change(setting: &Setting) -> bool {
    setting.name.starts_with("ssl.key") || setting.name.starts_with("ssl.truststore.")
}

/// The setting that `key` changes for one listener of a running broker.
pub(super) fn changeable(key: &str) -> Option<&'static Setting> {
    per_listener::setting_of(key).filter(|setting| can_change(setting))
}

pub fn is_changeable_tls_setting(key: &str) -> bool {
    changeable(key).is_some()
}
