//! Takes in the logs that were copied into the data directories, before recovery looks at them.
//!
//! The metadata changes first and the folder second, so a crash in between repeats the adoption.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use fastrand::Rng;

use super::ServeError;
use crate::config::Config;
use crate::controller::{self, AdoptError};
use crate::coordinator::Machine;
use crate::coordinator::group::Groups;
use crate::coordinator::transaction::Transactions;
use crate::metadata::{Image, Topic};
use crate::quorum::Quorum;
use crate::runtime::{self, disk};
use crate::storage::inspect::{self, CopiedLog, Listed};
use crate::storage::{Directories, LogName};
use crate::types::{MIB, Offset};

const PROGRESS_STEP_BYTES: u64 = 1024 * MIB as u64;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "{} is missing or empty, although this directory has been served from. It says which \
         topics exist, and must be restored",
        .0.display()
    )]
    NoMetadata(PathBuf),
    #[error("cannot adopt {}: {cause}; rename the folder or move it away", path.display())]
    Unfit { path: PathBuf, cause: AdoptError },
    #[error(
        "{} has lost its replica file, and after a crash only that ties it to its records in the \
         commit log. Restore the file or, to adopt the folder without those records, remove its \
         partition.metadata",
        .0.display()
    )]
    LostReplica(PathBuf),
    #[error(
        "{} was copied in, and only a node that is alone adopts logs; move it away",
        .0.display()
    )]
    InCluster(PathBuf),
}

/// A new quorum would know no topic, and copied logs would then be adopted into the wrong ones.
pub fn check_metadata_is_there(directories: &Directories) -> Result<(), Refusal> {
    match Quorum::missing_folder(directories.first()) {
        Some(folder) if directories.checkpoint().exists() => Err(Refusal::NoMetadata(folder)),
        _ => Ok(()),
    }
}

/// Gives the folders that only have the names of logs, which recovery must leave alone.
pub async fn adopt_copied_logs(
    config: &Config,
    directories: &Directories,
    quorum: &mut Quorum,
) -> Result<Vec<PathBuf>, ServeError> {
    let Listed {
        ours,
        copied,
        left_alone,
    } = inspect::find_logs(&config.log_dirs)?;
    let skipped = Vec::from_iter(left_alone.iter().map(|(_, path)| path.clone()));
    if copied.is_empty() && left_alone.is_empty() {
        return Ok(skipped);
    }
    if let Some((_, path)) = copied.first().filter(|_| !quorum.is_only_member()) {
        return Err(Refusal::InCluster(path.clone()).into());
    }
    let checkpoint = directories.checkpoint();
    let crashed = inspect::last_run_crashed(checkpoint).await?;
    let mut image = quorum.image();
    if crashed == Some(true) {
        for (name, path) in copied.iter().chain(&left_alone) {
            check_was_never_ours(&image, name, path).await?;
        }
    }
    let has_twins = copied.windows(2).any(|pair| pair[0].0 == pair[1].0)
        || (copied.iter()).any(|log| ours.binary_search_by(|own| own.0.cmp(&log.0)).is_ok());
    // Recovery refuses both, and says why.
    if has_twins || crashed.is_none() && !ours.is_empty() {
        return Ok(skipped);
    }

    // Nothing changes until every log is known to fit.
    let (mut records, mut adoptions) = (Vec::new(), Vec::new());
    let mut rng = Rng::with_seed(runtime::random());
    for folders in copied.chunk_by(|a, b| a.0.topic == b.0.topic) {
        let mut logs = Vec::new();
        for (name, path) in folders {
            logs.push(read(name.clone(), path.clone()).await?);
        }
        let (LogName { topic, .. }, path) = folders[folders.len() - 1].clone();
        let is_new = image.topic_by_name(topic.as_str()).is_none();
        let found = Vec::from_iter(logs.iter().map(crate::import::found_log));
        let internal = match topic.as_str() {
            Groups::TOPIC => Some(Groups::topic(config, 1)),
            Transactions::TOPIC => Some(Transactions::topic(config, 1)),
            _ => None,
        };
        let decision =
            controller::adopt_logs(&image, config.node_id, &topic, &found, internal, &mut rng)
                .map_err(|cause| Refusal::Unfit { path, cause })?;
        (image.replay(image.version(), &decision.records)).expect("decided against this image");
        records.extend(decision.records);
        adoptions.extend(
            logs.into_iter()
                .map(|log| (log, decision.reply.clone(), is_new)),
        );
    }
    if adoptions.is_empty() {
        return Ok(skipped);
    }
    if crashed.is_none() {
        inspect::begin_checkpoints(checkpoint).await?;
    }
    for (log, ..) in &adoptions {
        log.mark().await?;
    }
    quorum.commit(&records).await?;
    for (log, topic, is_new) in adoptions {
        adopt(log, &topic, is_new).await?;
    }
    Ok(skipped)
}

/// Changes the folder, once the metadata has its partition. `is_new` is said of the topic.
async fn adopt(log: CopiedLog, topic: &Topic, is_new: bool) -> Result<(), ServeError> {
    let (name, offsets) = (log.name.clone(), log.contents.offsets.clone());
    let unfinished: u64 = log.contents.open_transactions.values().sum();
    let is_internal = [Groups::TOPIC, Transactions::TOPIC].contains(&name.topic.as_str());
    log.adopt(topic.id, Offset(0)).await?;
    tracing::info!(
        "adopted {name}, from offset {} up to {}; {} with {} partitions",
        offsets.start,
        offsets.end,
        match is_new {
            true if is_internal => "its topic is new, and compacted,",
            true => "its topic is new, and kept for ever,",
            false => "its topic keeps its settings,",
        },
        topic.partitions.len(),
    );
    if unfinished > 0 {
        tracing::warn!(
            "{name} has {unfinished} records of open transactions; read_committed consumers \
             wait there until their coordinator or `kafka-transactions.sh abort` ends them"
        );
    }
    Ok(())
}

/// On a helper thread, since this one must go on answering health checks and the watchdog.
async fn read(name: LogName, path: PathBuf) -> Result<CopiedLog, ServeError> {
    tracing::info!("reading {}, which was copied in", path.display());
    let work = move || {
        let read_bytes = Cell::new(0);
        let progress = |bytes: u64| {
            let before = read_bytes.replace(read_bytes.get() + bytes);
            if before / PROGRESS_STEP_BYTES < read_bytes.get() / PROGRESS_STEP_BYTES {
                tracing::info!("read {} of {name}", ByteSize(read_bytes.get()));
            }
        };
        disk::without_executor(CopiedLog::read(name.clone(), path, &progress))
    };
    Ok(runtime::offload(work).await?)
}

async fn check_was_never_ours(
    image: &Image,
    name: &LogName,
    path: &Path,
) -> Result<(), ServeError> {
    let claimed = CopiedLog::claimed_topic(path).await?;
    match claimed.and_then(|id| image.topic_by_id(id)) {
        Some(topic)
            if topic.name == name.topic && (name.index.0 as usize) < topic.partitions.len() =>
        {
            Err(Refusal::LostReplica(path.to_owned()).into())
        }
        _ => Ok(()),
    }
}
