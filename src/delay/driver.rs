//! The task of one replica of a delay partition: it scans what is committed into the schedule,
//! keeps that on disk and, while the replica leads, has it delivered.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_lite::future::or;

use super::dispatcher::{Dispatcher, Turn};
use super::manifest::Manifest;
use super::pace::Pace;
use super::progress::{INTENT, INTENT_KEY, Intent, Logged, Place, Progress};
use super::schedule::{Schedule, YIELD_RECORDS};
use super::{Memory, Site};
use crate::record;
use crate::runtime::sync::{Event, Latch};
use crate::runtime::{self, time};
use crate::storage::{Annex, Log, ReadLimit, StorageError};
use crate::types::{KIB, MIB, Offset};

type Result<T> = std::result::Result<T, StorageError>;

const READ_LIMIT: ReadLimit = ReadLimit {
    bytes: 256 * KIB,
    at_least_one: true,
};
/// Between two rounds, so that a flood of appends makes nothing late.
const SCAN_BYTES_MAX: usize = MIB;
/// These two bound what a restart has to scan and to pass over.
const UNSAVED_BYTES_MAX: usize = 16 * MIB;
const SAVE_INTERVAL: Duration = Duration::from_secs(10);
/// How often to look for a usable log, such as the one that takes the place of a log that was cut.
const LOG_POLL_INTERVAL: Duration = Duration::from_millis(50);
const FAULT_PAUSE: Duration = Duration::from_secs(5);
/// Damage is never passed over, since it may hold a waiting record or the last intent.
const REMEDY: &str = "; records from there on are not delivered until the file is restored, the \
                      replica is copied anew, or `corelane verify --repair` has been run on the \
                      stopped broker";

#[derive(Default)]
pub struct Driver {
    pub pace: Pace,
    stopped: Latch,
    has_news: Cell<bool>,
    changed: Rc<Event>,
    led_waiting_count: Cell<u64>,
}

/// A driver's state for as long as its log is not cut and its files are sound.
struct Session<'a, S> {
    driver: &'a Driver,
    site: &'a S,
    memory: &'a Memory,
    log: Rc<Log>,
    schedule: Schedule,
    progress: Progress,
    dispatcher: Option<Dispatcher>,
    /// The first record that the schedule has not seen.
    scanned: Offset,
    unsaved_bytes: usize,
    save_at: Option<Instant>,
    /// After a full disk or an unreadable log, only delivery goes on until then.
    paused_until: Option<Instant>,
}

impl Driver {
    /// Returns once it has been stopped, and uses the disk no more.
    pub async fn run(&self, site: &impl Site, memory: &Rc<Memory>) {
        // After a failure the schedule is built anew from the log: at once the first time, and
        // after a pause from then on.
        let mut is_trusted = true;
        while !self.stopped.is_set() {
            let mut pause = LOG_POLL_INTERVAL;
            if let Some(log) = site.log().filter(|it| !it.is_deleted() && !it.is_offline()) {
                match self.serve(site, memory, &log, is_trusted).await {
                    Ok(()) | Err(StorageError::Deleted | StorageError::Offline) => {}
                    Err(error) => {
                        tracing::error!("the schedule of {} has failed: {error}", log.name());
                        if !std::mem::take(&mut is_trusted) {
                            pause = FAULT_PAUSE;
                        }
                    }
                }
                is_trusted |= log.is_deleted();
            }
            self.led_waiting_count.set(0);
            self.pace.note_scan(Offset(0), 0, 0);
            time::timeout(pause, self.stopped.wait()).await;
        }
    }

    /// Makes the driver ask its site again whether the replica leads.
    pub fn note_roles(&self) {
        self.has_news.set(true);
        self.changed.notify();
    }

    pub fn stop(&self) {
        self.stopped.set();
        self.note_roles();
    }

    /// Zero unless the replica leads, so that a sum over the cluster counts each record once.
    pub fn led_waiting_count(&self) -> u64 {
        self.led_waiting_count.get()
    }

