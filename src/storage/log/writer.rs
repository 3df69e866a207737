//! Moves a log's tail into its segment files.
//!
//! Direct I/O writes whole blocks, so the active segment may end in zeros, and each write repeats
//! the bytes that its first block already held. A segment is trimmed and synced before the next is
//! created; so only the last one can be torn.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use futures_lite::future::zip;
use futures_util::lock::Mutex;

use super::tail::{Amount, Tail};
use super::{Log, Mark};
use crate::runtime::disk::{self, BLOCK_BYTES, Blocks, File, WriteBuffer};
use crate::runtime::time;
use crate::storage::error::{Result, StorageError};
use crate::storage::layout;
use crate::types::Offset;

/// The executor hands a write to the kernel only when it looks at its ring, as it does for a timer.
const SUBMISSION_TIME: Duration = Duration::from_micros(20);

/// The file of the segment that is being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActiveFile {
    Missing,
    /// It ends with its last batch.
    Exact,
    /// Zeros follow its last batch.
    Padded,
    /// What a crash has left of a write follows its last batch.
    Torn,
}

pub struct Writer {
    /// Held while writing, which keeps writes in order and to one at a time. A sync does not need
    /// it, and so overlaps the next write.
    file: Mutex<ActiveFile>,
    written: Cell<Mark>,
    synced: Cell<Mark>,
    /// The written part of the block that `written` lies in, unless it has been given back.
    last_block: RefCell<Vec<u8>>,
    written_at_last_sweep: Cell<Offset>,
}

impl Writer {
    /// For segments that are synced up to `written`.
    pub fn new(written: Mark, file: ActiveFile) -> Self {
        Self {
            file: Mutex::new(file),
            written: Cell::new(written),
            synced: Cell::new(written),
            last_block: RefCell::default(),
            written_at_last_sweep: Cell::new(written.offset),
        }
    }

    pub fn written(&self) -> Mark {
        self.written.get()
    }

    pub fn synced(&self) -> Mark {
        self.synced.get()
    }

    pub fn into_active_file(self) -> ActiveFile {
        self.file.into_inner()
    }

    /// Waits for its turn, then writes at least up to the mark that `target` gives. After a failure
    /// for a full disk it can be called again.
    pub async fn write(
        &self,
        log: &Log,
        piece_bytes: usize,
        target: impl FnOnce(&Log) -> Mark,
    ) -> Result<()> {
        let mut active = self.file.lock().await;
        let target = target(log);
        let mut gathered = None;
        loop {
            let _user = log.access.enter()?;
            let written = self.written();
            let needs_file = target > Mark::default();
            match *active {
                // The cut must be durable before anything new is written: an old batch that survived
                // behind the torn one could otherwise come to follow a new batch of the same size.
                ActiveFile::Torn => self.trim_active(log, &mut active).await?,
                ActiveFile::Missing if needs_file => {
                    self.create_segment(log).await?;
                    *active = ActiveFile::Exact;
                }
                _ if written >= target => return Ok(()),
                _ if log.state.borrow().ends_sealed_segment(written) => {
                    self.seal(log, &mut active).await?;
                }
                _ => {
                    let file = log.segment_file(written.segment).await?;
                    *active = ActiveFile::Padded;
                    let piece = match gathered.take() {
                        Some(piece) => piece,
                        None => self.first_piece(log, &file, piece_bytes).await?,
                    };
                    let gather_next = async {
                        if piece.end >= target {
                            return None;
                        }
                        time::sleep(SUBMISSION_TIME).await;
                        piece.successor(&log.tail(), piece_bytes)
                    };
                    let write = file.write(piece.position, &piece.blocks);
                    let (outcome, next) = zip(write, gather_next).await;
                    outcome?;
                    self.mark_written(log, piece);
                    gathered = next;
                }
            }
        }
    }

    pub async fn sync(&self, log: &Log) -> Result<()> {
        let written = self.written();
        // An empty segment may have no file yet.
        if written.offset > self.synced().offset && written.position > 0 {
            let _user = log.access.enter()?;
            log.segment_file(written.segment).await?.sync().await?;
            self.mark_synced(log, written);
        }
        Ok(())
    }

    /// Durably removes the zeros after the last batch.
    pub async fn trim(&self, log: &Log) -> Result<()> {
        let mut active = self.file.lock().await;
        let _user = log.access.enter()?;
        self.trim_active(log, &mut active).await
    }

    /// Says whether nothing was written since the last sweep, and if so frees the last block.
    pub fn sweep(&self) -> bool {
        let offset = self.written().offset;
        let is_idle = self.written_at_last_sweep.replace(offset) == offset;
        if is_idle {
            self.last_block.take();
        }
        is_idle
    }

