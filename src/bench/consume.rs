//! Consume load. Each connection reads its share of one leader's partitions from their start,
//! and checks every batch's checksum and that no offset is missing or repeated.

use std::collections::BTreeMap;
use std::ops::Range;
use std::thread;
use std::time::Instant;

use bytes::Bytes;

use super::end_to_end::EndToEnd;
use super::failover::Guide;
use super::report::{Report, Tally};
use super::run::{Limits, Phase, Run};
use super::{BenchError, TIMEOUT};
use crate::client::{Bootstrap, Client, ClientError, Connection, Topic};
use crate::protocol::{
    ErrorCode, FetchPartition, FetchRequest, FetchResponse, FetchTopic, ListOffsetsPartition,
};
use crate::record::{self, BatchError, BatchHeader};
use crate::types::{MIB, Offset, PartitionIndex, TopicName};

const LONG_POLL_MS: i32 = 500;

#[derive(Clone, Debug)]
pub struct ConsumeLoad {
    pub topic: TopicName,
    /// To each leader, but no more than it has partitions.
    pub connections: usize,
    pub fetch_bytes: i32,
    pub partition_fetch_bytes: i32,
    /// With a limit, the run waits for new records; without, it stops at the present end offsets.
    pub limits: Limits,
}

pub fn consume(load: &ConsumeLoad, bootstrap: &Bootstrap) -> Result<Report, BenchError> {
    let mut client = Client::connect(bootstrap, TIMEOUT)?;
    // A misspelt topic fails here at once, where `settled` would wait for it to appear.
    if let Err(error) = client.topic(&load.topic)
        && error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    {
        return Err(error.into());
    }
    let (topic, starts, ends) = client.settled(|client| {
        let topic = client.topic(&load.topic)?;
        let starts = client.offsets(&topic, ListOffsetsPartition::EARLIEST)?;
        let ends = client.offsets(&topic, ListOffsetsPartition::LATEST)?;
        Ok((topic, starts, ends))
    })?;
    let follows = load.limits.records.is_some() || load.limits.duration.is_some();
    let end = |index| if follows { Offset::MAX } else { ends[&index] };
    let guide = Guide::new(client);
    let consumers = connect(load, &topic, &guide, None, |index| {
        starts[&index]..end(index)
    })?;
    Run::execute(load.limits, consumers, |(connection, reading), run| {
        reading.follow_leaders(connection, run, &guide)
    })
}

/// Follows `topic` while `produce` runs, and until all that it had acknowledged has arrived.
pub fn read_back(
    topic: &Topic,
    guide: &Guide,
    produce: impl FnOnce(&EndToEnd) -> Result<Report, BenchError>,
) -> Result<Report, BenchError> {
    // The sizes are those of Java's consumer.
    let load = ConsumeLoad {
        topic: topic.name.clone(),
        connections: 1,
        fetch_bytes: 50 * MIB as i32,
        partition_fetch_bytes: MIB as i32,
        limits: Limits::default(),
    };
    let ends = guide.with_client(|client| client.offsets(topic, ListOffsetsPartition::LATEST))?;
    let (pairs, run) = (EndToEnd::new(), Run::new(load.limits));
    let consumers = connect(&load, topic, guide, Some(&pairs), |index| {
        ends[&index]..Offset::MAX
    })?;
    let read = || {
        run.together(consumers, |(connection, reading)| {
            reading.follow_leaders(connection, &run, guide)
        })
    };
    thread::scope(|scope| {
        let reading = thread::Builder::new().spawn_scoped(scope, read);
        let reading = reading.map_err(BenchError::Thread)?;
        let report = produce(&pairs).inspect_err(|_| run.abandon())?;
        pairs.end_producing();
        reading.join().expect("no connection's thread panics")?;
        Ok(Report {
            end_to_end_us: pairs.latency_us(),
            ..report
        })
    })
}

