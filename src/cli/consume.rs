//! `corelane consume`: its arguments, and the loop from the consumer to standard output.

use std::error::Error;
use std::io::{self, BufWriter, IsTerminal, Write};

use clap::value_parser;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::record_format::RecordFormat;
use super::{Patience, time};
use crate::client::{Bootstrap, Consumer, Event, Selection, Start};
use crate::types::{Isolation, KIB, Offset, PartitionIndex, TopicName};

/// Epoch milliseconds have had more digits than this since 2001.
const OFFSET_DIGITS_MAX: usize = 12;

/// Print a topic's records, and wait for more
#[derive(Debug, clap::Args)]
pub struct Args {
    topic: TopicName,
    /// Where to begin in each partition
    ///
    /// A TIME is ISO 8601 (2030-01-31T08:00:00Z), yyyyMMddHHmmss, epoch milliseconds or a span such
    /// as '2h ago'; without a zone it is local. A number of up to 12 digits is an OFFSET, and one
    /// of 13 or 14 a TIME. offset:N and time:N say which is meant.
    #[arg(long, value_name = "start|end|OFFSET|TIME", default_value = "start", value_parser = start)]
    from: Start,
    /// Read only this partition
    #[arg(long, value_parser = value_parser!(i32).range(0..))]
    partition: Option<i32>,
    /// Stop at the end that the topic has now
    #[arg(long)]
    exit: bool,
    /// read_committed leaves out aborted transactions, and waits for open ones to end
    #[arg(long, value_name = "read_uncommitted|read_committed", default_value = "read_uncommitted", value_parser = isolation)]
    isolation: Isolation,
    /// Print an object for each record, with its topic, partition, offset, timestamp, key, value
    /// and headers
    #[arg(long)]
    json: bool,
    /// Print each record's key and TEXT before its value
    #[arg(long, value_name = "TEXT", conflicts_with = "json")]
    key_separator: Option<String>,
    #[command(flatten)]
    patience: Patience,
}

pub fn run(args: Args, bootstrap: &Bootstrap) -> Result<(), Box<dyn Error>> {
    let topic = &args.topic;
    let selection = Selection {
        topic: topic.clone(),
        partition: args.partition.map(PartitionIndex),
        start: args.from,
        follows: !args.exit,
        isolation: args.isolation,
    };
    let mut consumer = Consumer::start(args.patience.connect(bootstrap)?, selection)?;
    if consumer.is_ahead() {
        note(&format!("{topic} has not reached this offset yet"));
    }
    let format = RecordFormat {
        is_json: args.json,
        key_separator: args.key_separator,
        escapes: io::stdout().is_terminal(),
    };
    let mut output = BufWriter::with_capacity(64 * KIB, io::stdout().lock());
    while !consumer.is_finished() && !is_output_closed() {
        for event in consumer.poll()? {
            match event {
                Event::Records(delivery) => delivery.for_each::<Box<dyn Error>>(|record| {
                    Ok(format.write(&mut output, topic, delivery.partition, record)?)
                })?,
                Event::Skipped(index, offsets) => note(&format!(
                    "{topic}-{index} no longer has the offsets {} to {}",
                    offsets.start,
                    offsets.end.0 - 1
                )),
            }
        }
        output.flush()?;
    }
    Ok(())
}

pub fn note(text: &str) {
    // The records matter, whether or not anybody reads the notes.
    let _ = writeln!(io::stderr(), "note: {text}");
}

/// Lets `consume | head` end on a topic that has gone quiet, where no write would fail.
pub fn is_output_closed() -> bool {
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
    poll(&mut watched, Some(&Timespec::default())).is_ok()
        && (watched[0].revents()).intersects(PollFlags::ERR | PollFlags::HUP)
}

fn isolation(text: &str) -> Result<Isolation, &'static str> {
    match text {
        "read_uncommitted" => Ok(Isolation::ReadUncommitted),
        "read_committed" => Ok(Isolation::ReadCommitted),
        _ => Err("expected read_uncommitted or read_committed"),
    }
}

pub fn start(text: &str) -> Result<Start, String> {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let offset = |digits: &str| match digits.parse() {
        Ok(offset @ 0..) => Ok(Start::Offset(Offset(offset))),
        _ => Err("expected an offset from 0 up".to_owned()),
    };
    match (text, text.split_once(':')) {
        ("start", _) => Ok(Start::Earliest),
        ("end", _) => Ok(Start::Latest),
        (_, Some(("offset", digits))) => offset(digits),
        _ if is_number(text) && text.len() <= OFFSET_DIGITS_MAX => offset(text),
        _ => (time::parse(text).map(Start::Time))
            .map_err(|expected| format!("{expected}; or start, end or an offset")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::Timestamp;

    #[test]
    fn the_number_of_digits_tells_an_offset_from_a_time() {
        let (short, long) = (999_999_999_999, 1_000_000_000_000);
        assert_eq!(start(&short.to_string()), Ok(Start::Offset(Offset(short))));
        assert_eq!(start(&long.to_string()), Ok(Start::Time(Timestamp(long))));
        assert_eq!(
            start(&format!("offset:{long}")),
            Ok(Start::Offset(Offset(long)))
        );
        assert_eq!(start("time:5"), Ok(Start::Time(Timestamp(5))));
        for text in [
            "",
            "-1",
            "offset:-1",
            "time:",
            "beginning",
            "1896076800000000",
        ] {
            assert!(start(text).is_err(), "{text}");
        }
    }
}
