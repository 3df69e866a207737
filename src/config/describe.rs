//! Settings as they are reported to clients: each with its type, its meaning, and every value
//! that applies to it.

use super::given::Given;
use super::syntax::Kind;
use super::table::Setting;
use super::topic::{all_settings, setting};
use super::topic_defaults::Source;
use super::{
    Config, Dynamic, Overrides, TopicDefaults, Transport, broker, group, per_listener, tls,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub name: &'static str,
    pub kind: Kind,
    pub meaning: &'static str,
    /// The value in effect, and then those that it hides. Empty if the setting has no value.
    pub layers: Vec<Layer>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layer {
    /// The setting that gives this value: for a topic, that may be one of the broker's.
    pub name: &'static str,
    pub value: String,
    pub source: Source,
}

impl Description {
    /// Every setting of a topic, in the order of their names.
    pub fn of_topic(defaults: &TopicDefaults, overrides: &Overrides) -> Vec<Self> {
        let described = defaults.describe(overrides).into_iter();
        let described = described.filter_map(|effective| {
            let setting = setting(effective.name)?;
            let own = (effective.source == Source::Topic).then_some(effective.value);
            let own = layer(setting.name, own, Source::Topic).into_iter();
            let layers = own.chain(inherited(defaults, setting)).collect();
            Some(Self::new(setting.name, setting, layers))
        });
        described.collect()
    }

    /// Every setting of a group, in the order of their names.
    pub fn of_group(config: &Config, overrides: &Overrides) -> Vec<Self> {
        let describe = |setting: &Setting| {
            let own = overrides.get(setting.name).map(|value| value.trim());
            let mut layers = Vec::from_iter(layer(setting.name, own, Source::Group));
            let inherited = config.description(setting.synonyms[0]);
            layers.extend(inherited.into_iter().flat_map(|it| it.layers.clone()));
            Self::new(setting.name, setting, layers)
        };
        let mut all = Vec::from_iter(group::SETTINGS.iter().map(describe));
        all.sort_by_key(|description| description.name);
        all
    }

    /// Every setting of a broker that has been given `dynamic` since its start.
    pub fn of_running_broker(config: &Config, dynamic: Dynamic<'_>) -> Vec<Self> {
        let mut all = config.described.clone();
        for Self {
            name, kind, layers, ..
        } in &mut all
        {
            let is_secret = *kind == Kind::Password;
            let above = dynamic.values(name);
            let above = above.map(|(value, source)| (if is_secret { "" } else { value }, source));
            let above = above.filter_map(|(value, source)| layer(name, Some(value), source));
            layers.splice(..0, above);
        }
        all
    }

    /// Every setting of the broker at its start, in the order of their names.
    ///
    /// Where several names give a topic setting's default, the first reports the value in effect,
    /// and the others only what was given for them.
    pub(super) fn of_broker(
        given: &Given,
        defaults: &TopicDefaults,
        transport: &Transport,
    ) -> Vec<Self> {
        let mut all = Vec::new();
        for listener in transport.tls.iter().map(|it| &it.listener) {
            all.extend(tls::SETTINGS.iter().map(|setting| {
                // A process reads its settings once.
                let name: &str = per_listener::key(listener, setting.name).leak();
                let default = Some(setting.default).filter(|text| !text.is_empty());
                let layers = [
                    layer(name, given.get(name), Source::Broker),
                    layer(setting.name, given.get(setting.name), Source::Broker),
                    layer(setting.name, default, Source::Default),
                ];
                Self::new(name, setting, layers.into_iter().flatten().collect())
            }));
        }
        for setting in broker::all_settings() {
            let default = Some(setting.default).filter(|text| !text.is_empty());
            all.extend(setting.names().map(|name| {
                let layers = [
                    layer(name, given.text_of(setting), Source::Broker),
                    layer(name, default, Source::Default),
                ];
                Self::new(name, setting, layers.into_iter().flatten().collect())
            }));
        }
        for setting in all_settings() {
            let Some((first, others)) = setting.synonyms.split_first() else {
                continue;
            };
            all.push(Self::new(first, setting, inherited(defaults, setting)));
            all.extend(others.iter().map(|name| {
                let given = layer(name, given.get(name), Source::Broker);
                Self::new(name, setting, Vec::from_iter(given))
            }));
        }
        all.sort_by_key(|description| description.name);
        all.dedup_by_key(|description| description.name);
        all
    }

    /// A secret's layers have no values, and say only where it was given.
    pub fn is_secret(&self) -> bool {
        self.kind == Kind::Password
    }

    pub fn value(&self) -> Option<&str> {
        let in_effect = self.layers.first().filter(|_| !self.is_secret());
        in_effect.map(|layer| layer.value.as_str())
    }

    pub fn source(&self) -> Source {
        let in_effect = self.layers.first();
        in_effect.map_or(Source::Default, |layer| layer.source)
    }

    fn new(name: &'static str, setting: &Setting, mut layers: Vec<Layer>) -> Self {
        let kind = (setting.kind)();
        if let Some(in_effect) = layers.first_mut() {
            in_effect.value = kind.canonical(&in_effect.value);
        }
        if kind == Kind::Password {
            layers.iter_mut().for_each(|layer| layer.value.clear());
        }
        Self {
            name,
            kind,
            meaning: setting.meaning.trim(),
            layers,
        }
    }
}

/// What applies to a topic that has no value of its own.
fn inherited(defaults: &TopicDefaults, setting: &Setting) -> Vec<Layer> {
    let name = setting.synonyms.first().unwrap_or(&setting.name);
    let given = defaults.values(setting).iter();
    let given = given.map(|(value, source)| layer(name, Some(value), *source));
    let default = layer(name, Some(setting.default), Source::Default);
    given.chain([default]).flatten().collect()
}

fn layer(name: &'static str, value: Option<&str>, source: Source) -> Option<Layer> {
    Some(Layer {
        name,
        value: value?.into(),
        source,
    })
}
