//! The consumer against logs that a producer cannot make: with gaps, markers and a moving start.

use std::time::Duration;

use super::fake::FakeBroker;
use super::{Bootstrap, Client, ClientError, Consumer, Event, Selection, Start};
use crate::record::{self, BatchBuilder};
use crate::types::{
    Compression, LeaderEpoch, Offset, ProducerEpoch, ProducerId, Sequence, Timestamp,
};

/// Places in a batch's header.
const FLAGS_AT: usize = 22;
const LAST_OFFSET_DELTA_AT: usize = 23;
const CONTROL_FLAGS: u8 = 0x30;

/// A batch over the offsets `first..=last`, which has records only at the first `records`.
fn batch(first: i64, last: i64, records: usize, flags: u8) -> Vec<u8> {
    let mut builder = BatchBuilder::new(Compression::None);
    (0..records).for_each(|_| builder.push(Timestamp(0), None, Some(b"v"), &[]));
    let mut batch = builder.finish().to_vec();
    batch[FLAGS_AT] = flags;
    batch[LAST_OFFSET_DELTA_AT..][..4].copy_from_slice(&((last - first) as i32).to_be_bytes());
    record::set_producer(&mut batch, ProducerId(1), ProducerEpoch(0), Sequence(0));
    record::set_placement(&mut batch, Offset(first), LeaderEpoch(0));
    batch
}

fn consumer_of(log: Vec<Vec<u8>>, start: Start) -> (FakeBroker, Consumer) {
    let broker = FakeBroker::start();
    broker.state().partitions = vec![log];
    let client =
        Client::connect(&Bootstrap::plain(&broker.address), Duration::from_secs(30)).unwrap();
    let selection = Selection {
        isolation: crate::types::Isolation::ReadUncommitted,
        topic: "t".parse().unwrap(),
        partitions: None,
        offsets: Default::default(),
        start,
        follows: false,
    };
    (broker, Consumer::start(client, selection).unwrap())
}

/// Each record's offset, and each skipped range.
fn read(mut consumer: Consumer) -> Result<String, ClientError> {
    let mut seen = Vec::new();
    while !consumer.is_finished() {
        for event in consumer.poll()? {
            match event {
                Event::Skipped(_, gone) => seen.push(format!("{}..{}", gone.start, gone.end)),
                Event::Records(delivery) => {
                    _ = delivery.offer::<ClientError>(|record| {
                        seen.push(record.offset.to_string());
                        Ok(true)
                    })?
                }
            }
        }
    }
    Ok(seen.join(" "))
}

#[test]
fn gaps_markers_and_empty_batches_are_passed() {
    let log = vec![
        batch(3, 9, 2, 0),
        batch(10, 10, 1, CONTROL_FLAGS),
        batch(20, 20, 1, 0),
        batch(21, 25, 0, 0),
    ];
    for (start, expected) in [(0, "3 4 20"), (4, "4 20"), (7, "20"), (22, ""), (99, "")] {
        let (_broker, consumer) = consumer_of(log.clone(), Start::Offset(Offset(start)));
        assert_eq!(read(consumer).unwrap(), expected);
    }
}

#[test]
fn a_start_that_moves_is_followed_and_an_end_that_moves_is_not() {
    let (broker, consumer) = consumer_of(vec![batch(0, 3, 4, 0)], Start::Earliest);
    broker.state().start_offset = Offset(2);
    broker.state().partitions[0].push(batch(4, 4, 1, 0));
    assert_eq!(read(consumer).unwrap(), "0..2 2 3");
}

#[test]
fn the_end_is_reached_although_no_batch_leads_up_to_it() {
    let log = vec![batch(0, 0, 1, 0), batch(1, 4, 4, 0)];
    let (broker, consumer) = consumer_of(log, Start::Earliest);
    broker.state().partitions[0].pop();
    assert_eq!(read(consumer).unwrap(), "0 1..5");
}

#[test]
fn records_that_are_slow_to_come_are_not_skipped() {
    let (broker, consumer) = consumer_of(vec![batch(5, 5, 1, 0)], Start::Earliest);
    broker.state().empty_fetches_from_start = 20;
    assert_eq!(read(consumer).unwrap(), "5");
}

#[test]
fn a_damaged_batch_is_named() {
    let mut damaged = batch(7, 7, 1, 0);
    *damaged.last_mut().unwrap() ^= 1;
    let (_broker, consumer) = consumer_of(vec![damaged], Start::Earliest);
    let error = read(consumer).unwrap_err().to_string();
    assert!(
        error.starts_with("t-0 has an unreadable batch at offset 7"),
        "{error}"
    );
}
