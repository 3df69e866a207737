//! One test for each thing that recovery, or a read, can find on a disk.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use super::model::{BatchShape, Model};
use super::node::{Node, Setup};
use super::verify::read_all;
use crate::runtime::sim::Simulation;
use crate::runtime::{disk, time};
use crate::storage::log::{RelaxedFlush, SegmentPolicy};
use crate::storage::recovery::Report;
use crate::storage::{Directories, Log, LogName, Policy, ReadLimit};
use crate::types::{NodeId, Offset, ProducerId, Timestamp, Uuid};

const BATCH_BYTES: usize = 1000;
const SEGMENT: &str = "/a/t-0/00000000000000000000.log";
const SECOND_SEGMENT: &str = "/a/t-0/00000000000000000010.log";
const COMMIT_LOG: &str = "/a/commitlog/0/00000000000000000000";
const SEGMENTS: SegmentPolicy = SegmentPolicy {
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
        Self::on(Simulation::new(0), setup)
    }

    fn on(simulation: Simulation, setup: Setup) -> Self {
        let scenario = Self { simulation, setup };
        scenario.run(async |setup| setup.mount().await);
        scenario.simulation.disk().sync_everything();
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

    /// The log is offline at this start and the next, and its first segment stays as it was.
    fn goes_offline(&self) {
        let segment = || self.simulation.disk().contents(SEGMENT.as_ref()).ok();
        let before = segment();
        for _ in 0..2 {
            self.run(async |setup| {
                let node = setup.start().await.unwrap();
                assert!(node.logs()[0].is_offline());
                node.stop().await;
            });
        }
        assert_eq!(segment(), before);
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
            key_seed: None,
        };
        let batch = Model::default().make_batch(log.end_offset(), &shape);
        log.set_policy(Policy {
            segments: SEGMENTS,
            ..log.policy()
        });
        node.store(log.name())
            .append(log, batch, time::wall_clock());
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
    scenario.damage(SEGMENT, Vec::clear).goes_offline();
}

#[test]
fn a_torn_last_round_is_dropped() {
    Scenario::killed_after_rounds(3)
        .flip(COMMIT_LOG, 2 * 4096 + 500)
        .recovers(2);
}

#[test]
fn a_damaged_round_before_a_later_one_is_corruption() {
    for (position, reported) in [(4096 + 500, 4096 + 28), (4096 + 3, 4096)] {
        let scenario = Scenario::killed_after_rounds(3).flip(COMMIT_LOG, position);
        scenario.is_refused(&format!("{COMMIT_LOG} is damaged at byte {reported}"));
    }
}

#[test]
fn a_missing_commit_log_file_before_a_later_one_is_corruption() {
    let scenario = Scenario::killed_after_rounds(40).remove("/a/commitlog/0/00000000000000065536");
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
    scenario.goes_offline();
}

#[test]
fn bad_bytes_below_the_checkpoint_are_corruption() {
    let scenario = Scenario::killed_after_rounds(3)
        .live(async |_, _| ())
        .flip(SEGMENT, 2500);
    scenario.goes_offline();
}

#[test]
fn segments_that_end_before_the_checkpoint_are_corruption() {
    let shortened = Scenario::stopped_after(3).damage(SEGMENT, |bytes| bytes.truncate(2000));
    shortened.goes_offline();
    let headless = Scenario::stopped_after(12).remove(SECOND_SEGMENT);
    headless.goes_offline();
}

#[test]
fn a_gap_between_segments_is_corruption() {
    let scenario = Scenario::killed_after_direct_writes(22).remove(SECOND_SEGMENT);
    scenario.goes_offline();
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
fn a_wrong_index_of_the_active_segment_is_rebuilt_at_the_start() {
    let index = "/a/t-0/00000000000000000000.index";
    let scenario = Scenario::stopped_after(5).damage(index, |bytes| bytes.rotate_left(1));
    assert_eq!(scenario.recovers(5).rebuilt_logs, 1);
    assert_eq!(scenario.recovers(5).rebuilt_logs, 0);
}

#[test]
fn a_wrong_index_of_a_sealed_segment_is_rebuilt_when_it_is_used() {
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes.rotate_left(1),
        |bytes| bytes.fill(0),
        Vec::clear,
    ];
    for (extension, damage) in ["index", "timeindex"]
        .into_iter()
        .flat_map(|e| damages.map(|d| (e, d)))
    {
        let index = SEGMENT.replace("log", extension);
        Scenario::stopped_after(12)
            .damage(&index, damage)
            .live(async |_, log| {
                let limit = ReadLimit {
                    bytes: 0,
                    at_least_one: true,
                };
                for offset in (0..12).rev().map(Offset) {
                    let time = Timestamp(offset.0);
                    assert_eq!(log.find_time(time).await.unwrap(), Some((offset, time)));
                    assert_eq!(
                        log.read(offset, limit).await.unwrap().next_offset,
                        offset + 1
                    );
                }
            });
    }
}

