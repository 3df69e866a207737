//! The commands that nodes send to the quorum's leader.

use super::command::{AnyCommand, VERSION};
use crate::protocol::fuzzing::read_and_rewrite;
use crate::types::fuzzing::{Target, small_bytes};

pub const TARGETS: &[Target] = &[Target {
    name: "command",
    run: |input| drop(read_and_rewrite::<AnyCommand>(input, VERSION)),
    sample: |random| [vec![random.u8(1..21)], small_bytes(random)].concat(),
}];
