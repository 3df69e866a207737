//! Reads partitions of one topic in order. It knows nothing of groups.
//!
//! It expects gaps: offsets may be missing between batches and within them, and a partition's
//! start may overtake it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{Client, ClientError, Layout};
use crate::protocol::{
    AbortedTransaction, ErrorCode, FetchPartition, FetchPartitionResponse, FetchRequest,
    FetchTopic, ListOffsetsPartition,
};
use crate::record::{self, BatchError, Marker, MarkerRecord, Record, Records};
use crate::types::{Isolation, MIB, Offset, PartitionIndex, Timestamp, TopicName};

const LONG_POLL_MS: i32 = 500;
const FETCH_BYTES: i32 = 16 * MIB as i32;
const PARTITION_FETCH_BYTES: i32 = MIB as i32;
/// How soon a partition that was added to the topic is noticed.
const LAYOUT_AGE_MAX: Duration = Duration::from_secs(5);
/// After so many long polls in a row that bring nothing, the offsets up to a known end may hold no
/// batch. One would not show that: a broker may answer while it still waits for remote storage.
const EMPTY_POLLS_MAX: u32 = 4;

/// Where to begin in each partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Earliest,
    Latest,
    Offset(Offset),
    /// At the first record that is not older; at the end if there is none.
    Time(Timestamp),
    /// So many offsets before the end, or at the start if there are fewer.
    Last(u32),
}

#[derive(Clone, Debug)]
pub struct Selection {
    pub topic: TopicName,
    /// `None` for all.
    pub partitions: Option<Vec<PartitionIndex>>,
    pub start: Start,
    /// For these partitions, in place of `start`.
    pub offsets: BTreeMap<PartitionIndex, Offset>,
    /// Whether to go on beyond the end offsets that the partitions have at first.
    pub follows: bool,
    pub isolation: Isolation,
}

pub enum Event {
    Records(Delivery),
    /// The partition no longer has these offsets, and the reading goes on after them.
    Skipped(PartitionIndex, Range<Offset>),
}

/// Batches from one partition, not yet verified.
pub struct Delivery {
    topic: TopicName,
    pub partition: PartitionIndex,
    /// The first and last batch may reach beyond these.
    wanted: Range<Offset>,
    batches: Bytes,
    /// In the order of their first offsets.
    aborted: Vec<AbortedTransaction>,
}

pub struct Consumer {
    client: Client,
    reading: Reading,
}

struct Reading {
    selection: Selection,
    layout: Layout,
    /// `None` after an error, which a change of leader may be behind.
    layout_read_at: Option<Instant>,
    positions: BTreeMap<PartitionIndex, Position>,
    polls: u64,
    empty_polls: u32,
    is_throttled: bool,
}

struct Position {
    next: Offset,
    /// Starts above `next` if the reader asked for an offset that the partition has yet to reach.
    wanted: Range<Offset>,
    /// The number of the last poll that brought a batch.
    served_in: u64,
}

impl Consumer {
    pub fn start(mut client: Client, selection: Selection) -> Result<Self, ClientError> {
        let mut layout = client.layout(&selection.topic)?;
        let positions = client.retrying(|client| {
            client.refresh(&mut layout)?;
            first_positions(client, &layout, &selection)
        })?;
        let reading = Reading {
            selection,
            layout,
            layout_read_at: Some(Instant::now()),
            positions,
            polls: 0,
            empty_polls: 0,
            is_throttled: false,
        };
        Ok(Self { client, reading })
    }

    /// Ends each partition where a reading from `place` would begin, if that is sooner.
    /// It is for a selection that does not follow, and counts from the ends that that has seen.
    pub fn stop_before(&mut self, place: Start) -> Result<(), ClientError> {
        if let Start::Last(count) = place {
            for position in self.reading.positions.values_mut() {
                position.wanted.end = position.wanted.end + -i64::from(count);
            }
            return Ok(());
        }
        let from_there = Selection {
            start: place,
            offsets: BTreeMap::new(),
            ..self.reading.selection.clone()
        };
        let layout = &mut self.reading.layout;
        let places = self.client.retrying(|client| {
            client.refresh(layout)?;
            first_positions(client, layout, &from_there)
        })?;
        for (index, position) in &mut self.reading.positions {
            if let Some(place) = places.get(index) {
                position.wanted.end = position.wanted.end.min(place.wanted.start);
            }
        }
        Ok(())
    }

