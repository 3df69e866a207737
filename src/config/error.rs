//! What stops a start, and what only deserves a line in the log.

use std::path::PathBuf;
use std::{fmt, io};

/// Where a value was given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    File { path: PathBuf, line: usize },
    Override,
    Default,
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { path, line } => write!(formatter, "{}, line {line}", path.display()),
            Self::Override => formatter.write_str("--override"),
            Self::Default => formatter.write_str("the default settings"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read the settings in {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{} is not a properties file: {cause}", path.display())]
    NotProperties { path: PathBuf, cause: String },
    #[error("--override takes KEY=VALUE, not {0:?}")]
    Override(String),
    #[error("{origin}: {name} is {value:?}, but {problem}")]
    Value {
        origin: Origin,
        name: String,
        value: String,
        problem: String,
    },
    /// For a setting whose value may hold a password, or that has no value to show.
    #[error("{origin}: {name} {problem}")]
    Secret {
        origin: Origin,
        name: String,
        problem: String,
    },
    /// Leaves the value out, since it may be a password.
    #[error(
        "{origin}: {name} asks for {feature}, which Corelane does not have yet; \
         remove the setting to run without it"
    )]
    Unsupported {
        origin: Origin,
        name: String,
        feature: &'static str,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Warning {
    Unknown {
        origin: Origin,
        name: String,
        nearest: Option<&'static str>,
    },
    /// A file gives one setting two values.
    Replaced {
        origin: Origin,
        name: String,
        earlier_line: usize,
    },
    /// A setting does something else than its author may expect. `text` completes "NAME ...".
    Note {
        origin: Origin,
        name: &'static str,
        text: String,
    },
    /// Kafka's settings for parts that Corelane's design does without.
    Meaningless(Vec<String>),
    NotBuilt(Vec<String>),
    /// Settings for a listener that the node neither has nor dials.
    Strays(Vec<String>),
    /// Settings of TLS or of logins, for listeners whose protocol has none.
    Idle(Vec<String>),
}

impl fmt::Display for Warning {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown {
                origin,
                name,
                nearest,
            } => {
                write!(formatter, "{origin}: ignoring the unknown setting {name:?}")?;
                nearest.map_or(Ok(()), |nearest| {
                    write!(formatter, "; did you mean {nearest}?")
                })
            }
            Self::Replaced {
                origin,
                name,
                earlier_line,
            } => write!(
                formatter,
                "{origin}: {name} replaces its value from line {earlier_line}"
            ),
            Self::Note { origin, name, text } => write!(formatter, "{origin}: {name} {text}"),
            Self::Meaningless(names) => write!(
                formatter,
                "ignoring Kafka settings that mean nothing to Corelane: {}",
                names.join(", ")
            ),
            Self::Strays(names) => write!(
                formatter,
                "ignoring settings that name none of this node's listeners in lower case: {}",
                names.join(", ")
            ),
            Self::Idle(names) => write!(
                formatter,
                "ignoring settings of TLS or SASL for listeners whose protocol has none: {}",
                names.join(", ")
            ),
            Self::NotBuilt(names) => write!(
                formatter,
                "Corelane does not act on these Kafka settings yet: {}",
                names.join(", ")
            ),
        }
    }
}

/// A client's text goes back to it in an error message, which has a length limit.
pub(super) fn excerpt(text: &str) -> String {
    text.chars().take(100).collect()
}
