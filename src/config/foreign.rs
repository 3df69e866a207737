//! Sorts the names that no table acts on: Kafka's, which are refused or listed, and unknown ones.
//!
//! In these lists, a name that ends in a dot stands for every name that starts with it.

use super::given::Given;
use super::{ConfigError, Warning, per_listener, topic};

/// To ignore one of these would leave open what the operator meant to close.
pub const REFUSED: &[(&str, &[&str])] = &[
    ("another kind of TLS", &["ssl."]),
    (
        "Kerberos, delegation tokens or SASL plug-ins",
        &["sasl.", "delegation.token.secret.key"],
    ),
    ("authentication", &["security.", "principal.builder.class"]),
    ("another authorizer", &["authorizer."]),
    (
        "a policy",
        &[
            "create.topic.policy.class.name",
            "alter.config.policy.class.name",
        ],
    ),
    ("settings for one listener", &["listener.name."]),
];

/// Values of refused settings that ask for nothing; so does an empty one.
const HARMLESS: &[(&str, &str)] = &[(
    "principal.builder.class",
    "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder",
)];

/// Kafka's thread pools, queues and Java classes, its own files, and ZooKeeper.
pub const MEANINGLESS: &[&str] = &[
    "background.threads",
    "controlled.shutdown.enable",
    "controller.performance.",
    "delete.records.purgatory.",
    "early.start.listeners",
    "fetch.purgatory.",
    "group.coordinator.background.threads",
    "group.coordinator.threads",
    "inter.broker.protocol.version",
    "internal.metadata.",
    "kafka.metrics.",
    "log.cleaner.threads",
    "log.flush.start.offset.checkpoint.interval.ms",
    "log.initial.task.delay.ms",
    "log.message.format.version",
    "metadata.log.segment.",
    "metadata.max.",
    "metric.reporters",
    "metrics.",
    "num.io.threads",
    "num.network.threads",
    "num.recovery.threads.per.data.dir",
    "num.replica.",
    "producer.purgatory.",
    "queued.max.",
    "replica.high.watermark.checkpoint.interval.ms",
    "ssl.keymanager.algorithm",
    "ssl.provider",
    "ssl.secure.random.implementation",
    "ssl.trustmanager.algorithm",
    "unstable.",
    "zookeeper.",
];

/// The rest of Kafka 4.4's broker settings, apart from the defaults of topic settings.
pub const NOT_BUILT: &[&str] = &[
    "add.partitions.to.txn.",
    "alter.log.dirs.",
    "client.quota.callback.class",
    "config.providers",
    "config.providers.",
    "controller.quorum.append.",
    "controller.quorum.auto.join.enable",
    "controller.quorum.election.",
    "controller.quorum.fetch.",
    "controller.quorum.request.",
    "controller.quorum.retry.",
    "controller.quota.",
    "controller.socket.timeout.ms",
    "cordoned.log.dirs",
    "delegation.token.",
    "errors.deadletterqueue.",
    "follower.fetch.",
    "group.",
    "initial.broker.registration.timeout.ms",
    "leader.imbalance.",
    "log.cleaner.",
    "log.dir.failure.timeout.ms",
    "max.connection.creation.rate",
    "metadata.log.dir",
    "metadata.log.max.snapshot.interval.ms",
    "offsets.",
    "producer.id.expiration.check.interval.ms",
    "remote.",
    "replica.",
    "replication.quota.",
    "request.timeout.ms",
    "server.max.startup.time.ms",
    "share.",
    "socket.connection.setup.",
    "socket.listen.backlog.size",
    "telemetry.max.bytes",
    "transaction.",
    "unclean.leader.election.interval.ms",
];

