//! What the codec promises beyond agreeing with Kafka on well-formed messages.

use bytes::Bytes;

use crate::protocol::*;
use crate::types::{KIB, NodeId};

const V0: Version = Version::flexible(0);
const V1: Version = Version::flexible(1);

message! {
    struct Example {
        name: Option<String> [0.., nullable 1..],
        leader: NodeId [1..] = NodeId::NONE,
        weight: i16 [1.., tag 4] = 7,
    }
}

fn example(input: &'static [u8], version: Version) -> Result<Example, DecodeError> {
    Example::from_bytes(&Bytes::from_static(input), version)
}

#[test]
fn a_version_leaves_out_what_it_lacks() {
    let value = Example {
        name: None,
        leader: NodeId(3),
        weight: 9,
    };
    assert_eq!(value.to_bytes(V0)[..], [1, 0]);
    assert_eq!(value.to_bytes(V1)[..], [0, 0, 0, 0, 3, 1, 4, 2, 0, 9]);
    assert_eq!(
        Example::default().to_bytes(V1)[..],
        [0, 255, 255, 255, 255, 0]
    );
}

#[test]
fn an_error_names_its_field() {
    assert_eq!(
        example(&[0, 0], V0).unwrap_err().to_string(),
        "a value is null where it cannot be (in Example.name)"
    );
}

#[test]
fn unknown_tags_and_spare_bytes_are_skipped() {
    let input = &[0, 0, 0, 0, 3, 3, 2, 1, 0xaa, 4, 3, 0, 9, 0xbb, 5, 0, 0xcc];
    assert_eq!(example(input, V1).unwrap().weight, 9);
    assert_eq!(example(&[1, 1, 4, 2, 0, 9], V0).unwrap().weight, 7);
}

#[test]
fn a_tagged_value_cannot_read_past_its_length() {
    let error = example(&[0, 0, 0, 0, 3, 1, 4, 1, 0, 9], V1).unwrap_err();
    assert_eq!(
        error,
        DecodeError::from(Malformed::Truncated).within("Example.weight")
    );
}

#[test]
fn odd_strings_are_mended() {
    let invalid = Bytes::from_static(&[3, b'a', 0xff]);
    assert_eq!(String::from_bytes(&invalid, V0).unwrap(), "a\u{fffd}");
    for version in [ProduceRequest::version(3), V0] {
        let long = "é".repeat(20_000).to_bytes(version);
        assert_eq!(
            String::from_bytes(&long, version).unwrap(),
            "é".repeat(16_383)
        );
    }
}

#[test]
fn the_header_of_a_request_from_the_future_is_read() {
    let frame = Bytes::from_static(b"\0\x12\0\x63\0\0\0\x07\0\x02me\xff\xff\xff");
    let request = RequestFrame::parse(&frame).unwrap();
    assert_eq!(request.header.api_key, ApiKey::API_VERSIONS);
    assert_eq!(request.header.correlation_id, 7);
    assert_eq!(request.header.client_id.as_deref(), Some("me"));
    assert_eq!(
        request.body::<ApiVersionsRequest>(),
        Err(Malformed::Version(99).into())
    );
}

#[test]
fn records_are_slices_of_the_frame_and_nothing_else_is() {
    let topic = ProduceTopic {
        name: "orders".to_owned(),
        partition_data: vec![ProducePartition {
            records: Some(Bytes::from_static(b"batch")),
            ..ProducePartition::default()
        }],
        ..ProduceTopic::default()
    };
    let version = ProduceRequest::version(9);
    let frame = topic.to_bytes(version);
    let mut read = ProduceTopic::from_bytes(&frame, version).unwrap();
    let records = read.partition_data[0].records.take().unwrap();
    assert!(frame.as_ptr_range().contains(&records.as_ptr()));
    drop(records);
    assert!(frame.is_unique());
    assert_eq!(read.name, "orders");
}

#[test]
fn large_pieces_are_linked_and_small_ones_copied() {
    let (small, large) = (Bytes::from(vec![1; KIB]), Bytes::from(vec![2; 2 * KIB]));
    let records = Chunks(vec![
        small.clone(),
        large.clone(),
        large.clone(),
        small,
        large.clone(),
    ]);
    let mut encoder = Encoder::new(V0);
    records.encode(&mut encoder);
    let output = encoder.finish();
    let linked = output
        .0
        .iter()
        .map(|piece| piece.as_ptr() == large.as_ptr());
    assert_eq!(linked.collect::<Vec<_>>(), [false, true, true, false, true]);
    assert_eq!(
        Chunks::from_bytes(&output.into_bytes(), V0).unwrap(),
        records
    );
}

#[test]
fn null_records_are_read_as_none_at_all() {
    let records = Chunks::from_bytes(&Bytes::from_static(&[0]), V0).unwrap();
    assert_eq!(records.to_bytes(V0)[..], [1]);
}
