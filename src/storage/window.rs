//! Reads a file forward in large pieces, for a caller that looks at it in small ones.

use std::rc::Rc;

use bytes::Bytes;

use super::error::Result;
use crate::runtime::disk::File;

pub struct Window {
    file: Rc<File>,
    read_bytes: usize,
    start: u64,
    bytes: Bytes,
    reaches_end: bool,
}

impl Window {
    pub fn new(file: Rc<File>, read_bytes: usize) -> Self {
        Self {
            file,
            read_bytes,
            start: 0,
            bytes: Bytes::new(),
            reaches_end: false,
        }
    }

    /// The `length` bytes at `position`; fewer only where the file ends.
    pub async fn get(&mut self, position: u64, length: usize) -> Result<&[u8]> {
        let end = self.start + self.bytes.len() as u64;
        if position < self.start || (position + length as u64 > end && !self.reaches_end) {
            let wanted = length.max(self.read_bytes);
            self.bytes = self.file.read(position, wanted).await?;
            self.start = position;
            self.reaches_end = self.bytes.len() < wanted;
        }
        let rest = self.bytes.get((position - self.start) as usize..);
        let rest = rest.unwrap_or_default();
        Ok(&rest[..length.min(rest.len())])
    }
}
