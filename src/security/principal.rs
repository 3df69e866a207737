//! The name that a connection has proved.

use std::fmt;
use std::sync::Arc;

/// A user. The name is the peer's text, and needs escaping in a log.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Principal(Arc<str>);

impl Principal {
    pub fn user(name: &str) -> Self {
        Self(name.into())
    }

    /// Whoever has neither logged in nor shown a certificate.
    pub fn anonymous() -> Self {
        Self::user("ANONYMOUS")
    }

    /// Without `User:`.
    pub fn name(&self) -> &str {
        &self.0
    }
}

/// As in an ACL: `User:alice`.
impl fmt::Display for Principal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "User:{}", self.0)
    }
}
