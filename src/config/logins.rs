//! Who may log in on a listener that uses SASL, and how.

use std::collections::BTreeMap;
use std::time::Duration;

use super::credentials::JAAS;
use super::given::Given;
use super::jaas::{self, Options};
use super::secret::SECRET;
use super::syntax::{Flag, INT_MAX, LONG_MAX, List, Optional, Parsed, Required, TEXT, Whole};
use super::table::{Setting, settings};
use super::{
    ConfigError, Listener, ListenerSettings, Location, Mechanism, ScramHash, Secret, Warning,
};

const MECHANISMS: &str = "sasl.enabled.mechanisms";
const SCRAM_USERS: &str = "sasl.scram.users";
const KEYS_URL: &str = "sasl.oauthbearer.jwks.endpoint.url";
const URL: Optional<Parsed<Location>> = Optional(Parsed(Location::parse, Location::EXPECTED));
const VALIDATOR: Parsed<()> = Parsed(
    |class| is_kafkas(class, "OAuthBearerValidatorCallbackHandler"),
    "Kafka's OAuthBearerValidatorCallbackHandler",
);
const RETRIEVER: Parsed<()> = Parsed(
    |class| is_kafkas(class, "OAuthBearerLoginCallbackHandler"),
    "Kafka's OAuthBearerLoginCallbackHandler",
);

settings! {
    struct Common from SETTINGS {
        /// The ways to log in. A listener that uses SASL needs at least one.
        mechanisms: Vec<Mechanism> = "sasl.enabled.mechanisms",
            default "", List(Parsed(Mechanism::parse, Mechanism::EXPECTED));

        /// The largest request before a login. Kafka's default is 524288.
        request_bytes_max: usize = "sasl.server.max.receive.size",
            default "65536", Whole(1, INT_MAX);

        /// How long the answer to a failed login is held back.
        failure_delay_ms: u64 = "connection.failed.authentication.delay.ms",
            default "100", Whole(0, INT_MAX);

        /// How long a login lasts before the client must repeat it; with 0, for ever, or until its
        /// token expires.
        session_max_ms: u64 = "connections.max.reauth.ms", default "0", Whole(0, LONG_MAX);

        /// SCRAM users beside those in the metadata, as `name="password"` with spaces between. See
        /// [the first user](logins.md#the-first-user).
        scram_users: Secret = "sasl.scram.users", default "", SECRET;
    }
}

settings! {
    #[derive(Clone, Debug, PartialEq)]
    pub struct TokenRules from TOKEN_SETTINGS {
        /// The keys that tokens are signed with. OAUTHBEARER needs it.
        keys: Option<Location> = "sasl.oauthbearer.jwks.endpoint.url", default "", URL;

        /// How often the keys are read again.
        refresh_ms: u64 = "sasl.oauthbearer.jwks.endpoint.refresh.ms",
            default "3600000", Whole(1, LONG_MAX);

        /// The wait after a failure to read them. It doubles with each further one.
        backoff_ms: u64 = "sasl.oauthbearer.jwks.endpoint.retry.backoff.ms",
            default "100", Whole(1, LONG_MAX);

        /// The longest such wait. A token with an unknown key has them read at most this often.
        backoff_max_ms: u64 = "sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms",
            default "10000", Whole(1, LONG_MAX);

        /// What a token's `iss` must be.
        issuer: Option<String> = "sasl.oauthbearer.expected.issuer", default "", Optional(TEXT);

        /// Lets the broker start without an expected issuer.
        allows_any_issuer: bool = "sasl.oauthbearer.allow.unverified.issuer", default "false", Flag;

        /// A token's `aud` must have one of these.
        audiences: Vec<String> = "sasl.oauthbearer.expected.audience", default "", List(TEXT);

        /// Lets the broker start without an expected audience.
        allows_any_audience: bool = "sasl.oauthbearer.allow.unverified.audience",
            default "false", Flag;

        /// How far the issuer's clock may differ from the broker's.
        skew_seconds: i64 = "sasl.oauthbearer.clock.skew.seconds", default "30", Whole(0, INT_MAX);

        /// The claim that names the user.
        subject_claim: String = "sasl.oauthbearer.sub.claim.name", default "sub", Required(TEXT);
    }
}

