//! Kills the process or cuts the power at any disk operation, in recovery and in a stop too, several
//! times over, and checks after each that everything acknowledged is there, in order, once.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;

use super::model::Model;
use super::node::Setup;
use super::workload::{Traffic, Workload};
use super::{aimed, annex_cases, index_cases, recovery_cases, verify};
use crate::runtime::disk::SyncSite;
use crate::runtime::sim::{SimulatedDisk, Simulation};
use crate::storage::StoreOptions;
use crate::storage::options::IndexOptions;
use crate::types::KIB;
use crate::types::seed::for_each_seed;

/// How long the search for a history that needs a given sync may go on.
const SEEDS_PER_SYNC_MAX: u64 = 10_000;
/// Tried first, since they need syncs that few histories do. After a change to storage they may
/// not, which only slows the test down: it prints the seeds to put here.
const TELLING_SEEDS: &[u64] = &[25, 35, 38, 56, 62, 86, 105, 111, 117, 181, 398];

#[test]
fn nothing_acknowledged_is_lost() {
    for_each_seed(300, |seed| run_history(&Simulation::new(seed), seed));
}

/// Shows both that the test above can see a missing sync, and that storage has none to spare.
#[test]
fn leaving_out_any_one_sync_is_noticed() {
    let mut sites = BTreeSet::new();
    for seed in 0..100 {
        let simulation = Simulation::new(seed);
        run_history(&simulation, seed);
        sites.extend(simulation.disk().sync_sites());
    }
    let lines: BTreeSet<_> = sites.iter().map(|site| site.caller).collect();
    assert_eq!(
        lines.len(),
        count_syncs_in_source("src/storage".as_ref()),
        "{lines:#?}"
    );

    let mut unnoticed = Vec::from_iter(sites);
    let first = (0..20).chain(TELLING_SEEDS.iter().copied());
    let aimed = (20..200).filter(|seed| seed % 20 >= 16);
    for seed in first.chain(aimed).chain(20..SEEDS_PER_SYNC_MAX) {
        // Most histories need none of the rare syncs, which one run shows for all of them.
        let Some(reached) = failure_without(&unnoticed, seed) else {
            continue;
        };
        assert!(failure_without(&[], seed).is_none(), "seed {seed} fails");
        unnoticed.retain(|&site| {
            let is_needed = reached.contains(&site) && failure_without(&[site], seed).is_some();
            if is_needed {
                let kind = if site.of_folder { "folder" } else { "file" };
                println!("seed {seed} needs the {kind} sync at {}", site.caller);
            }
            !is_needed
        });
        if unnoticed.is_empty() {
            return;
        }
    }
    panic!("{unnoticed:#?}");
}

/// If the history fails without the `skipped` syncs, all that it had asked for by then.
fn failure_without(skipped: &[SyncSite], seed: u64) -> Option<BTreeSet<SyncSite>> {
    let simulation = Simulation::new(seed);
    let disk = simulation.disk().clone();
    skipped.iter().for_each(|&site| disk.skip_syncs_at(site));
    let outcome = catch_unwind(AssertUnwindSafe(|| run_history(&simulation, seed)));
    outcome.is_err().then(|| disk.sync_sites())
}

/// So that a sync which no history reaches cannot escape the test.
fn count_syncs_in_source(path: &std::path::Path) -> usize {
    if let Ok(entries) = path.read_dir() {
        let paths = entries.map(|entry| entry.unwrap().path());
        return paths
            .filter(|path| !path.ends_with("tests") && !path.ends_with("inspect"))
            .map(|p| count_syncs_in_source(&p))
            .sum();
    }
    let source = std::fs::read_to_string(path).unwrap();
    let calls = [
        "file.sync()",
        "?.sync()",
        ".write_through(",
        "disk::sync_",
        "disk::write_synced(",
        "disk::truncate_synced(",
        "disk::replace_file(",
    ];
    calls.iter().map(|call| source.matches(call).count()).sum()
}

