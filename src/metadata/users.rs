//! The users who log in by SCRAM. No password is kept, only what checks one.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use imbl::OrdMap;

use super::Record;
use crate::config::ScramHash;
use crate::protocol::{DecodeError, Decoder, Encoder, Malformed, Wire, message};

message! {
    pub struct User {
        name: String,
        credentials: BTreeMap<ScramHash, Credential>,
    }

    pub struct Credential {
        salt: Hidden,
        iterations: u32,
        stored_key: Hidden,
        server_key: Hidden,
    }
}

/// Bytes that `Debug`, and so `corelane dump`, does not show.
#[derive(Clone, Default, PartialEq)]
pub struct Hidden(pub Vec<u8>);

/// Every user has a credential.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Users {
    by_name: OrdMap<String, Arc<User>>,
    decoy_key: Option<Arc<Hidden>>,
}

impl Users {
    pub fn get(&self, name: &str) -> Option<&User> {
        self.by_name.get(name).map(Arc::as_ref)
    }

    /// In the order of their names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &User> {
        self.by_name.values().map(Arc::as_ref)
    }

    /// Salts for unknown names are made from this, so that like real ones they are the same on
    /// every broker and after every start. It comes with the first user.
    pub fn decoy_key(&self) -> Option<&Hidden> {
        self.decoy_key.as_deref()
    }

    pub fn to_records(&self) -> impl Iterator<Item = Record> {
        let users = self.by_name.values().cloned().map(Record::User);
        users.chain(self.decoy_key.clone().map(Record::DecoyKey))
    }

    /// Records that remove them all.
    pub fn removals(&self) -> impl Iterator<Item = Record> {
        let bare = |name| User {
            name,
            ..User::default()
        };
        (self.by_name.keys().cloned()).map(move |name| Record::User(bare(name).into()))
    }

    pub(super) fn replace(&mut self, user: &Arc<User>) {
        match user.credentials.is_empty() {
            true => self.by_name.remove(&user.name),
            false => self.by_name.insert(user.name.clone(), user.clone()),
        };
    }

    pub(super) fn set_decoy_key(&mut self, key: &Arc<Hidden>) {
        self.decoy_key = Some(key.clone());
    }
}

impl fmt::Debug for Hidden {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("[hidden]")
    }
}

impl Wire for Hidden {
    fn encode(&self, encoder: &mut Encoder) {
        Bytes::copy_from_slice(&self.0).encode(encoder);
    }

    fn decode(decoder: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        Ok(Self(Bytes::decode(decoder)?.to_vec()))
    }
}

impl Wire for ScramHash {
    fn encode(&self, encoder: &mut Encoder) {
        (*self as i8).encode(encoder);
    }

    fn decode(decoder: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        Ok(Self::of_number(i8::decode(decoder)?).ok_or(Malformed::Value)?)
    }
}