settings! {
    /// Those that are read by name, and those that are only checked.
    const OTHER_SETTINGS {
        /// As `listener.name.<listener>.<mechanism>.sasl.jaas.config`: PLAIN's users, and what
        /// this node logs in with at others.
        Secret = "sasl.jaas.config", default "", SECRET;

        /// Where this node gets its own token.
        Option<Location> = "sasl.oauthbearer.token.endpoint.url", default "", URL;

        /// The name that it gives there.
        String = "sasl.oauthbearer.client.credentials.client.id", default "", TEXT;

        /// The password that it gives there.
        Secret = "sasl.oauthbearer.client.credentials.client.secret", default "", SECRET;

        /// The scope that it asks for.
        String = "sasl.oauthbearer.scope", default "", TEXT;

        /// It has no effect, here as with Kafka's own authorizer: rights go by the user's name.
        String = "sasl.oauthbearer.scope.claim.name", default "scope", TEXT;

        /// It has no effect: tokens are always verified.
        Option<()> = "sasl.server.callback.handler.class", default "", Optional(VALIDATOR);

        /// It has no effect.
        Option<()> = "sasl.login.callback.handler.class", default "", Optional(RETRIEVER);
    }
}

/// What one listener asks of its clients.
#[derive(Clone, Debug, PartialEq)]
pub struct Logins {
    /// At least one.
    pub offers: Vec<Offer>,
    pub request_bytes_max: usize,
    pub failure_delay: Duration,
}

/// One mechanism.
#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    pub proof: Proof,
    pub session_max: Option<Duration>,
}

/// What a client is checked against. The maps have each user's password.
#[derive(Clone, Debug, PartialEq)]
pub enum Proof {
    Plain(Options),
    Scram(ScramHash, Options),
    Bearer(Location, TokenRules),
}

pub(super) fn all_settings() -> impl Iterator<Item = &'static Setting> {
    SETTINGS.iter().chain(TOKEN_SETTINGS).chain(OTHER_SETTINGS)
}

/// Those that one mechanism can have for itself: all but the first three of the tables.
pub(super) fn of_mechanism() -> impl Iterator<Item = &'static Setting> {
    all_settings().skip_while(|it| it.name != "connections.max.reauth.ms")
}

/// By the name of each of `listeners` that uses SASL.
pub(super) fn read<'a>(
    given: &Given,
    listeners: impl Iterator<Item = &'a Listener>,
) -> Result<BTreeMap<String, Logins>, ConfigError> {
    let with_sasl = listeners.filter(|listener| listener.protocol.has_sasl());
    (with_sasl.map(|it| Ok((it.name.clone(), Logins::read(given, &it.name)?)))).collect()
}

/// Whoever has named mechanisms expects that clients must log in.
pub(super) fn warn_if_unused(given: &Given, logins: &BTreeMap<String, Logins>) -> Option<Warning> {
    let is_unused = logins.is_empty() && given.get(MECHANISMS).is_some_and(|it| !it.is_empty());
    is_unused.then(|| {
        given.note(
            MECHANISMS,
            "has no effect: no listener of this node uses SASL",
        )
    })
}

/// The quorum's listener never sees the metadata's users. So it needs SCRAM users of its own, and would
/// go on taking the password of a first user long after that has been changed.
pub(super) fn check_for_quorum(
    given: &Given,
    listener: &str,
    of_nodes: Option<Mechanism>,
) -> Result<(), ConfigError> {
    let own = ListenerSettings::new(given, listener);
    let offered = Common::read(|setting| own.text_of(setting)).mechanisms;
    for mechanism in offered
        .into_iter()
        .filter(|it| matches!(it, Mechanism::Scram(_)))
    {
        let users = own.for_mechanism(mechanism);
        let would_count = users.get(SCRAM_USERS).is_some() || of_nodes == Some(mechanism);
        if would_count && users.key_of(SCRAM_USERS) == SCRAM_USERS {
            return Err(own.lacks(SCRAM_USERS, "with the users that nodes log in as"));
        }
    }
    Ok(())
}

