//! Claims a data directory for this process, and checks that the host can serve from it.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::error::{Result, StorageError};
use super::{foreign, layout};
use crate::config::Config;
use crate::runtime::disk::BLOCK_BYTES;
use crate::runtime::host::{self, DirectIo};

/// A killed process keeps its lock until the kernel has finished its writes.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
const LOCK_RETRY: Duration = Duration::from_millis(20);

/// Held until it is dropped or the process ends.
pub struct DirectoryLock {
    _file: File,
}

impl DirectoryLock {
    /// Locks all that `config` names, unless some of it is another broker's. This blocks.
    pub fn claim(config: &Config) -> Result<Vec<Self>> {
        foreign::refuse_foreign_stores(config)?;
        let mut locks = Self::acquire_all(&config.log_dirs)?;
        if let Some(directory) = &config.commitlog_dir {
            let real = directory.canonicalize().ok();
            if (config.log_dirs.iter())
                .any(|data| real.is_some() && data.canonicalize().ok() == real)
            {
                let cause = "it is in log.dirs; give commitlog.dir a directory of its own";
                return Err(StorageError::unusable(directory, cause));
            }
            locks.push(Self::acquire(directory, "commitlog.dir")?);
        }
        for folder in config.moved_files().filter_map(|file| file.parent()) {
            create_durably(folder).map_err(|error| {
                let cause = format!("{error}; create it, or change storeCheckpoint or abortFile");
                StorageError::unusable(folder, cause)
            })?;
        }
        Ok(locks)
    }

    /// Creates the directories, absolute paths, if need be, and locks them. This blocks.
    pub fn acquire_all(directories: &[PathBuf]) -> Result<Vec<Self>> {
        let mut seen = BTreeSet::new();
        let acquire = |directory: &PathBuf| match directory.canonicalize() {
            Ok(real) if seen.contains(&real) => {
                Err(StorageError::unusable(directory, "log.dirs names it twice"))
            }
            _ => Self::acquire(directory, "log.dirs")
                .inspect(|_| seen.extend(directory.canonicalize())),
        };
        directories.iter().map(acquire).collect()
    }

    /// `setting` is the one that named `directory`.
    fn acquire(directory: &Path, setting: &str) -> Result<Self> {
        let refuse = |cause: String| StorageError::unusable(directory, cause);
        let unwritable = |error: io::Error| {
            refuse(format!(
                "{error}; make it a directory that this user can write, or change {setting}"
            ))
        };
        create_durably(directory).map_err(unwritable)?;
        let path = directory.join(layout::LOCK);
        let file = File::options().append(true).create(true).open(&path);
        let file = file.map_err(unwritable)?;
        let deadline = Instant::now() + LOCK_PATIENCE;
        while let Err(error) = file.try_lock() {
            match error {
                TryLockError::Error(error) => return Err(unwritable(error)),
                TryLockError::WouldBlock if Instant::now() < deadline => {
                    std::thread::sleep(LOCK_RETRY);
                }
                TryLockError::WouldBlock => {
                    return Err(refuse(format!(
                        "another process has locked it; stop that one, or change {setting}"
                    )));
                }
            }
        }
        let advice = format!("put {setting} on a local ext4 or XFS file system");
        match host::probe_direct_io(&path).map_err(unwritable)? {
            DirectIo::Supported => {}
            DirectIo::InMemory => tracing::warn!(
                "{} is on tmpfs, so its records will not survive a reboot; {advice}",
                directory.display()
            ),
            DirectIo::Refused => {
                return Err(refuse(format!(
                    "its file system refuses direct I/O; {advice}"
                )));
            }
            DirectIo::BlocksTooLarge(bytes) => {
                return Err(refuse(format!(
                    "direct I/O there needs blocks of {bytes} bytes, not {BLOCK_BYTES}; {advice}"
                )));
            }
        }
        Ok(Self { _file: file })
    }
}

fn create_durably(directory: &Path) -> io::Result<()> {
    let Some(parent) = directory.parent().filter(|_| !directory.is_dir()) else {
        return Ok(());
    };
    create_durably(parent)?;
    match fs::create_dir(directory) {
        Err(error) if !directory.is_dir() => Err(error),
        _ => File::open(parent)?.sync_all(),
    }
}
