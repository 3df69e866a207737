//! A run: a file of waiting records in the order of delivery, written once and read from its head.
//!
//! It holds the records themselves. Due times are scattered over the log, where fetching each
//! would cost a seek, and the reading and inflating of its whole batch.

use std::rc::Rc;

use bytes::{Buf, BufMut, Bytes};

use super::progress::{Delivered, Place};
use crate::runtime::sync::{Budget, Share};
use crate::runtime::{self, disk};
use crate::storage::{Annex, DELAY_RUN, Decoded, Format, StorageError};
use crate::types::KIB;

type Result<T> = std::result::Result<T, StorageError>;

const BLOCK: Format = Format {
    name: "delay run",
    tag: *b"CLDR",
    version: 1,
};
/// A block is larger only if it has a single entry.
const BLOCK_BYTES: usize = 32 * KIB;
const LENGTH_BYTES: usize = 4;
/// A block's length, tag, version and checksum.
const BLOCK_FRAME_BYTES: usize = 16;
/// Blocks are gathered, and written once there is this much.
const PIECE_BYTES: usize = 256 * KIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunId(u64);

pub struct Entry {
    pub place: Place,
    /// The key, the value and the headers.
    pub contents: Bytes,
}

/// What is left of a run. A clone reads on without moving the original.
#[derive(Clone)]
pub struct Run {
    pub id: RunId,
    pub size_bytes: u64,
    pub left_count: u64,
    /// Of the first entry that is left, if there is one.
    head: Place,
    /// Where that entry's block is in the file, and where it is among the block's entries.
    position: u64,
    consumed_bytes: u32,
    block: Option<(Bytes, Rc<Share>)>,
}

pub struct RunWriter<'a> {
    annex: &'a Annex,
    id: RunId,
    head: Option<Place>,
    count: u64,
    entries: Vec<u8>,
    written_bytes: u64,
    unwritten: Vec<u8>,
}

impl RunId {
    pub fn file(self) -> String {
        format!("{:016x}.{DELAY_RUN}", self.0)
    }
}

impl Run {
    pub fn head(&self) -> Option<Place> {
        (self.left_count > 0).then_some(self.head)
    }

    pub fn left_bytes(&self) -> u64 {
        self.size_bytes - self.position
    }

    pub fn forget_block(&mut self) {
        self.block = None;
    }

    /// Takes the head. After an error the run is of no further use.
    pub async fn pop(&mut self, annex: &Annex, heads: &Budget) -> Result<Entry> {
        let (entry, is_last_of_block) = self.peek(annex, heads).await?;
        self.left_count -= 1;
        self.consumed_bytes += (Place::BYTES + LENGTH_BYTES + entry.contents.len()) as u32;
        if is_last_of_block {
            self.position += (BLOCK_FRAME_BYTES + self.consumed_bytes as usize) as u64;
            (self.consumed_bytes, self.block) = (0, None);
        }
        if self.left_count > 0 {
            self.head = self.peek(annex, heads).await?.0.place;
        }
        Ok(entry)
    }

    pub async fn skip(&mut self, done: &Delivered, annex: &Annex, heads: &Budget) -> Result<()> {
        while self.head().is_some_and(|head| done.covers(head)) {
            self.pop(annex, heads).await?;
            if self.consumed_bytes == 0 {
                runtime::yield_if_needed().await;
            }
        }
        Ok(())
    }

    /// The head, and whether it is the last entry of its block.
    async fn peek(&mut self, annex: &Annex, heads: &Budget) -> Result<(Entry, bool)> {
        if self.block.is_none() {
            let entries = Box::pin(self.read_block(annex)).await?;
            let share = Rc::new(heads.charge(entries.len()));
            self.block = Some((entries, share));
        }
        let (entries, _) = self.block.as_ref().expect("it has just been read");
        let decode = || {
            let mut rest = entries.get(self.consumed_bytes as usize..)?;
            let place = Place::take(&mut rest).ok()?;
            let length = rest.try_get_u32().ok()? as usize;
            let contents = entries.slice_ref(rest.get(..length)?);
            Some((Entry { place, contents }, rest.len() == length))
        };
        decode().ok_or_else(|| self.damage(annex, "an entry is cut short"))
    }

