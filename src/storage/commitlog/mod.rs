//! A shard's commit log: one write and one sync make batches of many partitions durable.
//!
//! It is a sequence of rounds in files named by their first position. It is read only by recovery,
//! and its files are reused once a checkpoint has passed them.

mod format;
mod reader;
mod writer;

use std::path::{Path, PathBuf};

pub use format::{Entry, ROUND_HEADER_BYTES, RoundBuilder, RoundHeader, Salt, round_bytes};
pub use reader::Reader;
pub use writer::Writer;

use super::error::Result;
use super::layout;
use crate::runtime::disk;

/// Which commit log, of which run.
#[derive(Clone, Debug)]
pub struct Place {
    pub folder: PathBuf,
    pub salt: Salt,
    pub file_bytes: u64,
}

impl Place {
    /// The position that names the file which holds `position`.
    fn file_start(&self, position: u64) -> u64 {
        position - position % self.file_bytes
    }

    fn file_path(&self, position: u64) -> PathBuf {
        layout::commit_log_file(&self.folder, self.file_start(position))
    }
}

/// The first position and the size of each file in a commit log's folder, in order.
pub async fn list_files(folder: &Path) -> Result<Vec<(u64, u64)>> {
    let file = |entry: &disk::Entry| Some((layout::parse_number(&entry.name)?, entry.size_bytes));
    Ok(disk::list(folder).await?.iter().filter_map(file).collect())
}
