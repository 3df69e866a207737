//! Rebuilds a log's state from its folder, and removes a torn tail.
//!
//! | found                                                | meaning    | action                |
//! | ---------------------------------------------------- | ---------- | --------------------- |
//! | a derived file is missing or unreadable              | harmless   | rescan from the start |
//! | bad bytes in the last segment, past the checkpoint   | torn write | cut them              |
//! | bad bytes below the checkpoint, or in an earlier one | corruption | report, cut nothing   |
//! | the segments end before the checkpoint, or have a gap | corruption | report, cut nothing  |

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use super::derived::Saved;
use super::epochs::Epochs;
use super::index::{Entries, Indexes, OFFSET_ENTRY_BYTES, TIME_ENTRY_BYTES};
use super::producers::Producers;
use super::state::{LogState, RECOVERY_INDEX_INTERVAL_BYTES, Segment};
use super::writer::ActiveFile;
use super::{ClosedLog, Folder, Mark, RescanPoint};
use crate::record::{self, HEADER_BYTES};
use crate::runtime::disk::{self, BLOCK_BYTES, File};
use crate::runtime::time;
use crate::storage::checkpoint::LogCheckpoint;
use crate::storage::error::{Result, StorageError};
use crate::storage::layout::{self, OFFSET_INDEX, SEGMENT, SNAPSHOT, TIME_INDEX};
use crate::storage::window::Window;
use crate::types::{MIB, Offset};

const SCAN_BYTES: usize = 2 * MIB;

/// What loading had to do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Findings {
    pub rescanned_bytes: u64,
    pub cut_bytes: u64,
    /// The derived files were not what the checkpoint promised.
    pub rebuilt: bool,
}

