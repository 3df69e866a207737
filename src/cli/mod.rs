//! The commands: their arguments, output and exit codes.

mod bench;
mod serve;

use std::process::ExitCode;

use clap::Parser;

/// A Kafka-compatible message broker that syncs every write
#[derive(Debug, Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The broker to talk to, for commands that need one
    #[arg(
        long,
        global = true,
        value_name = "HOST:PORT",
        default_value = "127.0.0.1:9092"
    )]
    bootstrap_server: String,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    Serve(serve::Args),
    Bench(bench::Args),
}

/// Runs the command named by the process's arguments.
pub fn run() -> ExitCode {
    let arguments = Arguments::parse();
    let result = match arguments.command {
        Command::Serve(args) => serve::run(args),
        Command::Bench(args) => bench::run(args, &arguments.bootstrap_server),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
