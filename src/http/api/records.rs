//! Reading, finding and writing records.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::page::{Page, Sieve};
use super::{Call, Fault, Result};
use crate::client::{Client, Consumer, Delivery, Event, Finder, Producer, Query, Selection, Start};
use crate::http::{Response, Status};
use crate::operator::record_json::NewRecord;
use crate::operator::{position, time};
use crate::record::Record;
use crate::types::{Isolation, Offset, PartitionIndex};

const RECORDS_PER_WRITE_MAX: usize = 10_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reading {
    from: Option<String>,
    partition: Option<i32>,
    cursor: Option<String>,
    limit: Option<usize>,
    field_bytes: Option<usize>,
    contains: Option<String>,
    tags: Option<String>,
    filter: Option<String>,
    #[serde(default)]
    newest: bool,
    #[serde(default)]
    committed: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Search {
    key: Option<String>,
    since: Option<String>,
    until: Option<String>,
    limit: Option<usize>,
    field_bytes: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Writing<'a> {
    #[serde(borrow)]
    records: Vec<&'a RawValue>,
}

type Cursor = BTreeMap<PartitionIndex, Offset>;

pub fn read(client: Client, call: &Call) -> Result<Response> {
    let (topic, wanted) = (call.topic()?, call.parameters::<Reading>()?);
    let [contains, tags, filter] =
        [&wanted.contains, &wanted.tags, &wanted.filter].map(Option::as_deref);
    let mut page = Page::new(&topic, wanted.limit, wanted.field_bytes)?
        .choosing(Sieve::new(contains, tags, filter)?, wanted.newest);
    let start = wanted
        .from
        .as_deref()
        .map_or(Ok(Start::Earliest), position::parse);
    let selection = Selection {
        topic,
        partitions: wanted.partition.map(|it| vec![PartitionIndex(it)]),
        start: start.map_err(|it| Fault::bad(format!("in from, {it}")))?,
        offsets: parse_cursor(wanted.cursor.as_deref().unwrap_or_default())
            .ok_or_else(|| Fault::bad("a cursor is PARTITION:OFFSET, or several with commas"))?,
        follows: false,
        isolation: Isolation::of_level(wanted.committed.into()),
    };
    let mut consumer = Consumer::start(client, selection)?;
    let mut cursor = consumer.positions();
    while !consumer.is_finished() && !page.is_closed() {
        for event in consumer.poll()? {
            let (index, next) = match event {
                _ if page.is_closed() => break,
                Event::Skipped(index, offsets) => (index, offsets.end),
                Event::Records(delivery) => {
                    let index = delivery.partition;
                    let take = |record: &Record<'_>| Ok(page.take(index, record));
                    (index, delivery.offer::<Fault>(take)?)
                }
            };
            cursor.insert(index, next);
        }
        if page.is_overdue() || consumer.is_throttled() {
            break;
        }
    }
    let is_complete = consumer.is_finished() && cursor == consumer.positions();
    let pairs = Vec::from_iter(
        cursor
            .iter()
            .map(|(index, offset)| format!("{index}:{offset}")),
    );
    Ok(page.finish(json!({"cursor": pairs.join(","), "complete": is_complete})))
}

fn parse_cursor(text: &str) -> Option<Cursor> {
    let pair = |text: &str| {
        let (index, offset) = text.split_once(':')?;
        let offset = offset.parse().ok().filter(|&it| it >= 0)?;
        Some((PartitionIndex(index.parse().ok()?), Offset(offset)))
    };
    text.split_terminator(',').map(pair).collect()
}

pub fn find(client: Client, call: &Call) -> Result<Response> {
    let (topic, wanted) = (call.topic()?, call.parameters::<Search>()?);
    let mut page = Page::new(&topic, wanted.limit, wanted.field_bytes)?;
    let time = |name, text: Option<String>| {
        let parsed = text.as_deref().map(time::parse).transpose();
        parsed.map_err(|it| Fault::bad(format!("in {name}, {it}")))
    };
    let query = Query {
        topic,
        key: wanted.key.map(Into::into),
        since: time("since", wanted.since)?,
        until: time("until", wanted.until)?,
    };
    let (mut finder, mut is_complete) = (Finder::start(client, query)?, true);
    while !finder.is_finished() && is_complete && !page.is_overdue() {
        is_complete = fill(&mut page, finder.poll()?.into_iter())?;
    }
    if !finder.is_finished() {
        is_complete = false;
        fill(&mut page, finder.abandon())?;
    }
    Ok(page.finish(json!({"complete": is_complete})))
}

/// Whether all had room.
fn fill(page: &mut Page, found: impl Iterator<Item = Delivery>) -> Result<bool> {
    let mut has_room = true;
    for delivery in found {
        delivery.offer::<Fault>(|record| {
            has_room = !page.is_full();
            if has_room {
                page.offer(delivery.partition, record);
            }
            Ok(has_room)
        })?;
        if !has_room {
            break;
        }
    }
    Ok(has_room)
}

/// Every record is checked before the first is sent.
pub fn write(client: Client, call: &Call) -> Result<Response> {
    let (topic, wanted) = (call.topic()?, call.parameters::<Writing<'_>>()?);
    if wanted.records.len() > RECORDS_PER_WRITE_MAX {
        let cause = format!("a call may write {RECORDS_PER_WRITE_MAX} records");
        return Err(Fault::new(Status::TooLarge, cause));
    }
    let (mut producer, now) = (Producer::start_without_id(client, &topic)?, time::now());
    producer.keep_offsets();
    let mut records = Vec::new();
    for (place, json) in wanted.records.iter().enumerate() {
        let record = NewRecord::parse(json.get().as_bytes());
        let record = record.map_err(|it| Fault::bad(format!("in record {place}, {it}")))?;
        let by_key = || record.key.as_deref().map(|key| producer.partition_of(key));
        let index = record.partition.or_else(by_key).unwrap_or_default();
        producer.layout().partition(index)?;
        let bytes_max = producer.record_bytes_max();
        if record.draft(now).size_bytes() > bytes_max {
            let cause = format!(
                "record {place} has more than the {bytes_max} bytes that max.message.bytes leaves it"
            );
            return Err(Fault::new(Status::TooLarge, cause));
        }
        records.push((index, record));
    }
    let pushed = (records.iter()).try_for_each(|(index, it)| producer.push(*index, &it.draft(now)));
    pushed.and_then(|()| producer.flush()).map_err(|error| {
        let count = producer.acknowledged_records();
        Fault::from(error).adding(&format!("; {count} of {} were acknowledged", records.len()))
    })?;
    let places = records.iter().map(|&(index, _)| {
        json!({"partition": index.0, "offset": producer.take_offset(index).map(|it| it.0)})
    });
    Ok(Response::json(json!({"records": Value::from_iter(places)})))
}
