//! The quorum's messages, and the frames of its files.

use bytes::Bytes;

use super::format::{self, LogHead, State, StoredEntry};
use super::message::{Answer, Body, Envelope, Question, RaftMessage};
use crate::protocol::fuzzing::read_and_rewrite;
use crate::protocol::sample::Sample;
use crate::protocol::{Version, Wire};
use crate::types::fuzzing::Target;

const VERSION: Version = Version::flexible(1);

pub const TARGETS: &[Target] = &[
    Target {
        name: "quorum-message",
        run: |input| {
            let envelope = read_and_rewrite::<Envelope>(input, VERSION);
            if let Some(Body::Raft(message)) = envelope.map(|it| it.body) {
                message.unpack(1);
            }
        },
        sample: |random| {
            let body = match random.u8(..4) {
                0 => Body::Status(Sample::sample(random, 1)),
                1 => Body::Question(Question::sample(random, 1)),
                2 => Body::Answer(Answer::default()),
                _ => Body::Raft(Box::new(RaftMessage {
                    kind: random.u8(..10),
                    ..Sample::sample(random, 1)
                })),
            };
            let sender = Default::default();
            Envelope { sender, body }.to_bytes(VERSION).into()
        },
    },
    Target {
        name: "quorum-file",
        run: |input| {
            let mut file = input.to_vec();
            if let Some((checksum, covered)) = file.split_first_chunk_mut() {
                *checksum = crc32fast::hash(covered).to_be_bytes();
            }
            let file = Bytes::from(file);
            drop(format::take_frame::<State>(&mut file.clone()));
            drop(format::take_frame::<LogHead>(&mut file.clone()));
            drop(format::take_frame::<StoredEntry>(&mut file.clone()));
        },
        sample: |random| {
            let mut file = Vec::new();
            match random.u8(..3) {
                0 => format::put_frame(&mut file, &State::sample(random, 1)),
                1 => format::put_frame(&mut file, &LogHead::sample(random, 1)),
                _ => format::put_frame(&mut file, &StoredEntry::sample(random, 1)),
            }
            file
        },
    },
];
