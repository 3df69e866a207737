//! A log's indexes of tags and of keys. Each tells, by a hash, which batches of a segment may hold
//! a value.
//!
//! They are built behind the appends, and no result depends on how far they have come. Nothing
//! waits for them, and nothing but a search relies on them.

mod backlog;
pub mod build;
pub mod files;
mod index;
mod run;
mod search;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub use self::backlog::{Backlog, Urgency};
use self::index::Index;
pub use self::run::{Entry, Run, hash};
pub use self::search::{Candidates, candidates};
use super::Log;
use crate::record::Record;
use crate::runtime::time;
use crate::storage::layout;
use crate::types::{KIB, Offset};

/// Less than this waits for more, unless it is about to leave memory.
const URGENT_BYTES: usize = 256 * KIB;
/// After a fault. The delay doubles while that lasts, since each try is reported.
const RETRY_DELAY_MIN: Duration = Duration::from_secs(4);
const RETRY_DELAY_MAX: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Tags,
    Keys,
}

/// An index's segment and kind.
pub type Name = (Offset, Kind);
type Indexes = BTreeMap<Name, Index>;

#[derive(Default)]
pub struct HashIndexes {
    /// All that have a file, or may get one.
    indexes: RefCell<Indexes>,
    queued: Cell<Urgency>,
    /// Since the last step.
    appended_bytes: Cell<usize>,
    /// The indexes of the segments before this need no work.
    done_before: Cell<Offset>,
    unsaved_since: Cell<Option<Instant>>,
    retry_at: Cell<Option<Instant>>,
    retry_delay: Cell<Duration>,
    /// By [`Kind`], what the policy asks for; a log opens without one, and then keeps its files.
    wanted: Cell<Option<[bool; 2]>>,
    has_new_policy: Cell<bool>,
}

impl Kind {
    pub const ALL: [Self; 2] = [Self::Tags, Self::Keys];

    pub fn extension(self) -> &'static str {
        match self {
            Self::Tags => layout::TAG_INDEX,
            Self::Keys => layout::KEY_INDEX,
        }
    }

    pub fn of_extension(extension: &str) -> Option<Self> {
        (Self::ALL.into_iter()).find(|kind| kind.extension() == extension)
    }

    /// What of `record` is indexed.
    pub fn of<'a>(self, record: &Record<'a>) -> Option<&'a [u8]> {
        match self {
            Self::Tags => record.tag(),
            Self::Keys => record.key,
        }
    }

    fn wanted_by(log: &Log) -> impl Iterator<Item = Self> + use<> {
        let wanted = log.hashed.wanted.get().unwrap_or_default();
        (Self::ALL.into_iter()).filter(move |&kind| wanted[kind as usize])
    }
}

impl HashIndexes {
    pub(super) fn new(files: Vec<Name>, backlog: &Backlog) -> Self {
        let unread = |name: Name| (name, Index::new(name.0, true, &backlog.memory));
        Self {
            indexes: RefCell::new(files.into_iter().map(unread).collect()),
            ..Self::default()
        }
    }

    pub(super) fn into_files(self) -> Vec<Name> {
        self.indexes.into_inner().into_keys().collect()
    }

    pub(super) fn follow_policy(&self, log: &Log) {
        let wanted = Some([log.policy().indexes_tags, log.policy().indexes_keys]);
        if self.wanted.replace(wanted) != wanted {
            self.has_new_policy.set(true);
            self.start_over(log);
        }
    }

    pub(super) fn note_append(&self, log: &Log, batch_bytes: usize) {
        if self.is_wanted() {
            self.appended_bytes.update(|bytes| bytes + batch_bytes);
            match self.appended_bytes.get() >= URGENT_BYTES {
                true => self.ask_for_step(log, Urgency::Now),
                false => self.ask_for_step(log, Urgency::Soon),
            }
        }
    }

