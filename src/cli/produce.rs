//! `corelane produce`: turns lines or files into records, and decides when they are sent.

use std::error::Error;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::value_parser;
use indicatif::ProgressBar;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{Patience, compression, offline, separator, setting};
use crate::client::{Bootstrap, ClientError, Draft, Producer};
use crate::operator::record_json::NewRecord;
use crate::operator::time;
use crate::record::Header;
use crate::types::{Compression, KIB, PartitionIndex, Timestamp, TopicName};

/// How long a line waits for others to share its batch.
const LINGER: Duration = Duration::from_millis(5);
const READ_BYTES: usize = 64 * KIB;
/// An escape such as `\u0000` takes this many bytes for one.
const JSON_GROWTH_MAX: usize = 6;

/// Write a record for each line of standard input, or of files
///
/// It succeeds only if every record was acknowledged. A missing topic is created, if the broker
/// creates topics for producers.
#[derive(Debug, clap::Args)]
pub struct Args {
    topic: TopicName,
    /// Read in turn; - is standard input [default: standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    shape: Shape,
    /// none, gzip, snappy, lz4 or zstd
    #[arg(long, short = 'z', value_name = "CODEC", default_value = "none", value_parser = compression)]
    compression: Compression,
    #[command(flatten)]
    patience: Patience,
}

/// How input becomes records.
#[derive(Debug, clap::Args)]
struct Shape {
    /// The partition for every record [default: by key, or else 0]
    #[arg(long, short, value_name = "N", value_parser = value_parser!(i32).range(0..))]
    partition: Option<i32>,
    /// The key of every record
    #[arg(long, short, conflicts_with_all = ["key_separator", "json"])]
    key: Option<String>,
    /// Split each line at the first TEXT, into a key and a value
    #[arg(long, value_name = "TEXT", value_parser = separator)]
    key_separator: Option<String>,
    /// A header for every record; may be repeated
    #[arg(long, short = 'H', value_name = "KEY=VALUE", value_parser = setting)]
    header: Vec<(String, String)>,
    /// Each line is an object as `consume --json` prints it, with any of key, value, headers,
    /// partition and timestamp
    #[arg(long, conflicts_with = "key_separator")]
    json: bool,
    /// With --json, pass over the partition in each line
    #[arg(long, requires = "json")]
    repartition: bool,
    /// Make one record of each file, or of all of standard input
    #[arg(long)]
    whole: bool,
    /// Write an empty value as null, which deletes its key from a compacted topic
    #[arg(long, short = 'Z')]
    tombstones: bool,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("{0}")]
    Client(#[from] ClientError),
    #[error("cannot read {0}: {1}")]
    Input(String, io::Error),
    #[error(
        "{0} is longer than the {1} bytes that fit in a record of this topic; \
         `corelane topic alter NAME --config max.message.bytes=N` allows more, up to 64 MiB"
    )]
    TooLong(String, usize),
    #[error("{0} has no {1:?}; with --key-separator, every line needs a key")]
    NoKey(String, String),
    #[error("{0} is no record: {1}; without --json, a line is the value as it is")]
    NoRecord(String, String),
}

#[derive(Debug, thiserror::Error)]
#[error("{source}\nrecords acknowledged: {acknowledged} of {sent} sent")]
struct Unfinished {
    source: Fault,
    acknowledged: u64,
    sent: u64,
}

struct Input {
    /// `Stdin` has a buffer, which `poll` would not see.
    file: File,
    /// `None` for standard input.
    name: Option<String>,
}

struct Copier {
    producer: Producer,
    shape: Shape,
    /// How many records the producer has been given.
    count: u64,
    source: Option<String>,
    line_number: u64,
}

pub fn run(mut args: Args, bootstrap: &Bootstrap) -> Result<(), Box<dyn Error>> {
    if args.files.is_empty() {
        args.files.push("-".into());
    }
    // A misspelt name stops the command before anything is written.
    let mut total_bytes = Some(0);
    for path in args.files.iter().filter(|path| *path != "-") {
        let found = (path.metadata()).map_err(|it| Fault::Input(path.display().to_string(), it))?;
        total_bytes = (total_bytes.filter(|_| found.is_file())).map(|sum| sum + found.len());
    }
    let mut producer = Producer::start(args.patience.connect(bootstrap)?, &args.topic)?;
    producer.compression = args.compression;
    (producer.layout()).partition(PartitionIndex(args.shape.partition.unwrap_or_default()))?;
    let mut copier = Copier {
        producer,
        shape: args.shape,
        count: 0,
        source: None,
        line_number: 0,
    };
    let bar = match args.files.iter().any(|path| path == "-") {
        true => ProgressBar::hidden(),
        false => offline::progress_bar("writing", total_bytes),
    };
    let copied = (args.files.into_iter()).try_for_each(|it| copier.copy(Input::open(it)?, &bar));
    let outcome = match copied {
        Err(Fault::Client(error)) if !matches!(error, ClientError::NoPartition { .. }) => {
            Err(error.into())
        }
        // The lines before a bad one are written all the same, so that it is the place to resume.
        read => copier.producer.flush().map_err(Fault::from).and(read),
    };
    Ok(outcome.map_err(|source| Unfinished {
        source,
        acknowledged: copier.producer.acknowledged_records(),
        sent: copier.count,
    })?)
}

