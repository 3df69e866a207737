//! Recognises the stores of other brokers, by reading alone, so that they are refused untouched.
//!
//! A directory with our label is ours, whatever else is in it. Folders of partitions say nothing
//! about Kafka, since they may have been copied in on purpose.

use std::fs;
use std::path::Path;

use super::directories::VERSION_KEY;
use super::error::{Result, StorageError};
use super::layout::{self, COMMIT_LOG, LogName, META_PROPERTIES};
use crate::config::Config;

/// What Kafka keeps beside its partitions.
const KAFKA_FILES: [&str; 7] = [
    META_PROPERTIES,
    ".kafka_cleanshutdown",
    "bootstrap.checkpoint",
    "cleaner-offset-checkpoint",
    "log-start-offset-checkpoint",
    "recovery-point-offset-checkpoint",
    "replication-offset-checkpoint",
];
const ROCKETMQ_FILES: [&str; 3] = [
    "consumequeue",
    "config/consumerFilter.json",
    "config/delayOffset.json",
];
const JAFKA_SEGMENT: &str = "jafka";

/// Fails if a directory of `config` is another program's. This blocks.
pub fn refuse_foreign_stores(config: &Config) -> Result<()> {
    let directories = config.locked_directories();
    for directory in directories.iter().filter(|path| !is_labelled(path)) {
        let is_commit_log = config.commitlog_dir.as_ref() == Some(directory);
        let cause = match other_broker(directory) {
            None if is_commit_log => unfit_for_commit_logs(directory, config),
            cause => cause,
        };
        if let Some(cause) = cause {
            return Err(StorageError::unusable(directory, cause));
        }
    }
    Ok(())
}

fn is_labelled(directory: &Path) -> bool {
    match fs::read(directory.join(META_PROPERTIES)) {
        Ok(label) => String::from_utf8_lossy(&label).contains(VERSION_KEY),
        // Whose it is cannot be told, and the start will fail with this error.
        Err(error) => error.kind() == std::io::ErrorKind::PermissionDenied,
    }
}

fn other_broker(directory: &Path) -> Option<String> {
    let find = |names: &[&str]| {
        let name = names.iter().find(|name| directory.join(name).exists())?;
        Some(name.to_string())
    };
    if let Some(sign) = find(&KAFKA_FILES) {
        return Some(format!(
            "it belongs to Kafka, whose {sign} is in it. Nothing was changed. To take it over, \
             stop Kafka and run `corelane import-kafka {}`; or choose another directory",
            directory.display()
        ));
    }
    // Our own commit log has only a folder for each shard at this level.
    let commit_log_file = || {
        let name = names(&directory.join(COMMIT_LOG)).find(|name| is_position(name))?;
        Some(format!("{COMMIT_LOG}/{name}"))
    };
    let rocketmq = find(&ROCKETMQ_FILES)
        .or_else(commit_log_file)
        .or_else(|| names(directory).find(|name| is_position(name)));
    let (broker, sign) = match rocketmq {
        Some(sign) => ("RocketMQ", sign),
        None => ("Jafka", jafka_segment(directory)?),
    };
    Some(format!(
        "it belongs to {broker}, whose {sign} is in it. Nothing was changed. Corelane cannot read \
         that format; choose another directory"
    ))
}

fn jafka_segment(directory: &Path) -> Option<String> {
    let is_segment =
        |name: &String| matches!(layout::parse_offset_file(name), Some((_, JAFKA_SEGMENT)));
    let mut logs = names(directory).filter(|name| LogName::parse(name).is_some());
    logs.find_map(|log| {
        let segment = names(&directory.join(&log)).find(is_segment)?;
        Some(format!("{log}/{segment}"))
    })
}

/// Folders that are named by a number will be taken for shards', and overwritten or removed.
fn unfit_for_commit_logs(directory: &Path, config: &Config) -> Option<String> {
    let is_ours = |name: String| is_position(&name) || name.starts_with(layout::CHECKPOINT);
    let parent = directory.parent()?;
    let is_another_nodes = is_labelled(parent) && !config.log_dirs.iter().any(|own| own == parent);
    let mut numbered = names(directory).filter(|name| name.parse::<usize>().is_ok());
    let other = numbered.find(|name| {
        let folder = directory.join(name);
        is_another_nodes || !folder.is_dir() || !names(&folder).all(is_ours)
    })?;
    Some(format!(
        "{other} in it is not a commit log of this node. Nothing was changed. Give commitlog.dir \
         a directory of its own"
    ))
}

fn is_position(name: &str) -> bool {
    layout::parse_number(name).is_some()
}

/// Empty if the folder cannot be read: what is wrong with it shows when it is locked.
fn names(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}
