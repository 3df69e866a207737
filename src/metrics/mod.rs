//! Counters, of which each thread has its own, and the text in which Prometheus reads them.
//!
//! Counting touches only the current thread's memory. Whoever wants the figures asks that thread
//! for a [`snapshot`]. This module does not know which threads are shards, or who asks.

mod histogram;
pub mod loggers;
mod text;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashMap;

pub use self::histogram::Histogram;
pub use self::text::{CONTENT_TYPE, Kind, Page};
use crate::types::TopicId;

thread_local! {
    static COUNTS: RefCell<Counts> = RefCell::default();
}

macro_rules! counters {
    ($($counter:ident = $name:literal, $help:literal;)*) => {
        #[derive(Clone, Copy)]
        pub enum Counter {
            $($counter,)*
        }

        /// Each counter with its name and its meaning.
        pub const COUNTERS: &[(Counter, &str, &str)] = &[$((Counter::$counter, $name, $help),)*];
    };
}

counters! {
    Connections = "connections_total", "Connections accepted.";
    Moves = "connection_moves_total", "Connections that came here from another shard.";
    Hangups = "hangups_total", "Connections closed over a request that could not be answered.";
    Refusals = "authorization_refusals_total", "Operations that the ACLs did not allow.";
    Logins = "logins_total", "Logins by SASL that succeeded, renewals included.";
    FailedLogins = "failed_logins_total", "Logins that were refused or took too long.";
    ExpiredLogins = "expired_logins_total", "Connections closed for using a login that had expired.";
    TlsRefusals = "tls_refusals_total", "TLS handshakes that either side refused.";
    ReceivedBytes = "received_bytes_total", "Bytes read from clients.";
    SentBytes = "sent_bytes_total", "Bytes written to clients.";
    ThrottledProduces = "throttled_produces_total", "Produce requests that were over a quota.";
    ThrottledFetches = "throttled_fetches_total", "Fetches and searches that were over a quota.";
    AppendedBytes = "appended_bytes_total", "Bytes of batches appended, as stored.";
    AppendedRecords = "appended_records_total", "Records appended.";
    FetchedBytes = "fetched_bytes_total", "Bytes of batches in answers to fetches.";
    FetchedRecords = "fetched_records_total", "Records in answers to fetches.";
    ScannedBytes = "scanned_bytes_total", "Bytes of batches that were read for views and searches.";
    ReplicatedBytes = "replicated_bytes_total", "Bytes of batches sent to followers.";
    InSyncShrinks = "in_sync_shrinks_total", "Replicas that left the in-sync set of a led partition.";
    InSyncExpansions = "in_sync_expansions_total", "Replicas that joined one.";
    TransactionsCommitted = "transactions_committed_total", "Transactions committed.";
    TransactionsAborted = "transactions_aborted_total", "Transactions aborted, for any reason.";
    TransactionsTimedOut = "transactions_timed_out_total", "Transactions aborted by their timeout.";
    MarkerRetries = "transaction_marker_retries_total", "Markers that had to be sent again.";
    DelayDelivered = "delay_delivered_total", "Records of delay topics delivered.";
    Rounds = "commit_rounds_total", "Rounds written to the commit log.";
    RoundBytes = "commit_round_bytes_total", "Bytes written to the commit log.";
    Checkpoints = "checkpoints_total", "Checkpoints completed.";
    CommittedOffsets = "committed_offsets_total", "Offsets committed outside transactions.";
    Rebalances = "rebalances_total", "Assignments made for groups of either protocol.";
}

/// What one thread has counted since it started.
#[derive(Clone, Default)]
pub struct Counts {
    totals: [u64; COUNTERS.len()],
    /// By API key.
    pub requests: BTreeMap<i16, u64>,
    /// By API key and error code.
    pub errors: BTreeMap<(i16, i16), u64>,
    /// In the order of [`RequestKind::NAMES`].
    pub request_latency: [Histogram; RequestKind::NAMES.len()],
    pub sync_latency: Histogram,
    pub delay_lateness: Histogram,
    pub throttled: Duration,
    pub topics: FxHashMap<TopicId, Traffic>,
}

/// A histogram for each type of request on each shard would be most of the page.
#[derive(Clone, Copy)]
pub enum RequestKind {
    Produce,
    Fetch,
    Commit,
    Other,
}

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub appended_bytes: u64,
    pub appended_records: u64,
    pub fetched_bytes: u64,
}

impl RequestKind {
    /// In the order of the variants.
    pub const NAMES: [&str; 4] = ["produce", "fetch", "commit", "other"];
}

impl Counts {
    pub fn total(&self, counter: Counter) -> u64 {
        self.totals[counter as usize]
    }
}

pub fn add(counter: Counter, amount: usize) {
    COUNTS.with_borrow_mut(|counts| counts.totals[counter as usize] += amount as u64);
}

/// Only for an API that is served, so that a client cannot make up new series.
pub fn count_request(api_key: i16) {
    COUNTS.with_borrow_mut(|counts| *counts.requests.entry(api_key).or_default() += 1);
}

pub fn count_error(api_key: i16, code: i16) {
    COUNTS.with_borrow_mut(|counts| *counts.errors.entry((api_key, code)).or_default() += 1);
}

pub fn count_answer(kind: RequestKind, latency: Duration) {
    COUNTS.with_borrow_mut(|counts| counts.request_latency[kind as usize].observe(latency));
}

pub fn count_throttling(delay: Duration) {
    COUNTS.with_borrow_mut(|counts| counts.throttled += delay);
}

pub fn count_append(topic: TopicId, bytes: usize, records: usize) {
    add(Counter::AppendedBytes, bytes);
    add(Counter::AppendedRecords, records);
    COUNTS.with_borrow_mut(|counts| {
        let traffic = counts.topics.entry(topic).or_default();
        traffic.appended_bytes += bytes as u64;
        traffic.appended_records += records as u64;
    });
}

pub fn count_fetch(topic: TopicId, bytes: usize, records: usize) {
    add(Counter::FetchedBytes, bytes);
    add(Counter::FetchedRecords, records);
    COUNTS.with_borrow_mut(|it| it.topics.entry(topic).or_default().fetched_bytes += bytes as u64);
}

pub fn forget_topic(topic: TopicId) {
    COUNTS.with_borrow_mut(|counts| counts.topics.remove(&topic));
}

pub fn count_round(bytes: usize) {
    add(Counter::Rounds, 1);
    add(Counter::RoundBytes, bytes);
}

pub fn count_sync(latency: Duration) {
    COUNTS.with_borrow_mut(|counts| counts.sync_latency.observe(latency));
}

pub fn count_lateness(of_records: impl Iterator<Item = Duration>) {
    COUNTS.with_borrow_mut(|counts| of_records.for_each(|it| counts.delay_lateness.observe(it)));
}

pub fn total(counter: Counter) -> u64 {
    COUNTS.with_borrow(|counts| counts.total(counter))
}

pub fn snapshot() -> Counts {
    COUNTS.with_borrow(Counts::clone)
}
