//! Times, and records as JSON.

use super::record_json::NewRecord;
use crate::types::fuzzing::{Target, one_of};

pub const TARGETS: &[Target] = &[
    Target {
        name: "time",
        run: |input| _ = super::position::parse(&String::from_utf8_lossy(input)),
        sample: |random| {
            let samples = [
                "2030-01-31T12:00:00.5+01:00",
                "2030-01-31 12:00",
                "12:30",
                "90m ago",
                "last:17",
            ];
            one_of(random, &samples)
        },
    },
    Target {
        name: "record-json",
        run: |input| _ = NewRecord::parse(input),
        sample: |random| {
            let samples = [
                r#"{"key":"a","value":{"b":[1]},"headers":{"h":null},"timestamp":1}"#,
                r#"{"value_base64":"/w==","headers":[{"key":"h","value":"x"}],"partition":1}"#,
            ];
            one_of(random, &samples)
        },
    },
];
