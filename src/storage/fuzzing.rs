//! Fuzz targets for the files of a data directory. `dump` reads each kind with the decoders that a
//! start uses.

use std::fs;
use std::sync::LazyLock;

use fastrand::Rng;
use futures_lite::future::block_on;

use super::checkpoint::RunId;
use super::commitlog::{Entry, RoundHeader, Salt};
use super::envelope::Format;
use super::layout::{self, LogName};
use super::log::{Epochs, Producers};
use crate::record::fuzzing::{sample_batch, sealed_batch};
use crate::runtime::{self, Executor};
use crate::types::fuzzing::{Target, choose, one_of, small_bytes};
use crate::types::{Offset, ShardId};

pub const TARGETS: &[Target] = &[
    Target {
        name: "file",
        run: dump,
        sample: |random| {
            let kind = random.usize(..FILES.len());
            let body = match FILES[kind].0.ends_with(".log") {
                true => sample_batch(random),
                false => small_bytes(random),
            };
            [vec![kind as u8], body].concat()
        },
    },
    Target {
        name: "commit-log",
        run: read_round,
        sample: sample_round,
    },
    Target {
        name: "snapshot",
        run: |input| {
            if let Some(producers) = Producers::decode(&snapshot(input)) {
                Producers::decode(&producers.encode()).expect("it reads what it wrote");
            }
        },
        sample: |random| [vec![0, 0, 0, random.u8(..3)], small_bytes(random)].concat(),
    },
    Target {
        name: "names-and-epochs",
        run: |input| {
            let text = String::from_utf8_lossy(input);
            drop((Epochs::decode(input, Offset(100)), LogName::parse(&text)));
            layout::parse_offset_file(&text);
            layout::parse_compacted_file(&text);
        },
        sample: |random| {
            let compacted = "00000000000000000005.compacted-00000000000000000009";
            one_of(random, &["0\n2\n0 0\n3 17\n", "some-topic-12", compacted])
        },
    },
];

/// Each name, with what makes a file of that kind from a body.
type File = (&'static str, fn(&[u8]) -> Vec<u8>);

const FILES: [File; 11] = [
    ("00000000000000000000.log", sealed_batch),
    ("00000000000000000001.log", <[u8]>::to_vec),
    ("00000000000000000000.index", <[u8]>::to_vec),
    ("00000000000000000000.timeindex", <[u8]>::to_vec),
    ("00000000000000000000.txnindex", <[u8]>::to_vec),
    ("00000000000000000000.snapshot", snapshot),
    ("00000000000000000000.txnsum", |it| sealed(b"CLTS", it)),
    ("00000000000000000000.keyindex", |it| {
        let (header, rest) = it.split_at(it.len().min(20));
        [&sealed(b"CLKI", header), rest].concat()
    }),
    ("replica", |it| sealed(b"CLRP", it)),
    ("checkpoint", |it| sealed(b"CLCP", it)),
    ("checkpoint", |it| sealed(b"CLSC", it)),
];

fn sealed(tag: &[u8; 4], body: &[u8]) -> Vec<u8> {
    let (name, tag, version) = ("", *tag, 1);
    Format { name, tag, version }
        .seal(|it| it.extend(body))
        .into()
}

fn snapshot(entries: &[u8]) -> Vec<u8> {
    let checksum = crc_fast::crc32_iscsi(entries).to_be_bytes();
    [&[0, 1][..], &checksum, entries].concat()
}

fn dump(input: &[u8]) {
    static EXECUTOR: LazyLock<Executor> =
        LazyLock::new(|| Executor::start("fuzz", None).expect("io_uring works"));
    let ((name, make), body) = choose(&FILES, input);
    let folder = std::env::temp_dir().join(format!("corelane-fuzz-{:x}", runtime::random()));
    let path = folder.join(name);
    (fs::create_dir(&folder).and_then(|()| fs::write(&path, make(body)))).expect("there is room");
    block_on(EXECUTOR.call(async move || {
        drop(super::inspect::dump(&path, None, &mut std::io::sink()).await);
    }));
    fs::remove_dir_all(folder).expect("the folder is ours");
}

/// An entry's header and its batch's first bytes, which its checksum covers.
const STAMPED_BYTES: usize = 42;
const ENTRY_HEADER_BYTES: usize = 21;

fn sample_round(random: &mut Rng) -> Vec<u8> {
    let mut header = [b"....CLRD".to_vec(), small_bytes(random)].concat();
    header.resize(ENTRY_HEADER_BYTES, 0);
    [header, sample_batch(random)].concat()
}

fn read_round(input: &[u8]) {
    let (run, shard) = (RunId(1), ShardId(0));
    let salt = Salt { run, shard };
    let stamped = |count: usize| {
        let mut bytes = input.to_vec();
        if let Some(covered) = bytes.get_mut(..count) {
            salt.stamp(0, covered);
        }
        bytes
    };
    RoundHeader::decode(salt, 0, &stamped(super::commitlog::ROUND_HEADER_BYTES));
    if let Some(entry) = Entry::decode(salt, 0, &stamped(STAMPED_BYTES)) {
        assert!(entry.size_bytes() <= input.len());
    }
}
