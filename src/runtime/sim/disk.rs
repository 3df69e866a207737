//! The simulated disk's operations: each takes a random time, and then changes the [`media`].
//!
//! [`media`]: super::media

use std::cell::{Cell, RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;

use super::media::{Cached, FileChange, FolderChange, Inode, Names};
use crate::runtime::disk::{BLOCK_BYTES, Capacity, Entry, SyncSite, bisect, entries_after};
use crate::runtime::time;
use crate::types::Timestamp;

const ROOT: Inode = 0;
/// Small, since the reserve file is a part of it and is held in memory.
const TOTAL_BYTES: u64 = 1 << 20;

enum Node {
    File(Cached<Vec<u8>>),
    Folder(Cached<Names>),
}

pub struct SimulatedDisk {
    rng: RefCell<Rng>,
    nodes: RefCell<Vec<Node>>,
    steps: Cell<u64>,
    /// What files may hold in all, while the disk is short of space.
    bytes_max: Cell<Option<u64>>,
    modified: RefCell<BTreeMap<Inode, Timestamp>>,
    /// Direct writes that have begun and not ended, by file and position.
    in_flight: RefCell<BTreeMap<(Inode, usize), Vec<u8>>>,
    sync_sites: RefCell<BTreeSet<SyncSite>>,
    skipped_syncs: RefCell<BTreeSet<SyncSite>>,
}

pub struct OpenFile {
    disk: Rc<SimulatedDisk>,
    inode: Inode,
}

/// What a test does to the disk, from outside the process.
impl SimulatedDisk {
    /// Drops, tears and reorders whatever was not synced. Call it between runs.
    pub fn cut_power(&self) {
        let rng = &mut *self.rng.borrow_mut();
        for node in self.nodes.borrow_mut().iter_mut() {
            match node {
                Node::File(file) => file.cut_power(rng),
                Node::Folder(folder) => folder.cut_power(rng),
            }
        }
    }

    /// Fills the disk, as another program might, but for `free_bytes`; `None` empties it again.
    pub fn leave_free(&self, free_bytes: Option<u64>) {
        self.bytes_max
            .set(free_bytes.map(|free| self.used_bytes(ROOT) + free));
    }

    pub fn sync_everything(&self) {
        for node in self.nodes.borrow_mut().iter_mut() {
            match node {
                Node::File(file) => file.sync(file.change_count()),
                Node::Folder(folder) => folder.sync(folder.change_count()),
            }
        }
    }

    /// Every place in the source that has asked this disk for a sync.
    pub fn sync_sites(&self) -> BTreeSet<SyncSite> {
        self.sync_sites.borrow().clone()
    }

    /// Makes the syncs asked for at `site` do nothing, as if that line had been removed.
    pub fn skip_syncs_at(&self, site: SyncSite) {
        self.skipped_syncs.borrow_mut().insert(site);
    }

    /// A file's bytes as a process would read them now.
    pub fn contents(&self, path: &Path) -> io::Result<Vec<u8>> {
        Ok(self.file(self.resolve(path)?)?.current.clone())
    }

    /// Changes a file's bytes durably, as a failing device or a careless operator would.
    pub fn damage(&self, path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
        let mut file = self.file(self.resolve(path).unwrap()).unwrap();
        let mut bytes = file.current.clone();
        change(&mut bytes);
        file.change(FileChange::SetLength(0));
        file.change(FileChange::Write { position: 0, bytes });
        let count = file.change_count();
        file.sync(count);
    }
}

/// The twins of the operations in `runtime::disk`.
impl SimulatedDisk {
    pub(in crate::runtime) async fn create_folder(&self, path: &Path) -> io::Result<()> {
        self.delay().await;
        let inode = self.find_or_create(path, Node::Folder(Cached::new()))?;
        self.folder(inode).map(drop)
    }

    pub(in crate::runtime) async fn list(&self, path: &Path) -> io::Result<Vec<Entry>> {
        self.delay().await;
        let names = self.folder(self.resolve(path)?)?.current.clone();
        let entry = |(name, inode)| {
            let size = self.file(inode).map(|file| file.current.len() as u64);
            Entry {
                name,
                is_folder: size.is_err(),
                size_bytes: size.unwrap_or(0),
            }
        };
        Ok(names.into_iter().map(entry).collect())
    }

    pub(in crate::runtime) async fn rename(&self, from: &Path, to: PathBuf) -> io::Result<()> {
        assert_eq!(from.parent(), to.parent(), "renames stay in one folder");
        self.delay().await;
        self.check_replaceable(&to)?;
        self.change_name(self.resolve(from)?, Some(from), Some(&to))
    }

    pub(in crate::runtime) async fn remove(&self, path: &Path) -> io::Result<()> {
        self.delay().await;
        self.check_replaceable(path)?;
        self.change_name(self.resolve(path)?, Some(path), None)
    }

    pub(in crate::runtime) async fn truncate(&self, path: &Path, length: u64) -> io::Result<()> {
        self.delay().await;
        let mut file = self.file(self.resolve(path)?)?;
        file.change(FileChange::SetLength(length as usize));
        Ok(())
    }

    pub(in crate::runtime) async fn allocate(
        self: &Rc<Self>,
        path: &Path,
        bytes: u64,
    ) -> io::Result<()> {
        let inode = self.open(path, true).await?.inode;
        self.check_room(inode, bytes as usize)?;
        self.file(inode)
            .map(|mut file| file.change(FileChange::SetLength(bytes as usize)))
    }

    pub(in crate::runtime) async fn capacity(&self, path: &Path) -> io::Result<Capacity> {
        self.resolve(path)?;
        time::sleep(Duration::from_micros(50)).await;
        let free_bytes = self.free_bytes().unwrap_or(1 << 40);
        Ok(Capacity {
            total_bytes: TOTAL_BYTES,
            free_bytes,
        })
    }

    pub(in crate::runtime) async fn unshared_size(&self, path: &Path) -> io::Result<Option<u64>> {
        self.delay().await;
        Ok(Some(self.file(self.resolve(path)?)?.current.len() as u64))
    }

    pub(in crate::runtime) async fn modified(&self, path: &Path) -> io::Result<Timestamp> {
        self.delay().await;
        let inode = self.resolve(path)?;
        Ok(self
            .modified
            .borrow()
            .get(&inode)
            .copied()
            .unwrap_or_default())
    }

    pub(in crate::runtime) async fn read_file(&self, path: &Path) -> io::Result<Bytes> {
        self.delay().await;
        self.contents(path).map(Bytes::from)
    }

    pub(in crate::runtime) async fn search_entries<const N: usize>(
        &self,
        path: &Path,
        count: u64,
        is_before: impl Fn(&[u8; N]) -> bool,
    ) -> io::Result<Option<[u8; N]>> {
        let file = self.read_file(path).await?;
        let read_at = |entry: &mut [u8; N], position| read_exact_at(&file, entry, position);
        Ok(bisect(count, read_at, is_before)?.1)
    }

    pub(in crate::runtime) async fn read_entries<const N: usize>(
        &self,
        path: &Path,
        count: u64,
        is_before: impl Fn(&[u8; N]) -> bool,
        count_max: usize,
    ) -> io::Result<Vec<[u8; N]>> {
        let file = self.read_file(path).await?;
        let read_at = |bytes: &mut [u8], position| read_exact_at(&file, bytes, position);
        entries_after(count, read_at, is_before, count_max)
    }

    pub(in crate::runtime) async fn read_with<T>(
        &self,
        path: &Path,
        work: impl FnOnce(crate::runtime::disk::ReadAt<'_>) -> T,
    ) -> io::Result<T> {
        let file = self.read_file(path).await?;
        Ok(work(&mut |bytes, at| read_exact_at(&file, bytes, at)))
    }

    pub(in crate::runtime) async fn sync_folder(
        &self,
        path: &Path,
        site: SyncSite,
    ) -> io::Result<()> {
        let inode = self.resolve(path)?;
        let count = self.folder(inode)?.change_count();
        if self.perform_sync(site).await {
            self.folder(inode)?.sync(count);
        }
        Ok(())
    }

    pub(in crate::runtime) async fn sync_file_system(
        &self,
        path: &Path,
        site: SyncSite,
    ) -> io::Result<()> {
        self.resolve(path)?;
        if self.perform_sync(site).await {
            self.sync_everything();
        }
        Ok(())
    }

    pub(in crate::runtime) async fn write_synced(
        self: &Rc<Self>,
        path: &Path,
        position: u64,
        bytes: Bytes,
        site: SyncSite,
    ) -> io::Result<()> {
        let file = self.write_to_end(path, position, bytes).await?;
        file.sync(site).await
    }

    pub(in crate::runtime) async fn write_unsynced(
        self: &Rc<Self>,
        path: &Path,
        position: u64,
        bytes: Bytes,
    ) -> io::Result<()> {
        self.write_to_end(path, position, bytes).await.map(drop)
    }

    async fn write_to_end(
        self: &Rc<Self>,
        path: &Path,
        position: u64,
        bytes: Bytes,
    ) -> io::Result<OpenFile> {
        let file = self.open(path, true).await?;
        let (position, bytes) = (position as usize, bytes.to_vec());
        let end = position + bytes.len();
        self.check_room(file.inode, end)?;
        for change in [
            FileChange::Write { position, bytes },
            FileChange::SetLength(end),
        ] {
            self.delay().await;
            self.file(file.inode)?.change(change);
        }
        Ok(file)
    }

    pub(in crate::runtime) async fn open(
        self: &Rc<Self>,
        path: &Path,
        create: bool,
    ) -> io::Result<OpenFile> {
        self.delay().await;
        let inode = match create {
            true => self.find_or_create(path, Node::File(Cached::new()))?,
            false => self.resolve(path)?,
        };
        let disk = self.clone();
        self.file(inode).map(|_| OpenFile { disk, inode })
    }
}

impl OpenFile {
    pub async fn read(&self, position: u64, length: usize) -> io::Result<Bytes> {
        self.disk.delay().await;
        let file = self.disk.file(self.inode)?;
        let rest = file.current.get(position as usize..).unwrap_or_default();
        Ok(Bytes::copy_from_slice(&rest[..length.min(rest.len())]))
    }

    pub async fn write(&self, position: u64, bytes: &[u8]) -> io::Result<()> {
        let (disk, position) = (&self.disk, position as usize);
        let before_end = (self.inode, 0)..(self.inode, position + bytes.len());
        for ((_, start), other) in disk.in_flight.borrow().range(before_end) {
            assert!(start + other.len() <= position, "two writes to one block");
        }
        let key = (self.inode, position);
        disk.in_flight.borrow_mut().insert(key, bytes.to_vec());
        disk.delay().await;
        let mut bytes = disk.in_flight.borrow_mut().remove(&key).unwrap();
        // On a full disk the first block may still get through.
        let room = disk.check_room(self.inode, position + bytes.len());
        bytes.truncate(if room.is_ok() {
            usize::MAX
        } else {
            BLOCK_BYTES
        });
        if disk.check_room(self.inode, position + bytes.len()).is_ok() {
            disk.file(self.inode)?
                .change(FileChange::Write { position, bytes });
            disk.modified
                .borrow_mut()
                .insert(self.inode, time::wall_clock());
        }
        room
    }

    /// Makes durable a write that has just completed, and none before it.
    pub async fn sync_last_write(&self, site: SyncSite) -> io::Result<()> {
        let count = self.disk.file(self.inode)?.change_count();
        if self.disk.perform_sync(site).await {
            self.disk.file(self.inode)?.sync_only(count);
        }
        Ok(())
    }

    pub async fn sync(&self, site: SyncSite) -> io::Result<()> {
        let count = self.disk.file(self.inode)?.change_count();
        if self.disk.perform_sync(site).await {
            self.disk.file(self.inode)?.sync(count);
        }
        Ok(())
    }
}

impl SimulatedDisk {
    pub(super) fn new(rng: Rng) -> Self {
        Self {
            rng: RefCell::new(rng),
            nodes: RefCell::new(vec![Node::Folder(Cached::new())]),
            steps: Cell::new(0),
            bytes_max: Cell::new(None),
            modified: RefCell::default(),
            in_flight: RefCell::default(),
            sync_sites: RefCell::default(),
            skipped_syncs: RefCell::default(),
        }
    }

    pub(super) fn steps(&self) -> u64 {
        self.steps.get()
    }

    /// When a process dies, each of its writes has reached the kernel or has not.
    pub(super) fn settle_writes_in_flight(&self) {
        for ((inode, position), bytes) in self.in_flight.take() {
            if self.rng.borrow_mut().bool() {
                let change = FileChange::Write { position, bytes };
                self.file(inode).unwrap().change(change);
            }
        }
    }

    /// The time that an operation takes. Now and then it is long, so that many others overtake.
    async fn delay(&self) {
        let slow = self.rng.borrow_mut().u32(..32) == 0;
        let range = if slow { 1_000..20_000 } else { 20..300 };
        let micros = self.rng.borrow_mut().u64(range);
        self.steps.set(self.steps() + 1);
        time::sleep(Duration::from_micros(micros)).await;
        self.steps.set(self.steps() + 1);
    }

    fn used_bytes(&self, inode: Inode) -> u64 {
        match &self.nodes.borrow()[inode] {
            Node::File(file) => file.current.len() as u64,
            Node::Folder(folder) => folder
                .current
                .values()
                .map(|&child| self.used_bytes(child))
                .sum(),
        }
    }

    fn free_bytes(&self) -> Option<u64> {
        Some(self.bytes_max.get()?.saturating_sub(self.used_bytes(ROOT)))
    }

    fn check_room(&self, inode: Inode, length: usize) -> io::Result<()> {
        let growth_bytes = length.saturating_sub(self.file(inode)?.current.len()) as u64;
        match self.free_bytes() {
            Some(free_bytes) if free_bytes < growth_bytes => Err(ErrorKind::StorageFull.into()),
            _ => Ok(()),
        }
    }

    async fn perform_sync(&self, site: SyncSite) -> bool {
        self.sync_sites.borrow_mut().insert(site);
        self.delay().await;
        !self.skipped_syncs.borrow().contains(&site)
    }

    fn file(&self, inode: Inode) -> io::Result<RefMut<'_, Cached<Vec<u8>>>> {
        RefMut::filter_map(self.nodes.borrow_mut(), |nodes| match &mut nodes[inode] {
            Node::File(file) => Some(file),
            Node::Folder(_) => None,
        })
        .map_err(|_| ErrorKind::IsADirectory.into())
    }

    fn folder(&self, inode: Inode) -> io::Result<RefMut<'_, Cached<Names>>> {
        RefMut::filter_map(self.nodes.borrow_mut(), |nodes| match &mut nodes[inode] {
            Node::Folder(folder) => Some(folder),
            Node::File(_) => None,
        })
        .map_err(|_| ErrorKind::NotADirectory.into())
    }

    fn resolve(&self, path: &Path) -> io::Result<Inode> {
        let Some(parent) = path.parent() else {
            return Ok(ROOT);
        };
        let folder = self.folder(self.resolve(parent)?)?;
        let inode = folder.current.get(&name_of(path)).copied();
        inode.ok_or(ErrorKind::NotFound.into())
    }

    fn find_or_create(&self, path: &Path, node: Node) -> io::Result<Inode> {
        self.resolve(path).or_else(|_| {
            let inode = self.nodes.borrow().len();
            self.nodes.borrow_mut().push(node);
            self.change_name(inode, None, Some(path)).map(|()| inode)
        })
    }

    fn check_replaceable(&self, path: &Path) -> io::Result<()> {
        match self.resolve(path).and_then(|inode| self.folder(inode)) {
            Ok(folder) if !folder.current.is_empty() => Err(ErrorKind::DirectoryNotEmpty.into()),
            _ => Ok(()),
        }
    }

    fn change_name(&self, inode: Inode, old: Option<&Path>, new: Option<&Path>) -> io::Result<()> {
        let parent = old.or(new).and_then(Path::parent).unwrap();
        self.folder(self.resolve(parent)?)?.change(FolderChange {
            inode,
            removed: old.map(name_of),
            added: new.map(name_of),
        });
        Ok(())
    }
}

fn read_exact_at(file: &[u8], bytes: &mut [u8], position: u64) -> io::Result<()> {
    let mut rest = file.get(position as usize..).unwrap_or_default();
    io::Read::read_exact(&mut rest, bytes)
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap().to_string_lossy().into_owned()
}
