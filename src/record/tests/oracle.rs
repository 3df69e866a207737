//! Random batches: exchanged with the `kafka-protocol` crate, and damaged.

use kafka_protocol::protocol::StrBytes;
use kafka_protocol::records as theirs;

use super::*;
use crate::types::seed::for_each_seed;
use crate::types::{ProducerEpoch, ProducerId, Sequence};

fn their_codec(compression: Compression) -> theirs::Compression {
    match compression {
        Compression::None => theirs::Compression::None,
        Compression::Gzip => theirs::Compression::Gzip,
        Compression::Snappy => theirs::Compression::Snappy,
        Compression::Lz4 => theirs::Compression::Lz4,
        Compression::Zstd => theirs::Compression::Zstd,
    }
}

/// The records of producer 9, epoch 2, from sequence 40.
fn their_records(samples: &[Sample], base_offset: i64, leader_epoch: i32) -> Vec<theirs::Record> {
    let record = |(index, sample): (i32, &Sample)| theirs::Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: leader_epoch,
        producer_id: 9,
        producer_epoch: 2,
        timestamp_type: theirs::TimestampType::Creation,
        offset: base_offset + i64::from(index),
        sequence: 40 + index,
        timestamp: sample.timestamp.0,
        key: sample.key.clone().map(Bytes::from),
        value: sample.value.clone().map(Bytes::from),
        headers: FromIterator::from_iter(sample.headers.iter().cloned().map(|(key, value)| {
            (
                StrBytes::from_utf8(key.into()).unwrap(),
                value.map(Bytes::from),
            )
        })),
    };
    (0..).zip(samples).map(record).collect()
}

fn random_rules(rng: &mut Rng) -> Rules {
    Rules {
        compression: rng.bool().then(|| rng.choice(CODECS).unwrap()),
        ..Rules::default()
    }
}

#[test]
fn they_read_what_we_build_and_store() {
    for_each_seed(100, |seed| {
        let rng = &mut Rng::with_seed(seed);
        let (samples, rules) = (random_samples(rng, 70_000), random_rules(rng));
        let compression = rng.choice(CODECS).unwrap();
        let mut sent = build(compression, &samples);
        set_producer(&mut sent, ProducerId(9), ProducerEpoch(2), Sequence(40));

        let mut stored = produce(&sent, &rules).unwrap();
        let decoded = theirs::RecordBatchDecoder::decode(&mut stored).unwrap();
        assert_eq!(
            decoded.compression,
            their_codec(rules.compression.unwrap_or(compression))
        );
        assert_eq!(decoded.records, their_records(&samples, 100, 7));
    });
}

#[test]
fn we_read_what_they_build() {
    for_each_seed(100, |seed| {
        let rng = &mut Rng::with_seed(seed);
        let samples = random_samples(rng, 70_000);
        let options = theirs::RecordEncodeOptions {
            version: 2,
            compression: their_codec(rng.choice(CODECS).unwrap()),
        };
        let mut sent = BytesMut::new();
        theirs::RecordBatchEncoder::encode(&mut sent, &their_records(&samples, 0, -1), &options)
            .unwrap();

        let stored = produce(&sent, &random_rules(rng)).unwrap();
        assert_eq!(read(&stored), samples);
        let header = BatchHeader::parse(&stored).unwrap();
        assert_eq!(header.leader_epoch(), LeaderEpoch(7));
        assert_eq!(header.producer_id(), ProducerId(9));
        assert_eq!(header.producer_epoch(), ProducerEpoch(2));
        assert_eq!(header.last_sequence(), Sequence(39 + samples.len() as i32));
    });
}

#[test]
fn a_damaged_batch_is_refused_or_stored_sound() {
    let (mut accepted, mut refused) = (0, 0);
    for_each_seed(100, |seed| {
        let rng = &mut Rng::with_seed(seed);
        let sound = build(rng.choice(CODECS).unwrap(), &random_samples(rng, 100));
        for _ in 0..100 {
            let mut sent = sound.to_vec();
            for _ in 0..rng.u8(1..4) {
                let at = rng.usize(..sent.len());
                match rng.u8(..6) {
                    0 => sent.truncate(at + 1),
                    1 => sent.insert(at, rng.u8(..)),
                    2 => sent[at..].iter_mut().take(8).for_each(|byte| *byte = 0xff),
                    3 => sent[at] = 0x7f,
                    _ => sent[at] ^= 1 << rng.u8(..8),
                }
            }
            if sent.len() >= HEADER_BYTES && rng.u8(..8) > 0 {
                header::seal(&mut sent);
            }
            // Readers of damaged files must not panic either.
            let _ = Records::of(&sent).map(|records| records.iter().count());
            for (header, _) in batches(&sent).flatten() {
                assert!(header.next_offset() >= header.last_offset());
                header.last_sequence();
            }
            match produce(&sent, &random_rules(rng)) {
                Ok(stored) => accepted += read(&stored).len().min(1),
                Err(_) => refused += 1,
            }
        }
    });
    assert!(accepted > 0 && refused > 0);
}
