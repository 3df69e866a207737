//! What goes over a stream of replication.

use super::message::{FromFollower, FromLeader, StreamRequest};
use crate::protocol::fuzzing::read_and_rewrite;
use crate::protocol::sample::Sample;
use crate::protocol::{Version, Wire};
use crate::types::fuzzing::Target;

const VERSION: Version = Version::flexible(0);

pub const TARGETS: &[Target] = &[Target {
    name: "replication",
    run: |input| {
        read_and_rewrite::<StreamRequest>(input, VERSION);
        read_and_rewrite::<FromFollower>(input, VERSION);
        read_and_rewrite::<FromLeader>(input, VERSION);
    },
    sample: |random| {
        let from_follower = FromFollower {
            follow: vec![Default::default()],
            synced: Sample::sample(random, 0),
            ..Default::default()
        };
        let from_leader = FromLeader {
            updates: Sample::sample(random, 0),
            ..Default::default()
        };
        match random.bool() {
            true => from_follower.to_bytes(VERSION).into(),
            false => from_leader.to_bytes(VERSION).into(),
        }
    },
}];
