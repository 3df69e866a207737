//! Each check on a produced batch, with the class of error that Kafka answers it with.

use super::BatchErrorKind::{Corrupt, InvalidRecord, InvalidTimestamp};
use super::*;
use crate::types::{ProducerEpoch, ProducerId, Sequence, TimestampType};

const LENGTH_AT: usize = 8;
const FORMAT_AT: usize = 16;
const FLAGS_AT: usize = 22;
const LAST_OFFSET_DELTA_AT: usize = 23;
const MAX_TIMESTAMP_AT: usize = 35;
const RECORD_COUNT_AT: usize = 57;

fn plain() -> BytesMut {
    build(Compression::None, &three_samples())
}

fn rules(change: impl FnOnce(&mut Rules)) -> Rules {
    let mut rules = Rules::default();
    change(&mut rules);
    rules
}

fn counted(records: i32) -> Vec<u8> {
    let batch = patched(&plain(), RECORD_COUNT_AT, &records.to_be_bytes());
    patched(&batch, LAST_OFFSET_DELTA_AT, &(records - 1).to_be_bytes())
}

/// A batch of one record with these bytes.
fn holding(record: &[u8]) -> Vec<u8> {
    with_payload(&counted(1), record)
}

#[test]
fn each_fault_gets_kafkas_answer() {
    let batch = &plain()[..];
    let unsealed =
        |at: usize, bytes: &[u8]| [&batch[..at], bytes, &batch[at + bytes.len()..]].concat();
    let mut negative_sequence = plain();
    set_producer(
        &mut negative_sequence,
        ProducerId(1),
        ProducerEpoch(0),
        Sequence(-1),
    );
    let cases = [
        ("nothing", Vec::new(), InvalidRecord),
        (
            "cut short",
            batch[..batch.len() - 1].to_vec(),
            InvalidRecord,
        ),
        ("two batches", batch.repeat(2), InvalidRecord),
        ("zeros after it", [batch, &[0; 12]].concat(), Corrupt),
        ("negative length", unsealed(LENGTH_AT, &[0xff]), Corrupt),
        ("format 1", patched(batch, FORMAT_AT, &[1]), InvalidRecord),
        ("format 3", patched(batch, FORMAT_AT, &[3]), Corrupt),
        ("base offset", patched(batch, 7, &[1]), InvalidRecord),
        ("checksum", unsealed(batch.len() - 2, b"!"), Corrupt),
        ("codec 5", patched(batch, FLAGS_AT, &[5]), InvalidRecord),
        ("control", patched(batch, FLAGS_AT, &[0x20]), InvalidRecord),
        (
            "negative sequence",
            negative_sequence.to_vec(),
            InvalidRecord,
        ),
        (
            "no records",
            build(Compression::None, &[]).to_vec(),
            InvalidRecord,
        ),
        (
            "count unlike offsets",
            patched(batch, LAST_OFFSET_DELTA_AT + 3, &[5]),
            InvalidRecord,
        ),
        ("count too low", counted(2), InvalidRecord),
        ("count too high", counted(i32::MAX), InvalidRecord),
        (
            "record too short",
            holding(&[10, 0, 0, 0, 1, 1]),
            InvalidRecord,
        ),
        (
            "record too long",
            holding(&[14, 0, 0, 0, 1, 1, 0, 0]),
            InvalidRecord,
        ),
        (
            "negative header count",
            holding(&[12, 0, 0, 0, 1, 1, 1]),
            InvalidRecord,
        ),
        (
            "null header key",
            holding(&[16, 0, 0, 0, 1, 1, 2, 1, 1]),
            InvalidRecord,
        ),
    ];
    for (fault, sent, kind) in cases {
        let result = produce(&sent, &Rules::default());
        assert_eq!(result.map_err(|error| error.kind()), Err(kind), "{fault}");
    }
    produce(&holding(&[16, 0, 0, 0, 1, 1, 2, 0, 1]), &Rules::default()).unwrap();
}

#[test]
fn a_fragment_after_the_batch_is_dropped() {
    let sent = [&plain()[..], &plain()[..70]].concat();
    assert_eq!(
        read(&produce(&sent, &Rules::default()).unwrap()),
        three_samples()
    );
}

#[test]
fn sizes_are_checked_as_sent_and_as_stored() {
    let kind = |sent: &[u8], rules| produce(sent, &rules).err().map(|error| error.kind());
    let (bytes, small) = (plain().len(), build(Compression::Zstd, &three_samples()));
    let mut limited = rules(|rules| rules.batch_bytes_max = bytes);
    assert_eq!(kind(&plain(), limited), None);
    limited.batch_bytes_max -= 1;
    assert_eq!(kind(&plain(), limited), Some(BatchErrorKind::TooLarge));
    assert_eq!(kind(&small, limited), None);
    limited.compression = Some(Compression::None);
    assert_eq!(kind(&small, limited), Some(BatchErrorKind::TooLarge));

    let limited = rules(|rules| rules.segment_bytes = bytes - 1);
    assert_eq!(
        kind(&plain(), limited),
        Some(BatchErrorKind::LargerThanSegment)
    );

    let limited = rules(|rules| rules.inflated_record_bytes_max = 100);
    assert_eq!(kind(&plain(), limited), None);
    assert_eq!(kind(&small, limited), Some(InvalidRecord));
}

