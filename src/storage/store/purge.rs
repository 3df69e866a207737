//! Frees the space of deleted folders and segments, gently.
//!
//! While a file system frees blocks, above all one that discards them, every sync on it waits. So
//! files are shrunk in small steps with longer pauses between, unless the space is needed now.

use std::path::Path;

use super::space::Space;
use crate::runtime::{disk, time};
use crate::storage::error::Result;
use crate::storage::layout;
use crate::types::MIB;

const GENTLE_STEP_BYTES: u64 = MIB as u64;
const URGENT_STEP_BYTES: u64 = 64 * MIB as u64;
/// A pause lasts this many times as long as the step before it.
const PAUSE_FACTOR: u32 = 3;

pub async fn purge(garbage: &Path, space: &Space) -> Result<()> {
    if garbage
        .extension()
        .is_some_and(|extension| extension == layout::REMOVED)
    {
        return shrink_and_remove(garbage, space).await;
    }
    for entry in disk::list(garbage).await? {
        shrink_and_remove(&garbage.join(&entry.name), space).await?;
    }
    Ok(disk::remove(garbage).await?)
}

/// A file that has other names, as in a backup made of links, is not ours to shrink.
async fn shrink_and_remove(path: &Path, space: &Space) -> Result<()> {
    let mut size_bytes = disk::unshared_size(path).await?.unwrap_or(0);
    loop {
        let (began, is_urgent) = (time::now(), space.is_scarce());
        size_bytes = size_bytes.saturating_sub(if is_urgent {
            URGENT_STEP_BYTES
        } else {
            GENTLE_STEP_BYTES
        });
        match size_bytes {
            0 => disk::remove(path).await?,
            _ => disk::truncate(path, size_bytes).await?,
        }
        if !is_urgent {
            time::sleep((time::now() - began) * PAUSE_FACTOR).await;
        }
        if size_bytes == 0 {
            return Ok(());
        }
    }
}
