//! How a node or a command connects to others: with which TLS settings, and as whom.

use std::path::Path;

use super::given::Given;
use super::node::Node;
use super::syntax::{Optional, Parsed};
use super::table::settings;
use super::{
    ConfigError, Credentials, HttpListener, Listener, ListenerSettings, Mechanism, Role,
    SecurityProtocol, TlsConfig, Warning, foreign, logins, per_listener, tls,
};

const MECHANISM: Optional<Parsed<Mechanism>> =
    Optional(Parsed(Mechanism::parse, Mechanism::EXPECTED));

const HTTP_LISTENER: &str = "http.listener";
const BROKERS_MECHANISM: &str = "sasl.mechanism.inter.broker.protocol";
const CONTROLLERS_MECHANISM: &str = "sasl.mechanism.controller.protocol";
const PROTOCOL: &str = "security.protocol";
const CLIENT_MECHANISM: &str = "sasl.mechanism";
const BOOTSTRAP_SERVERS: &str = "bootstrap.servers";

settings! {
    pub struct Mechanisms from SETTINGS {
        /// How a broker logs in to the others, if their listener has SASL. The name and password
        /// are in that listener's `sasl.jaas.config` for this mechanism.
        brokers: Option<Mechanism> = "sasl.mechanism.inter.broker.protocol", default "", MECHANISM;

        /// The same for the controllers' listener.
        controllers: Option<Mechanism> = "sasl.mechanism.controller.protocol",
            default "", MECHANISM;
    }
}

/// What a node needs to secure its connections.
#[derive(Clone, Debug, PartialEq)]
pub struct Transport {
    /// For each listener with TLS that this node has or dials.
    pub tls: Vec<TlsConfig>,
    pub to_brokers: Route,
    pub to_controllers: Route,
}

/// The way to one listener of the other nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Route {
    pub listener: String,
    /// `None` without SASL. A node that may stay alone starts without credentials, and keeps the
    /// complaint for when it has to dial.
    pub login: Option<Result<Credentials, String>>,
}

/// A properties file of Kafka's clients, as far as it says how to connect.
#[derive(Debug, Default)]
pub struct CommandConfig {
    pub bootstrap_servers: Option<String>,
    pub tls: Option<TlsConfig>,
    pub credentials: Option<Credentials>,
    /// The names in the file that have no effect.
    pub ignored: Vec<String>,
}

impl Transport {
    pub(super) fn read(
        given: &Given,
        node: &Node,
        role: &Role,
        listeners: &[Listener],
        warnings: &mut Vec<Warning>,
    ) -> Result<Self, ConfigError> {
        let opened = role.controller_listener.as_ref().map(|it| &it.name);
        let dialled = node.controller_listener_names.first();
        let for_quorum = opened.or(dialled.filter(|_| !role.is_alone()));
        let protocol_of = |listener| node.protocol_of(listener).unwrap_or_default();
        let names = listeners.iter().map(|it| &it.name).chain(for_quorum);
        let mut all = Vec::from_iter(names.clone().map(|it| (it.as_str(), protocol_of(it))));
        let http = given.get(HTTP_LISTENER).and_then(HttpListener::parse);
        let for_http = match http.is_some_and(|it| it.has_tls) {
            false => None,
            true if all.iter().any(|(name, _)| *name == HttpListener::NAME) => {
                let problem = "a listener is named HTTP, which is the name that TLS has here";
                return Err(given.bad_value(HTTP_LISTENER, problem));
            }
            true => {
                all.push((HttpListener::NAME, SecurityProtocol::Ssl));
                // As with SASL, a certificate is a login here only if that is asked for by name.
                let protocol = SecurityProtocol::SaslSsl;
                Some(TlsConfig::read(
                    given,
                    HttpListener::NAME,
                    protocol,
                    &mut Vec::new(),
                ))
            }
        };
        warnings.extend(per_listener::review(given, &all)?);
        let tls = names.filter(|name| protocol_of(name).has_tls());
        let tls = tls.map(|name| TlsConfig::read(given, name, protocol_of(name), warnings));

        let route = |listener: &str, mechanism, setting| {
            let has_sasl = node.protocol_of(listener).is_some_and(|it| it.has_sasl());
            let login = match has_sasl.then(|| node_login(given, listener, mechanism, setting)) {
                Some(Err(error)) if !role.is_own_quorum() => return Err(error),
                login => login.map(|it| it.map_err(|error| error.to_string())),
            };
            let listener = listener.into();
            Ok(Route { listener, login })
        };
        let Mechanisms {
            brokers,
            controllers,
        } = Mechanisms::read(|setting| given.text_of(setting));
        if let Some(own) = (role.controller_listener.as_ref()).filter(|it| it.protocol.has_sasl()) {
            logins::check_for_quorum(given, &own.name, controllers)?;
        }
        let for_quorum = for_quorum.map_or("", String::as_str);
        Ok(Self {
            tls: tls.chain(for_http).collect::<Result<_, _>>()?,
            to_brokers: route(&role.peer_listener, brokers, BROKERS_MECHANISM)?,
            to_controllers: route(for_quorum, controllers, CONTROLLERS_MECHANISM)?,
        })
    }
}

