//! `corelane dump`: prints one file.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::Result;
use crate::quorum;
use crate::runtime::disk::{self, DiskError};
use crate::storage::StorageError;
use crate::storage::inspect::{self, DumpError};

/// Print a file of a data directory, Corelane's or Kafka's
///
/// Exits with 3 if the file is damaged.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A segment, an index, a snapshot, a checkpoint, a commit log file or any other
    file: PathBuf,
    /// For a commit log file: the node's checkpoint, if it is not in the same data directory
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
}

/// Says whether the file is sound.
pub fn run(args: Args) -> Result<bool> {
    let path = std::path::absolute(&args.file)?;
    let mut out = BufWriter::new(io::stdout().lock());
    let printed = match quorum::inspect::owns(&path) {
        true => print_quorum_file(&path, &mut out),
        false => disk::without_executor(inspect::dump(&path, args.checkpoint.as_deref(), &mut out)),
    };
    match printed.and_then(|is_sound| Ok(out.flush().map(|()| is_sound)?)) {
        Err(DumpError::Output(error)) if error.kind() == ErrorKind::BrokenPipe => Ok(true),
        outcome => Ok(outcome?),
    }
}

fn print_quorum_file(path: &Path, out: &mut dyn Write) -> std::result::Result<bool, DumpError> {
    let file = std::fs::read(path).map_err(DiskError::during("read", path));
    let damage = quorum::inspect::print(path, file.map_err(StorageError::from)?.into(), out)?;
    if let Some((position, cause)) = &damage {
        writeln!(out, "damage position={position}: {cause}")?;
    }
    Ok(damage.is_none())
}
