//! Settings as they are reported to clients: each with its type, its meaning, and every value
//! that applies to it.

use super::given::Given;
use super::syntax::Kind;
use super::table::Setting;
use super::topic::{all_settings, setting};
use super::topic_defaults::Source;
use super::{Overrides, TopicDefaults, broker, node};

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
        let inherited = Inherited::new(defaults);
        let described = defaults.describe(overrides).into_iter();
        let described = described.filter_map(|effective| {
            let setting = setting(effective.name)?;
            let own = (effective.source == Source::Topic).then_some(effective.value);
            let own = layer(setting.name, own, Source::Topic).into_iter();
            let layers = own.chain(inherited.layers(setting)).collect();
            Some(Self::new(setting.name, setting, layers))
        });
        described.collect()
    }

    /// Every setting of the broker, in the order of their names.
    ///
    /// Where several names give a topic setting's default, the first reports the value in effect,
    /// and the others only what was given for them.
    pub(super) fn of_broker(given: &Given, defaults: &TopicDefaults) -> Vec<Self> {
        let mut all = Vec::new();
        for setting in broker::SETTINGS.iter().chain(node::SETTINGS) {
            let default = Some(setting.default).filter(|text| !text.is_empty());
            all.extend(setting.names().map(|name| {
                let layers = [
                    layer(name, given.text_of(setting), Source::Broker),
                    layer(name, default, Source::Default),
                ];
                Self::new(name, setting, layers.into_iter().flatten().collect())
            }));
        }
        let inherited = Inherited::new(defaults);
        for setting in all_settings() {
            let Some((first, others)) = setting.synonyms.split_first() else {
                continue;
            };
            all.push(Self::new(first, setting, inherited.layers(setting)));
            all.extend(others.iter().map(|name| {
                let given = layer(name, given.get(name), Source::Broker);
                Self::new(name, setting, Vec::from_iter(given))
            }));
        }
        all.sort_by_key(|description| description.name);
        all.dedup_by_key(|description| description.name);
        all
    }

    pub fn value(&self) -> Option<&str> {
        self.layers.first().map(|layer| layer.value.as_str())
    }

    pub fn source(&self) -> Source {
        let in_effect = self.layers.first();
        in_effect.map_or(Source::Default, |layer| layer.source)
    }

    fn new(name: &'static str, setting: &Setting, layers: Vec<Layer>) -> Self {
        Self {
            name,
            kind: (setting.kind)(),
            meaning: setting.meaning.trim(),
            layers,
        }
    }
}

/// The values that the broker's settings give to topics, by the name of the topic setting.
struct Inherited(Overrides);

impl Inherited {
    fn new(defaults: &TopicDefaults) -> Self {
        let none = Overrides::new();
        let settings = defaults.describe(&none).into_iter();
        let given = settings.filter(|setting| setting.source == Source::Broker);
        Self(Overrides::from_iter(
            given.map(|setting| (setting.name.into(), setting.value.into())),
        ))
    }

    /// What applies to a topic that has no value of its own.
    fn layers(&self, setting: &Setting) -> Vec<Layer> {
        let name = setting.synonyms.first().unwrap_or(&setting.name);
        let given = self.0.get(setting.name).map(String::as_str);
        let layers = [
            layer(name, given, Source::Broker),
            layer(name, Some(setting.default), Source::Default),
        ];
        layers.into_iter().flatten().collect()
    }
}

fn layer(name: &'static str, value: Option<&str>, source: Source) -> Option<Layer> {
    Some(Layer {
        name,
        value: value?.into(),
        source,
    })
}
