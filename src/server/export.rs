//! Keeps `config/topics.json` in step with the metadata, for monitoring tools.
//!
//! The broker never reads the file, and never waits for it or fails over it. A thread of its own
//! writes the newest image that it has been given, and skips those in between.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::metadata::{Image, Topic};
use crate::runtime::time;

const FOLDER: &str = "config";
const TOPICS: &str = "topics.json";
/// The least time between two writes, so that a burst of changes costs few.
const PAUSE: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(2);
/// RocketMQ's bits for "may be read" and "may be written".
const READ: u8 = 4;
const WRITE: u8 = 2;

pub struct Exporter(JoinHandle<()>);

impl Exporter {
    /// Exports `image` to the data directory, and after it those that are sent.
    pub fn start(directory: &Path, image: &Image) -> io::Result<(Self, Sender<Image>)> {
        let (sender, images) = mpsc::channel();
        let mut file = Export {
            path: directory.join(FOLDER).join(TOPICS),
            written: None,
            is_failing: false,
        };
        // So that the file is there when the broker is ready.
        file.update(image);
        let image = image.clone();
        let thread = std::thread::Builder::new().name("export".into());
        let thread = thread.spawn(move || file.follow(image, &images))?;
        Ok((Self(thread), sender))
    }

    /// Waits for the last write, which follows the drop of the sender.
    pub fn finish(self) {
        drop(self.0.join());
    }
}

struct Export {
    path: PathBuf,
    written: Option<Image>,
    is_failing: bool,
}

impl Export {
    fn follow(&mut self, mut newest: Image, images: &Receiver<Image>) {
        let mut due = self.is_failing.then(|| Instant::now() + RETRY);
        let mut earliest = Instant::now();
        loop {
            let wait = due.map_or(Duration::MAX, |due| due - Instant::now());
            match images.recv_timeout(wait) {
                Ok(image) => {
                    newest = images.try_iter().last().unwrap_or(image);
                    due = Some(earliest);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return self.update(&newest),
            }
            if due.is_some_and(|due| due <= Instant::now()) {
                self.update(&newest);
                earliest = Instant::now() + if self.is_failing { RETRY } else { PAUSE };
                due = self.is_failing.then_some(earliest);
            }
        }
    }

    fn update(&mut self, image: &Image) {
        let is_current = |old: &Image| old.topics().map(describe).eq(image.topics().map(describe));
        let is_untouched = |old: &Image| image.changes_since(old) == Default::default();
        if (self.written.as_ref()).is_some_and(|old| is_untouched(old) || is_current(old)) {
            self.is_failing = false;
            return;
        }
        let outcome = replace(&self.path, image);
        match &outcome {
            Ok(()) => self.written = Some(image.clone()),
            Err(_) if self.is_failing => {}
            Err(error) => tracing::warn!(
                "cannot write {}: {error}; it stays out of date until that works again",
                self.path.display()
            ),
        }
        self.is_failing = outcome.is_err();
    }
}

/// A reader, and a start after a crash, finds the old file or the new one, whole.
fn replace(path: &Path, image: &Image) -> io::Result<()> {
    let temporary = path.with_added_extension("tmp");
    fs::create_dir_all(path.parent().expect("a file is in a folder"))?;
    let mut file = BufWriter::new(File::create(&temporary)?);
    write_topics(&mut file, image)
        .and_then(|()| file.into_inner()?.sync_data())
        .and_then(|()| fs::rename(&temporary, path))
        .inspect_err(|_| drop(fs::remove_file(&temporary)))
}

/// One line for each topic, so that the whole is never in memory.
fn write_topics(file: &mut impl Write, image: &Image) -> io::Result<()> {
    let version = json!({"counter": image.version(), "timestamp": time::wall_clock().0});
    writeln!(file, "{{\n\t\"dataVersion\":{version},")?;
    write!(file, "\t\"topicConfigTable\":{{")?;
    for (index, topic) in image.topics().enumerate() {
        let (comma, name) = (if index > 0 { "," } else { "" }, topic.name.as_str());
        write!(file, "{comma}\n\t\t{}:{}", json!(name), describe(topic))?;
    }
    file.write_all(b"\n\t}\n}\n")
}

fn describe(topic: &Arc<Topic>) -> Value {
    json!({
        "topicName": topic.name.as_str(),
        "topicId": topic.id.to_string(),
        "readQueueNums": topic.partitions.len(),
        "writeQueueNums": topic.partitions.len(),
        "perm": if topic.name.is_internal() { READ } else { READ | WRITE },
        "order": false,
        "topicFilterType": "SINGLE_TAG",
        "topicSysFlag": 0,
        "attributes": topic.overrides,
    })
}
