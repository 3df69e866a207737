//! Prints the quorum's files, without opening the quorum or changing a byte.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::FOLDER;
use super::format::{LogHead, State, StoredEntry, take_frame};
use super::store::{STATE_FILE, log_name};
use crate::config::LiveConfig;
use crate::metadata::Record;

/// Whether `path` is named and placed like one of the quorum's files.
pub fn owns(path: &Path) -> bool {
    let is_in_folder = path
        .parent()
        .is_some_and(|folder| folder.ends_with(FOLDER) || folder.join(STATE_FILE).is_file());
    path.ends_with(STATE_FILE) || is_in_folder && path.extension().is_some_and(|end| end == "log")
}

/// The files that count in a data directory, whether or not they are there.
pub fn files(data_directory: &Path) -> Vec<PathBuf> {
    let folder = data_directory.join(FOLDER);
    let state = read_state(&folder).filter(|state| state.generation > 0);
    let log = state.map(|state| folder.join(log_name(state.generation)));
    let state = folder.is_dir().then(|| folder.join(STATE_FILE));
    state.into_iter().chain(log).collect()
}

fn read_state(folder: &Path) -> Option<State> {
    take_frame(&mut std::fs::read(folder.join(STATE_FILE)).ok()?.into()).ok()
}

/// Prints the `file` that was read from `path`, up to any damage, whose position and cause it gives.
pub fn print(
    path: &Path,
    mut file: Bytes,
    out: &mut dyn Write,
) -> io::Result<Option<(u64, String)>> {
    if path.ends_with(STATE_FILE) {
        return match take_frame::<State>(&mut file) {
            Ok(state) => writeln!(out, "{state:#?}").map(|()| None),
            Err(error) => Ok(Some((0, format!("the frame {error}")))),
        };
    }
    let state = path.parent().and_then(read_state);
    let state = state.filter(|state| path.ends_with(log_name(state.generation)));
    let size_bytes = file.len() as u64;
    let synced_bytes = state.map_or(size_bytes, |state| state.log_bytes);
    loop {
        let position = size_bytes - file.len() as u64;
        let frame = if position == 0 {
            take_frame(&mut file)
                .map(|LogHead { snapshot: it, .. }| ("snapshot", it.index, it.term, it.records))
        } else if position < synced_bytes {
            take_frame(&mut file).map(|it: StoredEntry| ("entry", it.index, it.term, it.records))
        } else if file.is_empty() {
            return Ok(None);
        } else {
            writeln!(out, "unanswered position={position} bytes={}", file.len())?;
            return Ok(None);
        };
        let (kind, index, term, records) = match frame {
            Ok(frame) => frame,
            Err(error) => return Ok(Some((position, format!("the frame {error}")))),
        };
        writeln!(out, "{kind} position={position} index={index} term={term}")?;
        match Record::decode_all(&records) {
            Ok(records) => records
                .into_iter()
                .map(without_secrets)
                .try_for_each(|record| writeln!(out, "  {record:?}"))?,
            Err(_) if records.is_empty() => {}
            Err(error) => return Ok(Some((position, error.to_string()))),
        }
    }
}

fn without_secrets(record: Record) -> Record {
    match record {
        Record::Settings((scope, settings)) => {
            Record::Settings((scope, LiveConfig::without_secrets(&settings).into()))
        }
        other => other,
    }
}