    async fn read_block(&self, annex: &Annex) -> Result<Bytes> {
        let name = self.id.file();
        let mut bytes = annex.read(&name, self.position, BLOCK_BYTES).await?;
        let length = (bytes.try_get_u32().ok()).filter(|&it| u64::from(it) <= self.left_bytes());
        let length = length.ok_or_else(|| self.damage(annex, "a block is cut short"))? as usize;
        if bytes.len() < length {
            let start = self.position + LENGTH_BYTES as u64;
            bytes = annex.read(&name, start, length).await?;
        }
        bytes.truncate(length);
        BLOCK.open(&annex.path(&name), &bytes, |entries| {
            Ok(Bytes::copy_from_slice(entries))
        })
    }

    fn damage(&self, annex: &Annex, cause: &str) -> StorageError {
        StorageError::corrupt(&annex.path(&self.id.file()), self.position, cause)
    }

    pub fn put(&self, out: &mut Vec<u8>) {
        for number in [self.id.0, self.size_bytes, self.left_count, self.position] {
            out.put_u64(number);
        }
        out.put_u32(self.consumed_bytes);
        self.head.put(out);
    }

    pub fn take(bytes: &mut &[u8]) -> Decoded<Self> {
        Ok(Self {
            id: RunId(bytes.try_get_u64()?),
            size_bytes: bytes.try_get_u64()?,
            left_count: bytes.try_get_u64()?,
            position: bytes.try_get_u64()?,
            consumed_bytes: bytes.try_get_u32()?,
            head: Place::take(bytes)?,
            block: None,
        })
    }
}

impl<'a> RunWriter<'a> {
    /// Writes the entries that `fill` adds, in their order, and syncs them. `None` if there are
    /// none. A failure leaves no file, if that can be helped.
    pub async fn write(
        annex: &'a Annex,
        fill: impl AsyncFnOnce(&mut Self) -> Result<()>,
    ) -> Result<Option<Run>> {
        let mut this = Self {
            annex,
            id: RunId(runtime::random()),
            head: None,
            count: 0,
            entries: Vec::new(),
            written_bytes: 0,
            unwritten: Vec::new(),
        };
        let mut outcome = fill(&mut this).await;
        if outcome.is_ok() && this.count > 0 {
            this.end_block();
            outcome = this.write_out(this.unwritten.len(), true).await;
        }
        if outcome.is_err() {
            annex.discard(&this.id.file()).await?;
        }
        outcome?;
        Ok(this.head.map(|head| Run {
            id: this.id,
            size_bytes: this.written_bytes,
            left_count: this.count,
            head,
            position: 0,
            consumed_bytes: 0,
            block: None,
        }))
    }

    pub async fn add(&mut self, place: Place, contents: &[u8]) -> Result<()> {
        let bytes = self.entries.len() + Place::BYTES + LENGTH_BYTES + contents.len();
        if BLOCK_FRAME_BYTES + bytes > BLOCK_BYTES && !self.entries.is_empty() {
            self.end_block();
            if self.unwritten.len() >= PIECE_BYTES {
                let bytes = self.unwritten.len() / disk::BLOCK_BYTES * disk::BLOCK_BYTES;
                Box::pin(self.write_out(bytes, false)).await?;
            }
            runtime::yield_if_needed().await;
        }
        self.head.get_or_insert(place);
        self.count += 1;
        place.put(&mut self.entries);
        self.entries.put_u32(contents.len() as u32);
        self.entries.extend_from_slice(contents);
        Ok(())
    }

    fn end_block(&mut self) {
        let block = BLOCK.seal(|body| body.append(&mut self.entries));
        self.unwritten.put_u32(block.len() as u32);
        self.unwritten.extend_from_slice(&block);
    }

    async fn write_out(&mut self, bytes: usize, is_last: bool) -> Result<()> {
        let (name, piece) = (self.id.file(), &self.unwritten[..bytes]);
        (self.annex.write(&name, self.written_bytes, piece, is_last)).await?;
        self.unwritten.drain(..bytes);
        self.written_bytes += bytes as u64;
        Ok(())
    }
}
