//! Checks one partition's folder, and notes which of its bytes are sound.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::aborts::AbortCheck;
use super::copied::is_derived;
use super::hashed::HashCheck;
use super::indexes::{IndexCheck, Trust};
use super::scan::{Found, Scanner};
use super::verify::{Finding, Severity};
use crate::record::{BatchHeader, Records};
use crate::runtime::disk;
use crate::storage::checkpoint::{LogCheckpoint, LogCheckpoints};
use crate::storage::error::{Result, StorageError};
use crate::storage::layout::{self, LogName, SEGMENT, UNREPLAYED};
use crate::storage::log::partition_metadata::read_topic_id;
use crate::storage::log::{Epochs, Folder, Producers};
use crate::types::{Offset, TopicId};

/// Is in a folder from the first step of a repair to the last.
pub const REPAIR_MARK: &str = "repairing";

/// What is wrong with a log, and what a repair would make of it.
pub struct LogReport {
    pub name: LogName,
    pub findings: Vec<Finding>,
    pub(super) path: PathBuf,
    /// Has a `replica` file. Any other folder is for a start to adopt.
    pub(super) is_ours: bool,
    pub(super) topic_id: Option<TopicId>,
    pub(super) start_offset: Offset,
    /// The log is known to have reached this offset.
    pub(super) known_end: Offset,
    pub(super) segments: BTreeMap<Offset, Segment>,
    pub(super) cuts: Vec<Stretch>,
    pub(super) unreplayed: Vec<PathBuf>,
    pub(super) recovered_bytes: u64,
    /// In an earlier repair.
    pub(super) may_have_lost_records: bool,
}

#[derive(Default)]
pub struct Segment {
    /// In the order of their offsets.
    pub sound: Vec<Stretch>,
    /// The file is not just those stretches.
    pub differs: bool,
}

#[derive(Clone)]
pub struct Stretch {
    pub path: PathBuf,
    pub bytes: Range<u64>,
    pub offsets: Range<Offset>,
}

struct Check<'a> {
    report: LogReport,
    checkpoint: LogCheckpoint,
    /// Only before this may offsets have gaps.
    contiguous_from: Offset,
    aborts: AbortCheck,
    crashed: bool,
    progress: &'a dyn Fn(u64),
}

/// `crashed` says that the last run may have left writes unfinished.
pub async fn check(
    name: LogName,
    path: PathBuf,
    checkpoints: &LogCheckpoints,
    crashed: bool,
    progress: &dyn Fn(u64),
) -> Result<LogReport> {
    let mut findings = Vec::new();
    let folder = Finding::unless_corrupt(
        Folder::read(path.clone(), name.clone()).await,
        &mut findings,
    )?;
    let folder = folder.flatten();
    let topic_id = match &folder {
        Some(folder) => Some(folder.topic_id),
        None => read_topic_id(&path).await?,
    };
    let checkpoint = match &folder {
        Some(folder) => checkpoints.0.get(&folder.id),
        None => checkpoints.0.values().find(|log| {
            Some(log.partition.topic) == topic_id
                && log.partition.index == name.index
                && !findings.is_empty()
        }),
    };
    let checkpoint = checkpoint.copied().unwrap_or_default();
    let replica = folder.as_ref().map(|folder| folder.replica.get());
    let start_offset = replica.map_or(Offset(0), |replica| replica.start_offset);
    let report = LogReport {
        is_ours: folder.is_some() || !findings.is_empty(),
        start_offset,
        known_end: checkpoint.durable.offset.max(start_offset),
        segments: BTreeMap::new(),
        cuts: Vec::new(),
        unreplayed: Vec::new(),
        recovered_bytes: 0,
        may_have_lost_records: replica.is_none_or(|replica| replica.has_lost_records),
        name,
        findings,
        path,
        topic_id,
    };
    let mut check = Check {
        contiguous_from: replica.map_or(Offset::MAX, |replica| replica.contiguous_from),
        report,
        checkpoint,
        aborts: AbortCheck::default(),
        crashed,
        progress,
    };
    match replica.and_then(|replica| replica.cut) {
        // What is left of the part that goes would look like damage.
        Some(cut) => {
            let what = format!(
                "it is not checked until a start has cut it at offset {}",
                cut.offset
            );
            check.found(Severity::Note, &check.report.path.clone(), 0, what);
        }
        None => check.all().await?,
    }
    Ok(check.report)
}

