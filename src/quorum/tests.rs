//! The quorum on a disk that loses power, is damaged or refuses a write; and once on a real one.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future::{block_on, zip};
use futures_util::future::join_all;

use super::*;
use crate::controller::{
    AllocateProducerIds, Command, CreateTopics, DeleteTopics, NewTopic, ProducerIdBlock,
    RegisterBroker, TopicRef,
};
use crate::metadata::{Broker, Record};
use crate::runtime::sim::Simulation;
use crate::runtime::{Executor, disk, time};
use crate::types::seed::for_each_seed;
use crate::types::{Incarnation, NodeId, ProducerId, TopicId, Uuid};

const STATE: &str = "/metadata/state";
/// The first is the empty log of a node that has yet to found or find its quorum.
const FIRST_LOG: &str = "/metadata/00000000000000000002.log";

fn registration() -> RegisterBroker {
    let broker = Broker {
        id: NodeId(1),
        incarnation: Incarnation(runtime::random()),
        ..Broker::default()
    };
    RegisterBroker { broker }
}

fn creation(topic: NewTopic) -> CreateTopics {
    CreateTopics {
        topics: vec![topic],
        validate_only: false,
    }
}

fn identity() -> Identity {
    Identity {
        incarnation: Incarnation(runtime::random()),
        cluster_id: Uuid::ZERO,
        has_records: false,
    }
}

async fn open(snapshot_interval_bytes: u64) -> Result<Quorum, QuorumError> {
    let config = Config {
        metadata_log_max_record_bytes_between_snapshots: snapshot_interval_bytes,
        ..Config::default()
    };
    Quorum::open(Path::new("/"), Arc::new(config), identity()).await
}

/// Registers a broker and creates the topics, a round for each.
async fn create(quorum: Quorum, names: &[&str]) {
    let handle = quorum.handle();
    let client = async move {
        handle.submit(registration()).await.unwrap();
        for &name in names {
            let results = handle.submit(creation(NewTopic::named(name))).await;
            results.unwrap().remove(0).unwrap();
        }
    };
    zip(quorum.run(Network::default(), async |_| ()), client).await;
}

fn names(image: &Image) -> Vec<&str> {
    image.topics().map(|topic| topic.name.as_str()).collect()
}

/// What the quorum has told the outside, over all its lives.
#[derive(Default)]
struct Told {
    published: Image,
    /// Answered as created, and not asked to be deleted since.
    alive: BTreeMap<String, TopicId>,
    deleted: BTreeSet<TopicId>,
    first_producer_ids: BTreeSet<ProducerId>,
}

impl Told {
    fn check(&self, image: &Image) {
        assert!(image.version() >= self.published.version());
        for (name, &id) in &self.alive {
            assert_eq!(image.topic_by_name(name).map(|topic| topic.id), Some(id));
        }
        assert!(
            self.deleted
                .iter()
                .all(|&id| image.topic_by_id(id).is_none())
        );
        assert!(self.first_producer_ids.last() < Some(&image.next_producer_id()));
    }
}

/// Gives random commands about topics of its own.
async fn client(handle: QuorumHandle, told: Rc<RefCell<Told>>, number: usize) {
    let mut rng = Rng::with_seed(runtime::random());
    for _ in 0..5 {
        time::sleep(Duration::from_micros(rng.u64(..2000))).await;
        let name = format!("{number}-{}", rng.u8(..3));
        match rng.u8(..4) {
            0 => {
                let first = handle.submit(AllocateProducerIds {}).await.unwrap();
                assert!(told.borrow_mut().first_producer_ids.insert(first));
            }
            1 => {
                told.borrow_mut().alive.remove(&name);
                let results = handle
                    .submit(DeleteTopics {
                        topics: vec![TopicRef::Name(name)],
                    })
                    .await
                    .unwrap();
                told.borrow_mut()
                    .deleted
                    .extend(results.iter().flatten().map(|topic| topic.id));
            }
            _ => {
                let topic = NewTopic {
                    num_partitions: rng.i32(1..60),
                    ..NewTopic::named(&name)
                };
                if let Ok(topic) = &handle.submit(creation(topic)).await.unwrap()[0] {
                    told.borrow_mut().alive.insert(name, topic.id);
                }
            }
        }
        // Whatever is answered has been published.
        told.borrow().check(&told.borrow().published);
    }
}

