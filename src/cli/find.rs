//! `corelane find`: its arguments, and the loop from the brokers' search to standard output.

use std::error::Error;
use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStringExt;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::output::is_output_closed;
use super::{Patience, record_format};
use crate::client::{Bootstrap, Finder, Query};
use crate::operator::time;
use crate::types::{KIB, Timestamp, TopicName};

/// Print the records with a key, or within a span of time, from all partitions
///
/// The brokers search: with the index of a topic that has index.keys=true, or else by reading it.
/// Aborted transactions are left out, and so is all that follows the start of an open one.
///
/// A TIME is ISO 8601 (2030-01-31T08:00:00Z), yyyyMMddHHmmss, epoch milliseconds or a span such as
/// '2h ago'; without a zone it is local. Milliseconds that do not have 13 digits are time:N.
#[derive(Debug, clap::Args)]
pub struct Args {
    topic: TopicName,
    /// Only records with exactly this key
    #[arg(long, allow_hyphen_values = true)]
    key: Option<OsString>,
    /// Only records with this timestamp or a later one
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    since: Option<Timestamp>,
    /// Only records with this timestamp or an earlier one
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    until: Option<Timestamp>,
    #[command(flatten)]
    format: record_format::Options,
    #[command(flatten)]
    patience: Patience,
}

pub fn run(args: Args, bootstrap: &Bootstrap) -> Result<(), Box<dyn Error>> {
    if (args.since.zip(args.until)).is_some_and(|(since, until)| since > until) {
        return Err("--since is later than --until, so no record can match".into());
    }
    let query = Query {
        topic: args.topic.clone(),
        key: args.key.map(|key| key.into_vec().into()),
        since: args.since,
        until: args.until,
    };
    let mut finder = Finder::start(args.patience.connect(bootstrap)?, query)?;
    let format = args.format.for_stdout();
    let mut output = BufWriter::with_capacity(64 * KIB, io::stdout().lock());
    let mut bar: Option<ProgressBar> = None;
    while !finder.is_finished() && !is_output_closed() {
        let deliveries = finder.poll()?;
        let mut print = || -> Result<(), Box<dyn Error>> {
            for delivery in &deliveries {
                delivery.offer::<Box<dyn Error>>(|record| {
                    format.write(&mut output, &args.topic, delivery.partition, record)?;
                    Ok(true)
                })?;
            }
            Ok(output.flush()?)
        };
        match &bar {
            Some(bar) if !deliveries.is_empty() => bar.suspend(print)?,
            _ => print()?,
        }
        if !finder.is_finished() {
            let (bar, (searched, total)) =
                (bar.get_or_insert_with(progress_bar), finder.progress());
            bar.set_length(total);
            bar.set_position(searched);
        }
    }
    Ok(())
}

/// Is drawn only on a terminal.
fn progress_bar() -> ProgressBar {
    let template = "searching {wide_bar} {human_pos}/{human_len} offsets, {eta} left";
    let style = ProgressStyle::with_template(template).expect("a valid template");
    (ProgressBar::no_length().with_style(style)).with_finish(ProgressFinish::AndClear)
}