/// Part of the power-loss histories, so that its syncs are among those that are left out in turn.
pub fn records_of_an_offline_log_outlive_the_commit_log(simulation: &Simulation) {
    let scenario = Scenario::on(simulation.clone(), Setup::default());
    let scenario = scenario.live(async |node, log| append(node, log, 3).await);
    let scenario = scenario
        .live(async |node, log| append(node, log, 2).await)
        .flip(SEGMENT, 1500);
    let scenario = scenario.live(async |_, log| assert!(log.is_offline()));
    scenario.simulation.disk().cut_power();
    scenario.flip(SEGMENT, 1500).recovers(5);
}

#[test]
fn relaxed_flushing_syncs_when_its_timer_is_due() {
    for (waited_ms, may_lose) in [(0, true), (150, false)] {
        let survivors = |seed| {
            let scenario = Scenario::on(Simulation::new(seed), Setup::default()).live(
                async move |node, log| {
                    let relaxed = RelaxedFlush {
                        records: i64::MAX,
                        interval: Some(Duration::from_millis(100)),
                    };
                    log.set_policy(Policy {
                        relaxed_flush: Some(relaxed),
                        ..log.policy()
                    });
                    append(node, log, 3).await;
                    time::sleep(Duration::from_millis(waited_ms)).await;
                },
            );
            scenario.simulation.disk().cut_power();
            scenario.run(async |setup| setup.start().await.unwrap().logs()[0].end_offset())
        };
        assert_eq!((0..10).map(survivors).any(|end| end < Offset(3)), may_lose);
    }
}

#[test]
fn a_damaged_replica_file_takes_its_log_offline() {
    let scenario = Scenario::killed_after_rounds(3).flip("/a/t-0/replica", 9);
    scenario.goes_offline();
    scenario.flip("/a/t-0/replica", 9).recovers(3);
}

#[test]
fn a_commit_log_without_its_files_is_refused_unless_it_is_abandoned() {
    let mut scenario = Scenario::killed_after_rounds(3).remove(COMMIT_LOG);
    scenario.is_refused("log.dirs.abandon.missing=true");
    scenario.setup.options.abandons_missing = true;
    scenario.recovers(0);
}

#[test]
fn an_interrupted_swap_is_finished_even_if_an_index_outlived_its_segment() {
    let scenario = Scenario::stopped_after(22);
    let second = scenario
        .simulation
        .disk()
        .contents(SECOND_SEGMENT.as_ref())
        .unwrap();
    let scenario = scenario
        .damage(SEGMENT, |bytes| bytes.extend(second))
        .remove(SECOND_SEGMENT);
    scenario
        .rename(
            SEGMENT,
            "/a/t-0/00000000000000000000.compacted-00000000000000000020",
        )
        .recovers(22);
}

#[test]
fn offsets_appended_after_an_adoption_are_checked() {
    let scenario = Scenario::stopped_after(3);
    scenario.run(async |_| {
        let (path, name) = ("/a/t-0".into(), LogName::parse("t-0").unwrap());
        crate::storage::log::Folder::adopt(path, name, Uuid([7; 16]), Offset(0), false)
            .await
            .unwrap();
    });
    let scenario = scenario.live(async |node, log| {
        append(node, log, 3).await;
        node.stop().await;
    });
    scenario
        .flip(SEGMENT, 4 * BATCH_BYTES + 7)
        .live(async |_, log| {
            let limit = ReadLimit {
                bytes: 1 << 20,
                at_least_one: true,
            };
            assert_eq!(
                log.read(Offset(0), limit).await.unwrap().next_offset,
                Offset(4)
            );
        });
}

#[test]
fn a_missing_sealed_segment_is_corruption() {
    Scenario::stopped_after(22)
        .remove(SECOND_SEGMENT)
        .goes_offline();
}

#[test]
fn a_missing_segment_is_never_read_past() {
    let scenario = Scenario::stopped_after(22).remove(SECOND_SEGMENT);
    let scenario = scenario
        .remove("/a/t-0/00000000000000000010.index")
        .remove("/a/t-0/00000000000000000010.timeindex");
    scenario.live(async |_, log| {
        let error = log
            .read(
                Offset(10),
                ReadLimit {
                    bytes: 1,
                    at_least_one: true,
                },
            )
            .await
            .unwrap_err();
        assert!(
            error.to_string().contains("offsets 10 to 19 are missing"),
            "{error}"
        );
    });
}

#[test]
fn a_vanished_folder_is_reported() {
    let scenario = Scenario::killed_after_rounds(1).rename("/a/t-0", "/a/elsewhere");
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

#[test]
fn without_room_for_producers_the_idle_ones_are_forgotten_after_a_quarter_of_an_hour() {
    let mut setup = Setup::default();
    setup.options.producer_bytes_max = 1;
    Scenario::new(setup).live(async |node, log| {
        append(node, log, 1).await;
        time::sleep(Duration::from_secs(14 * 60)).await;
        assert!(log.producer(ProducerId(0)).is_some());
        time::sleep(Duration::from_secs(2 * 60)).await;
        assert!(log.producer(ProducerId(0)).is_none());
    });
}
