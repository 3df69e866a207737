//! One test for each thing that recovery, or a read, can find on a disk.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use super::model::{BatchShape, Model};
use super::node::{Node, Setup};
use super::verify::read_all;
use crate::runtime::sim::Simulation;
use crate::runtime::{disk, time};
use crate::storage::recovery::Report;
use crate::storage::{Directories, Log, LogName, ReadLimit, SegmentPolicy};
use crate::types::{NodeId, Offset, ProducerId, Timestamp, Uuid};

const BATCH_BYTES: usize = 1000;
const SEGMENT: &str = "/a/t-0/00000000000000000000.log";
const SECOND_SEGMENT: &str = "/a/t-0/00000000000000000010.log";
const COMMIT_LOG: &str = "/a/commitlog/0/00000000000000000000";
const POLICY: SegmentPolicy = SegmentPolicy {
    segment_bytes: 10 * BATCH_BYTES as u64,
    segment_ms: i64::MAX,
    jitter_ms: 0,
    index_bytes: 1 << 20,
    index_interval_bytes: 0,
};

/// A disk with the log `t-0`, whose segments hold ten batches of one record.
struct Scenario {
    simulation: Simulation,
    setup: Setup,
}

impl Scenario {
    fn new(setup: Setup) -> Self {
        let scenario = Self {
            simulation: Simulation::new(0),
            setup,
        };
        scenario.run(async |setup| setup.mount().await);
        scenario
    }

    /// Killed with its batches only in the commit log, a round each.
    fn killed_after_rounds(batches: usize) -> Self {
        Self::new(Setup::default()).live(async move |node, log| append(node, log, batches).await)
    }

    /// Killed with its batches in the segments, and none below a checkpoint.
    fn killed_after_direct_writes(batches: usize) -> Self {
        let mut setup = Setup::default();
        setup.options.direct_bytes_min = 1;
        Self::new(setup).live(async move |node, log| append(node, log, batches).await)
    }

    fn stopped_after(batches: usize) -> Self {
        Self::new(Setup::default()).live(async move |node, log| {
            append(node, log, batches).await;
            node.stop().await;
        })
    }

    fn run<T: 'static>(&self, main: impl AsyncFnOnce(Setup) -> T + 'static) -> T {
        let setup = self.setup.clone();
        self.simulation.run(async move { main(setup).await })
    }

    fn live(self, main: impl AsyncFnOnce(&Node, &Rc<Log>) + 'static) -> Self {
        self.run(async |setup| {
            let node = setup.start().await.unwrap();
            let log = node.logs().pop().unwrap_or_else(|| create(&node));
            main(&node, &log).await;
        });
        self
    }

    fn damage(self, path: &str, change: impl FnOnce(&mut Vec<u8>)) -> Self {
        self.simulation.disk().damage(path.as_ref(), change);
        self
    }

    fn flip(self, path: &str, position: usize) -> Self {
        self.damage(path, |bytes| bytes[position] ^= 1)
    }

    fn remove(self, path: &'static str) -> Self {
        self.run(async move |_| disk::remove(path.as_ref()).await.unwrap());
        self
    }

    fn rename(self, from: &'static str, to: &'static str) -> Self {
        self.run(async move |_| disk::rename(from.as_ref(), to.as_ref()).await.unwrap());
        self
    }

    fn recovers(&self, batches: usize) -> Report {
        self.run(async move |setup| {
            let node = setup.start().await.unwrap();
            assert_eq!(read_all(&node.logs()[0]).await.len(), batches * BATCH_BYTES);
            node.report
        })
    }

    /// The start fails with `message`, again when retried, and leaves the first segment as it was.
    fn is_refused(&self, message: &str) {
        let segment = || self.simulation.disk().contents(SEGMENT.as_ref()).ok();
        let before = segment();
        for _ in 0..2 {
            let error = self.run(async |setup| setup.start().await.err().unwrap().to_string());
            assert!(error.contains(message), "{error}");
        }
        assert_eq!(segment(), before);
    }
}

fn create(node: &Node) -> Rc<Log> {
    let name = LogName::parse("t-0").unwrap();
    node.store(&name)
        .create(name, Uuid::generate(crate::runtime::random))
}

async fn append(node: &Node, log: &Rc<Log>, batches: usize) {
    for _ in 0..batches {
        let shape = BatchShape {
            records: 1,
            value_bytes: BATCH_BYTES - 70,
            timestamp: Timestamp(log.end_offset().0),
            producer: Some(ProducerId(0)),
        };
        let batch = Model::default().make_batch(log.end_offset(), &shape);
        node.store(log.name())
            .append(log, batch, &POLICY, time::wall_clock());
        log.wait_durable(log.end_offset()).await.unwrap();
    }
}

#[test]
fn entries_that_are_only_in_the_commit_log_are_replayed_with_their_rolls() {
    let scenario = Scenario::killed_after_rounds(12);
    assert_eq!(
        scenario.recovers(12).replayed_bytes,
        12 * BATCH_BYTES as u64
    );
    assert!(
        scenario
            .simulation
            .disk()
            .contents(SECOND_SEGMENT.as_ref())
            .is_ok()
    );
    assert_eq!(scenario.recovers(12).replayed_bytes, 0);
}

