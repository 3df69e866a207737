//! What the scenarios are written in: a broker process, a connection to it, batches and requests.

pub mod batches;
mod broker;
mod client;
pub mod cluster;
pub mod commands;
pub mod configs;
pub mod files;
pub mod http;
pub mod login;
pub mod metrics;
pub mod producer;
pub mod requests;
pub mod tls;

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

pub use self::broker::{Broker, corelane};
pub use self::client::{Client, Sent, frame};

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;
/// The error code of success.
pub const OK: i16 = 0;
/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
}

pub fn now_ms() -> i64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    elapsed.as_millis() as i64
}
