//! Time slices: a busy executor must still look at its rings now and then.
//!
//! glommio's own preemption timer cannot do this job. If it fires between being armed and the first
//! task running, as it does whenever the thread loses its core just then, the executor goes to
//! sleep with tasks ready, and stays asleep until some unrelated event. So that timer is set never
//! to fire. Instead the time in tasks is counted here, and once a slice is spent, each task that
//! offers to yield waits for the ring. The queues run empty, and the executor polls.

use std::cell::{Cell, OnceCell};
use std::future::poll_fn;
use std::io;
use std::os::fd::OwnedFd;
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use glommio::io::PollableFd;
use rustix::event::{EventfdFlags, eventfd};

pub const GLOMMIO_PREEMPT_TIMER: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
const SLICE: Duration = Duration::from_micros(500);

thread_local! {
    static SLICES: Slices = Slices {
        number: Cell::new(0),
        spent: Cell::new(Duration::ZERO),
        poll_began: Cell::new(Instant::now()),
        always_writable: OnceCell::new(),
    };
}

struct Slices {
    number: Cell<u64>,
    /// By the polls of this slice that have ended.
    spent: Cell<Duration>,
    poll_began: Cell<Instant>,
    always_writable: OnceCell<Rc<PollableFd<OwnedFd>>>,
}

pub fn start() -> io::Result<()> {
    let descriptor = PollableFd::new(eventfd(0, EventfdFlags::CLOEXEC)?)?;
    SLICES.with(|slices| drop(slices.always_writable.set(Rc::new(descriptor))));
    Ok(())
}

/// Counts the time that `task` runs against the slices.
pub async fn metered<T>(task: impl Future<Output = T>) -> T {
    let mut task = pin!(task);
    poll_fn(|context| {
        let began = Instant::now();
        SLICES.with(|slices| slices.poll_began.set(began));
        let poll = task.as_mut().poll(context);
        SLICES.with(|slices| slices.spent.update(|spent| spent + began.elapsed()));
        poll
    })
    .await
}

pub async fn yield_if_spent() {
    let spent_slice = SLICES.with(|slices| {
        let is_spent = slices.spent.get() + slices.poll_began.get().elapsed() >= SLICE;
        let descriptor = slices.always_writable.get().filter(|_| is_spent)?;
        Some((slices.number.get(), descriptor.clone()))
    });
    let Some((number, descriptor)) = spent_slice else {
        return;
    };
    if let Err(error) = descriptor.writable().await {
        super::halt(format_args!("cannot poll the ring: {error}"));
    }
    SLICES.with(|slices| {
        // The first task to come back begins the next slice.
        if slices.number.get() == number {
            slices.number.set(number + 1);
            slices.spent.set(Duration::ZERO);
        }
    });
}