    async fn serve(
        &self,
        site: &impl Site,
        memory: &Rc<Memory>,
        log: &Rc<Log>,
        is_trusted: bool,
    ) -> Result<()> {
        let annex = Annex::new(site.store().clone(), log.clone());
        let manifest = Manifest::load(&annex, log, is_trusted).await?;
        let mut session = Session {
            driver: self,
            site,
            memory,
            log: log.clone(),
            schedule: Schedule::new(annex, memory.clone(), manifest.runs, self.changed.clone()),
            progress: Progress::new(manifest.logged),
            dispatcher: None,
            scanned: manifest.scanned,
            unsaved_bytes: 0,
            save_at: None,
            paused_until: None,
        };
        let outcome = session.run().await;
        self.pace.set_binding(false);
        session.schedule.close().await;
        outcome
    }
}

impl<S: Site> Session<'_, S> {
    async fn run(&mut self) -> Result<()> {
        // The offset of the intent that retention was last told of.
        let mut sieved = Offset::NONE;
        while !self.driver.stopped.is_set() && !self.log.is_deleted() {
            self.driver.has_news.set(false);
            self.paused_until.take_if(|until| *until <= time::now());
            if self.paused_until.is_none() {
                match self.keep_up().await {
                    Err(error) if error.is_disk_full() => self.pause(&error),
                    outcome => outcome?,
                }
            }
            self.schedule.discard(self.progress.delivered()).await?;
            let deadline = self.dispatch().await?;
            let logged = self.progress.logged();
            if std::mem::replace(&mut sieved, logged.offset) != logged.offset {
                self.log.set_sieve(Rc::new(logged.clone()));
            }
            let waiting_count = self
                .dispatcher
                .as_ref()
                .map(|_| self.schedule.waiting_count());
            (self.driver.led_waiting_count).set(waiting_count.unwrap_or(0));
            // A rebuild, damage or a stalled target may last for hours, and must not stop producers.
            let is_delivering = |it: &Dispatcher| it.is_delivering(self.scanned);
            (self.driver.pace).set_binding(
                self.paused_until.is_none() && self.dispatcher.as_ref().is_some_and(is_delivering),
            );
            self.wait(deadline).await;
            runtime::yield_if_needed().await;
        }
        if self.unsaved_bytes == 0 || self.log.is_deleted() {
            return Ok(());
        }
        // The next start then does not depend on the batches that have been scanned.
        match self.save().await {
            Err(error) if error.is_disk_full() => Ok(()),
            outcome => outcome,
        }
    }

    async fn keep_up(&mut self) -> Result<()> {
        let (from, from_bytes) = (self.scanned, self.unsaved_bytes);
        let outcome = self.scan().await;
        let (count, bytes) = (self.scanned - from, self.unsaved_bytes - from_bytes);
        (self.driver.pace).note_scan(self.scanned, count as usize, bytes);
        outcome?;
        self.schedule.tend_merges()?;
        if self.unsaved_bytes > 0 || self.schedule.has_obsolete_runs() {
            self.save_at.get_or_insert(time::now() + SAVE_INTERVAL);
        }
        if self.unsaved_bytes >= UNSAVED_BYTES_MAX
            || self.save_at.is_some_and(|at| at <= time::now())
        {
            self.save().await?;
        }
        Ok(())
    }

    async fn save(&mut self) -> Result<()> {
        self.schedule.discard(self.progress.delivered()).await?;
        let logged = self.progress.logged();
        self.schedule.save(&self.log, self.scanned, logged).await?;
        (self.unsaved_bytes, self.save_at) = (0, None);
        Ok(())
    }

    async fn scan(&mut self) -> Result<()> {
        let end = self.log.high_watermark();
        let bytes_max = self.unsaved_bytes + SCAN_BYTES_MAX;
        // Retention has removed only what was delivered.
        self.scanned = self.scanned.max(self.log.start_offset());
        while self.scanned < end && self.unsaved_bytes < bytes_max {
            let _turn = self.memory.scans.take().await;
            let fetched = match self.log.read_range(self.scanned..end, READ_LIMIT).await {
                Ok(fetched) => fetched,
                Err(StorageError::Trimmed | StorageError::Deleted) => break,
                Err(error) => {
                    self.pause(&error);
                    break;
                }
            };
            for batch in fetched.chunks.iter().flat_map(|it| record::batches(it)) {
                let (header, batch) = batch.map_err(|cause| self.damage(cause))?;
                // What has been read is used up, unless it inflates to far more.
                if self.unsaved_bytes >= bytes_max + SCAN_BYTES_MAX {
                    return Ok(());
                }
                self.scan_batch(batch, header.is_control()).await?;
            }
            self.scanned = self.scanned.max(fetched.next_offset);
        }
        Ok(())
    }

    async fn scan_batch(&mut self, batch: &[u8], is_control: bool) -> Result<()> {
        let opened = (self.log.inflater().open(batch).await).map_err(|cause| self.damage(cause))?;
        for (index, record) in opened.records.iter().enumerate() {
            let record = record.map_err(|cause| self.damage(cause))?;
            if record.offset < self.scanned {
                continue;
            }
            if !is_control {
                if self.schedule.must_spill() {
                    self.schedule.spill().await?;
                }
                self.schedule.insert(Place::of(&record), record.contents);
            } else if record.key == Some(&INTENT_KEY) {
                let (offset, value) = (record.offset, record.value.unwrap_or_default());
                let intent = INTENT.open(&self.folder(), value, Intent::take)?;
                self.progress.note_committed(Logged { offset, intent });
            }
            self.scanned = record.offset + 1;
            self.unsaved_bytes += record.contents.len();
            if index.is_multiple_of(YIELD_RECORDS) {
                runtime::yield_if_needed().await;
            }
        }
        Ok(())
    }

    /// Gives the time at which there is more to do.
    async fn dispatch(&mut self) -> Result<Option<Instant>> {
        let led = (self.site.partition()).filter(|it| Rc::ptr_eq(it.log(), &self.log));
        self.dispatcher = led.map(|partition| match self.dispatcher.take() {
            Some(dispatcher) if dispatcher.is_of(&partition) => dispatcher,
            _ => Dispatcher::new(partition),
        });
        let Some(dispatcher) = &mut self.dispatcher else {
            return Ok(None);
        };
        let mut turn = Turn {
            site: self.site,
            memory: self.memory,
            stopped: &self.driver.stopped,
            schedule: &self.schedule,
            progress: &mut self.progress,
            scanned: self.scanned,
        };
        dispatcher.act(&mut turn).await?;
        // Records that it has just delivered count as due, so the next pass discards them.
        Ok(dispatcher.deadline(&turn))
    }

    async fn wait(&self, deadline: Option<Instant>) {
        let has_work = || {
            let is_behind = self.scanned < self.log.high_watermark() || self.schedule.has_merged();
            self.driver.has_news.get()
                || self.log.is_deleted()
                || (is_behind && self.paused_until.is_none())
        };
        let work = Event::any_until([self.log.changed(), &*self.driver.changed], has_work);
        match deadline
            .into_iter()
            .chain(self.paused_until.or(self.save_at))
            .min()
        {
            Some(deadline) => or(work, time::sleep_until(deadline)).await,
            None => work.await,
        }
    }

    fn pause(&mut self, error: &StorageError) {
        let (name, remedy) = (self.log.name(), if error.is_damage() { REMEDY } else { "" });
        tracing::error!("the schedule of {name} has to wait: {error}{remedy}");
        self.paused_until = Some(time::now() + FAULT_PAUSE);
    }

    fn folder(&self) -> std::path::PathBuf {
        self.log.directory().join(self.log.name().to_string())
    }

    fn damage(&self, cause: impl std::fmt::Display) -> StorageError {
        StorageError::corrupt(&self.folder(), 0, cause)
    }
}
