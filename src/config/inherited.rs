//! What the topics of a Kafka broker inherit from its settings.

use std::collections::BTreeMap;
use std::path::Path;

use super::given::Given;
use super::topic::setting;
use super::topic_defaults::Source;
use super::{ConfigError, Overrides, TopicDefaults};

/// The topic settings that a broker's file, and over that its `dynamic` settings, move away from
/// Kafka's defaults. Settings that no topic inherits are not looked at.
pub fn inherited_by_topics(
    file: Option<&Path>,
    dynamic: &BTreeMap<String, String>,
) -> Result<Overrides, ConfigError> {
    let mut given = Given::default();
    if let Some(file) = file {
        given.add_file(file)?;
    }
    for (name, value) in dynamic
        .iter()
        .filter(|(name, _)| is_inherited_by_topics(name))
    {
        given.add_override(&format!("{name}={value}"))?;
    }
    let (defaults, none) = (TopicDefaults::read(&given)?, Overrides::new());
    let mut settings = defaults.describe(&none);
    settings.retain(|one| {
        one.source == Source::Broker && setting(one.name).is_some_and(|it| it.default != one.value)
    });
    Ok(settings
        .iter()
        .map(|one| (one.name.into(), one.value.into()))
        .collect())
}

/// Whether this broker setting is the default of a topic setting.
pub fn is_inherited_by_topics(name: &str) -> bool {
    super::topic::all_settings().any(|setting| setting.synonyms.contains(&name))
}

/// The node id and the data directories that a broker's file names, as they are written there.
pub fn node_of_file(file: &Path) -> Result<(Option<String>, Vec<String>), ConfigError> {
    let mut given = Given::default();
    given.add_file(file)?;
    let node = given.get("node.id").or(given.get("broker.id"));
    let list = given.get("log.dirs").or(given.get("log.dir"));
    let paths = list.into_iter().flat_map(|list| list.split(','));
    let trimmed = |text: &str| text.trim().to_owned();
    Ok((node.map(trimmed), paths.map(trimmed).collect()))
}
