//! The kinds of key store that we read ourselves.

use super::store::Passwords;
use super::{jks, pem};
use crate::types::fuzzing::{Target, one_of, small_bytes};

pub const TARGETS: &[Target] = &[
    Target {
        name: "jks",
        run: |input| {
            let (store, key) = (None, Some("password"));
            drop(jks::key_entry(input, Passwords { store, key }));
            drop(jks::trusted(input, store));
        },
        sample: |random| {
            let version_and_count = [0, 0, 0, 2, 0, 0, 0, 1];
            let kind = [0, 0, 0, random.u8(1..3)];
            [
                &jks::MAGIC[..],
                &version_and_count,
                &kind,
                &small_bytes(random),
            ]
            .concat()
        },
    },
    Target {
        name: "pem",
        run: |input| {
            let text = String::from_utf8_lossy(input);
            drop(pem::certificates(&text));
            drop(pem::key(&text, None));
        },
        sample: |random| {
            let label = one_of(random, &["CERTIFICATE", "PRIVATE KEY", "EC PRIVATE KEY"]);
            let label = String::from_utf8_lossy(&label);
            format!("note\n-----BEGIN {label}-----\nMAMC\nAQE=\n-----END {label}-----\n").into()
        },
    },
];
