//! The bodies of a schedule's manifest and of an intent, and the request that delivers.

use super::DeliverRequest;
use super::manifest::Manifest;
use super::progress::Intent;
use crate::protocol::Request;
use crate::protocol::fuzzing::read_and_rewrite;
use crate::types::fuzzing::{Target, small_bytes};

pub const TARGETS: &[Target] = &[Target {
    name: "delay",
    run: |input| {
        drop(Manifest::take(&mut &*input));
        drop(Intent::take(&mut &*input).map(|intent| intent.seal()));
        read_and_rewrite::<DeliverRequest>(input, DeliverRequest::version(0));
    },
    sample: small_bytes,
}];
