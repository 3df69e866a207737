//! A producer for one topic: batches, a window of requests, and retries.
//!
//! With a producer id, each partition gets its records once and in order, or a prefix of them if an
//! error is returned.
//! The producer has no thread or timer: its caller says when to send.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;

use super::{Client, ClientError, Layout, Pending, admin, partitioner};
use crate::config::TopicConfig;
use crate::protocol::{ErrorCode, ProducePartition, ProduceRequest, ProduceTopic};
use crate::record::{self, BatchBuilder, BatchHeader, Header};
use crate::types::{
    Compression, KIB, MIB, Offset, PartitionIndex, ProducerEpoch, ProducerId, Sequence, Timestamp,
    TopicName,
};

/// A broker recognises a repeat of a producer's last five batches, and of no more.
const ROUNDS_IN_FLIGHT_MAX: usize = 5;
/// A round is sent when it has this many bytes, or one of its batches has `BATCH_BYTES`.
const ROUND_BYTES: usize = MIB;
const BATCH_BYTES: usize = 256 * KIB;
/// Keeps the unread answers within a socket's buffer. Were they to fill it, the broker would stop
/// reading while this thread is still writing.
const BATCHES_PER_ROUND_MAX: usize = 256;
/// Whatever the topic allows, a request stays below the 100 MiB that brokers take by default.
const BATCH_BYTES_MAX: usize = 64 * MIB;
/// The most that a record without headers needs beside its key and value.
const RECORD_OVERHEAD_BYTES_MAX: usize = 32;
const HEADER_OVERHEAD_BYTES_MAX: usize = 10;
const ACKS_ALL: i16 = -1;

/// A record to be written.
pub struct Draft<'a> {
    pub timestamp: Timestamp,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Vec<Header<'a>>,
}

pub struct Producer {
    pub compression: Compression,
    client: Client,
    layout: Layout,
    identity: Option<(ProducerId, ProducerEpoch)>,
    /// As of the start: a key must not move when the topic grows.
    partition_count: usize,
    batch_bytes_max: usize,
    open: BTreeMap<PartitionIndex, BatchBuilder>,
    open_bytes: usize,
    next_sequences: BTreeMap<PartitionIndex, Sequence>,
    /// Oldest first.
    in_flight: VecDeque<Round>,
    receipts: Receipts,
}

#[derive(Default)]
struct Receipts {
    record_count: u64,
    /// Of each partition's records in turn, if they are kept.
    offsets: Option<BTreeMap<PartitionIndex, VecDeque<Option<Offset>>>>,
}

impl Draft<'_> {
    /// What counts against [`Producer::record_bytes_max`].
    pub fn size_bytes(&self) -> usize {
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let of_header =
            |it: &Header<'_>| it.key.len() + length(it.value) + HEADER_OVERHEAD_BYTES_MAX;
        length(self.key) + length(self.value) + self.headers.iter().map(of_header).sum::<usize>()
    }
}

impl Receipts {
    /// A broker need not say where it has stored a batch that it takes for a repeat.
    fn note(&mut self, index: PartitionIndex, base_offset: Offset, count: i32) {
        self.record_count += count as u64;
        if let Some(offsets) = &mut self.offsets {
            let offset =
                |delta: i32| (base_offset != Offset::NONE).then(|| base_offset + delta.into());
            offsets
                .entry(index)
                .or_default()
                .extend((0..count).map(offset));
        }
    }
}

/// At most one batch for each partition, sent as one request to each leader.
#[derive(Default)]
struct Round {
    /// Those that are not acknowledged yet.
    batches: BTreeMap<PartitionIndex, Bytes>,
    /// The requests whose answers have not been read, each with the address that it went to.
    requests: Vec<(String, Pending<ProduceRequest>)>,
}

impl Producer {
    /// Has the broker create the topic, if it is missing and the broker does that.
    pub fn start(mut client: Client, topic: &TopicName) -> Result<Self, ClientError> {
        let layout = client.layout_or_create(topic)?;
        let identity = client.retrying(Client::producer_id)?;
        Self::new(client, layout, Some(identity))
    }