#[test]
fn an_old_request_cannot_carry_zstd() {
    let old = rules(|rules| rules.zstd_allowed = false);
    let sent = build(Compression::Zstd, &three_samples());
    assert_eq!(produce(&sent, &old), Err(BatchError::ZstdNotAllowed));
    produce(&plain(), &old).unwrap();
}

#[test]
fn the_records_that_break_a_rule_are_named() {
    let strict = rules(|rules| {
        rules.keys_required = true;
        (rules.timestamp_before_max_ms, rules.timestamp_after_max_ms) = (10, 20);
    });
    let blamed = |samples: &[Sample]| {
        let error = produce(&build(Compression::Lz4, samples), &strict).unwrap_err();
        let indexes = error.record_errors().iter().map(|error| error.batch_index);
        (error.kind(), indexes.collect::<Vec<_>>())
    };
    let at = |shift| sample(NOW.0 + shift, Some(""));
    let (keyless, timeless) = (sample(NOW.0, None), sample(-1, Some("")));

    let samples = [at(-10), keyless.clone(), at(20), timeless, at(-11), at(21)];
    assert_eq!(blamed(&samples[..4]), (InvalidRecord, vec![1]));
    assert_eq!(blamed(&samples), (InvalidTimestamp, vec![1, 4, 5]));

    let many = [vec![keyless; 2000], vec![at(21)]].concat();
    assert_eq!(blamed(&many), (InvalidTimestamp, (0..1000).collect()));
}

#[test]
fn a_false_max_timestamp_is_corrected() {
    for claimed in [-1, i64::MAX] {
        let sent = patched(&plain(), MAX_TIMESTAMP_AT, &claimed.to_be_bytes());
        assert_eq!(
            read(&produce(&sent, &Rules::default()).unwrap()),
            three_samples()
        );
    }
}

#[test]
fn log_append_time_replaces_every_timestamp() {
    let appending = rules(|rules| rules.timestamp_type = TimestampType::LogAppendTime);
    let sent = build(
        Compression::Gzip,
        &[sample(5, None), sample(i64::MAX, None)],
    );
    let stored = produce(&sent, &appending).unwrap();
    assert_eq!(read(&stored), [sample(NOW.0, None), sample(NOW.0, None)]);

    let claiming = patched(&plain(), FLAGS_AT, &[0x08]);
    assert_eq!(
        produce(&claiming, &appending).unwrap_err().kind(),
        InvalidTimestamp
    );
    assert_eq!(
        read(&produce(&claiming, &Rules::default()).unwrap()),
        three_samples()
    );
}

#[test]
fn misnumbered_records_are_renumbered() {
    let offset_delta_at = HEADER_BYTES + 4;
    let misnumbered = patched(&plain(), offset_delta_at, &[18]);
    let records = Records::of(&misnumbered).unwrap();
    assert_eq!(records.iter().next().unwrap().unwrap().offset, Offset(9));
    for codec in CODECS {
        let (header, records) = misnumbered.split_at(HEADER_BYTES);
        let sent = patched(
            &builder::assemble(header, records, codec, Levels::default()),
            0,
            &[],
        );
        assert_eq!(
            read(&produce(&sent, &Rules::default()).unwrap()),
            three_samples()
        );
    }
}

#[test]
fn only_a_batch_that_fills_its_frame_keeps_it() {
    let stays_in_place = |other_bytes: usize| {
        let frame = Bytes::from([&vec![0; other_bytes][..], &plain()].concat());
        let (records, frame_bytes) = (frame.slice(other_bytes..), frame.len());
        drop(frame);
        let address = records.as_ptr();
        let valid = validate(records, frame_bytes, &Rules::default(), NOW).unwrap();
        valid.assign(Offset(0), LeaderEpoch(0), NOW).as_ptr() == address
    };
    assert!(stays_in_place(plain().len() / 8));
    assert!(!stays_in_place(plain().len() / 6));
}

#[test]
fn iteration_ends_at_a_partial_batch_or_after_an_error() {
    let sizes = |bytes: &[u8]| Vec::from_iter(batches(bytes).map(|next| Ok(next?.1.len())));
    let (whole, three) = (Ok(plain().len()), plain().repeat(3));
    assert_eq!(
        sizes(&three[..three.len() - 1]),
        [whole.clone(), whole.clone()]
    );
    let zeros = [&plain()[..], &[0; 100]].concat();
    assert_eq!(sizes(&zeros), [whole, Err(BatchError::Length(0))]);
}
