//! Works out which addresses to listen on, and which address to tell the clients of each.

use std::net::IpAddr;

use super::ConfigError;
use super::given::Given;
use super::node::Node;

const PLAINTEXT: &str = "PLAINTEXT";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SecurityProtocol {
    #[default]
    Plaintext,
    Ssl,
    SaslPlaintext,
    SaslSsl,
}

impl SecurityProtocol {
    const ALL: [Self; 4] = [
        Self::Plaintext,
        Self::Ssl,
        Self::SaslPlaintext,
        Self::SaslSsl,
    ];

    pub(super) const EXPECTED: &str = "PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL";

    pub fn parse(text: &str) -> Option<Self> {
        (Self::ALL.into_iter()).find(|protocol| protocol.name().eq_ignore_ascii_case(text))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Plaintext => PLAINTEXT,
            Self::Ssl => "SSL",
            Self::SaslPlaintext => "SASL_PLAINTEXT",
            Self::SaslSsl => "SASL_SSL",
        }
    }

    pub fn has_tls(self) -> bool {
        matches!(self, Self::Ssl | Self::SaslSsl)
    }

    pub fn has_sasl(self) -> bool {
        matches!(self, Self::SaslPlaintext | Self::SaslSsl)
    }
}

impl std::fmt::Display for SecurityProtocol {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    /// In upper case.
    pub name: String,
    pub protocol: SecurityProtocol,
    /// A host name, or an IP address without brackets.
    pub host: String,
    /// With 0 the kernel picks a port.
    pub port: u16,
    /// Never a wildcard address.
    pub advertised_host: String,
    /// `None` for the port that was bound.
    pub advertised_port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    /// Empty for every interface.
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpListener {
    pub address: Address,
    pub has_tls: bool,
}

impl HttpListener {
    /// Under which it has its own settings for TLS.
    pub const NAME: &str = "HTTP";

    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, address) = text.split_once("://").unwrap_or(("http", text));
        let has_tls = scheme.eq_ignore_ascii_case("https");
        let address = Address::parse(address.trim_end_matches('/'))?;
        (has_tls || scheme.eq_ignore_ascii_case("http")).then_some(Self { address, has_tls })
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.host.contains(':') {
            true => write!(formatter, "[{}]:{}", self.host, self.port),
            false => write!(formatter, "{}:{}", self.host, self.port),
        }
    }
}

impl Address {
    pub fn parse(text: &str) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;
        let unbracketed = host
            .strip_prefix('[')
            .and_then(|host| host.strip_suffix(']'));
        let host = unbracketed.unwrap_or(host);
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-%._:".contains(c);
        host.chars().all(is_allowed).then_some(Self {
            host: host.into(),
            port: port.parse().ok()?,
        })
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    pub(super) fn is_wildcard(&self) -> bool {
        self.ip().is_some_and(|ip| ip.is_unspecified())
    }

    /// Kafka lets two listeners share a port only if one is IPv4 and the other IPv6.
    fn collides_with(&self, other: &Self) -> bool {
        let families = self.ip().zip(other.ip());
        let families_differ = families.is_some_and(|(a, b)| a.is_ipv4() != b.is_ipv4());
        self.port == other.port && self.port != 0 && !families_differ
    }
}

/// One item of `listeners` or `advertised.listeners`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedAddress {
    pub name: String,
    pub address: Address,
}

impl NamedAddress {
    pub fn parse(text: &str) -> Option<Self> {
        let (name, address) = text.split_once("://").unwrap_or((PLAINTEXT, text));
        Some(Self {
            name: parse_name(name)?,
            address: Address::parse(address)?,
        })
    }
}

pub fn parse_name(text: &str) -> Option<String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    (!text.is_empty() && text.chars().all(is_allowed)).then(|| text.to_ascii_uppercase())
}

/// One item of `listener.security.protocol.map`: a listener's name and its protocol.
pub fn parse_mapping(text: &str) -> Option<(String, SecurityProtocol)> {
    let (name, protocol) = text.split_once(':')?;
    parse_name(name.trim()).zip(SecurityProtocol::parse(protocol.trim()))
}

pub fn resolve(node: &Node, host_name: &str, given: &Given) -> Result<Vec<Listener>, ConfigError> {
    let (bound, mut advertised) = (node.listeners.clone(), node.advertised_listeners.clone());
    let is_bound = |name: &String| bound.iter().any(|listener| listener.name == *name);
    advertised
        .retain(|it| is_bound(&it.name) || !node.controller_listener_names.contains(&it.name));
    check_bound(&bound, node).map_err(|problem| given.bad_value("listeners", problem))?;
    check_advertised(&advertised, &bound)
        .map_err(|problem| given.bad_value("advertised.listeners", problem))?;

    let resolve = |NamedAddress { name, address }| {
        let told = advertised
            .iter()
            .find(|told| told.name == name)
            .map(|told| &told.address);
        let advertised_host = match told.unwrap_or(&address) {
            any if any.host.is_empty() || any.is_wildcard() => host_name.into(),
            named => named.host.clone(),
        };
        Listener {
            protocol: node.protocol_of(&name).expect("it has been checked"),
            name,
            host: if address.host.is_empty() {
                "0.0.0.0".into()
            } else {
                address.host
            },
            port: address.port,
            advertised_host,
            advertised_port: told.map(|told| told.port).filter(|&port| port != 0),
        }
    };
    Ok(bound.into_iter().map(resolve).collect())
}

fn check_bound(bound: &[NamedAddress], node: &Node) -> Result<(), String> {
    check_names_differ(bound)?;
    for (index, NamedAddress { name, address }) in bound.iter().enumerate() {
        if let Some(other) = bound[..index]
            .iter()
            .find(|other| other.address.collides_with(address))
        {
            return Err(format!("{} and {name} cannot share a port", other.name));
        }
        if node.protocol_of(name).is_none() {
            return Err(format!(
                "{name} has no protocol; add one, such as {name}:{PLAINTEXT}, to \
                 listener.security.protocol.map"
            ));
        }
    }
    Ok(())
}

fn check_advertised(advertised: &[NamedAddress], bound: &[NamedAddress]) -> Result<(), String> {
    check_names_differ(advertised)?;
    for NamedAddress { name, address } in advertised {
        if !bound.iter().any(|listener| listener.name == *name) {
            return Err(format!("listeners has none named {name}"));
        }
        if address.is_wildcard() {
            let host = &address.host;
            return Err(format!(
                "no client can connect to {host}; give an address that they can reach"
            ));
        }
    }
    Ok(())
}

fn check_names_differ(listeners: &[NamedAddress]) -> Result<(), String> {
    for (index, NamedAddress { name, .. }) in listeners.iter().enumerate() {
        if listeners[..index].iter().any(|other| other.name == *name) {
            return Err(format!("two listeners are named {name}"));
        }
    }
    Ok(())
}
