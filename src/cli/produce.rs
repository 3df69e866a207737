//! `corelane produce`: turns lines into records, and decides when they are sent.

use std::error::Error;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use clap::builder::NonEmptyStringValueParser;
use clap::value_parser;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{Patience, time};
use crate::client::{Bootstrap, ClientError, Producer};
use crate::types::{KIB, PartitionIndex, Timestamp, TopicName};

/// How long a line waits for others to share its batch.
const LINGER: Duration = Duration::from_millis(5);
const READ_BYTES: usize = 64 * KIB;

/// Write a record for each line of standard input
///
/// It succeeds only if every line was acknowledged. A missing topic is created, if the broker
/// creates topics for producers.
#[derive(Debug, clap::Args)]
pub struct Args {
    topic: TopicName,
    /// The partition for every line [default: by key, or else 0]
    #[arg(long, value_parser = value_parser!(i32).range(0..))]
    partition: Option<i32>,
    /// Split each line at the first TEXT, into a key and a value
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    key_separator: Option<String>,
    #[command(flatten)]
    patience: Patience,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("{0}")]
    Client(#[from] ClientError),
    #[error("cannot read standard input: {0}")]
    Input(#[from] io::Error),
    #[error(
        "line {line} is longer than the {bytes_max} bytes that fit in a record of this topic; \
         `corelane topic alter NAME --config max.message.bytes=N` allows more, up to 64 MiB"
    )]
    TooLong { line: u64, bytes_max: usize },
    #[error("line {line} has no {separator:?}; with --key-separator, every line needs a key")]
    NoKey { line: u64, separator: String },
}

#[derive(Debug, thiserror::Error)]
#[error("{source}\nlines acknowledged: {acknowledged} of {sent} sent")]
struct Unfinished {
    source: Fault,
    acknowledged: u64,
    sent: u64,
}

pub fn run(args: Args, bootstrap: &Bootstrap) -> Result<(), Box<dyn Error>> {
    let producer = Producer::start(args.patience.connect(bootstrap)?, &args.topic)?;
    let partition = args.partition.map(PartitionIndex);
    producer.layout().partition(partition.unwrap_or_default())?;
    let mut lines = Lines {
        producer,
        partition,
        separator: args.key_separator,
        count: 0,
    };
    let outcome = match lines.copy_input() {
        Err(Fault::Client(error)) => Err(error.into()),
        // The lines before a bad one are written all the same, so that it is the place to resume.
        read => lines.producer.flush().map_err(Fault::from).and(read),
    };
    Ok(outcome.map_err(|source| Unfinished {
        source,
        acknowledged: lines.producer.acknowledged_records(),
        sent: lines.count,
    })?)
}

struct Lines {
    producer: Producer,
    partition: Option<PartitionIndex>,
    separator: Option<String>,
    /// How many the producer has been given.
    count: u64,
}

impl Lines {
    fn copy_input(&mut self) -> Result<(), Fault> {
        // `Stdin` has a buffer, which `poll` would not see.
        let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let (mut chunk, mut line) = (vec![0; READ_BYTES], Vec::new());
        let mut sent_at = Instant::now();
        loop {
            if !has_input_soon(&input) {
                self.producer.flush()?;
            }
            let length = match input.read(&mut chunk) {
                Ok(0) if line.is_empty() => return Ok(()),
                Ok(0) => return self.push(&line, time::now()),
                Err(error) if is_transient(&error) => continue,
                length => length?,
            };
            let now = time::now();
            for piece in chunk[..length].split_inclusive(|&byte| byte == b'\n') {
                line.extend_from_slice(piece);
                if let Some(whole) = line.strip_suffix(b"\n") {
                    self.push(whole.strip_suffix(b"\r").unwrap_or(whole), now)?;
                    line.clear();
                }
            }
            self.check_length(line.strip_suffix(b"\r").unwrap_or(&line))?;
            if sent_at.elapsed() >= LINGER {
                self.producer.send()?;
                sent_at = Instant::now();
            }
        }
    }

    fn push(&mut self, line: &[u8], now: Timestamp) -> Result<(), Fault> {
        self.check_length(line)?;
        let (key, value) = match &self.separator {
            None => (None, line),
            Some(separator) => {
                let mut windows = line.windows(separator.len());
                let at = windows.position(|window| window == separator.as_bytes());
                let at = at.ok_or_else(|| Fault::NoKey {
                    line: self.count + 1,
                    separator: separator.clone(),
                })?;
                (Some(&line[..at]), &line[at + separator.len()..])
            }
        };
        let by_key = || key.map(|key| self.producer.partition_of(key));
        let partition = self.partition.or_else(by_key).unwrap_or_default();
        self.producer.push(partition, now, key, value)?;
        self.count += 1;
        Ok(())
    }

    fn check_length(&self, line: &[u8]) -> Result<(), Fault> {
        let bytes_max = self.producer.record_bytes_max();
        if line.len() > bytes_max {
            let line = self.count + 1;
            return Err(Fault::TooLong { line, bytes_max });
        }
        Ok(())
    }
}

fn has_input_soon(input: &File) -> bool {
    let linger = Timespec::try_from(LINGER).expect("the time is short");
    let ready = poll(&mut [PollFd::new(input, PollFlags::IN)], Some(&linger));
    ready.is_ok_and(|count| count > 0)
}

/// Another program may have left the terminal or the pipe non-blocking.
fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock)
}
