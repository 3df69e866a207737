//! What the connections of one run share: its clock, its limits and its progress.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io, thread};

use indicatif::{HumanBytes, HumanCount, ProgressBar};

use super::BenchError;
use super::report::{Report, Tally, new_histogram};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);
const CATCH_UP_TIME: Duration = Duration::from_secs(5);

/// A run ends at the first limit that it reaches. The limits count from the end of the warm-up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub warmup: Duration,
    pub duration: Option<Duration>,
    pub records: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Warmup,
    Measuring,
    Over,
}

pub struct Run {
    pub started: Instant,
    measured_from: Instant,
    deadline: Option<Instant>,
    records_left: AtomicU64,
    failed: AtomicBool,
    /// Records and bytes so far, the warm-up's included.
    records_seen: AtomicU64,
    bytes_seen: AtomicU64,
}

impl Run {
    pub fn new(limits: Limits) -> Self {
        let started = Instant::now();
        let measured_from = started + limits.warmup;
        Self {
            started,
            measured_from,
            deadline: limits.duration.map(|duration| measured_from + duration),
            records_left: AtomicU64::new(limits.records.unwrap_or(u64::MAX)),
            failed: AtomicBool::new(false),
            records_seen: AtomicU64::new(0),
            bytes_seen: AtomicU64::new(0),
        }
    }

    /// Runs `work` for each connection on a thread of its own, and stops all at the first error.
    pub fn execute<Connection: Send>(
        limits: Limits,
        connections: Vec<Connection>,
        work: impl Fn(Connection, &Self) -> Result<Tally, BenchError> + Sync,
    ) -> Result<Report, BenchError> {
        let run = Self::new(limits);
        thread::scope(|scope| {
            let (run, work) = (&run, &work);
            let (results, finished) = mpsc::channel();
            let spawned = connections.into_iter().try_for_each(move |connection| {
                let results = results.clone();
                // Nobody listens any more once another connection has failed.
                let task = move || drop(results.send(work(connection, run)));
                let thread = thread::Builder::new().spawn_scoped(scope, task);
                thread.map(drop).map_err(BenchError::Thread)
            });
            let report = spawned.and_then(|()| run.watch(&finished));
            run.failed.store(report.is_err(), Relaxed);
            report
        })
    }

    /// Goes on with several connections in place of the one that has come as far as `tally`.
    pub fn fail_over<Connection: Send>(
        &self,
        mut tally: Tally,
        connections: Vec<Connection>,
        work: impl Fn(Connection) -> Result<Tally, BenchError> + Sync,
    ) -> Result<Tally, BenchError> {
        tally.failovers += 1;
        tally.merge(&self.together(connections, work)?);
        Ok(tally)
    }

    /// Like [`Self::execute`], with neither progress nor a report.
    pub fn together<Connection: Send>(
        &self,
        connections: Vec<Connection>,
        work: impl Fn(Connection) -> Result<Tally, BenchError> + Sync,
    ) -> Result<Tally, BenchError> {
        let mut tally = Tally::default();
        let stop_all = |_: &BenchError| self.abandon();
        thread::scope(|scope| {
            let (mut threads, work) = (Vec::new(), &work);
            for connection in connections {
                let task = move || work(connection).inspect_err(stop_all);
                let thread = thread::Builder::new().spawn_scoped(scope, task);
                threads.push(thread.map_err(BenchError::Thread).inspect_err(stop_all)?);
            }
            for thread in threads {
                tally.merge(&thread.join().expect("no connection's thread panics")?);
            }
            Ok(tally)
        })
    }

    pub fn abandon(&self) {
        self.failed.store(true, Relaxed);
    }

    pub fn phase(&self, now: Instant) -> Phase {
        let is_late = self.deadline.is_some_and(|deadline| now >= deadline);
        if is_late || self.failed.load(Relaxed) || self.records_left.load(Relaxed) == 0 {
            Phase::Over
        } else if now < self.measured_from {
            Phase::Warmup
        } else {
            Phase::Measuring
        }
    }

    /// A request belongs to the phase in which it was due, so that a stall at the end of a run is
    /// charged for all that it held up. Only one far behind its schedule is given up.
    pub fn phase_of_request(&self, due: Instant, now: Instant) -> Phase {
        match self.deadline {
            Some(deadline) if now >= deadline + CATCH_UP_TIME => Phase::Over,
            _ => self.phase(due),
        }
    }

    pub fn is_past_warmup(&self, now: Instant) -> bool {
        now >= self.measured_from
    }

