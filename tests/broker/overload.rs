//! Crowds of clients that ask too much: the broker's memory stays bounded, and it goes on serving
//! a client that behaves. `benches/run overload` does the same at a larger scale, under a cap.

use std::io::Write;

use kafka_protocol::ResponseError::MessageTooLarge;
use kafka_protocol::messages::{ApiVersionsRequest, CreateTopicsRequest, MetadataRequest};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::limits::inflating_to;
use crate::support::batches::{self, sized};
use crate::support::requests::{create, fetch, long_poll, produce};
use crate::support::{Broker, Client, KIB, MIB, OK, wait_until};

const MEMORY_BYTES: usize = 32 * MIB;
/// Half of what the docs allow a shard beyond `memory.bytes`, since no request here is of full size.
const SHARD_BYTES: usize = 128 * MIB;
const INFLATING_BYTES: usize = 512 * MIB;
const CONNECTION_BYTES: usize = 24 * KIB;

struct Siege {
    /// It ends first, so that the clients' ports are free at once.
    broker: Broker,
    clients: Vec<Client>,
    idle_bytes: usize,
}

impl Siege {
    /// The topic `cold` has a large batch that each reader must take from the disk.
    fn new(ulimit: Option<&'static str>) -> Self {
        let maximum = getrlimit(Resource::Nofile).maximum;
        let current = maximum;
        setrlimit(Resource::Nofile, Rlimit { current, maximum }).unwrap();
        let mut broker = Broker::running(&[
            "num.shards=1",
            &format!("memory.bytes={MEMORY_BYTES}"),
            "socket.send.buffer.bytes=65536",
            "socket.request.read.timeout.ms=600000",
        ]);
        let mut client = broker.connect();
        for topic in ["cold", "good", "flood"] {
            client.create(topic, 1, &[]);
        }
        client.produce("cold", 0, sized(900 * KIB));
        ulimit.into_iter().for_each(|it| broker.limit(it));
        broker.restart(Broker::stop);
        Self {
            idle_bytes: broker.memory_bytes("VmRSS"),
            broker,
            clients: Vec::new(),
        }
    }

    fn add(&mut self, count: usize, mut act: impl FnMut(&mut Client)) {
        let address = self.broker.address();
        for _ in 0..count {
            self.clients.push(Client::connect(&address));
            act(self.clients.last_mut().unwrap());
        }
    }

    fn add_idlers(&mut self, count: usize) {
        self.add(count, |it| drop(it.call(0, &ApiVersionsRequest::default())));
    }

    /// Each sends what the kernel takes of a frame, but never its last byte.
    fn add_tricklers(&mut self) {
        for (count, length) in [(300, 60 * KIB), (20, 900 * KIB), (3, 50 * MIB)] {
            let mut start = vec![0; length.min(4 * MIB) + 3];
            start[..4].copy_from_slice(&(length as u32).to_be_bytes());
            self.add(count, |client| {
                client.stream.set_nonblocking(true).unwrap();
                assert!(client.stream.write(&start).unwrap() > 4);
            });
        }
    }

    fn add_deaf_consumers(&mut self, count: usize) {
        self.add(count, |it| {
            it.send(12, &fetch("cold", &[(0, 0)]));
        });
    }

    /// Each waits for ever at the end of one partition, and names many that do not exist.
    fn add_heavy_polls(&mut self, count: usize) {
        let positions = Vec::from_iter((0..20_000).map(|index| (index, 1)));
        let request = long_poll("cold", &positions);
        self.add(count, |it| {
            it.send(12, &request);
        });
    }

    fn flood(&self) {
        let request = produce("flood", [(0, sized(900 * KIB))]);
        let send = || {
            let mut client = self.broker.connect();
            for sent in [(); 3].map(|()| client.send(12, &request)) {
                let answer = client.receive(sent);
                assert_eq!(answer.responses[0].partition_responses[0].error_code, OK);
            }
        };
        std::thread::scope(|scope| (0..12).for_each(|_| drop(scope.spawn(send))));
    }

    fn expect_service(&self) {
        let mut client = self.broker.connect();
        for bytes in [10, 20 * KIB, 500 * KIB] {
            let offset = client.produce("good", 0, sized(bytes));
            let answer = client.fetch(&fetch("good", &[(0, offset)]));
            assert_eq!(batches::offsets(&answer), [offset]);
        }
    }

