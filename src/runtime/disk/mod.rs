//! Files and folders.
//!
//! Bulk data goes through [`File`], with direct I/O on the ring. The functions here serve folders
//! and small files, through the page cache on a helper thread.
//!
//! Nothing is durable until it is synced: a file's bytes and length by syncing the file, a name
//! (after a create, rename or remove) by syncing its folder. A sync that fails must not be tried
//! again, because the kernel may have dropped the data.

mod file;
mod loan;
mod native;

use std::cell::Cell;
use std::io;
use std::panic::Location;
use std::path::{Path, PathBuf};

use bytes::Bytes;

pub use file::{BLOCK_BYTES, Blocks, File, WriteBuffer, WriteThrough};
pub(super) use loan::start_taking_back_loans;

use crate::types::Timestamp;

#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {source}", path.display())]
pub struct DiskError {
    pub action: &'static str,
    pub path: PathBuf,
    pub source: io::Error,
}

pub type Result<T> = std::result::Result<T, DiskError>;

impl DiskError {
    pub fn is_not_found(&self) -> bool {
        self.source.kind() == io::ErrorKind::NotFound
    }

    /// A failed sync never counts, since it must not be tried again. One within [`write_synced`] or
    /// [`WriteThrough`] is reported as its write, so whoever goes on must write those bytes anew.
    pub fn is_disk_full(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self.source.kind(), StorageFull | QuotaExceeded) && self.action != "sync"
    }

    pub fn during(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self {
            action,
            path: path.to_owned(),
            source,
        }
    }
}

/// A name in a folder. Names that are not UTF-8 are never ours, and are not listed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub name: String,
    pub is_folder: bool,
    pub size_bytes: u64,
}

/// A file system's size, and how much of it this process may still use.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub total_bytes: u64,
    pub free_bytes: u64,
}

/// Where in the source a sync is asked for, so that a simulation can leave that one out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SyncSite {
    pub caller: &'static Location<'static>,
    pub of_folder: bool,
}

impl SyncSite {
    #[track_caller]
    fn for_file() -> Self {
        Self {
            caller: Location::caller(),
            of_folder: false,
        }
    }

    #[track_caller]
    fn for_folder() -> Self {
        Self {
            caller: Location::caller(),
            of_folder: true,
        }
    }
}

