//! Limits what a broker sends to followers that are not in sync, over all its shards.
//!
//! A read is paid for before it begins, so that many at once cannot overdraw, and so that no batch
//! waits in memory for its turn. The price is corrected once the read's size is known.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::config::ReplicationRates;
use crate::types::NodeId;

/// A read takes at most this much of a rate, and no more is saved up.
const BURST: Duration = Duration::from_millis(200);

/// The shards share it under a lock, which only reads for throttled followers take.
#[derive(Default)]
pub struct Throttle(Mutex<BTreeMap<Account, Bucket>>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Account {
    Leader,
    Follower(NodeId),
}

struct Bucket {
    /// Negative after a read that was larger.
    balance_bytes: f64,
    filled_at: Instant,
}

/// Permission to read this much, or one batch if that is larger.
pub struct Grant {
    pub bytes: usize,
    accounts: Vec<Account>,
}

impl Throttle {
    /// `None` if the follower must wait. What is owed is paid off at the rates given now, so a
    /// change of them acts at once.
    pub fn grant(
        &self,
        follower: NodeId,
        rates: ReplicationRates,
        bytes_max: usize,
        now: Instant,
    ) -> Option<Grant> {
        let limits = [
            (Account::Leader, rates.leader_bytes),
            (Account::Follower(follower), rates.follower_bytes),
        ];
        let (mut bytes, mut accounts) = (bytes_max, Vec::new());
        let mut buckets = self.0.lock().expect("a panic ends the process");
        for (account, rate) in limits {
            if rate == ReplicationRates::UNLIMITED {
                continue;
            }
            let bucket = buckets.entry(account).or_insert(Bucket {
                balance_bytes: 0.0,
                filled_at: now,
            });
            let burst_bytes = rate as f64 * BURST.as_secs_f64();
            let earned_bytes = rate as f64 * now.duration_since(bucket.filled_at).as_secs_f64();
            bucket.balance_bytes = burst_bytes.min(bucket.balance_bytes + earned_bytes);
            bucket.filled_at = now.max(bucket.filled_at);
            if bucket.balance_bytes < 0.0 {
                return None;
            }
            bytes = bytes.min(burst_bytes.ceil() as usize);
            accounts.push(account);
        }
        charge(&mut buckets, &accounts, bytes as f64);
        Some(Grant { bytes, accounts })
    }

    /// Corrects the price of `grant` to what was sent.
    pub fn settle(&self, grant: Grant, sent_bytes: usize) {
        let mut buckets = self.0.lock().expect("a panic ends the process");
        charge(
            &mut buckets,
            &grant.accounts,
            sent_bytes as f64 - grant.bytes as f64,
        );
    }
}

fn charge(buckets: &mut BTreeMap<Account, Bucket>, accounts: &[Account], bytes: f64) {
    for account in accounts {
        (buckets.entry(*account)).and_modify(|bucket| bucket.balance_bytes -= bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNLIMITED: u64 = ReplicationRates::UNLIMITED;

    /// What two greedy followers get in 100 seconds, in batches of 700 bytes.
    fn sent(leader_bytes: u64, follower_bytes: u64) -> usize {
        let (throttle, start, mut total) = (Throttle::default(), Instant::now(), 0);
        let rates = ReplicationRates {
            leader_bytes,
            follower_bytes,
        };
        for now in (0..2000).map(|step| start + step * Duration::from_millis(50)) {
            for follower in [NodeId(1), NodeId(2)] {
                while let Some(grant) = throttle.grant(follower, rates, 4096, now) {
                    let bytes = (grant.bytes / 700).max(1) * 700;
                    throttle.settle(grant, bytes);
                    total += bytes;
                }
            }
        }
        total
    }

    #[test]
    fn followers_share_the_leaders_rate_and_each_has_its_own() {
        for (leader, follower, expected) in [
            (1000, UNLIMITED, 100_000),
            (UNLIMITED, 1000, 200_000),
            (100_000, 1000, 200_000),
            (100_000, 80_000, 10_000_000),
        ] {
            let sent = sent(leader, follower);
            assert!(
                sent.abs_diff(expected) < expected / 100,
                "{sent}, not {expected}"
            );
        }
    }
}
