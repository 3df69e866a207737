//! The broker settings that can change while it runs: the defaults for topics, the limits on
//! connections and replication, and the listeners' stores of keys and certificates.
//!
//! A value that was given to this broker hides one that was given to all brokers, which hides the
//! properties file's.

use super::error::excerpt;
use super::table::Setting;
use super::{
    Config, ConnectionLimits, InvalidTopicConfig, Kind, Overrides, Source, Stores, TopicDefaults,
    connections, foreign, throttle, tls, topic,
};

/// What the metadata holds for one broker, by the name of the broker setting.
#[derive(Clone, Copy)]
pub struct Dynamic<'a> {
    pub own: &'a Overrides,
    pub shared: &'a Overrides,
}

/// The settings in effect, of those that can change.
#[derive(Clone, Debug, PartialEq)]
pub struct LiveConfig {
    pub topic_defaults: TopicDefaults,
    pub connections: ConnectionLimits,
    /// What this broker has been given for the stores of its listeners.
    pub stores: Stores,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidBrokerConfig {
    #[error(
        "there is no broker setting named {name:?}{}",
        nearest.map_or(String::new(), |nearest| format!("; did you mean {nearest}?"))
    )]
    Unknown {
        name: String,
        nearest: Option<&'static str>,
    },
    #[error("{0:?} is a setting of Kafka's that Corelane does not act on")]
    Foreign(String),
    #[error("{0} cannot change while the broker runs; set it in the properties file and restart")]
    Fixed(&'static str),
    #[error("{name} cannot change while the broker runs; set {instead}, which hides it")]
    OtherUnit { name: String, instead: &'static str },
    #[error("{0} can change only as listener.name.NAME.{0}, and only for one broker at a time")]
    OfOneListener(&'static str),
    #[error("these limits would refuse every connection, also the one to raise them again")]
    AdmitsNobody,
    #[error(transparent)]
    Value(#[from] InvalidTopicConfig),
}

impl<'a> Dynamic<'a> {
    /// The values of a setting, the one in effect first. One that this release would not accept
    /// is passed over: the broker must be able to start.
    pub(super) fn values(self, name: &str) -> impl Iterator<Item = (&'a str, Source)> {
        let layers = [
            (self.own, Source::OneBroker),
            (self.shared, Source::AllBrokers),
        ];
        layers.into_iter().filter_map(move |(settings, source)| {
            let value = settings.get(name)?.trim();
            (setting(name)?.accepts)(value).then_some((value, source))
        })
    }

    /// What the broker has been given while it ran, or else what it was started with.
    pub(super) fn in_effect(self, config: &'a Config, setting: &Setting) -> Option<&'a str> {
        match self.values(setting.name).next() {
            Some((value, _)) => Some(value),
            None => config.text_of(setting.name),
        }
    }
}

impl LiveConfig {
    pub fn new(config: &Config, dynamic: Dynamic<'_>) -> Self {
        Self {
            topic_defaults: config.topic_defaults.beneath(dynamic),
            connections: ConnectionLimits::read(|setting| dynamic.in_effect(config, setting)),
            stores: Stores::among(dynamic.own),
        }
    }

    /// Whether a broker may be given these settings.
    pub fn validate(config: &Config, dynamic: Dynamic<'_>) -> Result<(), InvalidBrokerConfig> {
        for (name, value) in dynamic.own.iter().chain(dynamic.shared) {
            let (name, setting) = entry(name).ok_or_else(|| refusal(config, name))?;
            setting.check(name, value)?;
        }
        if let Some(shared) = dynamic.shared.keys().find_map(|name| tls::changeable(name)) {
            return Err(InvalidBrokerConfig::OfOneListener(shared.name));
        }
        let live = Self::new(config, dynamic);
        live.topic_defaults.validate(&Overrides::new())?;
        match live.connections.admit_nobody() {
            true => Err(InvalidBrokerConfig::AdmitsNobody),
            false => Ok(()),
        }
    }

    pub fn can_change(name: &str) -> bool {
        entry(name).is_some()
    }

    /// `settings` as a log may show them.
    pub fn without_secrets(settings: &Overrides) -> Overrides {
        let mut shown = settings.clone();
        for (name, value) in &mut shown {
            if setting(name).is_some_and(|it| (it.kind)() == Kind::Password) {
                *value = "[hidden]".into();
            }
        }
        shown
    }

    /// The names among `settings` that the broker stores but does not act on yet.
    pub fn not_acted_on(settings: &Overrides) -> Vec<&str> {
        let is_stored = |name: &&str| topic::STORED.iter().any(|it| it.synonyms.contains(name));
        settings
            .keys()
            .map(String::as_str)
            .filter(is_stored)
            .collect()
    }
}

/// Each name that can be set, with the setting that checks its value.
fn entries() -> impl Iterator<Item = (&'static str, &'static Setting)> {
    let for_topics = topic::all_settings().filter_map(|it| Some((*it.synonyms.first()?, it)));
    let own = connections::SETTINGS.iter().chain(throttle::SETTINGS);
    for_topics.chain(own.map(|it| (it.name, it)))
}

fn entry(name: &str) -> Option<(&'static str, &'static Setting)> {
    let of_listener = || tls::changeable(name).map(|setting| (setting.name, setting));
    entries()
        .find(|(known, _)| *known == name)
        .or_else(of_listener)
}

fn setting(name: &str) -> Option<&'static Setting> {
    entry(name).map(|(_, setting)| setting)
}

fn refusal(config: &Config, name: &str) -> InvalidBrokerConfig {
    if let Some((instead, _)) = entries().find(|(_, it)| it.synonyms.contains(&name)) {
        let name = name.into();
        return InvalidBrokerConfig::OtherUnit { name, instead };
    }
    if let Some(it) = (tls::SETTINGS.iter()).find(|it| it.name == name && tls::can_change(it)) {
        return InvalidBrokerConfig::OfOneListener(it.name);
    }
    match config.description(name) {
        Some(fixed) => InvalidBrokerConfig::Fixed(fixed.name),
        None if foreign::is_kafkas(name) => InvalidBrokerConfig::Foreign(excerpt(name)),
        None => InvalidBrokerConfig::Unknown {
            name: excerpt(name),
            nearest: foreign::nearest(name, &Vec::from_iter(entries().map(|(name, _)| name))),
        },
    }
}
