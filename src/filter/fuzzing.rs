//! Lists of tags and SQL expressions. After a NUL come the values of the headers `a`, `b` and `tag`.

use super::{Filter, FilterError};
use crate::record::Header;
use crate::types::fuzzing::{Target, one_of};

pub const TARGETS: &[Target] = &[
    Target {
        name: "expression",
        run: |input| run(input, Filter::of_expression),
        sample: |random| {
            let samples = [
                "a > 1.5e3 AND NOT (b IS NULL OR tag = 'it''s')\x002000\0x\0it's",
                "a NOT BETWEEN -1 AND 9223372036854775807 OR b IN ('x', 'y')\x007\0y",
                "\"a\" <> b AND tag IS NOT NULL AND TRUE\0true\0-0.0",
            ];
            one_of(random, &samples)
        },
    },
    Target {
        name: "tags",
        run: |input| run(input, Filter::of_tags),
        sample: |random| one_of(random, &["paid || shipped\0\0\0paid", "*", " é||b "]),
    },
];

fn run(input: &[u8], parse: fn(&str) -> Result<Filter, FilterError>) {
    let mut parts = input.split(|&byte| byte == 0);
    let text = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let headers = ["a", "b", "tag"].into_iter().zip(parts);
    let headers = headers.map(|(key, value)| Header {
        key: key.as_bytes(),
        value: Some(value),
    });
    match parse(&text) {
        Ok(filter) => drop(filter.matches(headers)),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
}
