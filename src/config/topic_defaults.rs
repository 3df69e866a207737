//! Resolves a topic's settings: each comes from the topic's overrides, else from the broker's
//! settings, else from Kafka's default.

use std::collections::BTreeMap;

use super::error::excerpt;
use super::given::Given;
use super::syntax::{Flag, Syntax};
use super::table::Setting;
use super::topic::{all_settings, is_listed_when_unset, setting};
use super::{ConfigError, Dynamic, TopicConfig, foreign};
use crate::types::TimestampType;

const DELAY_TARGET: &str = "delay.target";

/// The settings that were given for one topic, group or running broker, by name.
pub type Overrides = BTreeMap<String, String>;

/// Kafka answers each of these with `INVALID_CONFIG`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidTopicConfig {
    #[error(
        "there is no topic setting named {name:?}{}",
        nearest.map_or(String::new(), |nearest| format!("; did you mean {nearest}?"))
    )]
    Unknown {
        name: String,
        nearest: Option<&'static str>,
    },
    #[error("{name} is {value:?}, but must be {expected}")]
    Value {
        name: &'static str,
        value: String,
        expected: String,
    },
    #[error("min.compaction.lag.ms is {min_ms}, which is above max.compaction.lag.ms, {max_ms}")]
    CompactionLag { min_ms: i64, max_ms: i64 },
    #[error("remote.storage.enable cannot be true: Corelane has no tiered storage")]
    TieredStorage,
    #[error("a delay topic cannot have {0}")]
    Delay(&'static str),
}

/// Where a value comes from. The numbers are those of Kafka's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub enum Source {
    Topic = 1,
    /// Given to this broker while it ran.
    OneBroker = 2,
    /// Given to all brokers while they ran.
    AllBrokers = 3,
    /// Given at the start.
    Broker = 4,
    Default = 5,
    Group = 8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicSetting<'a> {
    pub name: &'static str,
    pub value: &'a str,
    pub source: Source,
}

/// The values that the broker's settings give to topic settings, by the topic setting's name,
/// each with the one in effect first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TopicDefaults(BTreeMap<&'static str, Vec<(String, Source)>>);

impl TopicDefaults {
    pub(super) fn read(given: &Given) -> Result<Self, ConfigError> {
        let mut defaults = Self::default();
        for setting in all_settings() {
            for &name in setting.synonyms {
                let Some(text) = given.get(name) else {
                    continue;
                };
                let text = in_topic_units(name, text);
                if !(setting.accepts)(&text) {
                    return Err(given.bad_value(name, format!("must be {}", (setting.expected)())));
                }
                defaults
                    .0
                    .entry(setting.name)
                    .or_insert(vec![(text, Source::Broker)]);
            }
        }
        defaults.validate(&Overrides::new()).map_err(|_| {
            let problem = "cannot be above log.cleaner.max.compaction.lag.ms";
            given.bad_value("log.cleaner.min.compaction.lag.ms", problem)
        })?;
        Ok(defaults)
    }

    /// These defaults, hidden by what the broker was given while it ran.
    pub(super) fn beneath(&self, dynamic: Dynamic<'_>) -> Self {
        let values = |setting: &Setting| {
            let above = dynamic.values(setting.synonyms.first()?);
            let above = above.map(|(value, source)| (value.into(), source));
            let values = Vec::from_iter(above.chain(self.values(setting).iter().cloned()));
            (!values.is_empty()).then_some((setting.name, values))
        };
        Self(all_settings().filter_map(values).collect())
    }

    pub(super) fn values(&self, setting: &Setting) -> &[(String, Source)] {
        self.0.get(setting.name).map_or(&[], Vec::as_slice)
    }

    /// Whether a topic may be given these overrides.
    pub fn validate(&self, overrides: &Overrides) -> Result<(), InvalidTopicConfig> {
        for (name, value) in overrides {
            let setting = setting(name).ok_or_else(|| unknown(name))?;
            setting.check(setting.name, value)?;
        }
        let text =
            |name| setting(name).map_or("", |setting| self.effective(setting, overrides).value);
        let lags =
            ["min.compaction.lag.ms", "max.compaction.lag.ms"].map(|name| text(name).parse());
        if let [Ok(min_ms), Ok(max_ms)] = lags
            && min_ms > max_ms
        {
            return Err(InvalidTopicConfig::CompactionLag { min_ms, max_ms });
        }
        if Flag.parse(text("remote.storage.enable")) == Some(true) {
            return Err(InvalidTopicConfig::TieredStorage);
        }
        self.validate_delay(overrides)
    }

