//! What replication asks of a log: a high watermark, cuts, restarts, and word of what it has lost.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future::zip;

use super::node::{Node, Setup};
use super::transaction_cases::Step::{Abort, Commit, Plain, Write};
use super::transaction_cases::{
    A, B, COMPACTED, FOLDER, HORIZON, SMALL_SEGMENTS, aborted, append, live, new_disk,
    record_offsets_after,
};
use super::verify::read_all;
use crate::runtime::sim::Simulation;
use crate::runtime::{disk, time};
use crate::storage::log::{Folder, Retention, compaction};
use crate::storage::{Directories, Log, LogName, Policy};
use crate::types::{KIB, Offset, Uuid};

const FIRST_SEGMENT: &str = "/a/t-0/00000000000000000000.log";

/// Like [`live`], but the log's high watermark is held.
fn follow(simulation: &Simulation, main: impl AsyncFnOnce(&Node, &Rc<Log>) + 'static) {
    simulation.run(async move {
        let node = Setup::default().start().await.unwrap();
        let log = &node.logs()[0];
        log.set_policy(SMALL_SEGMENTS);
        main(&node, log).await;
    });
}

fn commit(log: &Log, offset: i64) {
    log.limit_commits(Offset(offset), Offset(offset));
}

fn is_whole(simulation: &Simulation) -> bool {
    simulation.run(async { Setup::default().recover().await.unwrap().logs()[0].is_whole() })
}

#[test]
fn the_high_watermark_and_the_stable_offset_outlive_a_stop() {
    let simulation = new_disk();
    live(&simulation, SMALL_SEGMENTS, async |node, log| {
        commit(log, 2);
        append(node, log, &[Plain, Write(A), Plain, Commit(A), Plain]).await;
        log.limit_commits(Offset::NONE, Offset::NONE);
        assert_eq!(log.high_watermark(), Offset(2));
        node.stop().await;
    });
    follow(&simulation, async |_, log| {
        let marks = || {
            (
                log.high_watermark().0,
                log.stable_offset(log.high_watermark()).0,
            )
        };
        assert_eq!(marks(), (2, 1));
        commit(log, 3);
        assert_eq!(marks(), (3, 1));
        commit(log, 100);
        assert_eq!(marks(), (5, 5));
    });
}

#[test]
fn retention_stops_at_the_stable_offset() {
    let retention = Retention {
        ms: None,
        bytes: Some(0),
    };
    let policy = Policy {
        retention,
        ..SMALL_SEGMENTS
    };
    live(&new_disk(), policy, async |node, log| {
        commit(log, 0);
        let steps = [
            Plain,
            Plain,
            Plain,
            Plain,
            Write(A),
            Plain,
            Plain,
            Commit(A),
        ];
        append(node, log, &steps).await;
        for (high_watermark, start) in [(2, 0), (7, 3), (8, 8)] {
            commit(log, high_watermark);
            time::sleep(Duration::from_secs(400)).await;
            assert_eq!(log.start_offset(), Offset(start));
        }
    });
}

#[test]
fn a_marker_stays_until_every_replica_has_it() {
    live(&new_disk(), COMPACTED, async |node, log| {
        log.limit_commits(Offset::MAX, Offset(1));
        let steps = [Write(A), Abort(A), Write(A), Commit(A), Plain];
        append(node, log, &steps).await;
        record_offsets_after(log, HORIZON / 4).await;
        append(node, log, &[Plain]).await;
        assert_eq!(record_offsets_after(log, 2 * HORIZON).await, [1, 3, 5]);
        log.limit_commits(Offset::MAX, Offset(2));
        assert_eq!(record_offsets_after(log, HORIZON / 4).await, [3, 5]);
    });
}

#[test]
fn gaps_that_a_follower_allows_during_a_compaction_stay_allowed() {
    live(&new_disk(), COMPACTED, async |node, log| {
        append(node, log, &[Plain; 7]).await;
        log.checkpoint(KIB, 0).await.unwrap();
        log.settle().await.unwrap();
        let (store, now) = (node.store(log.name()), time::wall_clock());
        let plan = compaction::plan(log, now).await.unwrap().unwrap();
        let (compacted, allowed) = zip(
            compaction::compact(log, plan, KIB, now, &**store),
            store.allow_gaps(log, Offset(100)),
        )
        .await;
        compacted.and(allowed).unwrap();
        assert!(log.folder().replica.get().compacted_before > Offset(0));
        assert_eq!(log.gaps_before(), Offset(100));
    });
}

#[test]
fn a_cut_above_the_high_watermark_reads_nothing_old() {
    let simulation = new_disk();
    live(&simulation, SMALL_SEGMENTS, async |node, log| {
        append(node, log, &[Write(A), Plain, Plain, Plain]).await;
        node.stop().await;
    });
    for _ in 0..2 {
        follow(&simulation, async |node, log| {
            append(node, log, &[Write(B), Abort(B), Abort(A)]).await;
            node.stop().await;
        });
    }
    (simulation.disk()).damage(FIRST_SEGMENT.as_ref(), |bytes| bytes.fill(0));
    follow(&simulation, async |node, log| {
        let cut = node
            .store(log.name())
            .truncate(log, Offset(6))
            .await
            .unwrap();
        assert_eq!(
            (cut.high_watermark(), cut.end_offset()),
            (Offset(4), Offset(6))
        );
        assert_eq!(cut.producer(A).unwrap().transaction_start, Some(Offset(0)));
        assert_eq!(aborted(&cut, 4..6).await, [(4, 5)]);
        let again = node.store(log.name()).truncate(log, Offset(5)).await;
        assert!(again.is_err());
        assert!(log.is_deleted() && log.wait_durable(Offset(11)).await.is_err());
    });
}