    /// Whether every partition ends below the offset that was asked for.
    pub fn is_ahead(&self) -> bool {
        let mut positions = self.reading.positions.values();
        positions.all(|position| position.next < position.wanted.start)
    }

    /// Where each partition goes on, after all that has been polled.
    pub fn positions(&self) -> BTreeMap<PartitionIndex, Offset> {
        let next = |it: &Position| it.next.min(it.wanted.end).max(it.wanted.start);
        let positions = self.reading.positions.iter();
        positions.map(|(&index, it)| (index, next(it))).collect()
    }

    /// Whether the next poll will be held up for a quota.
    pub fn is_throttled(&self) -> bool {
        self.reading.is_throttled
    }

    /// Moves each partition that would begin beyond its end to that end. True if there was one.
    pub fn fall_back_to_ends(&mut self) -> bool {
        let positions = self.reading.positions.values_mut();
        let ahead = positions.filter(|it| it.next < it.wanted.start);
        ahead.map(|it| it.wanted.start = it.next).count() > 0
    }

    pub fn is_finished(&self) -> bool {
        self.reading.unread().next().is_none()
    }

    /// What has arrived, after a short wait if nothing has. A partition that fails does not hold
    /// up the others: its error is returned once they have nothing to deliver.
    pub fn poll(&mut self) -> Result<Vec<Event>, ClientError> {
        self.client.retrying(|client| {
            let mut events = Vec::new();
            let outcome = self.reading.poll(client, &mut events);
            if outcome.is_err() {
                self.reading.layout_read_at = None;
            }
            match outcome {
                Err(error) if events.is_empty() => Err(error),
                _ => Ok(events),
            }
        })
    }
}

fn first_positions(
    client: &mut Client,
    layout: &Layout,
    selection: &Selection,
) -> Result<BTreeMap<PartitionIndex, Position>, ClientError> {
    let topic = match &selection.partitions {
        Some(indexes) => layout.select(indexes.iter().copied())?,
        None => layout.select(layout.indexes())?,
    };
    // The ends come first, so that a record that arrives meanwhile is not passed over.
    let ends = client.visible_offsets(&topic, ListOffsetsPartition::LATEST, selection.isolation)?;
    let starts = match selection.start {
        Start::Earliest | Start::Last(_) => {
            client.offsets(&topic, ListOffsetsPartition::EARLIEST)?
        }
        Start::Latest => ends.clone(),
        Start::Offset(offset) => ends.keys().map(|&index| (index, offset)).collect(),
        Start::Time(time) => client.visible_offsets(&topic, time, selection.isolation)?,
    };
    let position = |(index, end): (PartitionIndex, Offset)| {
        let found = starts.get(&index).filter(|&&start| start != Offset::NONE);
        let start = match (selection.offsets.get(&index), selection.start) {
            (Some(&given), _) => given,
            (None, Start::Last(count)) => (end + -i64::from(count)).max(*found.unwrap_or(&end)),
            (None, _) => *found.unwrap_or(&end),
        };
        let position = Position {
            next: start.min(end),
            wanted: start..if selection.follows { Offset::MAX } else { end },
            served_in: 0,
        };
        (index, position)
    };
    Ok(ends.into_iter().map(position).collect())
}

impl Reading {
    fn unread(&self) -> impl Iterator<Item = (&PartitionIndex, &Position)> {
        let positions = self.positions.iter();
        positions.filter(|(_, position)| position.next < position.wanted.end)
    }

