//! Settings for one listener: `listener.name.<name>.<setting>` hides `<setting>`.

use super::given::Given;
use super::table::Setting;
use super::{ConfigError, Mechanism, logins};

const PREFIX: &str = "listener.name.";

/// What was given, as one listener sees it.
pub struct ListenerSettings<'a> {
    given: &'a Given,
    /// The narrowest first.
    prefixes: Vec<String>,
}

impl<'a> ListenerSettings<'a> {
    pub fn new(given: &'a Given, listener: &str) -> Self {
        Self {
            given,
            prefixes: vec![format!("{PREFIX}{}.", listener.to_ascii_lowercase())],
        }
    }

    /// Also sees `listener.name.<name>.<mechanism>.<setting>`, which hides both other forms.
    pub fn for_mechanism(&self, mechanism: Mechanism) -> Self {
        let (mut prefixes, name) = (self.prefixes.clone(), mechanism.name());
        prefixes.insert(0, format!("{}{}.", prefixes[0], name.to_ascii_lowercase()));
        Self { prefixes, ..*self }
    }

    /// The name under which the value in effect was given, or else `name` itself.
    pub fn key_of(&self, name: &str) -> String {
        let mut keys = self.prefixes.iter().map(|prefix| format!("{prefix}{name}"));
        (keys.find(|key| self.given.get(key).is_some())).unwrap_or_else(|| name.into())
    }

    /// Whether `name` was given with the longest prefix that applies.
    pub fn is_narrowest(&self, name: &str) -> bool {
        self.key_of(name).starts_with(&self.prefixes[0])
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

    /// `problem` completes "NAME ...".
    pub fn bad_secret(&self, name: &str, problem: impl Into<String>) -> ConfigError {
        self.given.bad_secret(&self.key_of(name), problem)
    }

    /// `what` completes "NAME must be set, ...".
    pub fn lacks(&self, name: &str, what: &str) -> ConfigError {
        let key = format!("{}{name}", self.prefixes[0]);
        self.given.bad_secret(&key, format!("must be set, {what}"))
    }
}

/// The settings that a listener can have for itself.
fn settings() -> impl Iterator<Item = &'static Setting> {
    let tables: [&[Setting]; _] = [];
    tables.into_iter().flatten().chain(logins::all_settings())
}

/// The setting that `key` gives to one listener, or to one of its SASL mechanisms.
pub fn setting_of(key: &str) -> Option<&'static Setting> {
    let rest = key.strip_prefix(PREFIX)?;
    settings().find(|it| (rest.strip_suffix(it.name)).is_some_and(|owner| owner.ends_with('.')))
}
