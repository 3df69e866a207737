//! A group's settings: each comes from the group's overrides, else from the broker's setting.

use super::error::excerpt;
use super::syntax::{INT_MAX, Whole};
use super::table::{Setting, settings};
use super::{Config, InvalidTopicConfig, Overrides};

settings! {
    /// They apply to members that use the consumer protocol.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct GroupConfig from SETTINGS {
        /// How long a member may be silent before it is removed.
        session_timeout_ms: i32 =
            "consumer.session.timeout.ms" ["group.consumer.session.timeout.ms"],
            default "45000", Whole(1, INT_MAX);

        /// How often members are told to send heartbeats; less than the session timeout.
        heartbeat_interval_ms: i32 =
            "consumer.heartbeat.interval.ms" ["group.consumer.heartbeat.interval.ms"],
            default "5000", Whole(1, INT_MAX);

        /// The least time between two computations of the group's assignment.
        assignment_interval_ms: i32 =
            "consumer.assignment.interval.ms" ["group.consumer.assignment.interval.ms"],
            default "1000", Whole(0, INT_MAX);
    }
}

/// Kafka answers each of these with `INVALID_CONFIG`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidGroupConfig {
    #[error(
        "there is no group setting named {0:?}; there are {names}",
        names = Vec::from_iter(SETTINGS.iter().map(|setting| setting.name)).join(", ")
    )]
    Unknown(String),
    #[error("{name} is {value}, but the broker's settings allow {least} to {most}")]
    OutOfBounds {
        name: &'static str,
        value: i32,
        least: i32,
        most: i32,
    },
    #[error("consumer.heartbeat.interval.ms must be less than consumer.session.timeout.ms")]
    RareHeartbeats,
    #[error(transparent)]
    Value(#[from] InvalidTopicConfig),
}

impl GroupConfig {
    /// An override that the broker's bounds have since moved past counts as the nearest bound.
    pub fn resolve(config: &Config, overrides: &Overrides) -> Self {
        let text_of = |setting: &Setting| {
            let (least, most) = bounds(config, setting);
            let own = overrides.get(setting.name).map(|value| value.trim());
            match own.filter(|value| (setting.accepts)(value)) {
                Some(value) if number(value) < number(least) => Some(least),
                Some(value) if number(value) > number(most) => Some(most),
                Some(value) => Some(value),
                None => config.text_of(setting.synonyms[0]),
            }
        };
        Self::read(text_of)
    }

    /// Whether a group may be given these overrides.
    pub fn validate(config: &Config, overrides: &Overrides) -> Result<(), InvalidGroupConfig> {
        for (name, value) in overrides {
            let setting = SETTINGS.iter().find(|setting| setting.name == name);
            let setting = setting.ok_or_else(|| InvalidGroupConfig::Unknown(excerpt(name)))?;
            setting.check(setting.name, value)?;
            let (least, most) = bounds(config, setting);
            let [value, least, most] = [value.trim(), least, most].map(number);
            if !(least..=most).contains(&value) {
                let name = setting.name;
                return Err(InvalidGroupConfig::OutOfBounds {
                    name,
                    value,
                    least,
                    most,
                });
            }
        }
        let group = Self::resolve(config, overrides);
        match group.heartbeat_interval_ms < group.session_timeout_ms {
            true => Ok(()),
            false => Err(InvalidGroupConfig::RareHeartbeats),
        }
    }
}

/// The broker's `group.consumer.min.X` and `group.consumer.max.X` bound a group's `consumer.X`.
fn bounds<'a>(config: &'a Config, setting: &Setting) -> (&'a str, &'a str) {
    let bound = |end| config.text_of(&setting.name.replacen("consumer", end, 1));
    (
        bound("group.consumer.min").unwrap_or("0"),
        bound("group.consumer.max").unwrap_or("2147483647"),
    )
}

fn number(accepted: &str) -> i32 {
    accepted.parse().unwrap_or(i32::MAX)
}
