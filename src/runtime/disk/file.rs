//! Files opened for direct I/O, and the aligned buffers that they are written from.

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bytes::Bytes;
use glommio::io::{DmaBuffer, DmaFile, OpenOptions};

use super::{DiskError, Result, SyncSite, loan};
use crate::metrics;
#[cfg(test)]
use crate::runtime::sim;
use crate::runtime::time;

/// The unit of direct I/O. It suits every device whose logical block is no larger.
pub const BLOCK_BYTES: usize = 4096;
const BLOCK: u64 = BLOCK_BYTES as u64;

/// An open file; dropping it closes it. The caller must not let an open race a rename or a
/// removal of the same path, and must not have two writes to one block in flight.
pub struct File {
    path: PathBuf,
    handle: Handle,
}

enum Handle {
    Real(DmaFile),
    #[cfg(test)]
    Simulated(sim::OpenFile),
}

/// A file whose every write is durable when it returns. That takes one request to the kernel
/// instead of two, and a disk that has FUA need not flush its cache.
pub struct WriteThrough(File);

/// Bytes being gathered for one [`File::write`].
pub struct WriteBuffer {
    memory: DmaBuffer,
    filled: usize,
}

/// Whole blocks, ready to be written, and again if that fails for a full disk.
pub struct Blocks(Rc<DmaBuffer>);

impl File {
    /// Opens an existing file for reading and writing.
    pub async fn open(path: &Path) -> Result<Self> {
        let opened = Self::open_with(path, 0).await;
        opened.map_err(DiskError::during("open", path))
    }

    /// Opens a file, creating it empty if it is missing.
    pub async fn open_or_create(path: &Path) -> Result<Self> {
        let opened = Self::open_with(path, libc::O_CREAT).await;
        opened.map_err(DiskError::during("create", path))
    }

    async fn open_with(path: &Path, flags: i32) -> io::Result<Self> {
        let path = path.to_owned();
        #[cfg(test)]
        if let Some(world) = sim::current() {
            let create = flags & libc::O_CREAT != 0;
            let handle = Handle::Simulated(world.disk().open(&path, create).await?);
            return Ok(Self { path, handle });
        }
        let mut options = OpenOptions::new();
        options.read(true).write(true).custom_flags(flags);
        let handle = Handle::Real(options.dma_open(&path).await.map_err(plain)?);
        Ok(Self { path, handle })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Reads `length` bytes at any position; fewer only where the file ends.
    pub async fn read(&self, position: u64, length: usize) -> Result<Bytes> {
        if length == 0 {
            return Ok(Bytes::new());
        }
        let skipped = (position % BLOCK) as usize;
        let start = position - skipped as u64;
        let span = (skipped + length).next_multiple_of(BLOCK_BYTES);
        let read = match &self.handle {
            Handle::Real(file) => {
                let read = file.read_at_aligned(start, span).await;
                read.map(loan::lend).map_err(plain)
            }
            #[cfg(test)]
            Handle::Simulated(file) => file.read(start, span).await,
        };
        let blocks = read.map_err(DiskError::during("read", &self.path))?;
        Ok(blocks.slice(skipped.min(blocks.len())..(skipped + length).min(blocks.len())))
    }

    /// `position` is the start of a block.
    pub async fn write(&self, position: u64, Blocks(blocks): &Blocks) -> Result<()> {
        assert!(position.is_multiple_of(BLOCK));
        let written = match &self.handle {
            Handle::Real(file) => write_all(file, position, blocks.clone()).await,
            #[cfg(test)]
            Handle::Simulated(file) => file.write(position, blocks.as_bytes()).await,
        };
        written.map_err(DiskError::during("write", &self.path))
    }

    /// Makes durable the file's length and every write that had completed before this call.
    #[track_caller]
    pub fn sync(&self) -> impl Future<Output = Result<()>> {
        let _site = SyncSite::for_file();
        async move {
            let began = time::now();
            let synced = match &self.handle {
                Handle::Real(file) => file.fdatasync().await.map_err(plain),
                #[cfg(test)]
                Handle::Simulated(file) => file.sync(_site).await,
            };
            metrics::count_sync(time::now() - began);
            synced.map_err(DiskError::during("sync", &self.path))
        }
    }
}

impl WriteThrough {
    /// Opens an existing file.
    pub async fn open(path: &Path) -> Result<Self> {
        let opened = File::open_with(path, libc::O_DSYNC).await;
        opened.map(Self).map_err(DiskError::during("open", path))
    }

    /// Like [`File::write`], and makes these blocks durable, with the file's length up to them.
    /// Earlier writes through a [`File`] may still be lost.
    #[track_caller]
    pub fn write_through(
        &self,
        position: u64,
        blocks: &Blocks,
    ) -> impl Future<Output = Result<()>> {
        let _site = SyncSite::for_file();
        async move {
            let began = time::now();
            self.0.write(position, blocks).await?;
            #[cfg(test)]
            if let Handle::Simulated(file) = &self.0.handle {
                let synced = file.sync_last_write(_site).await;
                synced.map_err(DiskError::during("sync", &self.0.path))?;
            }
            metrics::count_sync(time::now() - began);
            Ok(())
        }
    }
}

/// A write falls short when the disk fills; writing the rest then reports why.
async fn write_all(file: &DmaFile, mut position: u64, mut blocks: Rc<DmaBuffer>) -> io::Result<()> {
    loop {
        let written = file.write_rc_at(blocks.clone(), position).await;
        let written = written.map_err(plain)? / BLOCK_BYTES * BLOCK_BYTES;
        let rest = &blocks.as_bytes()[written..];
        if rest.is_empty() {
            return Ok(());
        }
        if written == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        let mut buffer = WriteBuffer::with_capacity(rest.len());
        buffer.put(rest);
        blocks = buffer.finish().0;
        position += written as u64;
    }
}

/// The kernel's error, without the path and descriptor that glommio wraps around it.
fn plain(error: glommio::GlommioError<()>) -> io::Error {
    match error.raw_os_error() {
        Some(code) => io::Error::from_raw_os_error(code),
        None => error.into(),
    }
}

impl WriteBuffer {
    pub fn with_capacity(bytes: usize) -> Self {
        let size = bytes.max(1).next_multiple_of(BLOCK_BYTES);
        Self {
            memory: glommio::allocate_dma_buffer_global(size),
            filled: 0,
        }
    }

    /// Appends `bytes`, which must fit the capacity.
    pub fn put(&mut self, bytes: &[u8]) {
        let end = self.filled + bytes.len();
        self.memory.as_bytes_mut()[self.filled..end].copy_from_slice(bytes);
        self.filled = end;
    }

    pub fn as_slice(&self) -> &[u8] {
        &self.memory.as_bytes()[..self.filled]
    }

    /// Fills the last block up with zeros.
    pub fn finish(mut self) -> Blocks {
        let end = self.filled.next_multiple_of(BLOCK_BYTES);
        // New buffers hold old data.
        self.memory.as_bytes_mut()[self.filled..end].fill(0);
        self.memory.trim_to_size(end);
        Blocks(Rc::new(self.memory))
    }
}
