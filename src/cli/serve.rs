//! `corelane serve`: the broker's arguments and its log.

use std::error::Error;
use std::process::ExitCode;

use super::settings::Settings;
use crate::metrics::loggers;
use crate::server;

/// Run a broker until SIGTERM or SIGINT
///
/// It logs to standard error. CORELANE_LOG sets how much: error, warn, info (the default) or debug.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    settings: Settings,
    /// With json, each line of the log is an object with a timestamp, level, target and message
    #[arg(long, env = "CORELANE_LOG_FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub fn run(args: Args) -> ExitCode {
    let is_json = args.log_format == LogFormat::Json;
    loggers::start(std::env::var("CORELANE_LOG").ok().as_deref(), is_json);
    match serve(args) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(error) if is_json => tracing::error!("{error}"),
        Err(error) => eprintln!("error: {error}"),
    }
    ExitCode::FAILURE
}

fn serve(args: Args) -> Result<(), Box<dyn Error>> {
    let (config, warnings) = args.settings.load()?;
    for warning in warnings {
        tracing::warn!("{warning}");
    }
    Ok(server::serve(config)?)
}