    /// Whether batches that have been written should stay in the tail. A step then drops them.
    pub(super) fn claims_tail(&self, log: &Log) -> bool {
        if self.is_wanted() {
            self.ask_for_step(log, Urgency::Now);
        }
        self.is_wanted()
    }

    pub(super) fn sweep(&self, log: &Log) {
        if self.is_overdue(log) || self.is_retry_due() {
            self.ask_for_step(log, Urgency::Soon);
        } else if self.retry_at.get().is_none() {
            self.retry_delay.take();
        }
    }

    /// Has what failed tried again later, even if nothing is appended.
    pub fn note_fault(&self) {
        if self.retry_at.get().is_none() {
            (self.retry_delay).update(|delay| (2 * delay).clamp(RETRY_DELAY_MIN, RETRY_DELAY_MAX));
            (self.retry_at).set(Some(time::now() + self.retry_delay.get()));
        }
    }

    fn is_retry_due(&self) -> bool {
        self.retry_at.get().is_some_and(|at| at <= time::now())
    }

    /// Only between steps: an index that joined in the middle of one would miss records.
    fn retry_if_due(&self) {
        if self.is_retry_due() {
            self.retry_at.set(None);
            self.done_before.set(Offset(0));
            (self.indexes.borrow_mut().values_mut()).for_each(|index| index.is_stuck = false);
        }
    }

    pub(super) fn clear(&self) {
        self.indexes.take();
    }

    pub(super) fn is_queued(&self) -> bool {
        self.queued.get() != Urgency::None
    }

    pub fn has_unsaved(&self) -> bool {
        self.unsaved_since.get().is_some()
    }

    pub fn memory_bytes(&self) -> usize {
        self.indexes
            .borrow()
            .values()
            .map(Index::memory_bytes)
            .sum()
    }

    /// For each kind that the policy asks for, how many offsets a search would have to read.
    pub fn lag(&self, log: &Log) -> [u64; 2] {
        let (mut lag, indexes) = ([0; 2], self.indexes.borrow());
        for kind in Kind::wanted_by(log) {
            for span in log.state.borrow().spans() {
                let reached = indexes
                    .get(&(span.base, kind))
                    .map_or(span.base, |it| it.end);
                lag[kind as usize] += (span.end - reached).max(0) as u64;
            }
        }
        lag
    }

    fn is_wanted(&self) -> bool {
        self.wanted.get().is_some_and(|wanted| wanted != [false; 2])
    }

    fn ask_for_step(&self, log: &Log, urgency: Urgency) {
        (log.resources.backlog).add(log.id(), &self.queued, urgency);
    }

    /// Has every segment looked at again.
    fn start_over(&self, log: &Log) {
        self.done_before.set(Offset(0));
        if self.is_wanted() || !self.indexes.borrow().is_empty() {
            self.ask_for_step(log, Urgency::Soon);
        }
    }

    fn suspect(&self, log: &Log, base: Offset, kind: Kind, run: Run) {
        self.with(base, kind, |index| {
            index.suspect = index
                .suspect
                .filter(|it| it.start < run.start)
                .or(Some(run));
        });
        self.start_over(log);
    }

    fn note_unsaved(&self) {
        (self.unsaved_since).update(|since| since.or_else(|| Some(time::now())));
    }

    fn is_overdue(&self, log: &Log) -> bool {
        let age_max = log.resources.backlog.options.unsaved_age_max;
        (self.unsaved_since.get()).is_some_and(|since| time::now() - since >= age_max)
    }

    fn with<T>(&self, base: Offset, kind: Kind, work: impl FnOnce(&mut Index) -> T) -> Option<T> {
        self.indexes.borrow_mut().get_mut(&(base, kind)).map(work)
    }

    fn names(&self, is_meant: impl Fn(Kind, &Index) -> bool) -> Vec<Name> {
        let indexes = self.indexes.borrow();
        let meant = indexes.iter().filter(|(name, it)| is_meant(name.1, it));
        meant.map(|(&name, _)| name).collect()
    }
}