fn connect<'a>(
    load: &'a ConsumeLoad,
    topic: &'a Topic,
    guide: &Guide,
    pairs: Option<&'a EndToEnd>,
    offsets: impl Fn(PartitionIndex) -> Range<Offset>,
) -> Result<Vec<(Connection, Reading<'a>)>, BenchError> {
    let position = |&index| {
        let Range { start, end } = offsets(index);
        let position = Position {
            next: start,
            end,
            served_in: None,
        };
        (index, position)
    };
    let mut consumers = Vec::new();
    for leader in &topic.leaders {
        for number in 0..load.connections.min(leader.partitions.len()) {
            let share = leader.partitions[number..].iter().step_by(load.connections);
            let reading = Reading {
                load,
                topic,
                pairs,
                address: leader.address.clone(),
                positions: share.map(position).collect(),
                fetches: 0,
            };
            consumers.push((guide.connect(&leader.address)?, reading));
        }
    }
    Ok(consumers)
}

#[derive(Clone, Copy)]
struct Position {
    next: Offset,
    end: Offset,
    /// The number of the last fetch that brought a batch.
    served_in: Option<u64>,
}

/// The batches that a fetch brought for one partition, up to its end.
struct Delivery {
    partition: PartitionIndex,
    batches: Bytes,
}

/// Where one connection is in each of its partitions.
struct Reading<'a> {
    load: &'a ConsumeLoad,
    topic: &'a Topic,
    /// Is told of each batch, and says when to stop.
    pairs: Option<&'a EndToEnd>,
    address: String,
    positions: BTreeMap<PartitionIndex, Position>,
    fetches: u64,
}

