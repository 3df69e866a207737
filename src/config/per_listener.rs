//! Settings for one listener: `listener.name.<name>.<setting>` hides `<setting>`.

use super::ConfigError;
use super::given::Given;
use super::table::Setting;

const PREFIX: &str = "listener.name.";

/// What was given, as one listener sees it.
pub struct ListenerSettings<'a> {
    given: &'a Given,
    prefix: String,
}

impl<'a> ListenerSettings<'a> {
    pub fn new(given: &'a Given, listener: &str) -> Self {
        Self {
            given,
            prefix: format!("{PREFIX}{}.", listener.to_ascii_lowercase()),
        }
    }

    /// The name under which the value in effect was given, or else `name` itself.
    pub fn key_of(&self, name: &str) -> String {
        let own = format!("{}{name}", self.prefix);
        match self.given.get(&own) {
            Some(_) => own,
            None => name.into(),
        }
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.given.get(&self.key_of(name))
    }

    /// For a table's `read`, after [`Self::check`].
    pub fn text_of(&self, setting: &Setting) -> Option<&'a str> {
        self.get(setting.name)
    }

    pub fn check(&self, settings: &[Setting]) -> Result<(), ConfigError> {
        let is_bad = |it: &&Setting| self.text_of(it).is_some_and(|text| !(it.accepts)(text));
        settings.iter().find(is_bad).map_or(Ok(()), |bad| {
            Err(self.bad_value(bad.name, format!("must be {}", (bad.expected)())))
        })
    }

    /// `problem` completes "NAME is VALUE, but ...".
    pub fn bad_value(&self, name: &str, problem: impl Into<String>) -> ConfigError {
        self.given.bad_value(&self.key_of(name), problem)
    }
}

/// The settings that a listener can have for itself.
fn settings() -> impl Iterator<Item = &'static Setting> {
    let tables: [&[Setting]; _] = [];
    tables.into_iter().flatten()
}

/// The setting that `key` gives to one listener, or to one of its SASL mechanisms.
pub fn setting_of(key: &str) -> Option<&'static Setting> {
    let rest = key.strip_prefix(PREFIX)?;
    settings().find(|it| (rest.strip_suffix(it.name)).is_some_and(|owner| owner.ends_with('.')))
}
