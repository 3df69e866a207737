//! The arguments that give a broker's settings.

use std::path::PathBuf;

use crate::config::{Config, ConfigError, Warning};

#[derive(Debug, clap::Args)]
pub struct Settings {
    /// The broker's settings, as a Java properties file
    #[arg(value_name = "FILE.properties")]
    file: Option<PathBuf>,
    /// A setting that takes precedence over the file; may be repeated
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
}

impl Settings {
    /// If nothing at all was given, takes `file` if that exists.
    pub fn or_file(mut self, file: &str) -> Self {
        if self.file.is_none() && self.overrides.is_empty() {
            self.file = Some(PathBuf::from(file)).filter(|it| it.exists());
        }
        self
    }

    pub fn load(&self) -> Result<(Config, Vec<Warning>), ConfigError> {
        Config::load(self.file.as_deref(), &self.overrides)
    }
}