    /// For one of very many short-lived producers, whose ids each partition would keep for a day. A
    /// retry may store a batch twice. The topic must exist.
    pub fn start_without_id(mut client: Client, topic: &TopicName) -> Result<Self, ClientError> {
        let layout = client.layout(topic)?;
        Self::new(client, layout, None)
    }

    fn new(
        mut client: Client,
        layout: Layout,
        identity: Option<(ProducerId, ProducerEpoch)>,
    ) -> Result<Self, ClientError> {
        let batch_bytes_max = batch_bytes_max(&mut client, &layout.name)?;
        Ok(Self {
            client,
            partition_count: layout.partitions.len(),
            layout,
            identity,
            batch_bytes_max,
            open: BTreeMap::new(),
            open_bytes: 0,
            next_sequences: BTreeMap::new(),
            in_flight: VecDeque::new(),
            receipts: Receipts::default(),
            compression: Compression::None,
        })
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn partition_of(&self, key: &[u8]) -> PartitionIndex {
        partitioner::partition_of(key, self.partition_count)
    }

    /// The most that a record's key, value and headers may have together.
    pub fn record_bytes_max(&self) -> usize {
        let overhead_bytes = record::HEADER_BYTES + RECORD_OVERHEAD_BYTES_MAX;
        self.batch_bytes_max.saturating_sub(overhead_bytes)
    }

    pub fn acknowledged_records(&self) -> u64 {
        self.receipts.record_count
    }

    /// From now on, for [`Self::take_offset`].
    pub fn keep_offsets(&mut self) {
        self.receipts.offsets = Some(BTreeMap::new());
    }

    /// Of the partition's oldest acknowledged record that has not been asked for.
    pub fn take_offset(&mut self, partition: PartitionIndex) -> Option<Offset> {
        (self.receipts.offsets.as_mut()?.get_mut(&partition)?).pop_front()?
    }

    /// Adds a record to its partition's batch. If there is no room, it first sends what waits.
    pub fn push(
        &mut self,
        partition: PartitionIndex,
        record: &Draft<'_>,
    ) -> Result<(), ClientError> {
        self.layout.partition(partition)?;
        let record_bytes = record.size_bytes() + RECORD_OVERHEAD_BYTES_MAX;
        let is_full = match self.open.get(&partition) {
            Some(batch) => {
                batch.size_bytes() + record_bytes > self.batch_bytes_max.min(BATCH_BYTES)
            }
            None => self.open.len() == BATCHES_PER_ROUND_MAX,
        };
        if is_full || self.open_bytes >= ROUND_BYTES {
            self.send()?;
        }
        let batch = self.open.entry(partition);
        let batch = batch.or_insert_with(|| BatchBuilder::new(self.compression));
        batch.push(record.timestamp, record.key, record.value, &record.headers);
        self.open_bytes += record_bytes;
        Ok(())
    }

    /// Sends what has been pushed, without waiting for it to be acknowledged.
    pub fn send(&mut self) -> Result<(), ClientError> {
        if self.open.is_empty() {
            return Ok(());
        }
        self.settle(ROUNDS_IN_FLIGHT_MAX - 1)?;
        let (mut round, mut has_first_batch) = (Round::default(), false);
        for (partition, batch) in std::mem::take(&mut self.open) {
            let next = self.next_sequences.entry(partition);
            has_first_batch |= matches!(next, Entry::Vacant(_));
            let (next, mut batch) = (next.or_default(), batch.finish());
            if let Some((id, epoch)) = self.identity {
                record::set_producer(&mut batch, id, epoch, *next);
            }
            *next = next.advanced_by(record_count(&batch));
            round.batches.insert(partition, batch.freeze());
        }
        self.open_bytes = 0;
        let sent = round.transmit(&mut self.client, &self.layout);
        self.in_flight.push_back(round);
        sent.or_else(|error| self.recover(error))?;
        // A partition lets a producer that it does not know start at any sequence. If the first
        // batch failed, a second that was already on its way would be stored in its place.
        if has_first_batch || self.identity.is_none() {
            self.settle(0)?;
        }
        Ok(())
    }

    /// When this returns, every record that was pushed has been acknowledged.
    pub fn flush(&mut self) -> Result<(), ClientError> {
        self.send()?;
        self.settle(0)
    }

    /// Waits until at most `rounds` are in flight.
    fn settle(&mut self, rounds: usize) -> Result<(), ClientError> {
        while self.in_flight.len() > rounds {
            match self.in_flight[0].collect(&mut self.client, &self.layout, &mut self.receipts) {
                Ok(()) => drop(self.in_flight.pop_front()),
                Err(error) => self.recover(error)?,
            }
        }
        Ok(())
    }

    /// Sends every round in flight again, one at a time. The answers that were still to come go
    /// with their connections; a batch that was stored is acknowledged as a repeat.
    fn recover(&mut self, error: ClientError) -> Result<(), ClientError> {
        if !error.is_retriable() {
            return Err(error);
        }
        while let Some(mut round) = self.in_flight.pop_front() {
            self.client.retrying(|client| {
                client.disconnect();
                client.refresh(&mut self.layout)?;
                round.transmit(client, &self.layout)?;
                round.collect(client, &self.layout, &mut self.receipts)
            })?;
        }
        Ok(())
    }
}

impl Round {
    fn transmit(&mut self, client: &mut Client, layout: &Layout) -> Result<(), ClientError> {
        self.requests.clear();
        for leader in layout.select(self.batches.keys().copied())?.leaders {
            let partitions = leader.partitions.iter().map(|&index| ProducePartition {
                index,
                records: Some(self.batches[&index].clone()),
            });
            let request = ProduceRequest {
                transactional_id: None,
                acks: ACKS_ALL,
                timeout_ms: client.timeout_ms(),
                topic_data: vec![ProduceTopic {
                    name: layout.name.to_string(),
                    topic_id: layout.id,
                    partition_data: partitions.collect(),
                }],
            };
            let (sender, _) = client.connection(&leader.address)?.halves();
            self.requests.push((leader.address, sender.send(&request)?));
        }
        Ok(())
    }