    async fn trim_active(&self, log: &Log, active: &mut ActiveFile) -> Result<()> {
        let written = self.written();
        if matches!(active, ActiveFile::Padded | ActiveFile::Torn)
            || written.offset > self.synced().offset
        {
            let file = log.segment_file(written.segment).await?;
            disk::truncate(file.path(), written.position).await?;
            file.sync().await?;
            self.mark_synced(log, written);
            *active = ActiveFile::Exact;
        }
        Ok(())
    }

    async fn seal(&self, log: &Log, active: &mut ActiveFile) -> Result<()> {
        self.trim_active(log, active).await?;
        let sealed = self.written();
        log.derived.save_indexes(log, sealed.segment).await?;
        let next = log.state.borrow().end_of(sealed.segment);
        self.written.set(Mark::start_of(next));
        self.last_block.take();
        *active = ActiveFile::Missing;
        Ok(())
    }

    async fn create_segment(&self, log: &Log) -> Result<()> {
        let (folder, base) = (&log.folder.path, self.written().segment);
        let path = layout::offset_file(folder, base, layout::SEGMENT);
        let file = File::open_or_create(&path).await?;
        disk::sync_folder(folder).await?;
        log.resources.files.keep(log.id(), base, file);
        Ok(())
    }

    async fn first_piece(&self, log: &Log, file: &File, piece_bytes: usize) -> Result<Piece> {
        let before = self.written();
        let repeated_bytes = before.position as usize % BLOCK_BYTES;
        let block_start = before.position - repeated_bytes as u64;
        let mut last_block = self.last_block.take();
        if last_block.len() != repeated_bytes {
            last_block = file.read(block_start, repeated_bytes).await?.to_vec();
        }
        if last_block.len() != repeated_bytes {
            let cause = "the file has been cut short";
            return Err(StorageError::corrupt(file.path(), block_start, cause));
        }
        Ok(Piece::gather(
            &log.tail(),
            0,
            before,
            &last_block,
            piece_bytes,
        ))
    }

    fn mark_written(&self, log: &Log, piece: Piece) {
        self.last_block.replace(piece.last_block);
        self.written.set(piece.end);
        let mut tail = log.tail();
        tail.mark_written(piece.amount);
        if !log.hashed.claims_tail(log) && !log.has_readers() {
            tail.shrink_cache(0);
        } else if log.resources.cache.available() == 0 {
            // Logs that grow by adding and shrink by halving end up with fair shares.
            let half = tail.cached_bytes() / 2;
            tail.shrink_cache(half);
        }
    }

    fn mark_synced(&self, log: &Log, mark: Mark) {
        self.synced.set(self.synced().max(mark));
        log.advance_durable(mark.offset);
    }
}

/// Unwritten batches of one segment, copied for one write.
struct Piece {
    position: u64,
    blocks: Blocks,
    amount: Amount,
    end: Mark,
    /// The filled part of the block that `end` lies in.
    last_block: Vec<u8>,
}

impl Piece {
    /// Leaves out the `skipped` oldest batches, which end at `start` and in `last_block`.
    fn gather(
        tail: &Tail,
        skipped: usize,
        start: Mark,
        last_block: &[u8],
        piece_bytes: usize,
    ) -> Self {
        let (mut amount, mut end) = (Amount::default(), start);
        for batch in tail.unwritten().skip(skipped) {
            if amount.count > 0 && (batch.starts_segment || amount.bytes >= piece_bytes) {
                break;
            }
            amount.count += 1;
            amount.bytes += batch.bytes.len();
            end.offset = batch.next_offset;
        }
        end.position += amount.bytes as u64;
        let mut buffer = WriteBuffer::with_capacity(last_block.len() + amount.bytes);
        buffer.put(last_block);
        for batch in tail.unwritten().skip(skipped).take(amount.count) {
            buffer.put(&batch.bytes);
        }
        let bytes = buffer.as_slice();
        Self {
            position: start.position - last_block.len() as u64,
            last_block: bytes[bytes.len() - bytes.len() % BLOCK_BYTES..].to_vec(),
            blocks: buffer.finish(),
            amount,
            end,
        }
    }

    /// The next piece of the same segment, to be copied while this one is at the disk.
    fn successor(&self, tail: &Tail, piece_bytes: usize) -> Option<Self> {
        let skipped = self.amount.count;
        let follows = !tail.unwritten().nth(skipped)?.starts_segment;
        follows.then(|| Self::gather(tail, skipped, self.end, &self.last_block, piece_bytes))
    }
}