    fn poll(&mut self, client: &mut Client, events: &mut Vec<Event>) -> Result<(), ClientError> {
        self.keep_layout_fresh(client)?;
        self.polls += 1;
        let mut unread = Vec::from_iter(self.unread().map(|(&index, at)| (at.served_in, index)));
        // A broker fills its answer in the order of the request: who waited longest goes first.
        unread.sort_unstable();
        let leaders = (self
            .layout
            .select(unread.into_iter().map(|(_, index)| index))?)
        .leaders;
        // The leaders are asked in turn, so an idle one must not hold up one that has more.
        let wait_ms = match self.empty_polls {
            0 => 0,
            _ => LONG_POLL_MS / leaders.len().max(1) as i32,
        };
        let (mut outcome, mut is_throttled) = (Ok(()), false);
        for leader in leaders {
            let from = (leader.partitions.iter()).map(|&it| (it, self.positions[&it].next));
            let response = client.call(&leader.address, &self.request(from, wait_ms))?;
            let subject = || format!("reading {}", self.layout.name);
            ClientError::check(response.error_code, None, subject)?;
            is_throttled |= response.throttle_time_ms > 0;
            let topics = response.responses.into_iter();
            for answer in topics.flat_map(|topic| topic.partitions) {
                let event = self.advance(client, answer);
                outcome = outcome.and(event.map(|event| events.extend(event)));
            }
        }
        outcome?;
        self.empty_polls = match (events.is_empty(), is_throttled) {
            (false, _) => 0,
            (true, true) => 1,
            (true, false) => self.empty_polls.saturating_add(1),
        };
        self.is_throttled = is_throttled;
        if !self.selection.follows && self.empty_polls > EMPTY_POLLS_MAX {
            self.empty_polls = 1;
            for index in Vec::from_iter(self.unread().map(|(&index, _)| index)) {
                if self.ends_in_a_gap(client, index)?
                    && let Some(position) = self.positions.get_mut(&index)
                {
                    events.extend(position.skip_to(index, position.wanted.end));
                }
            }
        }
        Ok(())
    }

    /// A view is silent too while it scans for its next match, and so is a leader that catches up.
    fn ends_in_a_gap(
        &self,
        client: &mut Client,
        index: PartitionIndex,
    ) -> Result<bool, ClientError> {
        let end = self.positions[&index].wanted.end;
        let request = self.request([(index, end + -1)].into_iter(), LONG_POLL_MS);
        let response = client.call(self.layout.leader(index)?, &request)?;
        let mut answers = response.responses.into_iter().flat_map(|it| it.partitions);
        Ok(answers.any(|answer| {
            let is_there = match self.selection.isolation {
                Isolation::ReadUncommitted => answer.high_watermark >= end,
                Isolation::ReadCommitted => answer.last_stable_offset >= end,
            };
            is_there && !answer.error_code.is_error() && answer.records.into_bytes().is_empty()
        }))
    }

    fn keep_layout_fresh(&mut self, client: &mut Client) -> Result<(), ClientError> {
        if (self.layout_read_at).is_some_and(|read_at| read_at.elapsed() < LAYOUT_AGE_MAX) {
            return Ok(());
        }
        client.refresh(&mut self.layout)?;
        self.layout_read_at = Some(Instant::now());
        if self.selection.follows && self.selection.partitions.is_none() {
            for index in self.layout.indexes() {
                self.positions.entry(index).or_insert(Position {
                    next: Offset(0),
                    wanted: Offset(0)..Offset::MAX,
                    served_in: 0,
                });
            }
        }
        Ok(())
    }

    fn request(
        &self,
        from: impl Iterator<Item = (PartitionIndex, Offset)>,
        max_wait_ms: i32,
    ) -> FetchRequest {
        let partitions = from.map(|(partition, fetch_offset)| FetchPartition {
            partition,
            fetch_offset,
            partition_max_bytes: PARTITION_FETCH_BYTES,
            ..FetchPartition::default()
        });
        FetchRequest {
            max_wait_ms,
            min_bytes: 1,
            isolation_level: self.selection.isolation as i8,
            max_bytes: FETCH_BYTES,
            topics: vec![FetchTopic {
                topic: self.layout.name.to_string(),
                topic_id: self.layout.id,
                partitions: partitions.collect(),
            }],
            ..FetchRequest::default()
        }
    }

