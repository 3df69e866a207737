//! Producers, readers and an administrator, acting at random on a running node.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;

use super::model::{BatchShape, Fate, LogModel, Model};
use super::node::Node;
use crate::runtime::{self, time};
use crate::storage::log::Phase;
use crate::storage::{Log, LogName, ReadLimit, SegmentPolicy, StorageError};
use crate::types::{KIB, Offset, PartitionIndex, ProducerId, Timestamp, Uuid};

/// What stays the same through all lives of one seed.
#[derive(Clone, Copy)]
pub struct Traffic {
    pub log_count: usize,
    /// If set, all batches are one record of this size. A new batch then fits exactly over an old
    /// one, so that anything stale behind it would line up.
    pub value_bytes: Option<usize>,
    pub policy: SegmentPolicy,
}

pub struct Workload {
    pub node: Rc<Node>,
    pub model: Rc<RefCell<Model>>,
    pub traffic: Traffic,
    pub rng: Rng,
}

impl Traffic {
    pub fn random(rng: &mut Rng) -> Self {
        // With its headers, such a batch fills a whole number of sectors.
        let aligned = [512, 1024, 4096][rng.usize(..3)] - 70;
        Self {
            log_count: rng.usize(1..6),
            value_bytes: [None, None, Some(rng.usize(8..900)), Some(aligned)][rng.usize(..4)],
            policy: SegmentPolicy {
                segment_bytes: [8, 32, 1024][rng.usize(..3)] * KIB as u64,
                segment_ms: [300, i64::MAX][rng.usize(..2)],
                jitter_ms: rng.i64(0..2) * 100,
                index_bytes: [120, 1 << 20][rng.usize(..2)],
                index_interval_bytes: [0, 1000, 4096][rng.usize(..3)],
            },
        }
    }
}

impl Workload {
    pub async fn run(mut self, actions: usize) {
        let mut logs: Vec<Rc<Log>> = (0..self.traffic.log_count).map(|n| self.open(n)).collect();
        let mut clients = Vec::new();
        for _ in 0..actions {
            let number = self.rng.usize(..logs.len());
            let log = logs[number].clone();
            match self.rng.u32(..100) {
                0 => {
                    self.delete(&log);
                    logs[number] = self.open(number);
                }
                1..12 => clients.push(runtime::spawn(self.read(log))),
                12 => time::sleep(Duration::from_secs(self.rng.u64(..12))).await,
                13..55 => time::sleep(Duration::from_micros(self.rng.u64(..1500))).await,
                55..65 => (0..self.rng.usize(2..10)).for_each(|_| clients.push(self.append(&log))),
                _ => clients.push(self.append(&log)),
            }
        }
        for client in clients {
            client.await;
        }
    }

    fn open(&mut self, number: usize) -> Rc<Log> {
        let name = LogName {
            topic: ["a.b-1", "orders"][number % 2].parse().unwrap(),
            index: PartitionIndex(number as i32 / 2),
        };
        let found = self.node.logs().into_iter().find(|log| *log.name() == name);
        match found.clone().filter(|log| self.fate(log) == Fate::Kept) {
            Some(log) => log,
            None => {
                found
                    .filter(|log| !log.is_deleted())
                    .inspect(|log| self.delete(log));
                let id = Uuid::generate(|| self.rng.u64(..));
                let model = LogModel {
                    name: name.clone(),
                    batches: Vec::new(),
                    promised: Offset(0),
                    fate: Fate::Kept,
                };
                self.model.borrow_mut().logs.insert(id, model);
                self.node.store(&name).create(name, id)
            }
        }
    }

    fn fate(&self, log: &Log) -> Fate {
        self.model.borrow().logs[&log.partition().topic].fate
    }

    fn delete(&self, log: &Rc<Log>) {
        with_model(&self.model, log, |model| model.fate = Fate::Deleting);
        self.node.store(log.name()).delete(log);
        let (model, log) = (self.model.clone(), log.clone());
        runtime::spawn(async move {
            log.changed().until(|| log.phase() == Phase::Deleted).await;
            with_model(&model, &log, |model| model.fate = Fate::Deleted);
        });
    }

    fn append(&mut self, log: &Rc<Log>) -> runtime::Task<()> {
        let rng = &mut self.rng;
        let (records, value_bytes) = match self.traffic.value_bytes {
            Some(bytes) => (1, bytes),
            None if rng.u32(..10) == 0 => (1, rng.usize(2000..7000)),
            None => (rng.usize(1..5), rng.usize(8..300)),
        };
        let shape = BatchShape {
            records,
            value_bytes,
            // Rising, but not in order.
            timestamp: Timestamp(log.end_offset().0 * 5 + rng.i64(0..100)),
            producer: rng.bool().then(|| ProducerId(rng.i64(0..3))),
        };
        let batch = self.model.borrow_mut().make_batch(log.end_offset(), &shape);
        with_model(&self.model, log, |model| model.batches.push(batch.clone()));
        self.node
            .store(log.name())
            .append(log, batch, &self.traffic.policy, time::wall_clock());

        let (model, log, end) = (self.model.clone(), log.clone(), log.end_offset());
        runtime::spawn(async move {
            match log.wait_durable(end).await {
                Ok(()) => with_model(&model, &log, |model| {
                    model.promised = model.promised.max(end)
                }),
                Err(error) => assert!(log.is_deleted(), "{error}"),
            }
        })
    }

    /// Follows the log for a few reads, from anywhere.
    fn read(&mut self, log: Rc<Log>) -> impl Future<Output = ()> + use<> {
        let mut offset = Offset(self.rng.i64(0..=log.durable_offset().0));
        let limit = ReadLimit {
            bytes: self.rng.usize(..12_000),
            at_least_one: self.rng.u32(..4) > 0,
        };
        let model = self.model.clone();
        async move {
            for _ in 0..3 {
                let had_more = offset < log.durable_offset();
                let fetched = match log.read(offset, limit).await {
                    Err(StorageError::Deleted) if log.is_deleted() => return,
                    result => result.unwrap(),
                };
                let (bytes, next) = (fetched.chunks.concat(), fetched.next_offset);
                assert!(!(had_more && limit.at_least_one && bytes.is_empty()) || log.is_deleted());
                assert!(bytes.len() <= limit.bytes || crate::record::batches(&bytes).count() == 1);
                with_model(&model, &log, |model| {
                    assert!(
                        bytes.is_empty() || bytes == model.bytes(offset, next),
                        "a wrong read"
                    );
                    model.promised = model.promised.max(next);
                });
                offset = next;
            }
        }
    }
}

fn with_model(model: &RefCell<Model>, log: &Log, change: impl FnOnce(&mut LogModel)) {
    change(
        model
            .borrow_mut()
            .logs
            .get_mut(&log.partition().topic)
            .unwrap(),
    );
}
