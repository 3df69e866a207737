//! The files in `config/`, in RocketMQ's shapes, for monitoring tools.
//!
//! The broker never reads them, and never waits for them or fails over them.

mod groups;
mod topics;

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde_json::json;

pub use self::groups::GroupExporter;
pub use self::topics::TopicExporter;
use crate::runtime::time;

const FOLDER: &str = "config";

/// An object with a `dataVersion` and one table.
struct ExportFile {
    path: PathBuf,
    table: &'static str,
    is_failing: bool,
}

impl ExportFile {
    fn new(directory: &Path, name: &str, table: &'static str) -> Self {
        Self {
            path: directory.join(FOLDER).join(name),
            table,
            is_failing: false,
        }
    }

    /// A reader, and a start after a crash, finds the old file or the new one, whole. Each entry's
    /// value shows as JSON. Returns whether it worked.
    fn replace(
        &mut self,
        counter: u64,
        entries: impl Iterator<Item = (String, impl Display)>,
    ) -> bool {
        let temporary = self.path.with_added_extension("tmp");
        let outcome = (self.write(&temporary, counter, entries))
            .and_then(|()| fs::rename(&temporary, &self.path))
            .inspect_err(|_| drop(fs::remove_file(&temporary)));
        if let (Err(error), false) = (&outcome, self.is_failing) {
            tracing::warn!(
                "cannot write {}: {error}; it stays out of date until that works again",
                self.path.display()
            );
        }
        self.is_failing = outcome.is_err();
        outcome.is_ok()
    }

    /// One line for each entry, so that the whole text is never in memory.
    fn write(
        &self,
        path: &Path,
        counter: u64,
        entries: impl Iterator<Item = (String, impl Display)>,
    ) -> io::Result<()> {
        fs::create_dir_all(path.parent().expect("a file is in a folder"))?;
        let mut file = BufWriter::new(File::create(path)?);
        let version = json!({"counter": counter, "timestamp": time::wall_clock().0});
        write!(
            file,
            "{{\n\t\"dataVersion\":{version},\n\t\"{}\":{{",
            self.table
        )?;
        for (index, (key, value)) in entries.enumerate() {
            let comma = if index > 0 { "," } else { "" };
            write!(file, "{comma}\n\t\t{}:{value}", json!(key))?;
        }
        file.write_all(b"\n\t}\n}\n")?;
        file.into_inner()?.sync_data()
    }
}
