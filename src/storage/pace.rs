//! Keeps a shard's background I/O from getting in the way of its commits.
//!
//! A commit's write queues behind the reads that the disk has been given, and its sync flushes
//! whatever else was written since the last one. So while producers wait for commits, large reads
//! go one at a time and do not begin during a round, and tails are written a little between each
//! commit and the next. Without commits, both run at full speed.

use std::cell::Cell;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_lite::future::or;

use crate::runtime::disk::{self, File};
use crate::runtime::sync::{Event, Turns};
use crate::runtime::time;
use crate::types::KIB;

/// For this long after a commit, another is expected.
const BUSY_TIME: Duration = Duration::from_millis(50);
/// What may be written after a commit: this, or a multiple of its size. So the segments keep up
/// with any load, and catch up after a burst.
const CREDIT_BYTES_MIN: usize = 256 * KIB;
const CREDIT_TO_COMMIT_RATIO: usize = 3;
/// The credit is renewed after this long even without a commit, and a read waits no longer.
const CREDIT_TIME: Duration = Duration::from_millis(2);
/// Smaller reads cost more in trips to the disk than in bytes.
const LARGE_READ_BYTES: usize = 128 * KIB;

pub struct Pace {
    /// `None` while commits are waiting for background work.
    last_commit: Cell<Option<Instant>>,
    credit_bytes: Cell<usize>,
    credited_at: Cell<Instant>,
    credited: Event,
    large_reads: Turns,
    /// When the round that is at the disk was given to it.
    round: Cell<Option<Instant>>,
}

impl Pace {
    pub fn new() -> Self {
        Self {
            last_commit: Cell::new(None),
            credit_bytes: Cell::new(0),
            credited_at: Cell::new(time::now()),
            credited: Event::default(),
            large_reads: Turns::new(1),
            round: Cell::new(None),
        }
    }

    pub fn note_round(&self) {
        self.round.set(Some(time::now()));
    }

    pub fn note_round_end(&self, bytes: usize) {
        self.round.set(None);
        self.note_commit(bytes);
    }

    pub fn note_commit(&self, bytes: usize) {
        self.last_commit.set(Some(time::now()));
        self.renew(CREDIT_BYTES_MIN.max(CREDIT_TO_COMMIT_RATIO * bytes));
    }

    /// Until the next commit, which cannot come before some tails are written.
    pub fn hurry(&self) {
        self.last_commit.set(None);
        self.credited.notify();
    }

    /// Waits until some of `wanted_bytes` may be written, and says how much.
    pub async fn permit_write(&self, wanted_bytes: usize) -> usize {
        while self.is_busy() {
            if self.credit_bytes.get() > 0 {
                let bytes = wanted_bytes.min(self.credit_bytes.get().max(CREDIT_BYTES_MIN));
                // Even the smallest write takes a trip to the disk.
                let cost_bytes = bytes.max(disk::BLOCK_BYTES);
                (self.credit_bytes).update(|credit| credit.saturating_sub(cost_bytes));
                return bytes;
            }
            let left = CREDIT_TIME.saturating_sub(time::now() - self.credited_at.get());
            let may_go_on = || self.credit_bytes.get() > 0 || !self.is_busy();
            if (time::timeout(left, self.credited.until(may_go_on)).await).is_none() {
                self.renew(CREDIT_BYTES_MIN);
            }
        }
        wanted_bytes
    }

    pub async fn read(&self, file: &File, position: u64, length: usize) -> disk::Result<Bytes> {
        let _turn = match length > LARGE_READ_BYTES && self.is_busy() {
            true => Some(self.turn_to_read().await),
            false => None,
        };
        file.read(position, length).await
    }

    /// Waits for one round at most, so rounds that follow each other do not starve a reader.
    async fn turn_to_read(&self) -> impl Sized {
        let turn = self.large_reads.take().await;
        if let Some(began) = self.round.get() {
            let has_ended = self.credited.until(|| self.round.get() != Some(began));
            or(has_ended, time::sleep_until(began + CREDIT_TIME)).await;
        }
        turn
    }

    /// Whether producers are waiting for commits.
    pub fn is_busy(&self) -> bool {
        (self.last_commit.get()).is_some_and(|at| time::now() - at < BUSY_TIME)
    }

    fn renew(&self, bytes: usize) {
        self.credit_bytes.set(bytes);
        self.credited_at.set(time::now());
        self.credited.notify();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::sim::Simulation;
    use crate::types::MIB;

    #[test]
    fn a_large_read_waits_for_one_round_and_not_for_long() {
        Simulation::new(0).run(async {
            let pace = Pace::new();
            let wait = async || {
                let began = time::now();
                drop(pace.turn_to_read().await);
                time::now() - began
            };
            assert_eq!(wait().await, Duration::ZERO);
            pace.note_round();
            let next_round = async {
                time::sleep(CREDIT_TIME / 4).await;
                pace.note_round_end(KIB);
                pace.note_round();
            };
            let (waited, ()) = futures_lite::future::zip(wait(), next_round).await;
            assert_eq!(waited, CREDIT_TIME / 4);
            assert_eq!(wait().await, CREDIT_TIME);
            assert_eq!(wait().await, Duration::ZERO);
        });
    }

    #[test]
    fn writes_follow_the_commits_and_never_wait_for_one_that_does_not_come() {
        Simulation::new(0).run(async {
            let pace = Pace::new();
            let permit = async || {
                let began = time::now();
                (pace.permit_write(MIB).await, time::now() - began)
            };
            let at_once = (MIB, Duration::ZERO);
            assert_eq!(permit().await, at_once);
            pace.note_commit(KIB);
            assert_eq!(permit().await, (CREDIT_BYTES_MIN, Duration::ZERO));
            assert_eq!(permit().await, (CREDIT_BYTES_MIN, CREDIT_TIME));
            pace.hurry();
            assert_eq!(permit().await, at_once);
            pace.note_commit(MIB);
            for _ in 0..CREDIT_TO_COMMIT_RATIO {
                assert_eq!(permit().await, at_once);
            }
            time::sleep(BUSY_TIME).await;
            assert_eq!(permit().await, at_once);
        });
    }
}