impl Logins {
    fn read(given: &Given, listener: &str) -> Result<Self, ConfigError> {
        let own = ListenerSettings::new(given, listener);
        own.check(SETTINGS)?;
        let common = Common::read(|setting| own.text_of(setting));
        if common.mechanisms.is_empty() {
            let problem = format!("the listener {listener} needs {}", Mechanism::EXPECTED);
            return Err(own.bad_value(MECHANISMS, problem));
        }
        let offer = |&mechanism| Offer::read(&own.for_mechanism(mechanism), mechanism);
        Ok(Self {
            offers: (common.mechanisms.iter().map(offer)).collect::<Result<_, _>>()?,
            request_bytes_max: common.request_bytes_max,
            failure_delay: Duration::from_millis(common.failure_delay_ms),
        })
    }
}

impl Offer {
    fn read(own: &ListenerSettings<'_>, mechanism: Mechanism) -> Result<Self, ConfigError> {
        for table in [SETTINGS, TOKEN_SETTINGS, OTHER_SETTINGS] {
            own.check(table)?;
        }
        let common = Common::read(|setting| own.text_of(setting));
        // As in Kafka, a line that is not for this very mechanism lets nobody in.
        let line = own.get(JAAS).filter(|_| own.is_narrowest(JAAS));
        let options = line.map(|line| mechanism.options_of(line)).transpose();
        let options = options.map_err(|problem| own.bad_secret(JAAS, problem))?;
        let proof = match mechanism {
            Mechanism::Plain => Proof::Plain(plain_users(own, options.unwrap_or_default())?),
            Mechanism::Scram(hash) => Proof::Scram(hash, scram_users(own, &common.scram_users)?),
            Mechanism::OAuthBearer => bearer(own)?,
        };
        let session_max = Some(Duration::from_millis(common.session_max_ms));
        let session_max = session_max.filter(|it| !it.is_zero());
        Ok(Self { proof, session_max })
    }
}

fn plain_users(own: &ListenerSettings<'_>, options: Options) -> Result<Options, ConfigError> {
    let user = |(name, password): (String, _)| Some((name.strip_prefix("user_")?.into(), password));
    let users = Options::from_iter(options.into_iter().filter_map(user));
    match users.is_empty() {
        true => Err(own.lacks(JAAS, "with a user_NAME=\"PASSWORD\" for each user of PLAIN")),
        false => Ok(users),
    }
}

fn scram_users(own: &ListenerSettings<'_>, text: &Secret) -> Result<Options, ConfigError> {
    match jaas::parse_options(text.expose()) {
        Ok(users) if users.values().all(|it| !it.expose().is_empty()) => Ok(users),
        Ok(_) => Err(own.bad_secret(SCRAM_USERS, "has an empty password")),
        Err(cause) => Err(own.bad_secret(SCRAM_USERS, format!("is not valid: {cause}"))),
    }
}

fn bearer(own: &ListenerSettings<'_>) -> Result<Proof, ConfigError> {
    let rules = TokenRules::read(|setting| own.text_of(setting));
    let unverified = |claim| {
        let problem = format!(
            "OAUTHBEARER needs one, unless sasl.oauthbearer.allow.unverified.{claim} is true"
        );
        Err(own.bad_value(&format!("sasl.oauthbearer.expected.{claim}"), problem))
    };
    match rules.keys.clone() {
        None => Err(own.bad_value(
            KEYS_URL,
            "OAUTHBEARER needs it: unsigned tokens are refused",
        )),
        Some(_) if rules.issuer.is_none() && !rules.allows_any_issuer => unverified("issuer"),
        Some(_) if rules.audiences.is_empty() && !rules.allows_any_audience => {
            unverified("audience")
        }
        Some(keys) => Ok(Proof::Bearer(keys, rules)),
    }
}

fn is_kafkas(class: &str, name: &str) -> Option<()> {
    let rest = class.strip_prefix("org.apache.kafka.common.security.oauthbearer.")?;
    (rest.strip_prefix("secured.").unwrap_or(rest) == name).then_some(())
}
