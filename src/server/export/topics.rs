//! Keeps `config/topics.json` in step with the metadata.
//!
//! A thread of its own writes the newest image that it has been given, and skips those in between.

use std::io;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::ExportFile;
use crate::metadata::{Image, Topic};

const TOPICS: &str = "topics.json";
/// The least time between two writes, so that a burst of changes costs few.
const PAUSE: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(2);
/// RocketMQ's bits for "may be read" and "may be written".
const READ: u8 = 4;
const WRITE: u8 = 2;

pub struct TopicExporter(JoinHandle<()>);

impl TopicExporter {
    /// Exports `image` to the data directory, and after it those that are sent.
    pub fn start(directory: &Path, image: &Image) -> io::Result<(Self, Sender<Image>)> {
        let (sender, images) = mpsc::channel();
        let mut file = Export {
            file: ExportFile::new(directory, TOPICS, "topicConfigTable"),
            written: None,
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
    file: ExportFile,
    written: Option<Image>,
}

impl Export {
    fn follow(&mut self, mut newest: Image, images: &Receiver<Image>) {
        let mut due = self.file.is_failing.then(|| Instant::now() + RETRY);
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
                earliest = Instant::now() + if self.file.is_failing { RETRY } else { PAUSE };
                due = self.file.is_failing.then_some(earliest);
            }
        }
    }

    fn update(&mut self, image: &Image) {
        let is_current = |old: &Image| describe_all(old).eq(describe_all(image));
        let is_untouched = |old: &Image| image.changes_since(old) == Default::default();
        if (self.written.as_ref()).is_some_and(|old| is_untouched(old) || is_current(old)) {
            self.file.is_failing = false;
            return;
        }
        if self.file.replace(image.version(), describe_all(image)) {
            self.written = Some(image.clone());
        }
    }
}

fn describe_all(image: &Image) -> impl Iterator<Item = (String, Value)> {
    (image.topics()).map(|it| (it.name.to_string(), describe(it, image)))
}

fn describe(topic: &Topic, image: &Image) -> Value {
    json!({
        "topicName": topic.name.as_str(),
        "topicId": topic.id.to_string(),
        "readQueueNums": image.source_of(topic).partitions.len(),
        "writeQueueNums": topic.partitions.len(),
        "perm": if topic.name.is_internal() || topic.is_view() { READ } else { READ | WRITE },
        "order": false,
        "topicFilterType": "SINGLE_TAG",
        "topicSysFlag": 0,
        "attributes": topic.overrides,
    })
}
