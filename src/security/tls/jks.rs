//! Java's own format for key stores.
//!
//! ```text
//! magic, version 2, count: u32
//! each entry: kind: u32, alias, time: u64, then  1: key, count: u32, certificates  2: certificate
//! SHA-1 of the password in UTF-16, a fixed phrase, and all of the above
//! ```
//!
//! Text has a length of two bytes, and a key one of four. A certificate is its type as text, and then
//! like a key.

use bytes::Buf;
use pkcs8::der::asn1::{AnyRef, OctetStringRef};
use pkcs8::der::{Decode, Reader};
use ring::digest::{Digest, SHA1_FOR_LEGACY_USE_ONLY, SHA1_OUTPUT_LEN, digest};
use rustls::pki_types::PrivateKeyDer;

use super::store::{Certificate, KeyEntry, Passwords, StoreError};

pub const MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const VERSION: u32 = 2;
const KEY_ENTRY: u32 = 1;
const TRUSTED_ENTRY: u32 = 2;
const PHRASE: &[u8] = b"Mighty Aphrodite";

struct Entry<'a> {
    protected_key: Option<&'a [u8]>,
    certificates: Vec<Certificate>,
}

pub fn key_entry(bytes: &[u8], passwords: Passwords<'_>) -> Result<KeyEntry, StoreError> {
    let mut entries = open(bytes, passwords.store)?.into_iter();
    let found = entries.find_map(|it| Some((it.protected_key?, it.certificates)));
    let (protected, chain) = found.ok_or(StoreError::NoKey)?;
    let password = passwords.key.or(passwords.store);
    let password = utf16(password.ok_or(StoreError::Password)?);
    let key = unprotect(
        ciphertext_of(protected).ok_or(StoreError::Damaged)?,
        &password,
    );
    let key = key.ok_or(StoreError::KeyPassword)?;
    Ok((PrivateKeyDer::Pkcs8(key.into()), chain))
}

pub fn trusted(bytes: &[u8], password: Option<&str>) -> Result<Vec<Certificate>, StoreError> {
    let entries = open(bytes, password)?.into_iter();
    Ok(Vec::from_iter(
        entries.filter_map(|it| it.certificates.into_iter().next()),
    ))
}

fn open<'a>(bytes: &'a [u8], password: Option<&str>) -> Result<Vec<Entry<'a>>, StoreError> {
    let (body, stored) =
        (bytes.split_last_chunk::<SHA1_OUTPUT_LEN>()).ok_or(StoreError::Damaged)?;
    let entries = entries(body).ok_or(StoreError::Damaged)?;
    match password.map(|password| sha1(&[&utf16(password), PHRASE, body])) {
        Some(computed) if computed.as_ref() != stored => Err(StoreError::Password),
        _ => Ok(entries),
    }
}

fn entries(body: &[u8]) -> Option<Vec<Entry<'_>>> {
    let rest = &mut body.strip_prefix(&MAGIC)?;
    (rest.try_get_u32().ok()? == VERSION).then_some(())?;
    let entries = (0..rest.try_get_u32().ok()?).map(|_| {
        let kind = rest.try_get_u32().ok()?;
        let (_alias, _time) = (field(rest, 2)?, rest.try_get_u64().ok()?);
        let (protected_key, count) = match kind {
            KEY_ENTRY => (Some(field(rest, 4)?), rest.try_get_u32().ok()?),
            TRUSTED_ENTRY => (None, 1),
            _ => return None,
        };
        let certificates = (0..count).map(|_| {
            let _type = field(rest, 2)?;
            Some(field(rest, 4)?.to_vec().into())
        });
        Some(Entry {
            protected_key,
            certificates: Option::from_iter(certificates)?,
        })
    });
    Option::from_iter(entries)
}

fn field<'a>(rest: &mut &'a [u8], length_bytes: usize) -> Option<&'a [u8]> {
    let length = rest.try_get_uint(length_bytes).ok()?;
    rest.split_off(..length as usize)
}

/// From an `EncryptedPrivateKeyInfo`, whose algorithm is always the same.
fn ciphertext_of(protected: &[u8]) -> Option<&[u8]> {
    let fields = AnyRef::from_der(protected).ok()?.sequence(|fields| {
        fields.decode::<AnyRef<'_>>()?;
        fields.decode::<&OctetStringRef>()
    });
    Some(fields.ok()?.as_bytes())
}

/// A salt, the key under a pad of digests that each hash the one before, and a check.
fn unprotect(ciphertext: &[u8], password: &[u8]) -> Option<Vec<u8>> {
    let (salt, rest) = ciphertext.split_first_chunk::<SHA1_OUTPUT_LEN>()?;
    let (padded, check) = rest.split_last_chunk::<SHA1_OUTPUT_LEN>()?;
    let next = |last: &Vec<u8>| Some(sha1(&[password, last]).as_ref().to_vec());
    let pad = std::iter::successors(Some(salt.to_vec()), next).skip(1);
    let key = Vec::from_iter(padded.iter().zip(pad.flatten()).map(|(a, b)| a ^ b));
    (sha1(&[password, &key]).as_ref() == check).then_some(key)
}

fn sha1(parts: &[&[u8]]) -> Digest {
    digest(&SHA1_FOR_LEGACY_USE_ONLY, &parts.concat())
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_be_bytes).collect()
}
