//! `corelane consume`: its arguments, and the loop from the consumer to standard output.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, BufWriter, StdoutLock, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use clap::value_parser;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::Patience;
use super::Result;
use super::output::{is_output_closed, note};
use super::record_format::{self, RecordFormat};
use crate::client::{Bootstrap, Consumer, Event, Membership, Selection, Start};
use crate::operator::position;
use crate::types::{Isolation, KIB, Offset, PartitionIndex, TopicName};

/// Of a member that has been given no partition.
const IDLE_PAUSE: Duration = Duration::from_millis(200);

/// Print a topic's records, and wait for more
#[derive(Debug, clap::Args)]
pub struct Args {
    topic: TopicName,
    /// Where to begin in each partition; in a group, only where that has no offset
    ///
    /// A TIME is ISO 8601 (2030-01-31T08:00:00Z), yyyyMMddHHmmss, epoch milliseconds or a span such
    /// as '2h ago'; without a zone it is local. A number of up to 12 digits is an OFFSET, and one
    /// of 13 or 14 a TIME. offset:N and time:N say which is meant. last:N is N before the end.
    #[arg(long, value_name = "start|end|OFFSET|TIME|last:N", default_value = "start", value_parser = position::parse)]
    from: Start,
    /// Read only this partition; may be repeated
    #[arg(long, short, value_name = "N", value_parser = value_parser!(i32).range(0..))]
    partition: Vec<i32>,
    /// Share the partitions with this consumer group, and commit what has been printed
    #[arg(long, short, conflicts_with = "partition")]
    group: Option<String>,
    /// Stop at the end that the topic has now
    #[arg(long, short)]
    exit: bool,
    /// Like --exit, but stop each partition where --from this place would begin
    #[arg(long, value_name = "OFFSET|TIME|last:N", value_parser = position::parse, conflicts_with = "group")]
    until: Option<Start>,
    /// Stop after this many records
    #[arg(long, short = 'n', value_name = "N", value_parser = value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// read_committed leaves out aborted transactions, and waits for open ones to end
    #[arg(long, value_name = "read_uncommitted|read_committed", default_value = "read_uncommitted", value_parser = isolation)]
    isolation: Isolation,
    #[command(flatten)]
    format: record_format::Options,
    #[command(flatten)]
    patience: Patience,
}

struct Printer {
    topic: TopicName,
    format: RecordFormat,
    output: BufWriter<StdoutLock<'static>>,
    records_left: u64,
    /// Where the partitions go on that have moved since this was last taken.
    progress: BTreeMap<PartitionIndex, Offset>,
}

pub fn run(args: Args, bootstrap: &Bootstrap) -> Result<()> {
    let indexes = Vec::from_iter(args.partition.into_iter().map(PartitionIndex));
    let selection = Selection {
        topic: args.topic.clone(),
        partitions: Some(indexes).filter(|it| !it.is_empty()),
        start: args.from,
        offsets: BTreeMap::new(),
        follows: !args.exit && args.until.is_none(),
        isolation: args.isolation,
    };
    let mut printer = Printer {
        topic: args.topic,
        format: args.format.for_stdout(),
        output: BufWriter::with_capacity(64 * KIB, io::stdout().lock()),
        records_left: args.count.unwrap_or(u64::MAX),
        progress: BTreeMap::new(),
    };
    let connect = || args.patience.connect(bootstrap);
    if let Some(group) = args.group {
        let member = Membership::new(connect()?, &group, &printer.topic)?;
        return read_in_group(member, &selection, &mut printer);
    }
    let mut consumer = Consumer::start(connect()?, selection)?;
    if let Some(place) = args.until {
        consumer.stop_before(place)?;
    }
    if consumer.is_ahead() {
        note(&format!(
            "{} has not reached this offset yet",
            printer.topic
        ));
    }
    while !consumer.is_finished() && !printer.is_done() {
        printer.print(consumer.poll()?)?;
    }
    Ok(())
}

/// An offset is committed only after its record has been written out.
fn read_in_group(
    mut member: Membership,
    selection: &Selection,
    printer: &mut Printer,
) -> Result<()> {
    let is_told_to_stop = catch_first_signal()?;
    loop {
        let assigned = member.join()?;
        let committed = assigned
            .iter()
            .filter_map(|(&index, it)| Some((index, (*it)?)));
        let selection = Selection {
            partitions: Some(assigned.keys().copied().collect()),
            offsets: committed.collect(),
            ..selection.clone()
        };
        let follows = selection.follows;
        let mut consumer = Consumer::start(member.another_client(), selection)?;
        if consumer.fall_back_to_ends() {
            note("an offset lies past its partition's end, so the group begins at that end");
        }
        printer.progress = consumer.positions();
        loop {
            // Whoever has closed the output may not have read what it was given.
            if is_output_closed() {
                return Ok(());
            }
            let is_over = printer.records_left == 0
                || is_told_to_stop.load(Ordering::Relaxed)
                || (consumer.is_finished() && !follows);
            if is_over || member.is_heartbeat_due() {
                let progress = std::mem::take(&mut printer.progress);
                if !progress.is_empty() && !member.commit(&progress)? {
                    note("the group has moved on, so the last records may be read again");
                }
                if is_over {
                    return Ok(());
                } else if !member.heartbeat()? {
                    break;
                }
            }
            match consumer.is_finished() {
                true => thread::sleep(IDLE_PAUSE),
                false => printer.print(consumer.poll()?)?,
            }
        }
    }
}

/// A second signal ends the process as usual.
fn catch_first_signal() -> io::Result<Arc<AtomicBool>> {
    let has_come = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, has_come.clone())?;
        signal_hook::flag::register(signal, has_come.clone())?;
    }
    Ok(has_come)
}

impl Printer {
    fn is_done(&self) -> bool {
        self.records_left == 0 || is_output_closed()
    }

    fn print(&mut self, events: Vec<Event>) -> Result<()> {
        let topic = &self.topic;
        for event in events {
            let (index, next) = match event {
                _ if self.records_left == 0 => break,
                Event::Records(delivery) => {
                    let next = delivery.offer::<Box<dyn Error>>(|record| {
                        let Some(left) = self.records_left.checked_sub(1) else {
                            return Ok(false);
                        };
                        self.records_left = left;
                        (self.format).write(&mut self.output, topic, delivery.partition, record)?;
                        Ok(true)
                    })?;
                    (delivery.partition, next)
                }
                Event::Skipped(index, offsets) => {
                    let (first, last) = (offsets.start, offsets.end.0 - 1);
                    note(&format!(
                        "{topic}-{index} no longer has the offsets {first} to {last}"
                    ));
                    (index, offsets.end)
                }
            };
            self.progress.insert(index, next);
        }
        Ok(self.output.flush()?)
    }
}

fn isolation(text: &str) -> Result<Isolation, &'static str> {
    match text {
        "read_uncommitted" => Ok(Isolation::ReadUncommitted),
        "read_committed" => Ok(Isolation::ReadCommitted),
        _ => Err("expected read_uncommitted or read_committed"),
    }
}
