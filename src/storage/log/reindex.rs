//! Builds a segment's index files anew, for one that lacks them, has wrong ones, or was compacted.

use std::path::Path;
use std::rc::Rc;

use super::index::Indexes;
use super::scan::Scan;
use super::{Folder, Mark, Policy};
use crate::runtime::{self, disk};
use crate::storage::error::Result;
use crate::storage::layout;
use crate::types::{KIB, Offset};

const READ_BYTES: usize = 256 * KIB;

/// The entries for the first `size_bytes` of the file at `path`, a segment that starts at `base`.
pub async fn scan(folder: &Folder, path: &Path, base: Offset, size_bytes: u64) -> Result<Indexes> {
    let file = Rc::new(disk::File::open(path).await?);
    let contiguous_from = folder.replica.get().contiguous_from;
    let mut scan = Scan::new(
        file,
        Mark::start_of(base),
        size_bytes,
        contiguous_from,
        READ_BYTES,
    );
    let (mut indexes, mut position) = (Indexes::default(), 0);
    let interval_bytes = Policy::KEEP_EVERYTHING.segments.index_interval_bytes;
    while let Some((header, batch)) = scan.next_batch().await? {
        indexes.add(base, position, header, interval_bytes);
        position += batch.len() as u64;
        runtime::yield_if_needed().await;
    }
    Ok(indexes)
}

/// Durably replaces a segment's index files by `indexes`, none of which is saved yet.
pub async fn store(folder: &Path, base: Offset, indexes: &mut Indexes) -> Result<()> {
    indexes.add_max_timestamp(base);
    let (offsets, times) = (indexes.offsets.addition(), indexes.times.addition());
    for (extension, addition) in [
        (layout::OFFSET_INDEX, &offsets),
        (layout::TIME_INDEX, &times),
    ] {
        let bytes = addition
            .as_ref()
            .expect("nothing is saved yet")
            .bytes
            .clone();
        disk::replace_file(&layout::offset_file(folder, base, extension), bytes).await?;
    }
    offsets.inspect(|addition| indexes.offsets.mark_saved(addition));
    times.inspect(|addition| indexes.times.mark_saved(addition));
    Ok(())
}

pub async fn rebuild(folder: &Folder, base: Offset, size_bytes: u64) -> Result<Indexes> {
    let path = layout::offset_file(&folder.path, base, layout::SEGMENT);
    tracing::warn!(
        "rebuilding the missing or damaged indexes of {}",
        path.display()
    );
    let mut indexes = scan(folder, &path, base, size_bytes).await?;
    store(&folder.path, base, &mut indexes).await?;
    Ok(indexes)
}
