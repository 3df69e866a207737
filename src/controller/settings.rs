//! Changes the settings of topics, brokers and groups.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::refusal::in_words;
use super::{Command, Context, Decision, Refusal, TopicError, links, repeated};
use crate::config::{
    Config, Description, Dynamic, GROUP_WITH_SETTINGS_ID_BYTES_MAX, GROUPS_WITH_SETTINGS_MAX,
    GroupConfig, InvalidBrokerConfig, InvalidGroupConfig, Kind, LiveConfig, Overrides,
};
use crate::metadata::{Image, Record, Scope, Topic};
use crate::protocol::{ErrorCode, choice, message};
use crate::types::{NodeId, TopicName};

/// The longest string that a message or a metadata record can hold.
const VALUE_BYTES_MAX: usize = i16::MAX as usize;

choice! {
    #[derive(Eq, PartialOrd, Ord)]
    pub enum Resource {
        1 => Topic(String),
        2 => Other(Scope),
    }
}

message! {
    pub struct AlterSettings {
        resources: Vec<NewSettings>,
        validate_only: bool,
    }

    /// Changes to one resource's settings, by the name of the setting, not yet checked.
    pub struct NewSettings {
        resource: Resource = Resource::Other(Scope::AllBrokers),
        /// Whether the settings that no edit names are deleted.
        replaces_all: bool,
        edits: Vec<(String, Edit)>,
        /// The source or target, empty for none, that the sender's rights were checked for. The
        /// broker that checked them may not have had the newest metadata.
        checked_link: Option<String>,
    }
}

choice! {
    pub enum Edit {
        1 => Set(String),
        /// Goes back to the value that it hid.
        2 => Delete,
        /// Adds these items, with commas between them, to a list that lacks them.
        3 => Append(String),
        4 => Subtract(String),
    }
}

/// For each resource of a command, in its order: all the settings that it now has, or why not.
pub type SettingsResults<E = Refusal> = Vec<Result<Overrides, E>>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SettingsError {
    #[error("the request names the setting {0} more than once")]
    RepeatedSetting(String),
    #[error("{0} is not a list, so items cannot be appended to it or subtracted from it")]
    NotAList(String),
    #[error("the value of {0} would be longer than {VALUE_BYTES_MAX} bytes")]
    TooLong(String),
    #[error("{0} can be set for a topic or for all brokers, but not for one")]
    MustBeShared(&'static str),
    #[error(
        "at most {GROUPS_WITH_SETTINGS_MAX} groups can have settings, with ids of at most \
         {GROUP_WITH_SETTINGS_ID_BYTES_MAX} bytes"
    )]
    GroupLimit,
    #[error(transparent)]
    Topic(#[from] TopicError),
    #[error(transparent)]
    Broker(#[from] InvalidBrokerConfig),
    #[error(transparent)]
    Group(#[from] InvalidGroupConfig),
}

impl From<SettingsError> for Refusal {
    fn from(error: SettingsError) -> Self {
        Self::new(error.code(), error)
    }
}

impl SettingsError {
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::RepeatedSetting(_) | Self::Broker(_) => ErrorCode::INVALID_REQUEST,
            Self::NotAList(_) | Self::TooLong(_) | Self::MustBeShared(_) | Self::Group(_) => {
                ErrorCode::INVALID_CONFIG
            }
            Self::GroupLimit => ErrorCode::POLICY_VIOLATION,
            Self::Topic(error) => error.code(),
        }
    }
}

impl Command for AlterSettings {
    type Reply = SettingsResults;

    fn decide(self, Context { image, config, .. }: Context<'_>) -> Decision<SettingsResults> {
        alter_settings(image, config, &self.resources, self.validate_only).map(in_words)
    }
}

/// Each resource gets all of its edits or none, and is checked against what those before it got.
/// With `validate_only` there are no records.
pub fn alter_settings(
    image: &Image,
    config: &Config,
    resources: &[NewSettings],
    validate_only: bool,
) -> Decision<SettingsResults<SettingsError>> {
    let (mut image, mut records) = (image.clone(), Vec::new());
    let alter = |new: &NewSettings| {
        let (settings, record) = match &new.resource {
            Resource::Topic(name) => alter_topic(&image, config, name, new)?,
            Resource::Other(scope) => alter_scope(&image, config, scope, new)?,
        };
        let replayed = image.replay(image.version(), record.as_slice());
        replayed.expect("new settings can follow any image");
        records.extend(record.filter(|_| !validate_only));
        Ok(settings)
    };
    let reply = resources.iter().map(alter).collect();
    Decision { records, reply }
}

/// What stays as it is gets no record: tools apply the same settings again and again.
type Altered = Result<(Overrides, Option<Record>), SettingsError>;

