//! The choices among the settings of consumers' groups, and which of them go together.

use super::given::Given;
use super::syntax::{OneOf, Parsed, Syntax};
use super::{Config, ConfigError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assignor {
    Uniform,
    Range,
}

/// Which ways a group with members may move between the classic and the consumer protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MigrationPolicy {
    Bidirectional,
    Upgrade,
    Downgrade,
    Disabled,
}

/// Kafka also takes the names of its classes.
pub const ASSIGNOR: Parsed<Assignor> = Parsed(
    |text| match text.strip_prefix("org.apache.kafka.coordinator.group.assignor.") {
        Some("UniformAssignor") => Some(Assignor::Uniform),
        Some("RangeAssignor") => Some(Assignor::Range),
        _ => ([Assignor::Uniform, Assignor::Range].into_iter()).find(|it| it.name() == text),
    },
    "uniform or range",
);

pub const MIGRATION_POLICY: Parsed<MigrationPolicy> = Parsed(
    |text| {
        let policies = OneOf(&[
            ("bidirectional", MigrationPolicy::Bidirectional),
            ("upgrade", MigrationPolicy::Upgrade),
            ("downgrade", MigrationPolicy::Downgrade),
            ("disabled", MigrationPolicy::Disabled),
        ]);
        policies.parse(&text.to_ascii_lowercase())
    },
    "bidirectional, upgrade, downgrade or disabled",
);

/// With an interval as long as the timeout, members would time out between their heartbeats.
pub fn check_heartbeats(config: &Config, given: &Given) -> Result<(), ConfigError> {
    const INTERVAL: &str = "group.consumer.heartbeat.interval.ms";
    const TIMEOUT: &str = "group.consumer.session.timeout.ms";
    if config.group_consumer_heartbeat_interval_ms < config.group_consumer_session_timeout_ms {
        return Ok(());
    }
    Err(match given.get(INTERVAL) {
        Some(_) => given.bad_value(INTERVAL, format!("must be less than {TIMEOUT}")),
        None => given.bad_value(TIMEOUT, format!("must be more than {INTERVAL}")),
    })
}

/// With the limits crossed, no member could join a classic group.
pub fn check_classic_timeouts(config: &Config, given: &Given) -> Result<(), ConfigError> {
    const MIN: &str = "group.min.session.timeout.ms";
    const MAX: &str = "group.max.session.timeout.ms";
    if config.group_min_session_timeout_ms <= config.group_max_session_timeout_ms {
        return Ok(());
    }
    Err(match given.get(MIN) {
        Some(_) => given.bad_value(MIN, format!("must be at most {MAX}")),
        None => given.bad_value(MAX, format!("must be at least {MIN}")),
    })
}

impl Assignor {
    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }
}

impl MigrationPolicy {
    pub fn allows_upgrade(self) -> bool {
        matches!(self, Self::Bidirectional | Self::Upgrade)
    }

    pub fn allows_downgrade(self) -> bool {
        matches!(self, Self::Bidirectional | Self::Downgrade)
    }
}
