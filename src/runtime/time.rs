//! Clocks and deadlines.
//!
//! All of a thread's deadlines are in one ordered map, over a single timerfd. glommio's own timers
//! are scanned on every poll and resolve only milliseconds, so none is used.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use glommio::io::PollableFd;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

use crate::types::Timestamp;

/// Longer sleeps are cut to this, which keeps the arithmetic on instants in range.
const SLEEP_MAX: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

thread_local! {
    static DEADLINES: RefCell<Deadlines> = RefCell::default();
}

#[derive(Default)]
struct Deadlines {
    sleepers: BTreeMap<(Instant, u64), Waker>,
    next_ticket: u64,
    timer: Option<Rc<PollableFd<OwnedFd>>>,
    /// When the timer fires. It is only ever moved closer: a cancelled sleep costs a spare
    /// wake-up later instead of a system call now.
    armed_for: Option<Instant>,
}

pub fn now() -> Instant {
    #[cfg(test)]
    if let Some(world) = super::sim::current() {
        return world.now();
    }
    Instant::now()
}

pub fn wall_clock() -> Timestamp {
    #[cfg(test)]
    if let Some(world) = super::sim::current() {
        return world.wall_clock();
    }
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH);
    Timestamp(elapsed.unwrap_or_default().as_millis() as i64)
}

pub fn sleep(duration: Duration) -> Sleep {
    sleep_until(now() + duration.min(SLEEP_MAX))
}

pub fn sleep_until(deadline: Instant) -> Sleep {
    Sleep {
        deadline,
        ticket: None,
    }
}

/// The result of `future`, or `None` if `duration` passes first.
pub async fn timeout<T>(duration: Duration, future: impl Future<Output = T>) -> Option<T> {
    let expiry = async {
        sleep(duration).await;
        None
    };
    futures_lite::future::or(async { Some(future.await) }, expiry).await
}

pub struct Sleep {
    deadline: Instant,
    ticket: Option<u64>,
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let deadline = self.deadline;
        if now() >= deadline {
            return Poll::Ready(());
        }
        DEADLINES.with_borrow_mut(|deadlines| {
            let ticket = *self.ticket.get_or_insert_with(|| {
                deadlines.next_ticket += 1;
                deadlines.next_ticket
            });
            let waker = context.waker();
            let sleeper = deadlines.sleepers.entry((deadline, ticket));
            sleeper.or_insert_with(|| waker.clone()).clone_from(waker);
            if deadlines.armed_for.is_none_or(|armed| deadline < armed) {
                deadlines.arm(Some(deadline));
            }
        });
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            let key = (self.deadline, ticket);
            // The map is gone only while the thread ends.
            let _waker = DEADLINES.try_with(|all| all.borrow_mut().sleepers.remove(&key));
        }
    }
}

impl Deadlines {
    /// Setting a timerfd also clears its readiness, so it is never read.
    fn arm(&mut self, deadline: Option<Instant>) {
        self.armed_for = deadline;
        let Some(timer) = &self.timer else { return };
        // Zero disarms the timer.
        let delay = deadline.map_or(Duration::ZERO, |deadline| {
            let remaining = deadline.saturating_duration_since(now());
            remaining.max(Duration::from_nanos(1))
        });
        let setting = Itimerspec {
            it_interval: Timespec::default(),
            it_value: delay.try_into().expect("sleeps are cut to a century"),
        };
        timerfd_settime(timer.get_ref(), TimerfdTimerFlags::empty(), &setting)
            .expect("a timerfd accepts any valid delay");
    }
}

/// The earliest moment at which a task of this thread wants to wake.
pub(super) fn next_deadline() -> Option<Instant> {
    DEADLINES.with_borrow(|deadlines| deadlines.sleepers.keys().next().map(|key| key.0))
}

pub(super) fn wake_due_sleepers() {
    let later = (now(), u64::MAX);
    let due = DEADLINES.with_borrow_mut(|deadlines| {
        let waiting = deadlines.sleepers.split_off(&later);
        std::mem::replace(&mut deadlines.sleepers, waiting)
    });
    due.into_values().for_each(Waker::wake);
}

pub(super) fn start_timer() -> io::Result<()> {
    let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
    let timer = timerfd_create(TimerfdClockId::Monotonic, flags)?;
    let timer = Rc::new(PollableFd::new(timer)?);
    DEADLINES.with_borrow_mut(|deadlines| deadlines.timer = Some(timer.clone()));
    super::spawn(async move {
        loop {
            if let Err(error) = timer.readable().await {
                super::halt(format_args!("cannot wait for the timer: {error}"));
            }
            wake_due_sleepers();
            let next = next_deadline();
            DEADLINES.with_borrow_mut(|deadlines| deadlines.arm(next));
        }
    });
    Ok(())
}