async fn life(told: Rc<RefCell<Told>>, snapshot_interval_bytes: u64) {
    let quorum = open(snapshot_interval_bytes).await.unwrap();
    told.borrow().check(&quorum.image());
    let (handle, before) = (quorum.handle(), told.borrow().published.clone());
    let publishing = told.clone();
    let running = runtime::spawn(quorum.run(Network::default(), async move |image| {
        time::sleep(Duration::from_micros(100)).await;
        publishing.borrow().check(&image);
        publishing.borrow_mut().published = image;
    }));

    handle.submit(registration()).await.unwrap();
    for old in before.topics() {
        if let Some(new) = told.borrow().published.topic_by_id(old.id) {
            assert!(new.partitions[0].leader_epoch > old.partitions[0].leader_epoch);
        }
    }
    join_all((0..3).map(|number| runtime::spawn(client(handle.clone(), told.clone(), number))))
        .await;
    handle.stop();
    running.await;
    assert_eq!(
        disk::list(Path::new("/metadata")).await.unwrap().len(),
        2,
        "a state and one log"
    );
}

/// Ends several lives at random points, while they recover too, by a kill or a power cut.
fn crash_repeatedly(machine: &Simulation, seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let told = Rc::<RefCell<Told>>::default();
    let snapshot_interval_bytes = rng.choice([1, 2000, u64::MAX]).unwrap();
    for _ in 0..8 {
        let steps = rng.u64(1..400) >> rng.u32(..3);
        machine.run_for(steps, life(told.clone(), snapshot_interval_bytes));
        if rng.bool() {
            machine.disk().cut_power();
        }
    }
    machine.run(life(told, snapshot_interval_bytes));
}

/// Cuts the power during the very first start, which random lives seldom hit.
fn crash_at_first_start(machine: &Simulation, seed: u64) {
    machine.run_for(seed % 50, open(u64::MAX));
    machine.disk().cut_power();
    machine.run(open(u64::MAX)).unwrap();
}

#[test]
fn a_first_start_may_be_interrupted_anywhere() {
    for_each_seed(500, |seed| {
        crash_at_first_start(&Simulation::new(seed), seed)
    });
}

#[test]
fn every_answered_command_survives_crashes() {
    for_each_seed(200, |seed| crash_repeatedly(&Simulation::new(seed), seed));
}

#[test]
fn every_sync_is_needed() {
    let survey = Simulation::new(0);
    crash_repeatedly(&survey, 0);
    let sites = survey.disk().sync_sites();
    assert!(!sites.is_empty());
    for site in sites {
        let fails = |crash: fn(&Simulation, u64), seed| {
            let machine = Simulation::new(seed);
            machine.disk().skip_syncs_at(site);
            catch_unwind(AssertUnwindSafe(|| crash(&machine, seed))).is_err()
        };
        let is_needed = (0..2000).any(|seed| fails(crash_at_first_start, seed))
            || (0..200).any(|seed| fails(crash_repeatedly, seed));
        assert!(is_needed, "nothing is lost without {site:?}");
    }
}

#[test]
fn commands_that_wait_together_are_committed_together() {
    Simulation::new(0).run(async {
        let quorum = open(u64::MAX).await.unwrap();
        let handle = quorum.handle();
        let clients = async {
            let blocks = join_all((0..20).map(|_| handle.submit(AllocateProducerIds {})));
            // Commands given before the stop are still served.
            let (blocks, ()) = zip(blocks, async { handle.stop() }).await;
            assert!(
                blocks
                    .into_iter()
                    .flatten()
                    .flat_map(ProducerIdBlock::starting_at)
                    .eq((0..20_000).map(ProducerId))
            );
            assert_eq!(
                handle.submit(AllocateProducerIds {}).await,
                Err(CommandError::Stopped)
            );
        };
        let mut rounds = 0;
        zip(
            clients,
            quorum.run(Network::default(), async |_| rounds += 1),
        )
        .await;
        assert!(rounds <= 2, "{rounds}");
    });
}

