//! What a delay partition does for the one epoch in which it leads: it decides rounds, and sends them.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_lite::future::or;

use super::parcel::{Limits, Parcel};
use super::progress::{Cursor, INTENT_KEY, Intent, Logged, Place, Progress, Round, RoundNumber};
use super::run::Entry;
use super::schedule::Schedule;
use super::{Memory, Site};
use crate::metrics::{self, Counter};
use crate::partition::Partition;
use crate::runtime::sync::{Latch, Share};
use crate::runtime::time;
use crate::storage::StorageError;
use crate::types::{MIB, Offset, Timestamp};

type Result<T> = std::result::Result<T, StorageError>;

const ROUND_BYTES_MAX: usize = MIB;
/// Between rounds that are not full, since each costs an intent and two commits.
const ROUND_SPACING: Duration = Duration::from_millis(10);
/// After this long without a round, an intent tells the replicas that the last one has arrived.
const SETTLE_DELAY: Duration = Duration::from_millis(500);
/// The longest sleep while records wait, since the wall clock may jump.
const CLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Waiting longer would keep memory from other partitions. The round is then packed anew.
const PATIENCE: Duration = Duration::from_secs(2);
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(5);
const RETRY_DELAY_MAX: Duration = Duration::from_millis(250);
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

pub struct Dispatcher {
    partition: Rc<Partition>,
    /// Until the scan has come this far, the log may hold an intent that is not known yet.
    awaited: Offset,
    /// The pause after a round or a failure.
    resting_until: Instant,
    retry_delay: Duration,
    /// When to warn, if it is still failing by then.
    warn_at: Option<Instant>,
    /// When to say next that it waits for the scan.
    report_at: Instant,
}

/// What a dispatcher borrows from its driver.
pub struct Turn<'a, S> {
    pub site: &'a S,
    pub memory: &'a Memory,
    pub stopped: &'a Latch,
    pub schedule: &'a Schedule,
    pub progress: &'a mut Progress,
    pub scanned: Offset,
}

impl Dispatcher {
    pub fn new(partition: Rc<Partition>) -> Self {
        Self {
            awaited: partition.log().end_offset(),
            partition,
            resting_until: time::now(),
            retry_delay: FIRST_RETRY_DELAY,
            warn_at: None,
            report_at: time::now(),
        }
    }

    pub fn is_of(&self, partition: &Rc<Partition>) -> bool {
        Rc::ptr_eq(&self.partition, partition)
    }

    /// Whether a record would go out on time if it were scanned on time.
    pub fn is_delivering(&self, scanned: Offset) -> bool {
        scanned >= self.awaited && self.retry_delay == FIRST_RETRY_DELAY
    }

    /// When [`Self::act`] has something to do, unless more is scanned.
    pub fn deadline(&self, turn: &Turn<'_, impl Site>) -> Option<Instant> {
        if turn.scanned < self.awaited {
            return None;
        }
        if turn.progress.owed().is_some() {
            return Some(self.resting_until);
        }
        let due = turn.schedule.first().map(|first| {
            let ahead_ms = first.due.0.saturating_sub(horizon(turn.site).due.0).max(0);
            time::now() + Duration::from_millis(ahead_ms as u64).min(CLOCK_CHECK_INTERVAL)
        });
        let settling = (!turn.progress.is_settled()).then(|| self.resting_until + SETTLE_DELAY);
        Some(
            due.into_iter()
                .chain(settling)
                .min()?
                .max(self.resting_until),
        )
    }

    /// Takes at most one round to its end. The schedule's first record must be a waiting one.
    pub async fn act(&mut self, turn: &mut Turn<'_, impl Site>) -> Result<()> {
        if turn.scanned < self.awaited || time::now() < self.resting_until {
            self.report_wait(turn.scanned);
            return Ok(());
        }
        let is_due = (turn.schedule.first()).is_some_and(|first| first <= horizon(turn.site));
        let is_idle = time::now() >= self.resting_until + SETTLE_DELAY;
        let began = time::now();
        let outcome = match turn.progress.owed() {
            Some((number, round)) => self.repeat(turn, number, round).await?,
            None if is_due => self.begin(turn).await?,
            None if is_idle && !turn.progress.is_settled() => {
                let number = turn.progress.next_number(turn.site.wall_clock());
                let intent = turn.progress.intend(number, None);
                self.commit(turn, intent).await.map(|()| Duration::ZERO)
            }
            None => return Ok(()),
        };
        match outcome {
            Ok(spacing) => {
                self.resting_until = time::now().max(began + spacing);
                (self.retry_delay, self.warn_at) = (FIRST_RETRY_DELAY, None);
            }
            Err(obstacle) => self.back_off(&obstacle),
        }
        Ok(())
    }

