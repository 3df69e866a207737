//! Chooses the data directory for a new log: the one with the fewest, over all shards.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

/// Shared by all shards. Its lock is taken only to create or delete a log.
#[derive(Clone)]
pub struct Placement(Arc<Mutex<Vec<(PathBuf, usize)>>>);

impl Placement {
    pub fn new(directories: &[PathBuf]) -> Self {
        Self(Arc::new(Mutex::new(
            directories.iter().map(|path| (path.clone(), 0)).collect(),
        )))
    }

    /// A directory without room is chosen only if all are so.
    pub fn claim(&self, has_room: impl Fn(&Path) -> bool) -> PathBuf {
        let mut counts = self.counts();
        let emptiest = counts
            .iter_mut()
            .min_by_key(|(path, count)| (!has_room(path), *count));
        let (path, count) = emptiest.expect("a node has a data directory");
        *count += 1;
        path.clone()
    }

    pub fn add(&self, directory: &Path) {
        self.change(directory, 1);
    }

    pub fn remove(&self, directory: &Path) {
        self.change(directory, -1);
    }

    fn change(&self, directory: &Path, logs: isize) {
        for (_, count) in self
            .counts()
            .iter_mut()
            .filter(|(path, _)| path == directory)
        {
            *count = count.saturating_add_signed(logs);
        }
    }

    fn counts(&self) -> MutexGuard<'_, Vec<(PathBuf, usize)>> {
        self.0.lock().expect("a panic ends the process")
    }
}
