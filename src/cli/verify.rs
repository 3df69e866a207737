//! `corelane verify`: checks a stopped node's files, and repairs its partitions.

use std::io;
use std::path::PathBuf;

use bytesize::ByteSize;
use futures_lite::future::block_on;

use super::consent::confirm;
use super::output::say;
use super::{Result, offline};
use crate::quorum::{self, Quorum};
use crate::runtime::{Executor, disk};
use crate::storage::inspect::{Finding, LogReport, Severity, Verifier};

/// Check every checksum, offset and index entry of a stopped broker
///
/// Exits with 3 if there is damage, and it has not all been repaired.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The directories of log.dirs
    #[arg(value_name = "DIR", required = true)]
    directories: Vec<PathBuf>,
    /// Cut damage out of the partitions, keeping it in files beside them; asks first
    #[arg(long)]
    repair: bool,
    /// Repair without asking
    #[arg(long, requires = "repair")]
    yes: bool,
}

/// Says whether the directories are sound in the end.
pub fn run(args: Args) -> Result<bool> {
    let directories = offline::resolve(&args.directories)?;
    let _locks = offline::lock(&directories, args.repair)?;
    let mut verifier = disk::without_executor(Verifier::open(&directories))?;
    verifier.findings.extend(check_metadata(&directories)?);
    if let Some(folder) = verifier
        .metadata_holder
        .as_deref()
        .and_then(Quorum::missing_folder)
    {
        verifier.findings.push(Finding::new(
            Severity::Damage,
            &folder,
            0,
            "it is missing or empty",
        ));
    }
    verifier.findings.iter().for_each(say);
    let node_is_sound = verifier
        .findings
        .iter()
        .all(|finding| finding.severity == Severity::Note);

    let bar = offline::progress_bar("checking", Some(verifier.total_bytes));
    let mut damaged = Vec::new();
    for log in &verifier.logs {
        let report = disk::without_executor(verifier.check(log, &|bytes| bar.inc(bytes)))?;
        report
            .findings
            .iter()
            .for_each(|finding| bar.suspend(|| say(finding)));
        damaged.extend(report.is_damaged().then_some(report));
    }
    drop(bar);
    let (count, size) = (verifier.logs.len(), ByteSize(verifier.total_bytes));
    say(format_args!(
        "checked {count} partitions, {size}: {} damaged",
        damaged.len()
    ));
    if !node_is_sound {
        say("the node's own files are damaged, and only a backup can restore those");
    }
    if damaged.is_empty() {
        return Ok(node_is_sound);
    }
    if !args.repair {
        say("--repair says what it would drop, and asks before it does");
        return Ok(false);
    }
    if let Some(obstacle) = verifier.obstacle {
        return Err(format!("cannot repair: {obstacle}").into());
    }
    repair(damaged, args.yes)?;
    Ok(node_is_sound)
}

fn check_metadata(directories: &[PathBuf]) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for path in directories
        .iter()
        .flat_map(|directory| quorum::inspect::files(directory))
    {
        let damage = match std::fs::read(&path) {
            Ok(file) => quorum::inspect::print(&path, file.into(), &mut io::sink())?,
            Err(error) => Some((0, error.to_string())),
        };
        let finding = |(position, cause)| Finding::new(Severity::Damage, &path, position, cause);
        findings.extend(damage.map(finding));
    }
    Ok(findings)
}

fn repair(damaged: Vec<LogReport>, yes: bool) -> Result<()> {
    for report in &damaged {
        say(format_args!("the repair of {} will", report.name));
        report
            .plan()
            .iter()
            .for_each(|step| say(format_args!("  {step}")));
    }
    let executor = Executor::start("repair", None)?;
    if !yes {
        confirm("Repair?")?;
    }
    for report in damaged {
        let name = report.name.clone();
        block_on(executor.call(|| report.repair()))?;
        say(format_args!("repaired {name}"));
    }
    Ok(())
}