    /// Takes up to `records` from what is left of the limit, and returns how many it got.
    pub fn claim(&self, records: u64) -> u64 {
        let take = |left: u64| Some(left.saturating_sub(records));
        let (Ok(left) | Err(left)) = self.records_left.fetch_update(Relaxed, Relaxed, take);
        left.min(records)
    }

    /// Gives back records that were claimed, and never acknowledged.
    pub fn release(&self, records: u64) {
        self.records_left.fetch_add(records, Relaxed);
    }

    pub fn add_progress(&self, records: u64, bytes: u64) {
        self.records_seen.fetch_add(records, Relaxed);
        self.bytes_seen.fetch_add(bytes, Relaxed);
    }

    /// Over all connections, the warm-up included.
    pub fn records_seen(&self) -> u64 {
        self.records_seen.load(Relaxed)
    }

    /// Shows progress, if standard error is a terminal, until every connection has finished.
    fn watch(
        &self,
        finished: &mpsc::Receiver<Result<Tally, BenchError>>,
    ) -> Result<Report, BenchError> {
        let mut progress = Progress::new(self.started);
        let mut total = Tally::default();
        let mut cpu_before = None;
        loop {
            let warmup_left = self.measured_from.saturating_duration_since(Instant::now());
            if warmup_left.is_zero() && cpu_before.is_none() {
                cpu_before = Some(cpu_time().map_err(BenchError::CpuTime)?);
            }
            let wait = match cpu_before {
                Some(_) => PROGRESS_INTERVAL,
                None => PROGRESS_INTERVAL.min(warmup_left),
            };
            match finished.recv_timeout(wait) {
                Ok(tally) => total.merge(&tally?),
                Err(RecvTimeoutError::Timeout) => progress.show(self),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        let ended = total.last_answer.ok_or(BenchError::NothingMeasured)?;
        let cpu_after = cpu_time().map_err(BenchError::CpuTime)?;
        Ok(Report {
            tally: total,
            records_with_warmup: self.records_seen(),
            end_to_end_us: new_histogram(),
            measured_from: SystemTime::now() - self.measured_from.elapsed(),
            elapsed: ended - self.measured_from,
            cpu: cpu_after - cpu_before.unwrap_or(cpu_after),
        })
    }
}

/// A line with the rates since it was last shown.
struct Progress {
    line: ProgressBar,
    shown_at: Instant,
    records: u64,
    bytes: u64,
}

impl Progress {
    fn new(started: Instant) -> Self {
        Self {
            line: ProgressBar::new_spinner(),
            shown_at: started,
            records: 0,
            bytes: 0,
        }
    }

    fn show(&mut self, run: &Run) {
        let now = Instant::now();
        let (records, bytes) = (run.records_seen(), run.bytes_seen.load(Relaxed));
        let rate = |gained: u64| (gained as f64 / (now - self.shown_at).as_secs_f64()) as u64;
        let is_warmup = run.phase(now) == Phase::Warmup;
        self.line.set_message(format!(
            "{} s{}: {} records, {} records/s, {}/s",
            (now - run.started).as_secs(),
            if is_warmup { " (warm-up)" } else { "" },
            HumanCount(records),
            HumanCount(rate(records - self.records)),
            HumanBytes(rate(bytes - self.bytes)),
        ));
        (self.shown_at, self.records, self.bytes) = (now, records, bytes);
    }
}

/// The user and system time of this process, to a clock tick.
fn cpu_time() -> io::Result<Duration> {
    let status = fs::read_to_string("/proc/self/stat")?;
    // The second field, the command's name, may hold anything; the times are the 14th and 15th.
    let after_name = status.rsplit(')').next().unwrap_or_default();
    let times = after_name.split_whitespace().skip(11).take(2);
    let ticks: Result<u64, _> = times.map(str::parse::<u64>).sum();
    let ticks = ticks.map_err(io::Error::other)?;
    Ok(Duration::from_millis(
        ticks * 1000 / rustix::param::clock_ticks_per_second(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_that_was_due_before_the_end_is_sent_after_it() {
        let duration = Duration::from_secs(10);
        let run = Run::new(Limits {
            duration: Some(duration),
            ..Limits::default()
        });
        let (due, end) = (run.started + duration / 2, run.started + duration);
        assert_eq!(run.phase_of_request(due, end), Phase::Measuring);
        assert_eq!(run.phase_of_request(end, end), Phase::Over);
        assert_eq!(run.phase_of_request(due, end + CATCH_UP_TIME), Phase::Over);
    }
}