impl Input {
    fn open(path: PathBuf) -> Result<Self, Fault> {
        let name = (path != *"-").then(|| path.display().to_string());
        let file = match name {
            Some(_) => File::open(path),
            None => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        };
        let file = file.map_err(|error| Fault::Input(name_of(&name), error))?;
        Ok(Self { file, name })
    }

    fn has_more_soon(&self) -> bool {
        let linger = Timespec::try_from(LINGER).expect("the time is short");
        let ready = poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&linger));
        ready.is_ok_and(|count| count > 0)
    }
}

impl Copier {
    fn copy(&mut self, mut input: Input, bar: &ProgressBar) -> Result<(), Fault> {
        (self.source, self.line_number) = (input.name.clone(), 1);
        let (mut chunk, mut line) = (vec![0; READ_BYTES], Vec::new());
        let mut sent_at = Instant::now();
        loop {
            if !input.has_more_soon() {
                self.producer.flush()?;
            }
            let length = match input.file.read(&mut chunk) {
                Ok(0) if line.is_empty() && !self.shape.whole => return Ok(()),
                Ok(0) => return self.push(&line, time::now()),
                Err(error) if is_transient(&error) => continue,
                length => length.map_err(|error| Fault::Input(name_of(&input.name), error))?,
            };
            let now = time::now();
            for piece in chunk[..length].split_inclusive(|&byte| byte == b'\n') {
                line.extend_from_slice(piece);
                if let Some(whole) = line.strip_suffix(b"\n").filter(|_| !self.shape.whole) {
                    self.push(whole.strip_suffix(b"\r").unwrap_or(whole), now)?;
                    self.line_number += 1;
                    line.clear();
                }
            }
            let growth = if self.shape.json { JSON_GROWTH_MAX } else { 1 };
            self.check_size(line.strip_suffix(b"\r").unwrap_or(&line).len() / growth)?;
            bar.inc(length as u64);
            if sent_at.elapsed() >= LINGER {
                self.producer.send()?;
                sent_at = Instant::now();
            }
        }
    }

    fn push(&mut self, line: &[u8], now: Timestamp) -> Result<(), Fault> {
        let (shape, parsed) = (&self.shape, self.parse(line)?);
        let mut record = match &parsed {
            Some(parsed) => parsed.draft(now),
            None if shape.json => return Ok(()),
            None => Draft {
                timestamp: now,
                key: shape.key.as_deref().map(str::as_bytes),
                value: Some(line),
                headers: Vec::new(),
            },
        };
        if let Some(separator) = &shape.key_separator {
            let mut windows = line.windows(separator.len());
            let at = windows.position(|window| window == separator.as_bytes());
            let at = at.ok_or_else(|| Fault::NoKey(self.place(), separator.clone()))?;
            (record.key, record.value) = (Some(&line[..at]), Some(&line[at + separator.len()..]));
        }
        record.value = (record.value).filter(|it| !(shape.tombstones && it.is_empty()));
        record
            .headers
            .extend(shape.header.iter().map(|(key, value)| Header {
                key: key.as_bytes(),
                value: Some(value.as_bytes()),
            }));
        self.check_size(record.size_bytes())?;
        let partition = (shape.partition.map(PartitionIndex))
            .or(parsed
                .as_ref()
                .and_then(|it| it.partition)
                .filter(|_| !shape.repartition))
            .or_else(|| record.key.map(|key| self.producer.partition_of(key)));
        self.producer.push(partition.unwrap_or_default(), &record)?;
        self.count += 1;
        Ok(())
    }

    /// `None` without `--json`, and for a blank line.
    fn parse(&self, line: &[u8]) -> Result<Option<NewRecord>, Fault> {
        let is_object = self.shape.json && !line.trim_ascii().is_empty();
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let parsed = is_object.then(|| NewRecord::parse(line)).transpose();
        parsed.map_err(|cause| Fault::NoRecord(self.place(), cause))
    }

    fn check_size(&self, bytes: usize) -> Result<(), Fault> {
        match self.producer.record_bytes_max() {
            bytes_max if bytes > bytes_max => Err(Fault::TooLong(self.place(), bytes_max)),
            _ => Ok(()),
        }
    }

    fn place(&self) -> String {
        match (&self.source, self.shape.whole) {
            (source, true) => name_of(source),
            (Some(file), false) => format!("line {} of {file}", self.line_number),
            (None, false) => format!("line {}", self.line_number),
        }
    }
}

fn name_of(source: &Option<String>) -> String {
    source.clone().unwrap_or("standard input".into())
}

/// Another program may have left the terminal or the pipe non-blocking.
fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock)
}
