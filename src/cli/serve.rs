//! `corelane serve`: the broker's arguments and its log.

use std::error::Error;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use crate::config::Config;
use crate::server;

/// Run a broker until SIGTERM or SIGINT
///
/// It logs to standard error. CORELANE_LOG sets how much: error, warn, info (the default) or debug.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Settings, as a Java properties file; without one, every setting has its default
    #[arg(value_name = "FILE.properties")]
    file: Option<PathBuf>,
    /// A setting that takes precedence over the file; may be repeated
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
}

pub fn run(args: Args) -> Result<(), Box<dyn Error>> {
    let filter = EnvFilter::builder()
        .with_default_directive(LevelFilter::INFO.into())
        .with_env_var("CORELANE_LOG")
        .from_env_lossy();
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false)
        .init();
    let (config, warnings) = Config::load(args.file.as_deref(), &args.overrides)?;
    for warning in warnings {
        tracing::warn!("{warning}");
    }
    Ok(server::serve(config)?)
}
