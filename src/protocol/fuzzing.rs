//! Kafka's requests and responses, in every version.

use bytes::Bytes;
use fastrand::Rng;

use super::sample::Sample;
use super::*;
use crate::types::fuzzing::{Target, choose, small_bytes};

pub const TARGETS: &[Target] = &[
    Target {
        name: "request",
        run: |input| {
            let Ok(frame) = RequestFrame::parse(&Bytes::copy_from_slice(input)) else {
                return;
            };
            if let Some(api) = apis().iter().find(|it| it.key == frame.header.api_key) {
                (api.read_request)(&frame);
            }
        },
        sample: |random| (any_api(random).1.request)(random),
    },
    Target {
        name: "response",
        run: |input| {
            let apis = apis();
            let (api, rest) = choose(&apis, input);
            (api.read_response)(rest);
        },
        sample: |random| {
            let (number, api) = any_api(random);
            [vec![number], (api.response)(random)].concat()
        },
    },
    Target {
        name: "subscription",
        run: |input| {
            let input = Bytes::copy_from_slice(input);
            drop(EmbeddedSubscription::unpack(&input));
            drop(EmbeddedAssignment::unpack(&input));
        },
        sample: small_bytes,
    },
];

struct Api {
    key: ApiKey,
    read_request: fn(&RequestFrame),
    read_response: fn(&[u8]),
    request: fn(&mut Rng) -> Vec<u8>,
    response: fn(&mut Rng) -> Vec<u8>,
}

/// Whatever can be decoded can be encoded, in a form that then stays the same.
pub fn read_and_rewrite<T: Wire>(input: &[u8], version: Version) -> Option<T> {
    let message = T::from_bytes(&Bytes::copy_from_slice(input), version).ok()?;
    rewrite(&message, version);
    Some(message)
}

fn rewrite<T: Wire>(message: &T, version: Version) {
    let bytes = message.to_bytes(version);
    let again = T::from_bytes(&bytes, version).expect("it reads what it wrote");
    assert_eq!(again.to_bytes(version), bytes);
}

fn apis() -> Vec<Api> {
    let mut apis = Vec::from(for_each_api!(api, listed));
    apis.push(api::<FindRecordsRequest>());
    apis
}

fn any_api(random: &mut Rng) -> (u8, Api) {
    let mut apis = apis();
    let number = random.usize(..apis.len());
    (number as u8, apis.swap_remove(number))
}

fn api<R: Request<Response: Sample> + Sample>() -> Api {
    Api {
        key: R::KEY,
        read_request: |frame| {
            if let Ok(request) = frame.body::<R>() {
                rewrite(&request, R::version(frame.header.api_version));
            }
        },
        read_response: |input| {
            let versions = Vec::from_iter(R::VERSIONS);
            let (&version, body) = choose(&versions, input);
            read_and_rewrite::<R::Response>(body, R::version(version));
        },
        request: |random| {
            let api_version = random.i16(R::VERSIONS);
            let header = RequestHeader {
                api_key: R::KEY,
                api_version,
                ..Sample::sample(random, 1)
            };
            let frame = encode_request(&header, &R::sample(random, api_version));
            frame.0.concat().split_off(size_of::<i32>())
        },
        response: |random| {
            let version = random.i16(R::VERSIONS);
            let body = R::Response::sample(random, version).to_bytes(R::version(version));
            [&[(version - R::VERSIONS.start()) as u8], &body[..]].concat()
        },
    }
}
