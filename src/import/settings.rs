//! Decides each topic's settings, and lists what of Kafka's metadata is left behind.

use std::path::{Path, PathBuf};

use super::cluster::Cluster;
use super::{ImportError, refuse};
use crate::config::{self, Overrides, TopicDefaults};
use crate::protocol::{BROKER_RESOURCE, TOPIC_RESOURCE};
use crate::types::NodeId;

pub struct Settings {
    /// Become each topic's own, since Corelane's defaults may be others.
    inherited: Overrides,
    knows_static_defaults: bool,
    /// The topics whose retention or cleanup policy is unknown.
    pub kept_for_ever: Vec<String>,
    pub losses: Vec<String>,
}

/// Refuses another node's settings file, whose defaults could delete what this node kept. Gives a
/// warning if only the node id ties it to these directories.
pub fn check_file(
    file: &Path,
    node: NodeId,
    directories: &[PathBuf],
) -> Result<Option<String>, ImportError> {
    let (named_node, named_paths) = config::node_of_file(file)?;
    let mut paths = named_paths.iter().flat_map(std::fs::canonicalize);
    let names_a_directory = paths.any(|path| directories.contains(&path));
    let cause = match named_node {
        Some(other) if other.parse().map(NodeId) != Ok(node) => {
            format!("it has the settings of node {other}, and these directories are node {node}'s")
        }
        _ if names_a_directory => return Ok(None),
        Some(_) => {
            return Ok(Some(format!(
                "the log.dirs of {} name none of these directories; make sure that Kafka ran with it",
                file.display()
            )));
        }
        None => "it has no node.id, and its log.dirs name none of these directories".into(),
    };
    Err(refuse(
        file,
        format!("{cause}; give --kafka-config the file that this node ran with"),
    ))
}

impl Settings {
    pub fn new(cluster: &Cluster, node: NodeId, file: Option<&Path>) -> Result<Self, ImportError> {
        let mut dynamic = Overrides::new();
        for broker in [String::new(), node.to_string()] {
            dynamic.extend(
                cluster
                    .settings
                    .get(&(BROKER_RESOURCE, broker))
                    .cloned()
                    .unwrap_or_default(),
            );
        }
        let mut inherited = config::inherited_by_topics(file, &dynamic)?;
        // No file can change these, so they are known even where they equal Kafka's defaults.
        for name in ["retention.ms", "cleanup.policy"] {
            if let Some(value) = dynamic.get(&format!("log.{name}")) {
                inherited.insert(name.into(), value.clone());
            }
        }
        dynamic.retain(|name, _| !config::is_inherited_by_topics(name));
        let of_others = cluster
            .settings
            .iter()
            .filter(|((kind, _), _)| ![TOPIC_RESOURCE, BROKER_RESOURCE].contains(kind));
        let counts = [
            ("client quotas", cluster.quotas.len()),
            (
                "settings of groups and client metrics",
                of_others.map(|(_, all)| all.len()).sum(),
            ),
            (
                "kinds of metadata record that are newer than Kafka 4.4",
                cluster.unknown_kinds.len(),
            ),
        ];
        let counted = counts.iter().filter(|(_, count)| *count > 0);
        let mut losses = Vec::from_iter(counted.map(|(what, count)| format!("{count} {what}")));
        losses.extend(
            cluster
                .has_delegation_tokens
                .then(|| "delegation tokens".into()),
        );
        losses.extend(
            dynamic
                .keys()
                .map(|name| format!("the dynamic broker setting {name}")),
        );
        Ok(Self {
            inherited,
            knows_static_defaults: file.is_some(),
            kept_for_ever: Vec::new(),
            losses,
        })
    }

    pub fn of_topic(&mut self, cluster: &Cluster, topic: &str) -> Overrides {
        let mut overrides = self.inherited.clone();
        let own = cluster.settings.get(&(TOPIC_RESOURCE, topic.to_owned()));
        for (name, value) in own.into_iter().flatten() {
            let alone = Overrides::from([(name.clone(), value.clone())]);
            match TopicDefaults::default().validate(&alone) {
                Ok(()) => overrides.extend(alone),
                // Kafka takes every negative time as no limit.
                Err(_) if name == "retention.ms" => _ = overrides.insert(name.clone(), "-1".into()),
                Err(error) => self.losses.push(format!("a setting of {topic}: {error}")),
            }
        }
        if self.knows_static_defaults {
            return overrides;
        }
        if !overrides.contains_key("cleanup.policy") {
            // Under a default of `compact`, Kafka never applied the topic's own limits.
            let mut entry = topic.to_owned();
            for name in ["retention.ms", "retention.bytes"] {
                let limit = overrides.insert(name.into(), "-1".into());
                if let Some(limit) = limit.filter(|limit| limit != "-1") {
                    entry +=
                        &format!(" (its cleanup.policy is unknown, so {name}={limit} is dropped)");
                }
            }
            overrides.insert("cleanup.policy".into(), "delete".into());
            self.kept_for_ever.push(entry);
        } else if !overrides.contains_key("retention.ms") {
            overrides.insert("retention.ms".into(), "-1".into());
            overrides
                .entry("retention.bytes".into())
                .or_insert("-1".into());
            self.kept_for_ever.push(topic.to_owned());
        }
        overrides
    }
}
