//! The settings that the operator gave, as text, each with the place where it was given.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::error::Origin;
use super::table::Setting;
use super::{ConfigError, Warning, properties};
use crate::types::MIB;

/// Stops a segment or a device that was named by mistake from being read whole.
const FILE_BYTES_MAX: usize = 4 * MIB;

#[derive(Default)]
pub struct Given(BTreeMap<String, (String, Origin)>);

impl Given {
    pub fn add_file(&mut self, path: &Path) -> Result<Vec<Warning>, ConfigError> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(FILE_BYTES_MAX as u64 + 1).read_to_end(&mut bytes))
            .map_err(|cause| ConfigError::Unreadable {
                path: path.into(),
                cause,
            })?;
        let not_properties = |cause| ConfigError::NotProperties {
            path: path.into(),
            cause,
        };
        if bytes.len() > FILE_BYTES_MAX {
            return Err(not_properties(format!(
                "it has more than {FILE_BYTES_MAX} bytes"
            )));
        }
        let parsed =
            properties::parse(&bytes).map_err(|error| not_properties(error.to_string()))?;

        let mut warnings = Vec::new();
        for property in parsed {
            // The following lines of a private key would be logged as unknown settings.
            if breaks_off_pem(&format!("{} {}", property.key, property.value)) {
                return Err(not_properties(format!(
                    "the PEM text on line {} breaks off; end its lines with backslashes",
                    property.line
                )));
            }
            let origin = Origin::File {
                path: path.into(),
                line: property.line,
            };
            if let Some((earlier, Origin::File { line, .. })) = self.0.get(&property.key)
                && *earlier != property.value
            {
                warnings.push(Warning::Replaced {
                    origin: origin.clone(),
                    name: property.key.clone(),
                    earlier_line: *line,
                });
            }
            self.0.insert(property.key, (property.value, origin));
        }
        Ok(warnings)
    }

    pub fn add_override(&mut self, text: &str) -> Result<(), ConfigError> {
        let (name, value) = text
            .split_once('=')
            .filter(|(name, _)| !name.trim().is_empty())
            .ok_or_else(|| ConfigError::Override(text.into()))?;
        self.0
            .insert(name.trim().into(), (value.trim().into(), Origin::Override));
        Ok(())
    }

    /// Each name with its value and origin, in the order of the names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str, &Origin)> {
        (self.0.iter()).map(|(name, (value, origin))| (name.as_str(), value.as_str(), origin))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|(value, _)| value.as_str())
    }

    pub fn origin(&self, name: &str) -> Origin {
        (self.0.get(name)).map_or(Origin::Default, |(_, origin)| origin.clone())
    }

    /// Sets `name` as if that had been done where `source` was given.
    pub fn derive(&mut self, name: &str, value: String, source: &str) {
        self.0.insert(name.into(), (value, self.origin(source)));
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// `text` completes "NAME ...".
    pub fn note(&self, name: &'static str, text: impl Into<String>) -> Warning {
        Warning::Note {
            origin: self.origin(name),
            name,
            text: text.into(),
        }
    }

    pub fn text_of(&self, setting: &Setting) -> Option<&str> {
        setting.names().find_map(|name| self.get(name))
    }

    /// Checks what was given for broker settings, under any of their names.
    pub fn check<'a>(
        &self,
        settings: impl Iterator<Item = &'a Setting>,
    ) -> Result<(), ConfigError> {
        for setting in settings {
            for name in setting.names() {
                if self.get(name).is_some_and(|text| !(setting.accepts)(text)) {
                    return Err(self.bad_value(name, format!("must be {}", (setting.expected)())));
                }
            }
        }
        Ok(())
    }

    /// Leaves the value out. `problem` completes "NAME ...".
    pub fn bad_secret(&self, name: &str, problem: impl Into<String>) -> ConfigError {
        ConfigError::Secret {
            origin: self.origin(name),
            name: name.into(),
            problem: problem.into(),
        }
    }

    /// `problem` completes "NAME is VALUE, but ...".
    pub fn bad_value(&self, name: &str, problem: impl Into<String>) -> ConfigError {
        let (value, origin) =
            (self.0.get(name).cloned()).unwrap_or((String::new(), Origin::Default));
        // A URL may have a password in it.
        if name.ends_with(".url") && value.contains('@') {
            return self.bad_secret(name, problem);
        }
        ConfigError::Value {
            origin,
            name: name.into(),
            value,
            problem: problem.into(),
        }
    }
}

fn breaks_off_pem(line: &str) -> bool {
    (line.rsplit_once("-----BEGIN ")).is_some_and(|(_, rest)| !rest.contains("-----END "))
}
