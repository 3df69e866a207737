//! What the commands that work on files share: exit codes, locks and progress bars.

use std::path::PathBuf;
use std::process::ExitCode;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::Result;
use crate::storage::inspect::OfflineLock;

/// 1 is any failure to do the work, and 2 is wrong usage.
const DAMAGE_EXIT_CODE: u8 = 3;

/// From whether the files are sound.
pub fn exit_code(outcome: Result<bool>) -> ExitCode {
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(DAMAGE_EXIT_CODE),
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

pub fn resolve(directories: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut resolved = Vec::new();
    for path in directories {
        let real = path
            .canonicalize()
            .map_err(|error| format!("cannot open {}: {error}", path.display()))?;
        if resolved.contains(&real) {
            return Err(format!("{} is named twice", path.display()).into());
        }
        resolved.push(real);
    }
    Ok(resolved)
}

pub fn lock(directories: &[PathBuf], will_write: bool) -> Result<Vec<OfflineLock>> {
    let lock = |path: &PathBuf| Ok(OfflineLock::acquire(path, will_write)?);
    directories.iter().map(lock).collect()
}

/// Is drawn only on a terminal.
pub fn progress_bar(verb: &'static str, total_bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match total_bytes {
        Some(total) => (
            ProgressBar::new(total),
            "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left",
        ),
        None => (ProgressBar::no_length(), "{msg} {bytes}, {bytes_per_sec}"),
    };
    let style = ProgressStyle::with_template(template).expect("a valid template");
    bar.with_style(style)
        .with_message(verb)
        .with_finish(ProgressFinish::AndClear)
}
