//! What a listener makes of a client's token.

use std::time::Duration;

use bytes::Bytes;

use crate::security::Principal;

#[derive(Debug, PartialEq)]
pub enum Step {
    /// To be sent, and answered by the client.
    Challenge(Bytes),
    Admitted(Admission),
}

#[derive(Debug, PartialEq)]
pub struct Admission {
    pub principal: Principal,
    /// To be sent, even if it is empty.
    pub last_token: Bytes,
    /// How long the login lasts, unless that is for ever.
    pub lifetime: Option<Duration>,
}

/// Its `Display` is for the broker's log, and [`Denial::public`] for the client. Neither quotes what
/// a stranger sent: a name that is unknown may be a password in the wrong field.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Denial {
    #[error("its message does not follow the mechanism")]
    Malformed,
    #[error("it asked to act under another name than its own")]
    OtherName,
    #[error("it named an unknown user")]
    UnknownUser,
    #[error("it gave a wrong password for {0:?}")]
    WrongPassword(String),
    #[error("its token {0}")]
    Token(&'static str),
}

impl Admission {
    pub(super) fn of(user: &str) -> Self {
        Self {
            principal: Principal::user(user),
            last_token: Bytes::new(),
            lifetime: None,
        }
    }
}

impl Denial {
    pub fn public(&self) -> &'static str {
        match self {
            Self::Malformed => "Authentication failed: the message does not follow the mechanism",
            Self::OtherName => {
                "Authentication failed: the authorization id must be the user's name"
            }
            Self::UnknownUser | Self::WrongPassword(_) => {
                "Authentication failed: wrong name or password"
            }
            Self::Token(_) => r#"{"status":"invalid_token"}"#,
        }
    }

    /// OAUTHBEARER (RFC 7628) first sends a refusal as a challenge, and fails at any answer to it.
    pub fn challenge(&self) -> Option<Bytes> {
        matches!(self, Self::Token(_)).then(|| self.public().into())
    }
}

/// Splits off the header that SCRAM and OAUTHBEARER start with (RFC 5801), and gives it, the name
/// that the client wants to act under, and the rest. Channel binding is not on offer.
pub(super) fn split_header(message: &str) -> Option<(&str, Option<String>, &str)> {
    let rest = message.strip_prefix("n,").or(message.strip_prefix("y,"))?;
    let (acts_as, rest) = rest.split_once(',')?;
    let acts_as = match acts_as {
        "" | "a=" => None,
        named => Some(super::scram::unescape(named.strip_prefix("a=")?)?),
    };
    Some((&message[..message.len() - rest.len()], acts_as, rest))
}
