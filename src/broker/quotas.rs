//! Counts the bytes of clients that have a quota, over all shards and without a lock.
//!
//! An account is one number: the time at which its bytes so far will have been paid for at its
//! rate. One whose time has passed says no more than a new one, so accounts expire by themselves,
//! and a table of a fixed size holds the others.

use std::hash::{BuildHasher, RandomState};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::config::Config;
use crate::metadata::Quota;
use crate::runtime::time;

/// An account lives in one of `WAYS` places. If all are taken, the one that owes least is dropped.
const ACCOUNTS_MAX: usize = 1 << 16;
const WAYS: usize = 8;
/// Debt beyond this is forgiven, so that a client which mends its ways is soon served again.
const DELAY_MAX: Duration = Duration::from_secs(300);

pub struct QuotaLedger {
    /// How far a client may be ahead of its rate.
    burst: Duration,
    began: Instant,
    /// Its key is secret, so no client can aim at another's place.
    hasher: RandomState,
    /// Made for the first client that has a quota.
    places: OnceLock<Box<[[Place; WAYS]]>>,
}

#[derive(Default)]
struct Place {
    owner: AtomicU64,
    /// In nanoseconds from `began`.
    paid_at: AtomicU64,
}

/// What the clients that share a quota have used of it.
#[derive(Clone, Copy)]
pub struct Account<'a> {
    ledger: &'a QuotaLedger,
    owner: u64,
    bytes_per_second: u64,
}

impl QuotaLedger {
    pub fn new(config: &Config) -> Self {
        let seconds = (config.quota_window_num - 1) * config.quota_window_size_seconds;
        Self {
            burst: Duration::from_secs(seconds),
            began: time::now(),
            hasher: RandomState::new(),
            places: OnceLock::new(),
        }
    }

    /// The rate is a part of its name, so a changed quota starts without debt.
    pub fn account(&self, quota: Quota<'_>) -> Account<'_> {
        Account {
            ledger: self,
            owner: self.hasher.hash_one(quota),
            bytes_per_second: quota.bytes_per_second,
        }
    }

    /// When two shards race for a place, a request may be counted for the wrong account, or for
    /// none.
    fn place_of(&self, owner: u64) -> &Place {
        let blank = || {
            (0..ACCOUNTS_MAX / WAYS)
                .map(|_| Default::default())
                .collect()
        };
        let sets = self.places.get_or_init(blank);
        let set = &sets[owner as usize % sets.len()];
        if let Some(own) = set.iter().find(|it| it.owner.load(Relaxed) == owner) {
            return own;
        }
        let least = set.iter().min_by_key(|it| it.paid_at.load(Relaxed));
        let place = least.expect("a set has places");
        if place.owner.swap(owner, Relaxed) != owner {
            place.paid_at.store(0, Relaxed);
        }
        place
    }
}

impl Account<'_> {
    /// What a client that has been quiet can transfer without a delay.
    pub fn burst_bytes(self) -> usize {
        let seconds = self.ledger.burst.as_secs().max(1);
        self.bytes_per_second.saturating_mul(seconds) as usize
    }

    /// Whether so much is owed that further bytes could be forgiven.
    pub fn is_deep_in_debt(self, now: Instant) -> bool {
        self.charge(0, now) > DELAY_MAX / 2
    }

    /// Counts `bytes`, and says how long their client must wait to be within its quota again.
    pub fn charge(self, bytes: usize, now: Instant) -> Duration {
        let nanoseconds = |time: Duration| time.as_nanos() as u64;
        let now = nanoseconds(now.saturating_duration_since(self.ledger.began));
        let free_until = now + nanoseconds(self.ledger.burst);
        let cost = (bytes as u64).saturating_mul(1_000_000_000) / self.bytes_per_second;
        let pay = |paid_at: u64| {
            (paid_at.max(now).saturating_add(cost)).min(free_until + nanoseconds(DELAY_MAX))
        };
        let paid_at = &self.ledger.place_of(self.owner).paid_at;
        let (Ok(before) | Err(before)) = paid_at.fetch_update(Relaxed, Relaxed, |it| Some(pay(it)));
        Duration::from_nanos(pay(before).saturating_sub(free_until))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metadata::Traffic;

    const SECOND: Duration = Duration::from_secs(1);

    fn account<'a>(ledger: &'a QuotaLedger, client_id: &str) -> Account<'a> {
        ledger.account(Quota {
            traffic: Traffic::Produce,
            bytes_per_second: 1000,
            user: None,
            client_id: Some(client_id),
        })
    }

    #[test]
    fn after_its_burst_a_client_that_waits_gets_exactly_its_rate() {
        let ledger = QuotaLedger::new(&Config::default());
        let (account, mut now) = (account(&ledger, "a"), ledger.began + 1000 * SECOND);
        assert_eq!(account.charge(account.burst_bytes(), now), Duration::ZERO);
        for _ in 0..100 {
            assert_eq!(account.charge(500, now), SECOND / 2);
            now += SECOND / 2;
        }
        assert_eq!(account.charge(usize::MAX, now), DELAY_MAX);
        assert_eq!(account.charge(11_000, now + 2 * DELAY_MAX), SECOND);
    }

    #[test]
    fn threads_share_an_account_and_lose_no_bytes() {
        let ledger = QuotaLedger::new(&Config::default());
        let charge = |bytes| account(&ledger, "a").charge(bytes, ledger.began);
        charge(10_000);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..5000).map(|_| charge(1)).max());
            }
        });
        assert_eq!(charge(0), 20 * SECOND);
    }

    #[test]
    fn a_flood_of_client_ids_neither_delays_the_innocent_nor_frees_a_debtor() {
        let ledger = QuotaLedger::new(&Config::default());
        let charge = |id: &str, bytes| account(&ledger, id).charge(bytes, ledger.began);
        charge("debtor", 15_000);
        for id in 0..2 * ACCOUNTS_MAX {
            assert_eq!(charge(&id.to_string(), 9000), Duration::ZERO);
        }
        assert_eq!(charge("debtor", 0), 5 * SECOND);
    }
}
