//! What a topic's settings say of other topics: whose view it is, and where it delivers.

use super::Topic;
use crate::config::Overrides;
use crate::filter::{Filter, FilterError};

pub const VIEW_SOURCE: &str = "view.source";
pub const VIEW_TAGS: &str = "view.tags";
pub const VIEW_FILTER: &str = "view.filter";
pub const DELAY_TARGET: &str = "delay.target";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ViewFilterError {
    #[error("a view needs {VIEW_TAGS} or {VIEW_FILTER}; {VIEW_TAGS}=* shows every record")]
    Missing,
    #[error(
        "a view has {VIEW_TAGS} or {VIEW_FILTER}, not both; a filter can say TAGS IN ('a', 'b')"
    )]
    Both,
    #[error("{0} is wrong {1}")]
    Wrong(&'static str, FilterError),
}

impl Topic {
    /// The name of its source, if it is a view. A view has no partitions of its own.
    pub fn view_source(&self) -> Option<&str> {
        self.setting(VIEW_SOURCE).map(str::trim)
    }

    pub fn is_view(&self) -> bool {
        self.view_source().is_some()
    }

    pub fn delay_target(&self) -> Option<&str> {
        self.setting(DELAY_TARGET).map(str::trim)
    }

    /// Its source or its target. No topic has both.
    pub fn link(&self) -> Option<&str> {
        self.view_source().or(self.delay_target())
    }

    /// For a view.
    pub fn filter(&self) -> Result<Filter, ViewFilterError> {
        use ViewFilterError::{Both, Missing, Wrong};
        match (self.setting(VIEW_TAGS), self.setting(VIEW_FILTER)) {
            (Some(tags), None) => Filter::of_tags(tags).map_err(|it| Wrong(VIEW_TAGS, it)),
            (None, Some(sql)) => Filter::of_expression(sql).map_err(|it| Wrong(VIEW_FILTER, it)),
            (Some(_), Some(_)) => Err(Both),
            (None, None) => Err(Missing),
        }
    }

    /// Its settings that hold for its views too.
    pub fn settings_for_views(&self) -> Overrides {
        let mut settings = self.overrides.clone();
        settings.remove(DELAY_TARGET);
        settings
    }

    /// Its own settings, over those that it has from its source.
    pub fn overrides_with(&self, source: Option<&Self>) -> Overrides {
        let mut settings = source.map(Self::settings_for_views).unwrap_or_default();
        settings.extend(self.overrides.clone());
        settings
    }

    /// An empty value is none.
    pub fn setting(&self, name: &str) -> Option<&str> {
        let value = self.overrides.get(name)?;
        (!value.trim().is_empty()).then_some(value)
    }
}
