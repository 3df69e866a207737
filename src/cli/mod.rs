//! The commands: their arguments, output and exit codes.

mod acl;
mod advice;
mod bench;
mod cluster;
mod consent;
mod consume;
mod dump;
mod find;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod group;
mod group_report;
mod import;
mod offline;
mod produce;
mod record_format;
mod serve;
mod table;
mod target;
mod time;
mod topic;
mod topic_report;
mod user;
mod verify;

use std::error::Error;
use std::io::{self, ErrorKind};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, value_parser};

use crate::client::{Bootstrap, Client, ClientError};

/// A Kafka-compatible message broker that syncs every write
#[derive(Debug, Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: target::Target,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    Serve(serve::Args),
    Topic(topic::Args),
    Group(group::Args),
    Cluster(cluster::Args),
    User(user::Args),
    Acl(acl::Args),
    Produce(produce::Args),
    Consume(consume::Args),
    Find(find::Args),
    Bench(bench::Args),
    Dump(dump::Args),
    Verify(verify::Args),
    ImportKafka(import::Args),
}

#[derive(Debug, clap::Args)]
struct Patience {
    /// How long to wait for a broker, and to retry after an error that may pass
    #[arg(
        long,
        global = true,
        value_name = "SECONDS",
        default_value_t = 30,
        value_parser = value_parser!(u32).range(1..)
    )]
    timeout: u32,
}

impl Patience {
    fn connect(&self, bootstrap: &Bootstrap) -> Result<Client, ClientError> {
        Client::connect(bootstrap, Duration::from_secs(self.timeout.into()))
    }
}

/// Runs the command named by the process's arguments.
pub fn run() -> ExitCode {
    crate::runtime::host::begin_with_small_pages();
    let Arguments { command, target } = Arguments::parse();
    let result = match command {
        Command::Serve(args) => serve::run(args),
        Command::Topic(args) => target.run(topic::run, args),
        Command::Group(args) => target.run(group::run, args),
        Command::Cluster(args) => target.run(cluster::run, args),
        Command::User(args) => target.run(user::run, args),
        Command::Acl(args) => target.run(acl::run, args),
        Command::Produce(args) => target.run(produce::run, args),
        Command::Consume(args) => target.run(consume::run, args),
        Command::Find(args) => target.run(find::run, args),
        Command::Dump(args) => return offline::exit_code(dump::run(args)),
        Command::Verify(args) => return offline::exit_code(verify::run(args)),
        Command::ImportKafka(args) => import::run(args),
        Command::Bench(args) => target.run(bench::run, args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&*error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            if let Some(advice) = advice::on(&*error) {
                eprintln!("hint: {advice}");
            }
            ExitCode::FAILURE
        }
    }
}

/// Whoever read the output has seen enough, as `head` does. A socket's errors have other types.
fn is_closed_pipe(error: &(dyn Error + 'static)) -> bool {
    let error = error.downcast_ref::<io::Error>();
    error.is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}
