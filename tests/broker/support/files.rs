//! Segments made by hand, and the commands that work on files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use bytes::Bytes;

use super::{Client, OK, batches, corelane, requests};

/// The exit code of `dump` and `verify` for damage.
pub const DAMAGED: i32 = 3;

/// A batch with its place in a log.
pub fn placed(offset: i64, epoch: i32, batch: Bytes) -> Vec<u8> {
    let mut bytes = batch.to_vec();
    bytes[..8].copy_from_slice(&offset.to_be_bytes());
    bytes[12..16].copy_from_slice(&epoch.to_be_bytes());
    bytes
}

pub fn offset_file(folder: &Path, offset: i64, extension: &str) -> PathBuf {
    folder.join(format!("{offset:020}.{extension}"))
}

/// Creates the folder if need be.
pub fn put(folder: &Path, offset: i64, extension: &str, bytes: &[u8]) -> PathBuf {
    fs::create_dir_all(folder).unwrap();
    let path = offset_file(folder, offset, extension);
    fs::write(&path, bytes).unwrap();
    path
}

pub fn change(path: &Path, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    edit(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// Runs a command that gets no answer to its questions, expects `code`, and gives all it printed.
#[track_caller]
pub fn run(arguments: &[&str], path: &Path, code: i32) -> String {
    let mut command = corelane();
    let output = command
        .args(arguments)
        .arg(path)
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{text}");
    text
}

/// Each record of a partition from `offset` on, as `OFFSET=VALUE`. Offsets may have gaps.
pub fn read_from(client: &mut Client, topic: &str, index: i32, mut offset: i64) -> String {
    let mut read = Vec::new();
    while offset < client.end_offset(topic, index) {
        let answer = client.fetch(&requests::fetch(topic, &[(index, offset)]));
        assert_eq!(answer.error_code, OK);
        let records = batches::records(&answer);
        let Some(last) = records.last() else { break };
        offset = last.offset + 1;
        read.extend(
            records
                .iter()
                .map(|it| format!("{}={}", it.offset, batches::value(it))),
        );
    }
    read.join(" ")
}
