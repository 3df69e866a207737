//! Copies partitions from their leaders to their followers, from shard to shard.
//!
//! A follower's shard opens one stream to each shard that leads partitions of its own, and says where
//! each of its logs ends. From then on the leader sends batches as they are appended, before it has
//! synced them itself, and the follower says what it has synced. So the two syncs overlap, and an idle
//! partition costs nothing. This module does not know who should lead or follow.

pub mod agreement;
mod feed;
mod follower;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod message;
mod throttle;
mod upstream;

use std::time::Duration;

pub use self::feed::feed;
pub use self::follower::Follower;
pub use self::message::StreamRequest;
pub use self::throttle::Throttle;
pub use self::upstream::{Source, Upstreams};
use crate::client::Terms;
use crate::types::MIB;

/// A batch may be as large as a request, whose limit is a setting.
static TERMS: Terms = Terms {
    tag: *b"CLRS",
    versions: 1..=1,
    message_bytes_max: 2047 * MIB,
    silence_max: Duration::from_secs(5),
};

/// A side that has had nothing to say for this long says so.
const KEEP_ALIVE: Duration = Duration::from_secs(1);