    async fn begin(&mut self, turn: &mut Turn<'_, impl Site>) -> Result<Attempt> {
        let Some(target) = turn.site.target() else {
            return Ok(Err("its target is not known".into()));
        };
        let share = turn.memory.rounds.take(ROUND_BYTES_MAX).await;
        let limits = Limits {
            batch_bytes: target.batch_bytes_max,
            total_bytes: ROUND_BYTES_MAX,
        };
        let horizon = horizon(turn.site);
        let number = turn.progress.next_number(horizon.due);
        let source = self.partition.log().partition();
        let (mut parcel, mut last) = (Parcel::new(source, number, target.partition_count), None);
        let pack = |entry: &Entry| {
            let is_taken =
                turn.progress.delivered().covers(entry.place) || parcel.add(entry, limits);
            last = is_taken.then_some(entry.place).or(last);
            is_taken
        };
        let (last, spacing) = match turn.schedule.visit(horizon, pack).await? {
            true => (horizon, ROUND_SPACING),
            false => (last.expect("the first record fits"), Duration::ZERO),
        };
        let round = Round {
            cursor: Cursor {
                last,
                scanned: turn.scanned,
            },
            partition_count: target.partition_count,
        };
        let intent = turn.progress.intend(number, Some(round));
        let share = fitted(share, &parcel);
        let attempt = async {
            self.commit(turn, intent).await?;
            send(turn, parcel, share).await.map(|()| spacing)
        };
        Ok(attempt.await)
    }

    async fn repeat(
        &mut self,
        turn: &mut Turn<'_, impl Site>,
        number: RoundNumber,
        round: Round,
    ) -> Result<Attempt> {
        assert!(round.cursor.scanned <= turn.scanned);
        if let Some(intent) = turn.progress.amendment()
            && let Err(obstacle) = self.commit(turn, intent).await
        {
            return Ok(Err(obstacle));
        }
        let share = turn.memory.repeats.take(ROUND_BYTES_MAX).await;
        let source = self.partition.log().partition();
        let mut parcel = Parcel::new(source, number, round.partition_count);
        let pack = |entry: &Entry| {
            let is_owed =
                round.cursor.covers(entry.place) && !turn.progress.delivered().covers(entry.place);
            !is_owed || parcel.add(entry, Limits::NONE)
        };
        turn.schedule.visit(round.cursor.last, pack).await?;
        let share = fitted(share, &parcel);
        Ok(send(turn, parcel, share).await.map(|()| Duration::ZERO))
    }

    async fn commit(&mut self, turn: &mut Turn<'_, impl Site>, intent: Intent) -> Attempt<()> {
        let (store, now) = (turn.site.store(), turn.site.wall_clock());
        let appended = (self.partition).append_note(store, &INTENT_KEY, &intent.seal(), now);
        let offset = appended.map_err(|error| error.to_string())?.base_offset;
        let committed = async {
            let committed = self.partition.replicas().committed(offset + 1).await;
            committed.map_err(|error| error.to_string())
        };
        let outcome = patiently(turn.stopped, "its own replicas", committed).await;
        match outcome {
            Ok(()) => turn.progress.note_committed(Logged { offset, intent }),
            Err(_) => self.awaited = offset + 1,
        }
        outcome
    }

    fn report_wait(&mut self, scanned: Offset) {
        let log = self.partition.log();
        let left = self.awaited.min(log.high_watermark()) - scanned;
        if left > 0 && time::now() >= self.report_at {
            let name = log.name();
            tracing::info!("{name} delivers nothing until it has scanned {left} more offsets");
            self.report_at = time::now() + WARNING_INTERVAL;
        }
    }

    fn back_off(&mut self, obstacle: &str) {
        let now = time::now();
        if now >= *self.warn_at.get_or_insert(now + WARNING_INTERVAL) {
            let name = self.partition.log().name();
            tracing::warn!("cannot deliver the records of {name} yet: {obstacle}");
            self.warn_at = None;
        }
        self.resting_until = now + self.retry_delay;
        self.retry_delay = RETRY_DELAY_MAX.min(2 * self.retry_delay);
    }
}

/// What came of a round or an intent: how long after its beginning the next may follow, or else
/// what stood in its way.
type Attempt<T = Duration> = std::result::Result<T, String>;

/// The last place that is due. Times are rounded down to a millisecond, so a record waits until its
/// own is over, or it could be up to one early.
fn horizon(site: &impl Site) -> Place {
    Place {
        due: Timestamp(site.wall_clock().0 - 1),
        offset: Offset::MAX,
    }
}

fn fitted(mut share: Share, parcel: &Parcel) -> Share {
    share.resize(parcel.size_bytes());
    share
}

async fn send(turn: &mut Turn<'_, impl Site>, parcel: Parcel, _share: Share) -> Attempt<()> {
    let ((mut batches, dues), served) = (parcel.finish(), RefCell::new(Vec::new()));
    batches.retain(|&(index, _)| !turn.progress.is_served(index));
    let note = |index| served.borrow_mut().push(index);
    let outcome = patiently(turn.stopped, "its target", turn.site.send(batches, &note)).await;
    turn.progress.note_served(served.take());
    outcome?;
    turn.progress.note_arrived();
    let now = turn.site.wall_clock();
    metrics::add(Counter::DelayDelivered, dues.len());
    let lateness = |due: Timestamp| Duration::from_millis((now.0 - due.0).max(0) as u64);
    metrics::count_lateness(dues.into_iter().map(lateness));
    Ok(())
}

async fn patiently(
    stopped: &Latch,
    whom: &str,
    work: impl Future<Output = Attempt<()>>,
) -> Attempt<()> {
    let gives_up = async {
        time::timeout(PATIENCE, stopped.wait()).await;
        Err(format!("no answer from {whom}"))
    };
    or(work, gives_up).await
}