fn alter_topic(image: &Image, config: &Config, name: &str, new: &NewSettings) -> Altered {
    let name: TopicName = name.parse().map_err(TopicError::Name)?;
    let (topic, none) = (image.topic_by_name(name.as_str()), Overrides::new());
    let before = topic.map_or(&none, |topic| &topic.overrides);
    let defaults = image.live_config(config).topic_defaults;
    let overrides = edited(before, new, || Description::of_topic(&defaults, before))?;
    // Kafka reports a bad value before a missing topic.
    defaults.validate(&overrides).map_err(TopicError::Config)?;
    let is_as_checked = |topic: &&Arc<Topic>| {
        (new.checked_link.as_ref()).is_none_or(|link| link == topic.link().unwrap_or_default())
    };
    let topic = topic.filter(is_as_checked).ok_or(TopicError::UnknownName)?;
    let mut altered = Topic {
        overrides,
        ..Topic::clone(topic)
    };
    links::check(image, &mut altered).map_err(TopicError::Link)?;
    if !image.has_room_for_settings(before, &altered.overrides) {
        return Err(TopicError::SettingsFull.into());
    }
    let overrides = altered.overrides.clone();
    let record = (altered != **topic).then(|| Record::Topic(Arc::new(altered)));
    Ok((overrides, record))
}

fn alter_scope(image: &Image, config: &Config, scope: &Scope, new: &NewSettings) -> Altered {
    let settings = image.settings();
    let of_broker = |id| Description::of_running_broker(config, settings.of_broker(id));
    let before = settings.get(scope);
    let mut after = edited(before, new, || match scope {
        Scope::AllBrokers => of_broker(NodeId::NONE),
        Scope::Broker(id) => of_broker(*id),
        Scope::Group(_) => Description::of_group(config, before),
    })?;
    after
        .values_mut()
        .for_each(|value| *value = value.trim().into());
    match scope {
        Scope::AllBrokers => check_all_brokers(image, config, &after)?,
        Scope::Broker(id) => check_broker(image, config, *id, &after)?,
        Scope::Group(id) => check_group(image, config, id, &after)?,
    }
    let record =
        (after != *before).then(|| Record::Settings((scope.clone(), after.clone().into())));
    Ok((after, record))
}

fn check_all_brokers(
    image: &Image,
    config: &Config,
    shared: &Overrides,
) -> Result<(), SettingsError> {
    let registered = image.brokers().map(|broker| broker.id);
    // The first stands for a broker that has no settings of its own.
    for id in [NodeId::NONE].into_iter().chain(registered) {
        let before = image.settings().of_broker(id);
        LiveConfig::validate(config, Dynamic { shared, ..before })?;
    }
    Ok(())
}

fn check_broker(
    image: &Image,
    config: &Config,
    id: NodeId,
    own: &Overrides,
) -> Result<(), SettingsError> {
    let before = image.settings().of_broker(id);
    LiveConfig::validate(config, Dynamic { own, ..before })?;
    // The controller acts on these, whichever node that is.
    let shared = ["min.insync.replicas", "unclean.leader.election.enable"];
    match shared.into_iter().find(|name| own.contains_key(*name)) {
        Some(name) => Err(SettingsError::MustBeShared(name)),
        None => Ok(()),
    }
}

fn check_group(
    image: &Image,
    config: &Config,
    id: &str,
    after: &Overrides,
) -> Result<(), SettingsError> {
    GroupConfig::validate(config, after)?;
    let before = image.settings().of_group(id);
    let has_room = image.settings().groups().len() < GROUPS_WITH_SETTINGS_MAX
        && id.len() <= GROUP_WITH_SETTINGS_ID_BYTES_MAX;
    if before.is_empty() && !after.is_empty() && !has_room {
        Err(SettingsError::GroupLimit)
    } else if !image.has_room_for_settings(before, after) {
        Err(TopicError::SettingsFull.into())
    } else {
        Ok(())
    }
}

/// `describe` gives the values in effect, from which appending and subtracting start.
fn edited(
    before: &Overrides,
    new: &NewSettings,
    describe: impl Fn() -> Vec<Description>,
) -> Result<Overrides, SettingsError> {
    if let Some(&name) = repeated(new.edits.iter().map(|(name, _)| name)).first() {
        return Err(SettingsError::RepeatedSetting(name.clone()));
    }
    let list = |name: &str| {
        let mut all = describe().into_iter();
        let list = all.find(|setting| setting.name == name && setting.kind == Kind::List);
        let list = list.ok_or_else(|| SettingsError::NotAList(name.into()))?;
        Ok::<_, SettingsError>(list.value().unwrap_or_default().to_owned())
    };
    let mut after = match new.replaces_all {
        true => Overrides::new(),
        false => before.clone(),
    };
    for (name, edit) in &new.edits {
        let value = match edit {
            Edit::Delete => {
                after.remove(name);
                continue;
            }
            Edit::Set(value) => value.clone(),
            Edit::Append(more) => distinct(items(&list(name)?).chain(items(more))),
            Edit::Subtract(unwanted) => {
                let unwanted = BTreeSet::from_iter(items(unwanted));
                distinct(items(&list(name)?).filter(|item| !unwanted.contains(item)))
            }
        };
        if value.len() > VALUE_BYTES_MAX {
            return Err(SettingsError::TooLong(name.clone()));
        }
        after.insert(name.clone(), value);
    }
    Ok(after)
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    let items = list.split(',').map(str::trim);
    items.filter(|item| !item.is_empty())
}

/// A list with the first mention of each item.
fn distinct<'a>(items: impl Iterator<Item = &'a str>) -> String {
    let mut seen = BTreeSet::new();
    Vec::from_iter(items.filter(|&item| seen.insert(item))).join(",")
}
