//! The commands: their arguments, output and exit codes.

mod acl;
mod advice;
mod bench;
mod cluster;
mod consent;
mod consume;
mod doctor;
mod dump;
mod examples;
mod find;
mod group;
mod group_report;
mod import;
mod manual;
mod offline;
mod output;
mod produce;
mod record_format;
mod serve;
mod settings;
mod table;
mod target;
mod topic;
mod topic_report;
mod trim;
mod user;
mod verify;

use std::error::Error;
use std::io::{self, ErrorKind};
use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches, Parser, value_parser};

use crate::client::{Bootstrap, Client, ClientError};
use crate::types::Compression;

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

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
    Doctor(doctor::Args),
    Dump(dump::Args),
    Verify(verify::Args),
    ImportKafka(import::Args),
    Completions(manual::CompletionsArgs),
    Man(manual::ManArgs),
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

fn definition() -> clap::Command {
    examples::add(Arguments::command(), "corelane")
}

/// Runs the command named by the process's arguments.
pub fn run() -> ExitCode {
    crate::runtime::host::begin_with_small_pages();
    let parsed = Arguments::from_arg_matches(&definition().get_matches());
    let Arguments { command, target } = parsed.unwrap_or_else(|error| error.exit());
    let result = match command {
        Command::Serve(args) => return serve::run(args),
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
        Command::Doctor(args) => return offline::exit_code(doctor::run(args)),
        Command::Completions(args) => manual::completions(args, definition()),
        Command::Man(args) => manual::man(args, definition()),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&*error) => ExitCode::SUCCESS,
        Err(error) => {
            let lines = Vec::from_iter(error.to_string().lines().map(table::printable));
            eprintln!("error: {}", lines.join("\n"));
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

fn compression(text: &str) -> Result<Compression, &'static str> {
    match text {
        "none" => Ok(Compression::None),
        "gzip" => Ok(Compression::Gzip),
        "snappy" => Ok(Compression::Snappy),
        "lz4" => Ok(Compression::Lz4),
        "zstd" => Ok(Compression::Zstd),
        _ => Err("expected none, gzip, snappy, lz4 or zstd"),
    }
}

/// A tab is hard to type, so `\t` stands for one.
fn separator(text: &str) -> Result<String, &'static str> {
    match text {
        "" => Err("expected some text"),
        r"\t" => Ok("\t".into()),
        text => Ok(text.into()),
    }
}
