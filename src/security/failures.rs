//! Keeps strangers from filling the log.

use std::fmt;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::runtime::time;

const LINES_MAX: u32 = 20;
const WINDOW: Duration = Duration::from_secs(60);

/// Failures of one kind. All threads share it.
pub struct FailureLog(Mutex<Failures>);

struct Failures {
    lines_max: u32,
    window_end: Option<Instant>,
    lines: u32,
    unlogged: u64,
}

impl Default for FailureLog {
    fn default() -> Self {
        Self::with_lines_a_minute(LINES_MAX)
    }
}

impl FailureLog {
    pub const fn with_lines_a_minute(lines_max: u32) -> Self {
        Self(Mutex::new(Failures {
            lines_max,
            window_end: None,
            lines: 0,
            unlogged: 0,
        }))
    }

    /// Logs `line`, unless there have been too many.
    pub fn warn(&self, line: fmt::Arguments<'_>) {
        let unlogged = (self.0.lock().expect("a panic ends the process")).note(time::now());
        match unlogged {
            None => {}
            Some(0) => tracing::warn!("{line}"),
            Some(count) => tracing::warn!("{line} ({count} earlier failures were not logged)"),
        }
    }
}

impl Failures {
    /// If this one may be logged: how many were not, since the last that was.
    fn note(&mut self, now: Instant) -> Option<u64> {
        if self.window_end.is_none_or(|end| end <= now) {
            (self.window_end, self.lines) = (Some(now + WINDOW), 0);
        }
        if self.lines == self.lines_max {
            self.unlogged += 1;
            return None;
        }
        self.lines += 1;
        Some(std::mem::take(&mut self.unlogged))
    }
}

#[test]
fn what_is_left_out_is_counted_in_the_next_line() {
    let mut failures = FailureLog::default().0.into_inner().unwrap();
    let start = Instant::now();
    let logged = (0..LINES_MAX + 7).filter_map(|_| failures.note(start));
    assert_eq!(Vec::from_iter(logged), [0; LINES_MAX as usize]);
    assert_eq!(failures.note(start + WINDOW), Some(7));
    assert_eq!(failures.note(start + WINDOW), Some(0));
}