/// The sizes of the folder's files that are named by an offset.
struct Listing(BTreeMap<(&'static str, Offset), u64>);

/// All that can be read in the folder must be durable, and stays so.
pub async fn load(folder: Folder, mut checkpoint: LogCheckpoint) -> Result<(ClosedLog, Findings)> {
    let path = &folder.path;
    let listing = Listing::read(path).await?;
    let segments: Vec<(Offset, u64)> = listing.of_kind(SEGMENT).collect();
    let mut findings = Findings::default();
    let mut state = match restore(path, &listing, checkpoint.rescan).await? {
        Some(state) => state,
        None => {
            tracing::warn!(
                "rebuilding the indexes and producer state of {}",
                path.display()
            );
            findings.rebuilt = true;
            checkpoint.rescan = RescanPoint::default();
            LogState::empty(Offset(0))
        }
    };
    let first_rescanned = state.active().base;
    let derived = Saved {
        snapshots: listing
            .of_kind(SNAPSHOT)
            .map(|(offset, _)| offset)
            .collect(),
        epoch_count: state.epochs.count(),
    };

    let mut active_file = ActiveFile::Missing;
    for &(base, size_bytes) in segments.iter().filter(|(base, _)| *base >= first_rescanned) {
        let file = layout::offset_file(path, base, SEGMENT);
        if base != state.active().base {
            if base != state.end_offset || state.active().size_bytes == 0 {
                let cause = format!("the segments before it end at offset {}", state.end_offset);
                return Err(StorageError::corrupt(&file, 0, cause));
            }
            state.roll();
        }
        let start = state.end().position;
        let stop = scan(&file, size_bytes, &mut state).await?;
        let end = state.end();
        findings.rescanned_bytes += end.position - start;
        let is_last = segments.last().is_some_and(|last| last.0 == base);
        active_file = match stop {
            Stop::EndOfFile => ActiveFile::Exact,
            Stop::Padding if is_last && end >= checkpoint.durable => ActiveFile::Padded,
            Stop::BadBytes(_) if is_last && end >= checkpoint.durable => {
                findings.cut_bytes = size_bytes - end.position;
                cut(&file, end.position).await?;
                ActiveFile::Exact
            }
            Stop::Padding => {
                return Err(StorageError::corrupt(&file, end.position, "it holds zeros"));
            }
            Stop::BadBytes(cause) => return Err(StorageError::corrupt(&file, end.position, cause)),
        };
    }

    if state.end_offset < checkpoint.durable.offset {
        return Err(ends_early(path, state.end(), checkpoint.durable.offset));
    }
    let log = ClosedLog {
        folder,
        state,
        active_file,
        checkpoint,
        derived,
    };
    Ok((log, findings))
}

pub fn ends_early(folder: &Path, end: Mark, synced: Offset) -> StorageError {
    let cause = format!(
        "the log ends at offset {}, and was synced up to {synced}",
        end.offset
    );
    StorageError::corrupt(
        &layout::offset_file(folder, end.segment, SEGMENT),
        end.position,
        cause,
    )
}

/// The state as of `point`, from the derived files alone; `None` if they cannot give it.
async fn restore(folder: &Path, listing: &Listing, point: RescanPoint) -> Result<Option<LogState>> {
    if point.mark == Mark::default() {
        return Ok(Some(LogState::empty(Offset(0))));
    }
    let producers = match point.has_snapshot {
        false => Some(Producers::default()),
        true => disk::read_file(&layout::offset_file(folder, point.mark.offset, SNAPSHOT))
            .await?
            .and_then(|file| Producers::decode(&file)),
    };
    let epochs = disk::read_file(&folder.join(layout::LEADER_EPOCHS)).await?;
    let epochs = epochs.and_then(|file| Epochs::decode(&file, point.mark.offset));
    let (Some(segments), Some(producers), Some(epochs)) =
        (listing.segments(point), producers, epochs)
    else {
        return Ok(None);
    };
    Ok(Some(LogState {
        untimed_segments: segments.len() - 1,
        segments,
        end_offset: point.mark.offset,
        producers,
        epochs,
    }))
}

enum Stop {
    EndOfFile,
    /// Only the zeros that fill up the last block are left.
    Padding,
    BadBytes(String),
}

/// Adds the batches that follow the state's end in its active segment.
async fn scan(path: &Path, size_bytes: u64, state: &mut LogState) -> Result<Stop> {
    if state.end().position == size_bytes {
        return Ok(Stop::EndOfFile);
    }
    let read_bytes = SCAN_BYTES.min((size_bytes - state.end().position) as usize);
    let mut window = Window::new(Rc::new(File::open(path).await?), read_bytes);
    let now = time::wall_clock();
    loop {
        let mark = state.end();
        let room_bytes = size_bytes - mark.position;
        if room_bytes == 0 {
            return Ok(Stop::EndOfFile);
        }
        let header = window.get(mark.position, HEADER_BYTES).await?;
        let batch_bytes = match mark.expect_batch(header, room_bytes) {
            Ok(header) => header.size_bytes(),
            Err(cause) => {
                let rest = window.get(mark.position, BLOCK_BYTES).await?;
                let is_padding = rest.len() < BLOCK_BYTES && rest.iter().all(|&byte| byte == 0);
                return Ok(if is_padding {
                    Stop::Padding
                } else {
                    Stop::BadBytes(cause)
                });
            }
        };
        let batch = window.get(mark.position, batch_bytes).await?;
        match record::verify_checksum(batch).and_then(|()| record::BatchHeader::parse(batch)) {
            Ok(header) => state.add(header, RECOVERY_INDEX_INTERVAL_BYTES, now),
            Err(error) => return Ok(Stop::BadBytes(error.to_string())),
        }
    }
}

/// The cut must be durable before anything new is appended: an old batch that survived behind the
/// torn one could otherwise come to follow a new batch of the same size.
async fn cut(path: &Path, length: u64) -> Result<()> {
    disk::truncate(path, length).await?;
    Ok(File::open(path).await?.sync().await?)
}

impl Listing {
    async fn read(folder: &Path) -> Result<Self> {
        let entry = |entry: disk::Entry| {
            let (offset, extension) = layout::parse_offset_file(&entry.name)?;
            let kinds = [SEGMENT, OFFSET_INDEX, TIME_INDEX, SNAPSHOT];
            let kind = kinds.into_iter().find(|&kind| kind == extension)?;
            Some(((kind, offset), entry.size_bytes))
        };
        Ok(Self(
            disk::list(folder)
                .await?
                .into_iter()
                .filter_map(entry)
                .collect(),
        ))
    }

    fn of_kind(&self, kind: &'static str) -> impl Iterator<Item = (Offset, u64)> {
        let files = self.0.range((kind, Offset(0))..=(kind, Offset(i64::MAX)));
        files.map(|(&(_, offset), &size_bytes)| (offset, size_bytes))
    }

    /// The segments up to `point`, if all their files are there.
    fn segments(&self, point: RescanPoint) -> Option<Vec<Segment>> {
        let size_of = |kind, base| self.0.get(&(kind, base)).copied();
        let indexes = |base, offset_entries, time_entries, progress| {
            Some(Indexes {
                offsets: Entries::saved(offset_entries, size_of(OFFSET_INDEX, base))?,
                times: Entries::saved(time_entries, size_of(TIME_INDEX, base))?,
                progress,
            })
        };
        let Mark {
            segment: active,
            position,
            ..
        } = point.mark;
        let mut segments = Vec::new();
        for (base, size_bytes) in self.of_kind(SEGMENT).filter(|(base, _)| *base < active) {
            let offset_entries = size_of(OFFSET_INDEX, base)? / OFFSET_ENTRY_BYTES as u64;
            let time_entries = size_of(TIME_INDEX, base)? / TIME_ENTRY_BYTES as u64;
            let indexes = indexes(base, offset_entries, time_entries, Default::default())?;
            segments.push(Segment::new(base, size_bytes, indexes));
        }
        let indexes = indexes(
            active,
            point.offset_entries,
            point.time_entries,
            point.progress,
        )?;
        segments.push(Segment::new(active, position, indexes));
        (size_of(SEGMENT, active)? >= position).then_some(segments)
    }
}
