//! The blocking system calls behind the folder and small-file operations.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::{Capacity, Entry, ReadAt};
use crate::types::Timestamp;

/// Stands in for the size of a file system, such as ramfs, that has none and reports zeros.
const UNLIMITED_BYTES: u64 = 1 << 50;

pub fn create_folder(path: &Path) -> io::Result<()> {
    match fs::create_dir(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && path.is_dir() => Ok(()),
        result => result,
    }
}

pub fn list(path: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let Ok(name) = entry.file_name().into_string() else {
            continue;
        };
        // Links are followed; one that dangles, or a name removed meanwhile, is not there.
        match fs::metadata(entry.path()) {
            Ok(metadata) => entries.push(Entry {
                name,
                is_folder: metadata.is_dir(),
                size_bytes: metadata.len(),
            }),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    entries.sort_unstable();
    Ok(entries)
}

pub fn rename(from: &Path, to: PathBuf) -> io::Result<()> {
    fs::rename(from, to)
}

pub fn remove(path: &Path) -> io::Result<()> {
    if fs::symlink_metadata(path)?.is_dir() {
        fs::remove_dir(path)
    } else {
        fs::remove_file(path)
    }
}

pub fn truncate(path: &Path, length: u64) -> io::Result<()> {
    fs::File::options().write(true).open(path)?.set_len(length)
}

pub fn read_file(path: &Path) -> io::Result<Bytes> {
    fs::read(path).map(Bytes::from)
}

pub fn search_entries<const N: usize>(
    path: &Path,
    count: u64,
    is_before: impl Fn(&[u8; N]) -> bool,
) -> io::Result<Option<[u8; N]>> {
    let file = fs::File::open(path)?;
    let read_at = |entry: &mut [u8; N], position| file.read_exact_at(entry, position);
    Ok(super::bisect(count, read_at, is_before)?.1)
}

pub fn read_entries<const N: usize>(
    path: &Path,
    count: u64,
    is_before: impl Fn(&[u8; N]) -> bool,
    count_max: usize,
) -> io::Result<Vec<[u8; N]>> {
    let file = fs::File::open(path)?;
    let read_at = |bytes: &mut [u8], position| file.read_exact_at(bytes, position);
    super::entries_after(count, read_at, is_before, count_max)
}

pub fn read_with<T>(path: &Path, work: impl FnOnce(ReadAt<'_>) -> T) -> io::Result<T> {
    let file = fs::File::open(path)?;
    Ok(work(&mut |bytes, at| file.read_exact_at(bytes, at)))
}

pub fn sync_folder(path: &Path) -> io::Result<()> {
    fs::File::open(path)?.sync_all()
}

pub fn write_synced(path: &Path, position: u64, bytes: Bytes) -> io::Result<()> {
    write_to_end(path, position, bytes)?.sync_data()
}

pub fn write_unsynced(path: &Path, position: u64, bytes: Bytes) -> io::Result<()> {
    write_to_end(path, position, bytes).map(drop)
}

fn write_to_end(path: &Path, position: u64, bytes: Bytes) -> io::Result<fs::File> {
    let mut options = fs::File::options();
    let file = options.write(true).create(true).open(path)?;
    file.write_all_at(&bytes, position)?;
    let end = position + bytes.len() as u64;
    if file.metadata()?.len() != end {
        file.set_len(end)?;
    }
    Ok(file)
}

pub fn sync_file_system(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(fs::File::open(path)?)?)
}

pub fn allocate(path: &Path, bytes: u64) -> io::Result<()> {
    let file = fs::File::options().append(true).create(true).open(path)?;
    Ok(rustix::fs::fallocate(
        file,
        rustix::fs::FallocateFlags::empty(),
        0,
        bytes,
    )?)
}

pub fn capacity(path: &Path) -> io::Result<Capacity> {
    let status = rustix::fs::statvfs(path)?;
    let bytes = |blocks: u64| {
        if status.f_blocks == 0 {
            UNLIMITED_BYTES
        } else {
            blocks * status.f_frsize
        }
    };
    Ok(Capacity {
        total_bytes: bytes(status.f_blocks),
        free_bytes: bytes(status.f_bavail),
    })
}

pub fn unshared_size(path: &Path) -> io::Result<Option<u64>> {
    let metadata = fs::symlink_metadata(path)?;
    Ok((metadata.is_file() && metadata.nlink() == 1).then_some(metadata.len()))
}

pub fn modified(path: &Path) -> io::Result<Timestamp> {
    let metadata = fs::metadata(path)?;
    Ok(Timestamp(
        metadata.mtime().saturating_mul(1000) + metadata.mtime_nsec() / 1_000_000,
    ))
}
