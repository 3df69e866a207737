//! Decides when a producer's connection should move to the shard that owns what it writes.
//!
//! That saves two messages and their wake-ups for each request, and puts all of the request's work
//! on one core. So a shard takes guests only while it has time to spare, and sends them home when
//! it has none: one hot partition must not draw every connection to its core.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::broker::Broker;
use crate::runtime::{host, time};
use crate::types::ShardId;

/// A connection is judged by at least this many requests, over at least this long.
const REQUESTS_MIN: u32 = 64;
const PERIOD_MIN: Duration = Duration::from_secs(1);
/// The period doubles whenever the connection is sent home, so that it does not go to and fro.
const PERIOD_MAX: Duration = Duration::from_secs(256);

/// Shares of a shard's core.
const ROOMY_LOAD_MAX: f64 = 0.5;
const CROWDED_LOAD_MIN: f64 = 0.85;
/// A shard decides once for each reading of its load, so it sees what one move did before the next.
const READING_MIN: Duration = Duration::from_millis(100);
const READING_MAX: Duration = Duration::from_secs(5);

thread_local! {
    static GAUGE: Gauge = const { Gauge(Cell::new(None)) };
}

/// Travels with its connection.
#[derive(Clone, Copy, Debug)]
pub struct Affinity {
    home: ShardId,
    period: Duration,
    since: Instant,
    votes: Votes,
}

/// Boyer and Moore's majority vote, where a request that has no single owner votes against all.
#[derive(Clone, Copy, Debug, Default)]
struct Votes {
    count: u32,
    leader: ShardId,
    lead: u32,
}

/// When the shard's load was last read, and the CPU time that it had used by then.
struct Gauge(Cell<Option<(Instant, Duration)>>);

impl Affinity {
    pub fn new(home: ShardId) -> Self {
        Self {
            home,
            period: PERIOD_MIN,
            since: time::now(),
            votes: Votes::default(),
        }
    }

    /// Counts a request: with the shard that owns all that it wrote, if there is one.
    pub fn note(&mut self, owner: Option<ShardId>) {
        self.votes.add(owner);
    }

    pub fn is_due(&self) -> bool {
        self.votes.count >= REQUESTS_MIN && time::now() - self.since >= self.period
    }

    /// Ends the period, and names another shard that should serve the connection from now on.
    pub async fn destination(&mut self, broker: &Broker) -> Option<ShardId> {
        self.since = time::now();
        let (favourite, here) = (std::mem::take(&mut self.votes).winner(), broker.shard());
        if here != self.home && load().is_some_and(|load| load > CROWDED_LOAD_MIN) {
            self.period = PERIOD_MAX.min(2 * self.period);
            return Some(self.home);
        }
        let favourite = favourite.filter(|&shard| shard != here)?;
        let load = broker.node.shards[favourite.index()].call(|| async { load() });
        (load.await? < ROOMY_LOAD_MAX).then_some(favourite)
    }
}

impl Votes {
    fn add(&mut self, owner: Option<ShardId>) {
        self.count = self.count.saturating_add(1);
        match owner {
            Some(shard) if shard == self.leader || self.lead == 0 => {
                (self.leader, self.lead) = (shard, self.lead.saturating_add(1));
            }
            _ => self.lead = self.lead.saturating_sub(1),
        }
    }

    /// A shard with three quarters of the votes wins, and none with less than half.
    fn winner(self) -> Option<ShardId> {
        (self.lead >= self.count.div_ceil(2)).then_some(self.leader)
    }
}

fn load() -> Option<f64> {
    GAUGE.with(|gauge| gauge.read(time::now(), host::thread_cpu_time()))
}

impl Gauge {
    /// The share of its core that the shard has used since the last reading, if that tells.
    fn read(&self, now: Instant, cpu_time: Duration) -> Option<f64> {
        let last = (self.0.get()).map(|(then, before)| (now - then, cpu_time - before));
        if last.is_some_and(|(elapsed, _)| elapsed < READING_MIN) {
            return None;
        }
        self.0.set(Some((now, cpu_time)));
        let (elapsed, used) = last.filter(|&(elapsed, _)| elapsed <= READING_MAX)?;
        Some(used.div_duration_f64(elapsed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn winner(requests: &str) -> Option<u16> {
        let mut votes = Votes::default();
        for request in requests.chars() {
            votes.add(request.to_digit(10).map(|shard| ShardId(shard as u16)));
        }
        votes.winner().map(|shard| shard.0)
    }

    #[test]
    fn a_shard_wins_if_most_requests_go_to_it_alone() {
        assert_eq!(winner("22222222"), Some(2));
        assert_eq!(winner("1-222222"), Some(2));
        assert_eq!(winner("222222-1"), Some(2));
        assert_eq!(winner("12121212"), None);
        assert_eq!(winner("2222----"), None);
        assert_eq!(winner("--------"), None);
    }

    #[test]
    fn a_load_is_given_once_and_only_while_it_is_fresh() {
        let (gauge, start) = (Gauge(Cell::new(None)), Instant::now());
        let ms = Duration::from_millis;
        let read = |at_ms, cpu_ms| gauge.read(start + ms(at_ms), ms(cpu_ms));
        assert_eq!(read(0, 0), None);
        assert_eq!(read(1_000, 250), Some(0.25));
        assert_eq!(read(1_050, 300), None);
        assert_eq!(read(1_500, 750), Some(1.0));
        assert_eq!(read(60_000, 750), None);
        assert_eq!(read(61_000, 750), Some(0.0));
    }
}
