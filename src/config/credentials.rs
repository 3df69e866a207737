//! What a command or a node logs in with, from the settings that Kafka's clients use for that.

use std::fmt;
use std::path::PathBuf;

use super::Secret;
use super::jaas::{Jaas, Options};

pub(super) const JAAS: &str = "sasl.jaas.config";
const TOKEN_URL: &str = "sasl.oauthbearer.token.endpoint.url";
const CLIENT_ID: &str = "sasl.oauthbearer.client.credentials.client.id";
const CLIENT_SECRET: &str = "sasl.oauthbearer.client.credentials.client.secret";
const SCOPE: &str = "sasl.oauthbearer.scope";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    Scram(ScramHash),
    OAuthBearer,
}

/// The numbers are those of Kafka's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(i8)]
pub enum ScramHash {
    Sha256 = 1,
    Sha512 = 2,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Credentials {
    Plain(Account),
    Scram(ScramHash, Account),
    Bearer(TokenSource),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub name: String,
    pub password: Secret,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TokenSource {
    File(PathBuf),
    /// An issuer that takes OAuth's client credentials.
    Issuer {
        url: String,
        client: Account,
        scope: Option<String>,
    },
}

/// What a URL in the settings names.
#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    File(PathBuf),
    Web(String),
}

/// Never holds a setting's value.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{name} {problem}")]
pub struct InvalidCredentials {
    pub name: &'static str,
    /// Completes "NAME ...".
    pub problem: String,
}

impl Mechanism {
    pub const ALL: [Self; 4] = [
        Self::Plain,
        Self::Scram(ScramHash::Sha256),
        Self::Scram(ScramHash::Sha512),
        Self::OAuthBearer,
    ];
    /// Completes "the value must be ...".
    pub const EXPECTED: &str = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER";

    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram(ScramHash::Sha256) => "SCRAM-SHA-256",
            Self::Scram(ScramHash::Sha512) => "SCRAM-SHA-512",
            Self::OAuthBearer => "OAUTHBEARER",
        }
    }

    /// The options of a JAAS line. Another module than Kafka's own would be Java code, whose checks
    /// cannot be made here.
    pub(super) fn options_of(self, line: &str) -> Result<Options, String> {
        let jaas = Jaas::parse(line).map_err(|cause| format!("is not valid: {cause}"))?;
        let module = match self {
            Self::Plain => "PlainLoginModule",
            Self::Scram(_) => "ScramLoginModule",
            Self::OAuthBearer => "OAuthBearerLoginModule",
        };
        // Java's clients take a name and a password from either of these.
        let has_password = |name: &str| matches!(name, "PlainLoginModule" | "ScramLoginModule");
        match jaas.module == module || has_password(module) && has_password(&jaas.module) {
            true => Ok(jaas.options),
            false => Err(format!("must name Kafka's {module} for {self}")),
        }
    }
}

impl fmt::Display for Mechanism {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl ScramHash {
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];

    pub fn of_number(number: i8) -> Option<Self> {
        Self::ALL.into_iter().find(|&hash| hash as i8 == number)
    }
}

impl Credentials {
    /// The settings that [`Self::read`] asks for.
    pub const NAMES: [&str; 5] = [JAAS, TOKEN_URL, CLIENT_ID, CLIENT_SECRET, SCOPE];

    /// `setting` gives the value of one of [`Self::NAMES`].
    pub fn read<'a>(
        mechanism: Mechanism,
        setting: impl Fn(&'static str) -> Option<&'a str>,
    ) -> Result<Self, InvalidCredentials> {
        let setting = |name| setting(name).filter(|text| !text.is_empty());
        let invalid = |name, problem| InvalidCredentials { name, problem };
        let missing = |name| invalid(name, format!("must be set to log in by {mechanism}"));
        let options = setting(JAAS).map(|line| mechanism.options_of(line));
        let options = options.transpose().map_err(|it| invalid(JAAS, it))?;
        let option = |name: &str| Some(options.as_ref()?.get(name)?.expose());
        let account = || match option("username").zip(option("password")) {
            Some((name, password)) => Ok(Account::new(name, password)),
            None if options.is_none() => Err(missing(JAAS)),
            None => Err(invalid(JAAS, "needs a username and a password".into())),
        };
        let url = match mechanism {
            Mechanism::Plain => return account().map(Self::Plain),
            Mechanism::Scram(hash) => return Ok(Self::Scram(hash, account()?)),
            Mechanism::OAuthBearer => setting(TOKEN_URL).ok_or_else(|| missing(TOKEN_URL))?,
        };
        let either = |name, older| setting(name).or(option(older)).ok_or_else(|| missing(name));
        Ok(Self::Bearer(match Location::parse(url) {
            Some(Location::File(path)) => TokenSource::File(path),
            Some(Location::Web(url)) => TokenSource::Issuer {
                url,
                client: Account::new(
                    either(CLIENT_ID, "clientId")?,
                    either(CLIENT_SECRET, "clientSecret")?,
                ),
                scope: either(SCOPE, "scope").ok().map(String::from),
            },
            None => {
                return Err(invalid(
                    TOKEN_URL,
                    format!("must be {}", Location::EXPECTED),
                ));
            }
        }))
    }

    pub fn mechanism(&self) -> Mechanism {
        match self {
            Self::Plain(_) => Mechanism::Plain,
            Self::Scram(hash, _) => Mechanism::Scram(*hash),
            Self::Bearer(_) => Mechanism::OAuthBearer,
        }
    }
}

impl Account {
    pub fn new(name: &str, password: &str) -> Self {
        let (name, password) = (name.into(), Secret::new(password));
        Self { name, password }
    }
}

impl Location {
    pub(super) const EXPECTED: &str = "a file:, http: or https: URL with no password in it";

    pub(super) fn parse(url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once(':')?;
        match scheme.to_ascii_lowercase().as_str() {
            "file" => Some(Self::File(rest.strip_prefix("//").unwrap_or(rest).into())),
            "http" | "https" => {
                let authority = rest.strip_prefix("//")?.split('/').next()?;
                (!authority.is_empty() && !authority.contains('@')).then(|| Self::Web(url.into()))
            }
            _ => None,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(formatter),
            Self::Web(url) => url.fmt(formatter),
        }
    }
}