impl LogReport {
    /// The offset after the last sound batch, or the name of an empty segment after that.
    pub(super) fn end(&self) -> Offset {
        self.segments
            .last_key_value()
            .map_or(Offset(0), |(&base, segment)| {
                segment.sound.last().map_or(base, |last| last.offsets.end)
            })
    }

    /// Takes a batch from the commit log, unless the segments have its offsets.
    fn recover(&mut self, batch: Stretch, segments_end: Offset) {
        let first = batch.offsets.start;
        let holder = self
            .segments
            .range(..=first)
            .next_back()
            .map(|(&base, _)| base);
        let base = holder.filter(|&base| first < segments_end || base >= segments_end);
        let next_base = self
            .segments
            .range(first + 1..)
            .next()
            .map(|(&base, _)| base);
        if batch.offsets.end <= self.start_offset
            || next_base.is_some_and(|next| next < batch.offsets.end)
        {
            return;
        }
        let segment = self.segments.entry(base.unwrap_or(first)).or_default();
        let place = segment
            .sound
            .partition_point(|held| held.offsets.end <= first);
        if segment
            .sound
            .get(place)
            .is_none_or(|next| next.offsets.start >= batch.offsets.end)
        {
            self.recovered_bytes += batch.bytes.end - batch.bytes.start;
            segment.sound.insert(place, batch);
            segment.differs = true;
        }
    }
}

impl Segment {
    /// Adds a batch, to the last stretch if it follows that in the file.
    fn add_sound(&mut self, path: &Path, bytes: Range<u64>, offsets: Range<Offset>) {
        match self.sound.last_mut() {
            Some(last) if last.bytes.end == bytes.start => {
                (last.bytes.end, last.offsets.end) = (bytes.end, offsets.end);
            }
            _ => self.sound.push(Stretch {
                path: path.to_owned(),
                bytes,
                offsets,
            }),
        }
    }
}

/// What to say of bytes that are no batch. `may_be_torn` if they lie in the last segment, where a
/// write may have been under way.
fn judge<'a>(found: &'a Found<'_>, may_be_torn: bool) -> (Severity, &'a str) {
    match found {
        Found::Zeros if may_be_torn => (Severity::Note, "zeros fill up the end"),
        Found::Damage(_) if may_be_torn => (
            Severity::Note,
            "a write was torn, and the next start cuts it",
        ),
        _ => (Severity::Damage, found.fault().unwrap_or_default()),
    }
}