    fn validate_delay(&self, overrides: &Overrides) -> Result<(), InvalidTopicConfig> {
        if !overrides.contains_key(DELAY_TARGET) {
            return Ok(());
        }
        let config = self.resolve(overrides);
        let refused = if config.delay_target.is_none() {
            return Ok(());
        } else if config.message_timestamp_type != TimestampType::LogAppendTime {
            "message.timestamp.type=CreateTime: delays count from the time of the append"
        } else if config.is_compacted() {
            "cleanup.policy=compact, which would remove waiting records"
        } else if config.is_relaxed() {
            "relaxed flushing: after a power cut it would deliver records twice"
        } else {
            return Ok(());
        };
        Err(InvalidTopicConfig::Delay(refused))
    }

    /// The settings of a topic that exists. An override that this release would not accept is
    /// passed over: the topic must stay usable.
    pub fn resolve(&self, overrides: &Overrides) -> TopicConfig {
        let mut config =
            TopicConfig::read(|setting| Some(self.effective(setting, overrides).value));
        config.segment_bytes = config
            .internal_segment_bytes
            .unwrap_or(config.segment_bytes);
        config
    }

    /// Every setting of a topic, in the order of their names. It leaves out an internal one, and
    /// one of ours, that is not set.
    pub fn describe<'a>(&'a self, overrides: &'a Overrides) -> Vec<TopicSetting<'a>> {
        let mut all =
            Vec::from_iter(all_settings().map(|setting| self.effective(setting, overrides)));
        all.retain(|setting| setting.source == Source::Topic || is_listed_when_unset(setting.name));
        all.sort_by_key(|setting| setting.name);
        all
    }

    fn effective<'a>(&'a self, setting: &Setting, overrides: &'a Overrides) -> TopicSetting<'a> {
        let overridden = overrides.get(setting.name).map(|value| value.trim());
        let overridden = overridden.filter(|value| (setting.accepts)(value));
        let implied = implied_by_delay(setting, overrides);
        let (value, source) = match (overridden, self.values(setting).first()) {
            (Some(value), _) => (value, Source::Topic),
            (None, _) if implied.is_some() => (implied.unwrap_or_default(), Source::Default),
            (None, Some((value, source))) => (value.as_str(), *source),
            (None, None) => (setting.default, Source::Default),
        };
        TopicSetting {
            name: setting.name,
            value,
            source,
        }
    }
}

/// What a delay topic has in place of the broker's default, which could break its promises.
fn implied_by_delay(setting: &Setting, overrides: &Overrides) -> Option<&'static str> {
    let value = match setting.name {
        "message.timestamp.type" => "LogAppendTime",
        "cleanup.policy" | "flush.messages" | "flush.ms" | "unclean.leader.election.enable" => {
            setting.default
        }
        _ => return None,
    };
    let target = overrides.get(DELAY_TARGET)?;
    (!target.trim().is_empty()).then_some(value)
}

/// Converts a broker setting in hours or minutes to milliseconds. Zero and -1 mean the same in any
/// unit, and what is not a number is left for the setting to refuse.
pub(super) fn in_topic_units(name: &str, text: &str) -> String {
    let unit_ms = match name.rsplit('.').next() {
        Some("hours") => 3_600_000,
        Some("minutes") => 60_000,
        _ => return text.into(),
    };
    match text.parse::<i64>() {
        Ok(count @ 1..) => count.saturating_mul(unit_ms).to_string(),
        _ => text.into(),
    }
}

fn unknown(name: &str) -> InvalidTopicConfig {
    let of_broker_name = all_settings().find(|setting| setting.synonyms.contains(&name));
    let names = all_settings().map(|setting| setting.name);
    InvalidTopicConfig::Unknown {
        name: excerpt(name),
        nearest: (of_broker_name.map(|setting| setting.name))
            .or_else(|| foreign::nearest_among(name, names)),
    }
}