thread_local! {
    static IS_WITHOUT_EXECUTOR: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` on a thread that has no executor, and so needs no io_uring. The functions of this
/// module then block; a [`File`] cannot be used.
pub fn without_executor<T>(work: impl Future<Output = T>) -> T {
    IS_WITHOUT_EXECUTOR.set(true);
    let result = futures_lite::future::block_on(work);
    IS_WITHOUT_EXECUTOR.set(false);
    result
}

/// Runs the operation of this name on the simulated disk if there is one, else on the real one.
macro_rules! perform {
    ($action:literal, $operation:ident($path:ident $(, $argument:ident)*) $(at $site:ident)?) => {
        async {
            $(let _ = $site;)?
            #[cfg(test)]
            if let Some(world) = super::sim::current() {
                return world.disk().$operation($path $(, $argument)* $(, $site)?).await;
            }
            if IS_WITHOUT_EXECUTOR.get() {
                return native::$operation($path $(, $argument)*);
            }
            let path = $path.to_owned();
            let operation = move || native::$operation(&path $(, $argument)*);
            glommio::executor().spawn_blocking(operation).await
        }
        .await
        .map_err(DiskError::during($action, $path))
    };
}

/// Creates a folder whose parent exists; one that is already there is left as it is.
pub async fn create_folder(path: &Path) -> Result<()> {
    perform!("create", create_folder(path))
}

/// A folder's entries, in order of name.
pub async fn list(path: &Path) -> Result<Vec<Entry>> {
    perform!("list", list(path))
}

/// Renames within one folder, replacing a file of the new name.
pub async fn rename(from: &Path, to: &Path) -> Result<()> {
    let to = to.to_owned();
    perform!("rename", rename(from, to))
}

/// Removes a file or an empty folder.
pub async fn remove(path: &Path) -> Result<()> {
    perform!("remove", remove(path))
}

pub async fn remove_if_present(path: &Path) -> Result<()> {
    match remove(path).await {
        Err(error) if error.is_not_found() => Ok(()),
        result => result,
    }
}

/// Makes a file that occupies `bytes` of the disk, without writing them.
pub async fn allocate(path: &Path, bytes: u64) -> Result<()> {
    perform!("allocate", allocate(path, bytes))
}

pub async fn capacity(path: &Path) -> Result<Capacity> {
    perform!("measure", capacity(path))
}

/// A file's size, if this is its only name: not a link, and not linked to.
pub async fn unshared_size(path: &Path) -> Result<Option<u64>> {
    perform!("examine", unshared_size(path))
}

/// When a file was last written.
pub async fn modified(path: &Path) -> Result<Timestamp> {
    perform!("examine", modified(path))
}

/// Sets a file's length.
pub async fn truncate(path: &Path, length: u64) -> Result<()> {
    perform!("truncate", truncate(path, length))
}

/// A whole small file, or `None` if there is none.
pub async fn read_file(path: &Path) -> Result<Option<Bytes>> {
    match perform!("read", read_file(path)) {
        Err(error) if error.is_not_found() => Ok(None),
        result => result.map(Some),
    }
}

/// Binary search over a file's first `count` entries of `N` bytes: the last one for which
/// `is_before` holds, given that it holds for a prefix.
pub async fn search_entries<const N: usize>(
    path: &Path,
    count: u64,
    is_before: impl Fn(&[u8; N]) -> bool + Send + 'static,
) -> Result<Option<[u8; N]>> {
    perform!("search", search_entries(path, count, is_before))
}

/// Like [`search_entries`], but gives up to `count_max` entries from the first for which
/// `is_before` does not hold.
pub async fn read_entries<const N: usize>(
    path: &Path,
    count: u64,
    is_before: impl Fn(&[u8; N]) -> bool + Send + 'static,
    count_max: usize,
) -> Result<Vec<[u8; N]>> {
    perform!("read", read_entries(path, count, is_before, count_max))
}

/// Fills a buffer from a position of a file, or fails.
pub type ReadAt<'a> = &'a mut dyn FnMut(&mut [u8], u64) -> io::Result<()>;

/// Runs `work` beside the open file, so that any number of small reads cost one trip to a helper.
pub async fn read_with<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce(ReadAt<'_>) -> T + Send + 'static,
) -> Result<T> {
    perform!("read", read_with(path, work))
}

/// Makes `bytes` the file's contents from `position` to its end. A missing file is created.
pub async fn write_unsynced(path: &Path, position: u64, bytes: Bytes) -> Result<()> {
    perform!("write", write_unsynced(path, position, bytes))
}

/// Makes the names in a folder durable.
#[track_caller]
pub fn sync_folder(path: &Path) -> impl Future<Output = Result<()>> {
    sync_folder_at(path, SyncSite::for_folder())
}

/// Makes everything durable on the file system of `path`. This stalls other writers, and so is not
/// for use while serving.
#[track_caller]
pub fn sync_file_system(path: &Path) -> impl Future<Output = Result<()>> {
    let site = SyncSite::for_folder();
    async move { perform!("sync", sync_file_system(path) at site) }
}

/// Makes `bytes` the file's contents from `position` to its end, and syncs it. A missing file is
/// created; its name is durable only once the folder is synced.
#[track_caller]
pub fn write_synced(path: &Path, position: u64, bytes: Bytes) -> impl Future<Output = Result<()>> {
    write_synced_at(path, position, bytes, SyncSite::for_file())
}

/// Shortens a file durably. Since no byte is written anew, a failure of its sync is reported as
/// that, and is never taken for a full disk.
#[track_caller]
pub fn truncate_synced(path: &Path, length: u64) -> impl Future<Output = Result<()>> {
    let site = SyncSite::for_file();
    async move {
        write_unsynced(path, length, Bytes::new()).await?;
        let nothing = Bytes::new();
        perform!("sync", write_synced(path, length, nothing) at site)
    }
}

/// Replaces a file durably. A crash leaves the old contents or the new, and perhaps a file named
/// `<path>.tmp`, which the next replacement reuses.
#[track_caller]
pub fn replace_file(path: &Path, bytes: Bytes) -> impl Future<Output = Result<()>> {
    let (file_site, folder_site) = (SyncSite::for_file(), SyncSite::for_folder());
    async move {
        let temporary = path.with_added_extension("tmp");
        write_synced_at(&temporary, 0, bytes, file_site).await?;
        rename(&temporary, path).await?;
        let folder = path.parent().expect("a file is in a folder");
        sync_folder_at(folder, folder_site).await
    }
}

async fn sync_folder_at(path: &Path, site: SyncSite) -> Result<()> {
    perform!("sync", sync_folder(path) at site)
}

async fn write_synced_at(path: &Path, position: u64, bytes: Bytes, site: SyncSite) -> Result<()> {
    perform!("write", write_synced(path, position, bytes) at site)
}

/// The work of [`read_entries`], over any way of reading at a position.
pub(super) fn entries_after<const N: usize>(
    count: u64,
    mut read_at: impl FnMut(&mut [u8], u64) -> io::Result<()>,
    is_before: impl Fn(&[u8; N]) -> bool,
    count_max: usize,
) -> io::Result<Vec<[u8; N]>> {
    let (first, _) = bisect(count, |entry, at| read_at(entry, at), is_before)?;
    let mut entries = vec![[0; N]; count_max.min((count - first) as usize)];
    read_at(entries.as_flattened_mut(), first * N as u64)?;
    Ok(entries)
}

/// For how many entries `is_before` holds, and the last of them.
pub(super) fn bisect<const N: usize>(
    count: u64,
    mut read_at: impl FnMut(&mut [u8; N], u64) -> io::Result<()>,
    is_before: impl Fn(&[u8; N]) -> bool,
) -> io::Result<(u64, Option<[u8; N]>)> {
    let (mut low, mut high, mut found) = (0, count, None);
    while low < high {
        let middle = low.midpoint(high);
        let mut entry = [0; N];
        read_at(&mut entry, middle * N as u64)?;
        if is_before(&entry) {
            (low, found) = (middle + 1, Some(entry));
        } else {
            high = middle;
        }
    }
    Ok((low, found))
}

#[test]
fn a_failed_sync_after_a_truncation_is_reported_as_a_sync() {
    // It can be opened and has no length, but cannot be synced.
    let error = without_executor(truncate_synced(Path::new("/dev/null"), 0)).unwrap_err();
    assert_eq!(error.action, "sync");
}
