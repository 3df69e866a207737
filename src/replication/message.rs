//! What goes over a stream. A partition is named once, and from then on by its slot, which is never
//! used again; so what was under way when one side dropped the slot is harmless.

use std::ops::RangeInclusive;

use crate::protocol::{ApiKey, Chunks, Request, choice, message};
use crate::types::{Incarnation, LeaderEpoch, NodeId, Offset, PartitionId, Uuid};

/// Turns a connection to the inter-broker listener into a stream, and so has no response.
impl Request for StreamRequest {
    const KEY: ApiKey = ApiKey::REPLICATE;
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const FIRST_FLEXIBLE_VERSION: i16 = 0;
    type Response = ();
}

message! {
    #[derive(Copy)]
    pub struct StreamRequest {
        cluster_id: Uuid,
        follower: NodeId,
        incarnation: Incarnation,
        /// The leader's shard that is to serve the stream.
        shard: u16,
    }

    /// The parts are acted on in this order.
    pub struct FromFollower {
        follow: Vec<Follow>,
        synced: Vec<Synced>,
        dropped: Vec<u32>,
        /// Of batches that it has dealt with since its last message.
        released_bytes: u64,
    }

    pub struct Follow {
        slot: u32,
        partition: PartitionId,
        leader_epoch: LeaderEpoch,
        position: Position,
    }

    /// Where a follower's log ends.
    #[derive(Copy)]
    pub struct Position {
        end: Offset,
        last_epoch: LeaderEpoch,
        is_empty: bool,
    }

    pub struct Synced {
        slot: u32,
        end: Offset,
        start: Offset,
    }

    pub struct FromLeader {
        updates: Vec<Update>,
        ended: Vec<(u32, Ending)>,
    }

    pub struct Update {
        slot: u32,
        start: Offset,
        high_watermark: Offset,
        /// No follower, in sync or not, lacks a record before this.
        seen_by_all: Offset,
        /// Only before this may the leader's offsets have gaps.
        gaps_before: Offset,
        batches: Chunks,
    }
}

choice! {
    /// Why the leader drops a slot.
    #[derive(Copy)]
    pub enum Ending {
        /// It does not lead in that epoch, or not yet; or it cannot read its log.
        1 => Unavailable,
        /// The follower has records that the leader lacks. This is the leader's last epoch that is
        /// not above the follower's, and where that ends.
        2 => Diverged((LeaderEpoch, Offset)),
        /// Nothing that the follower has is of use: its log must begin anew at this offset.
        3 => Restart(Offset),
    }
}
