//! The headers that say when a record of a delay topic is due, and what such a topic demands.

use super::error::{BrokenRule, RefusedRecords};
use super::{BatchError, BatchHeader, HEADER_BYTES, Record, Records};
use crate::types::Timestamp;

const AT: &str = "deliver-at";
const AFTER: &str = "deliver-after";
const LEVEL: &str = "delay-level";

/// RocketMQ's default `messageDelayLevel`, from level 1.
const LEVEL_DELAYS_SECONDS: [i64; 18] = [
    1, 5, 10, 30, 60, 120, 180, 240, 300, 360, 420, 480, 540, 600, 1200, 1800, 3600, 7200,
];
/// A leap year.
const AHEAD_MS_MAX: i64 = 366 * 24 * 3600 * 1000;
/// The most that a record's length, attributes and two deltas take.
pub const RECORD_FRAME_BYTES_MAX: usize = 5 + 1 + 10 + 5;

/// What the topics that a record will be delivered to demand of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DelayRules {
    pub batch_bytes_max: usize,
    pub keys_required: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DelayFault {
    #[error("a delay topic needs one of the headers {AT}, {AFTER} and {LEVEL}")]
    NoHeader,
    #[error("it has both the headers {0} and {1}, and may have only one")]
    TwoHeaders(&'static str, &'static str),
    #[error("its header {0} must be a number of milliseconds, in decimal digits")]
    Milliseconds(&'static str),
    #[error("its header {LEVEL} must be a number from 1 to 18, in decimal digits")]
    Level,
    #[error("its header {0} puts it more than a year (366 days) ahead")]
    TooFar(&'static str),
    #[error("it has no key, and the topic that it is delayed for is compacted")]
    NoKey,
    #[error(
        "uncompressed, it needs a batch of {bytes} bytes, and the topic that it is delayed for \
         takes {bytes_max}"
    )]
    TooLarge { bytes: usize, bytes_max: usize },
}

impl Record<'_> {
    /// When a stored record of a delay topic is due: never before its append.
    pub fn due(&self) -> Timestamp {
        asked_time(self, self.timestamp).map_or(self.timestamp, |(_, at)| at.max(self.timestamp))
    }
}

/// Refuses a batch that a delay topic cannot take. Its records have been found well-formed.
pub(super) fn check(
    header: BatchHeader<'_>,
    records: &Records<'_>,
    rules: DelayRules,
    now: Timestamp,
) -> Result<(), BatchError> {
    if header.is_transactional() {
        return Err(BatchError::DelayedTransaction);
    }
    let mut refused = None;
    for (index, record) in (0..).zip(records.iter()) {
        if let Err(fault) = check_record(&record?, rules, now) {
            RefusedRecords::note(&mut refused, index, BrokenRule::Delay(fault));
        }
    }
    refused.map_or(Ok(()), |refused| Err(BatchError::Records(refused)))
}

fn check_record(record: &Record<'_>, rules: DelayRules, now: Timestamp) -> Result<(), DelayFault> {
    let (name, at) = asked_time(record, now)?;
    let bytes = HEADER_BYTES + RECORD_FRAME_BYTES_MAX + record.contents.len();
    let bytes_max = rules.batch_bytes_max;
    if at.0 > now.0 + AHEAD_MS_MAX {
        Err(DelayFault::TooFar(name))
    } else if rules.keys_required && record.key.is_none() {
        Err(DelayFault::NoKey)
    } else if bytes > bytes_max {
        Err(DelayFault::TooLarge { bytes, bytes_max })
    } else {
        Ok(())
    }
}

/// The record's one header of delay, and the time that it names.
fn asked_time(
    record: &Record<'_>,
    appended_at: Timestamp,
) -> Result<(&'static str, Timestamp), DelayFault> {
    let mut headers = record.headers().filter_map(|header| {
        let is_its = |name: &&str| name.as_bytes() == header.key;
        Some(([AT, AFTER, LEVEL].into_iter().find(is_its)?, header.value))
    });
    let (name, value) = headers.next().ok_or(DelayFault::NoHeader)?;
    if let Some((other, _)) = headers.next() {
        return Err(DelayFault::TwoHeaders(name, other));
    }
    let (start, ms) = match (name, value.and_then(number)) {
        (LEVEL, Some(level @ 1..=18)) => (
            appended_at.0,
            1000 * LEVEL_DELAYS_SECONDS[level as usize - 1],
        ),
        (LEVEL, _) => return Err(DelayFault::Level),
        (_, None) => return Err(DelayFault::Milliseconds(name)),
        (AT, Some(ms)) => (0, ms),
        (_, Some(ms)) => (appended_at.0, ms),
    };
    Ok((name, Timestamp(start.saturating_add(ms))))
}

/// Saturates, so that a huge number is refused for being too far ahead.
fn number(digits: &[u8]) -> Option<i64> {
    digits.first()?;
    digits.iter().try_fold(0_i64, |sum, &digit| {
        let digit = char::from(digit).to_digit(10)?;
        Some(sum.saturating_mul(10).saturating_add(digit.into()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{BatchBuilder, Header};
    use crate::types::Compression;

    fn due(name: &str, value: &str) -> i64 {
        let (key, value) = (name.as_bytes(), Some(value.as_bytes()));
        let mut builder = BatchBuilder::new(Compression::None);
        builder.push(Timestamp(1000), None, None, &[Header { key, value }]);
        let batch = builder.finish();
        let records = Records::of(&batch).unwrap();
        records.iter().next().unwrap().unwrap().due().0
    }

    #[test]
    fn a_record_is_due_when_its_header_says_but_not_before_its_append() {
        assert_eq!([due(AT, "5000"), due(AT, "7")], [5000, 1000]);
        assert_eq!([due(AFTER, "250"), due(AFTER, "0")], [1250, 1000]);
        let levels = "1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 60m 120m";
        for (level, span) in (1..).zip(levels.split(' ')) {
            let (count, unit) = span.split_at(span.len() - 1);
            let ms = count.parse::<i64>().unwrap() * if unit == "m" { 60_000 } else { 1000 };
            assert_eq!(due(LEVEL, &level.to_string()), 1000 + ms);
        }
    }
}
