//! The audit log: who was refused what, and who changed the ACLs.
//!
//! A thread of its own writes the lines, so a log that is slow to read holds up no request. What
//! does not fit the rate or the queue is counted, and the count is logged.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use rustc_hash::FxBuildHasher;

use super::{Caller, Resource};
use crate::metadata::{Acl, Operation};
use crate::metrics::{self, Counter};

const LOGGER: &str = "corelane::audit";
const PERIOD: Duration = Duration::from_secs(1);
/// The most refusals that one thread logs in a period.
const REFUSALS_MAX: usize = 100;
/// So that one user's refusals do not hide another's.
const REFUSALS_PER_USER_MAX: usize = 20;
const QUEUE_MAX: usize = 1024;
const QUOTED_BYTES_MAX: usize = 256;

static QUEUE: OnceLock<SyncSender<Entry>> = OnceLock::new();
static LEFT_OUT: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static RECENT: RefCell<Recent> = RefCell::default();
}

enum Entry {
    Refusal(String),
    /// Who did what, and to which ACLs.
    Change(String, Vec<Arc<Acl>>),
    /// Answered once all before it is written.
    Flush(SyncSender<()>),
}

/// The refusals that a thread has logged in the current period.
#[derive(Default)]
struct Recent {
    since: Option<Instant>,
    /// Hashes of the user, and of the whole refusal.
    logged: Vec<(u64, u64)>,
}

/// A user's text, in quotes, escaped, and cut if it is long.
pub(super) struct Quoted<'a>(pub &'a str);

/// Until this is called, refusals are only counted.
pub fn start() -> io::Result<()> {
    let (sender, receiver) = mpsc::sync_channel(QUEUE_MAX);
    if QUEUE.set(sender).is_ok() {
        let builder = thread::Builder::new().name("audit".into());
        builder.spawn(move || write(&receiver))?;
    }
    Ok(())
}

/// Waits until what has been noted is in the log.
pub fn flush() {
    let (sender, written) = mpsc::sync_channel(1);
    if let Some(queue) = QUEUE.get() {
        queue
            .send(Entry::Flush(sender))
            .expect("the writer never ends");
        written.recv().expect("the writer answers a flush");
    }
}

pub(super) fn refusal(
    caller: &Caller,
    operation: Operation,
    resource: Resource<'_>,
    request: &dyn fmt::Display,
) {
    metrics::add(Counter::Refusals, 1);
    let user = FxBuildHasher.hash_one(caller.principal());
    let whole = FxBuildHasher.hash_one((caller, operation, resource));
    if RECENT.with_borrow_mut(|recent| recent.admit(user, whole, Instant::now())) {
        let (kind, name) = (resource.resource_type, Quoted(resource.name));
        send(Entry::Refusal(format!(
            "{caller} was refused {operation} on {kind} {name}, in {request}"
        )));
    } else {
        LEFT_OUT.fetch_add(1, Ordering::Relaxed);
    }
}

/// `verb` says what `caller` has done with `acls`.
pub fn change(caller: &Caller, verb: &str, acls: Vec<Arc<Acl>>) {
    if !acls.is_empty() {
        send(Entry::Change(format!("{caller} {verb}"), acls));
    }
}

fn send(entry: Entry) {
    if QUEUE.get().is_none_or(|it| it.try_send(entry).is_err()) {
        LEFT_OUT.fetch_add(1, Ordering::Relaxed);
    }
}

fn write(entries: &Receiver<Entry>) {
    let mut counted_at = Instant::now();
    loop {
        match entries.recv_timeout(PERIOD) {
            Ok(Entry::Refusal(line)) => tracing::info!(target: LOGGER, "audit: {line}"),
            Ok(Entry::Change(deed, acls)) => {
                for acl in acls {
                    tracing::info!(target: LOGGER, "audit: {deed} the ACL {acl}");
                }
            }
            Ok(Entry::Flush(written)) => {
                count_left_out();
                written.send(()).expect("the flusher waits");
            }
            Err(_) => {}
        }
        if counted_at.elapsed() >= PERIOD {
            counted_at = Instant::now();
            count_left_out();
        }
    }
}

fn count_left_out() {
    if let count @ 1.. = LEFT_OUT.swap(0, Ordering::Relaxed) {
        tracing::info!(target: LOGGER, "audit: left out {count} repeated or excess entries");
    }
}

impl Recent {
    fn admit(&mut self, user: u64, whole: u64, now: Instant) -> bool {
        if self.since.is_none_or(|since| now - since >= PERIOD) {
            self.since = Some(now);
            self.logged.clear();
        }
        let of_user = self.logged.iter().filter(|it| it.0 == user);
        let is_admitted = self.logged.len() < REFUSALS_MAX
            && of_user.count() < REFUSALS_PER_USER_MAX
            && !self.logged.contains(&(user, whole));
        self.logged.extend(is_admitted.then_some((user, whole)));
        is_admitted
    }
}

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shown, rest) = (self.0).split_at(self.0.floor_char_boundary(QUOTED_BYTES_MAX));
        let ellipsis = if rest.is_empty() { "" } else { "..." };
        write!(formatter, "{shown:?}{ellipsis}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_refusals_is_bounded_and_hides_no_other_user() {
        let (mut recent, now) = (Recent::default(), Instant::now());
        let mut admitted = |user, wholes: std::ops::Range<u64>, now| {
            wholes.filter(|&it| recent.admit(user, it, now)).count()
        };
        assert_eq!(admitted(1, 0..1, now), 1);
        assert_eq!(admitted(1, 0..1, now), 0);
        assert_eq!(admitted(2, 0..1000, now), REFUSALS_PER_USER_MAX);
        let others: usize = (3..1000).map(|user| admitted(user, 0..1, now)).sum();
        assert_eq!(1 + REFUSALS_PER_USER_MAX + others, REFUSALS_MAX);
        assert_eq!(admitted(1, 0..1, now + PERIOD), 1);
    }

    #[test]
    fn a_name_cannot_forge_a_line_or_fill_the_log() {
        assert_eq!(Quoted("a\"\n\x1b[2J").to_string(), r#""a\"\n\u{1b}[2J""#);
        let long = Quoted(&"é".repeat(1000)).to_string();
        assert_eq!(long, format!("\"{}\"...", "é".repeat(128)));
    }
}