/// Several lives of the broker on one disk.
fn run_history(simulation: &Simulation, seed: u64) {
    let mut rng = Rng::with_seed(seed);
    match seed % 20 {
        15 => {
            index_cases::cut_records_are_replaced(simulation);
            return annex_cases::written_files_outlast_a_power_cut(simulation);
        }
        16 => return aimed::cuts_are_cut_short(simulation, rng),
        17 => return aimed::first_starts_are_cut_short(simulation),
        18 => return aimed::cleanups_are_cut_short(simulation, rng),
        19 => return recovery_cases::records_of_an_offline_log_outlive_the_commit_log(simulation),
        _ => {}
    }
    let traffic = Traffic::random(&mut rng);
    let directories = ["/a", "/b"][..rng.usize(1..=2)].to_vec();
    let model = Rc::new(RefCell::new(Model {
        has_labels: (8..15).contains(&(seed % 20)),
        ..Model::default()
    }));
    let new_setup = |rng: &mut Rng| Setup {
        directories: directories.clone(),
        side_disk: (seed % 5 == 4).then_some("/side"),
        shard_count: rng.usize(1..=3),
        options: random_options(rng),
    };
    let setup = new_setup(&mut rng);
    let mount = setup.clone();
    simulation.run(async move { mount.mount().await });
    simulation.disk().sync_everything();
    // The first start makes the folders that all else is in.
    if rng.bool() {
        simulation.run_for(
            rng.u64(..120),
            async move { drop(setup.start().await.unwrap()) },
        );
        simulation.disk().cut_power();
    }

    for _ in 0..rng.usize(3..9) {
        // Early crashes fall into recovery; the longest lives reach their clean stop.
        let steps_max = [90, 300, 800, 2000, 3000, 30_000][rng.usize(..6)];
        let life = live(
            new_setup(&mut rng),
            model.clone(),
            traffic,
            simulation.disk().clone(),
            rng.fork(),
        );
        simulation.run_for(rng.u64(..steps_max), life);
        simulation.disk().leave_free(None);
        if rng.u32(..3) > 0 {
            simulation.disk().cut_power();
            model.borrow_mut().cut_power();
        }
    }
    let setup = new_setup(&mut rng);
    let folders = simulation.run(async move {
        let node = setup.start().await.unwrap();
        verify::adopt_recovered(&node, &mut model.borrow_mut());
        verify::read_back(&node, &model, &mut rng).await;
        node.stop().await;
        let mut folders = Vec::new();
        for log in node.logs() {
            let (path, id) = (log.folder().path.clone(), log.partition().topic);
            folders.push((path, verify::read_all(&log).await, id.to_string()));
        }
        folders
    });
    simulation.disk().cut_power();
    simulation.run(async move {
        for (folder, bytes, topic_id) in folders {
            verify::check_folder(&folder, &bytes, &topic_id).await;
        }
    });
}

async fn live(
    setup: Setup,
    model: Rc<RefCell<Model>>,
    traffic: Traffic,
    disk: Rc<SimulatedDisk>,
    mut rng: Rng,
) {
    let node = Rc::new(setup.start().await.unwrap());
    verify::adopt_recovered(&node, &mut model.borrow_mut());
    if rng.u32(..3) == 0 {
        verify::read_back(&node, &model, &mut rng).await;
    }
    model.borrow_mut().stopped_cleanly = false;
    model.borrow_mut().epoch.0 += 1;
    let actions = rng.usize(..150);
    let workload = Workload {
        node: node.clone(),
        model: model.clone(),
        traffic,
        disk,
        rng,
    };
    workload.run(actions).await;
    node.stop().await;
    model.borrow_mut().stopped_cleanly = true;
}

/// Small enough that a short life reuses commit log files, checkpoints, runs short of memory and
/// takes both write paths.
fn random_options(rng: &mut Rng) -> StoreOptions {
    let mut pick = |choices: [usize; 3]| choices[rng.usize(..3)];
    let commit_file_bytes = pick([16, 32, 64]) * KIB;
    let options = StoreOptions {
        commit_file_bytes: commit_file_bytes as u64,
        commit_log_bytes: (commit_file_bytes * pick([2, 3, 8])) as u64,
        round_bytes_max: pick([1, 8, 16]) * KIB,
        round_interval: Duration::from_micros(pick([0, 500, 2000]) as u64),
        direct_bytes_min: pick([1, 3 * KIB, 16 * KIB]),
        write_behind_bytes: pick([1, 6, 1000]) * KIB,
        checkpoint_interval: Duration::from_millis(pick([20, 2000, 60_000]) as u64),
        rescan_bytes_max: pick([1, 8 * KIB, 1000 * KIB]) as u64,
        unwritten_bytes_max: pick([8, 40, 1000]) * KIB,
        cache_bytes_max: pick([0, 16, 1000]) * KIB,
        open_files_max: pick([1, 3, 100]),
        producer_expiry: Duration::from_secs(86_400),
        producer_bytes_max: usize::MAX,
        retention_interval: Duration::from_millis(pick([100, 1000, 60_000]) as u64),
        compaction_backoff: Some(Duration::from_millis(pick([100, 1000, 60_000]) as u64)),
        abandons_missing: false,
        key_map_bytes: pick([150, 400, KIB]),
        indexes: index_cases::SMALL_RUNS,
    };
    let mut rng = rng.clone();
    let indexes = IndexOptions {
        memory_bytes: [200, 1000 * KIB][rng.usize(..2)],
        run_entries: [1, 6, 100][rng.usize(..3)],
        run_batch_bytes: [1, 4 * KIB][rng.usize(..2)],
        gap_bytes: [0, 0, 600][rng.usize(..3)],
        ..options.indexes
    };
    StoreOptions { indexes, ..options }
}