    /// Until each has been sent a byte, or has been dropped. Nothing is read.
    fn until_all_have_news(&self) {
        self.clients
            .iter()
            .for_each(|it| drop(it.stream.peek(&mut [0])));
    }

    fn expect_peak_within(mut self, overhead_bytes: usize) {
        let grown_bytes = self.broker.memory_bytes("VmHWM") - self.idle_bytes;
        let allowed_bytes = MEMORY_BYTES + overhead_bytes + self.clients.len() * CONNECTION_BYTES;
        println!(
            "grew by {} of {} MiB",
            grown_bytes / MIB,
            allowed_bytes / MIB
        );
        assert!(grown_bytes <= allowed_bytes);
        assert!(self.broker.is_running());
    }
}

#[test]
fn ten_thousand_connections_fit_a_limit_of_twenty_thousand_files() {
    let mut siege = Siege::new(Some("-n 20000"));
    siege.add_idlers(10_000);
    siege.expect_service();
    siege.expect_peak_within(0);
}

#[test]
fn requests_that_never_end_hold_little_and_keep_no_others_waiting() {
    let mut siege = Siege::new(None);
    siege.add_tricklers();
    siege.expect_service();
    siege.expect_peak_within(0);
}

#[test]
fn consumers_that_never_read_cannot_each_hold_a_batch() {
    let mut siege = Siege::new(None);
    siege.add_deaf_consumers(150);
    siege.expect_service();
    let is_dropped = || siege.broker.log().contains("stopped reading its replies");
    wait_until("one is dropped", is_dropped);
    siege.expect_peak_within(SHARD_BYTES / 2);
}

#[test]
fn consumers_that_wake_together_cannot_each_hold_a_batch() {
    let mut siege = Siege::new(None);
    let settings = ["view.source=cold", "view.tags=*"];
    siege.broker.connect().create("view", -1, &settings);
    // Each reader of a view gets a copy of its own.
    let request = long_poll("view", &[(0, 1)]);
    siege.add(300, |it| {
        it.send(12, &request);
    });
    siege.expect_service();
    siege.broker.connect().produce("cold", 0, sized(900 * KIB));
    siege.until_all_have_news();
    siege.expect_peak_within(SHARD_BYTES / 2);
}

#[test]
fn listings_of_all_topics_are_not_all_made_at_once() {
    let mut siege = Siege::new(None);
    let mut admin = siege.broker.connect();
    admin.create("wide", 50, &[]);
    let settings = ["view.source=wide", "view.tags=*"];
    let view = |number: usize| create(&number.to_string(), -1, &settings).topics;
    let views = CreateTopicsRequest::default().with_topics((0..400).flat_map(view).collect());
    assert!(
        admin
            .call(7, &views)
            .topics
            .iter()
            .all(|it| it.error_code == OK)
    );
    siege.add(100, |it| {
        it.send(12, &MetadataRequest::default().with_topics(None));
    });
    siege.until_all_have_news();
    siege.expect_peak_within(SHARD_BYTES);
}

#[test]
fn heavy_long_polls_give_way_to_each_other() {
    let mut siege = Siege::new(None);
    siege.add_heavy_polls(8);
    siege.expect_service();
    let is_answered = |client: &Client| {
        client.stream.set_nonblocking(true).unwrap();
        client.stream.peek(&mut [0]).is_ok()
    };
    wait_until("all but those that fit the budget are answered", || {
        siege.clients.iter().filter(|it| is_answered(it)).count() >= 6
    });
    siege.expect_peak_within(SHARD_BYTES);
}

#[test]
fn every_crowd_at_once_with_floods_and_batches_that_inflate_stays_in_bounds() {
    let mut siege = Siege::new(None);
    siege.add_idlers(1000);
    siege.add_tricklers();
    siege.add_deaf_consumers(60);
    siege.add_heavy_polls(3);
    let bomb = inflating_to(129 * MIB);
    let explode = || {
        let answer = siege.broker.connect().try_produce("flood", 0, bomb.clone());
        assert_eq!(answer.error_code, MessageTooLarge.code());
    };
    std::thread::scope(|scope| {
        scope.spawn(|| siege.flood());
        (0..2).for_each(|_| drop(scope.spawn(explode)));
        siege.expect_service();
    });
    siege.expect_service();
    siege.expect_peak_within(SHARD_BYTES + INFLATING_BYTES);
}
