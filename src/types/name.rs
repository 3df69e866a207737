//! Topic names. A `TopicName` is always safe to use as part of a folder's name.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

/// Leaves room for a partition number within a file name's 255 bytes.
const LENGTH_MAX: usize = 249;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicName(Arc<str>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidTopicName {
    #[error("a topic name cannot be empty")]
    Empty,
    #[error("a topic name cannot be \".\" or \"..\"")]
    Dots,
    #[error("a topic name has at most {LENGTH_MAX} characters, and this one has {0}")]
    TooLong(usize),
    #[error("a topic name holds only ASCII letters, digits, '.', '_' and '-', not {0:?}")]
    Character(char),
}

impl TopicName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Cuts text that is too long for a name to a length that is cheap to hash and to keep, and
    /// still too long.
    pub fn clip(text: &str) -> &str {
        &text[..text.ceil_char_boundary(LENGTH_MAX + 1)]
    }

    /// Whether this is one of the topics in which Kafka's coordinators keep their state.
    pub fn is_internal(&self) -> bool {
        matches!(
            self.as_str(),
            "__consumer_offsets" | "__transaction_state" | "__share_group_state"
        )
    }
}

impl FromStr for TopicName {
    type Err = InvalidTopicName;

    fn from_str(name: &str) -> Result<Self, InvalidTopicName> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
        if let Some(character) = name.chars().find(|&c| !allowed(c)) {
            return Err(InvalidTopicName::Character(character));
        }
        match name {
            "" => Err(InvalidTopicName::Empty),
            "." | ".." => Err(InvalidTopicName::Dots),
            _ if name.len() > LENGTH_MAX => Err(InvalidTopicName::TooLong(name.len())),
            _ => Ok(Self(name.into())),
        }
    }
}

impl Borrow<str> for TopicName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for TopicName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_directory() {
        for name in ["", ".", "..", "../x", "a/b", "/etc", "a\0b", "a\\b", "é"] {
            assert!(name.parse::<TopicName>().is_err(), "{name:?}");
        }
        assert!("a".repeat(250).parse::<TopicName>().is_err());
        assert!("a".repeat(249).parse::<TopicName>().is_ok());
        assert!("...a_B-9".parse::<TopicName>().is_ok());
    }
}