impl Reading<'_> {
    /// After a change of leader, a connection to each new one reads on.
    fn follow_leaders(
        mut self,
        connection: Connection,
        run: &Run,
        guide: &Guide,
    ) -> Result<Tally, BenchError> {
        let mut tally = Tally::default();
        let error = match self.run(connection, run, &mut tally) {
            Err(BenchError::Client(error)) => error,
            result => return result.map(|()| tally),
        };
        let partitions = Vec::from_iter(self.positions.keys().copied());
        let moved = guide.new_leaders(&self.topic.name, &partitions, &self.address, error)?;
        let mut successors = Vec::new();
        for leader in moved.leaders {
            let position = |&index| (index, self.positions[&index]);
            let connection = guide.connect(&leader.address)?;
            let reading = Reading {
                positions: leader.partitions.iter().map(position).collect(),
                address: leader.address,
                ..self
            };
            successors.push((connection, reading));
        }
        run.fail_over(tally, successors, |(connection, reading)| {
            reading.follow_leaders(connection, run, guide)
        })
    }

    fn run(
        &mut self,
        mut connection: Connection,
        run: &Run,
        tally: &mut Tally,
    ) -> Result<(), BenchError> {
        let (sender, receiver) = connection.halves();
        let mut ask = |request: Option<FetchRequest>| {
            let sent = request.map(|request| Ok((Instant::now(), sender.send(&request)?)));
            sent.transpose().map_err(BenchError::Client)
        };
        let (mut records_seen, mut seen_at) = (0, Instant::now());
        let mut in_flight = ask(self.next_request())?;
        while let Some((asked, pending)) = in_flight
            && run.phase(Instant::now()) != Phase::Over
            && !self.pairs.is_some_and(EndToEnd::is_complete)
        {
            let response = receiver.receive(pending)?;
            let answered = Instant::now();
            let deliveries = self.advance(response)?;
            // The broker works on the next fetch while the checksums of this one are verified.
            let next = ask(self.next_request());
            let batches_before = tally.batches;
            for delivery in &deliveries {
                self.count(delivery, answered, run, tally)?;
            }
            if tally.batches > batches_before {
                tally.requests += 1;
                tally.add_answer(asked, answered);
            }
            in_flight = next?;
            if run.records_seen() > records_seen {
                (records_seen, seen_at) = (run.records_seen(), answered);
            } else if self.load.limits.duration.is_none() && answered - seen_at > TIMEOUT {
                return Err(BenchError::Stalled);
            }
        }
        Ok(())
    }

    /// `None` once every partition is at its end.
    fn next_request(&self) -> Option<FetchRequest> {
        let positions = self.positions.iter();
        let mut unread: Vec<_> = positions.filter(|(_, at)| at.next < at.end).collect();
        // A broker fills its answer in the order of the request: those that waited longest go first.
        unread.sort_by_key(|(_, position)| position.served_in);
        let partitions = unread.iter().map(|&(&partition, position)| FetchPartition {
            partition,
            fetch_offset: position.next,
            partition_max_bytes: self.load.partition_fetch_bytes,
            ..FetchPartition::default()
        });
        (!unread.is_empty()).then(|| FetchRequest {
            max_wait_ms: LONG_POLL_MS,
            min_bytes: 1,
            max_bytes: self.load.fetch_bytes,
            topics: vec![FetchTopic {
                topic: self.topic.name.to_string(),
                topic_id: self.topic.id,
                partitions: partitions.collect(),
            }],
            ..FetchRequest::default()
        })
    }

    /// Moves past the batches in `response`, going by their headers alone.
    fn advance(&mut self, response: FetchResponse) -> Result<Vec<Delivery>, BenchError> {
        let name = &self.topic.name;
        ClientError::check(response.error_code, None, || format!("fetching {name}"))?;
        let topics = response.responses.into_iter();
        let answers = Vec::from_iter(topics.flat_map(|topic| topic.partitions));
        // No position moves unless its batches will be counted.
        for answer in &answers {
            let subject = || format!("fetching {name}-{}", answer.partition_index);
            ClientError::check(answer.error_code, None, subject)?;
        }
        self.fetches += 1;
        let mut deliveries = Vec::new();
        for answer in answers {
            let partition = answer.partition_index;
            let subject = || format!("{name}-{partition}");
            let Some(position) = self.positions.get_mut(&partition) else {
                continue;
            };
            let records = answer.records.into_bytes();
            let mut taken_bytes = 0;
            for batch in record::batches(&records) {
                if position.next >= position.end {
                    break;
                }
                let (header, _) =
                    batch.map_err(|cause| damaged(subject(), position.next, cause))?;
                position.pass(header, self.fetches, subject)?;
                taken_bytes += header.size_bytes();
            }
            let batches = records.slice(..taken_bytes);
            deliveries.push(Delivery { partition, batches });
        }
        Ok(deliveries)
    }

    fn count(
        &self,
        delivery: &Delivery,
        answered: Instant,
        run: &Run,
        tally: &mut Tally,
    ) -> Result<(), BenchError> {
        let subject = || format!("{}-{}", self.topic.name, delivery.partition);
        let phase = run.phase(answered);
        for batch in record::batches(&delivery.batches) {
            let (header, batch) = batch.expect("its header was read before");
            let offset = header.base_offset();
            record::verify_checksum(batch).map_err(|cause| damaged(subject(), offset, cause))?;
            let (records, span) = (
                header.record_count(),
                i64::from(header.last_offset_delta()) + 1,
            );
            if records <= 0 || i64::from(records) != span {
                return Err(BenchError::Incomplete {
                    partition: subject(),
                    offset,
                    records,
                    span,
                });
            }
            if header.is_control() {
                continue;
            }
            if let Some(pairs) = self.pairs {
                pairs.arrived(delivery.partition, offset, answered);
            }
            let (records, bytes) = (records as u64, batch.len() as u64);
            run.add_progress(records, bytes);
            if phase == Phase::Measuring
                && let counted @ 1.. = run.claim(records)
            {
                tally.batches += 1;
                tally.records += counted;
                tally.bytes += bytes * counted / records;
            }
        }
        Ok(())
    }
}

impl Position {
    fn pass(
        &mut self,
        header: BatchHeader<'_>,
        fetch: u64,
        partition: impl FnOnce() -> String,
    ) -> Result<(), BenchError> {
        let found = header.base_offset();
        // Deleting records can leave a log's start in the middle of its first batch.
        let holds_start =
            self.served_in.is_none() && (found..header.next_offset()).contains(&self.next);
        if found != self.next && !holds_start {
            return Err(BenchError::Discontinuous {
                partition: partition(),
                expected: self.next,
                found,
            });
        }
        self.next = header.next_offset();
        self.served_in = Some(fetch);
        Ok(())
    }
}

fn damaged(partition: String, offset: Offset, cause: BatchError) -> BenchError {
    BenchError::Damaged {
        partition,
        offset,
        cause,
    }
}
