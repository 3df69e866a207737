//! Has the leaders of a topic search it, and gives what they find by partition and offset, however
//! the work was divided.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;

use super::{Client, ClientError, Delivery, Layout};
use crate::protocol::{FindRecordsPartition, FindRecordsPartitionResult, FindRecordsRequest};
use crate::types::{MIB, Offset, PartitionIndex, Timestamp, TopicName};

/// Once this much waits for an earlier partition, only that one is searched.
const WAITING_BYTES_MAX: usize = 64 * MIB;

#[derive(Clone, Debug)]
pub struct Query {
    pub topic: TopicName,
    pub key: Option<Bytes>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

pub struct Finder {
    client: Client,
    searching: Searching,
}

struct Searching {
    query: Query,
    layout: Layout,
    is_layout_stale: bool,
    /// Those that have more to search, or to give.
    parts: BTreeMap<PartitionIndex, Part>,
    searched_offsets: u64,
}

struct Part {
    /// The first answer fixes its end, so that a search of a growing topic ends.
    left: Range<Offset>,
    found: Vec<Bytes>,
}

impl Finder {
    pub fn start(mut client: Client, query: Query) -> Result<Self, ClientError> {
        let layout = client.layout(&query.topic)?;
        let whole = || Part {
            left: Offset(0)..Offset::MAX,
            found: Vec::new(),
        };
        let searching = Searching {
            query,
            parts: layout.indexes().map(|index| (index, whole())).collect(),
            layout,
            is_layout_stale: false,
            searched_offsets: 0,
        };
        Ok(Self { client, searching })
    }

    pub fn is_finished(&self) -> bool {
        self.searching.parts.is_empty()
    }

    /// How many offsets have been searched, and how many there are as far as is known.
    pub fn progress(&self) -> (u64, u64) {
        let left = self.searching.parts.values().map(|part| &part.left);
        let known = left.filter(|left| left.end < Offset::MAX);
        let searched = self.searching.searched_offsets;
        (searched, searched + known.map(count).sum::<u64>())
    }

    /// Asks each leader once, or more often if none gets further. Gives what is next in order.
    pub fn poll(&mut self) -> Result<Vec<Delivery>, ClientError> {
        let searching = &mut self.searching;
        self.client.retrying(|client| {
            let before = searching.searched_offsets;
            let outcome = searching.ask(client);
            searching.is_layout_stale = outcome.is_err();
            match outcome {
                Err(error) if searching.searched_offsets == before => Err(error),
                _ => Ok(()),
            }
        })?;
        let mut deliveries = Vec::new();
        while let Some(mut first) = searching.parts.first_entry() {
            let (topic, index) = (&searching.query.topic, *first.key());
            let found = first.get_mut().found.drain(..);
            deliveries.extend(found.map(|batches| Delivery::whole(topic, index, batches)));
            if !first.get().left.is_empty() {
                break;
            }
            first.remove();
        }
        Ok(deliveries)
    }

    /// Ends the search, and gives what has been found in partitions whose turn had not come.
    pub fn abandon(self) -> impl Iterator<Item = Delivery> {
        let Searching { query, parts, .. } = self.searching;
        let found = (parts.into_iter())
            .flat_map(|(index, part)| part.found.into_iter().map(move |it| (index, it)));
        found.map(move |(index, batches)| Delivery::whole(&query.topic, index, batches))
    }
}

impl Searching {
    fn ask(&mut self, client: &mut Client) -> Result<(), ClientError> {
        if self.is_layout_stale {
            client.refresh(&mut self.layout)?;
        }
        let waiting = self.parts.values().flat_map(|part| &part.found);
        let is_full = waiting.map(Bytes::len).sum::<usize>() >= WAITING_BYTES_MAX;
        let unfinished = self.parts.iter().filter(|(_, part)| !part.left.is_empty());
        let asked = unfinished.take(if is_full { 1 } else { usize::MAX });
        let leaders = self.layout.select(asked.map(|(&index, _)| index))?.leaders;

        // All search at once.
        let mut exchange = || {
            let mut sent = Vec::new();
            for leader in &leaders {
                let (sender, _) = client.connection(&leader.address)?.halves();
                sent.push(sender.send(&self.request(&leader.partitions))?);
            }
            let mut answers = Vec::new();
            for (leader, pending) in leaders.iter().zip(sent) {
                let (_, receiver) = client.connection(&leader.address)?.halves();
                let partitions = receiver.receive(pending)?.partitions;
                if partitions.len() != leader.partitions.len() {
                    let missing = format!("a partition of {}", self.query.topic);
                    return Err(ClientError::Incomplete(missing));
                }
                answers.extend(partitions);
            }
            Ok(answers)
        };
        let answers = exchange().inspect_err(|_| client.disconnect())?;
        let mut outcome = Ok(());
        for answer in answers {
            outcome = outcome.and(self.take(answer));
        }
        outcome
    }

    fn request(&self, indexes: &[PartitionIndex]) -> FindRecordsRequest {
        let partitions = indexes.iter().map(|&index| FindRecordsPartition {
            index,
            start_offset: self.parts[&index].left.start,
            end_offset: self.parts[&index].left.end,
        });
        FindRecordsRequest {
            topic_id: self.layout.id,
            key: self.query.key.clone(),
            since: self.query.since.unwrap_or(Timestamp::NONE),
            until: self.query.until.unwrap_or(Timestamp::NONE),
            partitions: partitions.collect(),
        }
    }

    fn take(&mut self, answer: FindRecordsPartitionResult) -> Result<(), ClientError> {
        let subject = || format!("searching {}-{}", self.query.topic, answer.index);
        ClientError::check(answer.error_code, None, subject)?;
        if let Some(part) = self.parts.get_mut(&answer.index) {
            part.left = answer.next_offset..answer.end_offset;
            self.searched_offsets += count(&(answer.start_offset..answer.next_offset));
            // A copy, since a slice would keep the whole answer in memory.
            let batches = Bytes::from(answer.records.0.concat());
            part.found.extend((!batches.is_empty()).then_some(batches));
        }
        Ok(())
    }
}

fn count(offsets: &Range<Offset>) -> u64 {
    offsets.end.0.saturating_sub(offsets.start.0).max(0) as u64
}
