//! SCRAM's arithmetic and syntax (RFC 5802), which both sides share.
//!
//! As in Kafka, names and passwords are used as their UTF-8 bytes, with no normalisation.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use ring::{digest, hmac, pbkdf2};
use subtle::ConstantTimeEq;

use crate::config::{ScramHash, Secret};
use crate::metadata::{Credential, Hidden};

/// What Kafka accepts. The least is also its default.
pub const ITERATIONS: RangeInclusive<u32> = 4096..=16384;

/// As long as the salts that Kafka's tools make.
const WORD_BYTES: usize = 25;

/// What a password yields with one salt. The first proves a client, and the second a server.
#[derive(Clone)]
pub struct Keys {
    hash: ScramHash,
    client: hmac::Tag,
    server: hmac::Tag,
}

/// Takes milliseconds on purpose, so it does not belong on a shard.
pub fn stretch(hash: ScramHash, password: &Secret, salt: &[u8], iterations: u32) -> Vec<u8> {
    let algorithm = match hash {
        ScramHash::Sha256 => pbkdf2::PBKDF2_HMAC_SHA256,
        ScramHash::Sha512 => pbkdf2::PBKDF2_HMAC_SHA512,
    };
    let iterations = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
    let password = password.expose().as_bytes();
    let mut salted = vec![0; key_bytes(hash)];
    pbkdf2::derive(algorithm, iterations, salt, password, &mut salted);
    salted
}

pub fn key_bytes(hash: ScramHash) -> usize {
    algorithm(hash).digest_algorithm().output_len()
}

/// For a salt or a nonce.
pub fn random_word() -> String {
    let mut bytes = [0; WORD_BYTES];
    getrandom::fill(&mut bytes).expect("the kernel supplies random bytes");
    word_of(&bytes)
}

/// For making the salts of unknown users.
pub fn random_key() -> Hidden {
    Hidden(random_word().into_bytes())
}

/// Digits and small letters, like the salts of Kafka's tools.
pub(super) fn word_of(bytes: &[u8]) -> String {
    let digits = bytes.iter().take(WORD_BYTES);
    (digits.filter_map(|&byte| char::from_digit(u32::from(byte) % 36, 36))).collect()
}

impl Keys {
    pub fn of(hash: ScramHash, salted_password: &[u8]) -> Self {
        Self {
            hash,
            client: sign(hash, salted_password, "Client Key"),
            server: sign(hash, salted_password, "Server Key"),
        }
    }

    /// What a server keeps, given what the password was stretched with.
    pub fn credential(&self, salt: Vec<u8>, iterations: u32) -> Credential {
        Credential {
            salt: Hidden(salt),
            iterations,
            stored_key: Hidden(self.stored()),
            server_key: Hidden(self.server().to_vec()),
        }
    }

    /// It checks the client's key, and cannot stand in for it.
    pub(super) fn stored(&self) -> Vec<u8> {
        digest_of(self.hash, self.client.as_ref())
    }

    pub(super) fn server(&self) -> &[u8] {
        self.server.as_ref()
    }

    pub(super) fn proof(&self, transcript: &str) -> Vec<u8> {
        let signature = sign(self.hash, &self.stored(), transcript);
        xor(self.client.as_ref(), signature.as_ref())
    }
}

/// Whether `proof` comes from the client's key behind `stored_key`.
pub(super) fn proves(hash: ScramHash, stored_key: &[u8], transcript: &str, proof: &[u8]) -> bool {
    let client_key = xor(proof, sign(hash, stored_key, transcript).as_ref());
    is_equal(&digest_of(hash, &client_key), stored_key) && proof.len() == key_bytes(hash)
}

pub(super) fn sign(hash: ScramHash, key: &[u8], text: &str) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(algorithm(hash), key), text.as_bytes())
}

/// In constant time.
pub(super) fn is_equal(left: &[u8], right: &[u8]) -> bool {
    left.ct_eq(right).into()
}

pub(super) fn escape(name: &str) -> String {
    name.replace('=', "=3D").replace(',', "=2C")
}

pub(super) fn unescape(name: &str) -> Option<String> {
    let plain = name.replace("=2C", ",").replace("=3D", "=");
    (escape(&plain) == name).then_some(plain)
}

/// The values of the attributes that a message starts with, which must have these prefixes.
pub(super) fn attributes<'a, const COUNT: usize>(
    message: &'a str,
    prefixes: [&str; COUNT],
) -> Option<[&'a str; COUNT]> {
    let (mut parts, mut values) = (message.split(','), [""; COUNT]);
    for (value, prefix) in values.iter_mut().zip(prefixes) {
        *value = parts.next()?.strip_prefix(prefix)?;
    }
    Some(values)
}

fn algorithm(hash: ScramHash) -> hmac::Algorithm {
    match hash {
        ScramHash::Sha256 => hmac::HMAC_SHA256,
        ScramHash::Sha512 => hmac::HMAC_SHA512,
    }
}

fn digest_of(hash: ScramHash, bytes: &[u8]) -> Vec<u8> {
    let digest = digest::digest(algorithm(hash).digest_algorithm(), bytes);
    digest.as_ref().to_vec()
}

fn xor(left: &[u8], right: &[u8]) -> Vec<u8> {
    left.iter().zip(right).map(|(a, b)| a ^ b).collect()
}
