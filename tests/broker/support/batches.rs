//! Record batches to send, and the records of those that come back.

use bytes::Bytes;
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::records::{
    Compression, Record, RecordBatchDecoder, RecordBatchEncoder, RecordEncodeOptions, TimestampType,
};

/// Places in a batch's header.
pub const BASE_OFFSET_LOW: usize = 7;
pub const MAGIC: usize = 16;
const CHECKSUM: usize = 17;
const ATTRIBUTES: usize = 21;
pub const ATTRIBUTES_LOW: usize = 22;
pub const RECORD_COUNT_LOW: usize = 60;

pub fn batch(values: &[&str]) -> Bytes {
    custom(values, Compression::None, |_| {})
}

/// One record, whose value has this size.
pub fn sized(value_bytes: usize) -> Bytes {
    batch(&[&"x".repeat(value_bytes)])
}

/// A record with `value` for each timestamp.
pub fn timed(timestamps: &[i64], value: &str) -> Bytes {
    custom(
        &vec![value; timestamps.len()],
        Compression::None,
        |record| {
            record.timestamp = timestamps[record.offset as usize];
        },
    )
}

/// Two records of an idempotent producer.
pub fn sequenced(producer_id: i64, epoch: i16, base_sequence: i32) -> Bytes {
    custom(&["a", "b"], Compression::None, |record| {
        (record.producer_id, record.producer_epoch) = (producer_id, epoch);
        record.sequence = base_sequence + record.offset as i32;
    })
}

pub fn custom(values: &[&str], compression: Compression, change: impl Fn(&mut Record)) -> Bytes {
    let record = |(value, index): (&&str, i32)| Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: -1,
        producer_id: -1,
        producer_epoch: -1,
        timestamp_type: TimestampType::Creation,
        offset: index.into(),
        // The encoder wants sequences to advance with offsets; the batch gets the first.
        sequence: index - 1,
        timestamp: 1000,
        key: None,
        value: Some(Bytes::copy_from_slice(value.as_bytes())),
        headers: Default::default(),
    };
    let mut records: Vec<Record> = values.iter().zip(0..).map(record).collect();
    records.iter_mut().for_each(change);
    let mut bytes = bytes::BytesMut::new();
    let options = RecordEncodeOptions {
        version: 2,
        compression,
    };
    RecordBatchEncoder::encode(&mut bytes, &records, &options).unwrap();
    bytes.freeze()
}

/// A batch with one byte replaced, and a checksum that fits.
pub fn altered(position: usize, byte: u8) -> Bytes {
    let mut bytes = batch(&["altered"]).to_vec();
    bytes[position] = byte;
    let checksum = crc_fast::crc32_iscsi(&bytes[ATTRIBUTES..]);
    bytes[CHECKSUM..ATTRIBUTES].copy_from_slice(&checksum.to_be_bytes());
    bytes.into()
}

/// Expects whole batches, with right checksums.
pub fn records(answer: &PartitionData) -> Vec<Record> {
    let batches = RecordBatchDecoder::decode_all(&mut answer.records.clone().unwrap()).unwrap();
    batches
        .into_iter()
        .flat_map(|batch| batch.records)
        .collect()
}

pub fn offsets(answer: &PartitionData) -> Vec<i64> {
    records(answer).iter().map(|record| record.offset).collect()
}

pub fn value(record: &Record) -> String {
    String::from_utf8(record.value.as_deref().unwrap().to_vec()).unwrap()
}
