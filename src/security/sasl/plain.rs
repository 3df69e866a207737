//! The server's side of PLAIN (RFC 4616).

use std::collections::BTreeMap;

use ring::digest::{Digest, SHA256, digest};

use super::scram::is_equal;
use super::{Admission, Denial};
use crate::config::Secret;

/// Digests are compared, so that the time shows nothing of a password, not even its length.
pub struct Passwords(BTreeMap<String, Digest>);

impl Passwords {
    pub fn new(users: &BTreeMap<String, Secret>) -> Self {
        let users = users.iter();
        Self(BTreeMap::from_iter(users.map(|(name, password)| {
            (name.clone(), digest(&SHA256, password.expose().as_bytes()))
        })))
    }

    pub fn admit(&self, message: &str) -> Result<Admission, Denial> {
        let [acts_as, name, password] = Vec::from_iter(message.splitn(4, '\0'))[..] else {
            return Err(Denial::Malformed);
        };
        if !acts_as.is_empty() && acts_as != name {
            return Err(Denial::OtherName);
        }
        self.check(name, password).map(|()| Admission::of(name))
    }

    pub fn check(&self, name: &str, password: &str) -> Result<(), Denial> {
        let given = digest(&SHA256, password.as_bytes());
        let known = self.0.get(name);
        let is_right = is_equal(given.as_ref(), known.unwrap_or(&given).as_ref());
        match known {
            Some(_) if is_right && !name.is_empty() && !password.is_empty() => Ok(()),
            Some(_) => Err(Denial::WrongPassword(name.into())),
            None => Err(Denial::UnknownUser),
        }
    }
}