    /// Moves a partition past the batches in `answer`, going by their headers alone.
    fn advance(
        &mut self,
        client: &mut Client,
        answer: FetchPartitionResponse,
    ) -> Result<Option<Event>, ClientError> {
        let (topic, index) = (&self.layout.name, answer.partition_index);
        let Some(position) = self.positions.get_mut(&index) else {
            return Ok(None);
        };
        let first = position.next;
        if answer.error_code == ErrorCode::OFFSET_OUT_OF_RANGE {
            let partition = self.layout.select([index])?;
            let start = client.offsets(&partition, ListOffsetsPartition::EARLIEST)?[&index];
            if let Some(skipped) = position.skip_to(index, start) {
                return Ok(Some(skipped));
            }
        }
        let subject = || format!("reading {topic}-{index} at offset {first}");
        ClientError::check(answer.error_code, None, subject)?;
        let batches = answer.records.into_bytes();
        let mut next = first;
        for batch in record::batches(&batches) {
            let (header, _) = batch.map_err(|cause| damaged(topic, index, next, cause))?;
            next = next.max(header.next_offset());
        }
        if next == first {
            return Ok(None);
        }
        (position.next, position.served_in) = (next, self.polls);
        let mut aborted = answer.aborted_transactions.unwrap_or_default();
        aborted.sort_by_key(|transaction| transaction.first_offset);
        Ok(Some(Event::Records(Delivery {
            topic: topic.clone(),
            partition: index,
            wanted: first.max(position.wanted.start)..next.min(position.wanted.end),
            batches,
            aborted,
        })))
    }
}

impl Position {
    /// Does nothing unless `offset` lies ahead.
    fn skip_to(&mut self, index: PartitionIndex, offset: Offset) -> Option<Event> {
        let skipped = self.next..offset.max(self.next);
        self.next = skipped.end;
        (!skipped.is_empty()).then_some(Event::Skipped(index, skipped))
    }
}

impl Delivery {
    /// Of batches in which every record is wanted.
    pub(super) fn whole(topic: &TopicName, partition: PartitionIndex, batches: Bytes) -> Self {
        Self {
            topic: topic.clone(),
            partition,
            wanted: Offset(0)..Offset::MAX,
            batches,
            aborted: Vec::new(),
        }
    }

    /// Verifies each batch, and visits those of its records that were asked for. The markers of
    /// transactions are not among them, nor the records of those that the broker said were aborted.
    ///
    /// It stops at a record that `take` declines, and gives where the partition goes on.
    pub fn offer<E: From<ClientError>>(
        &self,
        mut take: impl FnMut(&Record<'_>) -> Result<bool, E>,
    ) -> Result<Offset, E> {
        let (mut upcoming, mut aborting) = (self.aborted.iter().peekable(), BTreeSet::new());
        let mut next = self.wanted.start;
        for batch in record::batches(&self.batches) {
            let (header, batch) =
                batch.map_err(|cause| damaged(&self.topic, self.partition, next, cause))?;
            next = header.next_offset();
            if header.base_offset() >= self.wanted.end {
                break;
            }
            let damaged = |cause| damaged(&self.topic, self.partition, header.base_offset(), cause);
            record::verify_checksum(batch).map_err(damaged)?;
            while let Some(begun) = upcoming.next_if(|it| it.first_offset <= header.last_offset()) {
                aborting.insert(begun.producer_id);
            }
            if MarkerRecord::of(batch).is_some_and(|record| record.marker == Marker::Abort) {
                aborting.remove(&header.producer_id());
            }
            if header.is_control()
                || (header.is_transactional() && aborting.contains(&header.producer_id()))
            {
                continue;
            }
            for record in Records::of(batch).map_err(damaged)?.iter() {
                let record = record.map_err(damaged)?;
                if self.wanted.contains(&record.offset) && !take(&record)? {
                    return Ok(record.offset);
                }
            }
        }
        Ok(self.wanted.end.max(self.wanted.start))
    }
}

fn damaged(
    topic: &TopicName,
    index: PartitionIndex,
    offset: Offset,
    cause: BatchError,
) -> ClientError {
    ClientError::Unreadable {
        partition: format!("{topic}-{index}"),
        offset,
        cause,
    }
}