    /// Reads the answers, and succeeds if they acknowledge every batch.
    fn collect(
        &mut self,
        client: &mut Client,
        layout: &Layout,
        receipts: &mut Receipts,
    ) -> Result<(), ClientError> {
        let subject = |index| format!("writing to {}-{index}", layout.name);
        let mut outcome = Ok(());
        for (address, pending) in self.requests.drain(..) {
            let (_, receiver) = client.connection(&address)?.halves();
            let topics = receiver.receive(pending)?.responses.into_iter();
            for answer in topics.flat_map(|topic| topic.partition_responses) {
                let (index, message) = (answer.index, answer.error_message.as_deref());
                match answer.error_code {
                    ErrorCode::NONE | ErrorCode::DUPLICATE_SEQUENCE_NUMBER => {
                        if let Some(batch) = self.batches.remove(&index) {
                            receipts.note(index, answer.base_offset, record_count(&batch));
                        }
                    }
                    code if outcome.is_ok() => {
                        let mut causes = answer.record_errors.iter();
                        let cause = causes.find_map(|it| it.batch_index_error_message.as_deref());
                        outcome = ClientError::check(code, cause.or(message), || subject(index));
                    }
                    _ => {}
                }
            }
        }
        outcome?;
        match self.batches.keys().next() {
            Some(&index) => Err(ClientError::Incomplete(subject(index))),
            None => Ok(()),
        }
    }
}

fn record_count(batch: &[u8]) -> i32 {
    let header = BatchHeader::parse(batch).expect("the batch was built here");
    header.record_count()
}

fn batch_bytes_max(client: &mut Client, topic: &TopicName) -> Result<usize, ClientError> {
    let settings = match client.retrying(|client| admin::settings(client, topic)) {
        // The right to write does not include the right to see the settings.
        Err(error) if error.code() == Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED) => Vec::new(),
        other => other?,
    };
    let limit = (settings.into_iter())
        .find(|setting| setting.name == "max.message.bytes")
        .and_then(|setting| setting.value?.parse().ok());
    let limit = limit.unwrap_or_else(|| TopicConfig::default().max_message_bytes);
    Ok(limit.min(BATCH_BYTES_MAX))
}
