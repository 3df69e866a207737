//! Keeps both Corelane and Kafka out of a directory while a command works in it.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use rustix::fs::{FlockOperation, fcntl_lock};

use crate::runtime::disk::DiskError;
use crate::storage::error::{Result, StorageError};
use crate::storage::layout;

/// Corelane locks with `flock` and Kafka with `fcntl`, and neither kind sees the other. The second
/// ends when this process closes any descriptor of the file, so nothing else may open it.
pub struct OfflineLock {
    _file: Option<File>,
}

impl OfflineLock {
    /// Without `will_write`, this creates nothing and works on a read-only file system.
    pub fn acquire(directory: &Path, will_write: bool) -> Result<Self> {
        if !directory.is_dir() {
            return Err(StorageError::unusable(directory, "it is not a directory"));
        }
        let path = directory.join(layout::LOCK);
        let mut options = File::options();
        options.read(true).write(will_write).create(will_write);
        let file = match options.open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self { _file: None }),
            opened => opened.map_err(DiskError::during("lock", &path))?,
        };
        let operation = match will_write {
            true => FlockOperation::NonBlockingLockExclusive,
            false => FlockOperation::NonBlockingLockShared,
        };
        let holder = if file.try_lock().is_err() {
            "a Corelane process"
        } else if fcntl_lock(&file, operation).is_err() {
            "Kafka"
        } else {
            return Ok(Self { _file: Some(file) });
        };
        let cause = format!("{holder} has locked it; stop that first");
        Err(StorageError::unusable(directory, cause))
    }
}