#[test]
fn a_cut_into_the_compacted_part_ends_at_the_last_batch_that_is_left() {
    live(&new_disk(), COMPACTED, async |node, log| {
        append(node, log, &[Write(A), Commit(A), Plain, Plain, Plain]).await;
        assert_eq!(record_offsets_after(log, HORIZON / 4).await, [1, 4]);
        append(node, log, &[Plain]).await;
        assert_eq!(record_offsets_after(log, HORIZON / 4).await, [1, 5]);
        let cut = node
            .store(log.name())
            .truncate(log, Offset(4))
            .await
            .unwrap();
        assert_eq!(
            (cut.high_watermark(), cut.end_offset()),
            (Offset(2), Offset(2))
        );
        cut.set_policy(COMPACTED);
        cut.limit_commits(Offset::MAX, Offset::MAX);
        append(node, &cut, &[Plain, Plain]).await;
        assert_eq!(record_offsets_after(&cut, HORIZON / 4).await, [1, 3]);
    });
}

#[test]
fn a_cut_on_a_full_disk_fails_and_leaves_the_log() {
    let simulation = new_disk();
    let disk = simulation.disk().clone();
    live(&simulation, SMALL_SEGMENTS, async move |node, log| {
        let (store, batches) = (node.store(log.name()), append(node, log, &[Plain; 4]).await);
        disk.leave_free(Some(0));
        assert!(
            store
                .truncate(log, Offset(1))
                .await
                .err()
                .unwrap()
                .is_disk_full()
        );
        assert!(
            store
                .restart(log, Offset(9))
                .await
                .err()
                .unwrap()
                .is_disk_full()
        );
        disk.leave_free(None);
        let more = append(node, log, &[Plain]).await;
        assert_eq!(read_all(log).await, [batches, more].concat().concat());
    });
    simulation.disk().cut_power();
    follow(&simulation, async |_, log| {
        assert_eq!(log.end_offset(), Offset(5))
    });
}

#[test]
fn an_offline_log_is_not_whole_and_can_be_restarted() {
    for file in [FIRST_SEGMENT, "/a/t-0/replica"] {
        let simulation = new_disk();
        for _ in 0..2 {
            live(&simulation, SMALL_SEGMENTS, async |node, log| {
                append(node, log, &[Plain]).await;
            });
        }
        (simulation.disk()).damage(file.as_ref(), |bytes| bytes[20] ^= 1);
        assert!(!is_whole(&simulation));
        follow(&simulation, async |node, log| {
            let store = node.store(log.name());
            assert!(store.truncate(log, Offset(0)).await.is_err());
            let log = store.restart(log, Offset(1)).await.unwrap();
            assert_eq!(store.offline_count(), 0);
            append(node, &log, &[Write(A), Abort(A)]).await;
        });
        simulation.disk().cut_power();
        assert!(is_whole(&simulation));
        follow(&simulation, async |_, log| {
            assert_eq!(log.start_offset(), Offset(1));
            assert_eq!(aborted(log, 1..3).await, [(1, 2)]);
        });
    }
}

#[test]
fn a_log_that_has_no_folder_yet_can_be_restarted() {
    let simulation = new_disk();
    live(&simulation, SMALL_SEGMENTS, async |node, log| {
        node.store(log.name())
            .restart(log, Offset(7))
            .await
            .unwrap();
    });
    simulation.disk().cut_power();
    follow(&simulation, async |_, log| {
        assert_eq!(log.start_offset()..log.end_offset(), Offset(7)..Offset(7));
    });
}

#[test]
fn a_loss_by_repair_is_told_until_the_log_leads() {
    let simulation = new_disk();
    live(&simulation, SMALL_SEGMENTS, async |node, _| {
        node.stop().await
    });
    simulation.run(async {
        let name = LogName::parse("t-0").unwrap();
        let adopt = Folder::adopt(FOLDER.into(), name, Uuid([1; 16]), Offset(0), true);
        adopt.await.unwrap();
    });
    live(&simulation, SMALL_SEGMENTS, async |_, _| ());
    assert!(!is_whole(&simulation));
    live(&simulation, SMALL_SEGMENTS, async |node, log| {
        node.store(log.name()).accept_holes(log);
        node.stop().await;
    });
    assert!(is_whole(&simulation));
}

#[test]
fn a_log_whose_commit_log_is_given_up_is_not_whole() {
    let simulation = new_disk();
    live(&simulation, SMALL_SEGMENTS, async |node, log| {
        append(node, log, &[Plain]).await;
    });
    simulation.run(async {
        let file = Path::new("/a/commitlog/0/00000000000000000000");
        disk::remove(file).await.unwrap();
        let mut setup = Setup::default();
        setup.options.abandons_missing = true;
        assert!(!setup.recover().await.unwrap().logs()[0].is_whole());
    });
}

#[test]
fn a_run_without_a_stop_counts_as_aborted_even_if_its_abort_file_is_lost() {
    let simulation = new_disk();
    let was_aborted = || {
        let open = async { Directories::open(&Setup::default().config()).await };
        simulation.run(open).unwrap().was_aborted()
    };
    live(&simulation, SMALL_SEGMENTS, async |_, _| ());
    simulation.run(async { disk::remove("/a/abort".as_ref()).await.unwrap() });
    assert!(was_aborted());
    live(&simulation, SMALL_SEGMENTS, async |node, _| {
        node.stop().await
    });
    assert!(!was_aborted());
}
