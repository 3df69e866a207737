//! Clients of both protocols share a group through stalls, lost answers, crashes, a log that refuses
//! writes, and changes to the topics.

use std::time::{Duration, Instant};

use fastrand::Rng;

use super::clients::{self, Client, Kind};
use super::*;
use crate::coordinator::group::Record;
use crate::coordinator::{Machine, Origin};
use crate::partition::PartitionError;
use crate::record::Records;
use crate::types::seed::for_each_seed;
use crate::types::{Offset, PartitionId};

const TICK: Duration = Duration::from_millis(400);
const TOPICS: [&str; 3] = ["a", "b", "c"];

struct World {
    bench: Bench,
    random: Rng,
    /// A place for each instance id.
    clients: [Option<Client>; 5],
    stalled_until: [Instant; 5],
}

impl World {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let policy = random.choice(["bidirectional", "bidirectional", "upgrade"]);
        let settings = [
            "group.consumer.session.timeout.ms=10000",
            "group.initial.rebalance.delay.ms=500",
            &format!("group.consumer.migration.policy={}", policy.unwrap()),
        ];
        let mut bench = bench(seed, &settings);
        put_topic(&mut bench, "a", 7);
        put_topic(&mut bench, "b", 4);
        Self {
            stalled_until: [bench.clock; 5],
            clients: Default::default(),
            bench,
            random,
        }
    }

    fn subscription(&mut self) -> Vec<String> {
        let topics = TOPICS.into_iter().filter(|_| self.random.u8(..4) > 0);
        topics.map(String::from).collect()
    }

    fn disturb(&mut self) {
        let place = self.random.usize(..self.clients.len());
        let topics = self.subscription();
        let (bench, random, client) = (&mut self.bench, &mut self.random, &mut self.clients[place]);
        match (random.u8(..70), client.take()) {
            (0..10, None) => {
                let kind =
                    random.choice([Kind::Modern, Kind::Modern, Kind::Eager, Kind::Cooperative]);
                let new = client.insert(Client::new(random, kind.unwrap(), topics, bench.clock));
                new.instance_id = (place < 2).then(|| place.to_string());
            }
            (0, Some(_crashed)) => {}
            (1..4, Some(leaving)) => leaving.leave(bench),
            (4, Some(old)) => {
                let same = client.insert(old);
                same.topics = topics;
                same.start_over();
            }
            (_, unharmed) => *client = unharmed,
        }
        bench.log.refusal.take();
        match random.u8(..80) {
            0..2 => self.stalled_until[place] = bench.clock + TICK * random.u32(..40),
            2 => drop(bench.log.refusal.replace(Some(PartitionError::DiskFull))),
            3 => {
                let name = random.choice(TOPICS).unwrap();
                let size = match bench.image.topic_by_name(name) {
                    Some(_) if random.bool() => 0,
                    old => old.map_or(0, |it| it.partitions.len()) + random.usize(1..5),
                };
                put_topic(bench, name, size);
                let classic = self.clients.iter_mut().flatten();
                (classic.filter(|it| it.kind != Kind::Modern)).for_each(Client::start_over);
            }
            _ => {}
        }
    }

    fn tick(&mut self, has_faults: bool) {
        self.bench.advance(TICK);
        self.deliver();
        for place in 0..self.clients.len() {
            let is_awake = self.stalled_until[place] <= self.bench.clock && self.random.bool();
            let Some(client) = self.clients[place].as_mut().filter(|_| is_awake) else {
                continue;
            };
            let fate = if has_faults {
                self.random.u8(..100)
            } else {
                99
            };
            let end_before = self.bench.log.end.get();
            client.act(&mut self.bench, &mut self.random, fate >= 8);
            if fate == 0 {
                let kept = self.random.i64(end_before.0..=self.bench.log.end.get().0);
                self.crash(Offset(kept));
            }
            self.deliver();
        }
    }

    fn crash(&mut self, kept: Offset) {
        (self.clients.iter_mut().flatten()).for_each(Client::lose_connection);
        self.bench.crash(kept);
    }

    /// Checks that no partition has two owners.
    fn deliver(&mut self) {
        for client in self.clients.iter_mut().flatten() {
            client.listen(&self.bench);
            client.watch_clock(self.bench.clock);
        }
        let (clients, group) = (&self.clients, self.bench.machine.table.get(GROUP));
        let exists = |it: &&PartitionId| self.bench.image.topic_by_id(it.topic).is_some();
        let mut owned = Partitions::new();
        for partition in clients
            .iter()
            .flatten()
            .flat_map(|it| &it.owned)
            .filter(exists)
        {
            let is_alone = owned.insert(*partition);
            assert!(
                is_alone,
                "{partition:?} has two owners\n{clients:?}\n{group:?}"
            );
        }
    }

    fn check_converged(&self) {
        let clients = || self.clients.iter().flatten();
        let group = self.bench.machine.table.get(GROUP);
        let size = group.map_or(0, |it| it.member_count());
        assert_eq!(size, clients().count());
        assert!(
            size == 0 || group.unwrap().state() == "Stable",
            "{group:#?}"
        );
        for (name, partition) in clients::partitions(&self.bench.image) {
            let subscribers = clients().filter(|it| it.topics.contains(&name));
            let least = subscribers.map(|it| it.owned.len()).min();
            let owner = clients().find(|it| it.owned.contains(&partition));
            assert_eq!(
                owner.is_some(),
                least.is_some(),
                "{partition:?} in {group:#?}"
            );
            if let Some((owner, least)) = owner.zip(least) {
                assert!(owner.topics.contains(&name));
                assert!(group.unwrap().kind() == "classic" || owner.owned.len() <= least + 1);
            }
        }
    }

    /// Also from a log that is compacted up to any point.
    fn check_reload(&mut self) {
        let mut records = Vec::new();
        for batch in self.bench.log.batches.borrow().iter() {
            for record in Records::of(batch).unwrap().iter().map(Result::unwrap) {
                records.push((
                    record.key.unwrap().to_vec(),
                    record.value.map(<[u8]>::to_vec),
                ));
            }
        }
        let cleaned = self.random.usize(..=records.len());
        let last = BTreeMap::from_iter(records[..cleaned].iter().map(|it| &it.0).zip(0..));
        let mut loaded = Groups::default();
        for (place, (key, value)) in records.iter().enumerate() {
            let is_dropped = place < cleaned && (last[key] != place || value.is_none());
            let record: Option<Record> = Groups::decode(key, value.as_deref()).unwrap();
            let origin = Origin {
                offset: Offset(place as i64),
                transaction: None,
            };
            if let (Some(record), false) = (record, is_dropped) {
                loaded.replay(record, origin);
            }
        }
        assert_eq!(stored(&loaded), stored(&self.bench.machine));
    }
}

#[test]
fn a_partition_has_one_owner_and_the_group_converges_and_expires() {
    for_each_seed(20, |seed| {
        let mut world = World::new(seed);
        for _ in 0..2 {
            for _ in 0..250 {
                world.disturb();
                world.tick(true);
            }
            world.bench.log.refusal.take();
            world.check_reload();
            (0..150).for_each(|_| world.tick(false));
            world.check_converged();
        }
        world.clients = Default::default();
        world.bench.advance(Duration::from_secs(3600));
        assert_eq!(world.bench.machine.census(), (0, 0));
        assert_eq!(world.bench.loaded().census(), (0, 0));
        assert_eq!(world.bench.machine.size_bytes(), 0);
        assert_eq!(world.bench.machine.upkeep.deadline(), None);
    });
}
