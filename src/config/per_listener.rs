//! Settings for one listener: `listener.name.<name>.<setting>` hides `<setting>`.

use super::given::Given;
use super::table::Setting;
use super::{ConfigError, Mechanism, SecurityProtocol, Warning, logins, tls};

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
            prefixes: vec![key(listener, "")],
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

/// The name under which `listener` has its own value for `name`.
pub fn key(listener: &str, name: &str) -> String {
    format!("{PREFIX}{}.{name}", listener.to_ascii_lowercase())
}

/// The settings that a listener can have for itself.
fn settings() -> impl Iterator<Item = &'static Setting> {
    tls::SETTINGS.iter().chain(logins::all_settings())
}

/// The setting that `key` gives to one listener, or to one of its SASL mechanisms.
pub fn setting_of(key: &str) -> Option<&'static Setting> {
    settings().find(|it| key != it.name && is_setting(key, it.name))
}

/// Whether `key` is `name`, for all listeners or for one.
pub fn is_setting(key: &str, name: &str) -> bool {
    let owner = key.strip_suffix(name);
    owner.is_some_and(|it| it.is_empty() || it.starts_with(PREFIX) && it.ends_with('.'))
}

/// Goes through what was given for `listeners`, which this node has or dials. A slip would quietly leave
/// one without its setting.
pub fn review(
    given: &Given,
    listeners: &[(&str, SecurityProtocol)],
) -> Result<Vec<Warning>, ConfigError> {
    let (mut strays, mut idle) = (Vec::new(), Vec::new());
    for (name, value, _) in given.iter() {
        let owners = listeners.iter().filter_map(|&(listener, protocol)| {
            Some((listener, protocol, name.strip_prefix(&key(listener, ""))?))
        });
        let Some((listener, protocol, rest)) = owners.min_by_key(|(.., rest)| rest.len()) else {
            let has_tls = listeners.iter().any(|(_, protocol)| protocol.has_tls());
            let is_for_tls = |it: &Setting| it.name == name && it.default != value;
            if name.starts_with(PREFIX) {
                strays.push(name.into());
            } else if !has_tls && tls::SETTINGS.iter().any(is_for_tls) {
                idle.push(name.into());
            }
            continue;
        };
        match (is_heeded(rest, protocol), setting_of(name)) {
            (Some(false), _) => idle.push(name.into()),
            (None, Some(meant)) if !value.is_empty() => {
                let problem = format!(
                    "is no setting of the listener {listener}; write {}{}",
                    key(listener, meant.name),
                    match logins::of_mechanism().any(|it| it.name == meant.name) {
                        true => ", or put a mechanism in lower case after the listener's name",
                        false => "",
                    }
                );
                return Err(given.bad_secret(name, problem));
            }
            _ => {}
        }
    }
    let strays = (!strays.is_empty()).then_some(Warning::Strays(strays));
    let idle = (!idle.is_empty()).then_some(Warning::Idle(idle));
    Ok(strays.into_iter().chain(idle).collect())
}

/// Whether a listener with `protocol` heeds what follows its prefix. `None` if no listener would.
fn is_heeded(rest: &str, protocol: SecurityProtocol) -> Option<bool> {
    let is_for_mechanism = rest.split_once('.').is_some_and(|(mechanism, name)| {
        let mut mechanisms = Mechanism::ALL.into_iter();
        mechanisms.any(|it| it.name().to_ascii_lowercase() == mechanism)
            && logins::of_mechanism().any(|it| it.name == name)
    });
    if tls::SETTINGS.iter().any(|it| it.name == rest) {
        return Some(protocol.has_tls());
    }
    let is_for_logins = is_for_mechanism || logins::all_settings().any(|it| it.name == rest);
    is_for_logins.then_some(protocol.has_sasl())
}
