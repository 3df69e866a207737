//! The rules between topics: of a view and its source, and of a delay topic and its target.
//!
//! A link is made when a topic is created, to one that exists, and never changes. So there can be
//! no loop, and what is linked to outlives the link.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::config::{DELAY_CHAIN_MAX, VIEWS_PER_SOURCE_MAX};
use crate::metadata::{
    DELAY_TARGET, Image, Topic, VIEW_FILTER, VIEW_SOURCE, VIEW_TAGS, ViewFilterError,
};
use crate::types::{TopicId, TopicName};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    #[error(transparent)]
    Filter(#[from] ViewFilterError),
    #[error("{0} is for views, which are created with {VIEW_SOURCE}")]
    NoView(&'static str),
    #[error("a view stores no records, so {0} cannot be set for it; it has its source's settings")]
    NotForViews(String),
    #[error("{0} names the topic {1}, which does not exist")]
    Missing(&'static str, String),
    #[error("{0} names {1}, which is an internal topic")]
    Internal(&'static str, TopicName),
    #[error("{0} is itself a view, and there are no views of views; join the filters with AND")]
    ViewOfView(TopicName),
    #[error("{DELAY_TARGET} names {0}, which is a view and takes no records")]
    TargetIsView(TopicName),
    #[error("{DELAY_TARGET} would make a loop: records would come back to {0}")]
    Loop(TopicName),
    #[error("{0} is fixed when a topic is created")]
    Fixed(&'static str),
    #[error("a topic may have {VIEWS_PER_SOURCE_MAX} views")]
    TooManyViews,
    #[error("records may pass through at most {DELAY_CHAIN_MAX} delay topics in a row")]
    LongChain,
}

/// Checks a topic that is new, or whose settings change. A view loses those that only repeat its
/// source's, which is what a tool sends that has read them and writes them all back.
pub fn check(image: &Image, topic: &mut Topic) -> Result<(), LinkError> {
    check_for_loop(image, topic)?;
    let before = image.topic_by_id(topic.id);
    for name in [VIEW_SOURCE, DELAY_TARGET] {
        let link = |topic: &Topic| topic.setting(name).map(|it| it.trim().to_owned());
        if before.is_some_and(|before| link(before) != link(topic)) {
            return Err(LinkError::Fixed(name));
        }
    }
    if let Some(name) = topic.view_source() {
        let source = find(image, VIEW_SOURCE, name)?;
        if source.is_view() {
            return Err(LinkError::ViewOfView(source.name.clone()));
        } else if before.is_none() && image.views_of(source).count() >= VIEWS_PER_SOURCE_MAX {
            return Err(LinkError::TooManyViews);
        }
        return check_view_settings(topic, source);
    }
    if let Some(name) =
        ([VIEW_TAGS, VIEW_FILTER].into_iter()).find(|it| topic.setting(it).is_some())
    {
        return Err(LinkError::NoView(name));
    }
    let target = (topic.delay_target()).map(|name| find(image, DELAY_TARGET, name));
    match target.transpose()? {
        _ if before.is_none() && targets(image, topic).count() > DELAY_CHAIN_MAX => {
            Err(LinkError::LongChain)
        }
        Some(target) if target.is_view() => Err(LinkError::TargetIsView(target.name.clone())),
        _ => Ok(()),
    }
}

fn check_view_settings(view: &mut Topic, source: &Topic) -> Result<(), LinkError> {
    let inherited = source.settings_for_views();
    (view.overrides).retain(|name, value| inherited.get(name) != Some(value));
    let is_own = |name: &str| [VIEW_SOURCE, VIEW_TAGS, VIEW_FILTER].contains(&name);
    match view.overrides.keys().find(|name| !is_own(name)) {
        Some(name) => Err(LinkError::NotForViews(name.clone())),
        None => Ok(view.filter().map(drop)?),
    }
}

/// The other rules would refuse a loop too, but not by its name.
fn check_for_loop(image: &Image, topic: &Topic) -> Result<(), LinkError> {
    match targets(image, topic).any(|it| it == topic.name.as_str()) {
        true => Err(LinkError::Loop(topic.name.clone())),
        false => Ok(()),
    }
}

/// Its target, that one's target, and so on.
fn targets<'a>(image: &'a Image, topic: &'a Topic) -> impl Iterator<Item = &'a str> {
    let next = |name: &&str| image.topic_by_name(name)?.delay_target();
    std::iter::successors(topic.delay_target(), next)
}

fn find<'a>(image: &'a Image, setting: &'static str, name: &str) -> Result<&'a Topic, LinkError> {
    match image.topic_by_name(name) {
        None => Err(LinkError::Missing(setting, name.into())),
        Some(topic) if topic.name.is_internal() => {
            Err(LinkError::Internal(setting, topic.name.clone()))
        }
        Some(topic) => Ok(topic),
    }
}

/// The topics among `doomed` that must stay, each with one that stays and is linked to it.
pub fn in_use(image: &Image, doomed: &BTreeSet<TopicId>) -> BTreeMap<TopicId, Arc<Topic>> {
    let mut kept = BTreeMap::new();
    for mut user in image.topics().filter(|it| !doomed.contains(&it.id)) {
        while let Some(name) = user.link()
            && let Some(used) = image.topic_by_name(name)
            && doomed.contains(&used.id)
            && !kept.contains_key(&used.id)
        {
            kept.insert(used.id, user.clone());
            user = used;
        }
    }
    kept
}
