//! The kinds of value that a setting can have: how each is parsed, and how it is described.

use std::path::PathBuf;

use crate::types::{NodeId, Uuid};

/// The largest values of Kafka's `int` and `long` settings.
pub const INT_MAX: i64 = i32::MAX as i64;
pub const LONG_MAX: i64 = i64::MAX;

/// The type that clients are told a setting has. The numbers are those of Kafka's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub enum Kind {
    Boolean = 1,
    Text = 2,
    Int = 3,
    Long = 5,
    Double = 6,
    List = 7,
    Password = 9,
}

impl Kind {
    /// An accepted value in the one spelling that Kafka reports, so that tools can compare them.
    pub fn canonical(self, text: &str) -> String {
        match self {
            Self::Boolean => Some(text.to_ascii_lowercase()),
            Self::Int | Self::Long => text.parse().ok().map(|number: i64| number.to_string()),
            Self::Double => text.parse().ok().map(|number: f64| format!("{number:?}")),
            Self::List => Some(Vec::from_iter(text.split(',').map(str::trim)).join(",")),
            Self::Text | Self::Password => None,
        }
        .unwrap_or_else(|| text.into())
    }
}

pub trait Syntax<T> {
    /// `text` has been trimmed.
    fn parse(&self, text: &str) -> Option<T>;

    /// Completes "the value must be ...".
    fn expected(&self) -> String;

    fn kind(&self) -> Kind {
        Kind::Text
    }
}

/// A whole number within these bounds, both included.
pub struct Whole(pub i64, pub i64);

impl<T: TryFrom<i64>> Syntax<T> for Whole {
    fn parse(&self, text: &str) -> Option<T> {
        let number: i64 = text.parse().ok()?;
        let is_within = (self.0..=self.1).contains(&number);
        T::try_from(number).ok().filter(|_| is_within)
    }

    fn expected(&self) -> String {
        match *self {
            Self(i64::MIN, LONG_MAX) => "a whole number".into(),
            Self(least, LONG_MAX) => format!("a whole number from {least} up"),
            Self(least, most) => format!("a whole number from {least} to {most}"),
        }
    }

    fn kind(&self) -> Kind {
        if self.1 <= INT_MAX {
            Kind::Int
        } else {
            Kind::Long
        }
    }
}

pub struct Ratio;

impl Syntax<f64> for Ratio {
    fn parse(&self, text: &str) -> Option<f64> {
        text.parse()
            .ok()
            .filter(|ratio| (0.0..=1.0).contains(ratio))
    }

    fn expected(&self) -> String {
        "a number from 0 to 1".into()
    }

    fn kind(&self) -> Kind {
        Kind::Double
    }
}

pub struct Flag;

impl Syntax<bool> for Flag {
    fn parse(&self, text: &str) -> Option<bool> {
        text.to_ascii_lowercase().parse().ok()
    }

    fn expected(&self) -> String {
        "true or false".into()
    }

    fn kind(&self) -> Kind {
        Kind::Boolean
    }
}

/// One of these words, each with the value that it stands for.
pub struct OneOf<T: 'static>(pub &'static [(&'static str, T)]);

impl<T: Copy> Syntax<T> for OneOf<T> {
    fn parse(&self, text: &str) -> Option<T> {
        let (_, value) = self.0.iter().find(|(word, _)| *word == text)?;
        Some(*value)
    }

    fn expected(&self) -> String {
        let words = Vec::from_iter(self.0.iter().map(|(word, _)| *word));
        let (last, others) = words.split_last().expect("there is a choice");
        format!("{} or {last}", others.join(", "))
    }
}

/// Whatever the function accepts, with its description.
pub struct Parsed<T>(pub fn(&str) -> Option<T>, pub &'static str);

impl<T> Syntax<T> for Parsed<T> {
    fn parse(&self, text: &str) -> Option<T> {
        self.0(text)
    }

    fn expected(&self) -> String {
        self.1.into()
    }
}

/// A syntax that would otherwise be reported as text.
pub struct Typed<S>(pub Kind, pub S);

impl<T, S: Syntax<T>> Syntax<T> for Typed<S> {
    fn parse(&self, text: &str) -> Option<T> {
        self.1.parse(text)
    }

    fn expected(&self) -> String {
        self.1.expected()
    }

    fn kind(&self) -> Kind {
        self.0
    }
}

pub const TEXT: Parsed<String> = Parsed(|text| Some(text.into()), "text");

pub const NODE_ID_EXPECTED: &str = "a whole number from 0 to 2147483647";

pub const NODE_ID: Typed<Parsed<NodeId>> = Typed(
    Kind::Int,
    Parsed(
        |text| Whole(0, INT_MAX).parse(text).map(NodeId),
        NODE_ID_EXPECTED,
    ),
);

pub const UUID: Parsed<Uuid> = Parsed(
    |text| text.parse().ok().filter(|&id| id != Uuid::ZERO),
    "22 characters of URL-safe base64",
);

/// A properties file has no quotes, no `~` and no comment after a value. Taken literally, each
/// would put the data somewhere that nobody meant.
pub const PATH: Parsed<PathBuf> = Parsed(
    |text| {
        let is_literal = !text.starts_with(['"', '\'', '~'])
            && !text.contains(" #")
            && !text.contains(char::is_control);
        is_literal.then(|| text.into())
    },
    "a path without quotes, ~ or a comment",
);

/// `None` if the text is empty.
pub struct Optional<S>(pub S);

impl<T, S: Syntax<T>> Syntax<Option<T>> for Optional<S> {
    fn parse(&self, text: &str) -> Option<Option<T>> {
        match text {
            "" => Some(None),
            _ => self.0.parse(text).map(Some),
        }
    }

    fn expected(&self) -> String {
        self.0.expected()
    }

    fn kind(&self) -> Kind {
        self.0.kind()
    }
}

/// `None` if the text is -1.
pub struct OrMinusOne<S>(pub S);

impl<T, S: Syntax<T>> Syntax<Option<T>> for OrMinusOne<S> {
    fn parse(&self, text: &str) -> Option<Option<T>> {
        match text {
            "-1" => Some(None),
            _ => self.0.parse(text).map(Some),
        }
    }

    fn expected(&self) -> String {
        format!("{}, or -1", self.0.expected())
    }

    fn kind(&self) -> Kind {
        self.0.kind()
    }
}

/// Items between commas; none if the text is empty. As in Kafka, a repeated item counts once.
pub struct List<S>(pub S);

impl<T: PartialEq, S: Syntax<T>> Syntax<Vec<T>> for List<S> {
    fn parse(&self, text: &str) -> Option<Vec<T>> {
        let mut items = Vec::new();
        for text in text.split(',').filter(|_| !text.is_empty()) {
            let item = match text.trim() {
                "" => return None,
                text => self.0.parse(text)?,
            };
            if !items.contains(&item) {
                items.push(item);
            }
        }
        Some(items)
    }

    fn expected(&self) -> String {
        format!("a list with commas, each {}", self.0.expected())
    }

    fn kind(&self) -> Kind {
        Kind::List
    }
}

/// Refuses empty text.
pub struct Required<S>(pub S);

impl<T, S: Syntax<T>> Syntax<T> for Required<S> {
    fn parse(&self, text: &str) -> Option<T> {
        self.0.parse(text).filter(|_| !text.is_empty())
    }

    fn expected(&self) -> String {
        format!("{}; at least one", self.0.expected())
    }

    fn kind(&self) -> Kind {
        self.0.kind()
    }
}
