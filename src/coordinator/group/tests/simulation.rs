//! Members that stall, retry, crash and return, over a network that delays, loses and repeats, with
//! a coordinator whose log refuses writes, is compacted, and loses its end in crashes.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use super::members::{Answer, INCOMPLETE, Member, PARTITIONS, Request};
use super::offsets::{all_of, commit, image};
use crate::config::Config;
use crate::coordinator::Machine;
use crate::coordinator::group::classic::Identity;
use crate::coordinator::group::{Commit, GroupError, Groups};
use crate::coordinator::testing::Bench;
use crate::coordinator::{CoordinatorError, Responder};
use crate::partition::PartitionError;
use crate::types::Offset;
use crate::types::seed::for_each_seed;

const TICK: Duration = Duration::from_millis(250);
/// Longer than a rebalance takes.
const REQUEST_TIMEOUT_TICKS: u64 = 40;
/// Longer than a session.
const DELAY_TICKS_MAX: u64 = 50;

type Outcome = Result<Answer, GroupError>;
type Poll = Box<dyn FnMut() -> Option<Outcome>>;

#[derive(Default)]
struct Client {
    member: Member,
    /// The number of the call that it waits for.
    awaited: Option<u64>,
    /// When it sends its next request, whether or not the last was answered.
    wakes_at: u64,
}

#[derive(Clone)]
struct Call {
    /// Also the offset, if it is a commit.
    number: u64,
    client: usize,
    request: Request,
}

/// What clients have been told, and so must stay true.
#[derive(Default)]
struct Promises {
    /// The client of each generation and partition.
    owners: BTreeMap<(i32, u8), usize>,
    /// The last generation that a client has an assignment of.
    generation: i32,
    /// The member ids that have joined, numbered in that order.
    ids: BTreeMap<String, usize>,
    /// For each instance, the number of its last id that has had an assignment.
    instances: BTreeMap<String, usize>,
    /// For each partition, the last offset that is committed.
    offsets: BTreeMap<u8, u64>,
}

