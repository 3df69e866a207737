//! Values that no log, export or description may show.

use super::syntax::{Kind, Parsed, Typed};

/// Any text is accepted, so no error quotes it.
pub const SECRET: Typed<Parsed<Secret>> = Typed(
    Kind::Password,
    Parsed(|text| Some(Secret::new(text)), "text"),
);

/// Equality is for noticing a change of settings; it does not take constant time.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("[hidden]")
    }
}
