//! The records of the metadata log.

use std::sync::Arc;

use super::{FORMAT, Image, Partition, Record, Topic};
use crate::protocol::fuzzing::read_and_rewrite;
use crate::protocol::{Version, Wire};
use crate::types::fuzzing::{Target, joined, pieces, small_bytes};

const VERSION: Version = Version::flexible(FORMAT);

pub const TARGETS: &[Target] = &[Target {
    name: "metadata-record",
    run: |input| {
        drop(Record::decode_all(&input.to_vec().into()));
        let records = pieces(input).filter_map(|it| read_and_rewrite(it, VERSION));
        drop(Image::default().replay(1, &Vec::from_iter(records)));
    },
    sample: |random| {
        let topic = Record::Topic(Arc::new(Topic {
            id: Default::default(),
            name: "t".parse().expect("a valid name"),
            overrides: [("retention.ms".into(), "1".into())].into(),
            partitions: vec![Partition::default()],
        }));
        let other = [vec![random.u8(1..17)], small_bytes(random)].concat();
        joined([&topic.to_bytes(VERSION)[..], &other])
    },
}];