#[test]
fn damage_to_any_synced_byte_is_reported_and_left_in_place() {
    let machine = Simulation::new(0);
    machine.run(async { create(open(u64::MAX).await.unwrap(), &["a", "b"]).await });
    for path in [STATE, FIRST_LOG].map(Path::new) {
        let sound = machine.disk().contents(path).unwrap();
        for at in 0..sound.len() {
            let mut flipped = sound.clone();
            flipped[at] ^= 0x40;
            for damaged in [flipped, sound[..at].to_vec()] {
                machine
                    .disk()
                    .damage(path, |bytes| bytes.clone_from(&damaged));
                let error = machine.run(open(u64::MAX)).err();
                assert!(
                    matches!(&error, Some(QuorumError::Damaged { path: bad, .. }) if bad == path)
                );
                assert_eq!(machine.disk().contents(path).unwrap(), damaged);
            }
        }
        machine.run(disk::remove(path)).unwrap();
        assert!(matches!(
            machine.run(open(u64::MAX)),
            Err(QuorumError::Damaged { .. })
        ));
        machine
            .run(disk::write_synced(path, 0, sound.into()))
            .unwrap();
    }

    machine
        .disk()
        .damage(Path::new(FIRST_LOG), |bytes| bytes.extend([0xab; 5000]));
    assert_eq!(
        names(&machine.run(open(u64::MAX)).unwrap().image()),
        ["a", "b"]
    );
    assert!(machine.disk().contents(Path::new(FIRST_LOG)).unwrap().len() < 5000);
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let machine = Simulation::new(0);
    machine.run(open(u64::MAX)).unwrap();
    machine.disk().damage(Path::new(STATE), |frame| {
        frame[13] = 2;
        let checksum = crc32fast::hash(&frame[4..]);
        frame[..4].copy_from_slice(&checksum.to_be_bytes());
    });
    let error = machine.run(open(u64::MAX)).err().unwrap().to_string();
    assert!(error.contains("format 2, from a newer release"), "{error}");
}

#[test]
fn a_node_goes_on_after_the_disk_refuses_a_write() {
    let machine = Simulation::new(0);
    let committed = machine.run(async {
        let mut quorum = open(u64::MAX).await.unwrap();
        quorum
            .commit(&[Record::NextProducerId(ProducerId(10))])
            .await
            .unwrap();
        let node = &mut quorum.participant;
        for _ in 0..2 {
            node.submit(AllocateProducerIds {}.encode());
            assert!(node.take_write().is_some());
            node.write_refused(quorum.store.read_log().await.unwrap());
            assert_eq!(node.take_results()[0].1, Err(CommandError::DiskFull));
            assert_eq!(node.image().next_producer_id(), ProducerId(10));
        }
        node.submit(AllocateProducerIds {}.encode());
        quorum.save().await.unwrap();
        quorum.image()
    });
    assert_eq!(committed.next_producer_id(), ProducerId(1010));
    let reopened = machine.run(open(u64::MAX)).unwrap().image();
    assert_eq!(reopened.to_records(), committed.to_records());
}

#[test]
fn another_thread_commands_a_quorum_on_a_real_disk() {
    let directory = tempfile::tempdir().unwrap();
    let executor = Executor::start("quorum-test", None).unwrap();
    for (name, found) in [("a", &[][..]), ("b", &["a"]), ("c", &["a", "b"])] {
        let (sender, receiver) = futures_channel::oneshot::channel();
        let path = directory.path().to_owned();
        let running = executor.call(|| async move {
            let config = Config {
                metadata_log_max_record_bytes_between_snapshots: 100,
                ..Config::default()
            };
            let quorum = Quorum::open(&path, Arc::new(config), identity())
                .await
                .unwrap();
            assert!(sender.send((quorum.handle(), quorum.image())).is_ok());
            quorum.run(Network::default(), async |_| ()).await;
        });
        block_on(async {
            let (handle, image) = receiver.await.unwrap();
            assert_eq!(names(&image), found);
            handle.submit(registration()).await.unwrap();
            handle
                .submit(creation(NewTopic::named(name)))
                .await
                .unwrap();
            handle.stop();
            running.await;
        });
    }
}