#[test]
fn entries_that_are_in_their_segment_are_skipped() {
    let mut setup = Setup::default();
    setup.options.write_behind_bytes = 1;
    let scenario = Scenario::new(setup).live(async |node, log| {
        append(node, log, 3).await;
        time::sleep(Duration::from_secs(1)).await;
    });
    assert_eq!(scenario.recovers(3).replayed_bytes, 0);
}

#[test]
fn entries_of_a_deleted_log_never_reach_its_successor() {
    let scenario = Scenario::new(Setup::default()).live(async |node, log| {
        append(node, log, 3).await;
        node.store(log.name()).delete(log);
        append(node, &create(node), 1).await;
    });
    scenario.recovers(1);
}

#[test]
fn an_entry_past_the_end_of_its_log_is_corruption() {
    let mut setup = Setup::default();
    setup.options.direct_bytes_min = 2 * BATCH_BYTES;
    let scenario = Scenario::new(setup).live(async |node, log| {
        futures_util::join!(append(node, log, 1), append(node, log, 1));
        append(node, log, 1).await;
    });
    scenario
        .damage(SEGMENT, Vec::clear)
        .is_refused("ends at offset 0, and was synced up to 2");
}

#[test]
fn a_torn_last_round_is_dropped() {
    Scenario::killed_after_rounds(3)
        .flip(COMMIT_LOG, 2 * 4096 + 500)
        .recovers(2);
}

#[test]
fn a_damaged_round_before_a_later_one_is_corruption() {
    for (position, reported) in [(4096 + 500, 4096 + 20), (4096 + 3, 4096)] {
        let scenario = Scenario::killed_after_rounds(3).flip(COMMIT_LOG, position);
        scenario.is_refused(&format!("{COMMIT_LOG} is damaged at byte {reported}"));
    }
}

#[test]
fn a_missing_commit_log_file_before_a_later_one_is_corruption() {
    let scenario = Scenario::killed_after_rounds(20).remove(COMMIT_LOG);
    scenario.is_refused("a round that had been synced is missing");
}

#[test]
fn a_missing_commit_log_is_refused() {
    let scenario = Scenario::killed_after_rounds(1).rename("/a/commitlog", "/a/elsewhere");
    scenario.is_refused("cannot list /a/commitlog/0");
}

#[test]
fn a_missing_or_damaged_checkpoint_is_refused() {
    Scenario::killed_after_rounds(1)
        .remove("/a/checkpoint")
        .is_refused("it is missing");
    Scenario::killed_after_rounds(1)
        .flip("/a/checkpoint", 9)
        .is_refused("checksum is wrong");
}

#[test]
fn a_torn_tail_is_cut() {
    let scenario = Scenario::killed_after_direct_writes(3).flip(SEGMENT, 2500);
    assert_eq!(scenario.recovers(2).torn_tails, 1);
}

#[test]
fn bad_bytes_in_a_sealed_segment_are_corruption() {
    let scenario = Scenario::killed_after_direct_writes(12).flip(SEGMENT, 2500);
    scenario.is_refused(&format!("{SEGMENT} is damaged at byte 2000"));
}

#[test]
fn bad_bytes_below_the_checkpoint_are_corruption() {
    let scenario = Scenario::killed_after_rounds(3)
        .live(async |_, _| ())
        .flip(SEGMENT, 2500);
    scenario.is_refused(&format!("{SEGMENT} is damaged at byte 2000"));
}

#[test]
fn segments_that_end_before_the_checkpoint_are_corruption() {
    let shortened = Scenario::stopped_after(3).damage(SEGMENT, |bytes| bytes.truncate(2000));
    shortened.is_refused("ends at offset 2, and was synced up to 3");
    let headless = Scenario::stopped_after(12).remove(SECOND_SEGMENT);
    headless.is_refused("ends at offset 10, and was synced up to 12");
}

#[test]
fn a_gap_between_segments_is_corruption() {
    let scenario = Scenario::killed_after_direct_writes(22).remove(SECOND_SEGMENT);
    scenario.is_refused("the segments before it end at offset 10");
}

#[test]
fn missing_derived_files_are_rebuilt() {
    for file in [
        "/a/t-0/00000000000000000000.index",
        "/a/t-0/00000000000000000010.timeindex",
        "/a/t-0/00000000000000000012.snapshot",
        "/a/t-0/leader-epoch-checkpoint",
    ] {
        let stopped = Scenario::stopped_after(12);
        let before = stopped.simulation.disk().contents(file.as_ref()).unwrap();
        let scenario = stopped.remove(file);
        assert_eq!(scenario.recovers(12).rebuilt_logs, 1);
        assert!(!before.is_empty() && scenario.simulation.disk().contents(file.as_ref()).is_ok());
        assert_eq!(scenario.recovers(12).rebuilt_logs, 0);
    }
}

