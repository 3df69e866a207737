//! The options that say which broker a command talks to, and how.

use std::error::Error;
use std::path::PathBuf;

use crate::client::{Bootstrap, Dialer};
use crate::config::CommandConfig;

const DEFAULT_SERVER: &str = "127.0.0.1:9092";

type Outcome = Result<(), Box<dyn Error>>;

#[derive(Debug, clap::Args)]
pub struct Target {
    /// The broker to talk to, or several with commas to try in turn [default: 127.0.0.1:9092]
    #[arg(
        long,
        short,
        global = true,
        env = "CORELANE_BOOTSTRAP_SERVER",
        value_name = "HOST:PORT"
    )]
    bootstrap_server: Option<String>,
    /// How to connect and log in, as a properties file of Kafka's Java clients
    #[arg(
        long,
        global = true,
        env = "CORELANE_COMMAND_CONFIG",
        value_name = "FILE"
    )]
    command_config: Option<PathBuf>,
}

impl Target {
    pub fn run<A>(self, command: fn(A, &Bootstrap) -> Outcome, args: A) -> Outcome {
        let config = self.command_config.as_deref().map(CommandConfig::load);
        let config = config.transpose()?.unwrap_or_default();
        if !config.ignored.is_empty() {
            eprintln!("note: --command-config ignores {:?}", config.ignored);
        }
        let address = (self.bootstrap_server).or(config.bootstrap_servers.clone());
        let bootstrap = Bootstrap {
            address: address.unwrap_or(DEFAULT_SERVER.into()),
            dialer: Dialer::for_command(config)?,
        };
        command(args, &bootstrap)
    }
}
