//! Garbage must give an error or a value, and never a panic or a large allocation.

use bytes::{BufMut, Bytes};
use fastrand::Rng;

use crate::protocol::decoder::DECODED_BYTES_MAX;
use crate::protocol::sample::Sample;
use crate::protocol::*;
use crate::types::seed::for_each_seed;
use crate::types::{KIB, MIB};

/// Decodes `input`, and says how much memory that took at its peak.
fn decode<T: Wire>(input: &Bytes, version: Version) -> (Result<T, Malformed>, usize) {
    let mut result = None;
    let used = allocation_counter::measure(|| result = Some(T::from_bytes(input, version)));
    let result = result.unwrap().map_err(|error| error.cause);
    (result, used.bytes_max as usize)
}

fn damage(random: &mut Rng, input: &mut Vec<u8>) {
    const LENGTHS: [&[u8]; 7] = [
        &[0x7f, 0xff, 0xff, 0xff],
        &[0xff, 0xff, 0xff, 0xff],
        &[0x00, 0x0f, 0xff, 0xff],
        &[0x80, 0x00, 0x00, 0x00],
        &[0xff, 0xff, 0xff, 0xff, 0x0f],
        &[0xff, 0xff, 0x0f],
        &[0x00],
    ];
    let start = random.usize(..=input.len());
    let end = random.usize(start..=input.len().min(start + 5));
    match random.u8(..3) {
        0 => input[start..end].fill_with(|| random.u8(..)),
        1 => drop(input.splice(start..end, random.choice(LENGTHS).unwrap().to_vec())),
        _ => drop(input.drain(start..end)),
    }
}

#[test]
fn damaged_messages_take_memory_in_proportion_to_their_size() {
    fn mutate<T: Wire + Sample>(random: &mut Rng, version: Version) {
        let mut input = T::sample(random, version.number).to_bytes(version).to_vec();
        for _ in 0..8 {
            damage(random, &mut input);
            let (_, peak_bytes) = decode::<T>(&input.clone().into(), version);
            assert!(peak_bytes <= 32 * input.len() + 256, "{peak_bytes} bytes");
        }
    }
    fn check<R: Request<Response: Sample> + Sample>() {
        for_each_seed(50, |seed| {
            let random = &mut Rng::with_seed(seed);
            for version in R::VERSIONS.map(R::version) {
                mutate::<R>(random, version);
                mutate::<R::Response>(random, version);
            }
        });
    }
    for_each_api!(check);
    check::<crate::protocol::FindRecordsRequest>();
}

#[test]
fn every_truncation_is_refused() {
    fn truncate<T: Wire + Sample>(random: &mut Rng, version: Version) {
        let input = T::sample(random, version.number).to_bytes(version);
        for length in 0..input.len() {
            let error = T::from_bytes(&input.slice(..length), version).err();
            assert_eq!(error.map(|error| error.cause), Some(Malformed::Truncated));
        }
    }
    fn check<R: Request<Response: Sample> + Sample>() {
        for_each_seed(3, |seed| {
            let random = &mut Rng::with_seed(seed);
            for version in R::VERSIONS.map(R::version) {
                truncate::<R>(random, version);
                truncate::<R::Response>(random, version);
            }
        });
    }
    for_each_api!(check);
    check::<crate::protocol::FindRecordsRequest>();
}

#[test]
fn random_bytes_are_a_header_or_an_error() {
    for_each_seed(500, |seed| {
        let random = &mut Rng::with_seed(seed);
        let frame: Bytes = (0..random.usize(..24)).map(|_| random.u8(..3)).collect();
        match RequestFrame::parse(&frame) {
            Ok(request) => assert_eq!(request.header.api_key.0.to_be_bytes(), frame[..2]),
            Err(error) => assert_eq!(error.cause, Malformed::Truncated),
        }
    });
}

/// A Metadata v1 request that claims `count` topics, followed by `bytes` times `filler`.
fn topics(count: usize, filler: u8, bytes: usize) -> (Result<MetadataRequest, Malformed>, usize) {
    let mut input = vec![filler; 4 + bytes];
    input.as_mut_slice().put_i32(count.try_into().unwrap());
    decode(&input.into(), MetadataRequest::version(1))
}

#[test]
fn a_claimed_length_reserves_no_more_than_arrived() {
    assert_eq!(
        topics(i32::MAX as usize, 0, 0),
        (Err(Malformed::Truncated), 0)
    );
    let (result, peak_bytes) = topics(MIB, 0xff, MIB);
    assert_eq!(result, Err(Malformed::Null));
    assert!(peak_bytes <= MIB);
}

#[test]
fn a_flood_of_tiny_elements_is_refused_before_any_is_read() {
    assert_eq!(
        topics(50 * MIB, 0, 100 * MIB),
        (Err(Malformed::OverBudget), 0)
    );

    let mut tags = vec![0; 100 * MIB];
    tags[..6].copy_from_slice(&[1, 1, 0x80, 0x80, 0x80, 0x10]);
    let result = decode::<ApiVersionsRequest>(&tags.into(), Version::flexible(3));
    assert_eq!(result, (Err(Malformed::OverBudget), 0));
}

#[test]
fn one_budget_covers_all_arrays_and_strings() {
    let version = Version::flexible(0);
    let nested = vec![vec![0u8; MIB]; 3].to_bytes(version);
    assert_eq!(
        decode::<Vec<Vec<u8>>>(&nested, version).0.err(),
        Some(Malformed::OverBudget)
    );

    let strings = vec!["x".repeat(30 * KIB); 3_000].to_bytes(version);
    let (result, peak_bytes) = decode::<Vec<String>>(&strings, version);
    assert_eq!(result.err(), Some(Malformed::OverBudget));
    assert!(peak_bytes <= DECODED_BYTES_MAX + 32 * KIB);
}

#[test]
fn the_budget_admits_a_million_partitions() {
    let version = FetchRequest::version(18);
    let topic = FetchTopic {
        partitions: vec![FetchPartition::default(); 1_000_000],
        ..FetchTopic::default()
    };
    let (result, _) = decode::<FetchTopic>(&topic.to_bytes(version), version);
    assert_eq!(result.unwrap().partitions.len(), 1_000_000);
}

#[test]
fn an_overlong_varint_or_string_is_refused() {
    let string = |input: Vec<u8>| decode::<String>(&input.into(), Version::flexible(0)).0;
    assert_eq!(string(vec![0x80; 6]), Err(Malformed::Varint));
    assert_eq!(
        string(vec![0x81, 0x80, 0x80, 0x80, 0x10]),
        Err(Malformed::Varint)
    );
    let long = [vec![0x81, 0x80, 0x02], vec![b'x'; 32 * KIB]].concat();
    assert_eq!(string(long), Err(Malformed::StringTooLong));
    let long_once_mended = [vec![0x81, 0x80, 0x01], vec![0xff; 16 * KIB]].concat();
    assert_eq!(string(long_once_mended), Err(Malformed::StringTooLong));
}