fn node_login(
    given: &Given,
    listener: &str,
    mechanism: Option<Mechanism>,
    setting: &str,
) -> Result<Credentials, ConfigError> {
    let problem = format!("must be set, since nodes log in to each other on {listener}");
    let mechanism = mechanism.ok_or_else(|| given.bad_secret(setting, problem))?;
    let own = ListenerSettings::new(given, listener).for_mechanism(mechanism);
    Credentials::read(mechanism, |name| own.get(name)).map_err(|it| match own.get(it.name) {
        Some(_) => own.bad_secret(it.name, it.problem),
        None => own.lacks(it.name, "for this node to log in to the others"),
    })
}

impl CommandConfig {
    pub fn load(file: &Path) -> Result<Self, ConfigError> {
        let mut given = Given::default();
        given.add_file(file)?;
        let is_for_connecting = |name: &str| name.starts_with("ssl.") || name.starts_with("sasl.");
        foreign::refuse_placeholders(&given, is_for_connecting)?;
        let protocol = given.get(PROTOCOL).map(SecurityProtocol::parse);
        let protocol =
            (protocol.unwrap_or(Some(SecurityProtocol::Plaintext))).ok_or_else(|| {
                given.bad_value(PROTOCOL, format!("must be {}", SecurityProtocol::EXPECTED))
            })?;
        let servers = given.get(BOOTSTRAP_SERVERS).filter(|it| !it.is_empty());
        let mut this = Self {
            bootstrap_servers: servers.map(String::from),
            ..Self::default()
        };
        let mut used = vec![PROTOCOL, BOOTSTRAP_SERVERS];
        if protocol.has_tls() {
            this.tls = Some(TlsConfig::read(&given, "", protocol, &mut Vec::new())?);
            used.extend(tls::SETTINGS.iter().map(|setting| setting.name));
        }
        if protocol.has_sasl() {
            let problem = format!("must be {}", Mechanism::EXPECTED);
            let mechanism = given.get(CLIENT_MECHANISM).and_then(Mechanism::parse);
            let mechanism = mechanism.ok_or_else(|| given.bad_secret(CLIENT_MECHANISM, problem))?;
            let credentials = Credentials::read(mechanism, |name| given.get(name));
            this.credentials =
                Some(credentials.map_err(|it| given.bad_secret(it.name, it.problem))?);
            used.extend(Credentials::NAMES.into_iter().chain([CLIENT_MECHANISM]));
        }
        for (name, value, _) in given.iter().filter(|(name, ..)| !used.contains(name)) {
            // Such as another client's name for a trust store, without which more would be trusted.
            let is_for_tls = protocol.has_tls() && name.starts_with("ssl.") && !value.is_empty();
            if is_for_tls && !foreign::MEANINGLESS.contains(&name) {
                let problem = "is not among the TLS settings that Corelane has, which are Java's";
                return Err(given.bad_secret(name, problem));
            }
            this.ignored.push(name.into());
        }
        Ok(this)
    }
}
