//! The group coordinator's machine, over one partition of `__consumer_offsets`.
//!
//! [`Groups`] has one table of groups, in which each protocol is a state machine of its own, and
//! keeps their offsets apart, so that those outlive a change of protocol.

pub mod classic;
mod commands;
pub mod consumer;
mod error;
mod machine;
mod offsets;
mod orphans;
mod records;
mod snapshot;
mod table;
#[cfg(test)]
mod tests;

pub use self::commands::{Commit, Fetch, FetchedOffsets, NewOffset, Outcomes};
pub use self::commands::{Description, Filter, MemberDescription, Summary};
pub use self::error::GroupError;
pub use self::machine::Groups;
pub use self::records::{CommittedOffset, Record};
pub use self::snapshot::GroupSnapshot;

/// A walk through the groups goes in steps, so that it does not hold up the shard. A step ends with
/// the group in which it has looked at this many groups, and their offsets or members.
const STEP_ITEMS: usize = 1000;
