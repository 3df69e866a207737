//! `corelane cluster status`: the cluster's health as text, and waiting until all is well.

use std::time::{Duration, Instant};
use std::{fmt, thread};

use indicatif::{ProgressBar, ProgressFinish};

use super::{POLL_INTERVAL, listed};
use crate::cli::Result;
use crate::cli::output::say;
use crate::cli::table::{Table, or_dash, printable};
use crate::client::{Client, ClientError};
use crate::operator::status::{Status, is_up, lag};

/// Of each list, as text. JSON has all.
const ROWS_MAX: usize = 20;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// First wait until every node is up, every replica in sync and every move over; fail if that
    /// takes longer than this
    #[arg(long, value_name = "SECONDS", num_args = 0..=1, default_missing_value = "600")]
    wait: Option<u32>,
    /// Also wait until this many brokers are up. A node that has never run is not missed otherwise
    #[arg(long, value_name = "COUNT", requires = "wait")]
    brokers: Option<usize>,
    /// Print one object
    #[arg(long)]
    json: bool,
}

pub fn run(connect: impl Fn() -> Result<Client, ClientError>, args: &Args) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(args.wait.unwrap_or(0).into());
    let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    let trouble = |status: &Status| {
        let (registered, wanted) = (status.overview.brokers.len(), args.brokers.unwrap_or(0));
        let too_few = || format!("{registered} of {wanted} brokers have registered");
        (status.trouble()).or_else(|| (registered < wanted).then(too_few))
    };
    let status = loop {
        // The broker that is asked may itself be restarting.
        let status = connect().and_then(|mut client| Status::read(&mut client));
        match status
            .as_ref()
            .map_or_else(|error| Some(error.to_string()), trouble)
        {
            Some(trouble) if Instant::now() < deadline => spinner.set_message(printable(&trouble)),
            _ => break status?,
        }
        thread::sleep(POLL_INTERVAL);
    };
    drop(spinner);
    match args.json {
        true => say(status.to_json()),
        false => say(&status),
    }
    match args.wait.zip(trouble(&status)) {
        Some((seconds, trouble)) => Err(format!("after {seconds} s, {trouble}").into()),
        None => Ok(()),
    }
}

fn write_quorum(status: &Status, output: &mut fmt::Formatter<'_>) -> fmt::Result {
    let quorum = match &status.quorum {
        Ok(quorum) => quorum,
        Err(error) => return writeln!(output, "{error}\nWhat follows may be out of date.\n"),
    };
    let rows = status.members().map(|(it, is_voter)| {
        let role = match is_voter {
            true if it.replica_id == quorum.leader_id => "leader",
            true => "voter",
            false => "observer",
        };
        [
            it.replica_id.to_string(),
            role.into(),
            state(is_up(it)),
            lag(quorum, it).to_string(),
        ]
    });
    let (term, version) = (quorum.leader_epoch, quorum.high_watermark);
    let table = Table::new(["node", "role", "state", "lag"], rows);
    writeln!(
        output,
        "Quorum, in term {term} at version {version}:\n{table}"
    )
}

impl fmt::Display for Status {
    fn fmt(&self, output: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (id, format) = (printable(&self.overview.cluster_id), or_dash(self.format));
        writeln!(output, "cluster {id} (format {format})\n")?;
        write_quorum(self, output)?;
        let rows = self.overview.brokers.iter().map(|(&id, it)| {
            let ((held, led), rack) = (self.load(id), or_dash(it.rack.as_ref()));
            [
                id.to_string(),
                it.address.clone(),
                rack,
                state(it.is_up),
                held.to_string(),
                led.to_string(),
            ]
        });
        let heading = ["broker", "address", "rack", "state", "replicas", "leaders"];
        writeln!(output, "Brokers:\n{}", Table::new(heading, rows))?;
        for (_, what, partitions) in self.lists().iter().filter(|it| !it.2.is_empty()) {
            let rows = partitions.iter().take(ROWS_MAX).map(|it| {
                let target = or_dash(it.target.as_deref().map(listed));
                [
                    it.name(),
                    or_dash(it.leader),
                    listed(&it.replicas),
                    listed(&it.in_sync),
                    target,
                ]
            });
            let table = Table::new(
                ["partition", "leader", "replicas", "in-sync", "target"],
                rows,
            );
            let more = if partitions.len() > ROWS_MAX {
                " (--json lists all)"
            } else {
                ""
            };
            writeln!(
                output,
                "{} partition(s) {what}{more}:\n{table}",
                partitions.len()
            )?;
        }
        let lone = self.topics_with_one_replica();
        if !lone.is_empty() {
            writeln!(
                output,
                "Topics with one replica, which are down whenever its broker is: {}\n\
                 `corelane topic alter NAME --replication-factor N` adds more.\n",
                printable(&lone.join(", "))
            )?;
        }
        for id in self.overview.stranded_on_loopback() {
            writeln!(
                output,
                "Broker {id} advertises a loopback address, which other hosts cannot reach; \
                 correct its listeners.\n"
            )?;
        }
        match self.trouble() {
            None => write!(output, "All is in sync."),
            Some(trouble) => write!(output, "Not all is in sync: {trouble}."),
        }
    }
}

fn state(is_up: bool) -> String {
    if is_up { "up" } else { "down" }.into()
}
