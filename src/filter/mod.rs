//! Chooses records by their headers: RocketMQ's tag lists, and its subset of SQL92.
//!
//! Both are parsed into one kind of condition. This module knows neither batches nor topics.

mod condition;
mod error;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
#[cfg(test)]
mod model_tests;
mod number;
mod parser;
mod tags;
#[cfg(test)]
mod tests;
mod token;

use smallvec::SmallVec;

use self::condition::{Condition, Field};
use self::error::Fault;
pub use self::error::FilterError;
use crate::record::{Header, TAG_HEADER};
use crate::types::KIB;

const TEXT_BYTES_MAX: usize = 8 * KIB;
/// Of brackets and `NOT`s within each other.
const DEPTH_MAX: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Filter {
    condition: Condition,
    /// The name of each header that the condition refers to, and its number there. Sorted by name.
    names: Vec<(Box<[u8]>, usize)>,
    tags: Option<Vec<Box<[u8]>>>,
    cost: usize,
}

/// Numbers the headers that a condition names.
#[derive(Default)]
struct Names(Vec<Box<[u8]>>);

impl Filter {
    /// From `paid || shipped`, or `*` for every record.
    pub fn of_tags(text: &str) -> Result<Self, FilterError> {
        Self::parse(text, tags::parse)
    }

    pub fn of_expression(text: &str) -> Result<Self, FilterError> {
        Self::parse(text, parser::parse)
    }

    fn parse(
        text: &str,
        parse: fn(&str, &mut Names) -> Result<Condition, FilterError>,
    ) -> Result<Self, FilterError> {
        if text.len() > TEXT_BYTES_MAX {
            return Err(Fault::TooLong.at(text, text.floor_char_boundary(TEXT_BYTES_MAX)));
        }
        let mut names = Names::default();
        let condition = parse(text, &mut names)?;
        let tag = names.0.iter().position(|name| **name == *TAG_HEADER);
        let mut names = Vec::from_iter(names.0.into_iter().zip(0..));
        names.sort();
        Ok(Self {
            tags: tag.and_then(|tag| condition.possible_texts(tag)),
            cost: condition.term_count(),
            condition,
            names,
        })
    }

    /// Of several headers with one name, the last counts.
    pub fn matches<'a>(&self, headers: impl Iterator<Item = Header<'a>>) -> bool {
        let mut fields = SmallVec::<[Field<'a>; 4]>::new();
        fields.resize_with(self.names.len(), Field::default);
        for header in headers {
            if let Ok(at) = (self.names).binary_search_by(|(name, _)| (**name).cmp(header.key)) {
                fields[self.names[at].1] = Field::new(header.value);
            }
        }
        self.condition.evaluate(&fields) == Some(true)
    }

    /// If this is `Some`, every record that matches has one of these tags.
    pub fn tags(&self) -> Option<&[Box<[u8]>]> {
        self.tags.as_deref()
    }

    /// How many terms a record may have to be held against.
    pub fn cost(&self) -> usize {
        self.cost
    }
}

impl Names {
    fn number_of(&mut self, name: &[u8]) -> usize {
        let known = self.0.iter().position(|known| **known == *name);
        known.unwrap_or_else(|| {
            self.0.push(name.into());
            self.0.len() - 1
        })
    }
}
