//! The records of one response: which of those that were read are kept, and when there are enough.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::{Duration, Instant};

use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

use super::{Fault, Result};
use crate::filter::Filter;
use crate::http::Response;
use crate::operator::record_json::Shown;
use crate::record::Record;
use crate::types::{KIB, MIB, Offset, PartitionIndex, Timestamp, TopicName};

const DEFAULT_LIMIT: usize = 100;
const LIMIT_MAX: usize = 1000;
const FIELD_BYTES_MAX: usize = MIB;
/// A page ends with the record that takes its JSON past this.
const BYTES_MAX: usize = 4 * MIB;
const READING_TIME_MAX: Duration = Duration::from_secs(3);

/// What a record must have. Each part is optional.
#[derive(Default)]
pub struct Sieve {
    text: Option<Regex>,
    headers: Vec<Filter>,
}

pub struct Page {
    topic: TopicName,
    sieve: Sieve,
    limit: usize,
    field_bytes_max: usize,
    /// Whether later records push out the oldest, instead of finding it full.
    keeps_newest: bool,
    deadline: Instant,
    kept: BinaryHeap<Reverse<(Timestamp, PartitionIndex, Offset, String)>>,
    kept_bytes: usize,
    scanned: u64,
}

impl Sieve {
    pub fn new(contains: Option<&str>, tags: Option<&str>, filter: Option<&str>) -> Result<Self> {
        if contains.is_some_and(|text| text.len() > KIB) {
            return Err(Fault::bad(format!("contains may have {KIB} bytes")));
        }
        let text = contains.map(|it| {
            RegexBuilder::new(&regex::escape(it))
                .case_insensitive(true)
                .build()
        });
        let headers = [tags.map(Filter::of_tags), filter.map(Filter::of_expression)];
        Ok(Self {
            text: text.transpose().map_err(Fault::bad)?,
            headers: headers
                .into_iter()
                .flatten()
                .collect::<Result<_, _>>()
                .map_err(Fault::bad)?,
        })
    }

    fn passes(&self, record: &Record<'_>) -> bool {
        let fields = || [record.key, record.value].into_iter().flatten();
        self.headers.iter().all(|it| it.matches(record.headers()))
            && (self.text.as_ref()).is_none_or(|text| fields().any(|it| text.is_match(it)))
    }
}

impl Page {
    pub fn new(
        topic: &TopicName,
        limit: Option<usize>,
        field_bytes: Option<usize>,
    ) -> Result<Self> {
        let within = |name, given: Option<usize>, default, most| match given.unwrap_or(default) {
            number if (1..=most).contains(&number) => Ok(number),
            _ => Err(Fault::bad(format!("{name} must be from 1 to {most}"))),
        };
        Ok(Self {
            topic: topic.clone(),
            sieve: Sieve::default(),
            limit: within("limit", limit, DEFAULT_LIMIT, LIMIT_MAX)?,
            field_bytes_max: within("field_bytes", field_bytes, FIELD_BYTES_MAX, FIELD_BYTES_MAX)?,
            keeps_newest: false,
            deadline: Instant::now() + READING_TIME_MAX,
            kept: BinaryHeap::new(),
            kept_bytes: 0,
            scanned: 0,
        })
    }

    pub fn choosing(self, sieve: Sieve, keeps_newest: bool) -> Self {
        Self {
            sieve,
            keeps_newest,
            ..self
        }
    }

    /// Its time runs out only once it has seen a record, so that a client always gets further.
    pub fn is_closed(&self) -> bool {
        self.is_full() || (self.scanned > 0 && self.is_overdue())
    }

    pub fn is_full(&self) -> bool {
        !self.keeps_newest && (self.kept.len() >= self.limit || self.kept_bytes >= BYTES_MAX)
    }

    /// Offers the record unless the page is closed, and says whether it did.
    pub fn take(&mut self, partition: PartitionIndex, record: &Record<'_>) -> bool {
        let is_open = !self.is_closed();
        if is_open {
            self.offer(partition, record);
        }
        is_open
    }

    pub fn is_overdue(&self) -> bool {
        Instant::now() >= self.deadline
    }

    pub fn offer(&mut self, partition: PartitionIndex, record: &Record<'_>) {
        self.scanned += 1;
        if !self.sieve.passes(record) {
            return;
        }
        let shown = Shown {
            topic: &self.topic,
            partition,
            record,
            field_bytes_max: self.field_bytes_max,
        };
        let json = serde_json::to_string(&shown).expect("a record has only strings as keys");
        self.kept_bytes += json.len();
        self.kept
            .push(Reverse((record.timestamp, partition, record.offset, json)));
        while self.keeps_newest
            && (self.kept.len() > self.limit
                || (self.kept_bytes > BYTES_MAX && self.kept.len() > 1))
            && let Some(Reverse((.., oldest))) = self.kept.pop()
        {
            self.kept_bytes -= oldest.len();
        }
    }

    /// Adds the records to the object `rest`, by partition and offset.
    pub fn finish(self, mut rest: Value) -> Response {
        let mut kept = Vec::from_iter(self.kept.into_iter().map(|it| it.0));
        kept.sort_unstable_by_key(|&(_, partition, offset, _)| (partition, offset));
        let records = Vec::from_iter(kept.into_iter().map(|(.., json)| json)).join(",");
        rest["scanned"] = self.scanned.into();
        Response::json(format_args!(
            r#"{{"records":[{records}],{}"#,
            &rest.to_string()[1..]
        ))
    }
}
