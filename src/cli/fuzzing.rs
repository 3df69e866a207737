//! Times on the command line.

use crate::types::fuzzing::{Target, one_of};

pub const TARGETS: &[Target] = &[Target {
    name: "time",
    run: |input| _ = super::time::parse(&String::from_utf8_lossy(input)),
    sample: |random| {
        let samples = [
            "2030-01-31T12:00:00.5+01:00",
            "2030-01-31 12:00",
            "12:30",
            "90m",
            "17",
        ];
        one_of(random, &samples)
    },
}];