struct World {
    bench: Bench<Groups>,
    rng: Rng,
    tick: u64,
    has_faults: bool,
    clients: Vec<Client>,
    call_count: u64,
    /// Each with the tick of its arrival.
    travelling: Vec<(u64, Call)>,
    parked: Vec<(Call, Poll)>,
    /// Each waits until the log is committed as far as it went when it was decided.
    decided: Vec<(Offset, Call, Outcome)>,
    committed: Offset,
    promises: Promises,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let config = Config {
            group_initial_rebalance_delay_ms: rng.i32(0..2) * 1000,
            offsets_retention_minutes: 60,
            ..Config::default()
        };
        let (count, is_cooperative) = (rng.usize(2..7), rng.bool());
        let client = |number: usize| Client {
            member: Member {
                identity: Identity {
                    member_id: String::new(),
                    instance_id: rng.bool().then(|| number.to_string()),
                },
                is_old_client: rng.bool(),
                is_cooperative,
                ..Member::default()
            },
            ..Client::default()
        };
        Self {
            bench: Bench::new(seed, config, image(1)),
            clients: (0..count).map(client).collect(),
            rng,
            tick: 0,
            has_faults: true,
            call_count: 0,
            travelling: Vec::new(),
            parked: Vec::new(),
            decided: Vec::new(),
            committed: Offset(0),
            promises: Promises::default(),
        }
    }

    fn step(&mut self) {
        self.tick += 1;
        self.bench.advance(TICK);
        self.collect_answers();
        for client in 0..self.clients.len() {
            self.act(client);
        }
        let tick = self.tick;
        let arrived = self.travelling.extract_if(.., |(at, _)| *at <= tick);
        let mut arrived = Vec::from_iter(arrived);
        self.rng.shuffle(&mut arrived);
        for (_, call) in arrived {
            self.serve(call);
            self.collect_answers();
        }
        if self.strikes(60) {
            self.crash();
        }
        let refusal = self.strikes(15).then_some(PartitionError::DiskFull);
        self.bench.log.refusal.replace(refusal);
        if !self.strikes(3) {
            self.committed = self.bench.log.end.get();
        }
        self.release_answers();
    }

    /// True once in `times`, while there are faults.
    fn strikes(&mut self, times: u32) -> bool {
        self.has_faults && self.rng.u32(..times) == 0
    }

    fn act(&mut self, index: usize) {
        if self.strikes(200) {
            let client = &mut self.clients[index];
            client.wakes_at = self.tick + self.rng.u64(..DELAY_TICKS_MAX);
            let leave = Request::Leave(client.member.identity.clone());
            if self.rng.bool() {
                client.member.restart();
                client.awaited = None;
                if self.rng.bool() {
                    self.send(index, leave);
                }
            }
        } else if self.clients[index].wakes_at <= self.tick {
            let request = self.clients[index].member.next_request(&mut self.rng);
            self.send(index, request);
            let patience = if self.strikes(10) {
                1
            } else {
                REQUEST_TIMEOUT_TICKS
            };
            let client = &mut self.clients[index];
            (client.awaited, client.wakes_at) = (Some(self.call_count), self.tick + patience);
        }
    }

    fn send(&mut self, client: usize, request: Request) {
        self.call_count += 1;
        let call = Call {
            number: self.call_count,
            client,
            request,
        };
        if self.strikes(8) {
            let late = self.tick + self.rng.u64(..DELAY_TICKS_MAX);
            self.travelling.push((late, call.clone()));
        }
        if !self.strikes(100) {
            self.travelling.push((self.tick, call));
        }
    }

    fn serve(&mut self, call: Call) {
        let bench = &mut self.bench;
        let outcome = match call.request.clone() {
            Request::Join(join) => {
                let (responder, mut reply) = Responder::new();
                bench.run(|groups, turn| groups.join(turn, "g", join, responder));
                let poll = move || Some(reply.try_recv().unwrap()?.map(Answer::Joined));
                return self.parked.push((call, Box::new(poll)));
            }
            Request::Sync(sync) => {
                let (responder, mut reply) = Responder::new();
                bench.run(|groups, turn| groups.sync(turn, "g", sync, responder));
                let poll = move || Some(reply.try_recv().unwrap()?.map(Answer::Synced));
                return self.parked.push((call, Box::new(poll)));
            }
            Request::Heartbeat(identity, generation) => {
                let beat = bench.run(|it, turn| it.heartbeat(turn, "g", &identity, generation));
                let group = bench.machine.describe_classic("g");
                let is_joining = group.is_ok_and(|it| it.state == "PreparingRebalance");
                assert!(beat.is_err() || !is_joining, "a rebalance is kept secret");
                beat.map(|()| self.promises.check_is_current(&identity, generation))
            }
            Request::Commit(identity, generation, partition) => {
                let index = i32::from(partition);
                let commit = Commit {
                    identity: identity.clone(),
                    generation,
                    ..commit("g", 1, index..index + 1, call.number as i64)
                };
                (bench.run(|groups, turn| groups.commit(turn, commit))).map(|outcomes| {
                    assert_eq!(outcomes, [Ok(())]);
                    self.promises.check_is_current(&identity, generation);
                })
            }
            Request::Leave(identity) => {
                (bench.run(|groups, turn| groups.leave(turn, "g", &[identity]))).map(drop)
            }
        };
        let end = self.bench.log.end.get();
        self.decided
            .push((end, call, outcome.map(|()| Answer::Done)));
    }

    fn collect_answers(&mut self) {
        let end = self.bench.log.end.get();
        self.parked.retain_mut(|(call, poll)| {
            let outcome = poll().map(|outcome| self.decided.push((end, call.clone(), outcome)));
            outcome.is_none()
        });
    }

    fn release_answers(&mut self) {
        let committed = self.committed;
        let released = self.decided.extract_if(.., |(end, ..)| *end <= committed);
        for (_, call, outcome) in Vec::from_iter(released) {
            if let Ok(answer) = &outcome {
                self.promises.add(&call, answer);
            }
            if !self.strikes(100) {
                self.tell(&call, outcome);
            }
        }
    }

    fn tell(&mut self, call: &Call, outcome: Outcome) {
        let client = &mut self.clients[call.client];
        if client.awaited.take_if(|it| *it == call.number).is_some() {
            client.member.hear(outcome);
            client.wakes_at = self.tick + self.rng.u64(1..4);
        }
    }

    fn crash(&mut self) {
        self.check_reload();
        let kept = self.rng.i64(self.committed.0..=self.bench.log.end.get().0);
        self.bench.crash(Offset(kept));
        self.committed = self.bench.log.end.get();
        self.bench.compact();
        let mut broken = Vec::from_iter(self.parked.drain(..).map(|(call, _)| call));
        for (end, call, outcome) in std::mem::take(&mut self.decided) {
            if let (Request::Commit(.., partition), Ok(_)) = (&call.request, outcome)
                && end <= self.committed
            {
                self.promises.offsets.insert(*partition, call.number);
            }
            broken.push(call);
        }
        for call in broken {
            self.tell(&call, Err(CoordinatorError::NotCoordinator.into()));
        }
        let fetched = self.bench.run(|it, turn| it.fetch(turn, &all_of("g")));
        let offsets = fetched.unwrap().into_iter();
        let offsets = offsets.map(|(id, it)| (id.index.0 as u8, it.unwrap().offset.0 as u64));
        assert_eq!(BTreeMap::from_iter(offsets), self.promises.offsets);
    }

    fn check_reload(&self) {
        let (live, loaded) = (&self.bench.machine, self.bench.loaded());
        assert_eq!(loaded.offsets, live.offsets);
        if let Ok(group) = live.describe_classic("g")
            && group.state == "Stable"
        {
            assert_eq!(loaded.describe_classic("g"), Ok(group));
        }
    }

    /// Every client is a member, and every partition has one owner.
    fn has_settled(&self) -> bool {
        let members = || self.clients.iter().map(|client| &client.member);
        let is_current = |member: &Member| {
            let generation = member.joined.as_ref().map(|it| it.generation);
            member.is_synced && generation == Some(self.promises.generation)
        };
        let mut owned = Vec::from_iter(members().flat_map(|it| it.owned.clone()));
        owned.sort();
        let group = self.bench.machine.describe_classic("g");
        members().all(is_current)
            && owned.into_iter().eq(0..PARTITIONS)
            && group.is_ok_and(|it| (it.state, it.members.len()) == ("Stable", members().len()))
    }
}

