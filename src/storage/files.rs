//! A shard's open segment files, of which the least recently used are closed.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

use hashlink::LruCache;
use rustc_hash::FxBuildHasher;

use super::error::Result;
use super::layout::{self, LogId};
use crate::runtime::disk::File;
use crate::types::Offset;

/// Closing a file with unsynced direct writes is safe: a sync through a later descriptor covers
/// them, and their errors were reported when they were made.
pub struct OpenFiles(RefCell<LruCache<(LogId, Offset), Rc<File>, FxBuildHasher>>);

impl OpenFiles {
    pub fn new(capacity: usize) -> Self {
        Self(RefCell::new(LruCache::with_hasher(capacity, FxBuildHasher)))
    }

    pub async fn open(&self, log: LogId, folder: &Path, segment: Offset) -> Result<Rc<File>> {
        if let Some(file) = self.0.borrow_mut().get(&(log, segment)) {
            return Ok(file.clone());
        }
        let path = layout::offset_file(folder, segment, layout::SEGMENT);
        Ok(self.keep(log, segment, File::open(&path).await?))
    }

    pub fn keep(&self, log: LogId, segment: Offset, file: File) -> Rc<File> {
        let file = Rc::new(file);
        self.0.borrow_mut().insert((log, segment), file.clone());
        file
    }

    pub fn close(&self, log: LogId, segment: Offset) {
        self.0.borrow_mut().remove(&(log, segment));
    }
}