/// Reviews every given name that is not among `known`.
pub fn review(given: &Given, known: &[&'static str]) -> Result<Vec<Warning>, ConfigError> {
    let (mut warnings, mut meaningless, mut not_built) = (Vec::new(), Vec::new(), Vec::new());
    let is_known = |name| known.contains(&name) || per_listener::setting_of(name).is_some();
    refuse_placeholders(given, is_known)?;
    for (name, value, origin) in given.iter().filter(|(name, ..)| !is_known(name)) {
        let is_named = |it: &&str| per_listener::is_setting(name, it);
        if MEANINGLESS.iter().any(is_named) {
            meaningless.push(name.into());
        } else if let Some(&(feature, _)) = REFUSED.iter().find(|(_, names)| is_among(name, names))
        {
            let is_harmless = |&(harmless, with): &(&str, &str)| {
                name == harmless && value.eq_ignore_ascii_case(with)
            };
            if !value.is_empty() && !HARMLESS.iter().any(is_harmless) {
                return Err(ConfigError::Unsupported {
                    origin: origin.clone(),
                    name: name.into(),
                    feature,
                });
            }
        } else if is_among(name, MEANINGLESS) {
            meaningless.push(name.into());
        } else if is_among(name, NOT_BUILT) || stored_defaults().any(|stored| stored == name) {
            not_built.push(name.into());
        } else {
            warnings.push(Warning::Unknown {
                origin: origin.clone(),
                name: name.into(),
                nearest: nearest(name, known),
            });
        }
    }
    warnings.extend((!meaningless.is_empty()).then_some(Warning::Meaningless(meaningless)));
    warnings.extend((!not_built.is_empty()).then_some(Warning::NotBuilt(not_built)));
    Ok(warnings)
}

/// Kafka has its `config.providers` fill in `${provider:key}`. Taken as it is, that would be a password
/// that anyone can guess.
pub fn refuse_placeholders<'a>(
    given: &'a Given,
    is_used: impl Fn(&'a str) -> bool,
) -> Result<(), ConfigError> {
    let providers = given.get("config.providers").into_iter();
    let providers = providers.flat_map(|list| list.split(','));
    let starts = Vec::from_iter(providers.map(|it| format!("${{{}:", it.trim())));
    let has_placeholder = |value: &str| starts.iter().any(|start| value.contains(start));
    let found = (given.iter()).find(|&(name, value, _)| is_used(name) && has_placeholder(value));
    found.map_or(Ok(()), |(name, ..)| {
        let problem = "refers to one of config.providers, which Corelane lacks; write the value";
        Err(given.bad_secret(name, problem))
    })
}

/// Whether Kafka has this setting, of which no table here knows.
pub fn is_kafkas(name: &str) -> bool {
    let refused = REFUSED.iter().map(|(_, names)| *names);
    (refused.chain([MEANINGLESS, NOT_BUILT])).any(|names| is_among(name, names))
}

fn is_among(name: &str, names: &[&str]) -> bool {
    let matches =
        |listed: &&str| name == *listed || listed.ends_with('.') && name.starts_with(listed);
    names.iter().any(matches)
}

fn stored_defaults() -> impl Iterator<Item = &'static str> {
    topic::STORED
        .iter()
        .flat_map(|setting| setting.synonyms)
        .copied()
}

/// The broker setting that `name` was most likely meant to be.
pub fn nearest(name: &str, known: &[&'static str]) -> Option<&'static str> {
    if let Some(for_topics) = topic::setting(name) {
        return for_topics.synonyms.first().copied();
    }
    nearest_among(name, known.iter().copied().chain(stored_defaults()))
}

/// The candidate that `name` is a slip for: one within three edits, or a quarter of its length.
pub fn nearest_among(
    name: &str,
    candidates: impl Iterator<Item = &'static str>,
) -> Option<&'static str> {
    // Nothing this long is a slip, and comparing it would take a while.
    const NAME_BYTES_MAX: usize = 100;
    if name.len() > NAME_BYTES_MAX {
        return None;
    }
    let name = name.to_ascii_lowercase().replace(['_', '-'], ".");
    let distances = candidates.map(|candidate| {
        let edits = strsim::osa_distance(&name, &candidate.to_ascii_lowercase());
        (edits, candidate)
    });
    let (edits, nearest) = distances.min()?;
    (edits <= (name.len() / 4).max(3)).then_some(nearest)
}
