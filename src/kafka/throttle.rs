//! Holds a connection to its client's quotas.
//!
//! As in Kafka, an answer is never delayed. It says how long the client should wait, and the
//! connection is not read for that long, which also holds a client that is too old to wait, or
//! that gets no answers.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::Call;
use crate::broker::Account;
use crate::metadata::Traffic;
use crate::metrics::{self, Counter};
use crate::runtime::time;

#[derive(Default)]
pub struct Throttle {
    muted_until: Cell<Option<Instant>>,
    /// Its last fetch was throttled until then, so one that comes later has waited for its turn.
    fetch_turn_at: Cell<Option<Instant>>,
}

/// The quota that applies to one request.
#[derive(Clone, Copy)]
pub(super) struct Meter<'a> {
    account: Account<'a>,
    traffic: Traffic,
    throttle: &'a Throttle,
}

impl Throttle {
    /// When the next request may be read, if the last one was throttled.
    pub fn take_mute(&self) -> Option<Instant> {
        self.muted_until.take()
    }
}

impl<'a> Meter<'a> {
    pub fn of(call: Call<'a>, traffic: Traffic) -> Option<Self> {
        let topics = call.broker.topics();
        let quotas = Some(topics.image().quotas()).filter(|it| it.count() > 0)?;
        let principal = call.session.principal();
        let quota = quotas.find(traffic, principal.name(), call.client_id)?;
        Some(Self {
            account: call.broker.node.quotas.account(quota),
            traffic,
            throttle: &call.session.throttle,
        })
    }

    pub fn burst_bytes(self) -> usize {
        self.account.burst_bytes()
    }

    /// Counts `bytes`, and gives the answer's `throttle_time_ms`.
    pub fn charge(self, bytes: usize) -> i32 {
        let now = time::now();
        let delay_ms = self.account.charge(bytes, now).as_millis() as u64;
        let until = (delay_ms > 0).then(|| now + Duration::from_millis(delay_ms));
        if self.traffic == Traffic::Fetch {
            self.throttle.fetch_turn_at.set(until);
        }
        if until.is_some() {
            self.throttle.muted_until.set(until);
            let counter = match self.traffic {
                Traffic::Produce => Counter::ThrottledProduces,
                Traffic::Fetch => Counter::ThrottledFetches,
            };
            metrics::add(counter, 1);
            metrics::count_throttling(Duration::from_millis(delay_ms));
        }
        delay_ms as i32
    }

    /// The `throttle_time_ms` of a fetch that must go empty, because other connections have spent
    /// the quota. Otherwise a client could read on by connecting again.
    pub fn refusal_to_fetch(self) -> Option<i32> {
        let must_ask = (self.throttle.fetch_turn_at.get()).is_none_or(|turn| time::now() < turn);
        must_ask.then(|| self.charge(0)).filter(|&ms| ms > 0)
    }

    /// The same, for once it has read. Any number of connections can have their turns at once.
    pub fn refusal_to_answer(self) -> Option<i32> {
        (self.account.is_deep_in_debt(time::now())).then(|| self.charge(0))
    }
}