impl Promises {
    fn add(&mut self, call: &Call, answer: &Answer) {
        match (&call.request, answer) {
            (_, Answer::Joined(joined)) => {
                let number = self.ids.len();
                self.ids.entry(joined.member_id.clone()).or_insert(number);
            }
            (Request::Sync(sync), Answer::Synced(synced)) => {
                self.generation = self.generation.max(sync.generation);
                for &partition in synced.assignment.iter().filter(|&&it| it != INCOMPLETE) {
                    let owner = self.owners.entry((sync.generation, partition));
                    assert_eq!(*owner.or_insert(call.client), call.client);
                }
                if let Some(instance) = sync.identity.instance_id.clone() {
                    let last = self.instances.entry(instance).or_default();
                    *last = self.ids[&sync.identity.member_id].max(*last);
                }
            }
            (Request::Commit(.., partition), _) => {
                self.offsets.insert(*partition, call.number);
            }
            _ => {}
        }
    }

    /// For a request that the coordinator has accepted.
    fn check_is_current(&self, identity: &Identity, generation: i32) {
        assert!(generation >= self.generation, "an old generation is served");
        let instance = identity.instance_id.as_ref();
        if let Some(last) = instance.and_then(|instance| self.instances.get(instance)) {
            let number = self.ids[&identity.member_id];
            assert!(number >= *last, "a replaced member is served");
        }
    }
}

#[test]
fn a_classic_group_keeps_its_promises_through_faults_then_settles_and_expires() {
    for_each_seed(25, |seed| {
        let mut world = World::new(seed);
        (0..600).for_each(|_| world.step());

        world.has_faults = false;
        // Until every stall has ended, and every late request has arrived.
        (0..2 * DELAY_TICKS_MAX).for_each(|_| world.step());
        while !world.has_settled() {
            assert!(world.tick < 1400, "the group does not settle");
            world.step();
        }
        let generation = world.promises.generation;
        (0..60).for_each(|_| world.step());
        assert!(world.has_settled() && world.promises.generation == generation);
        world.crash();
        (0..60).for_each(|_| world.step());
        assert!(world.has_settled() && world.promises.generation == generation);

        // Members must also expire under a coordinator that has never heard from them.
        if world.rng.bool() {
            world.crash();
        }
        world.bench.advance(Duration::from_secs(75 * 60));
        world.collect_answers();
        assert!(world.parked.is_empty());
        for machine in [&world.bench.loaded(), &world.bench.machine] {
            assert_eq!(machine.census(), (0, 0));
            assert_eq!(machine.size_bytes(), 0);
            assert_eq!(machine.offsets, Default::default());
            assert_eq!(machine.table.deadline(), None);
        }
    });
}
