//! What a simulated disk holds: for each file and folder, a durable state and the changes since.
//!
//! This is the fault model. A sector is written whole or not at all; any unsynced change may be
//! lost while a later one survives.

use std::collections::BTreeMap;

use fastrand::Rng;

const SECTOR_BYTES: usize = 512;

pub type Inode = usize;

/// State that is changed in steps, of which a power cut keeps any subset.
pub trait Contents: Clone + Default {
    type Change;

    /// Applies the parts of `change` for which `survives` says so.
    fn apply(&mut self, change: &Self::Change, survives: &mut dyn FnMut() -> bool);
}

pub struct Cached<C: Contents> {
    pub current: C,
    durable: C,
    /// Each with whether it was synced by itself. Such a one keeps its place, so that no earlier
    /// change can land on top of it.
    unsynced: Vec<(C::Change, bool)>,
    /// How many changes came before the first of `unsynced`.
    synced_count: usize,
}

impl<C: Contents> Cached<C> {
    pub fn new() -> Self {
        Self {
            current: C::default(),
            durable: C::default(),
            unsynced: Vec::new(),
            synced_count: 0,
        }
    }

    pub fn change(&mut self, change: C::Change) {
        self.current.apply(&change, &mut || true);
        self.unsynced.push((change, false));
    }

    pub fn change_count(&self) -> usize {
        self.synced_count + self.unsynced.len()
    }

    /// Makes the first `count` changes durable.
    pub fn sync(&mut self, count: usize) {
        let newly_synced = count.saturating_sub(self.synced_count);
        for (change, _) in self.unsynced.drain(..newly_synced) {
            self.durable.apply(&change, &mut || true);
        }
        self.synced_count += newly_synced;
    }

    /// Makes the last of the first `count` changes durable, and none before it.
    pub fn sync_only(&mut self, count: usize) {
        if let Some(index) = (count - 1).checked_sub(self.synced_count) {
            self.unsynced[index].1 = true;
        }
    }

    pub fn cut_power(&mut self, rng: &mut Rng) {
        if self.unsynced.is_empty() {
            return;
        }
        // Losing everything, or nearly nothing, finds faults that an even chance rarely would.
        let percent_kept = [0, 0, 50, 90, 100][rng.usize(..5)];
        for (change, is_synced) in self.unsynced.drain(..) {
            let mut survives = || is_synced || rng.u32(..100) < percent_kept;
            self.durable.apply(&change, &mut survives);
        }
        self.current = self.durable.clone();
    }
}

pub enum FileChange {
    Write { position: usize, bytes: Vec<u8> },
    SetLength(usize),
}

impl Contents for Vec<u8> {
    type Change = FileChange;

    fn apply(&mut self, change: &FileChange, survives: &mut dyn FnMut() -> bool) {
        match change {
            FileChange::SetLength(length) if survives() => set_length(self, *length),
            FileChange::SetLength(_) => {}
            FileChange::Write { position, bytes } => {
                let end = position + bytes.len();
                // The new length may reach the disk without the data.
                if survives() {
                    set_length(self, end.max(self.len()));
                }
                let mut start = *position;
                while start < end {
                    let stop = (start + 1).next_multiple_of(SECTOR_BYTES).min(end);
                    if survives() {
                        set_length(self, stop.max(self.len()));
                        let sector = &bytes[start - position..stop - position];
                        self[start..stop].copy_from_slice(sector);
                    }
                    start = stop;
                }
            }
        }
    }
}

/// `Vec::resize` goes byte by byte when it is not optimised, and would dominate the tests.
fn set_length(bytes: &mut Vec<u8>, length: usize) {
    match length.checked_sub(bytes.len()) {
        Some(added) => bytes.extend_from_slice(&vec![0; added]),
        None => bytes.truncate(length),
    }
}

pub type Names = BTreeMap<String, Inode>;

/// A create, a remove, or both at once for a rename.
pub struct FolderChange {
    pub inode: Inode,
    pub removed: Option<String>,
    pub added: Option<String>,
}

impl Contents for Names {
    type Change = FolderChange;

    fn apply(&mut self, change: &FolderChange, survives: &mut dyn FnMut() -> bool) {
        if !survives() {
            return;
        }
        if change.removed.is_some() {
            // Also under an earlier name, if the rename away from that one was lost.
            self.retain(|_, inode| *inode != change.inode);
        }
        if let Some(name) = &change.added {
            self.insert(name.clone(), change.inode);
        }
    }
}

#[test]
fn a_write_that_is_synced_by_itself_outlasts_the_one_that_it_replaced() {
    for seed in 0..50 {
        let mut file = Cached::<Vec<u8>>::new();
        for byte in [1, 2] {
            let bytes = vec![byte; SECTOR_BYTES];
            file.change(FileChange::Write { position: 0, bytes });
        }
        file.sync_only(file.change_count());
        file.cut_power(&mut Rng::with_seed(seed));
        assert_eq!(file.current, [2; SECTOR_BYTES]);
    }
}