impl Check<'_> {
    fn found(&mut self, severity: Severity, path: &Path, position: u64, what: impl ToString) {
        self.report
            .findings
            .push(Finding::new(severity, path, position, what));
    }

    async fn all(&mut self) -> Result<()> {
        let folder = self.report.path.clone();
        let entries = disk::list(&folder).await?;
        let named = || {
            entries
                .iter()
                .filter_map(|entry| layout::parse_offset_file(&entry.name))
        };
        let of_kind = |kind| {
            named()
                .filter(move |file| file.1 == kind)
                .map(|file| file.0)
        };
        let bases = Vec::from_iter(of_kind(SEGMENT));
        let is_swapping =
            named().any(|file| file.1.starts_with("compacted-") || file.1.ends_with(".swap"));
        for (index, &base) in bases.iter().enumerate() {
            self.segment(base, bases.get(index + 1).copied(), is_swapping)
                .await?;
        }

        let (end, synced) = (self.report.end(), self.checkpoint.durable.offset);
        if end < synced && self.report.start_offset < synced {
            let what = format!("the log ends at offset {end}, and was synced up to {synced}");
            self.found(Severity::Damage, &folder, 0, what);
        }
        for base in of_kind(layout::OFFSET_INDEX) {
            let is_amid = bases.first().is_some_and(|&first| first < base)
                && base < end.min(self.contiguous_from);
            if is_amid && bases.binary_search(&base).is_err() && !is_swapping && !self.crashed {
                let path = layout::offset_file(&folder, base, SEGMENT);
                self.found(
                    Severity::Damage,
                    &path,
                    0,
                    "it is missing, and its index is not",
                );
            }
        }
        for base in of_kind(UNREPLAYED) {
            self.unreplayed(layout::offset_file(&folder, base, UNREPLAYED), end)?;
        }
        for entry in &entries {
            let path = folder.join(&entry.name);
            if entry.name == REPAIR_MARK {
                self.report.may_have_lost_records = true;
                self.found(Severity::Damage, &path, 0, "a repair was interrupted");
            } else if is_derived(&entry.name) && !self.is_readable(&path, &entry.name).await? {
                self.found(Severity::Damage, &path, 0, "it is unreadable");
            }
        }
        Ok(())
    }

    async fn is_readable(&self, path: &Path, name: &str) -> Result<bool> {
        let read = async || Ok::<_, StorageError>(disk::read_file(path).await?.unwrap_or_default());
        Ok(match layout::parse_offset_file(name) {
            // A crash may tear a snapshot that no checkpoint names yet.
            Some((offset, layout::SNAPSHOT))
                if !self.crashed || offset == self.checkpoint.rescan.mark.offset =>
            {
                Producers::decode(&read().await?).is_some()
            }
            Some(_) => true,
            None => {
                let file = read().await?;
                file.is_empty() || Epochs::decode(&file, Offset::MAX).is_some()
            }
        })
    }

    fn trust(&self, base: Offset, is_swapping: bool) -> Trust {
        let saved = self.checkpoint.rescan;
        if is_swapping || base.0 > i64::MAX - i64::from(u32::MAX) {
            Trust::First(0, 0)
        } else if !self.report.is_ours {
            Trust::Foreign
        } else if base > saved.mark.segment {
            Trust::First(0, 0)
        } else if base == saved.mark.segment {
            Trust::First(saved.offset_entries.count, saved.time_entries.count)
        } else {
            Trust::Sealed
        }
    }

    async fn segment(
        &mut self,
        base: Offset,
        next: Option<Offset>,
        is_swapping: bool,
    ) -> Result<()> {
        let path = layout::offset_file(&self.report.path, base, SEGMENT);
        let trust = self.trust(base, is_swapping);
        let mut indexes = IndexCheck::read(&self.report.path, base, trust).await?;
        let saved = (self.report.is_ours && !is_swapping).then_some(self.checkpoint.rescan);
        self.aborts.begin(&self.report.path, base, saved).await?;
        let mut hashed = match self.report.is_ours {
            true => HashCheck::open_all(&self.report.path, base)?,
            false => Vec::new(),
        };
        let durable = self.checkpoint.durable;
        let size_bytes = path.metadata().map_or(0, |metadata| metadata.len());
        let is_as_synced = (base, size_bytes) == (durable.segment, durable.position);
        let mut scanner =
            Scanner::open(&path, base, next.or(is_as_synced.then_some(durable.offset)))?;
        let (mut segment, mut end, mut is_damaged) = (Segment::default(), base, false);
        while let Some((bytes, found)) = scanner.advance()? {
            (self.progress)(bytes.end - bytes.start);
            if let Found::Batch(header, batch) = found {
                indexes.add(bytes.start, header);
                self.aborts.add(header, batch);
                hashed.iter_mut().for_each(|index| index.add(header, batch));
                self.records(&path, bytes.start, header, batch);
                if header.base_offset() > end.max(self.contiguous_from) && !segment.differs {
                    let what = format!("the batches before this one end at offset {end}");
                    self.found(Severity::Damage, &path, bytes.start, what);
                }
                end = header.next_offset();
                segment.add_sound(&path, bytes, header.base_offset()..end);
                continue;
            }
            let was_in_flight = match self.report.is_ours {
                true => self.crashed && (base, bytes.start) >= (durable.segment, durable.position),
                false => bytes.end == size_bytes,
            };
            let length = bytes.end - bytes.start;
            let (severity, what) = judge(&found, was_in_flight && next.is_none());
            self.found(
                severity,
                &path,
                bytes.start,
                format_args!("{what} ({length} bytes)"),
            );
            if let Found::OldFormat(after) = found {
                self.report.known_end = self.report.known_end.max(after);
            }
            is_damaged |= severity == Severity::Damage;
            segment.differs = true;
            self.report.cuts.push(Stretch {
                path: path.clone(),
                bytes,
                offsets: end..end,
            });
        }
        if next.is_some_and(|next| next > end.max(self.contiguous_from)) && !is_damaged {
            let missing = layout::offset_file(&self.report.path, end, SEGMENT);
            self.found(
                Severity::Damage,
                &missing,
                0,
                "the batches from this offset up to the next segment are missing",
            );
        }
        // Entries for damaged batches cannot match, which is not the index's fault.
        let faults = indexes.finish().chain(self.aborts.finish());
        for (path, position, cause) in faults.filter(|_| !is_damaged) {
            self.found(Severity::Damage, &path, position, cause);
        }
        hashed.into_iter().for_each(|index| self.hash_index(index));
        self.report.segments.insert(base, segment);
        Ok(())
    }

    fn hash_index(&mut self, mut index: HashCheck) {
        index.read_through(Offset::MAX);
        if let Some((position, offset)) = index.lacking {
            let what = format!("the run there lacks the record at offset {offset}");
            self.found(Severity::Damage, &index.path, position, what);
        } else if let Some((position, cause)) = index.unreadable {
            // These files are never synced, so even a power cut after a clean stop can tear them.
            let what = format!("{cause}; no record is affected, and the broker rebuilds the index");
            self.found(Severity::Note, &index.path, position, what);
        }
    }

    /// The checksum is right, so this is how the batch was written, and a repair leaves it.
    fn records(&mut self, path: &Path, position: u64, header: BatchHeader<'_>, batch: &[u8]) {
        let read = Records::of(batch).and_then(|all| all.iter().try_for_each(|one| one.map(drop)));
        if let Err(error) = read {
            let what = format!(
                "the batch at offset {} was written unreadable: {error}",
                header.base_offset()
            );
            self.found(Severity::Note, path, position, what);
        }
    }

    fn unreplayed(&mut self, path: PathBuf, segments_end: Offset) -> Result<()> {
        let what = "it holds batches from the commit log that are not in the segments yet";
        self.found(Severity::Damage, &path, 0, what);
        let mut scanner = Scanner::open(&path, Offset(0), None)?;
        while let Some((bytes, found)) = scanner.advance()? {
            (self.progress)(bytes.end - bytes.start);
            let mut stretch = Stretch {
                path: path.clone(),
                bytes,
                offsets: Offset::NONE..Offset::NONE,
            };
            if let Found::Batch(header, _) = found {
                stretch.offsets = header.base_offset()..header.next_offset();
                self.report.recover(stretch, segments_end);
            } else {
                self.found(
                    Severity::Damage,
                    &path,
                    stretch.bytes.start,
                    found.fault().unwrap_or_default(),
                );
                self.report.cuts.push(stretch);
            }
        }
        self.report.unreplayed.push(path);
        Ok(())
    }
}
