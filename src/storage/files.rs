//! A shard's open segment files.
//!
//! A checkpoint visits the logs in turn. With one file too many, closing the least recently used
//! would close each just before its next use. So a file keeps its place for as long as it is used
//! now and then, and those that find no place share a few.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use hashlink::LruCache;
use rustc_hash::FxBuildHasher;

use super::error::Result;
use super::layout::{self, LogId};
use crate::runtime::disk::File;
use crate::runtime::time;
use crate::types::Offset;

/// A file that has not been used for this long gives its place up to another.
const UNUSED_TIME: Duration = Duration::from_secs(30);
const SHARED_PLACES_MAX: usize = 64;

type Key = (LogId, Offset);

/// Closing a file with unsynced direct writes is safe: a sync through a later descriptor covers
/// them, and their errors were reported when they were made.
pub struct OpenFiles(RefCell<Places<Rc<File>>>);

struct Places<T> {
    /// With the time of each one's last use.
    own: LruCache<Key, (T, Instant), FxBuildHasher>,
    shared: LruCache<Key, T, FxBuildHasher>,
}

impl OpenFiles {
    pub fn new(capacity: usize) -> Self {
        Self(RefCell::new(Places::new(capacity)))
    }

    pub async fn open(&self, log: LogId, folder: &Path, segment: Offset) -> Result<Rc<File>> {
        if let Some(file) = self.0.borrow_mut().get((log, segment), time::now()) {
            return Ok(file.clone());
        }
        let path = layout::offset_file(folder, segment, layout::SEGMENT);
        Ok(self.keep(log, segment, File::open(&path).await?))
    }

    pub fn keep(&self, log: LogId, segment: Offset, file: File) -> Rc<File> {
        let file = Rc::new(file);
        (self.0.borrow_mut()).insert((log, segment), file.clone(), time::now());
        file
    }

    pub fn close(&self, log: LogId, segment: Offset) {
        self.0.borrow_mut().remove((log, segment));
    }
}

impl<T> Places<T> {
    fn new(capacity: usize) -> Self {
        let shared = capacity.div_ceil(4).min(SHARED_PLACES_MAX);
        Self {
            own: LruCache::with_hasher(capacity - shared, FxBuildHasher),
            shared: LruCache::with_hasher(shared, FxBuildHasher),
        }
    }

    fn get(&mut self, key: Key, now: Instant) -> Option<&T> {
        let Some((file, used_at)) = self.own.get_mut(&key) else {
            return self.shared.get(&key);
        };
        *used_at = now;
        Some(file)
    }

    fn insert(&mut self, key: Key, file: T, now: Instant) {
        self.remove(key);
        let oldest = self.own.iter().next();
        let is_unused = oldest.is_some_and(|(_, (_, used_at))| now - *used_at >= UNUSED_TIME);
        if self.own.len() < self.own.capacity() || is_unused {
            self.own.insert(key, (file, now));
        } else {
            self.shared.insert(key, file);
        }
    }

    fn remove(&mut self, key: Key) {
        self.own.remove(&key);
        self.shared.remove(&key);
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    fn opens(places: &mut Places<()>, logs: Range<u64>, now: Instant) -> usize {
        let keys = logs.map(|id| (LogId(id), Offset(0)));
        let missing = keys.filter(|&key| {
            let is_missing = places.get(key, now).is_none();
            if is_missing {
                places.insert(key, (), now);
            }
            assert!(places.own.len() + places.shared.len() <= 1000);
            is_missing
        });
        missing.count()
    }

    #[test]
    fn a_few_files_too_many_reopen_few_and_unused_ones_make_way() {
        let (mut places, now) = (Places::new(1000), Instant::now());
        assert_eq!(opens(&mut places, 0..1010, now), 1010);
        assert_eq!(opens(&mut places, 0..1010, now), 10 + SHARED_PLACES_MAX);
        assert_eq!(opens(&mut places, 2000..2900, now + UNUSED_TIME), 900);
        assert_eq!(opens(&mut places, 2000..2900, now + UNUSED_TIME), 0);
    }
}
