//! Reading ahead of a reader that is faster than the disk.

use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;

use super::model::{BatchShape, Model};
use super::node::{Node, Setup};
use super::verify::read_all;
use crate::runtime::sim::Simulation;
use crate::runtime::sync::Budget;
use crate::runtime::{self, time};
use crate::storage::log::SegmentPolicy;
use crate::storage::{Log, LogName, Policy, ReadLimit};
use crate::types::{KIB, Offset, Timestamp, Uuid};

const LIMIT: ReadLimit = ReadLimit {
    bytes: 32 * KIB,
    at_least_one: true,
};

fn name() -> LogName {
    LogName::parse("t-0").unwrap()
}

/// Several segments of batches of all sizes, none of them in memory, and their bytes.
async fn cold_log() -> (Node, Rc<Log>, Vec<u8>) {
    let setup = Setup::default();
    setup.mount().await;
    let node = setup.start().await.unwrap();
    let log = (node.store(&name())).create(name(), Uuid::generate(runtime::random));
    log.set_policy(Policy {
        segments: SegmentPolicy {
            segment_bytes: 1000 * KIB as u64,
            ..Policy::KEEP_EVERYTHING.segments
        },
        ..Policy::KEEP_EVERYTHING
    });
    log.limit_commits(Offset::MAX, Offset::MAX);
    let mut written = Vec::new();
    for number in 0..200 {
        let shape = BatchShape {
            records: 1,
            value_bytes: match number % 50 {
                49 => 150 * KIB,
                _ => 1 + runtime::random() as usize % (30 * KIB),
            },
            timestamp: Timestamp(1),
            producer: None,
            key_seed: None,
        };
        let offset = log.end_offset();
        let batch = Model::default().make_batch(offset, &shape);
        node.store(&name()).append(&log, batch, time::wall_clock());
        log.wait_durable(log.end_offset()).await.unwrap();
        written.extend(log.read(offset, LIMIT).await.unwrap().chunks.concat());
    }
    node.stop().await;
    drop((node, log));
    let node = setup.start().await.unwrap();
    let log = node.logs().remove(0);
    (node, log, written)
}

fn memory_for_read_ahead(node: &Node) -> Budget {
    let budgets = node.store(&name()).budgets();
    let (_, budget) = budgets.iter().find(|it| it.0 == "read_ahead").unwrap();
    (*budget).clone()
}

/// The replies, and the most memory that was in use for reading ahead.
async fn replies_to(log: &Rc<Log>, memory: &Budget, fetches: usize) -> (Vec<Bytes>, usize) {
    let (mut replies, mut offset, mut peak_bytes) = (Vec::new(), Offset(0), 0);
    for _ in 0..fetches {
        let fetched = log.read(offset, LIMIT).await.unwrap();
        offset = fetched.next_offset;
        replies.extend(fetched.chunks);
        peak_bytes = peak_bytes.max(memory.used());
    }
    (replies, peak_bytes)
}

#[test]
fn wide_reads_give_every_batch_once_across_segments_and_large_batches() {
    for seed in 0..8 {
        println!("seed {seed}");
        Simulation::new(seed).run(async {
            let (node, log, written) = cold_log().await;
            let memory = memory_for_read_ahead(&node);
            let (replies, peak_bytes) = replies_to(&log, &memory, 200).await;
            assert!(replies.concat() == written);
            assert!(peak_bytes > 4 * LIMIT.bytes, "no read was wide");
            assert!(read_all(&log).await == written);
        });
    }
}

#[test]
fn a_wide_read_is_charged_while_any_reply_keeps_it_alive() {
    Simulation::new(0).run(async {
        let (node, log, _) = cold_log().await;
        let memory = memory_for_read_ahead(&node);
        let (replies, _) = replies_to(&log, &memory, 200).await;
        time::sleep(Duration::from_secs(60)).await;
        assert!(memory.used() > 4 * LIMIT.bytes);
        drop(replies);
        time::sleep(Duration::from_secs(1)).await;
        assert_eq!(memory.used(), 0);
    });
}

#[test]
fn wide_reads_leave_half_of_the_memory_to_narrow_ones() {
    Simulation::new(0).run(async {
        let (node, log, written) = cold_log().await;
        let memory = memory_for_read_ahead(&node);
        let half = memory.limit() / 2;
        let _others = memory.charge(half);
        let (replies, _) = replies_to(&log, &memory, 200).await;
        assert!(replies.concat() == written);
        time::sleep(Duration::from_secs(60)).await;
        assert_eq!(memory.used(), half);
    });
}

#[test]
fn a_few_reads_in_a_row_start_no_wide_one() {
    Simulation::new(0).run(async {
        let (node, log, _) = cold_log().await;
        let (_, peak_bytes) = replies_to(&log, &memory_for_read_ahead(&node), 5).await;
        assert!(peak_bytes < 2 * LIMIT.bytes);
    });
}
