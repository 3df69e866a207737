//! A place in each partition, as people write it, and the offsets that it stands for.

use std::collections::BTreeMap;

use super::time;
use crate::client::groups::TopicPartition;
use crate::client::{Client, ClientError, Start};
use crate::protocol::ListOffsetsPartition;
use crate::types::{Offset, PartitionIndex, TopicName};

/// Epoch milliseconds have had more digits than this since 2001.
const OFFSET_DIGITS_MAX: usize = 12;

/// Partitions by their topic. None at all stands for every one.
pub type Wanted = BTreeMap<TopicName, Vec<PartitionIndex>>;

pub fn parse(text: &str) -> Result<Start, String> {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let offset = |digits: &str| match digits.parse() {
        Ok(offset @ 0..) => Ok(Start::Offset(Offset(offset))),
        _ => Err("expected an offset from 0 up".to_owned()),
    };
    match (text, text.split_once(':')) {
        ("start", _) => Ok(Start::Earliest),
        ("end", _) => Ok(Start::Latest),
        (_, Some(("offset", digits))) => offset(digits),
        (_, Some(("last", digits))) => {
            (digits.parse().map(Start::Last)).or(Err("expected last:N".to_owned()))
        }
        _ if is_number(text) && text.len() <= OFFSET_DIGITS_MAX => offset(text),
        _ => (time::parse(text).map(Start::Time))
            .map_err(|expected| format!("{expected}; or start, end, an offset or last:N")),
    }
}

/// No offset lies outside its partition's records, where a consumer would fall back on its own
/// `auto.offset.reset`.
pub fn locate(
    client: &mut Client,
    wanted: Wanted,
    to: Start,
) -> Result<BTreeMap<TopicPartition, Offset>, ClientError> {
    let mut found = BTreeMap::new();
    for (name, mut indexes) in wanted {
        indexes.sort_unstable();
        indexes.dedup();
        // A topic that is missing is not worth waiting for.
        client.layout(&name)?;
        let offsets = client.settled(|client| locate_in(client, &name, &indexes, to))?;
        found.extend((offsets.into_iter()).map(|(index, it)| ((name.to_string(), index), it)));
    }
    Ok(found)
}

fn locate_in(
    client: &mut Client,
    name: &TopicName,
    indexes: &[PartitionIndex],
    to: Start,
) -> Result<BTreeMap<PartitionIndex, Offset>, ClientError> {
    let layout = client.layout(name)?;
    let topic = match indexes {
        [] => layout.select(layout.indexes())?,
        _ => layout.select(indexes.iter().copied())?,
    };
    // The end comes first: a record that arrives after the search by time must not be skipped.
    let mut offsets = client.offsets(&topic, ListOffsetsPartition::LATEST)?;
    let found = match to {
        Start::Latest => return Ok(offsets),
        Start::Time(time) => client.offsets(&topic, time)?,
        Start::Earliest | Start::Offset(_) | Start::Last(_) => {
            client.offsets(&topic, ListOffsetsPartition::EARLIEST)?
        }
    };
    for (index, offset) in &mut offsets {
        match (found.get(index), to) {
            (None | Some(&Offset::NONE), _) => {}
            (Some(&start), Start::Offset(wanted)) => *offset = wanted.min(*offset).max(start),
            (Some(&start), Start::Last(count)) => *offset = start.max(*offset + -i64::from(count)),
            (Some(&found), _) => *offset = found,
        }
    }
    Ok(offsets)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::Timestamp;

    #[test]
    fn the_number_of_digits_tells_an_offset_from_a_time() {
        let (short, long) = (999_999_999_999, 1_000_000_000_000);
        assert_eq!(parse(&short.to_string()), Ok(Start::Offset(Offset(short))));
        assert_eq!(parse(&long.to_string()), Ok(Start::Time(Timestamp(long))));
        assert_eq!(
            parse(&format!("offset:{long}")),
            Ok(Start::Offset(Offset(long)))
        );
        assert_eq!(parse("time:5"), Ok(Start::Time(Timestamp(5))));
        for text in [
            "",
            "-1",
            "offset:-1",
            "time:",
            "last:-1",
            "beginning",
            "1896076800000000",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