#[test]
fn a_read_stops_before_damage_and_then_reports_it() {
    // In the records, and in the offset, which the checksum does not cover.
    for position in [2500, 2007] {
        Scenario::stopped_after(5)
            .flip(SEGMENT, position)
            .live(async |_, log| {
                let limit = ReadLimit {
                    bytes: 1 << 20,
                    at_least_one: true,
                };
                assert_eq!(
                    log.read(Offset(0), limit).await.unwrap().next_offset,
                    Offset(2)
                );
                let error = log.read(Offset(2), limit).await.unwrap_err().to_string();
                assert!(error.contains("damaged at byte 2000"), "{error}");
                assert_eq!(
                    log.read(Offset(3), limit).await.unwrap().next_offset,
                    Offset(5)
                );
            });
    }
}

#[test]
fn a_wrong_offset_index_costs_only_time() {
    let index = "/a/t-0/00000000000000000000.index";
    let scenario = Scenario::stopped_after(5).damage(index, |bytes| bytes.rotate_left(1));
    scenario.live(async |_, log| {
        let limit = ReadLimit {
            bytes: 0,
            at_least_one: true,
        };
        for offset in (0..5).rev().map(Offset) {
            assert_eq!(
                log.read(offset, limit).await.unwrap().next_offset,
                offset + 1
            );
        }
    });
}

#[test]
fn a_vanished_folder_is_reported() {
    let scenario = Scenario::stopped_after(1).rename("/a/t-0", "/a/elsewhere");
    let vanished = scenario.run(async |setup| setup.recover().await.unwrap().vanished_partitions());
    assert_eq!(vanished.len(), 1);
}

#[test]
fn a_folder_without_a_replica_file_is_refused() {
    Scenario::stopped_after(1)
        .remove("/a/t-0/replica")
        .is_refused("has no replica file");
}

#[test]
fn a_folder_renamed_into_another_shards_part_is_refused() {
    let setup = Setup {
        shard_count: 2,
        ..Setup::default()
    };
    let scenario = Scenario::new(setup).live(async |node, log| append(node, log, 1).await);
    scenario
        .rename("/a/t-0", "/a/t-1")
        .is_refused("give it its old name");
}

#[test]
fn directories_must_be_this_nodes_and_all_there() {
    let setup = Setup {
        directories: vec!["/a", "/b"],
        ..Setup::default()
    };
    let scenario = Scenario::new(setup).live(async |node, _| node.stop().await);
    let open = |change: fn(&mut crate::config::Config)| {
        scenario.run(async move |setup| {
            let mut config = setup.config();
            change(&mut config);
            Directories::open(&config)
                .await
                .err()
                .map(|error| error.to_string())
                .unwrap_or_default()
        })
    };
    assert!(open(|config| config.node_id = NodeId(2)).contains("belongs to node 1, not 2"));
    assert!(open(|config| config.cluster_id = Some(Uuid([1; 16]))).contains("belongs to cluster"));
    assert!(open(|config| config.log_dirs.reverse()).contains("name it first"));
    assert!(open(|config| config.log_dirs[1] = "/a".into()).contains("names it twice"));
    assert!(open(|config| config.log_dirs.truncate(1)).contains("is missing"));
    let abandon = |config: &mut crate::config::Config| {
        config.log_dirs.truncate(1);
        config.log_dirs_abandon_missing = true;
    };
    assert_eq!(open(abandon), "");
    assert_eq!(open(|config| config.log_dirs.truncate(1)), "");
}

#[test]
fn kafkas_directory_and_a_newer_one_are_refused_untouched() {
    for (meta, message) in [
        ("version=1\nnode.id=1\n", "belongs to Kafka"),
        (
            "corelane.version=2\n",
            "version 2 of the data directory format",
        ),
    ] {
        let scenario = Scenario::new(Setup::default());
        let path = Path::new("/a/meta.properties");
        scenario.run(async move |_| disk::replace_file(path, meta.into()).await.unwrap());
        scenario.is_refused(message);
        assert_eq!(
            scenario.run(async |_| disk::list("/a".as_ref()).await.unwrap().len()),
            1
        );
    }
}

#[test]
fn idle_logs_give_back_their_memory_and_forget_old_producers() {
    let mut setup = Setup::default();
    setup.options.checkpoint_interval = Duration::from_secs(1);
    setup.options.producer_expiry = Duration::from_secs(60);
    Scenario::new(setup).live(async |node, log| {
        append(node, log, 3).await;
        read_all(log).await;
        time::sleep(Duration::from_secs(2)).await;
        assert!(log.tail().unwritten_bytes() == 0 && log.tail().cached_bytes() > 0);
        time::sleep(Duration::from_secs(20)).await;
        assert!(log.tail().cached_bytes() == 0 && log.producer(ProducerId(0)).is_some());
        time::sleep(Duration::from_secs(60)).await;
        assert!(log.producer(ProducerId(0)).is_none());
    });
}
