//! The kinds of key store that we read ourselves, and the subjects of certificates.

use x509_parser::prelude::{FromDer, X509Name};

use super::store::Passwords;
use super::{der, jks, pem, subject};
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
        name: "subject",
        run: |input| drop(X509Name::from_der(input).map(|(_, name)| subject::format(&name))),
        sample: |random| {
            const SET: u8 = 0x31;
            let kind = der::element(der::OID, &[&[0x55, 4, random.u8(3..13)]]);
            let string_types = [0x0c, 0x13, 0x14, 0x16, 0x1e];
            let value = der::element(string_types[random.usize(..5)], &[" a,é ".as_bytes()]);
            let part = der::element(SET, &[&der::element(der::SEQUENCE, &[&kind, &value])]);
            der::element(der::SEQUENCE, &[&part, &part])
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
