//! The records of the internal topics, as keys and values in turn, of which a machine must take any;
//! and the regular expressions of subscriptions.

use fastrand::Rng;

use super::group::Groups;
use super::group::consumer::compile_pattern;
use super::transaction::Transactions;
use super::{Machine, Marker, Origin};
use crate::types::fuzzing::{Target, joined, one_of, pieces, small_bytes};
use crate::types::{Offset, ProducerId};

pub const TARGETS: &[Target] = &[
    Target {
        name: "group-record",
        run: replay::<Groups>,
        sample: |random| sample(random, &[1, 2, 3, 5, 6, 7, 8, 16]),
    },
    Target {
        name: "transaction-record",
        run: replay::<Transactions>,
        sample: |random| sample(random, &[0]),
    },
    Target {
        name: "pattern",
        run: |input| drop(compile_pattern(&String::from_utf8_lossy(input))),
        sample: |random| one_of(random, &[r"\Qa.é\E\d+|b\Q*", r"(?i)[\w.-]{1,9}\\", "^a.*"]),
    },
];

fn replay<M: Machine>(input: &[u8]) {
    let (mut machine, mut pieces, producer) = (M::default(), pieces(input), ProducerId(1));
    for offset in (0..).map(Offset) {
        let Some((key, value)) = pieces.next().zip(pieces.next()) else {
            break;
        };
        let value = Some(value).filter(|it| !it.is_empty());
        if let Ok(Some(record)) = M::decode(key, value) {
            M::encode(&record);
            let transaction = (offset.0 % 3 == 0).then_some(producer);
            machine.replay(
                record,
                Origin {
                    offset,
                    transaction,
                },
            );
        }
    }
    machine.replay_marker(producer, Marker::Commit);
}

/// Each key is a type, two short names and a number, of which a type reads what it needs.
fn sample(random: &mut Rng, types: &[u8]) -> Vec<u8> {
    let mut record = |_| {
        let key = [
            &[0, types[random.usize(..types.len())]],
            &b"\0\x01g\0\x01t\0\0\0\0"[..],
        ];
        let value = [vec![0, random.u8(..2)], small_bytes(random)];
        joined([&key.concat()[..], &value.concat()])
    };
    (0..3).flat_map(&mut record).collect()
}
